use base64::{Engine, prelude::BASE64_STANDARD};
use berth_mutate::Draft;
use json_patch::Patch;
use serde::Deserialize;
use serde_json::{Value, json};

/// The request in an AdmissionReview.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    uid: String,
    /// Whether nothing will be stored.
    #[serde(default)]
    pub dry_run: bool,
    /// The object's namespace; empty if it has none.
    #[serde(default)]
    pub namespace: String,
    /// The object, exactly as it was sent.
    pub object: Value,
    /// What is stored, if this is an update.
    #[serde(default)]
    pub old_object: Value,
}

/// The answer to a request.
#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    /// Why the object is refused, if it is.
    pub refusal: Option<String>,
    /// The changes to make.
    pub patch: Patch,
    /// What the client should be told.
    pub warnings: Vec<String>,
}

impl Request {
    /// Reads an AdmissionReview.
    pub fn parse(body: &[u8]) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Review {
            request: Request,
        }
        let Review { request } = serde_json::from_slice(body)?;
        // The namespace goes into the URLs of further reads.
        if request.namespace.is_empty() || berth_api::is_subdomain(&request.namespace) {
            Ok(request)
        } else {
            Err(serde::de::Error::custom(
                "request.namespace is not the name of a namespace",
            ))
        }
    }

    /// The AdmissionReview to send back.
    pub fn answer(&self, verdict: &Verdict) -> Value {
        let mut response = json!({"uid": self.uid, "allowed": verdict.refusal.is_none(), "warnings": verdict.warnings});
        if let Some(message) = &verdict.refusal {
            response["status"] = json!({"code": 403, "message": message});
        } else if !verdict.patch.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD
                .encode(json!(verdict.patch).to_string())
                .into();
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

impl Verdict {
    /// Refuses the object.
    pub fn refuse(message: String) -> Self {
        Self {
            refusal: Some(message),
            ..Self::default()
        }
    }

    /// A mutating webhook's answer: the draft's changes.
    pub fn mutate(mut draft: Draft) -> Self {
        draft.warnings.dedup();
        Self {
            refusal: None,
            patch: draft.editor.finish(),
            warnings: draft.warnings,
        }
    }

    /// A validating webhook's answer: `rule` has run on the final pod, and must have found nothing left to do.
    pub fn verify(draft: &Draft, rule: &str) -> Self {
        draft.first_change().map_or_else(Self::default, |path| {
            Self::refuse(format!(
                "the pod lacks what {rule} puts at {path}. Either the rule has just changed, and creating the pod again \
                 will work, or a later webhook has undone the change or made the rule apply"
            ))
        })
    }
}

impl From<berth_mutate::Refusal> for Verdict {
    fn from(refusal: berth_mutate::Refusal) -> Self {
        Self::refuse(refusal)
    }
}
