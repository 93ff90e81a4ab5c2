use std::io::Write;
use std::process::{Child, Command, Output, Stdio};
use std::thread;

use flate2::Compression;
use flate2::write::GzEncoder;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_agui-wire");

pub const EVENTS: [&str; 3] = [
    r#"{"type":"TEXT_MESSAGE_START","messageId":"m"}"#,
    r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"é潮🌊"}"#,
    r#"{"type":"TEXT_MESSAGE_END","messageId":"m"}"#,
];

/// The frame of each of [`EVENTS`].
pub const FRAMES: [&[u8]; 3] = [
    b"\0\0\0\x07\x0a\x05\x0a\x00\x12\x01m",
    b"\0\0\0\x14\x12\x12\x0a\x02\x08\x01\x12\x01m\x1a\x09\xc3\xa9\xe6\xbd\xae\xf0\x9f\x8c\x8a",
    b"\0\0\0\x09\x1a\x07\x0a\x02\x08\x02\x12\x01m",
];

pub fn jsonl() -> String {
    EVENTS.map(|event| format!("{event}\n")).concat()
}

pub fn sse() -> String {
    EVENTS.map(|event| format!("data: {event}\n\n")).concat()
}

pub fn frames() -> Vec<u8> {
    FRAMES.concat()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn utf16le(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub fn utf16be(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

pub fn join(first: impl AsRef<[u8]>, second: impl AsRef<[u8]>) -> Vec<u8> {
    [first.as_ref(), second.as_ref()].concat()
}

pub fn command(args: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(args).env_remove("CLICOLOR_FORCE");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub fn spawn(args: &[&str]) -> Child {
    command(args).spawn().unwrap()
}

/// Runs the program with `input` on a pipe.
pub fn run(args: &[&str], input: impl AsRef<[u8]>) -> Run {
    let (mut child, input) = (spawn(args), input.as_ref());
    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        // The program may rightly stop before it has read everything.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap().into()
    })
}

/// Runs the program with `input` in a file.
pub fn run_on_file(args: &[&str], input: impl AsRef<[u8]>) -> Run {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_ref()).unwrap();
    command(args).arg(file.path()).output().unwrap().into()
}

pub struct Run {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let stderr = String::from_utf8(output.stderr).unwrap();
        Self {
            status: output.status.code(),
            stdout: output.stdout,
            stderr,
        }
    }
}

impl Run {
    /// The output of a run that must have succeeded in silence.
    #[track_caller]
    pub fn clean(self) -> Vec<u8> {
        assert_eq!((self.status, self.stderr.as_str()), (Some(0), ""));
        self.stdout
    }

    /// The output of a run that must have exited with `status` and said all of `words`.
    #[track_caller]
    pub fn says(self, status: i32, words: &[&str]) -> Vec<u8> {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        for word in words {
            assert!(
                self.stderr.contains(word),
                "no {word:?} in: {}",
                self.stderr
            );
        }
        self.stdout
    }
}
