//! Standard output, or the file that `-o` names.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anstream::{AutoStream, ColorChoice};

use super::replace::Replacement;
use crate::escape::escape_json;
use crate::failure::{Failure, Result};
use crate::input::Input;

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Write to FILE, which is replaced only on success [default: standard output]
    ///
    /// FILE may be the input, unless a part of that is skipped. Its folder must be writable.
    /// Permissions and symbolic links survive, hard links keep the old content, and devices are
    /// written directly. A terminal never gets frames, and control characters are escaped there.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl OutputArgs {
    /// Whether the output would take the place of `input`.
    pub fn replaces(&self, input: &Input) -> bool {
        (self.output.as_deref()).is_some_and(|path| path.as_os_str() != "-" && input.is_at(path))
    }
}

/// An unbuffered destination: collect results, and write them when the input pauses.
pub struct Output {
    /// Absent for standard output.
    file: Option<Replacement>,
    name: String,
    terminal: bool,
    written: u64,
}

impl Output {
    pub fn open(args: &OutputArgs) -> Result<Self> {
        let Some(path) = args.output.as_ref().filter(|path| path.as_os_str() != "-") else {
            let terminal = io::stdout().is_terminal();
            return Ok(Self {
                file: None,
                name: "standard output".into(),
                terminal,
                written: 0,
            });
        };
        let name = path.display().to_string();
        let file = Replacement::create(path).map_err(|error| write_failure(&name, &error))?;
        Ok(Self {
            terminal: file.file.is_terminal(),
            file: Some(file),
            name,
            written: 0,
        })
    }

    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    pub fn takes_color(&self) -> bool {
        self.terminal && AutoStream::choice(&io::stdout()) != ColorChoice::Never
    }

    pub fn write_json(&mut self, json: &[u8]) -> Result {
        match self.is_terminal() {
            true => self.write(escape_json(json).as_bytes()),
            false => self.write(json),
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result {
        self.written += bytes.len() as u64;
        match &mut self.file {
            Some(replacement) => replacement.file.write_all(bytes),
            None => io::stdout()
                .write_all(bytes)
                .and_then(|()| io::stdout().flush()),
        }
        .map_err(|error| write_failure(&self.name, &error))
    }

    /// Puts the file in place, and returns the number of bytes written.
    pub fn commit(self) -> Result<u64> {
        if let Some(file) = self.file {
            file.commit()
                .map_err(|error| write_failure(&self.name, &error))?;
        }
        Ok(self.written)
    }
}

fn write_failure(name: &str, error: &io::Error) -> Failure {
    Failure::io(format_args!("write {name}"), error)
}
