use crate::resume::StoreError;

/// Why [`Approvals`](super::Approvals) could not do something. None of these permits an execution.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApprovalError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The store holds as many interrupts as it may, or is out of memory.
    #[error("the store is at its limit of interrupts, or of memory")]
    Full,
    /// A proposal, a decision's ids or a result is too large to store.
    #[error("the proposal, decision or result is over the limit of {limit} bytes")]
    #[non_exhaustive]
    TooLarge {
        /// The most bytes that it may take.
        limit: u64,
    },
    /// An input answers too many interrupts.
    #[error("the input answers more than the limit of {limit} interrupts")]
    #[non_exhaustive]
    TooManyAnswers {
        /// The most that one input may answer.
        limit: usize,
    },
    /// The thread has a different interrupt with the same id.
    #[error("the thread has another interrupt with this id")]
    IdTaken,
    /// The record is gone, was never granted, or has another result.
    #[error("no granted claim awaits this result")]
    NoOpenClaim,
}
