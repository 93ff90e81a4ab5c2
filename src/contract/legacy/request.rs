use crate::contract::tokens::{RawObject, elements};
use crate::{Diagnostics, Json, Limit, Limits};

/// Turns the `resume` entries of a request's body into `forwardedProps.command.resume`, for an
/// agent behind [`LegacyInterrupts`](super::LegacyInterrupts).
///
/// Gives `None` when the body should go on as it is: it has no entries, or it is malformed or over
/// the limits, which is for the agent to refuse. Otherwise every other member, and each payload,
/// keeps its exact text.
///
/// `resume` is removed. The older convention has no place for an entry's `metadata`.
///
/// | Entries | `command.resume` |
/// |---|---|
/// | One, resolved, with a payload | The payload as it is. LangGraph's adapter parses a string that holds JSON, and LangGraph takes `{}` for no answer and asks again. |
/// | One, cancelled | `{"__agui_cancelled__": true, "interrupt_id": ID}`. The graph must check for it, since it is truthy. |
/// | Others, with LangGraph's ids | `{ID: answer, …}`, by which LangGraph routes each answer |
/// | Others | `{"__agui_resume_map__": {ID: {"status": …, "payload": …}, …}}` |
///
/// ```
/// use agui_wire::{Limits, contract::to_legacy_resume};
///
/// let body = br#"{"runId":"r","resume":[{"interruptId":"i","status":"resolved","payload":1.0}]}"#;
/// let body = to_legacy_resume(body, &Limits::default()).unwrap();
/// assert_eq!(body, br#"{"runId":"r","forwardedProps":{"command":{"resume":1.0}}}"#);
/// assert_eq!(to_legacy_resume(&body, &Limits::default()), None);
/// ```
#[must_use]
pub fn to_legacy_resume(body: &[u8], limits: &Limits) -> Option<Vec<u8>> {
    to_legacy_resume_with_prefix(body, "", limits)
}

/// Like [`to_legacy_resume`], but only if every entry answers an interrupt whose id has this
/// [prefix](super::LegacyInterrupts::with_id_prefix). The agent gets the ids without it.
#[must_use]
pub fn to_legacy_resume_with_prefix(body: &[u8], prefix: &str, limits: &Limits) -> Option<Vec<u8>> {
    limits.admit(Limit::EventSize, body.len()).ok()?;
    let text = simdutf8::basic::from_utf8(body).ok()?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // Most requests resume nothing, and need no tree. Any letter's escape begins with `\u00`.
    if !text.contains("\"resume\"") && !text.contains("\\u00") {
        return None;
    }
    Json::parse(text, limits, &mut Diagnostics::new()).ok()?;

    let mut input = RawObject::new(text)?;
    let entries = elements(input.get("resume")?)?.into_iter();
    let entries = entries.map(|entry| Entry::new(entry, prefix));
    let resume = resume_value(&entries.collect::<Option<Vec<_>>>()?)?;
    let props = object_or_empty(input.get("forwardedProps"))?;
    let command = object_or_empty(props.get("command"))?.with("resume", &resume);
    // An agent that knows both forms would prefer the entries, which fail for several interrupts.
    input.remove("resume");
    let props = props.with("command", &command);
    Some(input.with("forwardedProps", &props).into_bytes())
}

/// A resume entry, whose id and payload are JSON texts.
struct Entry<'t> {
    id: String,
    is_resolved: bool,
    payload: Option<&'t str>,
}

impl<'t> Entry<'t> {
    fn new(json: &'t str, id_prefix: &str) -> Option<Self> {
        let entry = RawObject::new(json)?;
        let is_resolved = match &*serde_json::from_str::<String>(entry.get("status")?).ok()? {
            "resolved" => true,
            "cancelled" => false,
            _ => return None,
        };
        let id: String = serde_json::from_str(entry.get("interruptId")?).ok()?;
        Some(Self {
            id: Json::from(id.strip_prefix(id_prefix)?).to_string(),
            is_resolved,
            payload: entry.get("payload"),
        })
    }

    /// What the graph's `interrupt()` is to return.
    fn answer(&self) -> String {
        match self.is_resolved {
            true => self.payload.unwrap_or("null").to_owned(),
            false => format!(
                r#"{{"__agui_cancelled__":true,"interrupt_id":{}}}"#,
                self.id
            ),
        }
    }

    fn status_and_payload(&self) -> String {
        let status = if self.is_resolved {
            "resolved"
        } else {
            "cancelled"
        };
        let payload = self.payload.unwrap_or("null");
        format!(r#"{{"status":"{status}","payload":{payload}}}"#)
    }
}

/// The two names in underscores are those that `ag-ui-langgraph` hands a graph for such entries.
fn resume_value(entries: &[Entry<'_>]) -> Option<String> {
    let by_id = |value: &dyn Fn(&Entry<'_>) -> String| {
        let members = entries.iter().map(|it| format!("{}:{}", it.id, value(it)));
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    };
    let is_routable = |entry: &Entry<'_>| is_langgraph_id(entry.id.trim_matches('"'));
    Some(match entries {
        [] => return None,
        // A bare null would read as no answer at all.
        [only] if !only.is_resolved || only.payload.is_some() => only.answer(),
        _ if entries.iter().all(is_routable) => by_id(&|it| it.answer()),
        _ => format!(
            r#"{{"__agui_resume_map__":{}}}"#,
            by_id(&|it| it.status_and_payload())
        ),
    })
}

fn object_or_empty(json: Option<&str>) -> Option<RawObject<'_>> {
    json.map_or_else(|| Some(RawObject::default()), RawObject::new)
}

/// LangGraph routes answers by id only if every id is one of its own: a 128-bit hash in hex.
pub(super) fn is_langgraph_id(id: &str) -> bool {
    id.len() == 32
        && id
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
