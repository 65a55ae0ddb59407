//! Finding a signature among all else that refers to an artifact.

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};

use super::{
    BASIC, Content, MANIFEST, assert_says, password, pull,
    server::{Reply, Server},
};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const SIGNATURE: &str = "https://sigstore.dev/cosign/sign/v1";
const SCAN: &str = "https://example.test/scan";

fn index(manifests: &[Value]) -> Reply {
    Reply::ok(&json!({"schemaVersion": 2, "manifests": manifests}))
}

/// A descriptor as some registries list it.
fn without(mut descriptor: Value, keys: &[&str]) -> Value {
    descriptor
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !keys.contains(&key.as_str()));
    descriptor
}

impl Content {
    fn add_referrer(&mut self, type_: &str, text: &str) -> Value {
        let layer = self.add("blobs", type_, text);
        let mut descriptor = self.add("manifests", MANIFEST, &Self::manifest(&[layer]));
        descriptor["artifactType"] = type_.into();
        descriptor
    }

    /// A signed statement about the artifact, as cosign 3 stores it.
    fn add_bundle(&mut self, key: &KeyPair, predicate: &str) -> Value {
        let subject = json!({"digest": {"sha256": self.digest.trim_start_matches("sha256:")}});
        let statement = json!({"predicateType": predicate, "subject": [subject]}).to_string();
        let signed = format!(
            "DSSEv1 28 application/vnd.in-toto+json {} {statement}",
            statement.len()
        );
        let signature = BASE64_STANDARD.encode(key.sign(signed.as_bytes()).unwrap());
        let bundle = json!({
            "verificationMaterial": {"publicKey": {}},
            "dsseEnvelope": {"payload": BASE64_STANDARD.encode(statement), "signatures": [{"sig": signature}]},
        });
        let mut descriptor = self.add_referrer(BUNDLE, &bundle.to_string());
        descriptor["annotations"] = json!({"dev.sigstore.bundle.predicateType": predicate});
        descriptor
    }

    /// Signatures as cosign 2 stores them.
    fn add_older(&mut self, keys: &[&KeyPair]) {
        let payload =
            json!({"critical": {"image": {"docker-manifest-digest": self.digest}}}).to_string();
        let mut layers = Vec::new();
        for key in keys {
            let mut layer = self.add(
                "blobs",
                "application/vnd.dev.cosign.simplesigning.v1+json",
                &payload,
            );
            let signature = BASE64_STANDARD.encode(key.sign(payload.as_bytes()).unwrap());
            layer["annotations"] = json!({"dev.cosignproject.cosign/signature": signature});
            layers.push(layer);
        }
        self.set(
            &format!("{}.sig", self.tag()),
            Reply::ok(&Self::manifest(&layers)),
        );
    }

    fn add_sboms(&mut self, count: usize) -> Vec<Value> {
        let numbers = 0..count;
        numbers
            .map(|n| self.add_referrer("application/spdx+json", &n.to_string()))
            .collect()
    }

    fn tag(&self) -> String {
        format!("manifests/{}", self.digest.replace(':', "-"))
    }

    fn first_page(&self) -> String {
        format!("referrers/{}", self.digest)
    }

    /// Lists referrers in pages. In `link`, `PAGE` stands for the end of the next one's URL.
    fn list(&mut self, referrers: &[Value], page_size: usize, link: &str) {
        let mut path = self.first_page();
        let mut pages = referrers.chunks(page_size).enumerate().peekable();
        while let Some((number, page)) = pages.next() {
            let next = format!("{}?after={number},x&last", self.digest);
            let mut reply = index(page);
            if pages.peek().is_some() {
                reply = reply.with("Link", &link.replace("PAGE", &next));
            }
            self.set(&path, reply);
            path = format!("referrers/{next}");
        }
    }

    fn pull(&self, key: &KeyPair) -> Result<(), String> {
        let registry = self.clone().serve_to(BASIC);
        pull(&registry, Some(password()), Some(&key.public_key_pem()))
    }
}

const NEXT: &str = r#"</v2/team/base/referrers/PAGE>; rel="next""#;

fn key() -> KeyPair {
    KeyPair::generate().unwrap()
}

