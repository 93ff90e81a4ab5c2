//! Chooses the tasks to time.

use clap::ValueEnum;

use super::sample::Sample;
use super::timing::checking_operation;
use crate::adapter::{Adapter, Implementation, Operation, Reply, Task, rejection};
use crate::failure::{Failure, Result};

const CONVERSIONS: [Task; 2] = [Task::Encode, Task::Decode];

/// The tasks in the order of the report, which leads with those on objects.
pub fn choose(named: &[Task], adapter: Option<&mut Adapter>, sample: &Sample) -> Result<Vec<Task>> {
    let mut tasks = Task::value_variants().to_vec();
    tasks.retain(|task| named.is_empty() || named.contains(task));
    let Some(adapter) = adapter else {
        tasks.retain(|task| !named.is_empty() || CONVERSIONS.contains(task));
        return Ok(tasks);
    };
    let can_check = |adapter: &Adapter, task| checking_operation(adapter, task).is_some();
    let has_clock = adapter.supports(Operation::Time);
    if has_clock && named.is_empty() {
        let converts = CONVERSIONS.iter().any(|&task| can_check(adapter, task));
        // `hello` lists operations, and not tasks, so the others are found by trying them. An
        // adapter that does not refuse an unknown task would time one task under another's name.
        let refuses_unknown = lacks(adapter, Task::Unknown, sample)?;
        for task in std::mem::take(&mut tasks) {
            let is_chosen = match task {
                Task::Encode | Task::Decode => converts,
                Task::Reencode => !converts && can_check(adapter, task),
                _ if task.is_on_objects() && !refuses_unknown => false,
                _ => can_check(adapter, task) && !lacks(adapter, task, sample)?,
            };
            tasks.extend(is_chosen.then_some(task));
        }
    }
    match has_clock && tasks.iter().any(|&task| can_check(adapter, task)) {
        true => Ok(tasks),
        false => Err(Failure::rejected(
            "to be timed, an adapter declares `time` and one of `roundtrip`, `encode`, `decode` and `reencode`, \
             and times a task that this operation checks (that of `--task`, if given)",
        )),
    }
}

fn lacks(adapter: &mut Adapter, task: Task, sample: &Sample) -> Result<bool> {
    match adapter.ask(&sample.request(task, 1, 1)) {
        Reply::TimedOut(why) => Err(rejection(format_args!(
            "the adapter must time `{}` or answer `unsupported`, but given one event: {why}",
            task.name()
        ))),
        reply => Ok(matches!(reply, Reply::Unsupported(_))),
    }
}
