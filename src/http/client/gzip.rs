//! Decompresses a response a piece at a time, so that a small body cannot fill memory.

use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};

use super::{Error, ErrorKind};

const PIECE: usize = 32 << 10;
const WINDOW_BITS: u8 = 15;

#[derive(Debug, Default)]
pub(super) struct Gunzip {
    /// Absent between members.
    member: Option<Decompress>,
    input: Bytes,
    output: Vec<u8>,
    /// How much of `output` the last piece filled.
    filled: usize,
}

impl Gunzip {
    /// Call it only when [`has_more`](Self::has_more) is false.
    pub(super) fn push(&mut self, input: Bytes) {
        self.input = input;
    }

    pub(super) fn has_more(&self) -> bool {
        !self.input.is_empty() || (self.is_inside_member() && self.filled == PIECE)
    }

    pub(super) fn is_inside_member(&self) -> bool {
        self.member.is_some()
    }

    /// The next piece, and the fault that follows it, if any.
    pub(super) fn inflate(&mut self) -> (&[u8], Option<Error>) {
        let member = (self.member).get_or_insert_with(|| Decompress::new_gzip(WINDOW_BITS));
        let (read, written) = (member.total_in(), member.total_out());
        self.output.resize(PIECE, 0);
        let status = member.decompress(&self.input, &mut self.output, FlushDecompress::None);
        self.input.advance((member.total_in() - read) as usize);
        self.filled = (member.total_out() - written) as usize;
        if matches!(status, Ok(Status::StreamEnd)) {
            self.member = None;
        }
        let fault = status.err().map(|cause| {
            Error::new(ErrorKind::Rejected, "the response is not valid gzip").caused_by(cause)
        });
        (&self.output[..self.filled], fault)
    }
}
