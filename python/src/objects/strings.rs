//! Keys, types and ids repeat from event to event. A `str` that was kept costs no allocation, and has
//! its hash already.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyString;

const SLOTS: usize = 2048;

/// With the ends, a UUID and a short prefix fit.
const MIDDLE_LEN: usize = 32;
const END_LEN: usize = size_of::<u64>();

static CACHE: Mutex<[Option<Slot>; SLOTS]> = Mutex::new([const { None }; SLOTS]);

struct Slot {
    outline: Outline,
    middle: [u8; MIDDLE_LEN],
    object: Py<PyString>,
}

/// A string's length and its two ends, which for most keys are all of it.
#[derive(Clone, Copy, PartialEq)]
struct Outline(usize, u64, u64);

impl Outline {
    #[inline(always)]
    fn of(bytes: &[u8]) -> Self {
        let len = bytes.len();
        if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
            Self(len, u64::from_le_bytes(*first), u64::from_le_bytes(*last))
        } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
            Self(
                len,
                u32::from_le_bytes(*first).into(),
                u32::from_le_bytes(*last).into(),
            )
        } else {
            Self(
                len,
                bytes
                    .iter()
                    .fold(0, |all, &byte| all << 8 | u64::from(byte)),
                0,
            )
        }
    }

    /// A collision only costs a new string.
    #[inline(always)]
    fn slot(self) -> usize {
        let mixed = self.0 as u64 ^ self.1.rotate_left(8) ^ self.2.rotate_left(37);
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS.ilog2())) as usize
    }
}

pub(super) struct Strings<'c>(Option<&'c mut [Option<Slot>; SLOTS]>);

impl Strings<'_> {
    /// The cache may be in use, since an allocation can start the garbage collector, and a finaliser
    /// can decode another event. That one then does without it.
    #[inline]
    pub(super) fn with<T>(work: impl FnOnce(Strings<'_>) -> T) -> T {
        work(Strings(CACHE.try_lock().ok().as_deref_mut()))
    }

    #[inline(always)]
    pub(super) fn get<'py>(&mut self, py: Python<'py>, text: &str) -> Bound<'py, PyString> {
        let bytes = text.as_bytes();
        let middle = (bytes.get(END_LEN..bytes.len().saturating_sub(END_LEN))).unwrap_or_default();
        let (Some(slots), ..=MIDDLE_LEN) = (&mut self.0, middle.len()) else {
            return PyString::new(py, text);
        };
        let outline = Outline::of(bytes);
        match &mut slots[outline.slot()] {
            Some(it)
                if it.outline == outline
                    && (middle.is_empty() || it.middle.starts_with(middle)) =>
            {
                it.object.bind(py).clone()
            }
            slot => replace(slot, outline, middle, PyString::new(py, text)),
        }
    }
}

#[inline(never)]
fn replace<'py>(
    slot: &mut Option<Slot>,
    outline: Outline,
    middle: &[u8],
    object: Bound<'py, PyString>,
) -> Bound<'py, PyString> {
    let mut new = Slot {
        outline,
        middle: [0; MIDDLE_LEN],
        object: object.clone().unbind(),
    };
    new.middle[..middle.len()].copy_from_slice(middle);
    if let Some(old) = slot.replace(new) {
        old.object.drop_ref(object.py());
    }
    object
}
