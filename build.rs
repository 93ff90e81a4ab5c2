//! Generates the prost messages, `Event` and its codecs from `proto/schema.json`.

mod codegen;
#[path = "codegen/rust/mod.rs"]
mod rust;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use codegen::layout::Layout;
use codegen::model::Model;
use codegen::numbers::Numbers;
use codegen::{descriptors, proto};
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet};

/// Set this variable to rewrite the generated files in `proto/`.
const REGENERATE: &str = "AGUI_WIRE_REGENERATE";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    println!("cargo::rerun-if-env-changed={REGENERATE}");
    let folder = Path::new("proto");
    let model = Model::parse(&fs::read_to_string(folder.join("schema.json"))?)?;
    let mut numbers = Numbers::parse(&fs::read_to_string(folder.join("field-numbers.txt"))?)?;
    let layout = Layout::new(&model, &mut numbers)?;

    let mut generated = proto::files(&layout, &numbers);
    generated.push(("field-numbers.txt", numbers.text().to_owned()));
    for (name, text) in generated {
        let path = folder.join(name);
        if fs::read_to_string(&path).is_ok_and(|committed| committed.lines().eq(text.lines())) {
            continue;
        }
        match env::var_os(REGENERATE) {
            Some(_) => fs::write(path, text)?,
            None => {
                println!("cargo::warning=proto/{name} is stale: run `{REGENERATE}=1 cargo check`")
            }
        }
    }

    let mut file = descriptors::files(&layout, &numbers);
    file.push(well_known_types());
    prost_build::Config::new()
        .compile_well_known_types()
        .extern_path(".google.protobuf.Value", "crate::pb::Value")
        .extern_path(".google.protobuf.Struct", "crate::pb::Struct")
        .type_attribute(".ag_ui", "#[non_exhaustive]")
        .compile_fds(FileDescriptorSet { file })?;

    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    for (name, tokens) in rust::files(&model, &layout) {
        fs::write(out.join(name), rust::print(tokens))?;
    }
    Ok(())
}

/// `pb` has its own `Value` and `Struct`, but prost-build still looks into their descriptors, to
/// learn whether a message that holds one is `Copy` or `Eq`. With a list of doubles it is neither.
fn well_known_types() -> FileDescriptorProto {
    let message = |name: &str| DescriptorProto {
        name: Some(name.into()),
        field: vec![FieldDescriptorProto {
            label: Some(Label::Repeated.into()),
            r#type: Some(Type::Double.into()),
            ..Default::default()
        }],
        ..Default::default()
    };
    FileDescriptorProto {
        name: Some("google/protobuf/struct.proto".into()),
        package: Some("google.protobuf".into()),
        message_type: vec![message("Value"), message("Struct")],
        ..Default::default()
    }
}
