//! Runs a process with its memory capped, and reports what it used. Needs GNU time.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use tempfile::NamedTempFile;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_agui-wire");
/// The cap is on address space, so memory that is reserved and never touched counts too.
const CAP_KIBIBYTES: usize = 512 << 10;

#[derive(Debug)]
pub struct Usage {
    /// 128 and the signal's number, if one ended it.
    pub status: Option<i32>,
    pub stderr: String,
    /// User and system time, to a hundredth of a second. Other load changes this little.
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
}

/// Runs `command` this many `times` in a row, or until it fails, and drops its output. The time is
/// the sum, and the memory the highest. `stdin` is written for as long as it is read.
pub fn measure<'i>(
    command: &[&dyn AsRef<OsStr>],
    times: usize,
    stdin: impl IntoIterator<Item = &'i [u8]>,
) -> Usage {
    let [report, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
    let runs = " && \"$@\"".repeat(times);
    let mut child = Command::new("time")
        .args(["--quiet", "--format=%U %S %M", "--output"])
        .arg(report.path())
        .args([
            "sh",
            "-c",
            &format!("ulimit -v {CAP_KIBIBYTES}{runs}"),
            "sh",
        ])
        .args(command.iter().map(|word| word.as_ref()))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(stderr.reopen().unwrap())
        .spawn()
        .expect("GNU time is installed");
    let pipe = child.stdin.as_mut().unwrap();
    // A process that refuses its input closes the pipe, and its status tells of that.
    let _ = stdin
        .into_iter()
        .try_for_each(|bytes| pipe.write_all(bytes));
    let status = child.wait().unwrap().code();

    let report = fs::read_to_string(report).unwrap();
    let figures = report.split_whitespace().map(|it| it.parse().unwrap());
    let [user, system, kibibytes]: [f64; 3] = Vec::from_iter(figures).try_into().unwrap();
    Usage {
        status,
        stderr: fs::read_to_string(stderr).unwrap(),
        cpu_seconds: user + system,
        peak_megabytes: kibibytes * 1024.0 / 1e6,
    }
}

pub fn save(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}
