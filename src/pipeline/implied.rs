//! Bounds an id that an event takes from an earlier one.

use crate::{Error, ErrorKind};

/// Every later stage pays for an id's length, so tiny events must not stand for huge ones.
const MAX_IMPLIED_LEN: usize = 64 << 10;

/// An event that has not `stated` this member may take `implied` for it.
#[inline]
pub(super) fn check_implied(
    member: &'static str,
    stated: Option<&str>,
    implied: Option<&str>,
) -> Result<(), Error> {
    match stated.is_none() && implied.is_some_and(|id| id.len() > MAX_IMPLIED_LEN) {
        true => Err(too_long(member)),
        false => Ok(()),
    }
}

#[cold]
fn too_long(member: &'static str) -> Error {
    let hint = format!("an id over the limit of {MAX_IMPLIED_LEN} bytes is not implied");
    Error::from(ErrorKind::MissingMember { member }).with_hint(hint)
}
