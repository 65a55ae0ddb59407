//! What a failed request is, and how it reads.

use std::{error::Error, time::Duration};

use kube::client::AuthError;

/// A request that failed, or got no answer in time. Its text holds every cause.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    /// The client or the server gave an error.
    #[error("{}", in_words(.0))]
    Failed(kube::Error),
    /// The time ran out.
    #[error("the API server did not answer within {0:?}")]
    TimedOut(Duration),
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        Self::Failed(error)
    }
}

impl RequestError {
    /// The API server's answer, if it gave one.
    pub fn status(&self) -> Option<&kube::core::Status> {
        match self {
            Self::Failed(kube::Error::Api(status)) => Some(status),
            _ => None,
        }
    }

    /// Whether the object was changed, created or removed by someone else first.
    pub fn is_stale(&self) -> bool {
        self.status()
            .is_some_and(|status| matches!(status.code, 404 | 409))
    }
}

/// kube's own text holds a dump of the whole answer, or of all that a login program printed.
fn in_words(error: &kube::Error) -> String {
    let mut cause: Option<&(dyn Error + 'static)> = match error {
        kube::Error::Api(status) if status.message.is_empty() => {
            return format!("the API server answered with code {}", status.code);
        }
        kube::Error::Api(status) => return status.message.clone(),
        kube::Error::Service(_) | kube::Error::HyperError(_) | kube::Error::Auth(_) => {
            error.source()
        }
        _ => Some(error),
    };
    let mut parts: Vec<String> = Vec::new();
    while let Some(one) = cause {
        let text = own_words(one);
        // Many errors quote their cause.
        if !parts.iter().any(|earlier| earlier.contains(&text)) {
            parts.push(text);
        }
        cause = one.source();
    }
    parts.join(": ")
}

fn own_words(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref() {
        Some(AuthError::AuthExecRun { cmd, out }) => {
            let said = String::from_utf8_lossy(&out.stderr);
            let text = format!("the login program {cmd} failed ({}) {said}", out.status);
            text.trim_end().into()
        }
        _ => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use std::{io, os::unix::process::ExitStatusExt, process};

    use kube::core::Status;

    use super::*;

    fn printed(error: kube::Error) -> String {
        format!("{:#}", anyhow::Error::from(RequestError::from(error)))
    }

    #[test]
    fn an_error_is_printed_once_and_in_words() {
        let refusal = Status::failure("pods is forbidden", "Forbidden").with_code(403);
        assert_eq!(
            printed(kube::Error::Api(refusal.boxed())),
            "pods is forbidden"
        );

        let broken = io::Error::other("connection refused");
        assert_eq!(
            printed(kube::Error::Service(broken.into())),
            "connection refused"
        );

        let login = AuthError::AuthExecRun {
            cmd: "login".into(),
            out: Box::new(process::Output {
                status: process::ExitStatus::from_raw(256),
                stdout: Vec::new(),
                stderr: "the session has expired\n".into(),
            }),
        };
        assert_eq!(
            printed(kube::Error::Auth(login)),
            "the login program login failed (exit status: 1) the session has expired"
        );
    }
}
