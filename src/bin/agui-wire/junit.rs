//! The results of checks as JUnit XML, which CI systems display.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::escape::escape;
use crate::failure::{Failure, Result};
use crate::known::Status;

#[derive(Default)]
pub struct Junit {
    suites: BTreeMap<String, TestSuite>,
}

impl Junit {
    /// `lines` explain the check's `outcome`.
    pub fn add(&mut self, suite: &str, id: &str, status: &Status, outcome: &str, lines: &[String]) {
        let lines: Vec<_> = lines.iter().map(|line| text(line)).collect();
        let (mut result, message) = match status {
            Status::Passed => (TestCaseStatus::success(), String::new()),
            Status::Skipped => (TestCaseStatus::skipped(), lines.join(" ")),
            Status::Known(why) => (TestCaseStatus::skipped(), format!("known failure: {why}")),
            Status::Failed => (
                TestCaseStatus::non_success(NonSuccessKind::Failure),
                outcome.into(),
            ),
            _ => (
                TestCaseStatus::non_success(NonSuccessKind::Failure),
                status.name().into(),
            ),
        };
        result.set_message(text(&message));
        if status.is_failure() {
            result.set_description(lines.join("\n"));
        }
        let (suite, mut case) = (text(suite), TestCase::new(text(id), result));
        case.set_classname(&suite);
        let entry = self.suites.entry(suite);
        let suite = entry.or_insert_with_key(|name| TestSuite::new(name));
        suite.add_test_case(case);
    }

    pub fn write(
        mut self,
        name: &str,
        verdict: &std::result::Result<(), String>,
        file: &Path,
    ) -> Result {
        // A run can fail with no check failing, and the file has to show it.
        if let Err(why) = verdict
            && self.suites.values().all(|suite| suite.failures == 0)
        {
            self.add("run", "run", &Status::Failed, why, &[]);
        }
        let mut report = Report::new(text(name));
        report.add_test_suites(self.suites.into_values());
        let xml = report.to_string().expect("writing to memory cannot fail");
        fs::write(file, xml).map_err(|error| Failure::unwritable(file, &error))
    }
}

/// XML 1.0 has no way to write most control characters, U+FFFE or U+FFFF. The library would drop
/// the former and keep the latter, so they are spelled out first.
fn text(text: &str) -> String {
    (escape(text).replace('\u{fffe}', "\\u{fffe}")).replace('\u{ffff}', "\\u{ffff}")
}
