//! Finds the item that a chunk belongs to, and the items that an event ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::chunk::{Chunk, Lane};
use crate::{EntityKind, Error, Event, Limit, Limits, Violation};

/// There are few lanes, and then a B-tree finds one sooner than a key could be hashed.
type LaneMap = BTreeMap<Arc<str>, Arc<Lane>>;

/// The open chunked items. Routing changes nothing, so an event can still be refused after it.
#[derive(Clone, Debug, Default)]
pub(in crate::pipeline) struct Lanes {
    of_parent: Option<Arc<Lane>>,
    of_subagents: LaneMap,
    /// For messages, tool calls and reasoning messages.
    by_id: [LaneMap; 3],
    opened: u64,
    retained: usize,
    limits: Limits,
}

pub(in crate::pipeline) enum Route<'l> {
    /// Not a chunk, and ends no item.
    Pass,
    /// A later chunk of this item.
    Continue(&'l Lane),
    Change(Box<Change>),
}

pub(in crate::pipeline) struct Change {
    /// Oldest first.
    pub ends: Vec<Arc<Lane>>,
    /// The item of which the event is the first chunk.
    pub opens: Option<Arc<Lane>>,
}

impl Change {
    pub fn deliver(
        &self,
        event: Event<'_>,
        mut deliver: impl FnMut(Event<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.ends.iter().try_for_each(|lane| deliver(lane.end()))?;
        match &self.opens {
            Some(lane) => lane.start_with(event, deliver),
            None => deliver(event),
        }
    }
}

impl Lanes {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            ..Self::default()
        }
    }

    #[inline]
    pub fn route(&self, event: &Event<'_>) -> Result<Route<'_>, Error> {
        let Some(chunk) = Chunk::of(event) else {
            return Ok(
                match self.of_parent.is_none() && self.of_subagents.is_empty() {
                    true => Route::Pass,
                    false => self.route_explicit(event),
                },
            );
        };
        match self.continued_by(chunk)? {
            Some(lane) => lane.check(chunk).map(|()| Route::Continue(lane)),
            None => self.route_first(chunk),
        }
    }

    pub fn commit(&mut self, change: &Change) {
        for lane in &change.ends {
            self.retained -= lane.weight();
            self.by_id[lane.kind as usize].remove(&lane.id);
            match &lane.owner {
                Some(owner) => self.of_subagents.remove(owner),
                None => self.of_parent.take(),
            };
        }
        if let Some(lane) = &change.opens {
            self.opened += 1;
            self.retained += lane.weight();
            self.by_id[lane.kind as usize].insert(lane.id.clone(), lane.clone());
            match &lane.owner {
                Some(owner) => self.of_subagents.insert(owner.clone(), lane.clone()),
                None => self.of_parent.replace(lane.clone()),
            };
        }
    }

    #[inline]
    fn of(&self, owner: Option<&str>) -> Option<&Arc<Lane>> {
        match owner {
            Some(owner) => self.of_subagents.get(owner),
            None => self.of_parent.as_ref(),
        }
    }

    #[inline]
    fn continued_by(&self, chunk: Chunk<'_>) -> Result<Option<&Arc<Lane>>, Error> {
        let of_kind = &self.by_id[chunk.kind as usize];
        if let Some(id) = chunk.id {
            return Ok(of_kind.get(id));
        }
        let own = self.of(chunk.tag).filter(|lane| lane.kind == chunk.kind);
        match own {
            None if chunk.tag.is_none() && of_kind.len() > 1 => Err(ambiguous(chunk.kind)),
            None if chunk.tag.is_none() => Ok(of_kind.values().next()),
            own => Ok(own),
        }
    }

    fn route_first(&self, chunk: Chunk<'_>) -> Result<Route<'_>, Error> {
        let lane = Lane::open(chunk, self.opened)?;
        let ends = Vec::from_iter(self.of(chunk.tag).cloned());
        let open: usize = self.by_id.iter().map(LaneMap::len).sum();
        self.limits.admit(Limit::OpenItems, open - ends.len() + 1)?;
        self.limits
            .admit(Limit::RetainedBytes, self.retained + lane.weight())?;
        let opens = Some(Arc::new(lane));
        Ok(Route::Change(Box::new(Change { ends, opens })))
    }

    fn route_explicit(&self, event: &Event<'_>) -> Route<'_> {
        let mut ends: Vec<_> = match event {
            Event::Raw(_)
            | Event::ActivitySnapshot(_)
            | Event::ActivityDelta(_)
            | Event::ReasoningEncryptedValue(_)
            | Event::SubagentStarted(_) => return Route::Pass,
            Event::RunStarted(_)
            | Event::RunFinished(_)
            | Event::RunError(_)
            | Event::MessagesSnapshot(_) => self
                .by_id
                .iter()
                .flat_map(LaneMap::values)
                .cloned()
                .collect(),
            _ => match self.of(event.subagent_run_id()) {
                Some(lane) => vec![lane.clone()],
                None => return Route::Pass,
            },
        };
        ends.sort_by_key(|lane| lane.order);
        Route::Change(Box::new(Change { ends, opens: None }))
    }
}

#[cold]
fn ambiguous(kind: EntityKind) -> Error {
    let hint = format!("give it `{}` or `subagentRunId`", kind.id_member());
    Error::from(Violation::AmbiguousChunk).with_hint(hint)
}
