//! The result of one check.

use serde_json::Value;

/// What every report needs to know of a check that was run.
pub trait CheckResult {
    fn id(&self) -> &str;

    /// The group that reports put it in.
    fn area(&self) -> &str {
        self.id().split('/').next().unwrap_or_default()
    }

    /// The command's word for what happened, which a known failure may name.
    fn outcome(&self) -> &'static str;

    fn status(&self) -> &Status;

    /// Why it failed, in a few words.
    fn cause(&self) -> String;

    /// The whole explanation.
    fn lines(&self) -> Vec<String>;

    /// An object of the members that only this command's JSON has for a check.
    fn details(&self) -> Value;
}

/// What a check's outcome means for the run.
pub enum Status {
    Passed,
    Skipped,
    Failed,
    /// It failed, and the known failures give this reason.
    Known(String),
    /// The known failures say that it fails.
    UnexpectedPass,
    /// The known failures say that it fails, but it was skipped.
    UnexpectedSkip,
}

impl Status {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
            Self::Known(_) => "known-failure",
            Self::UnexpectedPass => "unexpected-pass",
            Self::UnexpectedSkip => "unexpected-skip",
        }
    }

    pub fn is_failure(&self) -> bool {
        matches!(
            self,
            Self::Failed | Self::UnexpectedPass | Self::UnexpectedSkip
        )
    }
}
