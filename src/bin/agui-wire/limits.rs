//! The options that change the limits.

use agui_wire::Limits;
use clap::builder::RangedU64ValueParser;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitArgs {
    /// Refuse larger events; a unit may follow, as in 500kB or 64MiB [default: 32MiB]
    #[arg(long, global = true, value_name = "BYTES", value_parser = parse_size)]
    max_event_size: Option<usize>,

    /// Refuse values that are nested deeper [default: 128]
    #[arg(long, global = true, value_name = "N", value_parser = count_up_to(Limits::DEPTH_CEILING))]
    max_depth: Option<usize>,

    /// Refuse events with more values in them [default: 4000000]
    #[arg(long, global = true, value_name = "N", value_parser = count_up_to(usize::MAX))]
    max_elements: Option<usize>,

    /// Refuse a run with more items open at once [default: 250000]
    #[arg(long, global = true, value_name = "N", value_parser = count_up_to(usize::MAX))]
    max_open_items: Option<usize>,

    /// Refuse messages and state that take more memory [default: 256MiB]
    #[arg(long, global = true, value_name = "BYTES", value_parser = parse_size)]
    max_retained_bytes: Option<usize>,
}

impl LimitArgs {
    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        if let Some(size) = self.max_event_size {
            limits = limits.with_max_event_size(size);
        }
        if let Some(depth) = self.max_depth {
            limits = limits.with_max_depth(depth);
        }
        if let Some(elements) = self.max_elements {
            limits = limits.with_max_elements(elements);
        }
        if let Some(items) = self.max_open_items {
            limits = limits.with_max_open_items(items);
        }
        if let Some(size) = self.max_retained_bytes {
            limits = limits.with_max_retained_bytes(size);
        }
        limits
    }
}

fn count_up_to(max: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=max as u64)
}

/// Reads `500`, `64kB`, `32MiB` and the like.
pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    let (number, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let expected = "expected a whole number of bytes, or one with a unit such as kB, MB or MiB";
    let scale: usize = match unit.trim_start().to_ascii_lowercase().as_str() {
        _ if number.is_empty() => return Err(expected),
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        _ => return Err(expected),
    };
    match number
        .parse::<usize>()
        .ok()
        .and_then(|number| number.checked_mul(scale))
    {
        Some(0) => Err("no event fits in 0 bytes"),
        Some(size) => Ok(size),
        None => Err("the number is too large"),
    }
}
