//! One call of a Lua script, with the keys that it declares.

use redis::{Cmd, ToRedisArgs};

use crate::resume::store::Size;

pub(super) struct Script {
    source: String,
    hash: String,
}

impl Script {
    pub(super) fn new(operations: &str) -> Self {
        let source = [include_str!("prelude.lua"), operations].concat();
        let hash = redis::Script::new(&source).get_hash().to_owned();
        Self { source, hash }
    }
}

pub(super) struct Call {
    script: &'static Script,
    pub(super) partition: Option<u8>,
    /// Every key begins with this. On a Cluster it has the hash tag of a partition.
    prefix: String,
    keys: Vec<String>,
    arguments: Vec<Vec<u8>>,
    pub(super) size: Size,
}

impl Call {
    /// `partition` is absent on a single Redis.
    pub(super) fn new(script: &'static Script, partition: Option<u8>, operation: &str) -> Self {
        let tag = partition.map(|partition| format!("{{{partition}}}:"));
        let call = Self {
            script,
            partition,
            prefix: format!("agui-wire:{}", tag.unwrap_or_default()),
            keys: Vec::new(),
            arguments: Vec::new(),
            size: Size::Small,
        };
        call.key(&["nothing"]).arg(operation)
    }

    /// Declares the key that is the prefix and these parts.
    pub(super) fn key(mut self, parts: &[&str]) -> Self {
        self.keys.push([&[&*self.prefix], parts].concat().concat());
        self
    }

    pub(super) fn arg(mut self, argument: impl ToRedisArgs) -> Self {
        argument.write_redis_args(&mut self.arguments);
        self
    }

    /// A script that a node lacks is sent with its call. Loading it would ask every node of a
    /// Cluster, and so fail while any is down.
    pub(super) fn command(&self, is_cached: bool, more_keys: &[String]) -> Cmd {
        let (name, script) = match is_cached {
            true => ("EVALSHA", &self.script.hash),
            false => ("EVAL", &self.script.source),
        };
        let mut command = redis::cmd(name);
        command.arg(script).arg(self.keys.len() + more_keys.len());
        command.arg(&self.keys).arg(more_keys).arg(&self.arguments);
        command
    }
}
