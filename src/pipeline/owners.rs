//! Checks an event's `subagentRunId` against the owner of what it continues.

use crate::{Entity, EntityKind, Error, Excerpt, Violation};

/// An event with no tag passes for any owner.
#[inline]
pub(super) fn check_owner(
    kind: EntityKind,
    id: &str,
    owner: Option<&str>,
    tag: Option<&str>,
) -> Result<(), Error> {
    match tag.is_none() || tag == owner {
        true => Ok(()),
        false => Err(wrong_owner(kind, id, owner, tag)),
    }
}

#[cold]
pub(super) fn wrong_owner(
    kind: EntityKind,
    id: &str,
    owner: Option<&str>,
    claimed: Option<&str>,
) -> Error {
    let violation = Violation::WrongOwner {
        entity: Entity::new(kind, id),
        owner: owner.map(Excerpt::new),
        claimed: claimed.map(Excerpt::new),
    };
    Error::from(violation).with_path("/subagentRunId")
}
