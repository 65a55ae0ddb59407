//! `berth profile render`

use std::path::PathBuf;

use anyhow::ensure;

use super::{library, source::File};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Files of profiles, with any that they are built on, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print only the profile of this name
    #[arg(long)]
    name: Option<String>,
    /// Where to write the text, or - for standard output
    #[arg(short, long, default_value = "-", value_name = "FILE")]
    output_file: PathBuf,
    /// A flag of `spoc convert`, which is taken only to say why it does not work.
    #[arg(short, long, hide = true)]
    program_name: Option<String>,
    #[command(flatten)]
    input: super::Input,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    ensure!(
        args.program_name.is_none(),
        "--program-name: Berth's AppArmor profiles attach to no program, since pods name them; leave the flag out, and \
         add the path to the profile's first line if you load it by hand"
    );
    let files = args.input.files(&args.files)?;
    let mut clashes = library::clashes(files.iter().flat_map(File::profiles)).into_iter();
    if let Some(clash) = clashes.next() {
        return Err(clash.into());
    }
    let library = args.input.library(&files);
    let mut text = String::new();
    for member in &library.members {
        if (args.name.as_ref()).is_some_and(|name| name != member.source.name()) {
            continue;
        }
        let resolved = library.resolve(member)?;
        for warning in &resolved.warnings {
            eprintln!("warning: {}: {warning}", member.source.title());
        }
        text.extend([resolved.content.trim_end(), "\n"]);
    }
    ensure!(!text.is_empty(), "no profile in the input has that --name");
    output::save(&args.output_file, &text)
}
