//! The start and the end of a run: its ids, its outcome and its usage.

use std::collections::HashSet;

use agui_wire::Excerpt;
use agui_wire::event::{
    Interrupt, RunFinishedEvent, RunFinishedOutcome, RunStartedEvent, TokenUsage,
};

use super::{Fails, Judge, Run, Topic, rules};
use crate::conform::server::garbling::other_id;

impl Judge<'_> {
    pub(super) fn start_run(&mut self, run: &RunStartedEvent<'_>) {
        self.run = Run::default();
        if run.thread_id != self.input.thread_id {
            let cause = other_id("threadId", &run.thread_id, &self.input.thread_id);
            self.fail(Topic::Ids, rules::INPUT_IDS, format!("it has {cause}"));
        }
        if !self.run_ids.insert(run.run_id.to_string()) {
            let id = Excerpt::new(&run.run_id);
            let cause = format!("an earlier run of the stream has the `runId` {id} too");
            self.fault(Topic::Ids, rules::NEW_RUN_ID, Fails::From1_0, cause);
        }
    }

    pub(super) fn finish_run(&mut self, run: &RunFinishedEvent<'_>) {
        self.usage(run.usage.as_deref());
        let pending = self.thread.pending_tool_calls().into_iter();
        let pending: Vec<_> = pending.map(|call| call.id.to_string()).collect();
        let listed = match &run.outcome {
            Some(RunFinishedOutcome::Interrupt(it)) => {
                return self.interrupts(&it.interrupts, &pending);
            }
            Some(RunFinishedOutcome::Success(it)) => it.pending_tool_call_ids.as_deref(),
            Some(_) => return,
            None => None,
        };
        if self.run.has_asked_by_custom_event {
            let cause = "the run asks with the CUSTOM event `on_interrupt`, and ends as a success";
            self.fault(
                Topic::Interrupts,
                rules::INTERRUPTS,
                Fails::From1_0,
                cause.into(),
            );
        }
        if let Some(listed) = listed {
            self.notes.exercise(Topic::PendingCalls);
            if listed != pending {
                let [listed, pending] = [listed.join(", "), pending.join(", ")]
                    .map(|ids| Excerpt::new(&format!("[{ids}]")));
                let cause = format!(
                    "`pendingToolCallIds` is {listed}, but the calls with no result are {pending}"
                );
                self.fail(Topic::PendingCalls, rules::PENDING_CALLS, cause);
            }
        }
    }

    fn interrupts(&mut self, interrupts: &[Interrupt<'_>], pending: &[String]) {
        self.notes.exercise(Topic::Interrupts);
        let mut ids = HashSet::new();
        for interrupt in interrupts {
            self.metadata(interrupt.metadata.as_ref());
            if !ids.insert(&interrupt.id) {
                let cause = format!("two interrupts have the id {}", Excerpt::new(&interrupt.id));
                self.fail(Topic::Interrupts, rules::INTERRUPT_OUTCOME, cause);
            }
            if let Some(call) = &interrupt.tool_call_id {
                self.refer_to_call("an interrupt", call);
            }
        }
        // A run that calls a frontend tool may also have a question of its own.
        let is_frontend = |id: &str| self.run.frontend_calls.contains(id);
        let is_for_frontend = |it: &Interrupt<'_>| it.tool_call_id.as_deref().map(is_frontend);
        let Some(call) = pending.iter().find(|id| is_frontend(id)) else {
            return;
        };
        let fails = match interrupts.iter().map(is_for_frontend).max() {
            Some(Some(true)) => Fails::Anyone,
            Some(None) if interrupts.iter().any(|it| it.reason == "tool_call") => Fails::Anyone,
            Some(None) => Fails::Nobody,
            _ => return,
        };
        let cause = format!(
            "the run is interrupted at the call {} of a frontend tool, where it should end as a success",
            Excerpt::new(call)
        );
        self.fault(Topic::FrontendCalls, rules::FRONTEND_CALLS, fails, cause);
    }

    pub(super) fn usage(&mut self, usage: Option<&[TokenUsage<'_>]>) {
        let mut models = HashSet::new();
        for entry in usage.unwrap_or_default() {
            self.notes.exercise(Topic::Usage);
            if let Some(cause) = miscount(entry) {
                self.fail(Topic::Usage, rules::TOTALS, cause);
            }
            let totals = [entry.input_tokens, entry.output_tokens];
            if !self.speakers.is_empty() && totals == [Some(0.into()); 2] {
                let cause = "the run has text, but its usage is 0 tokens in and out".into();
                self.warn(Topic::Usage, rules::NO_ZEROS, cause);
            }
            if let Some(model) = &entry.model
                && !models.insert((&entry.provider, model))
            {
                let cause = format!("`usage` has two entries for {}", Excerpt::new(model));
                self.fail(Topic::Usage, rules::TOTALS, cause);
            }
        }
    }
}

/// How the counts of one entry contradict each other.
fn miscount(usage: &TokenUsage<'_>) -> Option<String> {
    let [input, output, total, read, written, reasoning] = [
        usage.input_tokens,
        usage.output_tokens,
        usage.total_tokens,
        usage.cached_input_tokens,
        usage.cache_write_input_tokens,
        usage.reasoning_tokens,
    ]
    .map(|count| count.map(|it| it.get()));
    let sum = |parts: [Option<u64>; 2]| parts.into_iter().flatten().sum::<u64>();
    let (both, cached) = (sum([input, output]), sum([read, written]));
    let has_both = input.is_some() && output.is_some();
    if let Some(total) = total.filter(|&total| total < both || (has_both && total != both)) {
        return Some(format!(
            "`totalTokens` is {total}, but input and output tokens add up to {both}"
        ));
    }
    if let Some(input) = input.filter(|&input| input < cached) {
        return Some(format!(
            "`inputTokens` is {input}, less than the {cached} cached tokens that are part of it"
        ));
    }
    let (output, reasoning) = output.zip(reasoning).filter(|(all, part)| all < part)?;
    Some(format!(
        "`outputTokens` is {output}, less than the {reasoning} `reasoningTokens` that are part of it"
    ))
}
