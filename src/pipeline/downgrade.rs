use super::{Middleware, Next, version};
use crate::codec::Item;
use crate::event::{Content, ContentPart, Message, RunAgentInput, RunFinishedOutcome};
use crate::report::Path;
use crate::schema::{Shape, shapes, visit_records};
use crate::{Diagnostics, Error, Event, Excerpt, Json, WarningKind};

/// The last release whose message content is always text.
const LAST_WITHOUT_PARTS: [u64; 3] = [0, 0, 39];
/// The last release that has no subagents.
const LAST_WITHOUT_SUBAGENTS: [u64; 3] = [0, 0, 57];
/// The first release that has `protocolVersion`.
const FIRST_WITH_VERSION: [u64; 3] = [1, 0, 0];

/// Speaks to a peer that is known to run a release of the official SDK from before 1.0.
///
/// Pass it to [`prepare_input`](super::prepare_input), and add it to the pipeline as middleware.
/// It warns of all that it loses.
///
/// | Release | What goes |
/// |---|---|
/// | before 1.0 | `protocolVersion` in the input |
/// | up to 0.0.57 | `SUBAGENT_*` events, and every `subagentRunId` |
/// | up to 0.0.39 | `parentRunId`, and content parts other than text, in the input |
///
/// ```
/// use agui_wire::Diagnostics;
/// use agui_wire::event::{Message, RunAgentInput};
/// use agui_wire::pipeline::{Downgrade, Pipeline, prepare_input};
///
/// let peer = Downgrade::to("0.0.39")?;
/// let mut input = RunAgentInput::new("t", "r2", [Message::user("m", "Hello")]).with_parent_run_id("r1");
/// let mut diagnostics = Diagnostics::new();
/// prepare_input(&mut input, Some(&peer), &mut diagnostics);
/// assert_eq!((input.parent_run_id, input.protocol_version), (None, None));
/// assert_eq!(diagnostics.warnings()[0].path(), "/parentRunId");
///
/// let pipeline = Pipeline::default().with_middleware(peer);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Downgrade {
    release: [u64; 3],
    name: Excerpt,
}

impl Downgrade {
    /// Pins the peer to a release such as `0.0.39`.
    pub fn to(release: &str) -> Result<Self, Error> {
        let name = Excerpt::new(release);
        let release = match version::numbers(release).as_deref() {
            Some(&[major, minor]) => [major, minor, 0],
            Some(&[major, minor, patch]) => [major, minor, patch],
            _ => return Err(Error::invalid("a version such as `0.0.57`", name)),
        };
        Ok(Self { release, name })
    }

    pub(super) fn input(&self, input: &mut RunAgentInput<'_>, diagnostics: &mut Diagnostics) {
        if self.release < FIRST_WITH_VERSION {
            input.protocol_version = None;
        }
        if self.release <= LAST_WITHOUT_SUBAGENTS {
            untag_messages(&mut input.messages);
        }
        if self.release <= LAST_WITHOUT_PARTS {
            if input.parent_run_id.take().is_some() {
                diagnostics.warn(self.loss("the parent run's id"), "/parentRunId");
            }
            for (index, message) in input.messages.iter_mut().enumerate() {
                match message {
                    Message::User(it) => self.flatten(&mut it.content, index, diagnostics),
                    Message::Tool(it) => self.flatten(&mut it.content, index, diagnostics),
                    Message::Assistant(it) => drop(it.content.get_or_insert_default()),
                    _ => {}
                }
            }
        }
    }

    fn flatten(&self, content: &mut Content<'_>, message: usize, diagnostics: &mut Diagnostics) {
        let Content::Parts(parts) = content else {
            return;
        };
        let mut text = String::new();
        for (index, part) in parts.iter().enumerate() {
            let lost = match part {
                ContentPart::Text(part) => {
                    text += &part.text;
                    let has_more = part.id.is_some() || part.metadata.is_some();
                    has_more.then_some("the id or metadata of a text part")
                }
                _ => Some("a non-text part"),
            };
            if let Some(lost) = lost {
                diagnostics.warn(
                    self.loss(lost),
                    format_args!("/messages/{message}/content/{index}"),
                );
            }
        }
        *content = text.into();
    }

    fn loss(&self, lost: &'static str) -> WarningKind {
        let peer = self.name.clone();
        WarningKind::Downgraded { lost, peer }
    }
}

impl Middleware for Downgrade {
    fn process(
        &mut self,
        mut item: Item<'_>,
        diagnostics: &mut Diagnostics,
        next: &mut Next<'_>,
    ) -> Result<(), Error> {
        if self.release > LAST_WITHOUT_SUBAGENTS {
            return next(item, diagnostics);
        }
        item.open(diagnostics);
        let kind = match &item {
            Item::Event(event) => Some(event.tag()),
            Item::Open(json) => json.get("type").and_then(Json::as_str),
            _ => None,
        };
        let lifecycle = ["SUBAGENT_STARTED", "SUBAGENT_FINISHED", "SUBAGENT_ERROR"];
        if let Some(lost) = lifecycle.into_iter().find(|&lost| Some(lost) == kind) {
            diagnostics.warn(self.loss(lost), "");
            return Ok(());
        }
        if kind.is_some_and(|kind| kind.ends_with("_CHUNK")) && is_known_by_its_tag(&item) {
            let lost = "the tag that says which item a chunk continues";
            diagnostics.warn(self.loss(lost), "/subagentRunId");
        }
        match &mut item {
            Item::Event(event) => untag_event(event),
            Item::Open(json) => untag_open(json),
            _ => {}
        }
        next(item, diagnostics)
    }
}

fn is_known_by_its_tag(chunk: &Item<'_>) -> bool {
    match chunk {
        Item::Event(event) => {
            event.subagent_run_id().is_some()
                && event.message_id().or(event.tool_call_id()).is_none()
        }
        Item::Open(json) => {
            let has = |name| json.get(name).and_then(Json::as_str).is_some();
            has("subagentRunId") && !has("messageId") && !has("toolCallId")
        }
        _ => false,
    }
}

fn untag_event(event: &mut Event<'_>) {
    event.subagent_run_id_mut().map(Option::take);
    match event {
        Event::MessagesSnapshot(it) => untag_messages(&mut it.messages),
        Event::RunStarted(it) => it
            .input
            .iter_mut()
            .for_each(|input| untag_messages(&mut input.messages)),
        Event::RunFinished(it) => {
            if let Some(RunFinishedOutcome::Interrupt(outcome)) = &mut it.outcome {
                outcome
                    .interrupts
                    .iter_mut()
                    .for_each(|it| it.subagent_run_id = None);
            }
        }
        _ => {}
    }
}

fn untag_messages(messages: &mut [Message<'_>]) {
    for tag in messages.iter_mut().filter_map(Message::subagent_run_id_mut) {
        *tag = None;
    }
}

/// A malformed tag stays, since a downgrade must not mend anything.
fn untag_open(json: &mut Json) {
    visit_records(
        json,
        Shape::Union(&shapes::EVENT),
        &Path::Root,
        &mut |record, object, _| {
            let tag = "subagentRunId";
            if record.member(tag).is_some() && object.get(tag).and_then(Json::as_str).is_some() {
                object.remove(tag);
            }
        },
    );
}
