//! Names the mistake with encodings by which a server has changed text that it sends back.

use agui_wire::Excerpt;

/// Completes "it has …", and names the mistake that would turn the id that was `sent` into that.
pub fn other_id(member: &str, found: &str, sent: &str) -> String {
    let mistake = garbling(found, sent).map_or(String::new(), |it| format!("; {it}"));
    let [found, sent] = [found, sent].map(Excerpt::new);
    format!("the `{member}` {found}, not the input's {sent}{mistake}")
}

/// The mistake with encodings that has left `sent` garbled somewhere in `found`.
pub fn garbling(found: &str, sent: &str) -> Option<&'static str> {
    let (start, character) = sent.char_indices().find(|(_, it)| !it.is_ascii())?;
    let rest = found.split_once(&sent[..start])?.1;
    let as_latin_1: String = character.to_string().bytes().map(char::from).collect();
    if rest.starts_with(&as_latin_1) {
        Some("the request was read as Latin-1, and it is UTF-8")
    } else if rest.starts_with(['?', '\u{fffd}']) {
        Some("what is not ASCII was replaced, though both directions are UTF-8")
    } else if found.len() <= 2 * sent.len() && rest.contains('\u{fffd}') {
        Some("a character was broken, as when each piece of the body is decoded alone")
    } else {
        None
    }
}
