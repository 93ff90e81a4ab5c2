//! The library's log, on standard error.

use std::{fmt, io};

use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start(format: LogFormat) {
    // If standard error is closed, there is nobody left to tell.
    let log = tracing_subscriber::fmt().with_writer(io::stderr);
    let log = log.with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.event_format(JsonLine).init(),
    }
}

/// tracing's own JSON would keep the backticks that set a peer's text apart in a line of text, and a
/// search for a run's id would then find nothing.
struct JsonLine;

impl<S, N> FormatEvent<S, N> for JsonLine
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        line.write_str(r#"{"timestamp":""#)?;
        SystemTime.format_time(&mut line)?;
        write!(line, r#"","level":"{}""#, event.metadata().level())?;
        let mut members = Members(String::new());
        event.record(&mut members);
        writeln!(line, "{}}}", members.0)
    }
}

/// Each has a comma before it.
struct Members(String);

impl Members {
    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        self.0 += &format!(",{}:{}", Value::from(field.name()), value.into());
    }
}

impl Visit for Members {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        let excerpt = text.strip_prefix('`').and_then(|it| it.strip_suffix('`'));
        let excerpt = excerpt.filter(|_| field.name() != "message");
        self.add(field, excerpt.unwrap_or(&text));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }
}
