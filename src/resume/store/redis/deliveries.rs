//! The leases on deliveries in Redis. `deliveries.lua` has the operations.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::join_all;

use super::script::{Call, Script};
use super::{Digest, Handle, Redis, StoreError, millis};
use crate::resume::store::{Held, Span};

static DELIVERIES: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("deliveries.lua")));

impl Redis {
    pub(in crate::resume::store) async fn hold(
        &self,
        handle: Handle,
        holder: Digest,
        time: Duration,
        span: Option<Span>,
    ) -> Result<Held, StoreError> {
        let span = span.map(|it| format!("{} {} {}", it.after, it.end, u8::from(it.is_last)));
        let call = self.on_delivery("hold", handle).arg(holder.as_str());
        let call = call.arg(millis(time)).arg(span);
        Ok(match &*self.connector.invoke::<String>(&call).await? {
            "held" => Held::Yes,
            "gone" => Held::RunIsGone,
            _ => Held::Elsewhere,
        })
    }

    pub(in crate::resume::store) async fn take_over(
        &self,
        handle: Handle,
        holder: Digest,
    ) -> Result<Option<Span>, StoreError> {
        let call = self.on_delivery("take_over", handle).arg(holder.as_str());
        let span: Option<String> = self.connector.invoke(&call).await?;
        let numbers = span.iter().flat_map(|it| it.split_whitespace());
        match numbers
            .map(str::parse)
            .collect::<Result<Vec<u64>, _>>()
            .as_deref()
        {
            Ok([]) => Ok(None),
            Ok(&[after, end, is_last]) => Ok(Some(Span {
                after,
                end,
                is_last: is_last == 1,
            })),
            _ => Err(StoreError::corrupt()),
        }
    }

    pub(in crate::resume::store) async fn finish_delivery(
        &self,
        handle: Handle,
    ) -> Result<(), StoreError> {
        (self.connector.invoke(&self.on_delivery("finish", handle))).await
    }

    /// A partition that does not answer is left for the next time.
    pub(in crate::resume::store) async fn lapsed_deliveries(&self, time: Duration) -> Vec<Handle> {
        let lapsed = async |partition| {
            let call = on_deliveries("lapsed", partition).arg(millis(time));
            self.connector.invoke::<Vec<String>>(&call).await
        };
        let replies = join_all(self.partitions().map(lapsed)).await;
        let handles = replies.iter().flatten().flatten();
        handles.filter_map(|it| Handle::parse(it)).collect()
    }

    fn on_delivery(&self, operation: &str, handle: Handle) -> Call {
        let call = on_deliveries(operation, self.partition(handle));
        call.key(&["run:", handle.reveal()]).arg(handle.reveal())
    }
}

fn on_deliveries(operation: &str, partition: Option<u8>) -> Call {
    Call::new(&DELIVERIES, partition, operation).key(&["deliveries"])
}
