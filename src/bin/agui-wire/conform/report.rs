//! What the checks found: for people, as JSON, and as JUnit XML.

use serde_json::{Value, json};

use super::Args;
use crate::adapter::ascii;
use crate::escape::escape;
use crate::failure::{Failure, Result};
use crate::junit::Junit;
use crate::known::{self, Known, Status};
use crate::request::split_header;
use crate::screen::{BAD, BOLD, DIM, GOOD, Screen, WARN, count};

const SPECIFICATION: &str = "https://docs.ag-ui.com/spec/1.0";

/// What the specification asks, in our words, and its page.
#[derive(Clone, Copy)]
pub struct Rule {
    pub text: &'static str,
    page: &'static str,
}

impl Rule {
    pub const fn sse(text: &'static str) -> Self {
        Self::on("basic/transports/http-sse", text)
    }

    pub const fn protobuf(text: &'static str) -> Self {
        Self::on("basic/transports/http-protobuf", text)
    }

    pub const fn processing(text: &'static str) -> Self {
        Self::on("basic/processing", text)
    }

    pub const fn on(page: &'static str, text: &'static str) -> Self {
        Self { text, page }
    }

    fn url(&self) -> String {
        format!("{SPECIFICATION}/{}", self.page)
    }
}

pub enum Finding {
    Passed,
    /// Advice was not followed, which fails nothing.
    Warned(String),
    Failed(String),
    Skipped(String),
    /// It applies, but the other side was in no state for it. No known failure excuses that.
    NotTried(String),
}

struct Record {
    id: String,
    rule: Rule,
    outcome: &'static str,
    is_warning: bool,
    message: String,
    status: Status,
}

pub struct Report<'a> {
    args: &'a Args,
    known: Known,
    /// Known failures that match no check.
    stale: Vec<String>,
    records: Vec<Record>,
    untried: usize,
    screen: Screen,
    /// A reader that closes the pipe must not stop the checks, or turn a failure into a success.
    printed: Result,
}

