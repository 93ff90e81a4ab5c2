//! The checks that ask something of the server, and judge how it answers.

use agui_wire::codec::Format;
use serde_json::Value;

use super::budget::{self, Need};
use super::changes::Change;
use super::checks::{BOTH, GZIP, Group, NON_ASCII_FRAMES, RICH, WILDCARDS};
use super::meaning::{Comparison, Outline};
use super::notes::{Fails, Topic};
use super::pace::Pace;
use super::probe::Answer;
use super::runs::{Run, Runs, Shortfall};
use super::sift::{Sifted, sift};
use super::{Outcome, sse_alone, streams};
use crate::conform::suite::Finding;
use crate::media::{PROTOBUF, SSE};

/// Encodings that seem to differ are each run this often, to rule out an agent that varies. One that
/// tosses a coin between two behaviours is then blamed once in 512 times.
const RUNS_TO_COMPARE: usize = 5;

pub fn response(answer: &Answer, format: Format) -> Finding {
    let hint = match (answer.status, answer.format() == Some(format)) {
        (Some(200), true) if format == Format::Sse || answer.content_type == PROTOBUF => {
            return Finding::Passed;
        }
        (Some(401 | 403), _) => "; `-H` sends a credential",
        (Some(400 | 422), _) => "; `--input` sends another input",
        _ => "",
    };
    Finding::Failed(format!("it got {answer}{hint}"))
}

pub async fn protobuf_response(runs: &mut Runs, is_required: bool) -> Outcome {
    if let Some(run) = runs.protobuf().await? {
        return Ok(response(&run.answer, Format::Frames));
    }
    let run = runs.get(Some(BOTH), &[], Need::Planned).await?;
    // A well-formed RUN_ERROR says nothing against the response's type.
    if run.failure().is_none() {
        negotiated(runs, &run)?;
    }
    Err(match is_required {
        true => Finding::Failed(
            "it answers SSE when protobuf is asked for, and `--require-protobuf` is set".into(),
        ),
        false => sse_alone(),
    })
}

pub async fn admits(runs: &mut Runs, group: Group) -> Outcome {
    runs.protobuf().await?.ok_or_else(sse_alone)?;
    let run = runs.negotiate(group).await?;
    Ok(match negotiated(runs, &run)? {
        Format::Frames => Finding::Passed,
        _ => Finding::Warned(got(&run, "SSE")),
    })
}

pub async fn excludes(runs: &mut Runs, group: Group) -> Outcome {
    let run = runs.negotiate(group).await?;
    Ok(match negotiated(runs, &run)? {
        Format::Sse => Finding::Passed,
        _ => Finding::Failed(got(&run, "protobuf")),
    })
}

pub async fn no_accept(runs: &mut Runs, group: Group) -> Outcome {
    let answer = &runs.negotiate(group).await?.answer;
    Ok(match answer.format() {
        Some(Format::Sse) => Finding::Passed,
        _ => Finding::Warned(format!("a request with no `Accept` got {answer}")),
    })
}

/// The format of a run that must have started, and be as sound as the first in that format.
fn negotiated(runs: &Runs, run: &Run) -> Outcome<Format> {
    let answer = &run.answer;
    match (answer.format(), runs.shortfall(run)) {
        (None, _) => Err(Finding::Failed(got(run, answer))),
        (Some(format), None) => Ok(format),
        (_, Some(Shortfall { rule, text })) => {
            let finding = Finding::Failed(got(run, format_args!("{answer}, but {text}")));
            Err(rule.into_iter().fold(finding, Finding::citing))
        }
    }
}

fn got(run: &Run, what: impl std::fmt::Display) -> String {
    format!("`Accept: {}` got {what}", run.accept.unwrap_or_default())
}

pub async fn refuses(runs: &mut Runs, spoil: fn(&mut Value) -> String) -> Outcome {
    let answer = runs.spoil(spoil).await?;
    Ok(match answer.status {
        Some(400..500) if !answer.is_labelled_as_stream() => Finding::Passed,
        Some(500..) if !answer.is_labelled_as_stream() => Finding::Warned(format!(
            "it got {answer}, which blames the server; 400 or 422 would blame the input"
        )),
        _ => Finding::Failed(format!("it got {answer}")),
    })
}

