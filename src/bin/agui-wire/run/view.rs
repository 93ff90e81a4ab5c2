//! Where a run's events go: to a person as text, or to a program in some format.

use agui_wire::codec::{Format, Loss};
use agui_wire::pipeline::Thread;
use agui_wire::{Diagnostics, Event, Limits};

use super::live::LiveView;
use crate::failure::Result;
use crate::input::Consumer;
use crate::output::{EventOutput, Output, OutputArgs};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Target {
    Jsonl,
    Frames,
    Sse,
}

pub enum View {
    Events(EventOutput),
    Live(LiveView),
}

impl View {
    pub fn open(
        to: Option<Target>,
        is_lossy: bool,
        output: &OutputArgs,
        limits: Limits,
    ) -> Result<Self> {
        let format = match to {
            Some(Target::Jsonl) | None => Format::Json,
            Some(Target::Frames) => Format::Frames,
            Some(Target::Sse) => Format::Sse,
        };
        let loss = if is_lossy { Loss::Allow } else { Loss::Refuse };
        let events = EventOutput::open(output, format, limits)?.with_loss(loss);
        match to.is_none() && events.uses_terminal() {
            true => Ok(Self::Live(LiveView::new(Output::open(output)?))),
            false => Ok(Self::Events(events)),
        }
    }

    #[inline]
    pub fn add(&mut self, event: &Event<'_>, losses: &mut Diagnostics) -> Result {
        match self {
            Self::Events(output) => output.write(event, losses)?,
            Self::Live(view) => view.add(event),
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result {
        match self {
            Self::Events(output) => output.flush(),
            Self::Live(view) => view.flush(),
        }
    }

    pub fn end(&mut self, thread: Option<&Thread>) -> Result {
        match (&mut *self, thread) {
            (Self::Live(view), _) => view.end_line(),
            (Self::Events(output), Some(thread)) => output.write_line(&assembled(thread))?,
            (Self::Events(_), None) => {}
        }
        self.flush()
    }

    pub fn commit(self) -> Result {
        match self {
            Self::Events(output) => output.commit().map(drop),
            Self::Live(_) => Ok(()),
        }
    }
}

fn assembled(thread: &Thread) -> String {
    let messages = serde_json::to_string(&Vec::from_iter(thread.messages()));
    let messages = messages.expect("a message is JSON");
    format!(r#"{{"messages":{messages},"state":{}}}"#, thread.state())
}
