//! One reader of a run. It pulls from the store at its own pace, and so never holds the run back.

use std::sync::Arc;

use http::{Request, Response, StatusCode};
use tokio::time::timeout;

use super::Body;
use super::runs::Runs;
use super::store::{Batch, Handle, Page, Record, RunName, Stage, StoreError, Watch, persist};
use super::transcript::{Standing, placeholder};
use crate::Diagnostics;
use crate::codec::{Format, Item, Reader};
use crate::http::BoxError;
use crate::server::{Problem, Responder, Run, Shutdown};

pub(super) struct Follower {
    runs: Arc<Runs>,
    watch: Watch,
    name: RunName,
    /// How many events the client has.
    position: u64,
    standing: Standing,
    /// How many the run is known to have.
    known: u64,
    reader: Reader,
    has_warned: bool,
}

impl Follower {
    pub(super) fn new(runs: Arc<Runs>, handle: Handle, name: RunName) -> Self {
        Self {
            watch: runs.store.watch(handle),
            name,
            position: 0,
            standing: Standing::Before,
            known: 0,
            reader: Reader::new(Format::Json, runs.options.limits),
            has_warned: false,
            runs,
        }
    }

    pub(super) fn handle(&self) -> Handle {
        self.watch.handle()
    }

    /// The run's record, after which [`changed`](Self::changed) misses nothing.
    pub(super) async fn describe(&mut self) -> Result<Option<Record>, StoreError> {
        self.watch.look();
        // Only a read asks for news, and shows the owner that someone is waiting.
        self.runs.store.read(self.handle(), u64::MAX).await?;
        self.runs.store.describe(self.handle()).await
    }

    /// Waits for news, or until it is time to see whether an owner elsewhere is still alive.
    pub(super) async fn changed(&mut self) {
        let _ = timeout(self.runs.options.heartbeat(), self.watch.changed()).await;
    }

    /// Starts after the first `count` events. `None` if the run has gone.
    pub(super) async fn skip(mut self, count: u64) -> Result<Option<Self>, Problem> {
        let Some(last) = count.checked_sub(1) else {
            return Ok(Some(self));
        };
        let Some(page) = self.runs.store.read(self.handle(), last).await? else {
            return Ok(None);
        };
        (self.position, self.known) = (count, page.count);
        if let Some(line) = page
            .batch
            .lines
            .split_inclusive(|&byte| byte == b'\n')
            .next()
        {
            self.reader.push(line);
            let item = self.reader.read(&mut Diagnostics::new()).ok().flatten();
            self.standing = Standing::after(&item.ok_or_else(StoreError::corrupt)?, &self.name);
        } else if page.stage == Stage::Lost && last == page.count {
            // The client has had the error that stands for the missing end.
            self.standing = Standing::Failed;
        } else {
            let detail = format!("`after` is {count}, but the run has {} events", page.count);
            return Err(Problem::new(StatusCode::BAD_REQUEST, detail));
        }
        Ok(Some(self))
    }

    pub(super) fn respond(self, request: &Request<()>) -> Response<Body> {
        // A run can outlive this server, so a shutdown must not tell its reader that it failed.
        let mut request = request.clone();
        Shutdown::remove_from(request.extensions_mut());
        let responder = Responder::negotiate(&request, &self.runs.options.server);
        let format = responder.format();
        let responder = responder.continuing(self.standing == Standing::Inside);
        let name = self.name.as_str().to_owned();
        (responder.run("", name, move |run| self.follow(run, format))).map(Body::new)
    }

    async fn follow(mut self, run: Run, format: Format) -> Result<(), BoxError> {
        let (code, message) = match self.send_all(&run, format).await {
            Ok(None) => return Ok(()),
            Ok(Some(failure)) => failure,
            Err(error) if error.is::<StoreError>() => {
                tracing::error!("cannot read a run: {error}");
                ("store_unavailable", "The store of runs cannot be read.")
            }
            Err(error) => return Err(error),
        };
        match self.standing {
            Standing::Failed => Ok(()),
            Standing::Finished if self.position >= self.known => Ok(()),
            _ => Ok(run.fail(code, message).await?),
        }
    }

    /// Gives the code and message for a run whose last event turns out to be missing.
    async fn send_all(
        &mut self,
        run: &Run,
        format: Format,
    ) -> Result<Option<(&'static str, &'static str)>, BoxError> {
        loop {
            let local = self.watch.look();
            if let Some(local) = &local {
                self.known = self.known.max(local.count);
                if self.position >= local.count {
                    self.watch.changed().await;
                    continue;
                }
                if let Some(batch) = &local.latest
                    && batch.events.start == self.position
                {
                    self.send(batch, run, format).await?;
                    continue;
                }
            }
            let Some(page) = Box::pin(self.read()).await? else {
                return Ok(Some(("expired", "The run is no longer stored.")));
            };
            self.known = page.count;
            self.send(&page.batch, run, format).await?;
            match page.stage {
                _ if self.position < page.count => {}
                Stage::Starting | Stage::Running if local.is_some() => {}
                Stage::Starting | Stage::Running => self.changed().await,
                // The owner saw the response end here, so the agent chose its own `runId`.
                Stage::Ended if self.standing == Standing::Between => return Ok(None),
                Stage::Ended | Stage::Lost => {
                    let message = "The server that ran the agent has gone.";
                    return Ok(Some(("run_lost", message)));
                }
            }
        }
    }

    /// Waits for a store that is down as long as the run's owner would.
    async fn read(&self) -> Result<Option<Page>, StoreError> {
        let read = || self.runs.store.read(self.handle(), self.position);
        let page = match self.watch.was_given_up() {
            true => read().await?,
            false => persist(self.runs.options.lease, read).await?,
        };
        match page {
            // It has been restored from an older copy.
            Some(page) if page.count < self.known => Err(StoreError::corrupt()),
            page => Ok(page),
        }
    }

    async fn send(&mut self, batch: &Batch, run: &Run, format: Format) -> Result<(), BoxError> {
        let mut diagnostics = Diagnostics::new();
        self.reader.push(&batch.lines[..]);
        let damaged = |_| StoreError::corrupt();
        while let Some(item) = self.reader.read(&mut diagnostics).map_err(damaged)? {
            let known = |item: &Item<'_>| -> Result<bool, crate::Error> {
                let copy = item
                    .clone()
                    .enforce(&self.runs.options.limits, &mut Diagnostics::new());
                Ok(copy?.is_some())
            };
            if format != Format::Frames || matches!(item, Item::Event(_)) || known(&item)? {
                run.forward(&item).await?;
            } else {
                if !std::mem::replace(&mut self.has_warned, true) {
                    tracing::warn!("sent a placeholder for an event that protobuf cannot carry");
                }
                run.forward(&placeholder(&item)?).await?;
            }
            self.position += 1;
            self.standing = Standing::after(&item, &self.name);
        }
        match batch.events.is_empty() || self.position == batch.events.end {
            true => Ok(()),
            false => Err(StoreError::corrupt().into()),
        }
    }
}
