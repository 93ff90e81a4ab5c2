//! The application's own serde types, to and from open values. serde_json is the oracle.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::net::Ipv4Addr;
use std::time::Duration;

use agui_wire::schema::Shape;
use agui_wire::{ErrorKind, Json, Limit, Map, Value};
use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::support::generate::{seeded, text_of};

#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Step {
    Rest,
    Wait(),
    Walk(u8),
    Ride(String, bool),
    Fly { from: String, hours: Option<u8> },
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Tagged {
    Note { text: String, weight: f64 },
    Gap,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
#[serde(untagged)]
enum Either {
    Count(u32),
    Names(Vec<String>),
}

#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord, Debug)]
struct Id(i16);

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Unit;

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Plan {
    a_name_of_more_than_sixteen_bytes: (char, Unit, ()),
    #[serde(rename = "7")]
    seventh: Id,
    #[serde(rename = "")]
    unnamed: Option<Either>,
    #[serde(flatten)]
    others: BTreeMap<String, serde_json::Value>,
}

/// A map with whatever keys it is given, in that order.
struct Pairs<K, V>(Vec<(K, V)>);

impl<K: Serialize, V: Serialize> Serialize for Pairs<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

#[track_caller]
fn assert_written_as_its_json<T: Serialize>(value: &T) -> Value<'static> {
    let expected: Value = serde_json::to_string(value).unwrap().parse().unwrap();
    assert_eq!(Value::from_serde(value).unwrap(), expected);
    assert_eq!(
        Value::try_from(Json::from_serde(value).unwrap()).unwrap(),
        expected
    );
    expected
}

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    let written = assert_written_as_its_json(&value);
    assert_eq!(Json::from(&written).to_serde().as_ref(), Ok(&value));
    assert_eq!(written.to_serde(), Ok(value));
}

#[track_caller]
fn path_of_fault<T: DeserializeOwned + Debug>(text: &str) -> String {
    let error = text.parse::<Value>().unwrap().to_serde::<T>().unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Conversion { .. }));
    assert!(text.parse::<Json>().unwrap().to_serde::<T>().is_err());
    error.path().to_owned()
}

#[test]
fn every_kind_of_type_goes_there_and_back() {
    let from = "語".repeat(60);
    assert_round_trip(vec![
        Step::Rest,
        Step::Wait(),
        Step::Walk(3),
        Step::Ride("\n\"".into(), true),
        Step::Fly { from, hours: None },
    ]);
    let (text, weight) = (String::new(), 2.0);
    assert_round_trip([Tagged::Note { text, weight }, Tagged::Gap]);
    assert_round_trip([Either::Count(1), Either::Names(vec!["a".into()])]);
    assert_round_trip(Plan {
        a_name_of_more_than_sixteen_bytes: ('😀', Unit, ()),
        seventh: Id(-7),
        unnamed: Some(Either::Count(0)),
        others: [("3".into(), serde_json::json!([1.5, {}]))].into(),
    });
    assert_round_trip((
        i8::MIN,
        u32::MAX,
        -(1_i128 << 53),
        1_u128 << 53,
        -0.0,
        1e300,
    ));
    assert_round_trip((Duration::from_millis(1500), Ipv4Addr::LOCALHOST, 1..3));
    assert_round_trip(std::ffi::CString::from(c"bytes"));
}

#[test]
fn an_f32_keeps_its_decimal() {
    assert_round_trip([0.1_f32, 16_777_216.0, 1e-30, f32::MAX]);
    assert_eq!(Value::from_serde(&0.1_f32).unwrap().to_string(), "0.1");
    assert_eq!(Value::from_serde(&[f32::NAN]).unwrap_err().path(), "/0");
}

#[test]
fn an_f32_is_not_rounded_twice() {
    // The double of this decimal is just halfway between two `f32`.
    assert_round_trip([7.038531e-26_f32, -7.038531e-26]);
    for text in [
        "16777217",
        "1.0000000596046448",
        "9007199791611905",
        "1e-46",
        "3.4028235e38",
    ] {
        let expected = serde_json::from_str::<f32>(text).unwrap();
        assert_eq!(
            text.parse::<Value>().unwrap().to_serde(),
            Ok(expected),
            "{text}"
        );
        assert_eq!(
            text.parse::<Json>().unwrap().to_serde(),
            Ok(expected),
            "{text}"
        );
    }
}

