//! The shared state as a type of the agent's own, whose changes are sent as patches.

mod diff;
mod read;

use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::writer::Pace;
use super::{Run, SendError};
use crate::event::RunAgentInput;
use crate::{Event, Json, Value};

impl Run {
    /// Reads the input's state as a `T`. One that is absent, null or `{}` gives `T::default()`.
    /// Make one for the run and share it, since a second would start from the input again.
    ///
    /// Members that `T` does not have are removed at the first [`send`](SharedState::send). To keep
    /// those of a front end, give `T` a `#[serde(flatten)]` map.
    ///
    /// An integer type refuses a number of 2^53 or more, of either sign, since it may have been rounded.
    pub fn shared_state<T>(&self, input: &RunAgentInput<'_>) -> Result<SharedState<T>, SendError>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        let state = input.state.as_ref().filter(|state| !state.is_null());
        let sent = state.map(Json::from);
        let is_empty = |json: &Json| json.as_object().is_some_and(|it| it.is_empty());
        let value = match state.filter(|_| !sent.as_ref().is_some_and(is_empty)) {
            None => T::default(),
            Some(state) => read::read(state)
                .map_err(|error| SendError::Refused(error.inside_member("state")))?,
        };
        Ok(SharedState {
            run: self.clone(),
            value,
            sent,
            changes: 0,
        })
    }
}

/// The shared state as a `T`. Change it as you would a `T`, and then [`send`](Self::send) it.
///
/// ```
/// use agui_wire::server::{Run, RunRequest, SendError};
///
/// #[derive(Default, serde::Serialize, serde::Deserialize)]
/// struct Cart {
///     items: Vec<String>,
/// }
///
/// async fn add_tea(request: &RunRequest, run: &Run) -> Result<(), SendError> {
///     let mut cart = run.shared_state::<Cart>(request.body())?;
///     cart.items.push("tea".into());
///     cart.send().await
/// }
/// ```
#[derive(Debug)]
pub struct SharedState<T> {
    run: Run,
    value: T,
    /// What the client has, as long as the run's count of changes to the state is `changes`.
    sent: Option<Json>,
    changes: u64,
}

impl<T: Serialize> SharedState<T> {
    /// Sends what has changed: a JSON Patch, a snapshot if that is shorter, or nothing. It takes time
    /// in proportion to the state. If something else in the run has changed the client's state since,
    /// it sends a snapshot.
    pub async fn send(&mut self) -> Result<(), SendError> {
        let pace = self.write();
        self.run.apply_backpressure(pace).await
    }

    fn write(&mut self) -> Result<Pace, SendError> {
        let snapshot = Value::from_serde(&self.value).map_err(SendError::Refused)?;
        let new = Json::from(&snapshot);
        let patch = self.sent.as_ref().and_then(|old| diff::patch(old, &new));
        let tag = self.run.owner.as_deref();
        // One lock covers the choice and the write, so that no other change can come between them.
        let pace = self.run.shared.write(|writer| {
            let mut event = match patch.filter(|_| writer.state_changes == self.changes) {
                Some(patch) if patch.is_empty() => return Ok(Pace::Continue),
                Some(patch) => Event::state_delta(patch),
                None => Event::state_snapshot(snapshot),
            };
            if let Some(slot) = event.subagent_run_id_mut() {
                *slot = tag.map(Into::into);
            }
            let pace = writer.write(&event)?;
            self.changes = writer.state_changes;
            Ok(pace)
        })?;
        self.sent = Some(new);
        Ok(pace)
    }
}

impl<T> Deref for SharedState<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for SharedState<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
