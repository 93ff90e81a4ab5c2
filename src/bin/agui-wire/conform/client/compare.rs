//! Says how the events, messages or state of a client differ from those that were due.

use serde_json::{Value, json};

use super::fault::{Fault, Kind};
use super::script::{Expected, NEWER_MEMBER, Script, show};
use crate::escape::shorten;
use crate::parity::json_difference;

/// The members of a message that an SDK has no reason to fill in by itself.
const MESSAGE_MEMBERS: [&str; 6] = [
    "content",
    "encryptedValue",
    "metadata",
    "name",
    "subagentRunId",
    "toolCalls",
];

pub fn kind_of(event: &Value) -> String {
    shorten(event["type"].as_str().unwrap_or("no type"), 40)
}

/// The events that are still due and those that are left over, from where the two part.
pub struct Parting<'a> {
    pub due: Vec<&'a Value>,
    left: &'a [Value],
    previous: Option<&'a Value>,
    is_exact: bool,
}

impl<'a> Parting<'a> {
    pub fn find(expected: &'a [Expected], delivered: &'a [Value], is_exact: bool) -> Self {
        let (mut due, mut left, mut previous) = (expected, delivered, None);
        let is_same = |a: &Expected, b| event_difference(&a.event, b, is_exact).is_none();
        while let [next, later @ ..] = due {
            match left {
                [event, rest @ ..] if is_same(next, event) => {
                    (left, previous) = (rest, Some(event))
                }
                _ if !next.is_optional => break,
                // An optional event that is delivered must be delivered whole.
                [event, ..]
                    if event["type"] == next.event["type"]
                        && !later.first().is_some_and(|it| is_same(it, event)) =>
                {
                    break;
                }
                _ => {}
            }
            due = later;
        }
        let due = due.iter().enumerate();
        let due = due.filter(|(index, it)| *index == 0 || !it.is_optional);
        Self {
            due: due.map(|(_, it)| &it.event).collect(),
            left,
            previous,
            is_exact,
        }
    }

    /// Whether the client only stopped short, if anything.
    pub fn is_prefix(&self) -> bool {
        self.left.is_empty()
    }

    pub fn fault(&self) -> Option<Fault> {
        let is_same = |due, event| event_difference(due, event, self.is_exact).is_none();
        let (due, event) = match (self.due.first(), self.left.first()) {
            (None, None) => return None,
            (Some(due), None) => return Some(self.lost(due)),
            (_, Some(event)) if kind_of(event).ends_with("_CHUNK") => {
                let text = format!(
                    "it delivered {} as it came, and did not expand it",
                    show(event)
                );
                return Some(Fault::new(Kind::Unexpanded, text));
            }
            (None, Some(event)) => return Some(self.added(event)),
            (Some(due), Some(event)) => (*due, event),
        };
        let is_due_later = self.due[1..].iter().any(|due| is_same(due, event));
        let comes_later = self.left[1..].iter().any(|event| is_same(due, event));
        let (kind, shown) = (kind_of(due), show(due));
        Some(match (is_due_later, comes_later) {
            (true, true) => Fault::new(
                Kind::Late(kind),
                format!(
                    "it changed the order: {shown} is due before {}, and came after",
                    show(event)
                ),
            ),
            (true, false) => self.lost(due),
            (false, true) => self.added(event),
            _ if event["type"] != due["type"] => Fault::new(
                Kind::Lost(kind),
                format!("it delivered {} in place of {shown}", show(event)),
            ),
            _ => {
                let lines = event_difference(due, event, self.is_exact)?;
                let path = lines.lines().next().unwrap_or_default().into();
                let text = match event.to_string().contains(NEWER_MEMBER) {
                    true => format!("it passed on an unknown member of {kind}\n{lines}"),
                    false => format!("it altered {shown}\n{lines}"),
                };
                Fault::new(Kind::Altered(kind, path), text)
            }
        })
    }

    fn lost(&self, due: &Value) -> Fault {
        let mut text = format!("it did not deliver {}", show(due));
        let mut others = Vec::new();
        for kind in self.due.iter().map(|it| kind_of(it)) {
            let is_lost = !self.left.iter().any(|it| it["type"] == kind);
            if is_lost && due["type"] != kind && !others.contains(&kind) {
                others.push(kind);
            }
        }
        match self.previous {
            _ if others.is_empty() => {}
            None if self.is_prefix() => text += ", or any other event",
            Some(last) if self.is_prefix() => {
                text += &format!(", or anything else after {}", kind_of(last))
            }
            _ => text += &format!(", or any later {}", others.join(", ")),
        }
        let fault = Fault::new(Kind::Lost(kind_of(due)), text);
        // A consumer ignores a name that it does not know, and may do so this early.
        match due["type"] == "CUSTOM" && others.is_empty() {
            true => fault.advice(),
            false => fault,
        }
    }

