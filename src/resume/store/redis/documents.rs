//! Documents in Redis. `documents.lua` has the operations.

use std::sync::LazyLock;

use bytes::Bytes;

use super::script::{Call, Script};
use super::{Redis, StoreError};
use crate::resume::store::documents::{Address, Change, Found, Place, Written, now};
use crate::resume::store::ids::{PARTITIONS, partition_of};
use crate::resume::store::{Digest, Handle, Size};

static DOCUMENTS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("documents.lua")));

static LINK: LazyLock<Script> =
    LazyLock::new(|| Script::without_helpers("return redis.call('GET', KEYS[2])"));

impl Redis {
    pub(in crate::resume::store) async fn parts(
        &self,
        address: Address,
        names: Vec<String>,
    ) -> Result<Found<Option<Bytes>>, StoreError> {
        let call = self.on_document("parts", address).arg(names);
        (self.find(&call, |part: Option<Vec<u8>>| part.map(Bytes::from))).await
    }

    pub(in crate::resume::store) async fn index(
        &self,
        address: Address,
    ) -> Result<Found<(String, Bytes)>, StoreError> {
        let call = self.on_document("index", address);
        (self.find(&call, |(name, value): (String, Vec<u8>)| {
            (name, value.into())
        }))
        .await
    }

    pub(in crate::resume::store) async fn change(
        &self,
        change: Change,
    ) -> Result<Written, StoreError> {
        let may_give_way = change.memory_limit.is_some().into();
        let call = self.on_document("change", change.address);
        let call = call.arg(&[change.from, change.to, now(), may_give_way]);
        let call = change.parts.into_iter().fold(call, |call, (name, value)| {
            call.arg(name).arg(&value.unwrap_or_default()[..])
        });
        Ok(match &*self.connector.invoke::<String>(&call).await? {
            "yes" => Written::Yes,
            "full" => Written::Full,
            _ => Written::Conflict,
        })
    }

    pub(in crate::resume::store) async fn delete(
        &self,
        address: Address,
        revision: u64,
    ) -> Result<bool, StoreError> {
        let call = self.on_document("delete", address).arg(revision);
        self.connector.invoke(&call).await
    }

    pub(in crate::resume::store) async fn list(
        &self,
        user: Digest,
        list: Digest,
        start: Option<Place>,
        count: usize,
    ) -> Result<Vec<Place>, StoreError> {
        let start = start.map(|(time, key)| format!("({time:020} {}", key.as_str()));
        let call = Call::new(&DOCUMENTS, self.partition_of(user), "list");
        let call = call.key(&["threads:", list.as_str()]);
        let call = call.arg(start.as_deref().unwrap_or("+")).arg(count);
        let place = |text: &String| {
            let (time, key) = text.split_once(' ')?;
            time.parse().ok().zip(Digest::parse(key))
        };
        let places: Vec<String> = self.connector.invoke(&call).await?;
        (places.iter().map(place).collect::<Option<_>>()).ok_or_else(StoreError::corrupt)
    }

    pub(in crate::resume::store) async fn unused_since(
        &self,
        time: u64,
        count: usize,
    ) -> Result<Vec<Address>, StoreError> {
        let is_cluster = self.connector.is_cluster();
        let mut unused = Vec::new();
        for partition in 0..if is_cluster { PARTITIONS } else { 1 } {
            let call = Call::new(&DOCUMENTS, is_cluster.then_some(partition), "unused");
            let call = call.key(&["threads-by-use"]).arg(time).arg(count);
            for address in self.connector.invoke::<Vec<String>>(&call).await? {
                let digests: Vec<_> = address.split(' ').filter_map(Digest::parse).collect();
                let [user, list, key] = digests.try_into().map_err(|_| StoreError::corrupt())?;
                unused.push(Address { user, list, key });
            }
        }
        Ok(unused)
    }

    /// The run that a link of an earlier release leads to. `group` selects its partition.
    pub(in crate::resume::store) async fn follow(
        &self,
        group: Digest,
        name: Digest,
    ) -> Result<Option<Handle>, StoreError> {
        let call = Call::new(&LINK, self.partition_of(group), "follow");
        let call = call.key(&["link:", name.as_str()]);
        let target: Option<String> = self.connector.invoke(&call).await?;
        Ok(target.and_then(|it| Handle::parse(&it)))
    }

    async fn find<R: redis::FromRedisValue, T>(
        &self,
        call: &Call,
        convert: impl Fn(R) -> T,
    ) -> Result<Found<T>, StoreError> {
        let (revision, user_bytes, parts): (_, _, Vec<R>) = self.connector.invoke(call).await?;
        Ok(Found {
            revision,
            user_bytes,
            parts: parts.into_iter().map(convert).collect(),
        })
    }

    /// A thread may be large, so all of this stays off the connection that tokens take.
    fn on_document(&self, operation: &str, address: Address) -> Call {
        let [user, list, key] = [&address.user, &address.list, &address.key].map(Digest::as_str);
        let mut call = Call::new(&DOCUMENTS, self.partition_of(address.user), operation)
            .key(&["thread:", key])
            .key(&["thread:", key, ":index"])
            .key(&["threads:", list])
            .key(&["threads-by-use"])
            .key(&["thread-bytes"])
            .arg([user, list, key].join(" "));
        call.size = Size::Large;
        call
    }

    fn partition_of(&self, digest: Digest) -> Option<u8> {
        (self.connector.is_cluster()).then(|| partition_of(digest.as_str()))
    }
}
