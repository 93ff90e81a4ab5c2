//! The progress bar, and the count of bytes behind it.

use std::cell::{Cell, OnceCell};
use std::io::{self, IsTerminal};
use std::rc::Rc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A run that ends sooner than this shows no bar.
const DELAY: Duration = Duration::from_millis(300);

/// A handle on the progress of one input. The bar is wiped when the last handle goes.
#[derive(Clone)]
pub struct Progress(Rc<State>);

struct State {
    size: Option<u64>,
    read: Cell<u64>,
    due: Cell<Option<Instant>>,
    bar: OnceCell<ProgressBar>,
}

impl Progress {
    pub fn new(size: Option<u64>) -> Self {
        Self(Rc::new(State {
            size,
            read: Cell::new(0),
            due: Cell::new(None),
            bar: OnceCell::new(),
        }))
    }

    /// Allows a bar, if standard error is a terminal.
    pub fn show(&self) {
        self.0
            .due
            .set(io::stderr().is_terminal().then(|| Instant::now() + DELAY));
    }

    /// Call this once per read, not per event: it looks at the clock.
    pub fn advance(&self, bytes: usize) {
        let state = &*self.0;
        state.read.set(state.read.get() + bytes as u64);
        if state.due.get().is_some_and(|due| Instant::now() >= due) {
            state
                .bar
                .get_or_init(|| new_bar(state.size))
                .set_position(state.read.get());
        }
    }

    pub fn bytes_read(&self) -> u64 {
        self.0.read.get()
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn suspend(&self, print: impl FnOnce()) {
        match self.0.bar.get() {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    pub fn finish(&self) {
        self.0.due.set(None);
        if let Some(bar) = self.0.bar.get() {
            bar.finish_and_clear();
        }
    }
}

fn new_bar(size: Option<u64>) -> ProgressBar {
    let (bar, template) = match size {
        Some(size) => (
            ProgressBar::new(size),
            "{wide_bar:.cyan/dim} {decimal_bytes:>9} of {decimal_total_bytes}, {eta:>3} left",
        ),
        None => (
            ProgressBar::new_spinner(),
            "{spinner:.cyan} {decimal_bytes} read",
        ),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style.progress_chars("━╸─"))
        .with_finish(ProgressFinish::AndClear)
}
