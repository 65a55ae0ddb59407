//! Includes of files that an object may not include.

use super::Edits;
use crate::{
    apparmor::{raw, tree::Statement},
    message::Quoted,
};

/// Whether this includes a file that may be missing, or one that is there for a site's own additions and starts empty.
pub(super) fn is_optional(statement: &Statement) -> bool {
    let Some(file) = statement.included().map(searched) else {
        return false;
    };
    let may_be_missing = statement.words.len() > 2;
    !raw::may_include(&file) && (may_be_missing || file.starts_with("<local/"))
}

/// The usual spelling of a file that the parser finds in its own folder.
fn searched(file: &str) -> String {
    let path = file.trim_matches(['<', '>', '"', ' ']);
    match path.strip_prefix("/etc/apparmor.d/") {
        Some(inside) => format!("<{inside}>"),
        None if file.starts_with('<') => format!("<{path}>"),
        None => file.into(),
    }
}

pub(super) fn edit_include(statement: &Statement, edits: &mut Edits) -> Result<(), String> {
    let (Some(written), Some(word)) = (statement.included(), statement.words.last()) else {
        return Ok(());
    };
    let file = searched(written);
    if raw::may_include(&file) {
        edits.replace(word.span(), file);
    } else if is_optional(statement) {
        edits.replace(statement.head.clone(), "");
        edits.left_out.push(format!("include {file}"));
        edits.note(statement.line, || {
            format!(
                "the include of {} is left out; if that file has rules, paste them in",
                Quoted(written)
            )
        });
    } else {
        return Err(format!(
            "line {}: the profile needs {}, and only <abstractions/...> and <tunables/...> can be included; paste its rules in",
            statement.line,
            Quoted(written)
        ));
    }
    Ok(())
}
