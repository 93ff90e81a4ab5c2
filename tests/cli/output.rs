//! `-o FILE`.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::*;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    fn with(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    fn entries(&self) -> Vec<PathBuf> {
        fs::read_dir(&self.0)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect()
    }
}

#[test]
fn a_file_is_replaced_on_success() {
    let folder = Folder::new();
    let out = folder.with("out", "old".repeat(100));
    assert_eq!(run(&["encode", "-o", &out], jsonl()).clean(), b"");
    assert_eq!(fs::read(&out).unwrap(), frames());
    assert_eq!(folder.entries(), [PathBuf::from(out)]);
}

#[test]
fn a_failure_leaves_everything_as_it_was() {
    let folder = Folder::new();
    let out = folder.with("out", "old");
    let input = jsonl().repeat(2000) + "{";
    run(&["encode", "-o", &out], &input).says(1, &["event 6001"]);
    run(&["encode", "-o", &folder.path("new")], &input).says(1, &["event 6001"]);
    assert_eq!(fs::read(&out).unwrap(), b"old");
    assert_eq!(folder.entries(), [PathBuf::from(out)]);
}

#[test]
fn the_output_may_be_the_input() {
    let folder = Folder::new();
    let path = folder.with("run", jsonl());
    let output = command(&["encode", "run", "-o", "run"])
        .current_dir(&folder.0)
        .output();
    Run::from(output.unwrap()).clean();
    assert_eq!(fs::read(path).unwrap(), frames());
}

#[test]
fn a_dash_is_standard_output() {
    assert_eq!(run(&["encode", "-o", "-"], jsonl()).clean(), frames());
}

#[test]
fn a_path_that_cannot_be_written_exits_with_2() {
    let folder = Folder::new();
    for name in ["", "missing/out", "missing/"] {
        run(&["encode", "-o", &folder.path(name)], jsonl()).says(2, &["cannot write"]);
    }
    assert!(folder.entries().is_empty());
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
    use std::process::Command;

    use super::*;

    fn mode(path: &str) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    fn append_to(path: &str) -> fs::File {
        fs::OpenOptions::new().append(true).open(path).unwrap()
    }

    #[test]
    fn permissions_are_kept_or_are_those_of_any_new_file() {
        let folder = Folder::new();
        let (old, new) = (folder.with("old", ""), folder.path("new"));
        run(&["encode", "-o", &new], jsonl()).clean();
        assert_eq!(mode(&new), mode(&old));

        fs::set_permissions(&old, fs::Permissions::from_mode(0o640)).unwrap();
        run(&["encode", "-o", &old], jsonl()).clean();
        assert_eq!(mode(&old), 0o640);
    }

    #[test]
    fn a_symbolic_link_is_followed() {
        let folder = Folder::new();
        folder.with("existing", "old");
        for target in ["existing", "dangling"] {
            let link = folder.path(&format!("to-{target}"));
            symlink(target, &link).unwrap();
            run(&["encode", "-o", &link], jsonl()).clean();
            assert!(fs::symlink_metadata(link).unwrap().is_symlink());
            assert_eq!(fs::read(folder.path(target)).unwrap(), frames());
        }
    }

    #[test]
    fn a_fifo_is_written_in_place() {
        let folder = Folder::new();
        let fifo = folder.path("fifo");
        assert!(
            Command::new("mkfifo")
                .arg(&fifo)
                .status()
                .unwrap()
                .success()
        );
        let reading = std::thread::spawn({
            let fifo = fifo.clone();
            || fs::read(fifo).unwrap()
        });
        run(&["encode", "-o", &fifo], jsonl()).clean();
        assert!(fs::metadata(fifo).unwrap().file_type().is_fifo());
        assert_eq!(reading.join().unwrap(), frames());
    }

    #[test]
    fn dev_stdout_keeps_the_redirection() {
        let folder = Folder::new();
        let (input, log) = (folder.with("in", jsonl()), folder.with("log", "old"));
        let mut command = command(&["encode", &input, "-o", "/dev/stdout"]);
        Run::from(command.stdout(append_to(&log)).output().unwrap()).clean();
        assert_eq!(fs::read(log).unwrap(), join("old", frames()));
    }

    #[test]
    fn redirecting_to_the_input_is_refused() {
        let folder = Folder::new();
        let path = folder.with("run", jsonl());
        let output = command(&["encode", &path])
            .stdout(append_to(&path))
            .output();
        Run::from(output.unwrap()).says(2, &["both the input and standard output"]);
        assert_eq!(fs::read(path).unwrap(), jsonl().as_bytes());
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_full_disk_exits_with_2() {
        run(&["encode", "-o", "/dev/full"], jsonl()).says(2, &["cannot write /dev/full"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    #[ignore = "needs a temporary folder that supports O_TMPFILE"]
    fn a_killed_run_leaves_no_file() {
        use std::io::Write;

        let folder = Folder::new();
        let mut child = spawn(&["encode", "-o", &folder.path("out")]);
        // More than a pipe holds, so the program is at work when this returns.
        child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(jsonl().repeat(3000).as_bytes())
            .unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(folder.entries().is_empty());
    }
}
