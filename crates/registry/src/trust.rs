//! Judges one signature, with no network.

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sigstore_verify::{
    VerificationPolicy, Verifier,
    crypto::VerificationKey,
    trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot},
    types::{Bundle, DerPublicKey, Sha256Hash, SignatureBytes, pae},
};

const ELSEWHERE: &str = "its signature is for another artifact";
const WRONG_KEY: &str = "its signature is by no trusted key";
/// The kind of statement that `cosign sign` makes.
pub(crate) const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

/// The verdict on a bundle with any other kind of statement.
#[derive(Debug, thiserror::Error)]
#[error("it has an attestation but no signature")]
pub(crate) struct Attestation;

/// Whose signatures count.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trust {
    /// Keys in PEM.
    pub public_keys: Vec<String>,
    /// Signers who have a certificate instead.
    pub identities: Vec<Identity>,
    /// The Sigstore instance that vouches for those, in JSON. If empty, it is the public one.
    pub trusted_root: String,
    /// Whether anything is accepted.
    pub insecure_skip_signatures: bool,
}

/// A keyless signer. Each field is a regular expression that must match the whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    /// The address or URL in the certificate.
    pub subject: String,
    /// The OIDC provider that confirmed it.
    pub issuer: String,
}

pub(crate) struct Judge {
    keys: Vec<VerificationKey>,
    identities: Vec<(Regex, Regex)>,
    verifier: Verifier,
    keyless: VerificationPolicy,
}

fn decode(text: &Value) -> Result<Vec<u8>> {
    BASE64_STANDARD
        .decode(text.as_str().unwrap_or_default())
        .context("its signature is malformed")
}

impl Judge {
    pub fn new(trust: &Trust) -> Result<Self> {
        ensure!(
            !trust.public_keys.is_empty() || !trust.identities.is_empty(),
            "no signer is trusted; give a public key or an identity"
        );
        let root = Some(trust.trusted_root.as_str()).filter(|root| !root.is_empty());
        let root = TrustedRoot::from_json(root.unwrap_or(SIGSTORE_PRODUCTION_TRUSTED_ROOT))
            .context("the trusted root is malformed")?;
        let whole = |pattern: &str| {
            Regex::new(pattern)
                .and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
                .with_context(|| format!("{pattern:?} is not a regular expression"))
        };
        let keyless = VerificationPolicy::any_identity();
        Ok(Self {
            keys: trust
                .public_keys
                .iter()
                .map(|pem| {
                    VerificationKey::from_spki(
                        &DerPublicKey::from_pem(pem).context("a public key is not valid PEM")?,
                    )
                    .context("a public key is of an unsupported type")
                })
                .collect::<Result<_>>()?,
            identities: trust
                .identities
                .iter()
                .map(|one| Ok((whole(&one.subject)?, whole(&one.issuer)?)))
                .collect::<Result<_>>()?,
            verifier: Verifier::new(&root).context("the trusted root is invalid")?,
            // A private instance may have no certificate log.
            keyless: if root.ctlogs.is_empty() {
                keyless.skip_sct()
            } else {
                keyless
            },
        })
    }

    /// A Sigstore bundle.
    pub fn bundle(&self, digest: &str, bytes: &[u8]) -> Result<()> {
        let raw: Value = serde_json::from_slice(bytes).context("its signature is malformed")?;
        let envelope = &raw["dsseEnvelope"];
        let payload = decode(&envelope["payload"])?;
        let (statement, hash) = (
            serde_json::from_slice::<Value>(&payload).unwrap_or_default(),
            digest.trim_start_matches("sha256:"),
        );
        // A trusted key may also have attested something about the artifact, such as that it failed a scan.
        ensure!(
            statement["predicateType"] == SIGNATURE_PREDICATE,
            Attestation
        );
        ensure!(
            statement["subject"][0]["digest"]["sha256"] == hash,
            ELSEWHERE
        );
        if raw["verificationMaterial"]["publicKey"].is_null() {
            let bundle =
                Bundle::from_json(&raw.to_string()).context("its signature is malformed")?;
            return self.keyless(Sha256Hash::from_hex(hash)?, &bundle);
        }
        // The verifier insists on a log entry or a timestamp, which a key that does not expire has no need of.
        let signed = pae("application/vnd.in-toto+json", &payload);
        self.is_by_key(&signed, &envelope["signatures"][0]["sig"])?
            .then_some(())
            .context(WRONG_KEY)
    }

    fn is_by_key(&self, signed: &[u8], signature: &Value) -> Result<bool> {
        let signature = SignatureBytes::new(decode(signature)?);
        Ok(self
            .keys
            .iter()
            .any(|key| key.verify(signed, &signature).is_ok()))
    }

    /// The format of cosign 1 and 2: a payload that names the digest, with the rest in annotations.
    pub fn payload(&self, digest: &str, payload: &[u8], annotations: &Value) -> Result<()> {
        let claim: Value = serde_json::from_slice(payload).context("its signature is malformed")?;
        ensure!(
            claim["critical"]["image"]["docker-manifest-digest"] == digest,
            ELSEWHERE
        );
        let encoded = &annotations["dev.cosignproject.cosign/signature"];
        if self.is_by_key(payload, encoded)? {
            return Ok(());
        }
        let certificate = annotations["dev.sigstore.cosign/certificate"]
            .as_str()
            .filter(|pem| !pem.is_empty())
            .context(WRONG_KEY)?;
        let certificate: String = certificate
            .lines()
            .filter(|line| !line.starts_with("-----"))
            .collect();
        let logged = annotations["dev.sigstore.cosign/bundle"]
            .as_str()
            .and_then(|text| serde_json::from_str::<Value>(text).ok());
        let logged = logged.context("its keyless signature is in no transparency log")?;
        let (entry, hash) = (&logged["Payload"], Sha256::digest(payload));
        let log = Sha256Hash::from_hex(entry["logID"].as_str().unwrap_or_default())
            .context("its signature is malformed")?;
        let bundle = json!({
            "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
            "verificationMaterial": {
                "x509CertificateChain": {"certificates": [{"rawBytes": certificate}]},
                "tlogEntries": [{
                    "logIndex": entry["logIndex"].to_string(),
                    "logId": {"keyId": BASE64_STANDARD.encode(log.as_bytes())},
                    "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
                    "integratedTime": entry["integratedTime"].to_string(),
                    "inclusionPromise": {"signedEntryTimestamp": logged["SignedEntryTimestamp"]},
                    "canonicalizedBody": entry["body"],
                }],
            },
            "messageSignature": {"messageDigest": {"algorithm": "SHA2_256", "digest": BASE64_STANDARD.encode(hash)}, "signature": encoded},
        });
        let bundle =
            Bundle::from_json(&bundle.to_string()).context("its signature is malformed")?;
        self.keyless(Sha256Hash::from_hex(&format!("{hash:x}"))?, &bundle)
    }

    fn keyless(&self, hash: Sha256Hash, bundle: &Bundle) -> Result<()> {
        let signer = self
            .verifier
            .verify(hash, bundle, &self.keyless)
            .map_err(|error| anyhow!("its keyless signature is invalid: {error}"))?;
        let (subject, issuer) = signer
            .identity()
            .zip(signer.issuer())
            .context("its certificate names no identity")?;
        let subject = subject.as_str();
        let is_trusted = self
            .identities
            .iter()
            .any(|(subjects, issuers)| subjects.is_match(subject) && issuers.is_match(issuer));
        ensure!(
            is_trusted,
            "it is signed by {subject} of {issuer}, who is not trusted"
        );
        Ok(())
    }
}
