//! What a relay has written and its reader has not yet taken.

use bytes::{Bytes, BytesMut};

use super::markers::member;
use super::{Phase, WarningLog, split, stored};
use crate::codec::{Format, Item, Reader, Writer};
use crate::event::RunErrorEvent;
use crate::report::Path;
use crate::schema::{Shape, conform, shapes, visit_records};
use crate::{Diagnostics, Error, Event, Json, Limits};

/// A buffer that has held more than this is not kept, so that an idle stream holds little.
const RETAINED_BYTES: usize = 2 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Sse,
    Frames,
    /// The lines that a store keeps, which [`stored`] describes.
    Stored,
}

impl Encoding {
    pub(crate) fn of(format: Format) -> Self {
        match format {
            Format::Frames => Self::Frames,
            _ => Self::Sse,
        }
    }

    /// Whether the bytes of an event in `format` can be written as they are.
    pub(super) fn carries(self, format: Format) -> bool {
        (self == Self::Frames) == (format == Format::Frames)
    }
}

pub(super) struct Output {
    pub(super) encoding: Encoding,
    pub(super) bytes: BytesMut,
    /// These are the warnings of what was changed or lost, which are all logged.
    pub(super) diagnostics: Diagnostics,
    pub(super) log: WarningLog,
    writer: Writer,
    /// The optional members that have been left out. One fault is usually in every event, and is
    /// logged once.
    left_out: Vec<&'static str>,
}

impl Output {
    pub(super) fn new(encoding: Encoding, limits: Limits, log: WarningLog) -> Self {
        Self {
            encoding,
            bytes: BytesMut::new(),
            diagnostics: Diagnostics::new(),
            log,
            writer: writer(encoding, limits),
            left_out: Vec::new(),
        }
    }

    pub(super) fn set_encoding(&mut self, encoding: Encoding, limits: Limits) {
        (self.encoding, self.writer) = (encoding, writer(encoding, limits));
    }

