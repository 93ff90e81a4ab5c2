//! The bytes of a response on their way to a reader: decompressed, and a piece at a time.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use tokio::task::coop;

#[cfg(feature = "gzip")]
use super::gzip::Gunzip;
use super::{Error, ErrorKind};
use crate::codec::Reader;
use crate::http::BoxError;

/// A task has 128 units of budget before tokio makes it yield, so it yields every 256 KiB.
const BYTES_PER_UNIT: usize = 2 << 10;

#[derive(Default)]
pub(super) struct Source {
    /// Absent once the response has ended or failed.
    bytes: Option<BoxStream<'static, Result<Bytes, BoxError>>>,
    #[cfg(feature = "gzip")]
    gunzip: Option<Gunzip>,
    /// A failure, which waits until the reader has given the items before it.
    fault: Option<Error>,
    has_bytes: bool,
    has_content: bool,
    /// What the reader was given, and the task's budget has not yet been charged for.
    uncharged: usize,
}

impl Source {
    pub(super) fn new(bytes: BoxStream<'static, Result<Bytes, BoxError>>) -> Self {
        Self {
            bytes: Some(bytes),
            ..Self::default()
        }
    }

    /// Undoes the `Content-Encoding` of the response.
    pub(super) fn decode(&mut self, codings: &[String]) -> Result<(), Error> {
        match codings {
            [] => {}
            #[cfg(feature = "gzip")]
            [only] if only == "gzip" || only == "x-gzip" => self.gunzip = Some(Gunzip::default()),
            _ => {
                let codings = crate::Excerpt::new(&codings.join(", "));
                let message = format!("cannot read a response with the Content-Encoding {codings}");
                return Err(Error::new(ErrorKind::NotAnEventStream, message));
            }
        }
        Ok(())
    }

    pub(super) fn has_bytes(&self) -> bool {
        self.has_bytes
    }

    /// Lets go of the connection.
    pub(super) fn close(&mut self) {
        self.bytes = None;
    }

    /// Gives `reader` one more piece, or the end. It is false once the end has been given.
    pub(super) fn poll_feed(
        &mut self,
        reader: &mut Reader,
        cx: &mut Context<'_>,
    ) -> Poll<Result<bool, Error>> {
        if self.bytes.is_none() {
            return Poll::Ready(self.fault.take().map_or(Ok(false), Err));
        }
        // Neither a source that is always ready nor a gzip bomb may keep the runtime to itself.
        while self.uncharged >= BYTES_PER_UNIT {
            ready!(coop::poll_proceed(cx)).made_progress();
            self.uncharged -= BYTES_PER_UNIT;
        }
        match ready!(self.poll_piece(reader, cx)) {
            Ok(len) => self.uncharged += len.max(BYTES_PER_UNIT),
            Err(fault) => (self.bytes, self.fault) = (None, Some(fault)),
        }
        Poll::Ready(Ok(true))
    }

    /// Says how many bytes `reader` was given.
    fn poll_piece(
        &mut self,
        reader: &mut Reader,
        cx: &mut Context<'_>,
    ) -> Poll<Result<usize, Error>> {
        #[cfg(feature = "gzip")]
        if let Some(gunzip) = self.gunzip.as_mut().filter(|gunzip| gunzip.has_more()) {
            let (piece, fault) = gunzip.inflate();
            let len = push(reader, &mut self.has_content, piece)?;
            return Poll::Ready(fault.map_or(Ok(len), Err));
        }
        let next = (self.bytes.as_mut()).map(|bytes| bytes.as_mut().poll_next(cx));
        let Some(bytes) = ready!(next.unwrap_or(Poll::Ready(None))) else {
            return Poll::Ready(self.finish(reader).map(|()| 0));
        };
        let bytes = bytes.map_err(Error::broken)?;
        self.has_bytes |= !bytes.is_empty();
        #[cfg(feature = "gzip")]
        if let Some(gunzip) = &mut self.gunzip {
            gunzip.push(bytes);
            return Poll::Ready(Ok(0));
        }
        Poll::Ready(push(reader, &mut self.has_content, &bytes))
    }

    fn finish(&mut self, reader: &mut Reader) -> Result<(), Error> {
        self.close();
        #[cfg(feature = "gzip")]
        if self.gunzip.as_ref().is_some_and(Gunzip::is_inside_member) {
            let message = "truncated: the response ends inside its gzip data";
            return Err(Error::new(ErrorKind::Truncated, message));
        }
        reader.finish();
        Ok(())
    }
}

/// An error page may come under any `Content-Type`, and no stream starts as one does.
fn push(reader: &mut Reader, has_content: &mut bool, bytes: &[u8]) -> Result<usize, Error> {
    if !*has_content && let Some(first) = bytes.trim_ascii_start().first() {
        *has_content = true;
        if *first == b'<' {
            return Err(Error::html_page());
        }
    }
    reader.push(bytes);
    Ok(bytes.len())
}
