//! The ways in which a request is made less plain, while it stays one that a server has to run.

use agui_wire::client::new_id;
use serde_json::{Value, json};

use super::media;

/// The member that stands for whatever a newer version adds.
pub const NEWER_MEMBER: &str = "memberFromTheFuture";

pub const NEWER_PART: &str = "partFromTheFuture";

pub const NEWER_VERSION: &str = "1.99";

/// A word of [`Change::Text`] that a server which repeats it must get right.
pub const WORD: &str = "Grüße";

/// Characters of two, three and four bytes, and one that some libraries take for a line's end.
const ID_SUFFIX: &str = "-é潮🌊\u{2028}-";

/// More than one read of 64 KiB, and less than the 100 KiB that Express takes by default.
const PADDING_BYTES: usize = 90_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Text,
    Ids,
    Escapes,
    Large,
    SplitCharacter,
    History,
    ToolError,
    Tools,
    BareTool,
    Parts,
    Image,
    ToolImage,
    Media,
    UrlSource,
    FileHandle,
    UnknownMember,
    NestedUnknownMembers,
    UnknownPart,
    NewerVersion,
    UnreadableVersion,
    NoOptionalMembers,
    NoVersion,
    NoMessages,
    Gzip,
}

impl Change {
    /// Completes "the run with …".
    pub fn what(self) -> &'static str {
        match self {
            Self::Text => "text that is not ASCII",
            Self::Ids => "ids that are not ASCII",
            Self::Escapes => "quotes and a backslash in its text and `runId`",
            Self::Large => "a body of 90 kB in several pieces",
            Self::SplitCharacter => "a character that is split between two pieces of the body",
            Self::History => "earlier messages of every role",
            Self::ToolError => "a tool message that has an `error`",
            Self::BareTool => "a frontend tool that has no `parameters`",
            Self::Tools => "a frontend tool and a context",
            Self::Parts => "messages whose content is a list of parts",
            Self::Image => "an image part",
            Self::ToolImage => "an image in a tool message",
            Self::Media => "audio, video and document parts",
            Self::UrlSource => "a part whose source is a `data:` URL",
            Self::FileHandle => "a file handle from an unknown provider",
            Self::UnknownMember => "an unknown member in the input",
            Self::NestedUnknownMembers => "an unknown member in each message, part and tool",
            Self::UnknownPart => "a content part of an unknown type",
            Self::NewerVersion => "the `protocolVersion` 1.99",
            Self::UnreadableVersion => "the `protocolVersion` 1.0.0",
            Self::NoOptionalMembers => "no `tools`, `context`, `state` or `forwardedProps`",
            Self::NoVersion => "no `protocolVersion`",
            Self::NoMessages => "an empty list of messages",
            Self::Gzip => "`Accept-Encoding: gzip`",
        }
    }

    /// The changes that a server must get right before this one can show anything.
    pub fn needs(self) -> &'static [Self] {
        match self {
            Self::SplitCharacter => &[Self::Ids, Self::Large],
            Self::Image | Self::FileHandle => &[Self::Parts],
            // These are some kilobytes, which a server that reads only one chunk would lose.
            Self::Media => &[Self::Large, Self::Parts, Self::Image],
            Self::UrlSource => &[Self::Parts, Self::Image],
            Self::ToolImage => &[Self::History, Self::Parts, Self::Image],
            Self::ToolError => &[Self::History],
            Self::BareTool => &[Self::Tools],
            _ => &[],
        }
    }

    /// Whether a search for this change's fault has to include `other`.
    pub fn involves(self, other: Self) -> bool {
        let adds_records = matches!(
            other,
            Self::History | Self::Tools | Self::Parts | Self::Image
        );
        self == other
            || self.needs().contains(&other)
            || (self == Self::NestedUnknownMembers && adds_records)
    }

    /// Whether the agent is asked the same as without it.
    pub fn keeps_the_question(self) -> bool {
        matches!(self, Self::Gzip | Self::UnreadableVersion)
    }

    /// Whether the protocol before 1.0 let a server refuse it.
    pub fn is_new_in_1_0(self) -> bool {
        use Change::*;
        !matches!(
            self,
            Text | Ids | Escapes | Large | SplitCharacter | Tools | NoVersion | NoMessages | Gzip
        )
    }

    /// `has_own_thread` says that the `threadId` is ours to choose.
    pub fn apply(self, input: &mut Value, has_own_thread: bool) {
        match self {
            Self::Text => say(input, &format!(" {WORD}, 潮 🌊\u{2028}!")),
            Self::Ids => {
                append(&mut input["runId"], ID_SUFFIX);
                if has_own_thread {
                    append(&mut input["threadId"], ID_SUFFIX);
                }
            }
            Self::Escapes => {
                say(input, "\n\n\"Yes\\no\"");
                append(&mut input["runId"], "-\"a\\z\"");
            }
            // No model reads these, so nobody pays for them.
            Self::Large => match &mut input["forwardedProps"] {
                props @ (Value::Null | Value::Object(_)) => {
                    props["conformPadding"] = "x".repeat(PADDING_BYTES).into();
                }
                _ => prompt(input)["metadata"]["conformPadding"] = "x".repeat(PADDING_BYTES).into(),
            },
            Self::History => drop(list(&mut input["messages"]).splice(..0, history())),
            Self::Tools => {
                say(input, " Then call the tool show_greeting.");
                list(&mut input["tools"]).push(json!({
                    "name": "show_greeting",
                    "description": "Shows a greeting on the screen.",
                    "parameters": {"type": "object", "properties": {"text": {"type": "string"}}},
                }));
                let context = json!({"description": "The time of day", "value": "Morning"});
                list(&mut input["context"]).push(context);
            }
            Self::Parts => {
                parts(prompt(input)).push(json!({"type": "text", "text": "Thank you."}));
                let messages = list(&mut input["messages"]).iter_mut();
                for result in messages.filter(|it| it["role"] == "tool") {
                    parts(result);
                }
            }
            Self::ToolError => {
                let [call, mut result] = tool_use("get_date", "The calendar is closed.");
                result["error"] = "unavailable".into();
                let messages = list(&mut input["messages"]);
                let at = first_result(messages) + 1;
                messages.splice(at..at, [call, result]);
            }
            Self::BareTool => list(&mut input["tools"])
                .push(json!({"name": "clear_screen", "description": "Clears the screen."})),
            Self::Image => parts(prompt(input)).push(media::image()),
            Self::ToolImage => {
                let messages = list(&mut input["messages"]);
                let at = first_result(messages);
                parts(&mut messages[at]).push(media::image());
            }
            Self::Media => parts(prompt(input)).extend(media::others()),
            Self::UrlSource => parts(prompt(input)).push(media::image_by_url()),
            Self::FileHandle => parts(prompt(input)).push(json!({
                "type": "document",
                "source": {"type": "file", "value": "file-1", "provider": "example", "mimeType": "application/pdf"},
            })),
            Self::UnknownMember => input[NEWER_MEMBER] = json!(1),
            Self::NestedUnknownMembers => mark_inside(input),
            Self::UnknownPart => parts(prompt(input)).push(json!({"type": NEWER_PART})),
            Self::NewerVersion => input["protocolVersion"] = NEWER_VERSION.into(),
            Self::UnreadableVersion => input["protocolVersion"] = "1.0.0".into(),
            Self::NoOptionalMembers => {
                remove(input, &["tools", "context", "state", "forwardedProps"]);
            }
            Self::NoVersion => remove(input, &["protocolVersion"]),
            Self::NoMessages => input["messages"] = json!([]),
            // These change how the input is sent.
            Self::SplitCharacter | Self::Gzip => {}
        }
    }
}

