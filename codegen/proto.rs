//! Prints the layout as `.proto` text.

use std::collections::BTreeSet;

use super::layout::{Field, Kind, Label, Layout, Message};
use super::numbers::Numbers;
use super::rules;

const COMMENT_WIDTH: usize = 94;

/// The name and text of each `.proto` file.
pub fn files(layout: &Layout, numbers: &Numbers) -> Vec<(&'static str, String)> {
    let print = |name| {
        let mut printer = Printer {
            layout,
            numbers,
            text: String::new(),
            depth: 0,
        };
        printer.file(name);
        (name, printer.text)
    };
    rules::FILES.map(print).into()
}

/// The files that `file` imports, in order.
pub fn imports(layout: &Layout, file: &str) -> impl Iterator<Item = &'static str> {
    let messages = layout.messages.values();
    let own = messages.filter(|message| rules::file_of(&message.name) == file);
    let fields = own.flat_map(|message| &message.fields);
    let mut imports: BTreeSet<_> = fields.filter_map(|field| import(&field.kind)).collect();
    imports.remove(file);
    imports.into_iter()
}

/// The enums of `file`, with their values.
pub fn enums<'l>(
    layout: &'l Layout,
    file: &str,
) -> impl Iterator<Item = (&'l String, &'l Vec<(String, u32)>)> {
    (layout.enums.iter()).filter(move |(name, _)| rules::file_of(name) == file)
}

/// The messages at the top level of `file`.
pub fn messages<'l>(layout: &'l Layout, file: &str) -> impl Iterator<Item = &'l Message> {
    (layout.messages.values())
        .filter(move |message| rules::file_of(&message.name) == file && !message.name.contains('.'))
}

/// The messages that are declared inside `outer`.
pub fn nested<'l>(layout: &'l Layout, outer: &Message) -> impl Iterator<Item = &'l Message> {
    (layout.messages.values())
        .filter(|message| (message.name.rsplit_once('.')).is_some_and(|it| it.0 == outer.name))
}

/// A message's name without that of the message around it.
pub fn own_name(message: &Message) -> &str {
    message.name.rsplit('.').next().unwrap_or_default()
}

/// What follows `//` on each line of a comment.
pub fn comment_lines(doc: &str) -> Vec<String> {
    let (mut words, mut lines) = (doc.split_whitespace().peekable(), Vec::new());
    while let Some(first) = words.next() {
        let mut line = format!(" {first}");
        while let Some(word) = words.next_if(|word| line.len() + word.len() < COMMENT_WIDTH) {
            line = format!("{line} {word}");
        }
        lines.push(line);
    }
    lines
}

struct Printer<'p> {
    layout: &'p Layout,
    numbers: &'p Numbers,
    text: String,
    depth: usize,
}

impl Printer<'_> {
    fn file(&mut self, file: &str) {
        let layout = self.layout;
        self.line("// Generated from schema.json and field-numbers.txt. Do not edit.\n");
        self.line("syntax = \"proto3\";\n");
        self.line(&format!("package {};\n", rules::PACKAGE));
        for import in imports(layout, file) {
            self.line(&format!("import \"{import}\";"));
        }
        let namespace = rules::CSHARP_NAMESPACE;
        self.line(&format!("\noption csharp_namespace = \"{namespace}\";"));
        for (name, values) in enums(layout, file) {
            self.line("");
            self.block(&format!("enum {name}"), |printer| {
                for (value, number) in values {
                    printer.line(&format!("{value} = {number};"));
                }
                printer.reserved(name, values.iter().map(|(value, _)| value.as_str()));
            });
        }
        for message in messages(layout, file) {
            self.line("");
            self.message(message);
        }
    }

    fn message(&mut self, message: &Message) {
        self.comment(&message.doc);
        self.block(&format!("message {}", own_name(message)), |printer| {
            nested(printer.layout, message).for_each(|nested| printer.message(nested));
            let fields =
                |printer: &mut Self| message.fields.iter().for_each(|field| printer.field(field));
            match message.oneof {
                Some(oneof) => printer.block(&format!("oneof {oneof}"), fields),
                None => fields(printer),
            }
            let in_use = message.fields.iter().map(|field| field.name.as_str());
            printer.reserved(&message.name, in_use);
        });
    }

    fn field(&mut self, field: &Field) {
        let label = match field.label {
            Label::Plain => "",
            Label::Optional => "optional ",
            Label::Repeated => "repeated ",
        };
        let kind = match &field.kind {
            Kind::String => "string",
            Kind::Bool => "bool",
            Kind::Int64 => "int64",
            Kind::Value => "google.protobuf.Value",
            Kind::Struct => "google.protobuf.Struct",
            Kind::Enum(name) | Kind::Message(name) => name,
        };
        self.comment(&field.doc);
        self.line(&format!("{label}{kind} {} = {};", field.name, field.number));
    }

    fn reserved<'n>(&mut self, scope: &str, in_use: impl Iterator<Item = &'n str>) {
        for (name, number) in self.numbers.retired(scope, in_use) {
            self.line(&format!("reserved {number};"));
            self.line(&format!("reserved \"{name}\";"));
        }
    }

    fn block(&mut self, head: &str, body: impl FnOnce(&mut Self)) {
        self.line(&format!("{head} {{"));
        self.depth += 1;
        body(self);
        self.depth -= 1;
        self.line("}");
    }

    fn comment(&mut self, doc: &str) {
        for line in comment_lines(doc) {
            self.line(&format!("//{line}"));
        }
    }

    fn line(&mut self, line: &str) {
        self.text.push_str(&"  ".repeat(self.depth));
        self.text.push_str(line);
        self.text.push('\n');
    }
}

fn import(kind: &Kind) -> Option<&'static str> {
    match kind {
        Kind::Value | Kind::Struct => Some("google/protobuf/struct.proto"),
        Kind::Enum(name) | Kind::Message(name) => Some(rules::file_of(name)),
        Kind::String | Kind::Bool | Kind::Int64 => None,
    }
}
