//! That input past a limit is refused quickly within 512 MB, and that cost below the limits is
//! linear. Needs GNU time.
//!
//! `cargo bench --bench limits [-- WORD]` runs every case, or those with WORD in their name.

mod frames;
mod json;
#[path = "../process/mod.rs"]
mod process;
mod refusals;
mod scaling;

use std::process::ExitCode;

fn main() -> ExitCode {
    let args = Vec::from_iter(std::env::args().skip(1).filter(|arg| arg != "--bench"));
    let word = match &args[..] {
        [] => "",
        [word] => word,
        [mode, file] => return scaling::trickle(mode, file),
        _ => panic!("expected at most one word"),
    };
    let misses = refusals::run(word);
    scaling::run(word);
    for miss in &misses {
        eprintln!("\n{miss}");
    }
    ExitCode::from(u8::from(!misses.is_empty()))
}
