//! The options that say who a request's user is.

use agui_wire::{gateway, resume};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use http::HeaderName;
use http::header::{AUTHORIZATION, COOKIE};

use crate::failure::{Failure, Result};
use crate::request::http_client;

#[derive(Args)]
#[command(next_help_heading = "Naming the user, which a store needs")]
pub struct UserArgs {
    /// Ask the application: before each run, rejoin or cancel, send GET URL with the client's headers.
    /// It answers 2xx with the header Agui-User, or refuses
    #[arg(long, value_name = "URL")]
    auth_url: Option<String>,

    /// A proxy in front names the user in this header, or it holds a key that is one user's own and does
    /// not change. With --auth-url, the header of that answer to read
    #[arg(long, value_name = "NAME")]
    identity_header: Option<HeaderName>,

    /// This cookie is one user's own, and does not change
    #[arg(long, value_name = "NAME", conflicts_with_all = ["auth_url", "identity_header"], value_parser = NonEmptyStringValueParser::new())]
    identity_cookie: Option<String>,

    /// Every request is from the same user, who can read and cancel every run
    #[arg(long, conflicts_with_all = ["auth_url", "identity_header", "identity_cookie"])]
    single_user: bool,
}

const NO_USER: &str = "stored runs belong to users, so choose how the user is named: --auth-url URL wherever there is a login; --identity-header NAME if a proxy in front names the user; --identity-cookie NAME for a cookie that never changes; or --single-user, as on your own machine";

impl UserArgs {
    /// Refuses what cannot work. It comes before the store is opened, which may make a file.
    pub fn check(&self, has_store: bool) -> Result {
        let is_by_credential = self.identity_header.is_some() || self.identity_cookie.is_some();
        Err(Failure::usage(
            match (&self.auth_url, &self.identity_header) {
                (Some(_), Some(name)) if [AUTHORIZATION, COOKIE].contains(name) => {
                    "with --auth-url, --identity-header names a header of its answer; leave it out to use Agui-User"
                }
                (None, _) if has_store && !is_by_credential && !self.single_user => NO_USER,
                (None, _) if is_by_credential && !has_store => {
                    "--identity-header and --identity-cookie need --resumable"
                }
                _ => return Ok(()),
            },
        ))
    }

    /// Gives the gateway its authentication, and its store if it has one.
    pub fn apply(
        &self,
        mut options: gateway::Options,
        resumable: Option<(resume::Store, resume::Options)>,
    ) -> Result<gateway::Options> {
        if let Some(url) = &self.auth_url {
            let client =
                http_client(url).map_err(|error| Failure::usage(format!("--auth-url: {error}")))?;
            options = options.with_auth_url(client, self.identity_header.clone());
        }
        let Some((store, runs)) = resumable else {
            return Ok(options);
        };
        let runs = match (&self.identity_header, &self.identity_cookie) {
            (Some(name), _) => runs.with_identity_header(name.clone()),
            (_, Some(name)) => runs.with_identity_cookie(name),
            _ if self.single_user => runs.with_single_user(),
            _ => runs,
        };
        Ok(options.with_resumable(store, runs))
    }
}
