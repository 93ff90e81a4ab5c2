//! The results as Markdown.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::kit::input::Input;
use crate::kit::{Operation, stock, written};
use crate::peers;
use crate::timing::{Timings, headline};

/// Columns of labels, then columns of figures. Rows and columns with no figure are not printed.
pub struct Table {
    caption: &'static str,
    labels: &'static [&'static str],
    columns: Vec<String>,
    rows: Vec<(Vec<&'static str>, Vec<Option<String>>)>,
}

pub fn times(timings: &Timings<'_>, inputs: &[Input]) -> Table {
    let mut table = Table::new(
        "Time per event, in ns:",
        &["Operation", "Implementation"],
        names(inputs),
    );
    let counts: Vec<_> = inputs
        .iter()
        .map(|input| input.messages().len() as f64)
        .collect();
    for case in timings.cases() {
        let figures = inputs.iter().zip(&counts).map(|(input, count)| {
            let nanoseconds =
                timings.seconds(case.operation, case.implementation, input)? * 1e9 / count;
            Some(if nanoseconds < 100.0 {
                format!("{nanoseconds:.1}")
            } else {
                grouped(nanoseconds.round() as usize)
            })
        });
        table.push(&[case.operation.name(), case.implementation], figures);
    }
    table
}

pub fn ratios(timings: &Timings<'_>, inputs: &[Input]) -> Table {
    let caption = "Our speed as a multiple of another's, in bold where we lose. State is encoded from a tree.";
    let mut table = Table::new(caption, &["Operation", "Against"], names(inputs));
    for operation in Operation::ALL {
        let figures = inputs.iter().map(|input| {
            let ratio = timings.speedup(operation, headline(operation, input), input)?;
            Some(multiple(ratio))
        });
        table.push(&[operation.name(), stock::NAME], figures);

        let rivals = peers::CASES
            .iter()
            .filter(|case| case.operation == operation);
        for rival in rivals {
            let figures = inputs.iter().map(|input| {
                let our_seconds = timings.seconds(operation, headline(operation, input), input)?;
                let seconds = timings.seconds(operation, rival.implementation, input)?;
                Some(multiple(seconds / our_seconds))
            });
            table.push(&[operation.name(), rival.implementation], figures);
        }
    }
    table
}

/// `inputs` come in pairs, the smaller first.
pub fn scaling(timings: &Timings<'_>, inputs: &[Input]) -> Table {
    let (pairs, _) = inputs.as_chunks::<2>();
    let dimensions = pairs.iter().map(|[small, _]| {
        small
            .name
            .trim_start_matches("scaling-")
            .trim_end_matches("-1x")
            .into()
    });
    let caption = "Time per byte of JSON at ten times the scale, as a multiple (1 is linear), and in ns before and after:";
    let mut table = Table::new(
        caption,
        &["Operation", "Implementation"],
        dimensions.collect(),
    );
    for case in timings.cases() {
        let per_byte = |input: &Input| {
            Some(
                timings.seconds(case.operation, case.implementation, input)? * 1e9
                    / input.json.len() as f64,
            )
        };
        let figures = pairs.iter().map(|[small, large]| {
            let (small, large) = (per_byte(small)?, per_byte(large)?);
            Some(format!("{:.2} ({small:.2}, {large:.2})", large / small))
        });
        table.push(&[case.operation.name(), case.implementation], figures);
    }
    table
}

pub fn sizes(inputs: &[Input]) -> Table {
    let mut table = Table::new(
        "Wire sizes, with each stream gzipped whole:",
        &["Size"],
        names(inputs),
    );
    table.push(
        &["events"],
        inputs
            .iter()
            .map(|input| Some(grouped(input.messages().len()))),
    );
    let plain: fn(&[u8]) -> usize = <[u8]>::len;
    for (labels, size) in [
        (["SSE, bytes", "frames, bytes", "frames ÷ SSE"], plain),
        (
            [
                "SSE gzipped, bytes",
                "frames gzipped, bytes",
                "frames ÷ SSE, gzipped",
            ],
            gzipped_len,
        ),
    ] {
        let sizes: Vec<_> = inputs
            .iter()
            .map(|input| (size(&sse(input)), size(&input.frames)))
            .collect();
        table.push(
            &[labels[0]],
            sizes.iter().map(|&(sse, _)| Some(grouped(sse))),
        );
        table.push(
            &[labels[1]],
            sizes.iter().map(|&(_, frames)| Some(grouped(frames))),
        );
        table.push(
            &[labels[2]],
            sizes
                .iter()
                .map(|&(sse, frames)| Some(format!("{:.2}", frames as f64 / sse as f64))),
        );
    }
    table
}

impl Table {
    pub fn print(&self) {
        if self.rows.is_empty() {
            return;
        }
        let labels = self.labels.iter().enumerate().map(|(index, &label)| {
            let cells: Vec<_> = self.rows.iter().map(|(labels, _)| labels[index]).collect();
            column(label, &cells, false)
        });
        let figures = self.columns.iter().enumerate().filter_map(|(index, name)| {
            let cells: Vec<_> = self
                .rows
                .iter()
                .map(|(_, figures)| figures[index].as_deref().unwrap_or(""))
                .collect();
            cells
                .iter()
                .any(|cell| !cell.is_empty())
                .then(|| column(name, &cells, true))
        });
        let columns: Vec<_> = labels.chain(figures).collect();

        println!("{}\n", self.caption);
        for line in 0..columns[0].len() {
            let cells: Vec<_> = columns.iter().map(|column| column[line].as_str()).collect();
            println!("| {} |", cells.join(" | "));
        }
        println!();
    }

    fn new(caption: &'static str, labels: &'static [&'static str], columns: Vec<String>) -> Self {
        Self {
            caption,
            labels,
            columns,
            rows: Vec::new(),
        }
    }

    fn push(&mut self, labels: &[&'static str], figures: impl Iterator<Item = Option<String>>) {
        let figures: Vec<_> = figures.collect();
        if figures.iter().any(Option::is_some) {
            self.rows.push((labels.to_vec(), figures));
        }
    }
}

/// A heading, its rule and its cells, padded to one width so that the table reads in a terminal too.
fn column(heading: &str, cells: &[&str], is_figures: bool) -> Vec<String> {
    let texts = || [&heading].into_iter().chain(cells);
    let width = texts().map(|text| text.chars().count()).max().unwrap_or(0);
    let pad = |text| {
        if is_figures {
            format!("{text:>width$}")
        } else {
            format!("{text:width$}")
        }
    };
    let mut lines: Vec<_> = texts().map(pad).collect();
    lines.insert(1, format!("{:->width$}", if is_figures { ":" } else { "" }));
    lines
}

fn names(inputs: &[Input]) -> Vec<String> {
    inputs.iter().map(|input| input.name.clone()).collect()
}

fn multiple(ratio: f64) -> String {
    let emphasis = if ratio < 1.0 { "**" } else { "" };
    format!("{emphasis}{ratio:.2}×{emphasis}")
}

fn grouped(number: usize) -> String {
    indicatif::HumanCount(number as u64).to_string()
}

fn sse(input: &Input) -> Vec<u8> {
    written(&input.lines(), |line, out| {
        out.extend([b"data: ", *line, b"\n\n"].concat())
    })
}

fn gzipped_len(bytes: &[u8]) -> usize {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap().len()
}
