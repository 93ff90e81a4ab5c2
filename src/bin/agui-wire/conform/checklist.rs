//! Collects what the checks find, and shows each result as it comes.

use serde_json::{Value, json};

use super::args::Args;
use super::secrets::Secrets;
use super::suite::{Finding, Rule};
use crate::escape::escape;
use crate::failure::Result;
use crate::results::{CheckResult, Known, Results, Status};
use crate::screen::{BAD, BOLD, DIM, GOOD, Screen, WARN, count};

struct Record {
    id: String,
    rule: Rule,
    outcome: &'static str,
    is_warning: bool,
    message: String,
    status: Status,
}

pub struct Checklist<'a> {
    args: &'a Args,
    known: Known,
    secrets: Secrets,
    results: Results<Record>,
    untried: usize,
    screen: Screen,
    /// A reader that closes the pipe must not stop the checks, or turn a failure into a success.
    printed: Result,
}

impl<'a> Checklist<'a> {
    pub fn open<'i>(args: &'a Args, ids: impl Iterator<Item = &'i str> + Clone) -> Result<Self> {
        let known = args.known.load(&["failed"])?;
        Ok(Self {
            args,
            results: Results {
                name: "agui-wire conform".into(),
                checks: Vec::new(),
                stale: known.stale(ids),
                objection: None,
            },
            known,
            secrets: Secrets::of(args),
            untried: 0,
            screen: Screen::open(&args.results.output)?,
            printed: Ok(()),
        })
    }

    pub fn add(&mut self, id: String, rule: Rule, finding: Finding) {
        let is_warning = matches!(finding, Finding::Warned(_));
        let (outcome, status, mut message) = match finding {
            Finding::Citing(rule, finding) => return self.add(id, rule, *finding),
            Finding::Passed => ("passed", Status::Passed, String::new()),
            Finding::Warned(why) => ("passed", Status::Passed, format!("warning: {why}")),
            Finding::Failed(why) => ("failed", Status::Failed, why),
            Finding::Skipped(why) => ("skipped", Status::Skipped, why),
            Finding::NotTried(why) => {
                self.untried += 1;
                ("skipped", Status::Skipped, format!("not tried, as {why}"))
            }
        };
        message = self.secrets.hide(&message);
        let status = self.known.status(&id, outcome, status, &mut message);
        let record = Record {
            id,
            rule,
            outcome,
            is_warning,
            message,
            status,
        };
        if !self.args.results.json && self.printed.is_ok() {
            self.printed = record.print(&mut self.screen);
        }
        self.results.checks.push(record);
    }

    pub fn finish(mut self) -> Result {
        if self.untried == 0 {
            let (checks, is_partial) = (&self.results.checks, !self.args.filter.is_empty());
            if !is_partial {
                self.results.stale.extend(self.known.unused(checks));
            }
            self.known.write(checks, is_partial)?;
        } else {
            let untried = count(self.untried, "check");
            self.results.objection = Some(format!(
                "{untried} could not be tried, which known failures cannot excuse"
            ));
        }
        let print = |screen: &mut Screen| {
            self.printed?;
            let mut totals = self.results.totals("skipped", screen);
            let warned = self.results.checks.iter().filter(|it| it.is_warning);
            if let warnings @ 1.. = warned.count() {
                totals += &format!("; {}", screen.paint(WARN, count(warnings, "warning")));
            }
            screen.line(format_args!("\n{totals}"))
        };
        (self.results).publish(&self.args.results, self.screen, print, || json!({}))
    }
}

impl CheckResult for Record {
    fn id(&self) -> &str {
        &self.id
    }

    fn outcome(&self) -> &'static str {
        self.outcome
    }

    fn status(&self) -> &Status {
        &self.status
    }

    fn cause(&self) -> String {
        self.message.clone()
    }

    fn details(&self) -> Value {
        let mut json = self.rule.json();
        json["message"] = match &*self.message {
            "" => self.rule.text.into(),
            message => message.into(),
        };
        json["warning"] = self.is_warning.into();
        json
    }

    fn lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.message.lines().map(String::from).collect();
        if self.outcome == "failed" || self.is_warning {
            lines.push(format!("rule      {}", self.rule));
            lines.push(format!("          {}", self.rule.url()));
        }
        lines
    }
}

impl Record {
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
