//! The results of checks as JUnit XML, which CI systems display.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::check::{CheckResult, Status};
use crate::escape::escape;
use crate::failure::{Failure, Result};

/// Writes a suite for each area. `failure` says why the command fails, if it does.
pub fn write(
    name: &str,
    checks: &[impl CheckResult],
    failure: Option<&str>,
    file: &Path,
) -> Result {
    let mut suites = BTreeMap::new();
    let mut add = |area: &str, id: &str, status| {
        let mut case = TestCase::new(text(id), status);
        case.set_classname(text(area));
        let suite = suites.entry(text(area));
        (suite.or_insert_with_key(|name| TestSuite::new(name))).add_test_case(case);
    };
    for check in checks {
        add(check.area(), check.id(), status(check));
    }
    // A command can fail with no check failing, and the file has to show it.
    if let Some(why) = failure.filter(|_| !checks.iter().any(|it| it.status().is_failure())) {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(text(why));
        add("run", "run", status);
    }
    let mut report = Report::new(text(name));
    report.add_test_suites(suites.into_values());
    let xml = report.to_string().expect("writing to memory cannot fail");
    fs::write(file, xml).map_err(|error| Failure::unwritable(file, &error))
}

fn status(check: &impl CheckResult) -> TestCaseStatus {
    let lines: Vec<_> = check.lines().iter().map(|line| text(line)).collect();
    let failed = TestCaseStatus::non_success(NonSuccessKind::Failure);
    let (mut status, message) = match check.status() {
        Status::Passed => (TestCaseStatus::success(), String::new()),
        Status::Skipped => (TestCaseStatus::skipped(), lines.join(" ")),
        Status::Known(why) => (TestCaseStatus::skipped(), format!("known failure: {why}")),
        Status::Failed => (failed, check.outcome().into()),
        unexpected => (failed, unexpected.name().into()),
    };
    status.set_message(text(&message));
    if check.status().is_failure() {
        status.set_description(lines.join("\n"));
    }
    status
}

/// XML 1.0 has no way to write most control characters, U+FFFE or U+FFFF. The library would drop
/// the former and keep the latter, so they are spelled out first.
fn text(text: &str) -> String {
    (escape(text).replace('\u{fffe}', "\\u{fffe}")).replace('\u{ffff}', "\\u{ffff}")
}
