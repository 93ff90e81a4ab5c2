//! The file or standard input beneath all layers.

use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use super::detect::Source;
use crate::failure::{Failure, Result};
use crate::progress::Progress;
use crate::report;

pub struct Origin {
    /// Absent for standard input.
    file: Option<File>,
    name: String,
    /// Absent unless it is a regular file.
    metadata: Option<Metadata>,
    /// Anything but a regular file can keep us waiting.
    pub live: bool,
    pub progress: Progress,
}

impl Origin {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let name = path.map_or("standard input".into(), |path| path.display().to_string());
        let file = path
            .map(File::open)
            .transpose()
            .map_err(|error| read_failure(&name, &error))?;
        let metadata = match &file {
            Some(file) => file.metadata().ok(),
            None => metadata_of(io::stdin()),
        };
        let regular = metadata.filter(Metadata::is_file);
        if is_same_file(regular.as_ref(), metadata_of(io::stdout()).as_ref()) {
            // After `> FILE` the input would be empty, and after `>> FILE` it would never end.
            return Err(Failure::usage(format_args!(
                "{name} is both the input and standard output; `-o FILE` can replace its own input"
            )));
        }
        let progress = Progress::new(regular.as_ref().map(Metadata::len));
        Ok(Self {
            file,
            name,
            live: regular.is_none(),
            metadata: regular,
            progress,
        })
    }

    pub fn is_at(&self, path: &Path) -> bool {
        is_same_file(self.metadata.as_ref(), path.metadata().ok().as_ref())
    }

    /// Readies the terminal for reading: a hint if someone has to type, or else a progress bar.
    pub fn announce(&self, with_progress: bool) {
        if self.file.is_none() && io::stdin().is_terminal() {
            if io::stderr().is_terminal() {
                report::note("no FILE given, so paste events here; Ctrl-D ends the input");
            }
        } else if with_progress {
            self.progress.show();
        }
    }
}

impl Source for Origin {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        loop {
            let result = match &mut self.file {
                Some(file) => file.read(buffer),
                None => io::stdin().read(buffer),
            };
            match result {
                Ok(count) => {
                    self.progress.advance(count);
                    return Ok(count);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(read_failure(&self.name, &error)),
            }
        }
    }
}

fn read_failure(name: &str, error: &io::Error) -> Failure {
    Failure::io(format_args!("read {name}"), error)
}

#[cfg(unix)]
fn metadata_of(stream: impl std::os::fd::AsFd) -> Option<Metadata> {
    File::from(stream.as_fd().try_clone_to_owned().ok()?)
        .metadata()
        .ok()
}

#[cfg(windows)]
fn metadata_of(stream: impl std::os::windows::io::AsHandle) -> Option<Metadata> {
    File::from(stream.as_handle().try_clone_to_owned().ok()?)
        .metadata()
        .ok()
}

#[cfg(unix)]
fn is_same_file(one: Option<&Metadata>, other: Option<&Metadata>) -> bool {
    use std::os::unix::fs::MetadataExt;
    (one.zip(other))
        .is_some_and(|(one, other)| (one.dev(), one.ino()) == (other.dev(), other.ino()))
}

/// The standard library does not give a file's identity there, so its size and times stand in.
#[cfg(windows)]
fn is_same_file(one: Option<&Metadata>, other: Option<&Metadata>) -> bool {
    let marks = |it: &Metadata| {
        (
            it.is_file(),
            it.len(),
            it.created().ok(),
            it.modified().ok(),
        )
    };
    (one.zip(other)).is_some_and(|(one, other)| marks(one) == marks(other))
}
