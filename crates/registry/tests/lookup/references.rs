//! What a reference means.

use berth_registry::Reference;

#[test]
fn a_reference_names_its_host_and_means_what_it_says() {
    let digest = format!("sha256:{}", "a".repeat(64));
    for (text, expected) in [
        ("a.test/b", "a.test b latest"),
        ("oci://a.test/b/c-d_e:V1.0", "a.test b/c-d_e V1.0"),
        ("localhost/b:1", "localhost b 1"),
        ("my_registry:5000/b:1", "my_registry:5000 b 1"),
        ("[::1]:5000/b:1", "[::1]:5000 b 1"),
        ("a.test/b@DIGEST", "a.test b DIGEST"),
        ("a.test/b:1@DIGEST", "a.test b DIGEST"),
        ("index.docker.io/b/c:1", "index.docker.io b/c 1"),
        ("registry-1.docker.io/b:1", "registry-1.docker.io b 1"),
        ("docker.io/b/c:1", "registry-1.docker.io b/c 1"),
        ("docker.io/b:1", "registry-1.docker.io library/b 1"),
    ] {
        let read: Reference = text.replace("DIGEST", &digest).parse().unwrap();
        let found = format!("{} {} {}", read.api_host(), read.name, read.target);
        assert_eq!(found, expected.replace("DIGEST", &digest));
    }
    for text in [
        "",
        "b:1",
        "b/c:1",
        "https://a.test/b",
        "user@a.test/b",
        "a.test:port/b",
        "a.test/",
        "a.test/B",
        "a.test/../b",
        "a.test/b:é",
        "a.test/b:1?c",
        &format!("a.test/b@sha256:{}", "A".repeat(64)),
        &format!("a.test/b@sha512:{}", "a".repeat(128)),
    ] {
        let refusal = text.parse::<Reference>().unwrap_err();
        assert!(refusal.to_string().contains("HOST/NAME:TAG"), "{text}");
    }
}
