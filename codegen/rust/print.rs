//! Prints tokens with a line for each statement, field and arm, so that the compiler's messages can
//! point into generated code. A real formatter would add a tenth to every user's first build.

use std::fmt::Write;

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

/// The text of a source file.
pub fn print(tokens: TokenStream) -> String {
    let mut text = String::new();
    write(&mut text, tokens, 0, true);
    text
}

/// A list in braces `has_lines`, and one in other brackets stays on its line.
fn write(text: &mut String, tokens: TokenStream, depth: usize, has_lines: bool) {
    let (mut gap, mut is_attribute) = (if has_lines { "\n" } else { "" }, false);
    for token in tokens {
        let mark = match &token {
            TokenTree::Punct(punct) => Some(punct.as_char()),
            _ => None,
        };
        let is_separator = matches!(mark, Some(',' | ';'));
        match gap {
            _ if is_separator => {}
            "\n" => start_line(text, depth),
            gap => text.push_str(gap),
        }
        let mut ends_line = is_separator || is_attribute;
        match &token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                text.push('{');
                write(text, group.stream(), depth + 1, true);
                start_line(text, depth);
                text.push('}');
                ends_line = true;
            }
            TokenTree::Group(group) => {
                let is_square = group.delimiter() == Delimiter::Bracket;
                text.push(if is_square { '[' } else { '(' });
                write(text, group.stream(), depth, false);
                text.push(if is_square { ']' } else { ')' });
            }
            word => _ = write!(text, "{word}"),
        }
        is_attribute = mark == Some('#');
        gap = match token {
            TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint || is_attribute => "",
            _ if ends_line && has_lines => "\n",
            _ => " ",
        };
    }
}

fn start_line(text: &mut String, depth: usize) {
    text.push('\n');
    text.push_str(&"    ".repeat(depth));
}
