//! The library's log, on standard error.

use std::io;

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
        LogFormat::Json => {
            let log = log.json().flatten_event(true);
            log.with_current_span(false).with_span_list(false).init();
        }
    }
}
