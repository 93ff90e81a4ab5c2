//! Each definition of the schema.

use super::{Member, Record, Shape, Union};

include!(concat!(env!("OUT_DIR"), "/shapes.rs"));