/// F45: a signature with 16 later referrers was not seen.
#[test]
fn a_signature_is_found_among_many_other_referrers() {
    let (key, mut content) = (key(), Content::new());
    let (sboms, signature) = (content.add_sboms(300), content.add_bundle(&key, SIGNATURE));
    let scans = vec![content.add_bundle(&key, SCAN); 300];
    let typed = without(signature.clone(), &["annotations"]);
    let bare = without(typed.clone(), &["artifactType"]);
    for (signature, others) in [(&signature, &scans), (&typed, &sboms), (&bare, &sboms)] {
        let mut content = content.clone();
        let all = [others, std::slice::from_ref(signature), others].concat();
        content.set(&content.tag(), index(&all));
        assert_eq!(content.pull(&key), Ok(()));

        content.set(&content.tag(), Reply::status(404));
        content.list(&all, 1000, "");
        let registry = content.serve_to(BASIC);
        assert_eq!(
            pull(&registry, Some(password()), Some(&key.public_key_pem())),
            Ok(())
        );
        assert!(registry.requests().len() < 10, "the others are not fetched");
    }
}

#[test]
fn a_signature_is_found_among_those_of_other_keys() {
    let (key, other) = (key(), key());
    let mut content = Content::new();
    let mut all = vec![content.add_bundle(&other, SIGNATURE); 20];
    all.insert(0, content.add_bundle(&key, SIGNATURE));
    // One that cannot be fetched hides no other.
    let broken = content.add_bundle(&KeyPair::generate().unwrap(), SIGNATURE);
    content.set(
        &format!("manifests/{}", broken["digest"].as_str().unwrap()),
        Reply::status(500),
    );
    all.push(broken);
    content.list(&all, 1000, "");
    assert_eq!(content.pull(&key), Ok(()));

    let mut content = Content::new();
    content.add_older(&[&[&key][..], &[&other; 20]].concat());
    assert_eq!(content.pull(&key), Ok(()));
}

/// F45: only the first page of the referrers was read.
#[test]
fn every_page_is_read() {
    let (key, mut content) = (key(), Content::new());
    let all = [
        content.add_sboms(9),
        vec![content.add_bundle(&key, SIGNATURE)],
    ]
    .concat();
    for link in [
        NEXT,
        "<./PAGE>;REL=Next",
        r#"</first>; rel="first"; title="a, b; rel=next", <./PAGE>; rel="last next""#,
    ] {
        content.list(&all, 3, link);
        assert_eq!(content.pull(&key), Ok(()), "{link}");
    }
}

#[test]
fn a_page_on_another_host_is_read_without_the_login() {
    let (key, mut content) = (key(), Content::new());
    let page = index(&[content.add_bundle(&key, SIGNATURE)]);
    let other = Server::start(move |_| page.clone());
    let link = format!("<http://{}/page>; rel=next", other.host);
    content.set(&content.first_page(), index(&[]).with("Link", &link));
    assert_eq!(content.pull(&key), Ok(()));
    assert_eq!(other.requests()[0].header("authorization"), "");
}

#[test]
fn only_a_complete_search_calls_an_artifact_unsigned() {
    let (key, other, mut content) = (key(), key(), Content::new());
    let (sboms, wrong) = (
        content.add_sboms(257),
        content.add_bundle(&other, SIGNATURE),
    );
    let scan = content.add_bundle(&key, SCAN);
    let refusal = |first_page: Reply| {
        let mut content = content.clone();
        content.set(&content.first_page(), first_page);
        content.pull(&key).unwrap_err()
    };
    let empty = Reply::ok(&json!({"schemaVersion": 2, "manifests": null}));
    for first_page in [Reply::status(404), empty, index(&sboms[..20])] {
        assert_says(&refusal(first_page), &["is not signed"]);
    }
    assert_says(
        &refusal(index(std::slice::from_ref(&scan))),
        &["an attestation but no signature"],
    );
    let unlabelled = [wrong.clone(), scan].map(|one| without(one, &["annotations"]));
    assert_says(&refusal(index(&unlabelled)), &["by no trusted key"]);

    let again = "<>; rel=next";
    for (first_page, cause) in [
        (Reply::status(503), "503"),
        (Reply::ok("<html>"), "not an index"),
        (Reply::ok(&" ".repeat(2 << 20)), "over 1 MiB"),
        (index(&[]).with("Link", "<./gone>; rel=next"), "404"),
        (
            index(&[]).with("Link", "page 2"),
            "Link header is malformed",
        ),
        (index(&[]).with("Link", again), "more than 500 pages"),
        (index(&sboms), "257 other referrers, and the limit is 256"),
        (index(&sboms).with("Link", again), "more than 10000"),
        (
            index(&vec![wrong; 257]),
            "257 Sigstore bundles, and the limit is 256",
        ),
    ] {
        let refusal = refusal(first_page);
        assert_says(&refusal, &["is incomplete", cause]);
        assert!(!refusal.contains("not signed"), "{refusal}");
    }
}
