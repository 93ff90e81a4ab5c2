//! Follows the headers of a peer's frames, to tell how much memory tungstenite holds for them.
//!
//! tungstenite does not say so itself. It reserves a frame's length on reading its header, joins
//! fragments in a second buffer, and never shrinks the first.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::OpCode;

/// RFC 6455, section 5.2.
const MAX_HEADER_BYTES: usize = 14;

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// A connection, as tungstenite reads it.
pub(super) struct Metered {
    io: Box<dyn Io>,
    pub(super) meter: Meter,
}

#[derive(Default)]
pub(super) struct Meter {
    header: SmallVec<[u8; MAX_HEADER_BYTES]>,
    /// What is still to come of the current frame's payload.
    unread: usize,
    largest_frame: usize,
    /// The size of the fragments of a message whose last frame has not been read.
    fragments: usize,
    is_in_last_fragment: bool,
    is_in_message: bool,
    /// The messages that have begun, and that tungstenite has not given yet.
    messages: usize,
}

impl Metered {
    pub(super) fn new(io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        let (io, meter) = (Box::new(io), Meter::default());
        Self { io, meter }
    }

    /// Moves the connection out, for a new stream that holds nothing yet.
    pub(super) fn take(&mut self) -> Self {
        let io = std::mem::replace(&mut self.io, Box::new(tokio::io::empty()));
        let meter = Meter::default();
        Self { io, meter }
    }
}

impl Meter {
    /// The size of the buffer for frames.
    pub(super) fn largest_frame(&self) -> usize {
        self.largest_frame
    }

    /// The size of the buffer in which fragments are joined.
    pub(super) fn fragments(&self) -> usize {
        self.fragments
    }

    /// Whether tungstenite has given all that it has read.
    pub(super) fn is_drained(&self) -> bool {
        self.messages == 0 && self.header.is_empty()
    }

    /// Takes note that tungstenite has given a message.
    pub(super) fn note_message(&mut self) {
        self.messages = self.messages.saturating_sub(1);
    }

    fn follow(&mut self, mut bytes: &[u8]) {
        while let [next, ..] = bytes {
            let payload = self.unread.min(bytes.len());
            self.unread -= payload;
            if payload == 0 {
                self.add_to_header(*next);
            }
            bytes = &bytes[payload.max(1)..];
            if self.unread == 0 && std::mem::take(&mut self.is_in_last_fragment) {
                self.fragments = 0;
            }
        }
    }

    fn add_to_header(&mut self, byte: u8) {
        self.header.push(byte);
        let (header, len) = match FrameHeader::parse(&mut Cursor::new(&self.header)) {
            Ok(Some(parsed)) => parsed,
            Ok(None) => return,
            // tungstenite finds the same fault, and the socket is closed.
            Err(_) => return self.header.clear(),
        };
        self.header.clear();
        self.unread = len.try_into().unwrap_or(usize::MAX);
        self.largest_frame = self.largest_frame.max(self.unread);
        let is_data = matches!(header.opcode, OpCode::Data(_));
        self.messages += usize::from(!is_data || !self.is_in_message);
        if is_data {
            (self.is_in_message, self.is_in_last_fragment) = (!header.is_final, header.is_final);
        }
        if !header.is_final {
            self.fragments = self.fragments.saturating_add(self.unread);
        }
    }
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.io).poll_read(cx, buffer))?;
        self.meter.follow(&buffer.filled()[start..]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(first: u8, len: u16) -> Vec<u8> {
        let header = [&[first, 0x80 | 126][..], &len.to_be_bytes(), &[1, 2, 3, 4]];
        [header.concat(), vec![0x81; len.into()]].concat()
    }

    #[test]
    fn fragments_are_followed_wherever_the_reads_part() {
        let (text, ping, more) = (frame(0x01, 300), frame(0x89, 0), frame(0x00, 500));
        let (start, last) = ([text, ping, more].concat(), frame(0x80, 200));
        for piece in [1, 3, 4096] {
            let mut meter = Meter::default();
            start.chunks(piece).for_each(|it| meter.follow(it));
            meter.note_message();
            meter.follow(&last[..100]);
            assert_eq!((meter.largest_frame(), meter.fragments()), (500, 800));
            meter.follow(&last[100..]);
            assert_eq!((meter.fragments(), meter.is_drained()), (0, false));
            meter.note_message();
            assert!(meter.is_drained());
            meter.follow(&last[..1]);
            assert!(!meter.is_drained());
        }
    }
}
