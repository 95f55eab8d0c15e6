//! The settings for reaching NATS. `connection_flags` builds them from the command line.

use std::error::Error;
use std::io;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_nats::jetstream::ErrorCode;
use async_nats::{
    ConnectError, ConnectErrorKind, ConnectOptions, ServerAddr, ServerError, ServerInfo, rustls,
};
use scoring_client::{Client, Namespace, Stream, jetstream};

use super::credentials::{Login, Tls, set_or_remove};
use super::denials::DENIALS;
use super::dial::SessionServer;
use super::fault::{BrokerFault, SessionError};
use super::leaf;
use super::link::{JetStream, Link};

/// A connection is dead after three silent intervals. The client's default takes minutes to notice.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

// No `Debug`, as it holds credentials.
#[derive(Clone, Default)]
pub struct Connection {
    /// URLs, separated by commas.
    pub server: String,
    pub namespace: Namespace,
    /// The name of the saved context that filled in the rest, if one did.
    pub(super) context: Option<String>,
    pub(super) login: Login,
    pub(super) tls: Tls,
    pub(super) inbox_prefix: Option<String>,
    pub(super) js_domain: Option<String>,
    /// The cluster's other servers, as advertised by the latest session's server.
    pub(super) discovered_servers: Vec<ServerAddr>,
    pub(super) session_server: Option<SessionServer>,
    pub(super) warns_of_server_errors: bool,
}

impl Connection {
    /// A connection with no credentials.
    pub fn plain(server: &str, namespace: Namespace) -> Self {
        Self {
            server: server.to_owned(),
            namespace,
            ..Self::default()
        }
    }

    /// Logs a warning for each denial and error that a server reports. A worker needs this because
    /// it keeps running. A command reports them in the error that it exits with.
    pub fn logging_server_errors(self) -> Self {
        Self {
            warns_of_server_errors: true,
            ..self
        }
    }

    /// Connects once, for a command that should fail rather than wait.
    pub async fn open(&self) -> Result<JetStream> {
        Ok(self.jetstream(self.connect_once().await?))
    }

    /// Like [`open`](Self::open), for a command that acts as a game service would.
    pub async fn open_as_client(&self) -> Result<jetstream::JetStream> {
        Ok(self.in_namespace(self.connect_once().await?))
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(self.client_over(self.connect_once().await?))
    }

    /// A client, once it is certain that the namespace has been set up. A publish could not tell a
    /// missing stream from an election, and would retry until its time-out.
    pub async fn checked_client(&self) -> Result<Client> {
        let nats = self.connect_once().await?;
        let names = &self.namespace;
        let any_subject = names.outcome(Stream::Results, None, None);
        let js = self.jetstream(nats.clone());
        let Err(fault) = js
            .last(Stream::Results, &any_subject)
            .await
            .map_err(BrokerFault::from)
        else {
            return Ok(self.client_over(nats));
        };
        let hint = if fault.is(ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT) {
            format!("; does this user need --js-domain {names}?")
        } else if fault.is_lack_of_access() {
            String::new()
        } else {
            format!("; has a worker run in namespace {names}?")
        };
        Err(fault).context(format!(
            "cannot read {}{hint}",
            names.stream(Stream::Results)
        ))
    }

    fn client_over(&self, nats: async_nats::Client) -> Client {
        Client::from(self.in_namespace(nats)).with_denials(DENIALS.clone())
    }

    fn in_namespace<N: jetstream::Requester>(&self, nats: N) -> jetstream::JetStream<N> {
        jetstream::JetStream::over(nats, self.namespace.clone(), self.js_domain.as_deref())
    }

    pub fn jetstream(&self, nats: async_nats::Client) -> JetStream {
        leaf::protect(self.in_namespace(Link::Nats(nats)), self)
    }

    async fn connect_once(&self) -> Result<async_nats::Client> {
        let connected = self.options()?.connect(self.servers()?).await;
        connected.map_err(|error| anyhow!("{}", self.explain(&error)))
    }

