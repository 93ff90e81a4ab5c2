//! Reading JSON in the forms that real producers write.

use std::hint::black_box;

use agui_wire::codec::{Format, Reader};
use agui_wire::event::Message;
use agui_wire::pipeline::{Pipeline, accept_input};
use agui_wire::{Diagnostics, Error, Event, Limits};

use crate::inputs::from_str;
use crate::producers::{FlatEvent, FlatMessage, Form, Request, run_of};
use crate::row::{Rows, Sides, row};

const DERIVED: &str = "a derived struct";
const TOKENS: usize = 2000;

pub fn add(rows: &mut Rows<'_>) {
    use Form::*;
    for form in [Tidy, Nulls, Unknown, Sorted, Escapes] {
        let call = format!("`Reader` and `Pipeline`, tokens, {}", form.name());
        rows.add(call, DERIVED, Some(1.5), || {
            stream(form, &form.tokens(TOKENS), in_place)
        });
    }
    for form in [Nulls, Unknown] {
        let call = format!("`Reader` and `Pipeline::push`, tokens, {}", form.name());
        rows.add(call, DERIVED, Some(1.5), || {
            stream(form, &form.tokens(TOKENS), by_value)
        });
    }
    for form in [Nulls, Unknown, Sorted, TypeLast] {
        let call = format!("`Reader` and `Pipeline`, 200 messages, {}", form.name());
        rows.add(call, DERIVED, Some(1.0), || {
            stream(form, &vec![form.snapshot(200); 4], in_place)
        });
    }
    for messages in [3, 200] {
        for (form, state, name) in [
            (Tidy, "null", "`state: null`"),
            (Unknown, "{}", Unknown.name()),
            (Nulls, "null", Nulls.name()),
        ] {
            let call = format!("`accept_input`, {messages} messages, {name}");
            rows.add(call, DERIVED, Some(1.0), || {
                request(form.request(messages, state), 600 / messages)
            });
        }
    }
    for form in [Sorted, TypeLast, Escapes] {
        let call = format!("`from_json`, tokens, {}", form.name());
        rows.add(call, DERIVED, Some(1.0), || alone(form.tokens(TOKENS)));
        let call = format!("`from_json`, 200 messages, {}", form.name());
        rows.add(call, DERIVED, Some(1.0), || {
            alone(vec![form.snapshot(200); 4])
        });
    }
}

/// Reads the events that are ready, and adds up the length of their text.
type Drain = fn(&mut Reader, &mut Pipeline, &mut Diagnostics, &mut usize) -> Result<(), Error>;

fn in_place(
    reader: &mut Reader,
    pipeline: &mut Pipeline,
    diagnostics: &mut Diagnostics,
    len: &mut usize,
) -> Result<(), Error> {
    reader.for_each(diagnostics, |item, diagnostics| {
        pipeline.push_in_place(item, diagnostics, |event, _| {
            *len += text_len(black_box(event));
            Ok(())
        })
    })
}

fn by_value(
    reader: &mut Reader,
    pipeline: &mut Pipeline,
    diagnostics: &mut Diagnostics,
    len: &mut usize,
) -> Result<(), Error> {
    while let Some(item) = reader.read(diagnostics)? {
        pipeline.push(item, diagnostics, |event, _| {
            *len += text_len(black_box(&event));
            Ok(())
        })?;
    }
    Ok(())
}

/// Both sides start from the bytes of a response. Only ours checks the schema and the order.
fn stream<'a>(form: Form, events: &[String], drain: Drain) -> Sides<'a> {
    let ours = move |sse: &Vec<u8>| {
        let (mut reader, diagnostics) = (
            Reader::new(Format::Sse, Limits::DEFAULT),
            &mut Diagnostics::new(),
        );
        // A strict consumer rejects most nulls.
        let mut pipeline = match form {
            Form::Nulls => Pipeline::new(Limits::DEFAULT).with_repairs(),
            _ => Pipeline::new(Limits::DEFAULT),
        };
        let mut len = 0;
        for piece in sse.chunks(16 << 10) {
            reader.push(piece);
            drain(&mut reader, &mut pipeline, diagnostics, &mut len).unwrap();
        }
        pipeline.finish(diagnostics, |_, _| Ok(())).unwrap();
        len
    };
    let theirs = |sse: &Vec<u8>| -> usize {
        let lines = str::from_utf8(sse).unwrap().lines();
        let data = lines.filter_map(|line| line.strip_prefix("data: "));
        data.map(|text| flat_text_len(&from_str(&text))).sum()
    };
    let sse = run_of(events).into_bytes();
    assert_eq!(ours(&sse), theirs(&sse));
    Sides {
        items: events.len(),
        ..row((vec![sse.clone()], ours), (vec![sse], theirs))
    }
}

fn request<'a>(text: String, copies: usize) -> Sides<'a> {
    let ours =
        |body: &Vec<u8>| accept_input(body, &Limits::DEFAULT, &mut Diagnostics::new()).unwrap();
    let theirs = |body: &Vec<u8>| serde_json::from_slice::<Request>(body).unwrap();
    let bodies = vec![text.into_bytes(); copies];
    assert_eq!(
        content_len(&ours(&bodies[0]).messages),
        flat_content_len(&theirs(&bodies[0]).messages)
    );
    row((bodies.clone(), ours), (bodies, theirs))
}

fn alone<'a>(events: Vec<String>) -> Sides<'a> {
    let ours = |text: &String| text_len(black_box(&Event::from_json(text).unwrap()));
    let theirs = |text: &String| flat_text_len(black_box(&from_str(&&**text)));
    assert!(events.iter().map(ours).eq(events.iter().map(theirs)));
    row((events.clone(), ours), (events, theirs))
}

/// How much text an event has, by which the two sides are compared.
fn text_len(event: &Event<'_>) -> usize {
    match event {
        Event::TextMessageContent(token) => token.delta.len(),
        Event::MessagesSnapshot(snapshot) => content_len(&snapshot.messages),
        _ => 0,
    }
}

fn content_len(messages: &[Message<'_>]) -> usize {
    let texts = messages.iter().filter_map(|message| match message {
        Message::User(it) => it.content.as_text(),
        Message::Tool(it) => it.content.as_text(),
        Message::Assistant(it) => it.content.as_deref(),
        _ => None,
    });
    texts.map(str::len).sum()
}

fn flat_text_len(event: &FlatEvent) -> usize {
    event.delta.as_ref().map_or(0, String::len)
        + event.messages.as_deref().map_or(0, flat_content_len)
}

fn flat_content_len(messages: &[FlatMessage]) -> usize {
    messages
        .iter()
        .flat_map(|it| &it.content)
        .map(String::len)
        .sum()
}
