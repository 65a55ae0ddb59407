//! The logins that the command finds in a user's home.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use super::{
    BASIC, Content, Home, PROFILE, assert_says,
    server::{Reply, Server},
};
use crate::Run;

const DOCKER: &str = ".docker/config.json";
const PODMAN: &str = ".config/containers/auth.json";

impl Home {
    fn pull(&self, variables: &str, registry: &Server) -> Run {
        let host = &registry.host;
        self.run(&format!(
            "{variables} berth profile pull -s --plain-http {host}/team/base:v1"
        ))
    }

    /// A credential helper that notes its argument and input in the file `asked`, and then runs a script.
    fn add_helper(&self, name: &str, script: &str) {
        let file = format!("bin/docker-credential-{name}");
        self.write(
            &file,
            format!("#!/bin/sh\necho {name} \"$@\" \"$(cat)\" >> asked\n{script}\n"),
        );
        fs::set_permissions(self.path().join(file), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn asked(&self) -> String {
        fs::read_to_string(self.path().join("asked")).unwrap_or_default()
    }
}

fn right() -> Value {
    json!({"auth": BASIC.trim_start_matches("Basic ")})
}

fn wrong() -> Value {
    json!({"username": "user", "password": "wrong"})
}

#[track_caller]
fn assert_pulled(run: &Run) {
    assert_eq!((run.code, &*run.out), (0, PROFILE), "{}", run.err);
}

#[test]
fn the_first_file_with_a_login_wins() {
    let (home, registry) = (Home::new(), Content::new().serve_to(BASIC));
    let variables = "REGISTRY_AUTH_FILE=named.json XDG_RUNTIME_DIR=run";
    let with = |key: &str, login: Value| json!({"auths": {key: login}}).to_string();
    let order = ["named.json", DOCKER, "run/containers/auth.json", PODMAN];
    for file in order {
        home.write(file, with(&registry.host, wrong()));
    }
    for file in order {
        home.write(file, with(&registry.host, right()));
        assert_pulled(&home.pull(variables, &registry));
        home.write(file, with("other.test", wrong()));
    }
    let run = home.pull(variables, &registry);
    assert_says(&run.err, &["401", "no login for this repository"]);

    for (variable, file) in [
        ("DOCKER_CONFIG", "config.json"),
        ("XDG_CONFIG_HOME", "containers/auth.json"),
    ] {
        home.write(&format!("{variable}/{file}"), with(&registry.host, right()));
        assert_pulled(&home.pull(&format!("{variable}={variable}"), &registry));
    }
}

/// F45: of two logins for paths of one host, the first served both.
#[test]
fn the_login_for_the_path_is_sent_however_the_file_was_saved() {
    let (home, registry) = (Home::new(), Content::new().serve_to(BASIC));
    let key = |path: &str| format!("{}{path}", registry.host);
    let logins =
        json!({"auths": {key(""): wrong(), key("/other"): wrong(), key("/team"): right()}});
    let text = format!("\u{feff}{logins:#}\n").replace('\n', "\r\n");
    let wide = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [wide, text.into_bytes()] {
        home.write(DOCKER, bytes);
        let run = home.pull("", &registry);
        assert_pulled(&run);
        assert_eq!(run.err, "");
    }
    home.write(DOCKER, "{\n\"auths\": {,}}");
    let run = home.pull("", &registry);
    assert_eq!(run.code, 1);
    assert_says(&run.err, &[DOCKER, "not JSON", "line 2", "401"]);
}

#[test]
fn a_helper_gives_a_password_or_an_identity_token() {
    let (home, registry) = (Home::new(), Content::new().serve_to(BASIC));
    let host = &registry.host;
    home.add_helper("own", r#"echo '{"Username": "user", "Secret": "secret"}'"#);
    home.add_helper(
        "store",
        r#"echo '{"Username": "<token>", "Secret": "refresh"}'"#,
    );
    let config =
        json!({"auths": {host: wrong()}, "credHelpers": {host: "own"}, "credsStore": "store"});
    home.write(DOCKER, config.to_string());
    assert_pulled(&home.pull("", &registry));
    assert_eq!(home.asked(), format!("own get {host}\n"));

    let content = Content::new();
    let with_tokens = Server::start(move |request| {
        if request.body.contains("refresh_token=refresh&") {
            Reply::ok(&json!({"access_token": "granted"}))
        } else if request.header("authorization") == "Bearer granted" {
            content.answer(request)
        } else {
            let challenge = format!(r#"Bearer realm="http://{}/token""#, request.header("host"));
            Reply::status(401).with("WWW-Authenticate", &challenge)
        }
    });
    assert_pulled(&home.pull("", &with_tokens));
    assert!(
        home.asked()
            .ends_with(&format!("store get {}\n", with_tokens.host))
    );
}

#[test]
fn a_helper_that_fails_is_named_and_passed_over() {
    let (home, registry) = (Home::new(), Content::new().serve_to(BASIC));
    home.write(
        PODMAN,
        json!({"auths": {&registry.host: right()}}).to_string(),
    );
    home.add_helper(
        "empty",
        "echo credentials not found in native keychain; exit 1",
    );
    home.add_helper("blank", r#"echo '{"Username": "", "Secret": ""}'"#);
    home.add_helper(
        "locked",
        r#"echo '{"Secret": "hidden"}'; echo the keyring is locked >&2; exit 1"#,
    );
    home.add_helper("garbled", "echo hidden");
    for (name, warning) in [
        ("empty", ""),
        ("blank", ""),
        ("locked", "docker-credential-locked failed for 127.0.0.1:"),
        ("garbled", "docker-credential-garbled printed no JSON"),
        ("absent", "cannot run docker-credential-absent"),
        ("a/b", "\"a/b\" is a path"),
    ] {
        home.write(DOCKER, json!({"credsStore": name}).to_string());
        let run = home.pull("", &registry);
        assert_pulled(&run);
        assert_eq!(run.err.is_empty(), warning.is_empty(), "{}", run.err);
        assert_says(&run.err, &[warning]);
        assert!(!run.err.contains("hidden"));
    }
}
