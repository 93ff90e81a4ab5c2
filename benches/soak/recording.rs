//! The run that every request gets.

use std::io::Write;

use agui_wire::Event;
use tempfile::NamedTempFile;

pub const EVENTS: u64 = 32;

/// Three deltas of this size are more than a server keeps for a reader, so the agent has to wait.
const LARGE: usize = 32 << 10;
/// One delta is of a size that an allocator may be slow to give back.
const HUGE: usize = 512 << 10;

pub fn write() -> NamedTempFile {
    let opening = [Event::run_started("t", "r"), Event::text_message_start("m")];
    let deltas = (1..=EVENTS - 4).map(|number| match number {
        8 | 16 | 24 => Event::text_message_content("m", "x".repeat(LARGE)),
        26 => Event::text_message_content("m", "x".repeat(HUGE)),
        _ => Event::text_message_content("m", "token "),
    });
    let closing = [Event::text_message_end("m"), Event::run_finished("t", "r")];
    let mut file = NamedTempFile::new().unwrap();
    for event in opening.into_iter().chain(deltas).chain(closing) {
        writeln!(file, "{}", event.to_json()).unwrap();
    }
    file
}
