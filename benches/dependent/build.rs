//! Generates stock prost's messages, as the library's own build does for its benchmarks.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto");
    prost_build::Config::new()
        .extern_path(".google.protobuf.Value", "crate::pb::Value")
        .extern_path(".google.protobuf.Struct", "crate::pb::Struct")
        .compile_fds(protox::compile(["events.proto"], ["../../proto"])?)?;
    Ok(())
}
