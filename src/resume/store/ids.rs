//! The names under which things are stored. None has `Debug` or `Display`, so none is logged.

use bytes::Bytes;
use sha2::{Digest as _, Sha256};

/// The secret name of a run: 122 random bits from the operating system.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::resume) struct Handle([u8; 32]);

impl Handle {
    /// A random handle in the partition of `digest`. The partition takes the six bits of a UUID that
    /// are not random.
    pub(in crate::resume) fn beside(digest: Digest) -> Self {
        let (mut bytes, partition) = (
            uuid::Uuid::new_v4().into_bytes(),
            partition_of(digest.as_str()),
        );
        bytes[6] = bytes[6] & 0x0f | partition << 4;
        bytes[8] = bytes[8] & 0x3f | partition >> 4 << 6;
        Self(hex(&bytes))
    }

    pub(super) fn partition(&self) -> u8 {
        digit(self.0[12]) | digit(self.0[16]) >> 2 << 4
    }

    pub(in crate::resume) fn parse(text: &str) -> Option<Self> {
        parse_hex(text).map(Self)
    }

    pub(in crate::resume) fn reveal(&self) -> &str {
        str::from_utf8(&self.0).expect("it is hexadecimal")
    }
}

/// Stores a name as its hexadecimal text.
macro_rules! stored_as_text {
    ($name:ty, $text:ident) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.$text())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
                let name = Self::parse(&String::deserialize(text)?);
                name.ok_or_else(|| serde::de::Error::custom("not a handle or a hash"))
            }
        }
    };
}

stored_as_text!(Handle, reveal);
stored_as_text!(Digest, as_str);

/// A SHA-256 hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::resume) struct Digest([u8; 64]);

impl Digest {
    /// Each part follows its length, so that no two lists give the same input.
    pub(in crate::resume) fn of<'p>(
        purpose: &'p str,
        parts: impl IntoIterator<Item = &'p [u8]>,
    ) -> Self {
        let mut hash = Sha256::new();
        for part in [b"agui-wire", purpose.as_bytes()].into_iter().chain(parts) {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        Self(hex(&hash.finalize()))
    }

    pub(in crate::resume) fn random() -> Self {
        Self::of("random", [&uuid::Uuid::new_v4().as_bytes()[..]])
    }

    pub(in crate::resume) fn parse(text: &str) -> Option<Self> {
        parse_hex(text).map(Self)
    }

    pub(in crate::resume) fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("it is hexadecimal")
    }
}

/// On a Cluster, all keys lie in this many hash slots. A run and the keys that lead to it share one.
pub(super) const PARTITIONS: u8 = 64;

/// The partition that a hash in hexadecimal selects.
pub(super) fn partition_of(digest: &str) -> u8 {
    digest
        .bytes()
        .take(2)
        .fold(0, |byte, it| byte << 4 | digit(it))
        % PARTITIONS
}

fn digit(hex: u8) -> u8 {
    char::from(hex).to_digit(16).unwrap_or(0) as u8
}

const DIGITS: &[u8; 16] = b"0123456789abcdef";

fn hex<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| {
        let shift = if index % 2 == 0 { 4 } else { 0 };
        DIGITS[usize::from((bytes[index / 2] >> shift) & 15)]
    })
}

fn parse_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let digits: [u8; N] = text.as_bytes().try_into().ok()?;
    digits
        .iter()
        .all(|digit| DIGITS.contains(digit))
        .then_some(digits)
}

/// The ids in a run's request.
#[derive(Clone)]
pub(in crate::resume) struct Ids {
    pub(in crate::resume) thread_id: String,
    pub(in crate::resume) run_id: String,
}

impl Ids {
    pub(in crate::resume) fn to_bytes(&self) -> Bytes {
        serde_json::json!([self.thread_id, self.run_id])
            .to_string()
            .into()
    }

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let (thread_id, run_id) = serde_json::from_slice(bytes).ok()?;
        Some(Self { thread_id, run_id })
    }
}

/// A `runId` of bounded size, by which readers know the requested run and name it in the log.
#[derive(Clone, PartialEq)]
pub(in crate::resume) struct RunName(pub(super) String);

impl RunName {
    /// A longer id has a digest in place of its end.
    const MAX_CHARS: usize = 128;

    pub(in crate::resume) fn of(run_id: &str) -> Self {
        let Some((cut, _)) = run_id.char_indices().nth(Self::MAX_CHARS) else {
            return Self(run_id.to_owned());
        };
        let digest = Digest::of("run", [run_id.as_bytes()]);
        Self([&run_id[..cut], digest.as_str()].concat())
    }

    pub(in crate::resume) fn is(&self, run_id: &str) -> bool {
        Self::of(run_id) == *self
    }

    pub(in crate::resume) fn as_str(&self) -> &str {
        &self.0
    }
}
