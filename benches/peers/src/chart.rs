//! The chart: a panel for each operation, with bars for speed as a multiple of stock prost's.

use crate::kit::input::Input;
use crate::kit::{Operation, ours, stock};
use crate::peers;
use crate::timing::{Timings, headline};

const WIDTH: f64 = 880.0;
const MARGIN: f64 = 24.0;
const PANEL_WIDTH: f64 = (WIDTH - 2.0 * MARGIN) / 2.0;
/// From a panel's left edge to its bars, which leaves room for a workload's name.
const LABEL_WIDTH: f64 = 56.0;
const LONGEST_BAR: f64 = PANEL_WIDTH - LABEL_WIDTH - 64.0;
const BAR_PITCH: f64 = 13.0;
const GROUP_GAP: f64 = 10.0;

/// Names and colours. Those of the peers stay apart for readers with colour blindness.
const SERIES: [(&str, &str); 5] = [
    (ours::NAME, "#0b62d6"),
    (stock::NAME, "#9aa3ad"),
    (peers::BUFFA, "#e69f00"),
    (peers::AG_UI, "#cc79a7"),
    (peers::SONIC, "#4fb39a"),
];

pub fn draw(timings: &Timings<'_>, inputs: &[Input]) -> String {
    let mut svg = Svg::default();
    svg.text(
        MARGIN,
        34.0,
        r#"font-size="17" font-weight="bold""#,
        "Speed as a multiple of stock prost (longer is faster)",
    );
    let mut x = MARGIN;
    for (name, colour) in SERIES {
        svg.bar(x, 50.0, 11.0, colour);
        svg.text(x + 16.0, 60.0, "", name);
        x += 40.0 + 6.5 * name.len() as f64;
    }

    let mut top = 96.0;
    for row in Operation::ALL.chunks(2) {
        let panels = row.iter().zip([MARGIN, MARGIN + PANEL_WIDTH]);
        let bottoms =
            panels.map(|(&operation, left)| panel(&mut svg, timings, inputs, operation, left, top));
        top = bottoms.fold(0.0, f64::max) + 22.0;
    }
    let note = "Each panel has its own scale. State is encoded from a tree, and decoded to validated bytes. \
                buffa: the faster of owned messages and views.";
    svg.text(
        MARGIN,
        top - 6.0,
        r##"font-size="11" fill="#59636e""##,
        note,
    );

    let (height, body) = (top + 12.0, svg.0);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" role="img" font-family="Helvetica, Arial, 'DejaVu Sans', sans-serif" font-size="12" fill="#1f2328">
<title>The speed of agui-wire and other codecs, as multiples of stock prost</title>
<rect width="{WIDTH}" height="{height}" rx="8" fill="#fff"/>
{body}</svg>
"##
    )
}

/// Draws one operation and returns where it ends.
fn panel(
    svg: &mut Svg,
    timings: &Timings<'_>,
    inputs: &[Input],
    operation: Operation,
    left: f64,
    top: f64,
) -> f64 {
    let title = match operation {
        Operation::Encode => "Encode",
        Operation::Decode => "Decode",
        Operation::JsonToFrame => "JSON to frame",
        Operation::FrameToJson => "Frame to JSON",
    };
    svg.text(left, top, r#"font-size="14" font-weight="bold""#, title);

    let groups: Vec<_> = inputs
        .iter()
        .map(|input| bars(timings, operation, input))
        .collect();
    let highest = groups
        .iter()
        .flatten()
        .map(|&(_, ratio)| ratio)
        .fold(1.0, f64::max);
    let (x, mut y) = (left + LABEL_WIDTH, top + 12.0);
    for (input, bars) in inputs.iter().zip(groups) {
        let middle = y + BAR_PITCH * bars.len() as f64 / 2.0;
        svg.text(x - 8.0, middle + 3.0, r#"text-anchor="end""#, &input.name);
        for ((name, colour), ratio) in bars {
            let length = (LONGEST_BAR * ratio / highest).max(1.0);
            let style = if name == ours::NAME {
                r#"font-size="11" font-weight="bold""#
            } else {
                r##"font-size="10" fill="#59636e""##
            };
            let decimals = if ratio < 0.95 { 2 } else { 1 };
            svg.bar(x, y, length, colour);
            svg.text(
                x + length + 4.0,
                y + 9.5,
                style,
                &format!("{ratio:.decimals$}×"),
            );
            y += BAR_PITCH;
        }
        y += GROUP_GAP;
    }
    y
}

/// The series that have this operation, each with its ratio.
fn bars(
    timings: &Timings<'_>,
    operation: Operation,
    input: &Input,
) -> Vec<((&'static str, &'static str), f64)> {
    let speedup = |name| timings.speedup(operation, name, input);
    let ratio = |name| match name {
        ours::NAME => speedup(headline(operation, input)),
        peers::BUFFA => [name, peers::BUFFA_VIEWS]
            .into_iter()
            .filter_map(speedup)
            .reduce(f64::max),
        _ => speedup(name),
    };
    SERIES
        .into_iter()
        .filter_map(|series| Some((series, ratio(series.0)?)))
        .collect()
}

#[derive(Default)]
struct Svg(String);

impl Svg {
    fn bar(&mut self, x: f64, y: f64, length: f64, colour: &str) {
        self.0 += &format!(
            "<rect x=\"{x}\" y=\"{y}\" width=\"{length:.1}\" height=\"11\" rx=\"1.5\" fill=\"{colour}\"/>\n"
        );
    }

    fn text(&mut self, x: f64, y: f64, attributes: &str, text: &str) {
        self.0 += &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {attributes}>{text}</text>\n");
    }
}
