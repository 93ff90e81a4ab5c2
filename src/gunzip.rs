//! The one gunzip, which the client and the program share. It is not part of the stable API.
//!
//! flate2's readers ask for more input before they hand over what they hold, which would delay the
//! last events of a live stream, so this drives the decompressor directly.

use flate2::{Decompress, DecompressError, FlushDecompress, Status};

const WINDOW_BITS: u8 = 15;

/// Decompresses any number of gzip members, a piece at a time.
#[derive(Debug, Default)]
pub struct Gunzip {
    /// It is absent between members.
    member: Option<Decompress>,
}

/// What one call of [`Gunzip::inflate`] did.
#[derive(Debug)]
pub struct Inflated {
    pub read: usize,
    pub written: usize,
    /// What was written comes before this fault, and is sound.
    pub error: Option<DecompressError>,
}

impl Gunzip {
    /// Whether input that ends here is truncated.
    pub fn is_inside_member(&self) -> bool {
        self.member.is_some()
    }

    /// Decompresses until `input` is used up, `output` is full or a member ends.
    pub fn inflate(&mut self, input: &[u8], output: &mut [u8]) -> Inflated {
        let member = (self.member).get_or_insert_with(|| Decompress::new_gzip(WINDOW_BITS));
        let before = (member.total_in(), member.total_out());
        let status = member.decompress(input, output, FlushDecompress::None);
        let (read, written) = (member.total_in() - before.0, member.total_out() - before.1);
        if matches!(status, Ok(Status::StreamEnd)) {
            self.member = None;
        }
        Inflated {
            read: read as usize,
            written: written as usize,
            error: status.err(),
        }
    }
}
