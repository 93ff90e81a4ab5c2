use std::fmt;

use super::{Compatibility, Ending, Middleware, Next, Repair, Verifier, version};
use crate::codec::Item;
use crate::event::RunFinishedEvent;
use crate::{Diagnostics, Error, Event, Excerpt, Limits, WarningKind};

/// The stages that a consumer runs on every item, in the protocol's order: the compatibility
/// boundary, middleware, enforcement, chunk expansion and verification.
///
/// Call [`push`](Self::push) with each item that a reader gives, then [`finish`](Self::finish).
/// An error rejects the stream: the events before it stand, and no more should be pushed. See the
/// [module](super) for an example.
///
/// An id over 64 KiB must be stated by each event that needs it, and is not implied from an earlier
/// one.
#[derive(Default)]
pub struct Pipeline {
    compatibility: Compatibility,
    middleware: Vec<Box<dyn Middleware>>,
    checker: Checker,
}

/// The stages after middleware: enforcement of the schema, and verification of the order.
#[derive(Debug, Default)]
pub(crate) struct Checker {
    verifier: Verifier,
    limits: Limits,
}

impl Pipeline {
    /// A strict pipeline at the start of a stream.
    pub fn new(limits: Limits) -> Self {
        Self {
            checker: Checker::new(limits),
            ..Self::default()
        }
    }

    /// Adds middleware, after any that is there.
    #[must_use]
    pub fn with_middleware(mut self, middleware: impl Middleware + 'static) -> Self {
        self.middleware.push(Box::new(middleware));
        self
    }

    /// Adds every [`Repair`] as middleware.
    #[must_use]
    pub fn with_repairs(self) -> Self {
        Repair::ALL
            .iter()
            .copied()
            .fold(self, Self::with_middleware)
    }

    /// Starts anywhere in a stream. See [`Verifier::mid_run`].
    #[must_use]
    pub fn mid_run(mut self) -> Self {
        self.checker.verifier = self.checker.verifier.mid_run();
        self
    }

