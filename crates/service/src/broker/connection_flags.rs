//! Makes a [`Connection`] from flags, variables and a saved context, which count in that order.
//! They have the names that the `nats` CLI gives them.

use anyhow::{Context, Result, anyhow};
use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use scoring_client::Namespace;

use super::connection::Connection;
use super::credentials::{Login, Tls};
use super::saved_context;

#[derive(Args)]
#[command(next_help_heading = "Connection")]
struct ConnectionFlags {
    /// NATS server URLs (nats, tls, ws or wss), separated by commas
    #[arg(short, long, env = "NATS_URL", hide_env_values = true)]
    #[arg(value_name = "URL", default_value = "nats://127.0.0.1:4222")]
    server: String,
    /// First token of every subject; stream names follow it
    #[arg(long, env = "SCORING_NAMESPACE", default_value_t, value_name = "NAME")]
    namespace: Namespace,
    /// A context of the nats CLI, for what no flag or variable gives [default: the selected one,
    /// unless a server is given]
    #[arg(long, env = "NATS_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// Use no context
    #[arg(long, env = "NATS_NO_CONTEXT", value_parser = BoolishValueParser::new())]
    no_context: bool,
    #[command(flatten)]
    login: Login,
    #[command(flatten)]
    tls: Tls,
    /// What the subjects for replies start with, in place of _INBOX
    #[arg(long, env = "NATS_INBOX_PREFIX", value_name = "PREFIX")]
    #[arg(value_parser = inbox_prefix)]
    inbox_prefix: Option<String>,
    /// JetStream domain
    #[arg(long, env = "NATS_JS_DOMAIN", value_name = "NAME")]
    js_domain: Option<String>,
}

fn inbox_prefix(text: &str) -> Result<String> {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '*' | '>');
    if text.contains(is_odd) || text.split('.').any(str::is_empty) {
        return Err(anyhow!(
            "expected a subject like _INBOX_scoring, with no wildcard and no dot at its end"
        ));
    }
    Ok(text.to_owned())
}

/// Whether a flag or its variable was given.
fn is_given(matches: &ArgMatches, flag: &str) -> bool {
    matches.value_source(flag) > Some(ValueSource::DefaultValue)
}

pub fn is_typed(matches: &ArgMatches, flag: &str) -> bool {
    matches.value_source(flag) == Some(ValueSource::CommandLine)
}

impl ConnectionFlags {
    fn context_to_use(&self, matches: &ArgMatches) -> Option<String> {
        if is_typed(matches, "context") && !is_typed(matches, "no_context") {
            return self.context.clone();
        }
        // A context that merely happens to be selected has credentials for another server.
        if self.no_context || is_given(matches, "server") {
            return None;
        }
        self.context.clone().or_else(saved_context::selected)
    }

    fn into_connection(self, matches: &ArgMatches) -> Result<Connection> {
        let mut connection = Connection {
            context: self.context_to_use(matches),
            server: self.server,
            namespace: self.namespace,
            login: self.login,
            tls: self.tls,
            inbox_prefix: self.inbox_prefix,
            js_domain: self.js_domain,
            ..Connection::default()
        };
        if let Some(name) = connection.context.clone() {
            fill_in(&mut connection, &name, matches).map_err(|error| {
                anyhow!("cannot use the context {name:?}: {error:#}; --no-context does without it")
            })?;
        }
        Ok(connection)
    }
}

/// Takes from a context what was not given.
fn fill_in(connection: &mut Connection, name: &str, matches: &ArgMatches) -> Result<()> {
    let saved = saved_context::load(name)?;
    // Logins are not merged: any credential that was given replaces all of the context's.
    let servers = connection.servers().unwrap_or_default();
    if connection.login.or_in_urls(&servers) == Login::default() {
        connection.login = saved.login;
    }
    if let Some(url) = saved.url
        && !is_given(matches, "server")
    {
        connection.server = url;
        connection.servers().context("its url is wrong")?;
    }

    let tls = &mut connection.tls;
    tls.tlsca = tls.tlsca.take().or(saved.tls.tlsca);
    if tls.tlscert.is_none() {
        (tls.tlscert, tls.tlskey) = (saved.tls.tlscert, saved.tls.tlskey);
    }
    if !is_given(matches, "tlsfirst") {
        tls.tlsfirst = saved.tls.tlsfirst;
    }

    if let Some(prefix) = saved.inbox_prefix
        && connection.inbox_prefix.is_none()
    {
        connection.inbox_prefix = Some(inbox_prefix(&prefix).context("its inbox_prefix")?);
    }
    connection.js_domain = connection.js_domain.take().or(saved.js_domain);
    Ok(())
}

// Implemented by hand so that the context is read once, with the flags. A running worker must not
// move to other servers because somebody selects another context.
impl FromArgMatches for Connection {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        ConnectionFlags::from_arg_matches(matches)?
            .into_connection(matches)
            .map_err(|error| clap::Error::raw(ErrorKind::ValueValidation, format!("{error}\n")))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for Connection {
    fn augment_args(command: Command) -> Command {
        ConnectionFlags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        ConnectionFlags::augment_args_for_update(command)
    }
}
