//! Open values as `google.protobuf.Value` bytes.

mod builder;
mod check;
mod decode;
mod encode;
mod keys;
mod node;
mod reorder;

pub(crate) use builder::{Builder, Container, Part, Place};
pub(crate) use check::{Checker, Visitor};
pub(crate) use decode::Decoder;
pub(crate) use encode::encode;
pub(crate) use keys::{Key, KeyOrder, Prints};
pub(crate) use node::{Items, Members, Node, count};
pub(crate) use reorder::reorder;

/// The keys of `Value`'s six fields.
pub(crate) const NULL: u8 = 0x08;
pub(crate) const NUMBER: u8 = 0x11;
pub(crate) const STRING: u8 = 0x1a;
pub(crate) const BOOL: u8 = 0x20;
pub(crate) const OBJECT: u8 = 0x2a;
pub(crate) const ARRAY: u8 = 0x32;

/// The key of a seventh field, with the digits of an integer beyond ±2^53. It exists only in memory:
/// no encoder writes it, and no decoder accepts it.
const INTEGER: u8 = 0x3a;

/// The key of an array's item and of an object's entry, and those of the entry's two fields.
const ITEM: u8 = 0x0a;
const ENTRY_KEY: u8 = 0x0a;
const ENTRY_VALUE: u8 = 0x12;
