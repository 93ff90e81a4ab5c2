//! `agui-wire completions`

use clap_complete::Shell;

use crate::failure::Result;
use crate::output::{Output, OutputArgs};

/// Print a completion script for a shell
///
/// For Bash, add `source <(agui-wire completions bash)` to ~/.bashrc.
#[derive(clap::Args)]
pub struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args, mut program: clap::Command) -> Result {
    // The generator panics if a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    let name = program.get_name().to_owned();
    clap_complete::generate(args.shell, &mut program, name, &mut script);
    let mut output = Output::open(&args.output)?;
    output.write(&script)?;
    output.commit().map(drop)
}
