//! The options that say who a request's user is.

use agui_wire::{gateway, resume};
use clap::Args;
use http::HeaderName;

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
    #[arg(long, value_name = "NAME", conflicts_with_all = ["auth_url", "identity_header"])]
    identity_cookie: Option<String>,

    /// Every request is from the same user, who can read and cancel every run
    #[arg(long, conflicts_with_all = ["auth_url", "identity_header", "identity_cookie"])]
    single_user: bool,
}

const NO_USER: &str = "stored runs belong to users, so choose how the user is named:
  --auth-url URL          your application says who it is; use this wherever there is a login
  --identity-header NAME  a proxy in front says so, or the header is one user's own lasting key
  --identity-cookie NAME  the cookie is one user's own, and does not change
  --single-user           all requests are from one user, as on your own machine";

impl UserArgs {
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
        let is_by_credential = self.identity_header.is_some() || self.identity_cookie.is_some();
        let Some((store, runs)) = resumable else {
            if is_by_credential && self.auth_url.is_none() {
                let message = "--identity-header and --identity-cookie need --resumable";
                return Err(Failure::usage(message));
            }
            return Ok(options);
        };
        let runs = match (&self.identity_header, &self.identity_cookie) {
            _ if self.auth_url.is_some() => runs,
            (Some(name), _) => runs.with_identity_header(name.clone()),
            (_, Some(name)) => runs.with_identity_cookie(name),
            _ if self.single_user => runs.with_single_user(),
            _ => return Err(Failure::usage(NO_USER)),
        };
        Ok(options.with_resumable(store, runs))
    }
}
