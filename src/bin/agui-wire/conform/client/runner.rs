//! Runs the user's command on some checks, in as few runs as show which of them fail.

use std::ffi::OsString;
use std::time::Duration;

use agui_wire::Limits;
use tempfile::NamedTempFile;

use super::cases::{self, Check, Needs};
use super::command::{self, Ran};
use super::fault::{Fault, Kind};
use super::judge::{self, Ending, NO_REQUEST, Output, REPEATED};
use super::serve::{Exchange, Server, Setup};
use crate::failure::{Failure, Result};

#[derive(Clone)]
pub struct Runner {
    pub command: Vec<OsString>,
    pub timeout: Duration,
    pub limits: Limits,
}

/// One run of the command.
pub struct Trial {
    pub ran: Ran,
    pub exchange: Option<Exchange>,
    pub output: std::result::Result<Output, Fault>,
}

impl Runner {
    /// The fault of each check. They share a run, and are halved for as long as one fails.
    pub async fn faults(&self, checks: &[Check]) -> Result<Vec<Option<Fault>>> {
        let trial = self.run(checks).await?;
        let Some(fault) = self.fault(checks, &trial).await? else {
            return Ok(vec![None; checks.len()]);
        };
        if checks.len() == 1 {
            return Ok(vec![Some(fault)]);
        }
        let (first, second) = checks.split_at(checks.len() / 2);
        let mut faults = Box::pin(self.faults(first)).await?;
        faults.extend(Box::pin(self.faults(second)).await?);
        if faults.iter().all(Option::is_none) {
            let mut names = checks.iter().map(|check| format!("\"{}-", check.name()));
            let named = names.position(|prefix| fault.text.contains(&prefix));
            faults[named.unwrap_or(0)] = Some(fault);
        }
        Ok(faults)
    }

    pub async fn run(&self, checks: &[Check]) -> Result<Trial> {
        let output = NamedTempFile::new();
        let output = output.map_err(|error| Failure::io("make a temporary file", &error))?;
        let server = Server::start(Setup {
            checks: checks.into(),
            limits: self.limits,
            output: output.path().into(),
            timeout: self.timeout,
        })?;
        let ran = command::run(&self.command, &server.url, &output, self.timeout).await?;
        Ok(Trial {
            exchange: server.stop(),
            output: Output::read(&ran),
            ran,
        })
    }

    /// The fault in a run of `checks`, with what the stream had and what the command logged.
    pub async fn fault(&self, checks: &[Check], trial: &Trial) -> Result<Option<Fault>> {
        let fault = match (&trial.output, &trial.exchange) {
            // This comes first, as a client that reconnects for ever also times out.
            (_, Some(it)) if it.is_repeat => Some(Fault::new(Kind::Other, REPEATED)),
            (Err(fault), _) => Some(fault.clone()),
            (_, None) => Some(Fault::new(Kind::Broken, NO_REQUEST)),
            (Ok(output), Some(exchange)) => self.judge(checks[0], exchange, output).await?,
        };
        Ok(fault.map(|mut fault| {
            fault.text += &match checks {
                [check] => format!("\nstream    has {}", check.case.about),
                _ => {
                    let names: Vec<_> = checks.iter().map(Check::name).collect();
                    format!(
                        "\nstream    joins cases that each pass alone: {}",
                        names.join(", ")
                    )
                }
            };
            fault.text += &trial.ran.log();
            fault.is_advice |= checks.iter().any(|check| check.case.is_advice);
            fault
        }))
    }

    async fn judge(
        &self,
        check: Check,
        exchange: &Exchange,
        output: &Output,
    ) -> Result<Option<Fault>> {
        let has_more = match judge::judge(exchange, output, check.case.needs == Needs::Thread) {
            Err(fault) => return Ok(Some(fault)),
            Ok(Ending::Sound) => return Ok(None),
            Ok(Ending::AtError { has_more }) => has_more,
        };
        let simplest = cases::simplest_failure(check.format);
        let Trial {
            exchange: Some(usual),
            output: Ok(usual_output),
            ..
        } = self.run(&[simplest]).await?
        else {
            let text = "it crashed or hung on a run of only RUN_STARTED and RUN_ERROR";
            return Ok(Some(Fault::new(Kind::Broken, text)));
        };
        let usual = usual_output.telling(&usual.playback.script);
        let telling = output.telling(&exchange.playback.script);
        Ok(judge::at_error(&telling, &usual, has_more))
    }
}
