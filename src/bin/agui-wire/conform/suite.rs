//! What a check asks, and what it can find.

use std::fmt;

use serde_json::{Value, json};

use crate::failure::Result;

const SPECIFICATION: &str = "https://docs.ag-ui.com/spec/1.0";

/// The checks for one side of HTTP.
pub trait Suite {
    /// The id and the rule of each check, in the order in which to run them.
    fn checks(&self) -> Vec<(String, Rule)>;

    /// Runs the check at `index` in that list. An error means that no check can be run.
    async fn run(&mut self, index: usize) -> Result<Finding>;
}

/// What the specification asks, in our words, and its page.
///
/// The text says MUST or SHOULD only where that page does.
#[derive(Clone, Copy)]
pub struct Rule {
    /// Our names for the rules that it sums up, such as `RUN-1`. Advice of our own has none.
    pub names: &'static [&'static str],
    page: &'static str,
    pub text: &'static str,
}

/// Declares each rule as `CONSTANT [names] PAGE sentence;`.
macro_rules! rules {
    ($($rule:ident [$($name:literal)*] $page:ident $text:literal;)*) => {$(
        pub const $rule: $crate::conform::suite::Rule =
            $crate::conform::suite::Rule::new(&[$($name),*], $crate::conform::pages::$page, $text);
    )*};
}
pub(super) use rules;

impl Rule {
    /// `page` is a path under the specification's URL, such as `events/lifecycle`.
    pub const fn new(
        names: &'static [&'static str],
        page: &'static str,
        text: &'static str,
    ) -> Self {
        Self { names, page, text }
    }

    pub fn url(&self) -> String {
        format!("{SPECIFICATION}/{}", self.page)
    }

    /// The members that describe it in a JSON report.
    pub fn json(&self) -> Value {
        json!({"ruleNames": self.names, "rule": self.text, "specification": self.url()})
    }
}

/// As in "RUN-1: A stream MUST begin …".
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.names {
            [] => f.write_str(self.text),
            names => write!(f, "{}: {}", names.join(", "), self.text),
        }
    }
}

pub enum Finding {
    Passed,
    /// Advice was not followed, which fails nothing.
    Warned(String),
    Failed(String),
    Skipped(String),
    /// It applies, but the other side was in no state for it. No known failure excuses that.
    NotTried(String),
    /// A finding about this rule, of the several that the check covers.
    Citing(Rule, Box<Finding>),
}

impl Finding {
    pub fn citing(self, rule: Rule) -> Self {
        Self::Citing(rule, self.into())
    }
}
