//! Each shape of typed state, each way on each binding.

use agui_wire::codec::{Format, Writer};
use agui_wire::{Diagnostics, Event, Json, Limits, Value};
use serde::{Deserialize, Serialize};

use super::server;
use super::shapes::{Typed, by_id, series, table, task};
use crate::inputs::{snapshot_of, to_vec};
use crate::row::{Rows, Sides, row};

/// The event as an application would derive it.
#[derive(Serialize, Deserialize, Clone)]
#[serde(bound = "T: Typed")]
pub struct Snapshot<T> {
    r#type: Tag,
    pub snapshot: T,
}

#[derive(Serialize, Deserialize, Clone)]
enum Tag {
    #[serde(rename = "STATE_SNAPSHOT")]
    StateSnapshot,
}

impl<T> Snapshot<T> {
    pub fn of(snapshot: T) -> Self {
        let r#type = Tag::StateSnapshot;
        Self { r#type, snapshot }
    }
}

/// The goals of writing a frame, and of the other ways.
const STRUCT: [f64; 2] = [1.0, 0.8];
/// Integer keys have to be sorted, as the official encoder sorts them.
const MAP: [f64; 2] = [0.5, 0.5];

pub fn add(rows: &mut Rows<'_>) {
    add_shape(rows, "two rows", STRUCT, 200, || table(2, 1));
    add_shape(rows, "1,000 rows", STRUCT, 1, || table(1_000, 1));
    add_shape(rows, "1,536 `f32`", STRUCT, 4, || {
        series(1_536, |it| it as f32)
    });
    add_shape(rows, "1,536 `f64`", STRUCT, 4, || series(1_536, |it| it));
    add_shape(rows, "`HashMap` of 20 counts", MAP, 100, || {
        by_id(20, |it| it)
    });
    add_shape(rows, "`HashMap` of 5,000 counts", MAP, 1, || {
        by_id(5_000, |it| it)
    });
    add_shape(rows, "`HashMap` of 500 rows", MAP, 1, || by_id(500, task));
    add_text(rows, "1,000 rows with 64-bit ids", STRUCT[1], 1, || {
        table(1_000, 1 << 60)
    });
}

fn add_shape<T: Typed>(
    rows: &mut Rows<'_>,
    name: &str,
    [writing, other]: [f64; 2],
    copies: usize,
    make: fn() -> T,
) {
    let call = format!("Struct to a frame, {name}");
    rows.add(call, "`serde_json::to_vec`", Some(writing), || {
        assert!(from_frame::<T>(&to_frame(&make())) == make());
        let theirs = vec![Snapshot::of(make()); copies];
        row((vec![make(); copies], to_frame), (theirs, to_vec))
    });
    let call = format!("Frame to a struct, {name}");
    rows.add(call, "`serde_json::from_str`", Some(other), || {
        reading(make(), copies, to_frame(&make()), |it| from_frame(it))
    });
    add_text(rows, name, other, copies, make);
}

fn add_text<T: Typed>(rows: &mut Rows<'_>, name: &str, goal: f64, copies: usize, make: fn() -> T) {
    let call = format!("Struct to SSE, {name}");
    rows.add(call, "`serde_json::to_writer`", Some(goal), || {
        let mut writer = Writer::new(Format::Sse, Limits::DEFAULT);
        let mut write = move |state: &T, check: bool| {
            let event = Event::state_snapshot(Value::from_serde(state).unwrap());
            writer.clear();
            writer.write(&event, &mut Diagnostics::new()).unwrap();
            assert!(!check || from_sse::<T>(writer.as_bytes()) == *state);
        };
        write(&make(), true);
        let ours = (vec![make(); copies], move |state: &T| write(state, false));
        row(ours, (vec![Snapshot::of(make()); copies], to_sse()))
    });
    let call = format!("`Run::state` on SSE, {name}");
    rows.add(call, "`serde_json::to_writer`", Some(1.0), || {
        server::snapshots(make(), copies)
    });
    let call = format!("JSON to a struct, {name}");
    rows.add(call, "`serde_json::from_str`", Some(goal), || {
        reading(
            make(),
            copies,
            text_of(make()),
            |text| match Event::from_json(text).unwrap() {
                Event::StateSnapshot(event) => event.snapshot.to_serde().unwrap(),
                other => panic!("{} is no snapshot", other.tag()),
            },
        )
    });
    let call = format!("`state().to_serde`, {name}");
    rows.add(call, "`&serde_json::Value`", Some(0.8), || {
        let text = serde_json::to_string(&make()).unwrap();
        let tree = Json::from(&text.parse::<Value<'_>>().unwrap());
        let value: serde_json::Value = text.parse().unwrap();
        let ours = |tree: &Json| tree.to_serde::<T>().unwrap();
        let theirs = |value: &serde_json::Value| T::deserialize(value).unwrap();
        assert!(ours(&tree) == make() && theirs(&value) == make());
        row((vec![tree; copies], ours), (vec![value; copies], theirs))
    });
}

fn reading<'a, T: Typed, I: Clone + 'a>(
    state: T,
    copies: usize,
    input: I,
    read: impl Fn(&I) -> T + 'a,
) -> Sides<'a> {
    let theirs = |text: &String| serde_json::from_str::<Snapshot<T>>(text).unwrap();
    let text = text_of(state.clone());
    assert!(read(&input) == state && theirs(&text).snapshot == state);
    row((vec![input; copies], read), (vec![text; copies], theirs))
}

fn text_of<T: Typed>(state: T) -> String {
    serde_json::to_string(&Snapshot::of(state)).unwrap()
}

fn to_frame<T: Typed>(state: &T) -> Vec<u8> {
    let mut frame = Vec::new();
    let event = Event::state_snapshot(Value::from_serde(state).unwrap());
    event.encode_frame(&mut frame).unwrap();
    frame
}

fn from_frame<T: Typed>(frame: &[u8]) -> T {
    snapshot_of(&frame[4..]).to_serde().unwrap()
}

/// Writes into one buffer, as a server does.
pub fn to_sse<T: Typed>() -> impl FnMut(&Snapshot<T>) -> usize {
    let mut out = Vec::new();
    move |event| {
        out.clear();
        out.extend_from_slice(b"data: ");
        serde_json::to_writer(&mut out, event).unwrap();
        out.extend_from_slice(b"\n\n");
        std::hint::black_box(&out).len()
    }
}

pub fn from_sse<T: Typed>(sse: &[u8]) -> T {
    let event = serde_json::from_slice::<Snapshot<T>>(sse.strip_prefix(b"data: ").unwrap());
    event.unwrap().snapshot
}
