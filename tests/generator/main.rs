//! The generator: no drift, the frozen numbers, and the same results from the official schema.

#[allow(dead_code, reason = "the Rust half of the generator uses the rest")]
#[path = "../../codegen/mod.rs"]
mod codegen;
#[path = "../../codegen/typescript.rs"]
mod typescript;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use codegen::layout::Layout;
use codegen::model::Model;
use codegen::numbers::Numbers;
use codegen::{descriptors, proto, rules};
use prost::Message as _;
use prost_types::{DescriptorProto, FileDescriptorProto, FileDescriptorSet};

const SCHEMA: &str = include_str!("../../proto/schema.json");
const NUMBERS: &str = include_str!("../../proto/field-numbers.txt");
const OFFICIAL_SCHEMA: &str = "../shared/official/schema.json";

struct Generated {
    files: Vec<(&'static str, String)>,
    numbers: String,
    /// What `build.rs` gives to prost-build.
    built: Vec<FileDescriptorProto>,
}

impl Generated {
    fn from(schema: &str) -> Self {
        let mut numbers = Numbers::parse(NUMBERS).unwrap();
        let layout = Layout::new(&Model::parse(schema).unwrap(), &mut numbers).unwrap();
        Self {
            files: proto::files(&layout, &numbers),
            built: descriptors::files(&layout, &numbers),
            numbers: numbers.text().to_owned(),
        }
    }

    /// The descriptors without their comments, once it is shown that the text compiles to them.
    fn descriptors(&self) -> FileDescriptorSet {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in &self.files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        assert_compiles_to(folder.path(), &self.built);
        let file = self.built.iter().map(|file| split_comments(file).0);
        FileDescriptorSet {
            file: file.collect(),
        }
    }

    fn messages(&self) -> Vec<DescriptorProto> {
        let top = self
            .descriptors()
            .file
            .into_iter()
            .flat_map(|file| file.message_type);
        top.flat_map(|message| message.nested_type.clone().into_iter().chain([message]))
            .collect()
    }

    fn message(&self, name: &str) -> DescriptorProto {
        self.messages()
            .into_iter()
            .find(|message| message.name() == name)
            .unwrap()
    }
}

/// A file's descriptor without its source positions, and its comments by their paths.
fn split_comments(file: &FileDescriptorProto) -> (FileDescriptorProto, BTreeMap<Vec<i32>, String>) {
    let mut file = file.clone();
    let locations = file.source_code_info.take().unwrap().location.into_iter();
    let comments = locations.filter_map(|it| Some((it.path, it.leading_comments?)));
    (file, comments.collect())
}

fn assert_compiles_to(folder: &Path, built: &[FileDescriptorProto]) {
    let mut compiler = protox::Compiler::new([folder]).unwrap();
    let compiler = compiler.include_source_info(true).open_files(rules::FILES);
    let compiled = compiler.unwrap().file_descriptor_set().file;
    assert_eq!(compiled.len(), built.len());
    for (compiled, built) in compiled.iter().zip(built) {
        assert_eq!(split_comments(compiled), split_comments(built));
    }
}

/// Our schema, changed by `edit`.
fn edited(edit: impl FnOnce(&mut agui_wire::Json)) -> String {
    let mut schema: agui_wire::Json = SCHEMA.parse().unwrap();
    edit(schema.get_mut("$defs").unwrap());
    schema.to_string()
}

fn properties<'d>(
    definitions: &'d mut agui_wire::Json,
    name: &str,
) -> &'d mut agui_wire::value::Object {
    let definition = definitions.get_mut(name).unwrap();
    definition
        .get_mut("properties")
        .unwrap()
        .as_object_mut()
        .unwrap()
}

#[test]
fn the_committed_files_are_what_the_schema_generates() {
    let Generated {
        mut files, numbers, ..
    } = Generated::from(SCHEMA);
    files.push(("field-numbers.txt", numbers));
    for (name, text) in files {
        let committed = fs::read_to_string(format!("proto/{name}")).unwrap();
        assert!(
            committed.lines().eq(text.lines()),
            "proto/{name} is stale: run `AGUI_WIRE_REGENERATE=1 cargo check`"
        );
    }
}

#[test]
fn the_committed_typescript_is_what_the_schema_generates() {
    const FILE: &str = "js/src/codec/messages.ts";
    let model = Model::parse(SCHEMA).unwrap();
    let layout = Layout::new(&model, &mut Numbers::parse(NUMBERS).unwrap()).unwrap();
    let text = typescript::messages(&model, &layout);
    // The packaged crate leaves the JavaScript package out.
    if !Path::new("js").exists() {
        return;
    }
    if std::env::var_os("AGUI_WIRE_REGENERATE").is_some() {
        fs::write(FILE, &text).unwrap();
    }
    assert!(
        fs::read_to_string(FILE).unwrap().lines().eq(text.lines()),
        "{FILE} is stale: run `AGUI_WIRE_REGENERATE=1 cargo test --test generator`"
    );
}

#[test]
fn the_committed_files_compile_to_the_descriptors_of_the_build() {
    let built = Generated::from(SCHEMA).built;
    assert_compiles_to(Path::new("proto"), &built);
    for (file, comments) in built.iter().map(split_comments) {
        assert_eq!(
            file.options.unwrap().csharp_namespace(),
            "AGUI.ProtocolBuffers"
        );
        assert!(!comments.is_empty());
    }
}

