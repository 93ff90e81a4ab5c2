//! Typed state in the shapes that applications give it.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub trait Typed: Serialize + DeserializeOwned + Default + Clone + PartialEq + 'static {}
impl<T: Serialize + DeserializeOwned + Default + Clone + PartialEq + 'static> Typed for T {}

#[derive(Serialize, Deserialize, Default, Clone, PartialEq)]
pub struct Table {
    pub title: String,
    pub rows: Vec<Task>,
}

#[derive(Serialize, Deserialize, Default, Clone, PartialEq)]
pub struct Task {
    id: u64,
    title: String,
    pub done: bool,
    price: f64,
    tags: Vec<String>,
    assignee: Option<String>,
}

#[derive(Serialize, Deserialize, Default, Clone, PartialEq)]
pub struct Series<F> {
    name: String,
    pub values: Vec<F>,
}

/// Its order is as arbitrary as that of any `HashMap`, but the same in each run.
pub type ById<T> = HashMap<u32, T, BuildHasherDefault<DefaultHasher>>;

pub fn table(rows: u64, first_id: u64) -> Table {
    Table {
        title: "This week".into(),
        rows: (0..rows).map(|index| task(first_id + index)).collect(),
    }
}

pub fn task(id: u64) -> Task {
    Task {
        id,
        title: words(id, 2 + noise(id) % 6),
        done: noise(id + 1).is_multiple_of(3),
        price: (noise(id + 2) % 50_000) as f64 / 100.0,
        tags: (0..noise(id + 3) % 3).map(|it| words(id + it, 1)).collect(),
        assignee: noise(id + 4).is_multiple_of(2).then(|| words(id + 4, 2)),
    }
}

/// Fractions with all their digits, as in an embedding.
pub fn series<F>(len: u64, convert: fn(f64) -> F) -> Series<F> {
    let fraction = |index| (noise(index) >> 11) as f64 / (1_u64 << 53) as f64 - 0.5;
    Series {
        name: "embedding".into(),
        values: (0..len).map(fraction).map(convert).collect(),
    }
}

pub fn by_id<T>(len: u64, value: fn(u64) -> T) -> ById<T> {
    let entry = |index| ((noise(index) % 10_000_000) as u32, value(index));
    (0..len).map(entry).collect()
}

pub fn words(seed: u64, count: u64) -> String {
    const WORDS: [&str; 12] = [
        "the",
        "ferry",
        "leaves",
        "at",
        "nine",
        "harbour",
        "ticket",
        "and",
        "timetable",
        "of",
        "island",
        "weather",
    ];
    let word = |index| WORDS[noise(noise(seed) ^ index) as usize % WORDS.len()];
    Vec::from_iter((0..count).map(word)).join(" ")
}

/// Bits that look random, and depend only on `seed`.
pub fn noise(seed: u64) -> u64 {
    let mixed = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
    mixed ^ mixed >> 32
}
