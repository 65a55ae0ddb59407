//! Taking over from the Security Profiles Operator, whose profile folder is a link to a place that the agent cannot see.

use std::{fs, io, os::unix::fs::symlink, path::Path};

use berth_api::{Module, ProfileFile};
use rustix::fs::{CWD, RenameFlags, renameat_with};

const TARGET: &str = "/var/lib/security-profiles-operator";

/// Swaps the link, in one step, for a real folder in which each of `files` is a link to its old place. So there is no
/// moment without a file. Installing a profile then replaces its link.
pub(crate) fn adopt<'a>(
    seccomp: &Path,
    files: impl Iterator<Item = &'a ProfileFile>,
) -> io::Result<()> {
    let (folder, next) = (
        seccomp.join(ProfileFile::FOLDER),
        seccomp.join(".berth-adopting"),
    );
    if !fs::read_link(&folder).is_ok_and(|target| target == Path::new(TARGET)) {
        return Ok(());
    }
    fs::remove_dir_all(&next).ok();
    fs::create_dir(&next)?;
    for path in files
        .filter(|file| file.module() == Module::Seccomp)
        .map(ProfileFile::path)
    {
        let link = next.join(&path);
        link.parent().into_iter().try_for_each(fs::create_dir_all)?;
        symlink(Path::new(TARGET).join(path), link).or_else(|error| {
            if error.kind() == io::ErrorKind::AlreadyExists {
                Ok(())
            } else {
                Err(error)
            }
        })?;
    }
    renameat_with(CWD, &next, CWD, &folder, RenameFlags::EXCHANGE)?;
    tracing::info!("took over the profile folder");
    fs::remove_file(next)
}
