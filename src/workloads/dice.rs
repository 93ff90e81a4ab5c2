//! Random numbers, ids and text. Every draw moves the generator, so the order of draws is fixed.

const WORDS: &str = "the of and to a in is that for it as with on be this are by or we can you not \
    from at an will which result value request function because customer order shipping database \
    query weather forecast document summary should however between important following example \
    information response available different";
const WIDE: [&str; 10] = [
    " café",
    " naïve",
    "—",
    "’s",
    " 日本語",
    "你好",
    " привет",
    " 🙂",
    " €",
    "→",
];
const ESCAPED: [&str; 8] = ["\n", "\n\n", " \"", "\"", ".\n", "\t", "\\", "\":"];
const SUFFIXES: [&str; 6] = [",", ".", ":", "ing", "ed", "s"];
const HEX: &[u8] = b"0123456789abcdef";
const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// A Mulberry32 generator, which any language can repeat exactly.
pub(super) struct Dice {
    state: u32,
    words: Vec<&'static str>,
}

impl Dice {
    pub(super) fn new(seed: &str) -> Self {
        let hash = seed.bytes().fold(0u32, |hash, byte| {
            hash.wrapping_mul(31).wrapping_add(byte.into())
        });
        Self {
            state: 0x9e37_79b9 ^ hash,
            words: WORDS.split(' ').collect(),
        }
    }

    /// A number from 0 up to, but not including, 1.
    pub(super) fn fraction(&mut self) -> f64 {
        self.state = self.state.wrapping_add(0x6d2b_79f5);
        let mut bits = (self.state ^ (self.state >> 15)).wrapping_mul(self.state | 1);
        bits ^= bits.wrapping_add((bits ^ (bits >> 7)).wrapping_mul(bits | 61));
        f64::from(bits ^ (bits >> 14)) / 4_294_967_296.0
    }

    pub(super) fn chance(&mut self, probability: f64) -> bool {
        self.fraction() < probability
    }

    /// A whole number from `low` to `high`, both included.
    pub(super) fn between(&mut self, low: usize, high: usize) -> usize {
        low + (self.fraction() * (high - low + 1) as f64) as usize
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.between(0, choices.len() - 1)]
    }

    /// Calls `make` a number of times from `low` to `high`. Equal bounds draw no count.
    pub(super) fn several<T>(
        &mut self,
        low: usize,
        high: usize,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        let count = if low == high {
            low
        } else {
            self.between(low, high)
        };
        (0..count).map(|_| make(self)).collect()
    }

    pub(super) fn hex(&mut self, len: usize) -> String {
        self.spell(HEX, len)
    }

    pub(super) fn base64(&mut self, len: usize) -> String {
        self.spell(BASE64, len - len % 4)
    }

    pub(super) fn uuid(&mut self) -> String {
        let [a, b, c, d, e] = [8, 4, 3, 3, 12].map(|len| self.hex(len));
        format!("{a}-{b}-4{c}-a{d}-{e}")
    }

    pub(super) fn word(&mut self) -> &'static str {
        let index = self.between(0, self.words.len() - 1);
        self.words[index]
    }

    pub(super) fn words(&mut self, low: usize, high: usize) -> String {
        self.several(low, high, Self::word).join(" ")
    }

    /// What a model emits in one step: mostly a word, at times non-ASCII text or an escape.
    pub(super) fn token(&mut self) -> String {
        match self.fraction() {
            ..0.04 => self.pick(&WIDE).into(),
            ..0.1 => self.pick(&ESCAPED).into(),
            ..0.2 => self.pick(&SUFFIXES).into(),
            _ => format!(" {}", self.word()),
        }
    }

    pub(super) fn prose(&mut self, low: usize, high: usize) -> String {
        match self.several(low, high, Self::token).concat().trim() {
            "" => "ok".into(),
            text => text.into(),
        }
    }

    fn spell(&mut self, alphabet: &[u8], len: usize) -> String {
        (0..len).map(|_| char::from(self.pick(alphabet))).collect()
    }
}