    /// Classifies a failure to connect: an unreachable server is retried, and rejected credentials
    /// are fatal. This matches on error types, as an error's text may quote a host's name.
    pub fn explain(&self, error: &ConnectError) -> SessionError {
        use ConnectErrorKind as Kind;

        let failure = format!("cannot connect to {}: {error}", self.hosts());
        let fatal = |remedy| SessionError::Fatal(anyhow!("{failure}; {remedy}"));
        let transient = |hint| {
            let reason = format!("{failure}{hint}");
            BrokerFault::CannotConnect { reason }.into()
        };
        match (tls_error_in(error), error.kind()) {
            (Some(rustls::Error::InvalidCertificate(_)), _) => fatal("check --tlsca"),
            // TLS 1.3 refuses a client certificate only after the handshake.
            (Some(rustls::Error::AlertReceived(_)), _) => fatal("check --tlscert and --tlskey"),
            (Some(rustls::Error::InvalidMessage(_)), _) => {
                transient("; the server does not start with TLS, as --tlsfirst and wss:// need")
            }
            // A `handshake_first` server and a plain client each wait for the other until one gives
            // up.
            _ if got_no_answer(error) && !self.tls.tlsfirst => {
                transient("; if the server has `handshake_first`, add --tlsfirst")
            }
            (_, Kind::Io | Kind::Dns | Kind::TimedOut) => transient(""),
            (_, Kind::Tls | Kind::Configuration | Kind::ServerParse) => {
                fatal("check --server and the TLS flags")
            }
            _ => fatal("check the credentials"),
        }
    }

    pub fn servers(&self) -> Result<Vec<ServerAddr>> {
        let mut servers = Vec::new();
        for (number, url) in (1..).zip(self.server.split(',')) {
            // The error does not quote the URL, which may hold a password.
            let Some(server) = parse_server(url) else {
                bail!(
                    "--server: entry {number} is not like nats://host:4222; \
                     percent-encode any password in it"
                );
            };
            servers.push(server);
        }
        Ok(servers)
    }

    /// The other servers that `info` advertises, or none if this connection's settings cannot reach
    /// them.
    pub(super) fn discovered(&self, info: &ServerInfo) -> Vec<ServerAddr> {
        let servers = self.servers().unwrap_or_default();
        let all_use = |scheme| servers.iter().all(|server| server.scheme() == scheme);
        // An address that a server advertises has no name to check a certificate against.
        if self.tls.is_on() || info.tls_required {
            return Vec::new();
        }
        // An advertised address has no scheme either. It takes that of the connection it came on.
        let Some(scheme) = ["nats", "ws"].into_iter().find(|&scheme| all_use(scheme)) else {
            return Vec::new();
        };
        let urls = info.connect_urls.iter();
        urls.filter_map(|address| format!("{scheme}://{address}").parse().ok())
            .collect()
    }

    /// The servers without any credentials in their URLs, for logs.
    fn hosts(&self) -> String {
        let servers = self.servers().unwrap_or_default();
        let host = |server: &ServerAddr| format!("{}:{}", server.host(), server.port());
        let hosts = servers.iter().map(host).collect::<Vec<_>>().join(",");
        match &self.context {
            Some(name) => format!("{hosts} (with the context {name:?})"),
            None => hosts,
        }
    }

    pub fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// Hands these settings to a child process, through its environment so that no credential is on
    /// a command line. As it is given a server, it uses no context.
    pub fn pass_to(&self, command: &mut Command) {
        command
            .env("NATS_URL", &self.server)
            .env("SCORING_NAMESPACE", self.namespace.to_string())
            .env_remove("NATS_CONTEXT");
        self.login.pass_to(command);
        self.tls.pass_to(command);
        set_or_remove(command, "NATS_INBOX_PREFIX", self.inbox_prefix.as_ref());
        set_or_remove(command, "NATS_JS_DOMAIN", self.js_domain.as_ref());
    }

