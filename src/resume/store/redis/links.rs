//! The links of threads in Redis. `links.lua` has the operations.

use std::sync::LazyLock;
use std::time::Duration;

use super::script::{Call, Script};
use super::{Handle, Redis, StoreError, millis};
use crate::resume::store::ids::partition_of;
use crate::resume::store::{Links, Targets};

static LINKS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("links.lua")));

impl Redis {
    pub(in crate::resume::store) async fn follow(
        &self,
        links: &Links,
    ) -> Result<Targets, StoreError> {
        let call = self.on_links("follow", links);
        let targets: Vec<String> = self.connector.invoke(&call).await?;
        Ok(targets.iter().map(|it| Handle::parse(it)).collect())
    }

    pub(in crate::resume::store) async fn relink(
        &self,
        links: &Links,
        old: Option<&Targets>,
        new: &Targets,
        lifetime: Duration,
    ) -> Result<bool, StoreError> {
        let targets = new.iter().chain(old.into_iter().flatten());
        let call = self.on_links("relink", links).arg(millis(lifetime));
        let call = targets.fold(call, |call, target| {
            call.arg(target.as_ref().map_or("", Handle::reveal))
        });
        self.connector.invoke(&call).await
    }

    pub(in crate::resume::store) async fn renew_links(
        &self,
        links: &Links,
        handle: Handle,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        let call = self.on_links("renew", links).arg(millis(lifetime));
        self.connector.invoke(&call.arg(handle.reveal())).await
    }

    fn on_links(&self, operation: &str, links: &Links) -> Call {
        let partition = (self.connector.is_cluster()).then(|| partition_of(links.group.as_str()));
        let call = Call::new(&LINKS, partition, operation);
        (links.names.iter()).fold(call, |call, name| call.key(&["link:", name.as_str()]))
    }
}
