//! One call of a Lua script, with the keys that it declares.

use redis::{Arg, Cmd, ToRedisArgs};

use crate::resume::store::Size;

/// Room for the keys of a token's call, or for its arguments.
const USUAL_COUNT: usize = 12;
const USUAL_BYTES: usize = 384;

pub(super) struct Script {
    source: String,
    hash: String,
}

impl Script {
    pub(super) fn new(operations: &str) -> Self {
        Self::without_helpers(&[include_str!("helpers.lua"), operations].concat())
    }

    pub(super) fn without_helpers(operations: &str) -> Self {
        let source = [include_str!("prelude.lua"), operations].concat();
        let hash = redis::Script::new(&source).get_hash().to_owned();
        Self { source, hash }
    }
}

/// There is one for every token, so its keys and its arguments each share one buffer.
pub(super) struct Call {
    script: &'static Script,
    pub(super) partition: Option<u8>,
    /// Each is followed by a space, which no key has.
    keys: String,
    arguments: Cmd,
    pub(super) size: Size,
}

impl Call {
    /// `partition` is absent on a single Redis.
    pub(super) fn new(script: &'static Script, partition: Option<u8>, operation: &str) -> Self {
        let call = Self {
            script,
            partition,
            keys: String::with_capacity(USUAL_BYTES),
            arguments: Cmd::with_capacity(USUAL_COUNT, USUAL_BYTES),
            size: Size::Small,
        };
        call.key(&["nothing"]).arg(operation)
    }

    /// Declares the key that ends in these parts. On a Cluster it has the hash tag of a partition.
    pub(super) fn key(mut self, parts: &[&str]) -> Self {
        self.keys.push_str("agui-wire:");
        if let Some(partition) = self.partition {
            self.keys
                .extend(["{", itoa::Buffer::new().format(partition), "}:"]);
        }
        self.keys.extend(parts.iter().copied().chain([" "]));
        self
    }

    pub(super) fn arg(mut self, argument: impl ToRedisArgs) -> Self {
        self.arguments.arg(argument);
        self
    }

    /// A script that a node lacks is sent with its call. Loading it would ask every node of a
    /// Cluster, and so fail while any is down.
    pub(super) fn command(&self, is_cached: bool, more_keys: &[String]) -> Cmd {
        let (name, script) = match is_cached {
            true => ("EVALSHA", &self.script.hash),
            false => ("EVAL", &self.script.source),
        };
        let mut keys = Vec::with_capacity(USUAL_COUNT);
        keys.extend(
            self.keys
                .split_terminator(' ')
                .chain(more_keys.iter().map(String::as_str)),
        );
        let mut command = Cmd::with_capacity(2 * USUAL_COUNT, 2 * USUAL_BYTES);
        command.arg(name).arg(script).arg(keys.len()).arg(keys);
        for argument in self.arguments.args_iter() {
            if let Arg::Simple(bytes) = argument {
                command.arg(bytes);
            }
        }
        command
    }
}
