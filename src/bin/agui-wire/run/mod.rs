//! `agui-wire run`

mod live;
mod view;

use std::cell::Cell;
use std::error::Error as _;
use std::future::pending;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use agui_wire::client::{self, Client, ErrorKind, Events};
use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::{Pipeline, Thread};
use agui_wire::{Diagnostics, Event, Limits};
use futures_util::FutureExt;

use self::view::{Target, View};
use crate::failure::{Failure, Result};
use crate::input::Warnings;
use crate::output::OutputArgs;
use crate::{duration, report};

const WAIT_FOR_LOCATION: Duration = Duration::from_secs(3);

/// Run an agent and print its events
///
/// A terminal shows the text as it streams; anything else gets JSON Lines. The events have been
/// through the strict consumer pipeline. The exit status is 1 if the run failed, was cut off or
/// was rejected. A resumable run is rejoined if its connection breaks, and cancelled by Ctrl-C.
/// Given a run's location, it prints that run from its first event, or with ?after=N from the
/// one after the Nth, and Ctrl-C only leaves it.
///
/// The exit status is 2 if no connection was made. A second Ctrl-C does not wait for a cancelled
/// run's last events. HTTPS trusts the system's root certificates, or those in SSL_CERT_FILE.
#[derive(clap::Args)]
pub struct Args {
    /// The agent's address, as in http://127.0.0.1:8000/ or ws://127.0.0.1:8000/ws, or the location of a run to attach to
    url: String,

    /// The run's input, or `-` for standard input
    #[arg(long, value_name = "REQUEST.json", conflicts_with = "message")]
    input: Option<PathBuf>,

    /// Start a new thread with this message from the user
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,

    /// Ask for SSE alone, or for JSON on a WebSocket, and not for protobuf
    #[arg(long)]
    sse: bool,

    /// The format to write [default: text on a terminal, otherwise jsonl]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    to: Option<Target>,

    /// With `--to frames`, round long integers, with warnings, and do not fail
    #[arg(long, requires = "to")]
    lossy: bool,

    /// Print JSON Lines, and end them with a line of the thread's `messages` and `state`
    #[arg(long, conflicts_with = "to")]
    thread: bool,

    #[command(flatten)]
    output: OutputArgs,

    /// Send this header too; may be repeated
    #[arg(short = 'H', long = "header", value_name = "'NAME: VALUE'")]
    headers: Vec<String>,

    /// Mend snake_case keys, null optionals and [DONE], each with a warning
    #[arg(long)]
    repair: bool,

    /// Give up if no connection is made in this time; 0 leaves it to the system
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration::parse)]
    connect_timeout: Duration,

    /// Give up after this much silence; 0 waits for ever
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration::parse)]
    idle_timeout: Duration,

    /// Try this long to rejoin a resumable run after a break; 0 never rejoins
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration::parse)]
    rejoin_timeout: Duration,
}

pub fn run(args: &Args, limits: Limits) -> Result {
    let client = client(args, limits)?;
    let attached = location(&args.url);
    if attached.is_some() && (args.input.is_some() || args.message.is_some()) {
        return Err(Failure::usage(
            "the URL is the location of a run that has started, so it takes no input",
        ));
    }
    let after = attached.as_ref().map_or(Ok(0), |_| after(&args.url))?;
    let input = input(args, limits)?;
    let thread = args.thread.then(|| Thread::from_input(&input, limits));
    let mut thread = thread.transpose()?;
    let to = args.to.or(args.thread.then_some(Target::Jsonl));
    // Opened first, so that an unwritable file does not waste a run.
    let mut view = View::open(to, args.lossy, &args.output, limits)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| Failure::io("start the client", &error))?;
    let shown = runtime.block_on(async {
        let mut events = match &attached {
            Some(location) => client.rejoin(location).await?,
            None => start(&client, &input).await?,
        };
        if args.repair {
            events = events.with_pipeline(Pipeline::new(limits).with_repairs());
        }
        let mut losses = Diagnostics::new();
        let location = events.location().filter(|_| attached.is_none());
        let (location, is_interrupted) = (location.map(str::to_owned), Cell::new(false));
        let interruption = cancel_on_interrupt(&client, location, &is_interrupted);
        let shown = tokio::select! {
            biased;
            failure = interruption => Err(failure),
            shown = show(&mut events, &mut thread, after, &mut view, &mut losses) => match is_interrupted.get() {
                true => shown.and(Err(Failure::Rejected("interrupted".into()))),
                false => shown,
            },
        };
        let ended = view.end(thread.as_ref());
        if !matches!(shown, Err(Failure::ClosedPipe)) {
            Warnings::default().print_rest(events.diagnostics());
            Warnings::default().print_rest(&losses);
            if events.rejoins() > 0 {
                report::note(format_args!("breaks rejoined: {}", events.rejoins()));
            }
        }
        shown.and(ended)
    });
    // A name lookup that has timed out still holds a thread.
    runtime.shutdown_background();
    shown.and_then(|()| view.commit())
}

/// The path of a URL that is a run's location.
fn location(url: &str) -> Option<String> {
    let url = http::Uri::try_from(url).ok()?;
    (url.path().rsplit('/').nth(1) == Some("agui-runs")).then(|| url.path().to_owned())
}

