//! Results for people: lines and tables, coloured and fitted only on a terminal.

use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};
use console::{Alignment, Term, measure_text_width, pad_str};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::failure::Result;
use crate::output::{Output, OutputArgs};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NAME: Style = AnsiColor::Cyan.on_default();

const BUFFERED_BYTES: usize = 64 << 10;

/// Lines on their way to an [`Output`]. The caller escapes users' text.
pub struct Screen {
    output: Output,
    buffer: String,
    color: bool,
    width: Option<usize>,
    /// Whether the last line is one that the next will replace.
    draft: bool,
}

/// A table's cell.
pub type Cell = (Style, String);

impl Screen {
    pub fn open(args: &OutputArgs) -> Result<Self> {
        let output = Output::open(args)?;
        let terminal = output.is_terminal();
        let size = Term::stdout().size_checked().filter(|_| terminal);
        Ok(Self {
            color: output.takes_color(),
            output,
            buffer: String::new(),
            width: size.map(|(_, columns)| columns.into()),
            draft: false,
        })
    }

    pub fn is_terminal(&self) -> bool {
        self.output.is_terminal()
    }

    /// The number of columns, on a terminal that tells.
    pub fn width(&self) -> Option<usize> {
        self.width
    }

    pub fn paint(&self, style: Style, text: impl Display) -> String {
        let style = if self.color { style } else { PLAIN };
        format!("{style}{text}{style:#}")
    }

    pub fn line(&mut self, line: impl Display) -> Result {
        self.erase_draft();
        let _ = write!(self.buffer, "{line}");
        self.buffer
            .truncate(self.buffer.trim_end_matches(' ').len());
        self.buffer.push('\n');
        match self.buffer.len() {
            ..BUFFERED_BYTES => Ok(()),
            _ => self.flush(),
        }
    }

    /// Shows a line until the next one takes its place, where the terminal allows that.
    pub fn draft(&mut self, line: &str) {
        if self.width.is_some_and(|all| measure_text_width(line) < all) {
            self.erase_draft();
            self.buffer.extend([line, "\n"]);
            self.draft = true;
        }
    }

    /// The first `labels` columns are aligned to the left, and the others to the right.
    pub fn table(&mut self, labels: usize, rows: &[Vec<Cell>]) -> Result {
        let width_of = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            cells.map(|(_, text)| measure_text_width(text)).max()
        };
        let widths: Vec<_> = (0..).map_while(width_of).collect();
        for row in rows {
            let cells = row.iter().enumerate().map(|(column, (style, text))| {
                let side = match column < labels {
                    true => Alignment::Left,
                    false => Alignment::Right,
                };
                self.paint(*style, pad_str(text, widths[column], side, None))
            });
            self.line(cells.collect::<Vec<_>>().join("  "))?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result {
        let result = self.output.write(self.buffer.as_bytes());
        self.buffer.clear();
        result
    }

    pub fn commit(mut self) -> Result {
        self.flush()?;
        self.output.commit().map(drop)
    }

    fn erase_draft(&mut self) {
        if std::mem::take(&mut self.draft) {
            self.buffer.push_str("\x1b[A\x1b[2K");
        }
    }
}

pub fn heading<'t>(titles: impl IntoIterator<Item = &'t str>) -> Vec<Cell> {
    titles.into_iter().map(|text| (DIM, text.into())).collect()
}

/// As in "1 byte" and "1,024 bytes".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{} {noun}s", HumanCount(number)),
    }
}

/// A progress bar of `total` steps, which shows only if standard error is a terminal.
pub fn steps(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar:.cyan/dim} {percent:>3}% {msg:28!}");
    let style = style.expect("the template is valid").progress_chars("━╸─");
    ProgressBar::new(total)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}
