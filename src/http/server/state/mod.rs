//! The shared state as a type of the agent's own, whose changes are sent as patches.

mod align;
mod diff;

use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::writer::Pace;
use super::{Run, SendError};
use crate::event::RunAgentInput;
use crate::value::to_text;
use crate::{Error, ErrorKind, Event, Limits, Value};

/// Saves a small state the steps of growing its text.
const FIRST_CAPACITY: usize = 1000;

impl Run {
    /// Replaces the shared state. What [`Value::from_serde`] refuses is refused, such as NaN.
    pub async fn state(&self, state: &(impl Serialize + ?Sized)) -> Result<(), SendError> {
        self.apply_backpressure(self.write_state(state)).await
    }

    /// Where the response is text, the state goes straight to text, and is never encoded.
    fn write_state(&self, state: &(impl Serialize + ?Sized)) -> Result<Pace, SendError> {
        if self.owner.is_some() || self.shared.update(|writer| writer.format().is_frames()) {
            let snapshot = Value::from_serde(state).map_err(SendError::Refused)?;
            return self.write(&Event::state_snapshot(snapshot));
        }
        let mut json = Vec::with_capacity(FIRST_CAPACITY);
        json.extend_from_slice(br#"{"type":"STATE_SNAPSHOT","snapshot":"#);
        let json = to_text(state, json, Limits::DEFAULT.max_depth());
        let mut json = json.map_err(SendError::Refused)?;
        json.push(b'}');
        // No rule of order looks at the state itself.
        let stand_in = Event::state_snapshot(Value::NULL);
        (self.shared).write(|writer| writer.write_as_json(&stand_in, &json))
    }

    /// Reads the input's state as a `T`. One that is absent, null or `{}` gives `T::default()`.
    /// Make one for the run and share it, since a second would start from the input again.
    ///
    /// Members that `T` does not have are removed at the first [`send`](SharedState::send). To keep
    /// those of a front end, give `T` a `#[serde(flatten)]` map. serde buffers such a map in
    /// 64-bit numbers, so a longer integer in it is refused.
    ///
    /// A state that does not fit `T` is the caller's fault. Return the [`SendError::InvalidState`]
    /// from the agent, and the run ends with `RUN_ERROR` `invalid_state`, which names the member.
    pub fn shared_state<T>(&self, input: &RunAgentInput<'_>) -> Result<SharedState<T>, SendError>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        let state = input.state.as_ref().filter(|state| !state.is_null());
        let is_empty = |it: &Value<'_>| {
            it.view()
                .as_object()
                .is_some_and(|mut it| it.next().is_none())
        };
        let value = match state.filter(|state| !is_empty(state)) {
            None => T::default(),
            Some(state) => {
                (state.to_serde()).map_err(|it| SendError::InvalidState(InvalidState::new(it)))?
            }
        };
        Ok(SharedState {
            run: self.clone(),
            value,
            sent: state.map(|state| state.borrowed().into_owned()),
            changes: 0,
        })
    }
}

/// Why the state in a run's input does not fit the agent's type.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the input's state does not fit the agent's type: {0}")]
pub struct InvalidState(Error);

impl InvalidState {
    /// The code of the `RUN_ERROR`.
    pub(super) const CODE: &str = "invalid_state";

    /// serde quotes a wrong string whole, however long it is.
    const MAX_CHARS: usize = 400;

    fn new(error: Error) -> Self {
        let error = error.inside_member("state");
        Self(match error.kind() {
            ErrorKind::Conversion { problem } if problem.starts_with("missing field") => {
                error.with_hint("`#[serde(default)]` allows absent members")
            }
            _ => error,
        })
    }

    /// What is wrong, and at which path of the input.
    pub fn error(&self) -> &Error {
        &self.0
    }

    /// What the caller is told. The hint is for the agent's author, and is left out.
    pub(super) fn message(&self) -> String {
        let cut = |text: &str| String::from_iter(text.chars().take(Self::MAX_CHARS));
        let (path, problem) = (cut(self.0.path()), cut(&self.0.kind().to_string()));
        format!("The request's state does not fit the agent, at {path}: {problem}")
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
    sent: Option<Value<'static>>,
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
        let new = Value::from_serde(&self.value).map_err(SendError::Refused)?;
        let patch = self.sent.as_ref().and_then(|old| diff::patch(old, &new));
        let tag = self.run.owner.as_deref();
        // One lock covers the choice and the write, so that no other change can come between them.
        let pace = self.run.shared.write(|writer| {
            let mut event = match patch.filter(|_| writer.state_changes == self.changes) {
                Some(patch) if patch.is_empty() => return Ok(Pace::Continue),
                Some(patch) => Event::state_delta(patch),
                None => Event::state_snapshot(new.borrowed()),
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
