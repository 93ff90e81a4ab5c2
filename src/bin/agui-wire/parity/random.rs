//! Valid events drawn from the schema's tables, with values at the edges of the wire format.

use agui_wire::Json;
use agui_wire::schema::{Record, Shape, shapes};
use agui_wire::value::{Number, Object};
use fastrand::Rng;

use super::samples::forms;

const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;
const OPEN_DEPTH: usize = 4;

const PIECES: [&str; 16] = [
    "a",
    "word",
    " ",
    "\n",
    "\"",
    "\\",
    "\0",
    "\u{7f}",
    "é",
    "\u{7ff}",
    "潮",
    "\u{2028}",
    "\u{feff}",
    "\u{ffff}",
    "🌊",
    "\u{10ffff}",
];
/// The empty key is left to the corpus, as Google's runtimes write it in other bytes.
const KEYS: [&str; 14] = [
    "a",
    "b",
    "z",
    "Key",
    "snake_case",
    "type",
    "é",
    "0",
    "2",
    "10",
    "01",
    "-1",
    "4294967294",
    "4294967295",
];
const STEPS: [&str; 6] = ["/a", "/0", "/-", "/", "/~0~1", "/é"];
const NUMBERS: [f64; 8] = [0.0, 1.0, -1.0, 0.1, 1e21, 5e-324, f64::MAX, 4_294_967_296.0];

/// The same seed gives the same events.
pub fn events(seed: u64) -> impl Iterator<Item = Json> {
    let mut dice = Dice(Rng::with_seed(seed));
    std::iter::repeat_with(move || dice.of(Shape::Union(&shapes::EVENT)))
}

struct Dice(Rng);

impl Dice {
    fn of(&mut self, shape: Shape) -> Json {
        match shape {
            Shape::Text => self.text().into(),
            Shape::Pointer => self.several(0, |dice| dice.pick(&STEPS)).concat().into(),
            Shape::Bool => self.0.bool().into(),
            Shape::Integer { signed } => self.integer(signed).into(),
            Shape::Any { nullable } => match self.open(OPEN_DEPTH) {
                Json::Null if !nullable => false.into(),
                value => value,
            },
            Shape::Object => self.object(OPEN_DEPTH),
            Shape::Const(word) => word.into(),
            Shape::Enum(words) => self.pick(words).into(),
            Shape::Record(record) => self.record(record),
            Shape::Union(union) => {
                let (_, record) = self.pick(union.variants);
                self.record(record)
            }
            Shape::List { item, non_empty } => {
                self.several(non_empty.into(), |dice| dice.of(*item)).into()
            }
            Shape::Content(_) if self.0.bool() => self.text().into(),
            Shape::Content(part) => self.several(0, |dice| dice.of(*part)).into(),
        }
    }

    fn record(&mut self, record: &Record) -> Json {
        let mut members = Vec::new();
        for member in record.members {
            if member.required || self.0.bool() {
                let value = match forms(record, member) {
                    Some(forms) => self.pick(forms).into(),
                    None => self.of(member.shape),
                };
                members.push((member.name, value));
            }
        }
        self.0.shuffle(&mut members);
        Object::from_iter(members).into()
    }

    fn open(&mut self, depth: usize) -> Json {
        let number = |value| Number::from_f64(value).map_or(Json::Null, Json::from);
        match self.0.u8(..if depth == 0 { 6 } else { 9 }) {
            0 => Json::Null,
            1 => self.0.bool().into(),
            2 => self.integer(true).into(),
            3 => number(self.pick(&NUMBERS)),
            4 => number(f64::from_bits(self.0.u64(..))),
            5 => self.text().into(),
            6 => self.several(0, |dice| dice.open(depth - 1)).into(),
            _ => self.object(depth),
        }
    }

    fn object(&mut self, depth: usize) -> Json {
        let members = self.several(0, |dice| (dice.pick(&KEYS), dice.open(depth - 1)));
        Object::from_iter(members).into()
    }

    fn text(&mut self) -> String {
        match self.0.u8(..32) {
            // Around the size at which a length takes a second byte.
            0 => "x".repeat(self.0.usize(110..135)),
            _ => self.several(0, |dice| dice.pick(&PIECES)).concat(),
        }
    }

    /// Every number of bits is as likely as any other.
    fn integer(&mut self, signed: bool) -> i64 {
        let size = self.0.i64(0..=MAX_SAFE_INTEGER) >> self.0.u32(..56);
        if signed && self.0.bool() { -size } else { size }
    }

    fn several<T>(&mut self, least: u8, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.0.u8(least..4)).map(|_| make(self)).collect()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.u32(..choices.len() as u32) as usize]
    }
}
