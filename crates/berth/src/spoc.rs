//! What to tell those who call Berth as they called `spoc`, the command of the Security Profiles Operator.

use clap::error::{ContextKind, ErrorKind};

/// Wrong arguments, for a reason that the parser does not know. `main` ends with the parser's exit code.
pub fn wrong_arguments(message: &str) -> clap::Error {
    clap::Error::raw(ErrorKind::InvalidValue, format!("{message}\n"))
}

/// Replaces the error about an unknown command, if it is one of spoc's.
pub fn explain(error: clap::Error) -> clap::Error {
    let word = error
        .get(ContextKind::InvalidSubcommand)
        .map(ToString::to_string);
    let instead = match word.as_deref() {
        Some("merge" | "m") => "use `berth profile merge`",
        Some("convert" | "c") => "use `berth profile render`",
        Some("push" | "p") => "use `berth profile push`",
        Some("pull" | "l") => "use `berth profile pull`",
        Some("install") => {
            "to load an AppArmor profile on this machine, pipe `berth profile render` to `apparmor_parser --replace`; \
             to install Berth, see `berth manifests`"
        }
        Some("remove") => {
            "to unload an AppArmor profile from this machine, pipe `berth profile render` to `apparmor_parser --remove`; \
             to remove Berth, see `berth uninstall`"
        }
        _ => return error,
    };
    wrong_arguments(&format!(
        "there is no command '{}'; {instead}",
        word.unwrap_or_default()
    ))
}
