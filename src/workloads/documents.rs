//! The JSON that events carry. It is built as text, which keeps the order of keys.

use super::dice::Dice;

/// An object's text, from names and values that are JSON already, evaluated in order.
macro_rules! object {
    ($($name:literal: $value:expr),* $(,)?) => {
        $crate::workloads::documents::braces(&[$(($name, $value.to_string())),*])
    };
}
pub(super) use object;

pub(super) fn braces(members: &[(&str, String)]) -> String {
    let members: Vec<_> = members
        .iter()
        .map(|(name, value)| format!("\"{name}\":{value}"))
        .collect();
    format!("{{{}}}", members.join(","))
}

pub(super) fn list(items: &[String]) -> String {
    format!("[{}]", items.join(","))
}

pub(super) fn quoted(text: impl Into<String>) -> String {
    serde_json::Value::String(text.into()).to_string()
}

/// Application state whose items take about `size` characters.
pub(super) fn state(dice: &mut Dice, size: f64) -> String {
    let mut items = Vec::new();
    let mut len = 0;
    while (len as f64) < size {
        let item = record(dice, 3);
        len += item.encode_utf16().count();
        items.push(item);
    }
    object! {
        "version": dice.between(1, 999),
        "filters": object! { "query": quoted(dice.words(3, 3)), "archived": false },
        "items": list(&items),
        "byYear": braces(&["2022", "2023", "2024", "2025"].map(|year| (year, dice.between(0, 999).to_string()))),
        "series": list(&dice.several(24, 24, |dice| (dice.between(0, 9999) as f64 / 10.0).to_string())),
    }
}

/// A database row, with up to `generations` levels of children.
pub(super) fn record(dice: &mut Dice, generations: usize) -> String {
    let mut members = vec![
        ("id", quoted(dice.uuid())),
        ("title", quoted(dice.words(2, 6))),
        ("status", quoted(dice.pick(&["open", "done", "blocked"]))),
        ("count", dice.between(0, 5000).to_string()),
        (
            "price",
            (dice.between(1, 99_999) as f64 / 100.0).to_string(),
        ),
        ("active", dice.chance(0.5).to_string()),
    ];
    if dice.chance(0.5) {
        members.push(("score", dice.fraction().to_string()));
    }
    if dice.chance(0.4) {
        let note = if dice.chance(0.3) {
            "null".into()
        } else {
            quoted(dice.prose(5, 50))
        };
        members.push(("note", note));
    }
    if dice.chance(0.6) {
        members.push(("tags", tags(dice, 0, 5)));
    }
    if dice.chance(0.5) {
        members.push(("owner", owner(dice)));
    }
    if generations > 0 && dice.chance(0.25) {
        let children = dice.several(1, 3, |dice| record(dice, generations - 1));
        members.push(("children", list(&children)));
    }
    braces(&members)
}

pub(super) fn tool_arguments(dice: &mut Dice) -> String {
    object! {
        "query": quoted(dice.words(2, 8)),
        "limit": dice.between(1, 50),
        "filters": object! { "status": quoted("open"), "tags": tags(dice, 2, 2) },
    }
}

pub(super) fn tool_result(dice: &mut Dice) -> String {
    if dice.chance(0.6) {
        list(&dice.several(1, 8, |dice| record(dice, 1)))
    } else {
        dice.prose(20, 400)
    }
}

pub(super) fn patch_operation(dice: &mut Dice) -> String {
    let (op, path, value) = match dice.between(0, 3) {
        0 => ("add", "/items/-", record(dice, 1)),
        1 => ("replace", "/version", dice.between(1, 999).to_string()),
        2 => ("replace", "/filters/query", quoted(dice.words(3, 3))),
        _ => ("replace", "/items/0/active", dice.chance(0.5).to_string()),
    };
    object! { "op": quoted(op), "path": quoted(path), "value": value }
}

/// A system prompt, then one or two questions about an attachment, each with its answer.
pub(super) fn conversation(dice: &mut Dice) -> String {
    let mut messages = vec![message(dice, "system", |dice| quoted(dice.prose(60, 60)))];
    for _ in 0..dice.between(1, 2) {
        let (kind, mime_type) = dice.pick(&[
            ("image", "image/png"),
            ("audio", "audio/wav"),
            ("document", "application/pdf"),
        ]);
        messages.push(message(dice, "user", |dice| {
            let question = object! { "type": quoted("text"), "text": quoted(dice.prose(20, 20)) };
            let len = (1e5 * 10f64.powf(dice.fraction())) as usize;
            let source = object! {
                "type": quoted("data"),
                "value": quoted(dice.base64(len)),
                "mimeType": quoted(mime_type),
            };
            list(&[question, object! { "type": quoted(kind), "source": source }])
        }));
        messages.push(message(dice, "assistant", |dice| {
            quoted(dice.prose(40, 200))
        }));
    }
    list(&messages)
}

fn message(dice: &mut Dice, role: &str, content: impl FnOnce(&mut Dice) -> String) -> String {
    object! { "id": quoted(dice.uuid()), "role": quoted(role), "content": content(dice) }
}

fn tags(dice: &mut Dice, low: usize, high: usize) -> String {
    list(&dice.several(low, high, |dice| quoted(dice.word())))
}

fn owner(dice: &mut Dice) -> String {
    object! {
        "name": quoted(dice.words(2, 2)),
        "email": quoted(format!("{}@example.com", dice.word())),
        "location": object! { "lat": degrees(dice, 90), "lon": degrees(dice, 180) },
    }
}

/// An angle within `limit` either way, to four decimals.
fn degrees(dice: &mut Dice, limit: usize) -> f64 {
    let steps = limit * 10_000;
    (dice.between(0, 2 * steps) as f64 - steps as f64) / 1e4
}
