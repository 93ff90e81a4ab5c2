//! Generates Rust. It only lists fields: the behaviour is in hand-written traits under `src/`.

mod convert;
mod general;
mod json;
mod names;
mod print;
mod protobuf;
mod tables;
mod transcode;
mod types;

use proc_macro2::TokenStream;

pub use self::print::print;
use crate::codegen::layout::Layout;
use crate::codegen::model::Model;

/// The name and contents of each file for `OUT_DIR`.
pub fn files(model: &Model, layout: &Layout) -> [(&'static str, TokenStream); 9] {
    let [to_json, to_frame] = transcode::generate(model, layout);
    [
        ("shapes.rs", tables::shapes(model)),
        ("descriptors.rs", tables::descriptors(layout)),
        ("types.rs", types::generate(model)),
        ("json.rs", json::generate(model)),
        ("protobuf.rs", protobuf::generate(model, layout)),
        ("convert.rs", convert::generate(model, layout)),
        ("general.rs", general::generate(model, layout)),
        ("to_json.rs", to_json),
        ("to_frame.rs", to_frame),
    ]
}
