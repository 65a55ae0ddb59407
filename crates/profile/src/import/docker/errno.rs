//! The names of errno(3).

use syscalls::Errno;

/// Linux has no error with a higher number, except for its own use.
const LAST: u16 = 133;

/// The number of an error that is given by name, or as digits.
pub(super) fn number(name: &str, architecture: &str) -> Option<u32> {
    let name = match name {
        // It is the only one whose number differs among the architectures that a file can be resolved for.
        "EDEADLOCK" if architecture == "ppc64le" => return Some(58),
        "EDEADLOCK" => "EDEADLK",
        "ENOTSUP" => "EOPNOTSUPP",
        "EWOULDBLOCK" => "EAGAIN",
        other => other,
    };
    let named = (1..=LAST).find(|number| Errno::new((*number).into()).name() == Some(name));
    named.map(u32::from).or_else(|| name.parse().ok())
}
