//! Makes a failing event small.

use std::time::{Duration, Instant};

use agui_wire::Json;

/// An adapter that hangs or is slow to start makes each attempt costly.
const PATIENCE: Duration = Duration::from_secs(15);

/// The smallest event found for which `fails` still holds. It has to reject invalid events.
pub fn shrink(mut event: Json, mut fails: impl FnMut(&Json) -> bool) -> Json {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let size = event.to_string().len();
        let smaller = simpler(&event)
            .take_while(|_| Instant::now() < deadline)
            .find(|other| other.to_string().len() < size && fails(other));
        match smaller {
            Some(smaller) => event = smaller,
            None => return event,
        }
    }
}

/// Variations with one thing removed or simplified, the boldest first.
fn simpler(json: &Json) -> Box<dyn Iterator<Item = Json> + '_> {
    match json {
        Json::Object(object) => {
            let change = move |key: &str, value: Option<Json>| {
                let mut object = object.clone();
                match value {
                    Some(value) => object.insert(key, value),
                    None => object.remove(key),
                };
                Json::Object(object)
            };
            let without = object.iter().map(move |(key, _)| change(key, None));
            let lifted = object.iter().map(|(_, value)| value.clone());
            let within = object.iter().flat_map(move |(key, value)| {
                simpler(value).map(move |value| change(key, Some(value)))
            });
            Box::new(without.chain(lifted).chain(within).chain([0.into()]))
        }
        Json::Array(array) => {
            let change = move |index: usize, value: Option<Json>| {
                let mut array = array.clone();
                match value {
                    Some(value) => array[index] = value,
                    None => drop(array.remove(index)),
                }
                Json::Array(array)
            };
            let without = (0..array.len()).map(move |index| change(index, None));
            let within = array.iter().enumerate().flat_map(move |(index, value)| {
                simpler(value).map(move |value| change(index, Some(value)))
            });
            let lifted = array.iter().cloned();
            Box::new(without.chain(lifted).chain(within).chain([0.into()]))
        }
        Json::String(text) => {
            let characters: Vec<char> = text.chars().collect();
            let (all, half) = (characters.len(), characters.len() / 2);
            let kept = [
                0..0,
                0..half,
                half..all,
                all.min(1)..all,
                0..all.saturating_sub(1),
            ];
            let kept = kept.map(|range| String::from_iter(&characters[range]).into());
            Box::new(kept.into_iter().chain(["a".into(), 0.into()]))
        }
        Json::Number(number) => {
            let tenth = number.as_i64().map(|whole| (whole / 10).into());
            Box::new([0.into(), 1.into(), (-1).into()].into_iter().chain(tenth))
        }
        Json::Null | Json::Bool(_) => Box::new([0.into()].into_iter()),
    }
}