/// The offsets at which to pause in writing a request's body.
pub fn cuts(changes: &[Change], body: &str) -> Vec<usize> {
    let mut cuts = Vec::new();
    if changes.contains(&Change::Large) {
        let thirds = [body.len() / 3, body.len() / 3 * 2].into_iter();
        cuts.extend(thirds.filter_map(|cut| (cut..).find(|&cut| body.is_char_boundary(cut))));
    }
    if changes.contains(&Change::SplitCharacter) {
        cuts.extend(
            body.match_indices(ID_SUFFIX)
                .map(|(at, _)| at + "-é".len() + 1),
        );
    }
    cuts.sort_unstable();
    cuts.dedup();
    cuts
}

pub fn remove(input: &mut Value, members: &[&str]) {
    if let Some(input) = input.as_object_mut() {
        input.retain(|name, _| !members.contains(&name.as_str()));
    }
}

/// The last message of the user, which is added if there is none.
pub fn prompt(input: &mut Value) -> &mut Value {
    let messages = list(&mut input["messages"]);
    let last = messages.iter().rposition(|it| it["role"] == "user");
    let index = last.unwrap_or_else(|| {
        messages.push(json!({"id": new_id(), "role": "user", "content": "Hello."}));
        messages.len() - 1
    });
    &mut messages[index]
}

