//! `berth profile push` and `pull`, against a real registry and with `oras` and `cosign` as peers.

use std::fs;

use anyhow::Result;
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use berth_testbed::{Cluster, Options, objects::*};
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, Issuer, KeyPair, PublicKeyData,
    SigningKey,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{registry::*, *};

async fn command(cluster: &Cluster, line: &str) -> Result<String> {
    cluster
        .with_registry_clients(&format!(
            "'{}' profile {line} --ca-file \"$SSL_CERT_FILE\"",
            binary().display()
        ))
        .await
}

async fn refusal(cluster: &Cluster, line: &str) -> String {
    format!("{:#}", command(cluster, line).await.unwrap_err())
}

fn authority() -> Result<(rcgen::Certificate, Issuer<'static, KeyPair>)> {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
    params.is_ca = rcgen::IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
    Ok((params.self_signed(&key)?, Issuer::new(params, key)))
}

/// Stands in for Fulcio and Rekor: certifies a key for an address, has cosign sign with it, and vouches for the time.
async fn sign_keyless(cluster: &Cluster, tag: &str, digest: &str) -> Result<()> {
    let generate = || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256);
    let ((root, issuer), log, key) = (authority()?, generate()?, generate()?);
    let mut params = CertificateParams::default();
    params.subject_alt_names = vec![rcgen::SanType::Rfc822Name(
        "release@example.test".try_into()?,
    )];
    params.key_usages = vec![rcgen::KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::CodeSigning];
    params.custom_extensions = vec![CustomExtension::from_oid_content(
        &[1, 3, 6, 1, 4, 1, 57264, 1, 1],
        b"https://issuer.test".into(),
    )];
    let certificate = params.signed_by(&key, &issuer)?.pem();
    fs::write(cluster.dir().join("leaf.pem"), key.serialize_pem())?;
    let script = format!(
        "cosign import-key-pair -y --key leaf.pem --output-key-prefix leaf >&2
        cosign sign -y --key leaf.key {OLDER} --upload=false --output-payload payload --output-signature signature {HOST}/base:{tag} >&2
        cat signature"
    );
    let signature = cluster.with_registry_clients(&script).await?;
    let (encode, log_id) = (
        |bytes: &[u8]| BASE64_STANDARD.encode(bytes),
        Sha256::digest(log.subject_public_key_info()),
    );
    let hash = format!(
        "{:x}",
        Sha256::digest(fs::read(cluster.dir().join("payload"))?)
    );
    let entry = json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": {
        "data": {"hash": {"algorithm": "sha256", "value": hash}},
        "signature": {"content": signature, "publicKey": {"content": encode(certificate.as_bytes())}},
    }});
    let time = jiff::Timestamp::now().as_second() - 5;
    let promise = json!({"body": encode(entry.to_string().as_bytes()), "integratedTime": time, "logID": format!("{log_id:x}"), "logIndex": 7});
    let logged = json!({"SignedEntryTimestamp": encode(&log.sign(promise.to_string().as_bytes())?), "Payload": promise});
    let annotations = json!({"payload": {
        "dev.cosignproject.cosign/signature": signature,
        "dev.sigstore.cosign/certificate": certificate,
        "dev.sigstore.cosign/bundle": logged.to_string(),
    }});
    let since = json!({"start": "2020-01-01T00:00:00Z"});
    let log_key = json!({"rawBytes": encode(&log.subject_public_key_info()), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": since});
    let trusted = json!({
        "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
        "tlogs": [{"baseUrl": "https://log.test", "hashAlgorithm": "SHA2_256", "publicKey": log_key, "logId": {"keyId": encode(&log_id)}}],
        "certificateAuthorities": [{"subject": {}, "uri": "https://ca.test", "certChain": {"certificates": [{"rawBytes": encode(root.der())}]}, "validFor": since}],
    });
    fs::write(cluster.dir().join("root.json"), trusted.to_string())?;
    fs::write(
        cluster.dir().join("annotations.json"),
        annotations.to_string(),
    )?;
    let attach = format!(
        "oras push --annotation-file annotations.json {HOST}/base:{}.sig payload",
        digest.replace(':', "-")
    );
    cluster.with_registry_clients(&attach).await.map(drop)
}

/// A second registry over the same content, with no TLS, that takes only the tokens of a small service here.
async fn tokens_are_fetched(cluster: &Cluster, text: &str) -> Result<()> {
    let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
    let (certificate, bundle) = (
        CertificateParams::default().self_signed(&key)?,
        cluster.dir().join("tokens.pem"),
    );
    fs::write(&bundle, certificate.pem())?;
    let access = json!([{"type": "repository", "name": "base", "actions": ["pull"]}]);
    let claims = json!({"iss": "test", "aud": "registry", "exp": jiff::Timestamp::now().as_second() + 3600, "access": access});
    let header =
        json!({"typ": "JWT", "alg": "RS256", "x5c": [BASE64_STANDARD.encode(certificate.der())]});
    let signed = [header, claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let grant = json!({"token": format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(key.sign(signed.as_bytes())?))});
    let auth = json!({"token": {"realm": "http://127.0.0.1:5002/token", "service": "registry", "issuer": "test", "rootcertbundle": bundle}});
    let (_registry, listener) = (
        cluster.registry_up("127.0.0.1:5001", false, &auth).await?,
        tokio::net::TcpListener::bind("127.0.0.1:5002").await?,
    );
    let service = tokio::spawn(async move {
        let (mut stream, mut request) = (listener.accept().await.unwrap().0, [0; 4096]);
        let length = stream.read(&mut request).await.unwrap();
        stream
            .write_all(format!("HTTP/1.0 200 OK\r\n\r\n{grant}").as_bytes())
            .await
            .unwrap();
        String::from_utf8_lossy(&request[..length]).into_owned()
    });
    let line = format!(
        "PASSWORD=secret '{}' profile pull 127.0.0.1:5001/base:bundle --plain-http -u user --key good.pub",
        binary().display()
    );
    assert_eq!(cluster.with_registry_clients(&line).await?, text);
    assert_mentions(
        &service.await?,
        &[LOGIN, "service=registry", "scope=repository%3Abase%3Apull"],
    );
    Ok(())
}

async fn the_commands_agree_with_their_peers(cluster: &Cluster) -> Result<()> {
    let text = |tag: &str| profile(tag, Version::First).to_string();
    for (tag, format) in [("bundle", BUNDLE), ("older", OLDER)] {
        push(cluster, tag, &text(tag)).await?;
        let pull = format!("pull {HOST}/base:{tag} --key good.pub");
        assert_mentions(&refusal(cluster, &pull).await, &["is not signed"]);
        sign(cluster, tag, "other", format).await?;
        assert_mentions(&refusal(cluster, &pull).await, &["by no trusted key"]);
        sign(cluster, tag, "good", format).await?;
        assert_eq!(command(cluster, &pull).await?, text(tag));
    }
    assert_mentions(
        &refusal(cluster, &format!("pull {HOST}/base:older")).await,
        &["no signer is trusted"],
    );
    tokens_are_fetched(cluster, &text("bundle")).await?;

    // A good signature that is copied to another artifact proves nothing about that one.
    let forged = push(cluster, "forged", &text("forged"))
        .await?
        .replace(':', "-");
    for (tag, suffix) in [("bundle", ""), ("older", ".sig")] {
        let copy = format!(
            "oras tag {HOST}/base:$(oras resolve {HOST}/base:{tag} | tr : -){suffix} {forged}{suffix}"
        );
        cluster.with_registry_clients(&copy).await?;
        assert_mentions(
            &refusal(cluster, &format!("pull {HOST}/base:forged --key good.pub")).await,
            &["for another artifact"],
        );
    }

    sign_keyless(
        cluster,
        "keyless",
        &push(cluster, "keyless", &text("keyless")).await?,
    )
    .await?;
    let as_ = |subject: &str| {
        format!(
            "pull {HOST}/base:keyless --allowed-identity-regexp '{subject}' --allowed-oidc-issuer-regexp https://issuer.test"
        )
    };
    assert_eq!(
        command(
            cluster,
            &(as_(".*@example.test") + " --trusted-root root.json")
        )
        .await?,
        text("keyless")
    );
    assert_mentions(
        &refusal(cluster, &(as_("release") + " --trusted-root root.json")).await,
        &["release@example.test", "not trusted"],
    );
    assert_mentions(
        &refusal(cluster, &as_(".*")).await,
        &["keyless signature is invalid"],
    );

    let unchecked = |tag: &str| format!("pull {HOST}/base:{tag} --disable-signature-verification");
    push(cluster, "large", &" ".repeat(2 << 20)).await?;
    assert_mentions(
        &refusal(cluster, &unchecked("large")).await,
        &["over 1 MiB"],
    );
    let hash = format!("{:x}", Sha256::digest(text("forged")));
    let stored = cluster.registry_data().join(format!(
        "docker/registry/v2/blobs/sha256/{}/{hash}/data",
        &hash[..2]
    ));
    fs::write(stored, text("FORGED"))?;
    assert_mentions(
        &refusal(cluster, &unchecked("forged")).await,
        &["does not match the digest"],
    );

    for name in ["arm", "any"] {
        fs::write(cluster.dir().join(name), text(name))?;
    }
    command(
        cluster,
        &format!("push {HOST}/own:v1 -f arm -p linux/arm64 -f any -p '' -a a:b"),
    )
    .await?;
    let pulled = cluster
        .with_registry_clients(&format!(
            "oras pull -o own {HOST}/own:v1 >&2; cat own/profile-linux-arm64.yaml"
        ))
        .await?;
    assert_eq!(
        serde_saphyr::from_str::<Value>(&pulled)?,
        profile("arm", Version::First)
    );
    assert_mentions(
        &command(
            cluster,
            &format!("pull {HOST}/own:v1 --disable-signature-verification"),
        )
        .await?,
        &["name: any"],
    );
    Ok(())
}

/// F45: a signature with 16 later referrers was not seen.
async fn later_referrers_hide_no_signature(cluster: &Cluster) -> Result<()> {
    let attach = format!(
        "for n in $(seq 17); do oras attach --artifact-type application/spdx+json -a n=$n {HOST}/base:bundle; done"
    );
    cluster.with_registry_clients(&attach).await?;
    let pull = format!("pull {HOST}/base:bundle --key good.pub");
    assert_mentions(&command(cluster, &pull).await?, &["bundle"]);
    Ok(())
}

#[test]
fn signed_artifacts_are_shared() {
    berth_testbed::run(Options::api_server_only(), async |cluster| {
        let _registry = start(cluster).await?;
        the_commands_agree_with_their_peers(cluster).await?;
        later_referrers_hide_no_signature(cluster).await
    })
    .unwrap();
}
