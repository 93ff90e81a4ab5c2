//! The leases on deliveries in Redis. `deliveries.lua` has the operations.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::join_all;

use super::script::{Call, Script};
use super::{Handle, Redis, RunName, StoreError, millis};
use crate::resume::store::{DeliveryLease, DeliveryRecord, Held, Span};

static DELIVERIES: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("deliveries.lua")));

impl Redis {
    pub(in crate::resume::store) async fn hold(
        &self,
        lease: &DeliveryLease,
        time: Duration,
        record: Option<&DeliveryRecord>,
    ) -> Result<Held, StoreError> {
        let mut call = self.on_delivery("hold", lease).arg(millis(time));
        if let Some(record) = record {
            let span =
                (record.span).map(|it| format!("{} {} {}", it.after, it.end, u8::from(it.is_last)));
            for (field, value) in [
                ("span", &span),
                ("user", &record.user),
                ("left_out", &record.left_out),
            ] {
                call = call.arg(value.as_ref().map(|value| (field, value)));
            }
        }
        Ok(match &*self.connector.invoke::<String>(&call).await? {
            "held" => Held::Yes,
            "gone" => Held::RunIsGone,
            _ => Held::Elsewhere,
        })
    }

    pub(in crate::resume::store) async fn take_over(
        &self,
        lease: &DeliveryLease,
        retention: Duration,
    ) -> Result<DeliveryRecord, StoreError> {
        let call = self.on_delivery("take_over", lease).arg(millis(retention));
        let (span, user, left_out): (Option<String>, _, _) = self.connector.invoke(&call).await?;
        let numbers = span.iter().flat_map(|it| it.split_whitespace());
        let span = match numbers
            .map(str::parse)
            .collect::<Result<Vec<u64>, _>>()
            .as_deref()
        {
            Ok([]) => None,
            Ok(&[after, end, is_last]) => Some(Span {
                after,
                end,
                is_last: is_last == 1,
            }),
            _ => return Err(StoreError::corrupt()),
        };
        Ok(DeliveryRecord {
            user,
            span,
            left_out,
        })
    }

    pub(in crate::resume::store) async fn finish_delivery(
        &self,
        lease: &DeliveryLease,
    ) -> Result<(), StoreError> {
        (self.connector.invoke(&self.on_delivery("finish", lease))).await
    }

    /// A partition that does not answer is left for the next time. So is one that has just stood
    /// still, since its leases have lapsed with their holders alive.
    pub(in crate::resume::store) async fn lapsed_deliveries(
        &self,
        time: Duration,
    ) -> Vec<(Handle, RunName)> {
        let lapsed = async |partition| {
            let call = on_deliveries("lapsed", partition).arg(millis(time));
            let members = self.connector.invoke::<Vec<String>>(&call).await.ok();
            members.filter(|_| !self.connector.is_recovering(partition))
        };
        let parse = |member: &String| {
            let (handle, name) = member.split_once(' ')?;
            Some((Handle::parse(handle)?, RunName(name.to_owned())))
        };
        let replies = join_all(self.partitions().map(lapsed)).await;
        replies
            .iter()
            .flatten()
            .flatten()
            .filter_map(parse)
            .collect()
    }

    fn on_delivery(&self, operation: &str, lease: &DeliveryLease) -> Call {
        let (handle, name) = (lease.handle.reveal(), lease.name.as_str());
        let call = on_deliveries(operation, self.partition(lease.handle)).key(&["run:", handle]);
        let call = (call.key(&["run:", handle, ":events"])).key(&["run:", handle, ":input"]);
        call.arg(format!("{handle} {name}"))
            .arg(lease.holder.as_str())
    }
}

fn on_deliveries(operation: &str, partition: Option<u8>) -> Call {
    Call::new(&DELIVERIES, partition, operation).key(&["deliveries"])
}