fn say(input: &mut Value, text: &str) {
    match &mut prompt(input)["content"] {
        Value::Array(parts) => parts.push(json!({"type": "text", "text": text})),
        content => append(content, text),
    }
}

/// Makes the content of a message a list of parts.
fn parts(message: &mut Value) -> &mut Vec<Value> {
    let content = &mut message["content"];
    if content.is_string() {
        *content = json!([{"type": "text", "text": content.take()}]);
    }
    list(content)
}

fn append(value: &mut Value, suffix: &str) {
    if let Value::String(text) = value {
        text.push_str(suffix);
    }
}

/// The elements of a list that may be absent.
fn list(value: &mut Value) -> &mut Vec<Value> {
    if value.is_null() {
        *value = json!([]);
    }
    value.as_array_mut().expect("the input is valid")
}

fn history() -> [Value; 7] {
    let [call, result] = tool_use("get_time", "09:00");
    [
        json!({"id": new_id(), "role": "system", "content": "Be brief."}),
        json!({"id": new_id(), "role": "developer", "content": "Be kind."}),
        json!({"id": new_id(), "role": "user", "content": "What time is it?", "name": "Ada", "metadata": {"example.note": null}}),
        json!({"id": new_id(), "role": "reasoning", "content": "The clock will know."}),
        call,
        result,
        json!({"id": new_id(), "role": "assistant", "content": "It is nine."}),
    ]
}

/// The message that calls a tool, and the one with its result.
fn tool_use(name: &str, result: &str) -> [Value; 2] {
    let (call, function) = (new_id(), json!({"name": name, "arguments": "{}"}));
    [
        json!({"id": new_id(), "role": "assistant", "toolCalls": [{"id": call, "type": "function", "function": function}]}),
        json!({"id": new_id(), "role": "tool", "toolCallId": call, "content": result}),
    ]
}

/// The index of the tool message of [`history`].
fn first_result(messages: &[Value]) -> usize {
    let index = messages.iter().position(|it| it["role"] == "tool");
    index.expect("the change needs the history")
}

/// Adds an unknown member to each record inside `record`, but not to open data such as the state.
fn mark_inside(record: &mut Value) {
    const HOLDERS: [&str; 7] = [
        "messages",
        "tools",
        "context",
        "content",
        "source",
        "toolCalls",
        "function",
    ];
    for holder in HOLDERS {
        let records = match record.get_mut(holder) {
            Some(Value::Array(records)) => records.as_mut_slice(),
            Some(inner @ Value::Object(_)) => std::slice::from_mut(inner),
            _ => continue,
        };
        for inner in records {
            mark_inside(inner);
            inner[NEWER_MEMBER] = json!({"a": [1]});
        }
    }
}
