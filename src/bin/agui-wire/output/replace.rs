//! Writing a file so that it changes only once it is complete.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A file named by `-o`. Dropped without [`commit`](Self::commit), it leaves no trace.
pub struct Replacement {
    pub file: File,
    target: PathBuf,
    draft: Draft,
}

enum Draft {
    /// A device or pipe cannot be replaced, so it is written directly.
    None,
    Named(TempPath),
    /// Without a name, a draft vanishes even if the program is killed.
    #[cfg(target_os = "linux")]
    Anonymous,
}

impl Replacement {
    pub fn create(path: &Path) -> io::Result<Self> {
        let existing = match fs::metadata(path) {
            Ok(metadata) => Some(metadata),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let target = follow_links(path);
        if let Some(metadata) = &existing {
            // Opening also proves that we may write it; a rename would not ask.
            let file = OpenOptions::new().append(true).open(path)?;
            if !metadata.is_file() || is_descriptor(&target) {
                return Ok(Self {
                    file,
                    target,
                    draft: Draft::None,
                });
            }
        } else if target
            .as_os_str()
            .as_encoded_bytes()
            .last()
            .is_none_or(|&last| last == b'/')
        {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "not the name of a file",
            ));
        }

        let (file, draft) = create_draft(folder(&target))?;
        if let Some(metadata) = &existing {
            inherit(&file, metadata)?;
        }
        Ok(Self {
            file,
            target,
            draft,
        })
    }

    pub fn commit(self) -> io::Result<()> {
        let path = match self.draft {
            Draft::None => return Ok(()),
            Draft::Named(path) => path,
            #[cfg(target_os = "linux")]
            Draft::Anonymous => anonymous::name(&self.file, folder(&self.target))?,
        };
        drop(self.file);
        Ok(path.persist(&self.target)?)
    }
}

/// Finds the file behind symbolic links, even one that does not exist yet, so the links survive.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(next) if !is_descriptor(&path) => path = folder(&path).join(next),
            _ => break,
        }
    }
    path
}

/// Whether `path` stands for a file that is already open, as `/dev/stdout` does.
fn is_descriptor(path: &Path) -> bool {
    fs::canonicalize(folder(path)).is_ok_and(|folder| {
        folder.ends_with("fd") && (folder.starts_with("/proc") || folder == Path::new("/dev/fd"))
    })
}

fn folder(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn draft_names() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".agui-wire-").suffix(".tmp");
    builder
}

/// A draft has the permissions of any new file, not the private ones of a temporary file.
fn create_draft(folder: &Path) -> io::Result<(File, Draft)> {
    #[cfg(target_os = "linux")]
    if let Some(file) = anonymous::create(folder) {
        return Ok((file, Draft::Anonymous));
    }
    let named = draft_names().make_in(folder, |path| File::create_new(path))?;
    let (file, path) = named.into_parts();
    Ok((file, Draft::Named(path)))
}

fn inherit(draft: &File, replaced: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and only a member may pick a group.
        let _ = fchown(draft, None, Some(replaced.gid()));
        let _ = fchown(draft, Some(replaced.uid()), None);
    }
    draft.set_permissions(replaced.permissions())
}

#[cfg(target_os = "linux")]
mod anonymous {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};
    use tempfile::TempPath;

    /// Not every file system offers this, and naming the file later needs `/proc`.
    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        descriptor_path(&file).exists().then_some(file)
    }

    pub fn name(file: &File, folder: &Path) -> io::Result<TempPath> {
        let link = |path: &Path| {
            Ok(linkat(
                CWD,
                descriptor_path(file),
                CWD,
                path,
                AtFlags::SYMLINK_FOLLOW,
            )?)
        };
        Ok(super::draft_names().make_in(folder, link)?.into_temp_path())
    }

    fn descriptor_path(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}
