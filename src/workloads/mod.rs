//! Seeded event streams of about 6 MB each, for benchmarks. Not part of the stable API.

mod dice;
mod documents;
mod streams;
#[cfg(test)]
mod tests;

use streams::Stream;

/// A kind of traffic that agents produce.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Workload {
    /// Text messages, streamed a token at a time.
    Tokens,
    /// Steps of reasoning, text, tool calls and state deltas.
    Agent,
    /// State snapshots of 5 to 200 KB.
    State,
    /// Message snapshots with 0.1 to 1 MB of base64 per attachment.
    Media,
}

impl Workload {
    /// Every workload, in the order that reports list them.
    pub const ALL: [Self; 4] = [Self::Tokens, Self::Agent, Self::State, Self::Media];

    /// The name used in reports and filters. It also seeds the generator.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tokens => "tokens",
            Self::Agent => "agent",
            Self::State => "state",
            Self::Media => "media",
        }
    }

    /// Generates one whole run as JSON Lines, the same on every call.
    pub fn json_lines(self) -> String {
        let body = match self {
            Self::Tokens => Stream::tokens,
            Self::Agent => Stream::agent,
            Self::State => Stream::state,
            Self::Media => Stream::media,
        };
        Stream::run(self.name(), body)
    }

    /// The digest that [`json_lines`](Self::json_lines) must have.
    pub fn json_digest(self) -> Digest {
        let (len, crc32) = match self {
            Self::Tokens => (6_078_384, 252_830_923),
            Self::Agent => (6_006_653, 3_201_765_569),
            Self::State => (6_003_973, 1_235_380_662),
            Self::Media => (6_405_682, 2_904_729_374),
        };
        Digest { len, crc32 }
    }

    /// The digest of the frames that `@ag-ui/proto` 1.0.5 writes for this workload.
    pub fn frames_digest(self) -> Digest {
        let (len, crc32) = match self {
            Self::Tokens => (3_019_898, 539_438_589),
            Self::Agent => (3_439_623, 3_738_156_611),
            Self::State => (6_731_064, 4_125_848_027),
            Self::Media => (6_402_385, 3_491_089_450),
        };
        Digest { len, crc32 }
    }
}

/// A length and a checksum, which stand in for megabytes of expected output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest {
    len: usize,
    crc32: u32,
}

impl Digest {
    /// Computes the digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        Self {
            len: bytes.len(),
            crc32: crc.sum(),
        }
    }
}
