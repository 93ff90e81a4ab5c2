//! What a check asks, and what it can find.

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
#[derive(Clone, Copy)]
pub struct Rule {
    pub text: &'static str,
    page: &'static str,
}

impl Rule {
    pub const fn sse(text: &'static str) -> Self {
        Self::on("basic/transports/http-sse", text)
    }

    pub const fn protobuf(text: &'static str) -> Self {
        Self::on("basic/transports/http-protobuf", text)
    }

    pub const fn processing(text: &'static str) -> Self {
        Self::on("basic/processing", text)
    }

    pub const fn on(page: &'static str, text: &'static str) -> Self {
        Self { text, page }
    }

    pub fn url(&self) -> String {
        format!("{SPECIFICATION}/{}", self.page)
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
}
