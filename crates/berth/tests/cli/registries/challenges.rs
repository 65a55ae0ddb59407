//! How a registry asks for a login, and who gets to see it.

use berth_registry::Login;
use serde_json::json;

use super::{
    BASIC, Content, assert_says, password, pull,
    server::{Reply, Request, Server},
};

const BEARER: &str = "Bearer granted";

/// A registry that takes only tokens, and asks for them with these lines. `REALM` stands for the service's URL.
fn guarded_by(
    service: &Server,
    challenges: &[&str],
    answer: impl Fn(&Request) -> Reply + Send + 'static,
) -> Server {
    let realm = format!("http://{}/token", service.host);
    let mut refusal = Reply::status(401);
    for line in challenges {
        refusal = refusal.with("WWW-Authenticate", &line.replace("REALM", &realm));
    }
    Server::start(move |request| {
        if request.header("authorization") == BEARER {
            answer(request)
        } else {
            refusal.clone()
        }
    })
}

fn with_tokens(service: &Server, challenges: &[&str]) -> Server {
    let content = Content::new();
    guarded_by(service, challenges, move |request| content.answer(request))
}

fn granting() -> Server {
    Server::start(|_| Reply::ok(&json!({"token": "", "access_token": "granted"})))
}

fn redirect(to: &str) -> Reply {
    Reply::status(307).with("Location", to)
}

fn identity_token() -> Login {
    Login {
        password: None,
        identity_token: Some("re+fresh/=".into()),
    }
}

/// F45: a lower-case `bearer` was answered with the password.
#[test]
fn a_challenge_is_read_in_each_form() {
    let service = granting();
    for challenges in [
        &[r#"Bearer realm="REALM",service="a,b",scope="repository:team/base:pull""#][..],
        &[r#"bearer realm="REALM",service="a,b""#],
        &[r#"BEARER Service = "a\,b", web_realm="no", Realm="REALM""#],
        &[r#"Basic realm="other", Bearer realm="REALM",service="a,b""#],
        &[
            r#"Basic realm="other""#,
            r#"Bearer realm="REALM",service="a,b""#,
        ],
    ] {
        assert_eq!(
            pull(&with_tokens(&service, challenges), Some(password()), None),
            Ok(())
        );
        let [asked] = &service.requests()[..] else {
            panic!("one token serves a pull");
        };
        assert_eq!(
            asked.target,
            "/token?service=a%2Cb&scope=repository%3Ateam%2Fbase%3Apull"
        );
        assert_eq!(asked.header("authorization"), BASIC);
    }
    for (challenge, cause) in [
        (
            r#"Bearer realm="REALM"#,
            "WWW-Authenticate header is malformed",
        ),
        ("Bearer service=a", "names no token service"),
        ("Basic realm=Two Words", "401 Unauthorized; check the name"),
    ] {
        let registry = with_tokens(&service, &[challenge]);
        assert_says(
            &pull(&registry, Some(password()), None).unwrap_err(),
            &[cause],
        );
    }
}

/// F45: an `identitytoken` was ignored.
#[test]
fn an_identity_token_is_exchanged() {
    let challenge = [r#"Bearer realm="REALM",service="test""#];
    let service = granting();
    assert_eq!(
        pull(
            &with_tokens(&service, &challenge),
            Some(identity_token()),
            None
        ),
        Ok(())
    );
    let asked = &service.requests()[0];
    assert_eq!((&*asked.method, &*asked.target), ("POST", "/token"));
    assert_eq!(
        asked.header("content-type"),
        "application/x-www-form-urlencoded"
    );
    assert_eq!(
        asked.body,
        "grant_type=refresh_token&refresh_token=re%2Bfresh%2F%3D&client_id=berth\
         &scope=repository%3Ateam%2Fbase%3Apull&service=test"
    );

    let without_oauth = Server::start(|request| match request.header("authorization") {
        BASIC => Reply::ok(&json!({"token": "granted"})),
        _ => Reply::status(405),
    });
    let both = Login {
        password: password().password,
        ..identity_token()
    };
    assert_eq!(
        pull(&with_tokens(&without_oauth, &challenge), Some(both), None),
        Ok(())
    );
}

#[test]
fn a_host_that_the_registry_redirects_to_gets_no_token() {
    let challenge = [r#"Bearer realm="REALM""#];
    let (service, content) = (granting(), Content::new());
    let storage = Server::start(move |request| {
        if request.target.starts_with("/moved") {
            content.answer(request)
        } else {
            redirect(&format!("/moved{}", request.target))
        }
    });
    let host = storage.host.clone();
    let registry = guarded_by(&service, &challenge, move |request| {
        redirect(&format!("http://{host}{}", request.target))
    });
    assert_eq!(pull(&registry, Some(password()), None), Ok(()));
    let seen = storage.requests();
    assert_eq!(seen.len(), 4);
    assert!(
        seen.iter()
            .all(|request| request.header("authorization").is_empty())
    );

    // Nor can it ask for the login.
    let other_service = granting();
    let host = with_tokens(&other_service, &challenge).host;
    let registry =
        Server::start(move |request| redirect(&format!("http://{host}{}", request.target)));
    assert_says(
        &pull(&registry, Some(password()), None).unwrap_err(),
        &["401"],
    );
    assert!(other_service.requests().is_empty());

    let endless = Server::start(|request| redirect(&request.target));
    assert_says(
        &pull(&endless, None, None).unwrap_err(),
        &["redirects more than 10 times"],
    );
}

#[test]
fn a_host_that_the_token_service_redirects_to_gets_no_login() {
    let other = granting();
    let url = format!("http://{}/token", other.host);
    let service = Server::start(move |_| redirect(&url));
    let registry = with_tokens(&service, &[r#"Bearer realm="REALM""#]);
    assert_eq!(pull(&registry, Some(password()), None), Ok(()));
    assert_eq!(other.requests()[0].header("authorization"), "");

    let refusal = pull(&registry, Some(identity_token()), None).unwrap_err();
    assert_says(&refusal, &[&other.host, "which the login is not for"]);
    assert!(other.requests().is_empty());
}
