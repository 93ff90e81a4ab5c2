//! Everything that the program says on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use indicatif::{DecimalBytes, HumanCount};

use crate::escape::escape;

/// How much went in or out.
pub struct Totals {
    pub events: u64,
    pub bytes: u64,
}

pub fn error(message: impl Display) {
    say(AnsiColor::Red, "error:", message);
}

pub fn warning(message: impl Display) {
    say(AnsiColor::Yellow, "warning:", message);
}

pub fn note(message: impl Display) {
    say(AnsiColor::Cyan, "note:", message);
}

/// The last line of a conversion, on a terminal only.
pub fn summary(verb: &str, read: &Totals, written: &Totals) {
    if !io::stderr().is_terminal() {
        return;
    }
    let noun = if read.events.max(written.events) == 1 {
        "event"
    } else {
        "events"
    };
    let of = if written.events < read.events {
        format!(" of {}", HumanCount(read.events))
    } else {
        String::new()
    };
    let (bytes_in, bytes_out) = (DecimalBytes(read.bytes), DecimalBytes(written.bytes));
    let events = HumanCount(written.events);
    say(
        AnsiColor::Green,
        verb,
        format_args!("{events}{of} {noun}: {bytes_in} in, {bytes_out} out"),
    );
}

fn say(color: AnsiColor, label: &str, message: impl Display) {
    let style = Style::new().bold().fg_color(Some(color.into()));
    let line = format!("{style}{label}{style:#} {}\n", escape(&message.to_string()));
    // If standard error is closed, there is nobody left to tell.
    let _ = anstream::stderr().write_all(line.as_bytes());
}
