//! `agui-wire conform`

mod args;
mod checklist;
mod client;
mod list;
mod pages;
mod secrets;
mod server;
mod suite;

use agui_wire::Limits;

pub use self::args::Args;
use self::checklist::Checklist;
use self::suite::Suite;
use crate::failure::{Failure, Result};
use crate::listen::Signals;
use crate::results::is_chosen;

pub fn run(args: &Args, limits: Limits) -> Result {
    if args.list {
        return list::print(args, limits);
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| Failure::io("start the checks", &error))?;
    let result = runtime.block_on(async {
        match &args.url {
            Some(url) => run_suite(server::Checks::new(url, args, limits)?, args).await,
            // The command has a process group of its own, which a signal to ours does not reach.
            None => {
                let mut signals = Signals::catch()?;
                tokio::select! {
                    result = run_suite(client::Checks::new(args, limits), args) => result,
                    () = signals.next() => Err(Failure::rejected("interrupted")),
                }
            }
        }
    });
    // A name lookup that has timed out still holds a thread.
    runtime.shutdown_background();
    result
}

async fn run_suite(mut suite: impl Suite, args: &Args) -> Result {
    let checks = suite.checks();
    let mut checklist = Checklist::open(args, checks.iter().map(|(id, _)| &**id))?;
    for (index, (id, rule)) in checks.into_iter().enumerate() {
        if is_chosen(&args.filter, &id) {
            checklist.add(id, rule, suite.run(index).await?);
        }
    }
    checklist.finish()
}
