use super::http::Head;

/// What was taken off the content.
#[derive(Default)]
pub struct Wrappers {
    pub gzip: bool,
    /// A byte-order mark or UTF-16: something treated the content as text.
    pub text: bool,
    pub http: Option<Head>,
    /// The lines before the content, which count towards its line numbers.
    pub lines: u64,
    /// Whether white space preceded the content on its first line.
    pub indented: bool,
}