#[test]
fn a_visitor_that_takes_only_bytes_gets_those_of_a_string_or_a_key() {
    #[derive(PartialEq, Eq, PartialOrd, Ord, Debug)]
    struct Bytes(Vec<u8>);
    impl serde::de::Visitor<'_> for Bytes {
        type Value = Self;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("bytes")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
            Ok(Self(bytes.into()))
        }
    }
    impl<'de> Deserialize<'de> for Bytes {
        fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            from.deserialize_byte_buf(Self(Vec::new()))
        }
    }
    let text = r#"{"é":"a\n"}"#;
    let expected: BTreeMap<Bytes, Bytes> = serde_json::from_str(text).unwrap();
    assert_eq!(
        text.parse::<Json>().unwrap().to_serde().as_ref(),
        Ok(&expected)
    );
    assert_eq!(text.parse::<Value>().unwrap().to_serde(), Ok(expected));
}

#[test]
fn a_number_beyond_an_f32_is_refused() {
    assert!(serde_json::from_str::<f32>("1e300").is_err());
    assert_eq!(path_of_fault::<Vec<f32>>("[1,-1e300]"), "/1");
}

#[test]
fn a_tree_gives_the_path_of_a_fault() {
    let tree: Json = r#"{"a/b":["Rest",{"Fly":{"from":1}}]}"#.parse().unwrap();
    let error = tree.to_serde::<BTreeMap<String, Vec<Step>>>().unwrap_err();
    assert_eq!(error.path(), "/a~1b/1/Fly/from");
}

#[test]
fn keys_may_be_what_serde_json_takes() {
    assert_round_trip(BTreeMap::from([(Id(-1), 1), (Id(10), 2), (Id(2), 3)]));
    assert_round_trip(BTreeMap::from([(true, 'a'), (false, 'b')]));
    assert_round_trip(BTreeMap::from([(Step::Rest, u8::MAX)]));
    assert_round_trip(BTreeMap::from([
        ('é', [(u128::MAX, 1)].into()),
        ('a', BTreeMap::new()),
    ]));
    assert_written_as_its_json(&Pairs(vec![(1.5, 1), (2.0, 2)]));
    assert!(Value::from_serde(&Pairs(vec![(f64::NAN, 1)])).is_err());
    let error = Value::from_serde(&[Pairs(vec![((1, 2), 3)])]).unwrap_err();
    assert_eq!(error.path(), "/0");
}

#[test]
fn keys_take_the_official_order_and_the_last_of_a_name_wins() {
    let inner = |value| Pairs(vec![("z", value), ("1", value), ("0", value)]);
    let keys = ["b", "10", "a", "2", "b", "4294967295", "01"];
    let pairs = Pairs(Vec::from_iter(keys.into_iter().zip((0..).map(inner))));
    let value = assert_written_as_its_json(&[pairs]);
    let object = value.view().as_array().unwrap().next().unwrap();
    let keys = Vec::from_iter(object.as_object().unwrap().map(|(key, _)| key));
    assert_eq!(keys, ["2", "10", "b", "a", "4294967295", "01"]);
    assert_eq!(
        object.get("b").unwrap().get("z").unwrap().as_f64(),
        Some(4.0)
    );

    // A repeat among many keys is found in another way than among few.
    let many = (0..100)
        .chain([3])
        .map(|index| (format!("k{index}"), index));
    assert_written_as_its_json(&Pairs(many.collect()));
    assert_round_trip(HashMap::<u32, u32>::from_iter((0..100).zip(0..)));

    // Many keys are sorted in another way than few, in one to three passes.
    for step in [1, 1_000, 2_000_000] {
        let keys = (0..2_000_u32).map(|index| (index * 7 % 2_000 * step).to_string());
        for names in [&[][..], &["b", "a"], &["0"]] {
            let keys = names.iter().map(|it| it.to_string()).chain(keys.clone());
            let pairs = Pairs(keys.zip(0..).collect());
            let tree: Json = serde_json::to_string(&pairs).unwrap().parse().unwrap();
            assert_eq!(Value::from_serde(&pairs), Value::try_from(tree));
        }
    }
}