impl<'a> Report<'a> {
    pub fn open<'i>(args: &'a Args, ids: impl Iterator<Item = &'i str> + Clone) -> Result<Self> {
        let known = args.known.load(&["failed"])?;
        Ok(Self {
            args,
            stale: known.stale(ids),
            known,
            records: Vec::new(),
            untried: 0,
            screen: Screen::open(&args.output)?,
            printed: Ok(()),
        })
    }

    /// A run can be slow, so each result is shown as it comes.
    pub fn add(&mut self, id: String, rule: Rule, finding: Finding) {
        let is_warning = matches!(finding, Finding::Warned(_));
        let (outcome, status, mut message) = match finding {
            Finding::Passed => ("passed", Status::Passed, String::new()),
            Finding::Warned(why) => ("passed", Status::Passed, format!("warning: {why}")),
            Finding::Failed(why) => ("failed", Status::Failed, why),
            Finding::Skipped(why) => ("skipped", Status::Skipped, why),
            Finding::NotTried(why) => {
                self.untried += 1;
                ("skipped", Status::Skipped, format!("not tried, as {why}"))
            }
        };
        message = hide_secrets(&self.args.headers, &message);
        let status = self.known.status(&id, outcome, status, &mut message);
        let record = Record {
            id,
            rule,
            outcome,
            is_warning,
            message,
            status,
        };
        if !self.args.json && self.printed.is_ok() {
            self.printed = record.print(&mut self.screen);
        }
        self.records.push(record);
    }

    pub fn finish(mut self) -> Result {
        let results = self.records.iter().map(|record| known::Checked {
            id: &record.id,
            outcome: record.outcome,
            status: &record.status,
            cause: &record.message,
        });
        if self.untried == 0 {
            self.known.write(results, !self.args.filter.is_empty())?;
        }
        let verdict = self.verdict();
        if let Some(file) = &self.args.junit {
            let mut junit = Junit::default();
            for record in &self.records {
                let (area, lines) = (
                    record.id.split('/').next().unwrap_or_default(),
                    record.lines(),
                );
                junit.add(area, &record.id, &record.status, record.outcome, &lines);
            }
            junit.write("agui-wire conform", &verdict, file)?;
        }
        let last = match self.args.json {
            true => ascii(&self.json()),
            false => self.summary(),
        };
        let printed = (self.printed)
            .and_then(|()| self.screen.line(last))
            .and_then(|()| self.screen.flush());
        verdict.map_err(Failure::Rejected)?;
        printed?;
        self.screen.commit()
    }

    fn verdict(&self) -> std::result::Result<(), String> {
        let statuses = self.records.iter().map(|it| &it.status);
        if self.untried > 0 && !statuses.clone().any(Status::is_failure) {
            let untried = count(self.untried, "check");
            return Err(format!(
                "{untried} could not be tried, which known failures cannot excuse"
            ));
        }
        known::verdict(statuses, &self.stale)
    }

    fn json(&self) -> Value {
        let checks = self.records.iter().map(|record| {
            let message = match &*record.message {
                "" => record.rule.text,
                message => message,
            };
            let mut check = json!({
                "id": record.id,
                "outcome": record.outcome,
                "status": record.status.name(),
                "message": message,
                "warning": record.is_warning,
                "rule": record.rule.text,
                "specification": record.rule.url(),
            });
            if let Status::Known(reason) = &record.status {
                check["reason"] = reason.as_str().into();
            }
            check
        });
        json!({
            "passed": self.verdict().is_ok(),
            "error": self.verdict().err(),
            "checks": checks.collect::<Value>(),
            "staleKnownFailures": self.stale,
        })
    }

    fn summary(&self) -> String {
        let statuses = self.records.iter().map(|record| &record.status);
        let totals = known::totals(statuses, "skipped", &self.screen);
        match self.records.iter().filter(|it| it.is_warning).count() {
            0 => format!("\n{totals}"),
            warnings => {
                let warnings = self.screen.paint(WARN, count(warnings, "warning"));
                format!("\n{totals}; {warnings}")
            }
        }
    }
}

/// A server may repeat the credential in one of the user's `headers`.
pub fn hide_secrets(headers: &[String], text: &str) -> String {
    let values = headers
        .iter()
        .filter_map(|header| split_header(header).ok()?.1.split_whitespace().last());
    // A shorter value is no secret, and may well be an ordinary word.
    let secrets = values.filter(|value| value.len() >= 6);
    secrets.fold(text.to_owned(), |text, secret| {
        text.replace(secret, "[hidden]")
    })
}

impl Record {
    fn lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.message.lines().map(String::from).collect();
        if self.outcome == "failed" || self.is_warning {
            lines.push(format!("rule      {}", self.rule.text));
            lines.push(format!("          {}", self.rule.url()));
        }
        lines
    }

    fn print(&self, screen: &mut Screen) -> Result {
        let (style, mark, aside) = match &self.status {
            Status::Passed if self.is_warning => (WARN, "!", String::new()),
            Status::Passed => (GOOD, "✓", String::new()),
            Status::Skipped => (DIM, "-", format!("skipped: {}", self.message)),
            Status::Known(reason) => (WARN, "~", format!("known to fail: {reason}")),
            _ => (BAD, "✗", String::new()),
        };
        let is_explained = self.status.is_failure() || self.is_warning;
        let id = match is_explained {
            true => screen.paint(BOLD, &self.id),
            false => self.id.clone(),
        };
        let (mark, aside) = (screen.paint(style, mark), screen.paint(DIM, escape(&aside)));
        screen.line(format_args!("{mark} {id}  {aside}"))?;
        for line in self.lines().iter().filter(|_| is_explained) {
            screen.line(format_args!("    {}", escape(line)))?;
        }
        screen.flush()
    }
}
