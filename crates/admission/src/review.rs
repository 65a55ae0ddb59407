use base64::{Engine, prelude::BASE64_STANDARD};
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
    /// The object, exactly as it was sent.
    pub object: Value,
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
        serde_json::from_slice(body).map(|review: Review| review.request)
    }

    /// The AdmissionReview to send back.
    pub fn answer(&self, verdict: &Verdict) -> Value {
        let mut response = json!({"uid": self.uid, "allowed": verdict.refusal.is_none(), "warnings": verdict.warnings});
        if let Some(message) = &verdict.refusal {
            response["status"] = json!({"code": 403, "message": message});
        } else if !verdict.patch.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(json!(verdict.patch).to_string()).into();
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

impl Verdict {
    /// Refuses the object.
    pub fn refuse(message: String) -> Self {
        Self { refusal: Some(message), ..Self::default() }
    }
}
