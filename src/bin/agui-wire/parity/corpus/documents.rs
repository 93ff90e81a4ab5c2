//! Events as JSON text, derived from the schema: valid ones, invalid ones, and ones from a newer
//! protocol. What each must give follows from how it was made, and not from our own codec.

use agui_wire::Json;
use agui_wire::schema::{Member, Shape};

use super::case::{Body, Case, Document, Open, Verdict, Verdicts};
use crate::adapter::Operation;
use crate::parity::samples::{self, Fill, Place};

const NEWER: &str = "from-a-later-version";

/// Every event has these, so the first event stands for all where they are varied.
const SHARED_MEMBERS: [&str; 4] = ["timestamp", "rawEvent", "metadata", "subagentRunId"];

const MISSING: &str = "a required member that is missing";
const NOT_AN_INTEGER: Wrong = Wrong::Value("a fraction where an integer is required");
const NOT_A_POINTER: Wrong = Wrong::Value("a path that is no JSON Pointer");
const TOO_LARGE: Wrong = Wrong::Value("an integer beyond ±(2^53 − 1)");

/// Why a member does not admit a value.
#[derive(Clone, Copy)]
enum Wrong {
    Type,
    /// The text completes "it accepts …".
    Value(&'static str),
}

pub fn documents() -> Vec<Case> {
    let mut cases = Vec::new();
    for place in Place::all() {
        let mut maker = Maker {
            place: &place,
            cases: &mut cases,
        };
        maker.whole_record();
        for member in place.record.members {
            let is_shared = place.is_event() && SHARED_MEMBERS.contains(&member.name);
            if place.leads_union() || !place.is_tag(member) && (member.required || !is_shared) {
                maker.valid_values(member);
                maker.invalid_values(member);
                maker.newer_value(member);
            }
        }
    }
    cases.extend(not_events());
    cases
}

struct Maker<'m> {
    place: &'m Place,
    cases: &'m mut Vec<Case>,
}

