//! `conform --list`: each check with its rule, and nothing run.

use agui_wire::Limits;
use serde_json::json;

use super::args::Args;
use super::suite::{Rule, Suite};
use super::{client, server};
use crate::adapter::ascii;
use crate::failure::{Failure, Result};
use crate::results::is_chosen;
use crate::screen::{BOLD, Screen};

/// The checks of one side of HTTP that `--filter` leaves in.
struct Side {
    name: &'static str,
    heading: String,
    checks: Vec<(String, Rule)>,
}

pub fn print(args: &Args, limits: Limits) -> Result {
    let mut sides = Vec::new();
    if !args.client {
        sides.push(Side {
            name: "server",
            heading: format!("conform URL, which starts {}", server::cost()),
            checks: server::list(),
        });
    }
    if args.url.is_none() {
        sides.push(Side {
            name: "client",
            heading: "conform --client -- COMMAND".into(),
            checks: client::Checks::new(args, limits).checks(),
        });
    }
    for side in &mut sides {
        side.checks.retain(|(id, _)| is_chosen(&args.filter, id));
    }
    sides.retain(|side| !side.checks.is_empty());
    if sides.is_empty() {
        return Err(Failure::rejected("no check matches `--filter`"));
    }
    let mut screen = Screen::open(&args.results.output)?;
    match args.results.json {
        true => print_json(&sides, &mut screen)?,
        false => print_lines(&sides, &mut screen)?,
    }
    screen.flush()?;
    screen.commit()
}

fn print_json(sides: &[Side], screen: &mut Screen) -> Result {
    let checks = sides.iter().flat_map(|side| {
        side.checks.iter().map(|(id, rule)| {
            let mut check = rule.json();
            check["id"] = json!(id);
            check["side"] = json!(side.name);
            check
        })
    });
    screen.line(ascii(&json!({"checks": checks.collect::<Vec<_>>()})))
}

fn print_lines(sides: &[Side], screen: &mut Screen) -> Result {
    for (index, side) in sides.iter().enumerate() {
        let gap = if index == 0 { "" } else { "\n" };
        screen.line(format_args!("{gap}{}", screen.paint(BOLD, &side.heading)))?;
        let ids = side.checks.iter().map(|(id, _)| id.len());
        let width = ids.max().unwrap_or_default();
        for (id, rule) in &side.checks {
            screen.line(format_args!("  {id:width$}  {rule}"))?;
        }
    }
    Ok(())
}