    /// Files are read on every call, so a rotated credential takes effect at the next connection.
    /// A caller that sets its own event callback should pass the events on to [`DENIALS`].
    pub fn options(&self) -> Result<ConnectOptions> {
        let mut options = ConnectOptions::new()
            .name(concat!("scoring-worker ", env!("CARGO_PKG_VERSION")))
            .ping_interval(PING_INTERVAL)
            .connection_timeout(CONNECT_TIMEOUT)
            .request_timeout(Some(REQUEST_TIMEOUT))
            .event_callback(|event| async move {
                DENIALS.hear(&event);
            });
        if let Some(prefix) = &self.inbox_prefix {
            options = options.custom_inbox_prefix(prefix);
        }
        let login = self.login.or_in_urls(&self.servers()?);
        self.tls.add_to(login.add_to(options)?)
    }
}

/// Whether nothing came in time, or the server hung up, with no error from it or from the socket.
fn got_no_answer(error: &ConnectError) -> bool {
    let is_specific =
        |cause: &(dyn Error + 'static)| cause.is::<io::Error>() || cause.is::<ServerError>();
    matches!(
        error.kind(),
        ConnectErrorKind::Io | ConnectErrorKind::TimedOut
    ) && !error.source().is_some_and(is_specific)
}

/// The TLS error among the causes of `error`, if there is one.
fn tls_error_in<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    // An I/O error's `source` passes over the error that it wraps.
    let cause = match error.downcast_ref::<io::Error>() {
        Some(io_error) => io_error.get_ref()?,
        None => error.source()?,
    };
    cause.downcast_ref().or_else(|| tls_error_in(cause))
}

/// A password with an unescaped `/`, `?` or `#` is read as a host and a path, and would then be
/// logged. So nothing may follow the port, but for the path that a proxy serves WebSocket on.
fn parse_server(text: &str) -> Option<ServerAddr> {
    let server: ServerAddr = text.trim().parse().ok()?;
    let url = server.clone().into_inner();
    let may_have_path = server.is_websocket() && !url.path().contains('@');
    let has_stray_path = url.path().len() > 1 && !may_have_path;
    let has_tail = has_stray_path || url.query().is_some() || url.fragment().is_some();
    if server.host().is_empty() || has_tail {
        return None;
    }
    Some(server)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to(servers: &str) -> Connection {
        Connection::plain(servers, Namespace::default())
    }

    #[test]
    fn a_failure_is_fatal_by_its_type_and_never_by_its_words() {
        let is_fatal = |kind, cause: io::Error| {
            let error = ConnectError::with_source(kind, cause);
            matches!(to("alerts.test").explain(&error), SessionError::Fatal(_))
        };
        for kind in [ConnectErrorKind::Io, ConnectErrorKind::Dns] {
            for words in ["no route to alerts.test", "peer certificate"] {
                assert!(!is_fatal(kind, io::Error::other(words)), "{words}");
            }
        }
        let alert = rustls::Error::AlertReceived(rustls::AlertDescription::BadCertificate);
        assert!(is_fatal(ConnectErrorKind::Io, io::Error::other(alert)));
    }

    #[test]
    fn discovered_servers_are_reached_as_the_given_ones_are() {
        let mut info = ServerInfo::default();
        info.connect_urls.push("b:80".to_owned());
        let schemes = |servers| {
            let found = to(servers).discovered(&info);
            Vec::from_iter(
                found
                    .iter()
                    .map(|it| format!("{} {}", it.scheme(), it.port())),
            )
        };
        assert_eq!(schemes("a"), ["nats 80"]);
        assert_eq!(schemes("ws://a"), ["ws 80"]);
        for servers in ["wss://a", "tls://a", "ws://a,nats://c"] {
            assert!(schemes(servers).is_empty(), "{servers}");
        }
    }

    #[test]
    fn only_a_websocket_has_a_path_and_no_password_is_taken_for_one() {
        assert!(parse_server("wss://ada:pass@host/nats").is_some());
        for wrong in [
            "nats://host/nats",
            "ws://ada:12/34@host",
            "ws://ada:12?34@host",
        ] {
            assert!(parse_server(wrong).is_none(), "{wrong}");
        }
    }
}
