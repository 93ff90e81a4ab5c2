//! Prints the public API in a rustdoc JSON file, an item on each line.

use std::error::Error;

/// Auto traits that callers cannot name, or do not rely on.
const UNLISTED: [&str; 3] = ["::Freeze for", "UnwindSafe for", "StructuralPartialEq for"];

fn main() -> Result<(), Box<dyn Error>> {
    let json = std::env::args().nth(1).ok_or("usage: api-listing JSON")?;
    let builder = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true);
    for line in builder.build()?.items().map(ToString::to_string) {
        if !UNLISTED.iter().any(|name| line.contains(name)) {
            println!("{line}");
        }
    }
    Ok(())
}
