//! Which login of a file serves a repository.

use base64::{Engine, prelude::BASE64_STANDARD};
use berth_registry::{LoginFile, Reference, stored_login};
use serde_json::{Value, json};

const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

fn reference(repository: &str) -> Reference {
    let (host, name) = repository.split_once('/').unwrap();
    Reference {
        host: host.into(),
        name: name.into(),
        target: "v1".into(),
    }
}

fn file(content: &Value) -> LoginFile {
    LoginFile::parse(content.to_string().as_bytes()).unwrap()
}

/// A file in which the password for each key is that key.
fn with_keys(keys: &[&str]) -> LoginFile {
    let mut content = json!({});
    for key in keys {
        content["auths"][key] = json!({"auth": BASE64_STANDARD.encode(format!("user:{key}"))});
    }
    file(&content)
}

fn password(files: &[LoginFile], repository: &str) -> Option<String> {
    let login = stored_login(files, &reference(repository)).unwrap()?;
    Some(login.password.unwrap().1)
}

/// F45: of two logins for paths of one host, the first served both.
#[test]
fn the_longest_path_wins_on_whole_segments() {
    let keys = ["a.test", "a.test/team", "a.test/team/red/", "b.test/team"];
    let together = [with_keys(&keys)];
    let apart = keys.map(|key| with_keys(&[key]));
    for (repository, key) in [
        ("a.test/other", Some("a.test")),
        ("a.test/team", Some("a.test/team")),
        ("a.test/team/base", Some("a.test/team")),
        ("a.test/teammate/base", Some("a.test")),
        ("a.test/team/red/base", Some("a.test/team/red/")),
        ("a.test/team/redder", Some("a.test/team")),
        ("A.test/team", Some("a.test/team")),
        ("b.test/other", None),
        ("a.test:5000/team", None),
        ("a.test.example/team", None),
        ("sub.a.test/team", None),
    ] {
        assert_eq!(password(&together, repository).as_deref(), key);
        assert_eq!(password(&apart, repository).as_deref(), key);
    }
}

#[test]
fn a_key_may_be_a_url() {
    for key in [
        "https://a.test",
        "http://a.test/",
        "https://a.test/v1/",
        "https://a.test/some/api",
        "a.test/v2/",
    ] {
        assert_eq!(password(&[with_keys(&[key])], "a.test/b").unwrap(), key);
        let both = [with_keys(&[key, "a.test"])];
        assert_eq!(password(&both, "a.test/b").unwrap(), "a.test");
    }
    let paths = [with_keys(&["https://a.test/b", "https://a.test/v2/c"])];
    assert_eq!(password(&paths, "a.test/b/d").unwrap(), "https://a.test/b");
    assert_eq!(password(&paths, "a.test/c").unwrap(), "https://a.test/v2/c");
    let secrets = [with_keys(&["https://a.test"]), with_keys(&["a.test"])];
    assert_eq!(password(&secrets, "a.test/b").unwrap(), "https://a.test");
}

/// F45: Docker stores the login for Docker Hub under another name than references have.
#[test]
fn every_name_of_docker_hub_finds_its_login() {
    let hosts = ["docker.io", "index.docker.io", "registry-1.docker.io"];
    let other_token = "https://index.docker.io/v1/access-token";
    for key in [DOCKER_HUB_KEY, "docker.io/team", "registry.hub.docker.com"] {
        let files = [with_keys(&[key, other_token])];
        for host in hosts {
            assert_eq!(password(&files, &format!("{host}/team/b")).unwrap(), key);
        }
        assert_eq!(password(&files, "not.docker.io/team/b"), None);
    }
    let store = file(&json!({"credsStore": "pass"}));
    for host in hosts {
        let helper = store.store(&reference(&format!("{host}/team/b")));
        assert_eq!(helper.unwrap().server, DOCKER_HUB_KEY);
    }
}

#[test]
fn an_entry_is_read_in_each_form() {
    let read = |entry: Value| {
        let files = [file(&json!({"auths": {"a.test": entry, "b.test": 7}}))];
        let login = stored_login(&files, &reference("a.test/b")).map_err(|error| error.to_string());
        login.map(|login| login.map(|login| (login.password, login.identity_token)))
    };
    let pair = || Some(("u".to_owned(), "p:q".to_owned()));
    for entry in [
        json!({"auth": "dTpwOnE="}),
        json!({"auth": "dTpwOnE"}),
        json!({"auth": "dTpw\nOnE=\n"}),
        json!({"auth": "dTpwOnE=", "username": "", "password": "", "identitytoken": ""}),
        json!({"auth": "", "username": "u", "password": "p:q"}),
        json!({"auth": "b2xkOm9sZA==", "username": "u", "password": "p:q"}),
    ] {
        assert_eq!(read(entry), Ok(Some((pair(), None))));
    }
    let token = || Some("t".to_owned());
    assert_eq!(
        read(json!({"identitytoken": "t"})),
        Ok(Some((None, token())))
    );
    let both = json!({"auth": "dTpwOnE=", "identitytoken": "t"});
    assert_eq!(read(both), Ok(Some((pair(), token()))));
    assert_eq!(read(json!({})), Ok(None));
    assert_eq!(
        read(json!({"auth": "user:secret"})).unwrap_err(),
        r#"auths["a.test"].auth is not USER:PASSWORD in Base64; log in again"#
    );
    assert!(
        read(json!({"password": "p"}))
            .unwrap_err()
            .contains("no username")
    );
}

#[test]
fn a_registry_has_its_own_helper_or_the_store() {
    let file = file(&json!({
        "auths": {"https://b.test": {}},
        "credHelpers": {"a.test": "own", "c.test": ""},
        "credsStore": "store",
    }));
    let helpers = |repository: &str| {
        let reference = reference(repository);
        let both = [file.own_helper(&reference), file.store(&reference)];
        let named = both.into_iter().flatten();
        named
            .map(|helper| format!("{} {}", helper.name, helper.server))
            .collect::<Vec<_>>()
    };
    assert_eq!(helpers("a.test/x"), ["own a.test"]);
    assert_eq!(helpers("b.test/x"), ["store https://b.test"]);
    assert_eq!(helpers("c.test/x"), [""; 0]);
    assert_eq!(helpers("d.test:5000/x"), ["store d.test:5000"]);
}

/// The controller calls only `stored_login`. These helpers do not exist, so running one would be an error.
#[test]
fn a_stored_login_needs_no_helper() {
    let files = [file(&json!({
        "auths": {"a.test": {"auth": "dTpw"}, "b.test": {}},
        "credHelpers": {"a.test": "absent"},
        "credsStore": "absent",
    }))];
    assert_eq!(password(&files, "a.test/x").unwrap(), "p");
    assert_eq!(password(&files, "b.test/x"), None);
    assert_eq!(password(&files, "c.test/x"), None);
}

#[test]
fn a_file_is_read_as_windows_saves_it_or_the_cause_is_named() {
    let text = "\u{feff}{\r\n\"auths\": {\"a.test\": {\"auth\": \"dTpw\"}}\r\n}\r\n";
    let files = [LoginFile::parse(text.as_bytes()).unwrap()];
    assert_eq!(password(&files, "a.test/b").unwrap(), "p");
    let refusal = |bytes: &[u8]| format!("{:#}", LoginFile::parse(bytes).err().unwrap());
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(refusal(&wide).contains("UTF-16"));
    assert!(refusal(b"{\n\"auths\": {,}}").contains("line 2"));
    assert!(!refusal(br#"{"auths": "secret"}"#).contains("secret"));
}
