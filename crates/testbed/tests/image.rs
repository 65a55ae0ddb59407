//! Image archives, checked without a cluster.

use std::fs;

use berth_testbed::image::{Config, Entry, pack};

#[test]
fn equal_input_gives_equal_bytes() {
    let dir = tempfile::tempdir().unwrap();
    let archive = |name: &str, reversed: bool| {
        let (source, out) = (
            dir.path().join(name),
            dir.path().join(format!("{name}.tar")),
        );
        fs::write(&source, "program").unwrap();
        let mut files = [
            Entry::file("/opt/app/run", source, 0o755),
            Entry::directory("/opt", 0o711),
        ];
        if reversed {
            files.reverse();
        }
        pack("localhost/app:1", &files, &Config::default(), &out).unwrap();
        fs::read(out).unwrap()
    };
    assert_eq!(archive("first", false), archive("second", true));
}

#[test]
fn a_name_that_a_kubelet_would_not_find_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    for name in ["app:1", "team/app:1", "localhost/app", "localhost:5000/app"] {
        let error = pack(name, &[], &Config::default(), &dir.path().join("image.tar")).unwrap_err();
        assert!(
            error.to_string().contains("needs a host and a tag"),
            "{name}: {error}"
        );
    }
}