/// How many events a location's query says to leave out.
fn after(url: &str) -> Result<u64> {
    let query = url.split(['?', '#']).nth(1).unwrap_or_default();
    let mut values = query.split('&').filter_map(|it| it.strip_prefix("after="));
    match (values.next().map_or(Ok(0), str::parse), values.next()) {
        (Ok(count), None) => Ok(count),
        _ => Err(Failure::usage("`after` must be one whole number")),
    }
}

fn client(args: &Args, limits: Limits) -> Result<Client> {
    let client = Client::new(&args.url)?
        .with_limits(limits)
        .with_protobuf(!args.sse)
        .with_connect_timeout(args.connect_timeout)
        .with_rejoin_timeout(args.rejoin_timeout)
        .with_idle_timeout(args.idle_timeout);
    args.headers.iter().try_fold(client, |client, header| {
        let (name, value) = crate::request::split_header(header)?;
        Ok(client.with_header(name, value)?)
    })
}

fn input(args: &Args, limits: Limits) -> Result<RunAgentInput<'_>> {
    if let Some(path) = &args.input {
        return crate::request::read(path, limits, &mut Diagnostics::new());
    }
    let mut input = client::input(args.message.as_deref().unwrap_or_default());
    input.messages.retain(|_| args.message.is_some());
    Ok(input)
}

/// Starts the run. A resumable one can be cancelled only once its answer has said where it is, so
/// Ctrl-C waits a moment for that.
async fn start(client: &Client, input: &RunAgentInput<'_>) -> Result<Events> {
    let mut answer = pin!(client.run(input));
    tokio::select! {
        events = &mut answer => return Ok(events?),
        Ok(()) = tokio::signal::ctrl_c() => {}
    }
    let cancelled = tokio::time::timeout(WAIT_FOR_LOCATION, async {
        match answer.await.as_ref().map(Events::location) {
            Ok(Some(location)) => client.cancel(location).await,
            _ => Ok(()),
        }
    });
    Err(Failure::Rejected(match cancelled.await {
        Ok(Ok(())) => "interrupted".into(),
        Ok(Err(error)) => format!("interrupted, and the run could not be cancelled: {error}"),
        Err(_) => "interrupted before the server answered, so a resumable run may go on".into(),
    }))
}

/// Leaving stops any run but a resumable one, which is cancelled. This returns only if the run's end
/// is not to be waited for.
async fn cancel_on_interrupt(
    client: &Client,
    location: Option<String>,
    is_interrupted: &Cell<bool>,
) -> Failure {
    let interrupt = tokio::signal::ctrl_c;
    if interrupt().await.is_err() {
        return pending().await;
    }
    let Some(location) = location else {
        return Failure::Rejected("interrupted".into());
    };
    is_interrupted.set(true);
    Failure::Rejected(tokio::select! {
        Err(error) = client.cancel(&location) => {
            format!("interrupted, and the run could not be cancelled: {error}")
        }
        _ = interrupt() => "interrupted before the run had ended".into(),
    })
}

async fn next<'e>(
    events: &'e mut Events,
    thread: &mut Option<Thread>,
) -> Option<std::result::Result<&'e Event<'static>, client::Error>> {
    match thread {
        Some(thread) => events.next_into(thread).await,
        None => events.next().await,
    }
}

/// Reads the first `count` events as they were sent, and gives the one that follows them, if any. They
/// are read and not left to the server to skip, since the rest can be verified only after them.
async fn skip(
    events: &mut Events,
    thread: &mut Option<Thread>,
    count: u64,
) -> Result<Option<Event<'static>>> {
    loop {
        let event = next(events, thread).await.transpose()?.cloned();
        let received = events.diagnostics().position().event().unwrap_or(0);
        match event {
            Some(_) if received <= count => {}
            None if received < count => {
                let problem = format!("`after` is {count}, but the run has {received} events");
                return Err(Failure::Rejected(problem));
            }
            event => return Ok(event),
        }
    }
}

/// `losses` gathers what the output's format cannot carry.
async fn show(
    events: &mut Events,
    thread: &mut Option<Thread>,
    after: u64,
    view: &mut View,
    losses: &mut Diagnostics,
) -> Result {
    if after > 0
        && let Some(first) = skip(events, thread, after).await?
    {
        view.add(&first, losses)?;
    }
    loop {
        let mut next = pin!(next(events, thread));
        let event = match next.as_mut().now_or_never() {
            Some(event) => event,
            None => {
                view.flush()?;
                next.await
            }
        };
        match event {
            Some(event) => view.add(event?, losses)?,
            None => return Ok(()),
        }
    }
}

impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Self {
        if let Some(cause) = error.protocol_error() {
            return cause.clone().into();
        }
        // The layers between say nothing that the first and the last do not.
        let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let message = root.map_or(error.to_string(), |root| format!("{error}: {root}"));
        match error.kind() {
            ErrorKind::InvalidRequest | ErrorKind::Connect => Self::Trouble(message),
            ErrorKind::Timeout => Self::Rejected(message + "; `--idle-timeout` changes it"),
            _ => Self::Rejected(message),
        }
    }
}