    #[inline]
    pub(super) fn copy(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Copies the event of a sound block, without its other SSE fields. It is false, and writes
    /// nothing, unless the event is on one line and begins with its type, as all of ours do.
    #[inline]
    pub(super) fn copy_event(&mut self, block: &[u8]) -> bool {
        let (before, after): (&[u8], &[u8]) = match self.encoding {
            Encoding::Sse => (b"data: ", b"\n\n"),
            Encoding::Stored => (b"", b"\n"),
            Encoding::Frames => {
                self.copy(block);
                return true;
            }
        };
        let mut lines = split::lines(block);
        let json = lines.next().and_then(split::data_value);
        let (Some(json), None) = (
            json.filter(|it| it.starts_with(b"{\"type\":")),
            lines.next(),
        ) else {
            return false;
        };
        for part in [before, json.trim_ascii_end(), after] {
            self.copy(part);
        }
        true
    }

    /// Encodes an item anew. `phase` is that of the stream before it.
    #[inline]
    pub(super) fn encode(
        &mut self,
        item: &Item<'_>,
        is_known: bool,
        phase: Phase,
    ) -> Result<(), Error> {
        let (writer, diagnostics) = (&mut self.writer, &mut self.diagnostics);
        match self.encoding {
            Encoding::Stored if !is_known => {
                stored::write_unknown(writer, item, phase, diagnostics, &mut self.log)?;
            }
            _ => writer.write_item(item, diagnostics)?,
        }
        self.empty_writer();
        Ok(())
    }

    /// Converts the usual events that `reader` has ready without building them, and says whether
    /// there were any. None of them starts or ends a run.
    #[inline]
    pub(super) fn transcode(&mut self, reader: &mut Reader) -> bool {
        let count = reader.transcode_usual(&mut self.writer, &mut self.diagnostics);
        self.empty_writer();
        count > 0
    }

    #[inline]
    fn empty_writer(&mut self) {
        self.bytes.extend_from_slice(self.writer.as_bytes());
        match self.writer.as_bytes().len() > RETAINED_BYTES {
            true => drop(self.writer.take()),
            false => self.writer.clear(),
        }
    }

    /// Encodes an event that was refused, without the optional members that break the schema. It is
    /// false, and writes nothing, if that is not enough.
    #[cold]
    pub(super) fn encode_sound_members(&mut self, item: &Item<'_>, limits: &Limits) -> bool {
        let Item::Open(json) = item else {
            return false;
        };
        let (mut json, mut removed) = (json.clone(), Vec::new());
        remove_unsound(
            &mut json,
            Shape::Union(&shapes::EVENT),
            limits,
            &mut removed,
        );
        // Without its outcome, any end of a run would read as a success.
        let hides_outcome = member(item, "type") == "RUN_FINISHED"
            && !is_success(item)
            && json.get("outcome").is_none();
        if hides_outcome
            || self
                .encode(&Item::Open(json), true, Phase::InsideRun)
                .is_err()
        {
            return false;
        }
        for name in removed {
            if !self.left_out.contains(&name) {
                self.left_out.push(name);
                self.log.warn(format_args!(
                    "left out the optional member `{name}` where its value cannot be converted"
                ));
            }
        }
        true
    }

    /// A run must not lose its start or its end, or a failure would look like a success. So for
    /// such an event that cannot be converted, this writes the least that says the same.
    #[cold]
    pub(super) fn encode_stand_in(&mut self, item: &Item<'_>) -> bool {
        let text = |name| member(item, name);
        let event_type = match item {
            Item::Event(event) => event.tag(),
            _ => text("type"),
        };
        let event = match (event_type, text("message")) {
            ("RUN_STARTED", _) => Event::run_started(text("threadId"), text("runId")),
            ("RUN_FINISHED", _) if is_success(item) => {
                Event::run_finished(text("threadId"), text("runId"))
            }
            ("RUN_FINISHED", _) => {
                RunErrorEvent::new("The run's outcome cannot be sent as protobuf.").into()
            }
            ("RUN_ERROR", "") => RunErrorEvent::new("The agent failed.").into(),
            ("RUN_ERROR", message) => RunErrorEvent::new(message).into(),
            _ => return false,
        };
        self.log.warn(format_args!(
            "sent a plain {} for one that cannot be converted",
            event.tag()
        ));
        self.encode_own(event);
        true
    }

    /// Only a size limit that is too small for any run could refuse one of our own events.
    pub(super) fn encode_own(&mut self, event: Event<'_>) {
        if let Err(error) = self.encode(&event.into(), true, Phase::InsideRun) {
            tracing::error!("{error}");
        }
    }

    #[inline]
    pub(super) fn take(&mut self) -> Bytes {
        match self.bytes.len() > RETAINED_BYTES {
            true => std::mem::take(&mut self.bytes).freeze(),
            false => self.bytes.split().freeze(),
        }
    }
}

/// Whether a `RUN_FINISHED` that cannot be converted says that the run succeeded.
fn is_success(item: &Item<'_>) -> bool {
    let outcome = match item {
        Item::Open(json) => json.get("outcome").filter(|outcome| !outcome.is_null()),
        _ => None,
    };
    outcome.is_none_or(|it| it.get("type").unwrap_or(it).as_str() == Some("success"))
}

/// Removes the nearest optional member around each fault, and adds its name to `removed`.
fn remove_unsound(json: &mut Json, shape: Shape, limits: &Limits, removed: &mut Vec<&'static str>) {
    let is_sound = |value: &Json, shape| {
        conform(&mut value.clone(), shape, limits, &mut Diagnostics::new()).is_ok()
    };
    visit_records(json, shape, &Path::Root, &mut |record, object, _| {
        for member in record.members.iter().filter(|member| !member.required) {
            if let Some(value) = object.get_mut(member.name) {
                remove_unsound(value, member.shape, limits, removed);
                if !is_sound(value, member.shape) {
                    object.remove(member.name);
                    removed.push(member.name);
                }
            }
        }
    });
}

fn writer(encoding: Encoding, limits: Limits) -> Writer {
    let format = match encoding {
        Encoding::Sse => Format::Sse,
        Encoding::Frames => Format::Frames,
        Encoding::Stored => Format::Json,
    };
    Writer::new(format, limits).with_loss(crate::codec::Loss::StripUnknown)
}
