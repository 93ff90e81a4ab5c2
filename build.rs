//! Compiles `proto/*.proto` with prost, and generates `Event` and its codecs from the schema.

mod codegen;
#[path = "codegen/rust/mod.rs"]
mod rust;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use codegen::layout::Layout;
use codegen::model::Model;
use codegen::numbers::Numbers;
use codegen::{proto, rules};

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

    prost_build::Config::new()
        .compile_well_known_types()
        .extern_path(".google.protobuf.Value", "crate::pb::Value")
        .extern_path(".google.protobuf.Struct", "crate::pb::Struct")
        .type_attribute(".ag_ui", "#[non_exhaustive]")
        .compile_fds(protox::compile(rules::FILES, [folder])?)?;

    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    for (name, tokens) in rust::files(&model, &layout) {
        fs::write(out.join(name), prettyplease::unparse(&syn::parse2(tokens)?))?;
    }
    Ok(())
}
