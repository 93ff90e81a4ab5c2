use super::{Options, Store};

/// What every request of one wrapper shares.
pub(super) struct Runs {
    pub(super) store: Store,
    pub(super) options: Options,
}
