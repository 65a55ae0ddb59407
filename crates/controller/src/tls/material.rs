//! Issuing and reading certificates, and deciding what the API server should trust.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use pem::Pem;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::{
    pki_types::{PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

/// Certificates start this long ago, for an API server whose clock is behind.
const BACKDATE: SignedDuration = SignedDuration::from_mins(10);

pub(super) type SecretData = BTreeMap<String, ByteString>;

/// The contents of a TLS Secret.
#[derive(Clone, Debug)]
pub(super) struct Material {
    pub key: Arc<CertifiedKey>,
    /// What a client must trust in order to accept the certificate.
    pub anchors: Vec<Pem>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

/// Makes a new CA and one certificate. The CA's key is thrown away, so it can never sign another.
pub(super) fn issue(host: &str, lifetime: Duration, now: Timestamp) -> anyhow::Result<SecretData> {
    let date = |time: Timestamp| {
        anyhow::Ok(rcgen::date_time_ymd(1970, 1, 1) + Duration::try_from(time.as_duration())?)
    };
    let params = |names: Vec<String>, subject: String| {
        let mut params = CertificateParams::new(names)?;
        (params.not_before, params.not_after) =
            (date(now - BACKDATE)?, date(now.checked_add(lifetime)?)?);
        params.distinguished_name.push(DnType::CommonName, subject);
        anyhow::Ok(params)
    };
    let mut ca = params(Vec::new(), format!("berth-ca-{}", now.as_second()))?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let ca = CertifiedIssuer::self_signed(ca, new_key()?)?;
    let mut leaf = params(vec![host.into()], "berth-webhook".into())?;
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = new_key()?;
    let entries = [
        ("ca.crt", ca.pem()),
        ("tls.crt", leaf.signed_by(&key, &ca)?.pem()),
        ("tls.key", key.serialize_pem()),
    ];
    Ok(entries
        .into_iter()
        .map(|(name, text)| (name.into(), ByteString(text.into_bytes())))
        .collect())
}

/// The API server opens a connection for each call of a burst, and checks two signatures for each. The time that this
/// takes counts against the node webhook's limit, and P-256 is the one curve for which it has fast code.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

fn validity(certificate: &Pem) -> anyhow::Result<(Timestamp, Timestamp)> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate.contents())?;
    let validity = parsed.validity();
    Ok((
        Timestamp::from_second(validity.not_before.timestamp())?,
        Timestamp::from_second(validity.not_after.timestamp())?,
    ))
}

/// The certificates in a PEM text; none if it cannot be read.
pub(super) fn certificates(text: &[u8]) -> Vec<Pem> {
    pem::parse_many(text)
        .unwrap_or_default()
        .into_iter()
        .filter(|block| block.tag() == "CERTIFICATE")
        .collect()
}

impl Material {
    pub fn read(data: &SecretData) -> anyhow::Result<Self> {
        let entry = |name: &str| data.get(name).map_or(&[][..], |bytes| &bytes.0);
        let chain = certificates(entry("tls.crt"));
        let leaf = chain.first().context("tls.crt holds no PEM certificate")?;
        let (not_before, not_after) = validity(leaf).context("tls.crt cannot be read")?;
        let private =
            PrivateKeyDer::from_pem_slice(entry("tls.key")).context("tls.key holds no PEM key")?;
        let mut anchors = certificates(entry("ca.crt"));
        if anchors.is_empty() {
            anchors.extend(chain.last().cloned());
        }
        let chain = chain
            .into_iter()
            .map(|block| block.into_contents().into())
            .collect();
        let key = CertifiedKey::from_der(
            chain,
            private,
            &rustls::crypto::aws_lc_rs::default_provider(),
        );
        Ok(Self {
            key: Arc::new(key.context("tls.key does not go with tls.crt")?),
            anchors,
            not_before,
            not_after,
        })
    }

    /// Two thirds of the way through its life. This follows from the certificate alone, so that replicas with different
    /// settings do not replace each other's.
    pub fn renewal(&self) -> Timestamp {
        self.not_after - (self.not_after.duration_since(self.not_before) - BACKDATE) / 3
    }

    pub fn is_trusted_by(&self, bundle: &[Pem]) -> bool {
        self.anchors.iter().all(|anchor| bundle.contains(anchor))
    }

    /// The bundle to publish in place of `published`. While `overlapping`, a replica may still serve an earlier
    /// certificate, so the earlier anchors stay.
    pub fn bundle(&self, published: &[Pem], overlapping: bool, now: Timestamp) -> Vec<Pem> {
        let unexpired = |anchor: &Pem| validity(anchor).is_ok_and(|(_, not_after)| now < not_after);
        let earlier = published
            .iter()
            .filter(|anchor| overlapping && !self.anchors.contains(anchor) && unexpired(anchor));
        self.anchors.iter().chain(earlier).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: SignedDuration = SignedDuration::from_hours(24);

    fn issued(day: i32) -> (Material, Timestamp) {
        let now = Timestamp::from_second(1_800_000_000).unwrap() + DAY * day;
        (
            Material::read(&issue("webhook.test", (DAY * 90).unsigned_abs(), now).unwrap())
                .unwrap(),
            now,
        )
    }

    #[test]
    fn an_earlier_anchor_stays_only_during_the_overlap_and_its_own_life() {
        let ((old, start), (new, now)) = (issued(0), issued(60));
        assert_eq!(old.renewal(), now);
        let both = new.bundle(&old.anchors, true, now);
        assert!(old.is_trusted_by(&both) && new.is_trusted_by(&both));
        assert_eq!(new.bundle(&both, true, now), both);
        assert_eq!(new.bundle(&both, false, now), new.anchors);
        assert_eq!(new.bundle(&both, true, start + DAY * 91), new.anchors);
    }

    #[test]
    fn both_keys_are_on_the_curve_that_the_api_server_checks_fastest() {
        let (material, _) = issued(0);
        for certificate in [&material.key.cert[0], material.anchors[0].contents()] {
            let (_, parsed) = x509_parser::parse_x509_certificate(certificate).unwrap();
            assert_eq!(parsed.public_key().parsed().unwrap().key_size(), 256);
        }
    }

    #[test]
    fn a_broken_secret_is_named_by_its_key() {
        let fresh = || issue("webhook.test", Duration::from_mins(1), Timestamp::now()).unwrap();
        let mut data = fresh();
        data.insert("tls.key".into(), fresh()["tls.key"].clone());
        assert_eq!(
            Material::read(&data).unwrap_err().to_string(),
            "tls.key does not go with tls.crt"
        );
        data.remove("tls.crt");
        assert_eq!(
            Material::read(&data).unwrap_err().to_string(),
            "tls.crt holds no PEM certificate"
        );
    }
}
