//! Prints the layout as `.proto` text.

use std::collections::BTreeSet;

use super::layout::{Field, Kind, Label, Layout, Message};
use super::numbers::Numbers;
use super::rules;

const COMMENT_WIDTH: usize = 96;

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

struct Printer<'p> {
    layout: &'p Layout,
    numbers: &'p Numbers,
    text: String,
    depth: usize,
}

impl Printer<'_> {
    fn file(&mut self, file: &str) {
        let layout = self.layout;
        let messages = || {
            layout
                .messages
                .values()
                .filter(|message| rules::file_of(&message.name) == file)
        };
        self.line("// Generated from schema.json and field-numbers.txt. Do not edit.\n");
        self.line("syntax = \"proto3\";\n\npackage ag_ui;\n");
        let fields = messages().flat_map(|message| &message.fields);
        let imports: BTreeSet<_> = fields.filter_map(|field| import(&field.kind)).collect();
        for import in imports.into_iter().filter(|&import| import != file) {
            self.line(&format!("import \"{import}\";"));
        }
        for (name, values) in layout
            .enums
            .iter()
            .filter(|(name, _)| rules::file_of(name) == file)
        {
            self.line("");
            self.block(&format!("enum {name}"), |printer| {
                for (value, number) in values {
                    printer.line(&format!("{value} = {number};"));
                }
                printer.reserved(name, |used| values.iter().any(|(value, _)| value == used));
            });
        }
        for message in messages().filter(|message| !message.name.contains('.')) {
            self.line("");
            self.message(message, &message.name);
        }
    }

    fn message(&mut self, message: &Message, name: &str) {
        self.comment(&message.doc);
        self.block(&format!("message {name}"), |printer| {
            let prefix = format!("{}.", message.name);
            for nested in printer.layout.messages.values() {
                if let Some(name) = nested.name.strip_prefix(&prefix) {
                    printer.message(nested, name);
                }
            }
            let fields =
                |printer: &mut Self| message.fields.iter().for_each(|field| printer.field(field));
            match message.oneof {
                Some(oneof) => printer.block(&format!("oneof {oneof}"), fields),
                None => fields(printer),
            }
            printer.reserved(&message.name, |used| {
                message.fields.iter().any(|field| field.name == used)
            });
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

    fn reserved(&mut self, scope: &str, in_use: impl Fn(&str) -> bool) {
        for (name, number) in self.numbers.of(scope).filter(|(name, _)| !in_use(name)) {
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
        let mut words = doc.split_whitespace().peekable();
        while let Some(first) = words.next() {
            let mut line = format!("// {first}");
            while let Some(word) = words.next_if(|word| line.len() + word.len() < COMMENT_WIDTH) {
                line = format!("{line} {word}");
            }
            self.line(&line);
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
