//! Turns pieces of bytes into text, validating each byte once.

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Debug, Default)]
pub(super) struct TextBuffer {
    text: String,
    /// The start of a character whose other bytes have not arrived.
    partial: Vec<u8>,
    has_begun: bool,
    /// How much text follows the last line break.
    open_line: usize,
    /// Whether invalid UTF-8 follows the text, and so nothing more will.
    pub(super) is_broken: bool,
}

impl TextBuffer {
    #[inline(always)]
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Whether a line ends after `start`.
    #[inline(always)]
    pub(super) fn has_line_after(&self, start: usize) -> bool {
        self.open_line < self.text.len() - start
    }

    pub(super) fn ends_inside_a_character(&self) -> bool {
        !self.partial.is_empty()
    }

    /// Discards the text before `*start`, which has been read, if that is worth the copying.
    #[inline]
    pub(super) fn compact(&mut self, start: &mut usize, retained: usize, coming: usize) {
        if *start >= self.text.len() / 2 {
            self.text.drain(..std::mem::take(start));
            if self.text.capacity() > retained.max(4 * (self.text.len() + coming)) {
                self.text.shrink_to_fit();
            }
        }
    }

    pub(super) fn push(&mut self, mut bytes: &[u8]) {
        while !self.partial.is_empty()
            && let Some(byte) = bytes.split_off_first()
        {
            let (mut character, len) = ([*byte; 4], self.partial.len());
            character[..len].copy_from_slice(&self.partial);
            self.partial.clear();
            self.validate(&character[..=len]);
        }
        self.validate(bytes);
    }

    fn validate(&mut self, bytes: &[u8]) {
        if self.is_broken {
            return;
        }
        // Setting a cut character aside first keeps the usual case to one pass.
        let (whole, cut) = bytes.split_at(bytes.len() - cut_character_len(bytes));
        let text = simdutf8::basic::from_utf8(whole).unwrap_or_else(|_| {
            self.is_broken = true;
            whole.utf8_chunks().next().map_or("", |chunk| chunk.valid())
        });
        let unmarked = if self.has_begun {
            None
        } else {
            text.strip_prefix(BYTE_ORDER_MARK)
        };
        self.has_begun |= !text.is_empty();
        let text = unmarked.unwrap_or(text);
        self.text.push_str(text);
        let last_break = memchr::memrchr2(b'\n', b'\r', text.as_bytes());
        self.open_line = last_break.map_or(self.open_line.saturating_add(text.len()), |at| {
            text.len() - at - 1
        });
        if !self.is_broken {
            self.partial.extend_from_slice(cut);
        }
    }
}

/// How many bytes at the end are the sound start of a character.
fn cut_character_len(bytes: &[u8]) -> usize {
    if bytes.last().is_none_or(u8::is_ascii) {
        return 0;
    }
    let is_cut = |len: &usize| {
        let error = std::str::from_utf8(&bytes[bytes.len() - len..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_cut).unwrap_or(0)
}