    /// Takes the next item, and calls `deliver` with each event that the application should see:
    /// none, one or several. An event that continues an open item costs no allocation.
    #[inline]
    pub fn push(
        &mut self,
        mut item: Item<'_>,
        diagnostics: &mut Diagnostics,
        mut deliver: impl FnMut(Event<'_>, &mut Diagnostics) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.compatibility.translate(&mut item, diagnostics);
        let result = match edit_in_place(&mut self.middleware, &mut item, diagnostics) {
            None => Ok(()),
            Some([]) => self.checker.expand(item, diagnostics, &mut deliver),
            Some(chain) => run_middleware(chain, item, diagnostics, &mut |item, diagnostics| {
                self.checker.expand(item, diagnostics, &mut deliver)
            }),
        };
        result.map_err(|error| locate(error, diagnostics))
    }

    /// Like [`push`](Self::push), but lends each event, and uses `item` up where it stands. With
    /// [`Reader::for_each`](crate::codec::Reader::for_each) no event is moved, which is fastest.
    #[inline]
    pub fn push_in_place(
        &mut self,
        item: &mut Item<'_>,
        diagnostics: &mut Diagnostics,
        mut deliver: impl FnMut(&Event<'_>, &mut Diagnostics) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.compatibility.translate(item, diagnostics);
        let checker = &mut self.checker;
        let result = match edit_in_place(&mut self.middleware, item, diagnostics) {
            None => Ok(()),
            Some([]) => checker.expand_in_place(item, diagnostics, &mut deliver),
            Some(chain) => {
                let item = std::mem::replace(item, Item::Done);
                run_middleware(chain, item, diagnostics, &mut |item, diagnostics| {
                    checker.expand(item, diagnostics, &mut |event, diagnostics| {
                        deliver(&event, diagnostics)
                    })
                })
            }
        };
        result.map_err(|error| locate(error, diagnostics))
    }

    /// Ends the stream: delivers what middleware held back, and says how the last run ended. If a
    /// run is open, or none began, the error [is truncation](Error::is_truncated).
    pub fn finish(
        &mut self,
        diagnostics: &mut Diagnostics,
        mut deliver: impl FnMut(Event<'_>, &mut Diagnostics) -> Result<(), Error>,
    ) -> Result<Ending, Error> {
        flush(
            &mut self.middleware,
            diagnostics,
            &mut |item, diagnostics| self.checker.expand(item, diagnostics, &mut deliver),
        )?;
        self.checker.finish(diagnostics)
    }

    /// In place of [`push`](Self::push), for a proxy: passes on each item as middleware left it,
    /// once a copy has been enforced and verified. So chunks stay chunks and unknown material
    /// survives, though the warnings say what a consumer would strip.
    ///
    /// ```
    /// use agui_wire::codec::{Format, Reader, Writer};
    /// use agui_wire::pipeline::{Ending, Pipeline};
    /// use agui_wire::{Diagnostics, Limits};
    ///
    /// let (limits, diagnostics) = (Limits::default(), &mut Diagnostics::new());
    /// let (mut reader, mut writer) = (Reader::new(Format::Json, limits), Writer::new(Format::Sse, limits));
    /// reader.push(&br#"{"type":"RUN_ERROR","message":"No tide table","retryAfter":5}"#[..]);
    /// reader.finish();
    ///
    /// let mut pipeline = Pipeline::new(limits);
    /// while let Some(item) = reader.read(diagnostics)? {
    ///     pipeline.relay(item, diagnostics, |item, diagnostics| writer.write_item(&item, diagnostics))?;
    /// }
    /// let ending = pipeline.finish_relay(diagnostics, |item, diagnostics| writer.write_item(&item, diagnostics))?;
    /// assert!(matches!(ending, Ending::Failed { message, .. } if message == "No tide table"));
    /// assert!(writer.as_bytes().ends_with(b"\"retryAfter\":5}\n\n"));
    /// # Ok::<(), agui_wire::Error>(())
    /// ```
    pub fn relay(
        &mut self,
        mut item: Item<'_>,
        diagnostics: &mut Diagnostics,
        mut forward: impl FnMut(Item<'_>, &mut Diagnostics) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.compatibility.translate(&mut item, diagnostics);
        run_middleware(
            &mut self.middleware,
            item,
            diagnostics,
            &mut |item, diagnostics| {
                self.checker.verify(&item, diagnostics)?;
                forward(item, diagnostics)
            },
        )
        .map_err(|error| locate(error, diagnostics))
    }

    /// In place of [`finish`](Self::finish), after [`relay`](Self::relay).
    pub fn finish_relay(
        &mut self,
        diagnostics: &mut Diagnostics,
        mut forward: impl FnMut(Item<'_>, &mut Diagnostics) -> Result<(), Error>,
    ) -> Result<Ending, Error> {
        flush(
            &mut self.middleware,
            diagnostics,
            &mut |item, diagnostics| {
                self.checker.verify(&item, diagnostics)?;
                forward(item, diagnostics)
            },
        )?;
        self.checker.finish(diagnostics)
    }

    /// The last stage, which knows what is open.
    pub fn verifier(&self) -> &Verifier {
        self.checker.verifier()
    }
}

impl Checker {
    pub(crate) fn new(limits: Limits) -> Self {
        let verifier = Verifier::new(limits);
        Self { verifier, limits }
    }

    pub(crate) fn verifier(&self) -> &Verifier {
        &self.verifier
    }

    #[inline]
    fn expand(
        &mut self,
        item: Item<'_>,
        diagnostics: &mut Diagnostics,
        deliver: &mut impl FnMut(Event<'_>, &mut Diagnostics) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let event = match item {
            Item::Event(event) => event,
            Item::Loose(loose) if loose.enforce(diagnostics) => loose.event,
            other => match other.enforce(&self.limits, diagnostics)? {
                Some(event) => event,
                None => return Ok(()),
            },
        };
        self.meet(&event, diagnostics);
        self.verifier
            .expand(event, |event| deliver(event, diagnostics))
    }

    #[inline(always)]
    fn expand_in_place(
        &mut self,
        item: &mut Item<'_>,
        diagnostics: &mut Diagnostics,
        deliver: &mut impl FnMut(&Event<'_>, &mut Diagnostics) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(event) = item.enforce_in_place(&self.limits, diagnostics)? else {
            return Ok(());
        };
        self.meet(event, diagnostics);
        self.verifier
            .expand_in_place(event, |event| deliver(event, diagnostics))
    }

    /// Verifies a copy of the item, and says whether it is of a known type.
    #[inline]
    pub(crate) fn verify(
        &mut self,
        item: &Item<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<bool, Error> {
        let copy;
        let event = match item {
            Item::Event(event) => event,
            Item::Loose(loose) if loose.enforce(diagnostics) => &loose.event,
            other => {
                let enforced = other.clone().enforce(&self.limits, diagnostics);
                copy = enforced.map_err(|error| locate(error, diagnostics))?;
                let Some(event) = &copy else { return Ok(false) };
                event
            }
        };
        self.meet(event, diagnostics);
        let verdict = self.verifier.verify(event);
        verdict.map_err(|error| locate(error, diagnostics))?;
        Ok(true)
    }

    pub(crate) fn finish(&self, diagnostics: &Diagnostics) -> Result<Ending, Error> {
        self.verifier
            .finish()
            .map_err(|error| locate(error, diagnostics))
    }

    #[inline]
    fn meet(&mut self, event: &Event<'_>, diagnostics: &mut Diagnostics) {
        match event {
            Event::RunStarted(run) => {
                version::compare(run.protocol_version.as_deref(), diagnostics)
            }
            Event::RunFinished(run) => self.compare_ids(run, diagnostics),
            _ => {}
        }
        self.verifier.number_next(diagnostics.position());
    }

    fn compare_ids(&self, run: &RunFinishedEvent<'_>, diagnostics: &mut Diagnostics) {
        let Some((thread_id, run_id)) = self.verifier.open_run() else {
            return;
        };
        for (started, finished, path) in [
            (thread_id, &run.thread_id, "/threadId"),
            (run_id, &run.run_id, "/runId"),
        ] {
            if started != finished {
                diagnostics.warn(
                    WarningKind::OtherRunId {
                        started: Excerpt::new(started),
                    },
                    path,
                );
            }
        }
    }
}

/// Runs middleware for as long as it can edit the item where it stands. Gives the rest of the chain,
/// or `None` if the item was dropped.
#[inline(always)]
pub(crate) fn edit_in_place<'c>(
    chain: &'c mut [Box<dyn Middleware>],
    item: &mut Item<'_>,
    diagnostics: &mut Diagnostics,
) -> Option<&'c mut [Box<dyn Middleware>]> {
    let mut done = 0;
    while let Some(goes_on) = chain
        .get_mut(done)
        .and_then(|it| it.edit(item, diagnostics))
    {
        goes_on.then_some(())?;
        done += 1;
    }
    chain.get_mut(done..)
}

pub(crate) fn run_middleware(
    chain: &mut [Box<dyn Middleware>],
    mut item: Item<'_>,
    diagnostics: &mut Diagnostics,
    last: &mut Next<'_>,
) -> Result<(), Error> {
    let Some(chain) = edit_in_place(chain, &mut item, diagnostics) else {
        return Ok(());
    };
    if !chain.is_empty() {
        item.open(diagnostics);
    }
    match chain {
        [] => last(item, diagnostics),
        [only] => only.process(item, diagnostics, last),
        [first, rest @ ..] => first.process(item, diagnostics, &mut |item, diagnostics| {
            run_middleware(rest, item, diagnostics, last)
        }),
    }
}

fn flush(
    mut chain: &mut [Box<dyn Middleware>],
    diagnostics: &mut Diagnostics,
    last: &mut Next<'_>,
) -> Result<(), Error> {
    while let [first, rest @ ..] = chain {
        first.finish(diagnostics, &mut |item, diagnostics| {
            run_middleware(rest, item, diagnostics, last)
        })?;
        chain = rest;
    }
    Ok(())
}

/// Gives an error the reader's position, unless it has a place of its own.
#[cold]
fn locate(error: Error, diagnostics: &Diagnostics) -> Error {
    let (own, current) = (error.position(), diagnostics.position());
    match own.line().or(own.byte()).is_none() && current.event().is_some() {
        true => error.with_position(current),
        false => error,
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline")
            .field("middleware", &self.middleware.len())
            .field("verifier", &self.checker.verifier)
            .finish_non_exhaustive()
    }
}
