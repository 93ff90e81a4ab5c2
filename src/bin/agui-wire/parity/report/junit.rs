//! The report as JUnit XML, with a suite for each area.

use super::Report;
use crate::escape::escape;
use crate::parity::run::{Record, Status};

impl Report {
    pub fn junit(&self) -> String {
        let mut suites: Vec<_> = self
            .areas()
            .into_iter()
            .map(|(area, records)| {
                let cases: Vec<_> = records
                    .into_iter()
                    .map(|r| test_case(r, &self.lines(r)))
                    .collect();
                (area, cases)
            })
            .collect();
        // A run can fail with no check failing, and the file has to show it.
        if let Err(why) = self.verdict()
            && !self.records.iter().any(Record::is_failure)
        {
            let element = format!(r#"<failure message="{}"/>"#, xml(&why));
            suites.push((
                "run",
                vec![TestCase::new("run", "run", Kind::Failure, element)],
            ));
        }

        let all = suites.iter().flat_map(|(_, cases)| cases);
        let mut text = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
        text += &format!("<testsuites {}>\n", attributes(&self.name, all));
        for (area, cases) in &suites {
            text += &format!("  <testsuite {}>\n", attributes(area, cases.iter()));
            text.extend(cases.iter().map(|case| format!("    {}\n", case.xml)));
            text += "  </testsuite>\n";
        }
        text + "</testsuites>\n"
    }
}

struct TestCase {
    kind: Kind,
    xml: String,
}

#[derive(PartialEq)]
enum Kind {
    Pass,
    Skip,
    Failure,
}

impl TestCase {
    fn new(area: &str, id: &str, kind: Kind, inside: String) -> Self {
        let (area, id) = (xml(area), xml(id));
        let xml = format!(r#"<testcase classname="{area}" name="{id}">{inside}</testcase>"#);
        Self { kind, xml }
    }
}

fn test_case(record: &Record, lines: &[String]) -> TestCase {
    let skipped = |why: &str| (Kind::Skip, format!(r#"<skipped message="{}"/>"#, xml(why)));
    let failure = |label: &str| {
        let lines: Vec<_> = lines.iter().map(|l| xml(l)).collect();
        let element = format!(
            r#"<failure message="{label}">{}</failure>"#,
            lines.join("\n")
        );
        (Kind::Failure, element)
    };
    let (kind, inside) = match &record.status {
        Status::Passed => (Kind::Pass, String::new()),
        Status::Skipped => skipped(&record.finding.message),
        Status::Known(reason) => skipped(&format!("known failure: {reason}")),
        Status::Failed => failure(record.finding.outcome.name()),
        Status::UnexpectedPass => failure("unexpected-pass"),
        Status::UnexpectedSkip => failure("unexpected-skip"),
    };
    TestCase::new(&record.area, &record.id, kind, inside)
}

fn attributes<'c>(name: &str, cases: impl Iterator<Item = &'c TestCase> + Clone) -> String {
    let of = |kind: Kind| cases.clone().filter(|case| case.kind == kind).count();
    let (failures, skipped) = (of(Kind::Failure), of(Kind::Skip));
    let (name, tests) = (xml(name), cases.count());
    format!(r#"name="{name}" tests="{tests}" failures="{failures}" errors="0" skipped="{skipped}""#)
}

/// XML 1.0 has no way to write most control characters, U+FFFE or U+FFFF, so they become text.
fn xml(text: &str) -> String {
    let mut escaped = String::new();
    for character in escape(text).chars() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\u{fffe}' | '\u{ffff}' => escaped.extend(character.escape_default()),
            _ => escaped.push(character),
        }
    }
    escaped
}