#[test]
fn a_removed_enum_value_stays_reserved() {
    let schema = edited(|definitions| {
        let variants = definitions
            .get_mut("JsonPatchOperation")
            .unwrap()
            .get_mut("oneOf");
        variants.unwrap().as_array_mut().unwrap().pop_back();
    });
    let operations = &Generated::from(&schema).descriptors().file[0].enum_type[0];
    assert_eq!(operations.reserved_name, ["TEST"]);
}

#[test]
fn every_frozen_number_is_in_use() {
    let generated = Generated::from(SCHEMA);
    let messages = generated.messages();
    let enums = generated
        .descriptors()
        .file
        .into_iter()
        .flat_map(|file| file.enum_type);
    assert_eq!(messages.len(), 53);
    assert_eq!(
        messages
            .iter()
            .map(|message| message.field.len())
            .sum::<usize>(),
        261
    );
    assert_eq!(enums.map(|each| each.value.len()).sum::<usize>(), 37);
    assert!(
        messages
            .iter()
            .all(|message| message.reserved_range.is_empty())
    );
}

#[test]
fn the_1_1_field_gets_upstreams_numbers_from_a_schema_edit_alone() {
    let schema = edited(|definitions| {
        let holders = [
            "BaseMessage",
            "ToolMessage",
            "ReasoningMessage",
            "ToolCall",
            "ReasoningEncryptedValueEvent",
        ];
        for holder in holders {
            let text: agui_wire::Json = r#"{"type":"string"}"#.parse().unwrap();
            properties(definitions, holder).insert("encryptedValueType", text);
        }
    });
    let generated = Generated::from(&schema);
    for (message, number) in [
        ("Message", 14),
        ("ToolCall", 6),
        ("ReasoningEncryptedValueEvent", 6),
    ] {
        let field = generated.message(message).field.pop().unwrap();
        assert_eq!(
            (field.name(), field.number()),
            ("encrypted_value_type", number)
        );
        assert!(field.proto3_optional());
    }
    let appended = generated.numbers.strip_prefix(NUMBERS).unwrap();
    assert_eq!(appended.lines().count(), 3, "{appended}");
}

#[test]
fn a_removed_field_stays_reserved() {
    let schema = edited(|definitions| {
        let members = properties(definitions, "TokenUsage");
        let count = members.remove("cacheWriteInputTokens").unwrap();
        members.insert("audioTokens", count);
    });
    let usage = Generated::from(&schema).message("Usage");
    assert_eq!(usage.reserved_range[0].start(), 8);
    assert_eq!(usage.reserved_name, ["cache_write_input_tokens"]);
    assert_eq!(usage.field.last().unwrap().number(), 9);
}

#[test]
fn a_constraint_that_the_codec_would_ignore_is_refused() {
    for (member, problem) in [
        (r#"{"type":"string","maxLength":3}"#, "maxLength"),
        (r#"{"type":"integer","minimum":1}"#, "integer range"),
    ] {
        let member: agui_wire::Json = member.parse().unwrap();
        let schema =
            edited(|definitions| _ = properties(definitions, "Tool").insert("extra", member));
        assert!(Model::parse(&schema).unwrap_err().contains(problem));
    }
}

#[test]
fn a_number_cannot_be_given_twice() {
    let error = Numbers::parse("Tool.name = 1\nTool.title = 1\n").unwrap_err();
    assert!(error.contains("already taken"), "{error}");
}

#[test]
#[ignore = "needs ../shared"]
fn the_official_schema_yields_the_same_descriptors() {
    let official = Generated::from(&fs::read_to_string(OFFICIAL_SCHEMA).unwrap());
    assert_eq!(
        official.descriptors(),
        Generated::from(SCHEMA).descriptors()
    );
    assert_eq!(official.numbers, NUMBERS);
}

#[test]
#[ignore = "needs ../shared"]
fn the_official_schema_yields_the_same_constraints() {
    let constraints = |schema: &str| {
        let mut model = Model::parse(schema).unwrap();
        model
            .unions
            .values_mut()
            .for_each(|union| union.doc.clear());
        model.enums.values_mut().for_each(|each| each.doc.clear());
        for record in model.records.values_mut() {
            record.doc.clear();
            record
                .members
                .iter_mut()
                .for_each(|member| member.doc.clear());
        }
        model
    };
    assert_eq!(
        constraints(&fs::read_to_string(OFFICIAL_SCHEMA).unwrap()),
        constraints(SCHEMA)
    );
}

#[test]
#[ignore = "needs protoc"]
fn protoc_reads_the_same_messages() {
    let output = tempfile::NamedTempFile::new().unwrap();
    let mut protoc = Command::new("protoc");
    protoc
        .args(["--fatal_warnings", "-Iproto", "-o"])
        .arg(output.path());
    assert!(protoc.args(rules::FILES).status().unwrap().success());
    let compiled = FileDescriptorSet::decode(&fs::read(output.path()).unwrap()[..]).unwrap();
    assert_eq!(compiled, Generated::from(SCHEMA).descriptors());
}