impl Maker<'_> {
    fn whole_record(&mut self) {
        let record = self.place.record;
        let fills = [
            ("all", Fill::All),
            ("required", Fill::Required),
            ("empty", Fill::Empty),
        ];
        let has_text = (record.members.iter()).any(|it| samples::is_free_text(record, it));
        let text = has_text.then_some(("text", Fill::Text));
        for (label, fill) in fills.into_iter().chain(text) {
            let event = self.place.with(samples::record(record, fill));
            let name = format!("valid/{}.{label}", record.name);
            self.cases.push(Case::valid(name, event.to_string()));
        }
        let event = self.changed(None, "laterMember", Some(json(r#"{"a":[1]}"#)));
        let name = format!("newer/member/{}", record.name);
        self.cases.push(Case::valid(name, event.to_string()));

        let has_capital = |name: &str| name.contains(char::is_uppercase);
        let mut members = record.members.iter();
        let Some(member) = members.find(|it| it.required && has_capital(it.name)) else {
            return;
        };
        let snake_case = member.name.chars().map(|c| match c.is_uppercase() {
            true => format!("_{}", c.to_lowercase()),
            false => c.into(),
        });
        self.misspell(member, "snake-case", snake_case.collect(), "snake_case");
        if self.place.is_event() && self.place.leads_union() {
            let pascal_case = member.name[..1].to_uppercase() + &member.name[1..];
            self.misspell(member, "pascal-case", pascal_case, "PascalCase");
        }
    }

    fn misspell(&mut self, member: &Member, kind: &str, spelling: String, style: &str) {
        let value = samples::value(member.shape, member.name, Fill::Required);
        let event = self.changed(Some(member.name), &spelling, Some(value));
        let why = format!("a {style} key in place of a required camelCase one");
        self.invalid(kind, member, "", &event, &why);
    }

    fn valid_values(&mut self, member: &Member) {
        let values = match member.shape {
            Shape::Any { nullable } => {
                let kinds = [
                    ("list", r#"[2,null,"a",[],2]"#),
                    ("text", r#""{\"a\": 1}""#),
                    ("number", "0"),
                    ("false", "false"),
                ];
                let kinds = kinds
                    .into_iter()
                    .chain(nullable.then_some(("null", "null")));
                kinds.map(|(label, text)| (label, json(text))).collect()
            }
            Shape::Enum(words) => words.iter().map(|&word| (word, word.into())).collect(),
            Shape::Bool => vec![("true", true.into())],
            Shape::Integer { .. } => vec![("largest", json("9007199254740991"))],
            Shape::Content(part) => {
                let one = samples::value(*part, member.name, Fill::Required);
                vec![
                    ("parts", vec![one].into()),
                    ("no-parts", json("[]")),
                    ("long", samples::long_list(*part)),
                ]
            }
            Shape::List { item, .. } => vec![("long", samples::long_list(*item))],
            _ => Vec::new(),
        };
        for (label, value) in values {
            let event = self.changed(None, member.name, Some(value));
            let name = format!("valid/{}.{}.{label}", self.place.record.name, member.name);
            self.cases.push(Case::valid(name, event.to_string()));
        }
    }

    fn invalid_values(&mut self, member: &Member) {
        if member.required {
            let event = self.changed(Some(member.name), "", None);
            self.invalid("missing", member, "", &event, MISSING);
        }
        let with = |maker: &Self, text| maker.changed(None, member.name, Some(json(text)));
        if member.required && !matches!(member.shape, Shape::Any { .. }) {
            let why = "null in a required member";
            self.invalid("null", member, "", &with(self, "null"), why);
        }
        // The specification makes only this optional null fatal by name. Encoders leave it out.
        let is_message = self.place.union.is_some_and(|union| union.tag == "role");
        if member.name == "metadata" && (self.place.is_event() || is_message) {
            let why = "`metadata: null`, which is fatal on an event or a message";
            let (name, mut document) = self.case("null", member, "", &with(self, "null"), why);
            document.only = Some(Operation::Roundtrip);
            self.cases.push(Case::document(name, document));
        }
        let is_first = self.place.is_event() && self.place.leads_union();
        for &(label, text, wrong) in wrong_values(member.shape, is_first) {
            let (kind, why) = match wrong {
                Wrong::Type => ("wrong-type", "a value of the wrong type"),
                Wrong::Value(why) => ("wrong-value", why),
            };
            self.invalid(kind, member, label, &with(self, text), why);
        }
        if matches!(member.shape, Shape::Const(_)) && !self.place.is_tag(member) {
            let (event, why) = (with(self, "\"user\""), "a wrong value for a constant");
            self.invalid("wrong-value", member, "", &event, why);
        }
    }

    /// An unknown tag or enum value. It may be passed on or stripped, but not taken for another.
    fn newer_value(&mut self, member: &Member) {
        let is_tag = self.place.is_tag(member);
        let of = match (self.place.union, member.shape) {
            (Some(union), _) if is_tag => union.name,
            (_, Shape::Enum(_)) => self.place.record.name,
            _ => return,
        };
        let mut record = samples::record(self.place.record, Fill::Required);
        record.insert(member.name, NEWER);
        let takes_the_event = self.place.is_event() && member.required;
        let is_event_type = self.place.is_event() && is_tag;
        let verdicts = Verdicts {
            allowed: [Verdict::Event]
                .into_iter()
                .chain(takes_the_event.then_some(Verdict::Unknown))
                .collect(),
            why: Some(match is_event_type {
                true => "an event of an unknown type".into(),
                false => "a value from a later version".into(),
            }),
            decoded: None,
            open: (!is_event_type).then(|| Open {
                verdicts: vec![Verdict::Malformed],
                why: "it refuses a value from a later version, which is sound only if its client \
                      strips that value before it parses the event"
                    .into(),
                decoded: None,
            }),
        };
        self.cases.push(Case {
            name: format!("newer/value/{of}.{}", member.name),
            body: Body::Document(Document {
                json: self.place.with_first(record).to_string(),
                path: self.place.pointer(member.name),
                only: None,
                verdicts,
            }),
        });
    }

    /// The event around the plain record, with one member removed and one set.
    fn changed(&self, removed: Option<&str>, key: &str, value: Option<Json>) -> Json {
        let mut record = samples::record(self.place.record, Fill::Required);
        record.retain(|name, _| Some(name) != removed);
        record.extend(value.map(|value| (key, value)));
        self.place.with(record)
    }

    fn invalid(&mut self, kind: &str, member: &Member, label: &str, event: &Json, why: &str) {
        let (name, document) = self.case(kind, member, label, event, why);
        self.cases.push(Case::document(name, document));
    }

    fn case(
        &self,
        kind: &str,
        member: &Member,
        label: &str,
        event: &Json,
        why: &str,
    ) -> (String, Document) {
        let (record, key) = (self.place.record.name, member.name);
        let document = Document {
            path: self.place.pointer(key),
            ..Document::invalid(event.to_string(), why)
        };
        (format!("invalid/{kind}/{record}.{key}{label}"), document)
    }
}

/// The end of a case's name, a value that the shape does not admit, and what is wrong with it.
/// Strings are so many that only those of the first event get more than one.
fn wrong_values(shape: Shape, is_first: bool) -> &'static [(&'static str, &'static str, Wrong)] {
    match shape {
        Shape::Text if is_first => &[
            ("", "7", Wrong::Type),
            (".true", "true", Wrong::Type),
            (".object", "{}", Wrong::Type),
            (".list", r#"["a"]"#, Wrong::Type),
        ],
        Shape::Text | Shape::Const(_) | Shape::Enum(_) => &[("", "1", Wrong::Type)],
        Shape::Pointer => &[
            ("", "1", Wrong::Type),
            (".no-slash", r#""a""#, NOT_A_POINTER),
            (".bad-escape", r#""/a~2""#, NOT_A_POINTER),
        ],
        Shape::Bool => &[
            ("", r#""false""#, Wrong::Type),
            (".number", "1", Wrong::Type),
        ],
        Shape::Integer { signed: true } => &[
            ("", r#""7""#, Wrong::Type),
            (".true", "true", Wrong::Type),
            (".fraction", "1.5", NOT_AN_INTEGER),
            (".too-large", "9007199254740992", TOO_LARGE),
            (".too-small", "-9007199254740992", TOO_LARGE),
        ],
        Shape::Integer { signed: false } => &[
            ("", r#""7""#, Wrong::Type),
            (".fraction", "1.5", NOT_AN_INTEGER),
            (".negative", "-1", Wrong::Value("a negative count")),
        ],
        Shape::Any { .. } => &[],
        Shape::Object | Shape::Record(_) | Shape::Union(_) => &[
            ("", r#""success""#, Wrong::Type),
            (".list", "[]", Wrong::Type),
        ],
        Shape::List {
            non_empty: true, ..
        } => &[
            ("", "{}", Wrong::Type),
            (".item", "[1]", Wrong::Type),
            (
                ".empty",
                "[]",
                Wrong::Value("an empty list where one item is required"),
            ),
        ],
        Shape::List { .. } | Shape::Content(_) => &[
            ("", "{}", Wrong::Type),
            (".item", "[1]", Wrong::Type),
            (".null-item", "[null]", Wrong::Type),
        ],
    }
}

/// An encoder starts from an object, so it is asked only about the number that JSON can spell and
/// a double cannot hold. A JSON reader is free to limit numbers as it likes.
fn not_events() -> impl Iterator<Item = Case> {
    const NOT_JSON: &str = "text that is not JSON";
    const NOT_AN_OBJECT: &str = "JSON that is not an object";
    const INFINITE: &str = "a number that is infinite as a double";
    let snapshot = |value: &str| format!(r#"{{"type":"STATE_SNAPSHOT","snapshot":{value}}}"#);
    let event = snapshot("1");
    let texts = [
        ("text/cut", event[..event.len() - 1].into(), NOT_JSON),
        ("text/two-events", event.repeat(2), "text after the event"),
        ("text/trailing-comma", snapshot("[1,]"), NOT_JSON),
        ("text/nan", snapshot("NaN"), "NaN, which JSON does not have"),
        ("text/list", format!("[{event}]"), NOT_AN_OBJECT),
        ("text/string", "\"RUN_STARTED\"".into(), NOT_AN_OBJECT),
        ("text/null", "null".into(), NOT_AN_OBJECT),
    ];
    let numbers = [
        ("infinity/positive", snapshot("1e400"), INFINITE),
        ("infinity/negative", snapshot(r#"{"a":[-1e400]}"#), INFINITE),
    ];
    let texts = texts.map(|case| (case, Operation::Roundtrip)).into_iter();
    let cases = texts.chain(numbers.map(|case| (case, Operation::Encode)));
    cases.map(|((name, text, why), operation)| Case {
        name: format!("invalid/{name}"),
        body: Body::Document(Document {
            only: Some(operation),
            ..Document::invalid(text, why)
        }),
    })
}

fn json(text: &str) -> Json {
    text.parse().expect("it is JSON")
}