pub async fn runs_with(runs: &mut Runs, group: Group, change: Change) -> Outcome {
    let Sifted { run, suspects } = sift(runs, group, change).await?;
    let body = run.answer.body.as_ref();
    let Some(Shortfall { rule, text }) = runs.shortfall(&run) else {
        let has_ids = body.is_some_and(|it| {
            it.notes.has_exercised(Topic::Ids) && it.notes.fault(Topic::Ids).is_none()
        });
        return Ok(match change {
            Change::Ids | Change::SplitCharacter if !has_ids => {
                Finding::Skipped("it takes a server that sends the input's ids back".into())
            }
            _ => Finding::Passed,
        });
    };
    let (fails, hint) = match (change, run.answer.status) {
        (Change::NoMessages, Some(400..500)) => return Ok(Finding::Passed),
        (Change::NoMessages, Some(500..)) => (Fails::Nobody, ""),
        (_, Some(413)) => (
            Fails::Nobody,
            "; a limit is allowed, but a long chat will pass this one",
        ),
        (Change::Ids | Change::Escapes, Some(400..500)) => (
            Fails::Nobody,
            "; a client may choose any ids, and not only UUIDs",
        ),
        (Change::Large, None | Some(400..)) => (
            Fails::Anyone,
            "; see that it reads the whole body, and not only its first chunk",
        ),
        _ if change.is_new_in_1_0() => (Fails::From1_0, ""),
        _ => (Fails::Anyone, ""),
    };
    let finding = if let [_, _, ..] = suspects[..] {
        if run.is_blamed.get() {
            return Err(budget::spent());
        }
        let suspects: Vec<_> = suspects.iter().map(|it| it.what()).collect();
        let finding = runs.verdict(fails, format!(
            "{text}\nthe cause is one of these: {}\nthe extra runs are spent; `--filter` with one check tells them apart",
            suspects.join("; ")
        ));
        run.is_blamed.set(matches!(finding, Finding::Failed(_)));
        finding
    } else {
        runs.verdict(fails, format!("with {}, {text}{hint}", change.what()))
    };
    // An event out of order is a fault whatever brought it on, and so has a rule of its own.
    let is_rejected = body.is_some_and(|it| it.notes.fault(Topic::Valid).is_some());
    Ok((rule.filter(|_| is_rejected).into_iter()).fold(finding, Finding::citing))
}

/// Many servers refuse this, so it has a run of its own, where it spoils no other probe.
pub async fn unknown_part(runs: &mut Runs) -> Outcome {
    let known = sift(runs, RICH, Change::Parts).await?.run;
    if runs.shortfall(&known).is_some() {
        return Err(Finding::Skipped(
            "it takes a sound run with content parts".into(),
        ));
    }
    let run = runs
        .confirm(Some(SSE), &[Change::UnknownPart], Need::Planned)
        .await?;
    Ok(runs.shortfall(&run).map_or(Finding::Passed, |it| {
        Finding::Warned(format!(
            "with {}, {}; this only warns, since the official SDKs refuse one too",
            Change::UnknownPart.what(),
            it.text
        ))
    }))
}

pub async fn gzip(runs: &mut Runs) -> Outcome {
    let finding = runs_with(runs, GZIP, Change::Gzip).await?;
    let run = sift(runs, GZIP, Change::Gzip).await?.run;
    let pace = Pace::of(&run).filter(|_| run.answer.is_compressed);
    let usual = streams::paces(runs, Format::Sse);
    let usually_streams =
        !usual.is_empty() && usual.iter().all(|it| it.is_drawn_out() && !it.is_burst());
    Ok(match (finding, pace) {
        (Finding::Passed, Some(pace)) if pace.is_burst() && usually_streams => {
            Finding::Warned(format!(
                "it buffers the whole run for a client that admits gzip, as every browser does: {}; \
                 flush the compressor after each event, or leave streams uncompressed",
                pace.complaint()
            ))
        }
        (finding, _) => finding,
    })
}

pub async fn next_turn(runs: &mut Runs, last: &Run) -> Outcome {
    let run = runs.follow(last).await?;
    let Some(Shortfall { rule, text }) = runs.shortfall(&run) else {
        return Ok(Finding::Passed);
    };
    // What a cancelled interrupt means for its work is the agent's business.
    let fails = match (run.is_resume(), &run.answer.body, rule) {
        (true, Some(_), None) => Fails::Nobody,
        _ => Fails::Anyone,
    };
    let finding = runs.verdict(fails, format!("in the thread's second run, {text}"));
    Ok(rule.into_iter().fold(finding, Finding::citing))
}