    fn added(&self, event: &Value) -> Fault {
        let text = match self.previous == Some(event) {
            true => format!("it delivered {} twice", show(event)),
            false => format!("it delivered {}, which was not due", show(event)),
        };
        Fault::new(Kind::Added(kind_of(event)), text)
    }
}

/// An SDK may fill in members that were not sent, but must not pass on one that it cannot know.
fn event_difference(expected: &Value, actual: &Value, is_exact: bool) -> Option<String> {
    if expected == actual {
        return None;
    }
    let (mut expected, mut actual) = (expected.clone(), actual.clone());
    drop_fillers(&expected, &mut actual, |it| {
        it.is_null() || (!is_exact && is_empty(it))
    });
    fill_in_meaning(&mut expected);
    fill_in_meaning(&mut actual);
    if let Some(members) = actual.as_object_mut() {
        // A snake_case name stays for the difference to name it.
        let bare = |name: &str| name.replace('_', "").to_lowercase();
        let is_sent =
            |name| (expected.as_object().into_iter().flatten()).any(|it| bare(it.0) == name);
        members.retain(|name, _| is_exact || name == NEWER_MEMBER || is_sent(bare(name)));
    }
    difference(&expected, &actual)
}

/// Spells out the members whose absence has a meaning.
fn fill_in_meaning(event: &mut Value) {
    let (name, meaning) = match event["type"].as_str() {
        Some("TEXT_MESSAGE_START") => ("role", json!("assistant")),
        Some("ACTIVITY_SNAPSHOT") => ("replace", json!(true)),
        Some("RUN_FINISHED" | "SUBAGENT_FINISHED") => ("outcome", json!({"type": "success"})),
        _ => return,
    };
    if event[name].is_null() {
        event[name] = meaning;
    }
}

fn is_empty(value: &Value) -> bool {
    [json!(null), json!(""), json!([]), json!({})].contains(value)
}

/// Removes the members, at any depth, that a model prints for those that it does not have.
fn drop_fillers(expected: &Value, actual: &mut Value, is_filler: impl Fn(&Value) -> bool + Copy) {
    match actual {
        Value::Object(members) => members.retain(|name, value| match expected.get(name) {
            Some(expected) => {
                drop_fillers(expected, value, is_filler);
                true
            }
            None => !is_filler(value),
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                drop_fillers(&expected[index], item, is_filler);
            }
        }
        _ => {}
    }
}

fn difference(expected: &Value, actual: &Value) -> Option<String> {
    json_difference(&expected.to_string(), &actual.to_string())
}

/// Compares the line that has the client's `messages` and `state`.
pub fn thread(script: &Script, thread: &Value) -> Option<String> {
    let state = script.state.as_ref().and_then(|expected| {
        let lines = difference(expected, &thread["state"])?;
        Some(format!("it ends with the wrong state\n{lines}"))
    });
    state.or_else(|| messages(script, thread))
}

fn messages(script: &Script, thread: &Value) -> Option<String> {
    let list = |holder: &Value| holder["messages"].as_array().cloned().unwrap_or_default();
    let (own, mut held) = (list(&script.input), list(thread));
    held.retain(|message| !own.iter().any(|it| it["id"] == message["id"]));
    let ids = |messages: &[Value]| Value::from_iter(messages.iter().map(|it| it["id"].clone()));
    let (due_ids, held_ids) = (ids(&script.messages), ids(&held));
    if due_ids != held_ids {
        let [due, held] = [due_ids, held_ids].map(|ids| shorten(&ids.to_string(), 200));
        return Some(format!(
            "it ends with the wrong messages\nexpected  {due}\ngot       {held}"
        ));
    }
    (script.messages.iter().zip(held)).find_map(|(expected, mut message)| {
        drop_fillers(expected, &mut message, is_empty);
        if let Some(members) = message.as_object_mut() {
            members.retain(|name, _| {
                expected.get(name).is_some() || MESSAGE_MEMBERS.contains(&&**name)
            });
        }
        let lines = difference(expected, &message)?;
        Some(format!(
            "it assembled the message {} wrongly\n{lines}",
            expected["id"]
        ))
    })
}