#[test]
fn json_text_in_a_raw_value_is_read_as_json() {
    let raw = |text: &str| [RawValue::from_string(text.into()).unwrap()];
    let value = assert_written_as_its_json(&raw(r#"{"b": [1], "0": null}"#));
    let [back]: [Box<RawValue>; 1] = value.to_serde().unwrap();
    assert_eq!(back.get(), r#"{"0":null,"b":[1]}"#);
    let value = Value::from_serde(&raw(r#"{"id":9007199254740993}"#)).unwrap();
    assert_eq!(value.to_string(), r#"[{"id":9007199254740993}]"#);
}

#[test]
fn strings_are_lent() {
    #[derive(Deserialize)]
    struct Lent<'a> {
        text: &'a str,
        #[serde(borrow)]
        cow: Cow<'a, str>,
        keys: BTreeMap<&'a str, u8>,
    }
    let map: Map = r#"{"text":"a\n\u00e9","cow":"\"","keys":{"\t":1}}"#
        .parse()
        .unwrap();
    let mut lent = Lent::deserialize(map.view()).unwrap();
    assert_eq!(
        (lent.text, lent.keys.pop_first()),
        ("a\né", Some(("\t", 1)))
    );
    assert!(matches!(lent.cow, Cow::Borrowed("\"")));
}

#[test]
fn a_hand_written_visitor_gets_a_structs_keys_as_strings() {
    struct Key;
    impl<'de> serde::de::Visitor<'de> for Key {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a key")
        }

        fn visit_str<E>(self, key: &str) -> Result<String, E> {
            Ok(key.into())
        }

        fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<String, A::Error> {
            Ok(map.next_entry_seed(Key, Key)?.unwrap().0)
        }
    }
    impl<'de> serde::de::DeserializeSeed<'de> for Key {
        type Value = String;

        fn deserialize<D: serde::Deserializer<'de>>(self, from: D) -> Result<String, D::Error> {
            from.deserialize_identifier(Key)
        }
    }
    let value: Value = r#"{"secs":"1"}"#.parse().unwrap();
    let key = serde::Deserializer::deserialize_struct(value.view(), "Time", &["secs"], Key);
    assert_eq!(key.unwrap(), "secs");
}

#[test]
fn a_fault_in_reading_has_its_path() {
    #[derive(Deserialize, Debug)]
    #[serde(deny_unknown_fields)]
    struct Closed {
        _id: u8,
    }
    type Nested = BTreeMap<String, Vec<Step>>;
    let cases = [
        (r#"{"a/b":["Rest",{"Walk":300}]}"#, "/a~1b/1/Walk"),
        (
            r#"{"a":[{"Fly":{"from":"x","hours":1.5}}]}"#,
            "/a/0/Fly/hours",
        ),
        (r#"{"a":[{"Fly":{}}]}"#, "/a/0/Fly"),
        (r#"{"a":[{"Ride":["x",null]}]}"#, "/a/0/Ride/1"),
        (r#"{"a":[{"Ride":["x",true,1]}]}"#, "/a/0/Ride"),
        (r#"{"a":[{"Walk":1,"Rest":null}]}"#, "/a/0"),
        (r#"{"a":["Swim"]}"#, "/a/0"),
        ("[]", ""),
    ];
    for (text, path) in cases {
        assert_eq!(path_of_fault::<Nested>(text), path, "{text}");
    }
    assert_eq!(path_of_fault::<[Closed; 1]>(r#"[{"_id":1,"x":2}]"#), "/0/x");
    assert_eq!(
        path_of_fault::<BTreeMap<u8, u8>>(r#"{"1":1,"2x":2}"#),
        "/2x"
    );
    assert_eq!(
        path_of_fault::<BTreeMap<u8, u8>>(r#"{"1":1," 1":2}"#),
        "/ 1"
    );
    let error = Value::NULL.to_serde::<u8>().unwrap_err();
    assert_eq!(error.to_string(), "invalid type: null, expected u8");
}

#[test]
fn a_fault_in_writing_has_its_path() {
    #[derive(Serialize)]
    enum Wrapped {
        One(f64),
        Two(u8, f32),
        Named { id: f64 },
    }
    let path = |value| Value::from_serde(&Pairs(vec![("k", [value])])).unwrap_err();
    assert_eq!(path(Wrapped::One(f64::NAN)).path(), "/k/0/One");
    assert_eq!(path(Wrapped::Two(1, f32::NAN)).path(), "/k/0/Two/1");
    assert_eq!(
        path(Wrapped::Named { id: f64::INFINITY }).path(),
        "/k/0/Named/id"
    );
}

#[test]
fn an_error_that_a_type_ignores_still_fails_the_conversion() {
    struct Careless(usize);
    impl Serialize for Careless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            use serde::ser::SerializeMap;
            let mut map = serializer.serialize_map(None)?;
            let _ = map.serialize_entry("a", &("x".repeat(self.0), [f64::NAN]));
            map.serialize_entry("b", &1)?;
            map.end()
        }
    }
    for len in [0, 200] {
        assert_eq!(
            Value::from_serde(&Careless(len)).unwrap_err().path(),
            "/a/1/0"
        );
    }
}

#[test]
fn a_format_may_give_keys_as_bytes() {
    use serde::de::value::{Error, MapDeserializer};
    let read =
        |key: &[u8]| Value::deserialize(MapDeserializer::<_, Error>::new([(key, 1)].into_iter()));
    assert_eq!(read(b"a").unwrap().to_string(), r#"{"a":1}"#);
    assert!(read(b"\xff").is_err());
}

#[test]
fn writing_keeps_to_the_limits() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    let limit = |error: agui_wire::Error| match error.kind() {
        ErrorKind::LimitExceeded { limit, .. } => *limit,
        _ => panic!("{error}"),
    };
    let write = |levels| Value::from_serde(&nested(levels).parse::<Json>().unwrap());
    assert_eq!(write(128).unwrap().to_string(), nested(128));
    assert_eq!(limit(write(129).unwrap_err()), Limit::Depth);
    let units = Value::from_serde(&vec![(); 4_000_000]);
    assert_eq!(limit(units.unwrap_err()), Limit::Elements);
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn keys_in_any_order_and_at_any_depth_give_the_value_of_their_tree(
        levels in prop::collection::vec(prop::collection::vec("[0-9]{1,2}|[ab]|429496729[45]|", 0..6), 3),
        len in 0..200_usize,
    ) {
        fn pairs<V>(keys: &[String], value: impl Fn(usize) -> V) -> Pairs<String, V> {
            Pairs(keys.iter().cloned().zip((0..).map(value)).collect())
        }
        let inner = |_| pairs(&levels[2], |index| ("x".repeat(len * index), u64::MAX));
        let nested = pairs(&levels[0], |_| [pairs(&levels[1], inner)]);
        let tree: Json = serde_json::to_string(&nested)?.parse()?;
        let (ours, expected) = (Value::from_serde(&nested)?, Value::try_from(tree)?);
        prop_assert_eq!(ours.as_bytes(), expected.as_bytes());
    }

    #[test]
    fn any_value_agrees_with_its_text(text in text_of(Shape::Any { nullable: true })) {
        let (value, tree): (Value, Json) = (text.parse()?, text.parse()?);
        prop_assert_eq!(&Value::from_serde(&tree)?, &value);
        prop_assert_eq!(&serde_json::from_str::<Value>(&text)?, &value);
        prop_assert_eq!(&serde_json::from_reader::<_, Value>(text.as_bytes())?, &value);
        prop_assert_eq!(&serde_json::from_str::<Json>(&text)?, &tree);
        prop_assert_eq!(&Json::from(&value), &tree);
        prop_assert_eq!(&Json::from_serde(&tree)?, &tree);
        prop_assert_eq!(&value.to_serde::<Value>()?, &value);
        prop_assert_eq!(&tree.to_serde::<Json>()?, &tree);
        prop_assert_eq!(value.to_serde::<serde_json::Value>()?, serde_json::Value::from(&value));
    }
}
