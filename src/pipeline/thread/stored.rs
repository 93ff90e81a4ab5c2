//! One message of a thread, in a form that is cheap to change.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem;
use std::sync::OnceLock;

use super::budget::Budget;
use super::size::{KEY_WEIGHT, measure, measure_encoded};
use super::tree::Tree;
use super::weight::{ENTRY_WEIGHT, MESSAGE_WEIGHT, weigh};
use crate::event::{Content, ContentPart, Message, ToolCall};
use crate::pipeline::long_running::{calls_of, encode};
use crate::value::Object;
use crate::{Error, Json, Map};

/// A message holds open values as encoded bytes, which cannot be changed in part. So those that
/// change are kept beside it as trees, and encoded when someone looks.
#[derive(Clone, Debug)]
pub(super) struct Stored {
    message: Message<'static>,
    activity: Option<Box<Tree>>,
    /// Metadata that has been merged into: the message's under `None`, a call's under its index.
    metadata: BTreeMap<Option<usize>, Object>,
    view: OnceLock<Box<Message<'static>>>,
    /// Without the activity's.
    weight: usize,
    /// The number of the last snapshot that had this very message.
    pub confirmed_by: u64,
}

impl Stored {
    #[inline]
    pub fn boxed(message: Message<'static>) -> Box<Self> {
        let mut stored = Box::new(Self {
            message,
            activity: None,
            metadata: BTreeMap::new(),
            view: OnceLock::new(),
            weight: 0,
            confirmed_by: 0,
        });
        if let Message::Activity(it) = &mut stored.message {
            let content = Json::from(&mem::take(&mut it.content));
            stored.activity = Some(Box::new(Tree::new(content)));
        }
        stored.weight = weigh(&stored.message);
        stored
    }

