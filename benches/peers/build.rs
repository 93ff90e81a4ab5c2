//! Generates each protobuf peer's messages from the library's `.proto` files.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

const PROTO: &str = "../../proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PROTO}");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let mut files = Vec::new();
    for entry in fs::read_dir(PROTO)? {
        let name = PathBuf::from(entry?.file_name());
        if name
            .extension()
            .is_some_and(|extension| extension == "proto")
        {
            files.push(name);
        }
    }
    files.sort();
    let descriptors = protox::compile(&files, [PROTO])?;
    let descriptor_file = out.join("descriptors.bin");
    fs::write(&descriptor_file, descriptors.encode_to_vec())?;

    prost_build::Config::new()
        .extern_path(".google.protobuf.Value", "crate::pb::Value")
        .extern_path(".google.protobuf.Struct", "crate::pb::Struct")
        .compile_fds(descriptors)?;

    #[cfg(feature = "upb")]
    protobuf_codegen::CodeGen::new()
        .inputs(&files)
        .include(PROTO)
        .dependency(protobuf_well_known_types::get_dependency(
            "protobuf_well_known_types",
        ))
        .generate_and_compile()?;

    // Both settings make buffa faster: no list of unknown fields, and no box around each event.
    buffa_build::Config::new()
        .preserve_unknown_fields(false)
        .unbox_oneof()
        .descriptor_set(descriptor_file)
        .files(&files)
        .out_dir(out.join("buffa"))
        .include_file("mod.rs")
        .compile()
}
