//! A row is one of our calls, and what an application would call in its place.

use std::hint::black_box;

use crate::kit::Pass;

pub struct Row<'a> {
    pub call: String,
    pub against: &'static str,
    /// How many times as fast as its rival the call should be.
    pub goal: Option<f64>,
    pub sides: Sides<'a>,
}

/// The timed work of a row. [`row`] makes it for calls that keep no state.
pub struct Sides<'a> {
    /// How many events or requests one pass handles.
    pub items: usize,
    pub ours: Pass<'a>,
    pub theirs: Pass<'a>,
}

/// The rows that were asked for.
pub struct Rows<'a> {
    words: Vec<String>,
    area: &'static str,
    rows: Vec<Row<'a>>,
}

impl<'a> Rows<'a> {
    pub fn matching(words: Vec<String>) -> Self {
        Self {
            words,
            area: "",
            rows: Vec::new(),
        }
    }

    pub fn in_area(&mut self, area: &'static str) -> &mut Self {
        self.area = area;
        self
    }

    /// `prepare` makes the inputs and checks what both sides give for them. It runs only if the
    /// row was asked for.
    pub fn add(
        &mut self,
        call: impl Into<String>,
        against: &'static str,
        goal: Option<f64>,
        prepare: impl FnOnce() -> Sides<'a>,
    ) {
        let call = call.into();
        let matches = |word: &String| word == self.area || call.contains(word);
        if self.words.iter().all(matches) {
            self.rows.push(Row {
                call,
                against,
                goal,
                sides: prepare(),
            });
        }
    }

    pub fn into_vec(self) -> Vec<Row<'a>> {
        self.rows
    }
}

/// Each side has its items, and a call whose result is dropped within the time.
pub fn row<'a, A: 'a, B: 'a, X, Y>(
    ours: (Vec<A>, impl FnMut(&A) -> X + 'a),
    theirs: (Vec<B>, impl FnMut(&B) -> Y + 'a),
) -> Sides<'a> {
    Sides {
        items: ours.0.len(),
        ours: pass(ours),
        theirs: pass(theirs),
    }
}

pub fn pass<'a, T: 'a, R>((items, mut call): (Vec<T>, impl FnMut(&T) -> R + 'a)) -> Pass<'a> {
    Box::new(move || {
        for item in &items {
            black_box(&call(black_box(item)));
        }
    })
}