pub async fn tool_result(runs: &mut Runs) -> Outcome {
    let last = sift(runs, RICH, Change::Tools).await?.run;
    let body = last.answer.body.as_ref();
    let thread = body.filter(|it| it.notes.has_exercised(Topic::FrontendCalls));
    match thread.and_then(|it| it.thread.as_ref()) {
        Some(thread) if !thread.pending_tool_calls().is_empty() => next_turn(runs, &last).await,
        _ => Err(Finding::Skipped(
            "no run left a frontend tool to answer".into(),
        )),
    }
}

pub async fn two_at_once(runs: &mut Runs) -> Outcome {
    let skipped = |why: &str| Finding::Skipped(why.into());
    whole_run(&runs.plain()).map_err(|_| skipped("it takes a whole run"))?;
    // The checks of negotiation look at these runs too.
    let pair = runs.pair(WILDCARDS).await?;
    for run in &pair {
        // A server that can only do one thing at a time may say so with RUN_ERROR.
        if let Some(Shortfall {
            rule: Some(_),
            text,
        }) = runs.shortfall(run)
        {
            let alone = runs.get(run.accept, &[], Need::Extra).await?;
            if runs.shortfall(&alone).is_none() {
                return Ok(Finding::Failed(format!(
                    "of two runs at once, one goes wrong that is sound alone, so requests share something: {text}"
                )));
            }
        }
    }
    match pair.len() == 2 && pair.iter().all(|it| runs.shortfall(it).is_none()) {
        true => Ok(Finding::Passed),
        false => Err(skipped("the server did not finish both")),
    }
}

pub async fn non_ascii_frames(runs: &mut Runs) -> Outcome {
    let plain = runs.protobuf().await?.ok_or_else(sse_alone)?;
    whole_run(&plain).map_err(|_| Finding::Skipped("it takes a whole run in protobuf".into()))?;
    let Group { accept, changes } = NON_ASCII_FRAMES;
    let mut run = runs.get(accept, changes, Need::Planned).await?;
    if run.answer.format() != Some(Format::Frames) {
        run = runs.get(plain.accept, changes, Need::Extra).await?;
    }
    // The checks of the input speak of a server that refuses or garbles such text.
    let body = run
        .answer
        .body
        .as_ref()
        .filter(|it| it.format == Format::Frames);
    let body = body.ok_or_else(|| Finding::Skipped(format!("it got {}", run.answer)))?;
    Ok(match body.breakdown() {
        Some(fault) => Finding::Failed(format!("with text that is not ASCII, {}", fault.text)),
        None => Finding::Passed,
    })
}

pub async fn same_meaning(runs: &mut Runs) -> Outcome {
    let sse = runs.plain();
    let protobuf = runs.protobuf().await?.ok_or_else(sse_alone)?;
    let mut comparison = Comparison::new(whole_run(&sse)?, whole_run(&protobuf)?);

    // Runs that were made with the plain input for other checks count too.
    let mut spare = runs.all().to_vec();
    spare.retain(|it| {
        let is_first = [&sse, &protobuf]
            .iter()
            .any(|first| std::rc::Rc::ptr_eq(first, it));
        let is_plain = it.follows.is_none() && it.changes.iter().all(|it| it.keeps_the_question());
        is_plain && !is_first && it.failure().is_none() && whole_run(it).is_ok()
    });
    // Taking turns strictly would mistake an agent that alternates for a difference.
    let (in_sse, in_frames) = ((Format::Sse, Some(SSE)), (Format::Frames, protobuf.accept));
    let turns = [in_frames, in_frames, in_sse, in_sse].into_iter().cycle();
    for (format, accept) in turns.take(2 * (RUNS_TO_COMPARE - 1)) {
        if comparison.is_settled() {
            break;
        }
        let run = match spare
            .iter()
            .position(|it| it.answer.format() == Some(format))
        {
            Some(index) => spare.remove(index),
            None => runs.make(accept, &[], Need::Extra).await?,
        };
        comparison.add(format == Format::Frames, whole_run(&run)?);
    }
    Ok(comparison.finding(RUNS_TO_COMPARE))
}

fn whole_run(run: &Run) -> Outcome<&Outline> {
    match &run.answer.body {
        Some(body) if body.breakdown().is_none() => (body.outline.as_ref())
            .ok_or_else(|| Finding::Skipped("the run is too long to compare".into())),
        _ => Err(Finding::Skipped(
            "it takes a whole run in each encoding".into(),
        )),
    }
}
