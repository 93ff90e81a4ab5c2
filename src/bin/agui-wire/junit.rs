//! The results of checks as JUnit XML, which CI systems display.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::escape::escape;
use crate::failure::{Failure, Result};

#[derive(Default)]
pub struct Junit {
    suites: BTreeMap<String, TestSuite>,
}

impl Junit {
    pub fn passed(&mut self, suite: &str, id: &str) {
        self.add(suite, id, TestCaseStatus::success());
    }

    pub fn skipped(&mut self, suite: &str, id: &str, why: &str) {
        let mut status = TestCaseStatus::skipped();
        status.set_message(text(why));
        self.add(suite, id, status);
    }

    pub fn failed(&mut self, suite: &str, id: &str, label: &str, lines: &[String]) {
        let lines: Vec<_> = lines.iter().map(|line| text(line)).collect();
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(text(label));
        status.set_description(lines.join("\n"));
        self.add(suite, id, status);
    }

    pub fn write(self, name: &str, file: &Path) -> Result {
        let mut report = Report::new(text(name));
        report.add_test_suites(self.suites.into_values());
        let xml = report.to_string().expect("writing to memory cannot fail");
        fs::write(file, xml).map_err(|error| Failure::unwritable(file, &error))
    }

    fn add(&mut self, suite: &str, id: &str, status: TestCaseStatus) {
        let (suite, mut case) = (text(suite), TestCase::new(text(id), status));
        case.set_classname(&suite);
        let entry = self.suites.entry(suite);
        let suite = entry.or_insert_with_key(|name| TestSuite::new(name));
        suite.add_test_case(case);
    }
}

/// XML 1.0 has no way to write most control characters, U+FFFE or U+FFFF. The library would drop
/// the former and keep the latter, so they are spelled out first.
fn text(text: &str) -> String {
    (escape(text).replace('\u{fffe}', "\\u{fffe}")).replace('\u{ffff}', "\\u{ffff}")
}