    /// The message, without what is kept beside it.
    pub fn bare(&self) -> &Message<'static> {
        &self.message
    }

    pub fn view(&self) -> &Message<'static> {
        match self.is_plain() {
            true => &self.message,
            false => self.view.get_or_init(|| Box::new(self.assemble())),
        }
    }

    /// Whether it is this message. It is not put together to find that out.
    pub fn is_plainly(&self, message: &Message<'_>) -> bool {
        self.is_plain() && self.message == *message
    }

    /// Whether nothing is kept beside the message.
    fn is_plain(&self) -> bool {
        self.activity.is_none() && self.metadata.is_empty()
    }

    pub fn forget_view(&mut self) {
        self.view.take();
    }

    pub fn activity(&self) -> Option<&Json> {
        self.activity.as_deref().map(Tree::json)
    }

    pub fn weight(&self) -> usize {
        self.weight + self.activity.as_deref().map_or(0, Tree::weight)
    }

    /// Gives `None` for an activity message, which has no text.
    pub fn extend_text(
        &mut self,
        delta: &str,
        metadata: Option<&Map<'_>>,
        budget: &Budget<'_>,
    ) -> Option<Result<(), Error>> {
        let text = match &mut self.message {
            Message::Activity(_) => return None,
            _ if delta.is_empty() => &mut Cow::default(),
            Message::Assistant(it) => it.content.get_or_insert_default(),
            Message::Developer(it) => &mut it.content,
            Message::System(it) => &mut it.content,
            Message::Reasoning(it) => &mut it.content,
            Message::User(it) => last_text(&mut it.content)?,
            Message::Tool(it) => last_text(&mut it.content)?,
        };
        Some(budget.append(text, delta).map(|()| {
            self.weight += delta.len();
            self.merge_metadata(metadata);
        }))
    }

    pub fn add_call(&mut self, call: ToolCall<'static>) -> Option<usize> {
        let Message::Assistant(message) = &mut self.message else {
            return None;
        };
        self.weight += ENTRY_WEIGHT + call.id.len() + call.function.name.len();
        let calls = message
            .tool_calls
            .get_or_insert_with(|| Vec::with_capacity(1));
        calls.push(call);
        Some(calls.len() - 1)
    }

    pub fn extend_call(
        &mut self,
        index: usize,
        delta: &str,
        metadata: Option<&Map<'_>>,
        budget: &Budget<'_>,
    ) -> Option<Result<(), Error>> {
        let arguments = &mut call_mut(&mut self.message, index)?.function.arguments;
        Some(budget.append(arguments, delta).map(|()| {
            self.weight += delta.len();
            metadata.and_then(|metadata| self.merge(Some(index), metadata));
        }))
    }

    pub fn set_result(&mut self, content: Content<'static>, owner: Option<&str>) {
        let removed = weigh(&self.message);
        if let Message::Tool(it) = &mut self.message {
            (it.content, it.subagent_run_id) = (content, owner.map(|id| id.to_owned().into()));
        }
        self.reweigh(weigh(&self.message), removed);
    }

    /// Gives `None` for an activity message, which cannot hold one.
    pub fn set_encrypted(&mut self, call: Option<usize>, value: &str) -> Option<()> {
        let slot = match call {
            Some(index) => &mut call_mut(&mut self.message, index)?.encrypted_value,
            None => self.message.encrypted_value_mut()?,
        };
        let former = slot.replace(value.to_owned().into());
        self.reweigh(value.len(), former.map_or(0, |former| former.len()));
        Some(())
    }

    /// Takes all but the metadata from another activity message.
    pub fn replace_activity(&mut self, message: Message<'static>) {
        // The old tree goes first, so that the two are never in memory together.
        self.activity = None;
        let Self {
            mut message,
            activity,
            weight,
            ..
        } = *Self::boxed(message);
        let metadata = self.message.metadata_mut().and_then(Option::take);
        self.reweigh(weight, weigh(&self.message));
        if let Some(slot) = message.metadata_mut() {
            *slot = metadata;
        }
        (self.message, self.activity) = (message, activity);
    }

    /// Adopts the type if the patch applies. Gives `None` for any other kind of message.
    pub fn patch_activity<E>(
        &mut self,
        activity_type: &str,
        patch: impl FnOnce(&mut Tree) -> Result<(), E>,
    ) -> Option<Result<(), E>> {
        let outcome = patch(self.activity.as_mut()?);
        if let (Ok(()), Message::Activity(it)) = (&outcome, &mut self.message) {
            let former = mem::replace(&mut it.activity_type, activity_type.to_owned().into());
            self.reweigh(activity_type.len(), former.len());
        }
        Some(outcome)
    }

    pub fn merge_metadata(&mut self, metadata: Option<&Map<'_>>) {
        metadata.and_then(|metadata| self.merge(None, metadata));
    }

    /// The weight of the trees that merging `update` would build, if any.
    pub fn merge_weight(&self, call: Option<usize>, update: &Map<'_>) -> Option<usize> {
        let weight = |map: &Map<'_>| measure_encoded(map.view()).weight;
        if self.metadata.contains_key(&call) {
            return Some(weight(update));
        }
        let current = match call {
            Some(index) => calls_of(&self.message).get(index)?.metadata.as_ref(),
            None => self.message.metadata(),
        }?;
        (current != update).then(|| weight(current) + weight(update))
    }

    fn merge(&mut self, call: Option<usize>, update: &Map<'_>) -> Option<()> {
        let slot = metadata_mut(&mut self.message, call)?;
        let (mut added, mut removed) = (0, 0);
        // Most messages get metadata once, or the same again and again, and need no tree.
        match slot {
            _ if self.metadata.contains_key(&call) => {}
            Some(current) if current.as_bytes() == update.as_bytes() => return Some(()),
            Some(current) => {
                let current = mem::take(current);
                let tree = Json::from(&current);
                (added, removed) = (
                    ENTRY_WEIGHT + measure(&tree).weight,
                    current.as_bytes().len(),
                );
                if let Json::Object(object) = tree {
                    self.metadata.insert(call, object);
                }
            }
            None => {
                *slot = Some(update.clone().into_owned());
                self.weight += update.as_bytes().len();
                return Some(());
            }
        }
        let merged = self.metadata.get_mut(&call)?;
        for (key, value) in update.iter() {
            let value = Json::from(value);
            added += measure(&value).weight;
            match merged.insert(key, value) {
                Some(former) => removed += measure(&former).weight,
                None => added += KEY_WEIGHT + key.len(),
            }
        }
        self.reweigh(added, removed);
        Some(())
    }

    /// A removal is not always weighed as its addition was, so this must not go below zero.
    fn reweigh(&mut self, added: usize, removed: usize) {
        self.weight = (self.weight + added)
            .saturating_sub(removed)
            .max(MESSAGE_WEIGHT);
    }

    fn assemble(&self) -> Message<'static> {
        let mut message = self.message.clone();
        if let (Message::Activity(it), Some(tree)) = (&mut message, &self.activity) {
            it.content = encode(tree.json());
        }
        for (&call, merged) in &self.metadata {
            if let Some(slot) = metadata_mut(&mut message, call) {
                *slot = Some(encode(&merged.clone().into()));
            }
        }
        message
    }
}

fn call_mut<'m, 'a>(message: &'m mut Message<'a>, index: usize) -> Option<&'m mut ToolCall<'a>> {
    match message {
        Message::Assistant(it) => it.tool_calls.as_mut()?.get_mut(index),
        _ => None,
    }
}

fn metadata_mut<'m, 'a>(
    message: &'m mut Message<'a>,
    call: Option<usize>,
) -> Option<&'m mut Option<Map<'a>>> {
    match call {
        Some(index) => Some(&mut call_mut(message, index)?.metadata),
        None => message.metadata_mut(),
    }
}

/// Where streamed text goes: a list of parts keeps them, and ends in a text part.
fn last_text<'c, 'a>(content: &'c mut Content<'a>) -> Option<&'c mut Cow<'a, str>> {
    let parts = match content {
        Content::Text(text) => return Some(text),
        Content::Parts(parts) => parts,
    };
    if !matches!(parts.last(), Some(ContentPart::Text(_))) {
        parts.push(ContentPart::text(""));
    }
    match parts.last_mut()? {
        ContentPart::Text(part) => Some(&mut part.text),
        _ => None,
    }
}
