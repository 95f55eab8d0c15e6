//! How to reach NATS, under the flags and variables that the `nats` CLI uses.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_nats::{ConnectErrorKind, ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use scoring_client::{Client, Namespace, Stream, jetstream};

use super::fault::{Fault, SessionError};
use super::link::{JetStream, Link};

/// A link that is silent for three of these is dead. The client's default takes minutes to notice.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

// No `Debug`, and no values in `--help`: several of these are credentials.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// NATS server URLs, separated by commas
    #[arg(
        short,
        long,
        env = "NATS_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    #[arg(default_value = "nats://127.0.0.1:4222")]
    pub server: String,
    /// First token of every subject; stream names follow it
    #[arg(long, env = "SCORING_NAMESPACE", default_value_t, value_name = "NAME")]
    pub namespace: Namespace,
    /// User name, or a token if there is no password
    #[arg(long, env = "NATS_USER", hide_env_values = true)]
    user: Option<String>,
    /// Password; prefer the variable, as other users can see a command line
    #[arg(
        long,
        env = "NATS_PASSWORD",
        hide_env_values = true,
        requires = "user",
        allow_hyphen_values = true
    )]
    password: Option<String>,
    /// Token; prefer the variable
    #[arg(
        long,
        env = "NATS_TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    token: Option<String>,
    /// File that holds an nkey seed
    #[arg(long, env = "NATS_NKEY", hide_env_values = true, value_name = "FILE")]
    nkey: Option<PathBuf>,
    /// Credentials file, with a JWT and its seed
    #[arg(long, env = "NATS_CREDS", hide_env_values = true, value_name = "FILE")]
    creds: Option<PathBuf>,
    /// Certificate authority to trust; turns TLS on
    #[arg(long, env = "NATS_CA", value_name = "FILE")]
    tlsca: Option<PathBuf>,
    /// Client certificate, for mutual TLS
    #[arg(long, env = "NATS_CERT", value_name = "FILE", requires = "tlskey")]
    tlscert: Option<PathBuf>,
    /// The client certificate's private key
    #[arg(
        long,
        env = "NATS_KEY",
        hide_env_values = true,
        value_name = "FILE",
        requires = "tlscert"
    )]
    tlskey: Option<PathBuf>,
    /// JetStream domain
    #[arg(long, env = "NATS_JS_DOMAIN", value_name = "NAME")]
    js_domain: Option<String>,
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

    /// Connects once, for a command that should fail rather than wait.
    pub async fn open(&self) -> Result<JetStream> {
        Ok(self.jetstream(self.connect_once().await?))
    }

    /// Like [`open`](Self::open), for a command that acts as a game service would.
    pub async fn open_as_client(&self) -> Result<jetstream::JetStream> {
        let nats = self.connect_once().await?;
        let names = self.namespace.clone();
        Ok(jetstream::JetStream::new(
            nats,
            names,
            self.js_domain.as_deref(),
        ))
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(self.open_as_client().await?.into())
    }

    /// A client, once it is certain that the namespace has been set up. A publish could not tell a
    /// missing stream from an election, and would retry until its time-out.
    pub async fn checked_client(&self) -> Result<Client> {
        let js = self.open_as_client().await?;
        let names = js.names();
        let any_subject = names.outcome(Stream::Results, None, None);
        js.last(Stream::Results, &any_subject)
            .await
            .with_context(|| {
                let stream = names.stream(Stream::Results);
                format!("cannot read {stream}; has a worker run in namespace {names}?")
            })?;
        Ok(js.into())
    }

    pub fn jetstream(&self, nats: async_nats::Client) -> JetStream {
        JetStream::over(
            Link::Nats(nats),
            self.namespace.clone(),
            self.js_domain.as_deref(),
        )
    }

    async fn connect_once(&self) -> Result<async_nats::Client> {
        let connected = self.options()?.connect(self.servers()?).await;
        connected.map_err(|error| anyhow!("cannot connect to {}: {error}", self.hosts()))
    }

    /// Sorts a failure to connect. A server that is away is worth waiting for, and one that turns
    /// the credentials down is not.
    pub fn explain(&self, error: &async_nats::ConnectError) -> SessionError {
        let fault = Fault::CannotConnect {
            reason: format!("cannot connect to {}: {error}", self.hosts()),
        };
        let cause = error.to_string();
        let remedy = match error.kind() {
            _ if cause.contains("peer certificate") => "check --tlsca",
            // TLS 1.3 refuses a client certificate only after the handshake.
            ConnectErrorKind::Io if cause.contains("alert") => "check --tlscert and --tlskey",
            ConnectErrorKind::Io | ConnectErrorKind::Dns | ConnectErrorKind::TimedOut => {
                return fault.into();
            }
            _ => "check the credentials",
        };
        SessionError::Fatal(anyhow!("{fault}; {remedy}"))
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

    /// The servers without any credentials in their URLs, for logs.
    pub fn hosts(&self) -> String {
        let servers = self.servers().unwrap_or_default();
        servers
            .iter()
            .map(|server| format!("{}:{}", server.host(), server.port()))
            .collect::<Vec<_>>()
            .join(",")
    }

    /// Hands these settings to a child process, through its environment so that no credential is on
    /// a command line.
    pub fn pass_to(&self, command: &mut Command) {
        command
            .env("NATS_URL", &self.server)
            .env("SCORING_NAMESPACE", self.namespace.to_string());
        set_or_remove(command, "NATS_USER", self.user.as_ref());
        set_or_remove(command, "NATS_PASSWORD", self.password.as_ref());
        set_or_remove(command, "NATS_TOKEN", self.token.as_ref());
        set_or_remove(command, "NATS_JS_DOMAIN", self.js_domain.as_ref());
        set_or_remove(command, "NATS_NKEY", self.nkey.as_ref());
        set_or_remove(command, "NATS_CREDS", self.creds.as_ref());
        set_or_remove(command, "NATS_CA", self.tlsca.as_ref());
        set_or_remove(command, "NATS_CERT", self.tlscert.as_ref());
        set_or_remove(command, "NATS_KEY", self.tlskey.as_ref());
    }

    pub fn uses_tls(&self) -> bool {
        let servers = self.servers().unwrap_or_default();
        self.tlsca.is_some()
            || self.tlscert.is_some()
            || servers.iter().any(ServerAddr::tls_required)
    }

    /// Files are read on every call, so a rotated credential takes effect at the next connection.
    pub fn options(&self) -> Result<ConnectOptions> {
        let options = ConnectOptions::new()
            .name(concat!("scoring-worker ", env!("CARGO_PKG_VERSION")))
            .ping_interval(PING_INTERVAL)
            .connection_timeout(CONNECT_TIMEOUT)
            .request_timeout(Some(REQUEST_TIMEOUT));
        let options = self.with_credentials(options)?;
        self.with_tls(options)
    }

    fn with_credentials(&self, mut options: ConnectOptions) -> Result<ConnectOptions> {
        if let Some(Login { user, password }) = self.login()? {
            options = match password {
                Some(password) => options.user_and_password(user, password),
                // The `nats` CLI also takes a user with no password for a token.
                None => options.token(user),
            };
        }
        if let Some(token) = &self.token {
            options = options.token(token.clone());
        }
        if let Some(path) = &self.nkey {
            let text = read_file("nkey", path)?;
            let seed = text.split_whitespace().find(|word| word.starts_with("SU"));
            let seed = seed.context("the --nkey file holds no user seed (SU…)")?;
            options = options.nkey(seed.to_owned());
        }
        if let Some(path) = &self.creds {
            options = options
                .credentials(&read_file("creds", path)?)
                .map_err(|_| anyhow!("the --creds file does not hold a JWT and a seed"))?;
        }
        Ok(options)
    }

    fn with_tls(&self, mut options: ConnectOptions) -> Result<ConnectOptions> {
        check_pem("tlsca", self.tlsca.as_deref())?;
        check_pem("tlscert", self.tlscert.as_deref())?;
        check_pem("tlskey", self.tlskey.as_deref())?;
        if let Some(path) = &self.tlsca {
            options = options.add_root_certificates(path.clone());
        }
        if let (Some(cert), Some(key)) = (&self.tlscert, &self.tlskey) {
            options = options.add_client_certificate(cert.clone(), key.clone());
        }
        Ok(options)
    }

    /// The flags' user and password, else those in a URL, which async-nats would ignore.
    fn login(&self) -> Result<Option<Login>> {
        if let Some(user) = &self.user {
            return Ok(Some(Login {
                user: user.clone(),
                password: self.password.clone(),
            }));
        }
        let servers = self.servers()?;
        let server = servers.iter().find(|server| server.has_user_pass());
        Ok(server.and_then(Login::in_url))
    }
}

struct Login {
    user: String,
    password: Option<String>,
}

impl Login {
    fn in_url(server: &ServerAddr) -> Option<Self> {
        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        Some(Self {
            user: decode(server.username()?),
            password: server.password().map(decode),
        })
    }
}

/// Refuses a URL that has anything after its port. A password with an unescaped `/`, `?` or `#` is
/// read as a host and a path, and would then be logged.
fn parse_server(text: &str) -> Option<ServerAddr> {
    let server: ServerAddr = text.trim().parse().ok()?;
    let url = server.clone().into_inner();
    let has_tail = url.path().len() > 1 || url.query().is_some() || url.fragment().is_some();
    if server.host().is_empty() || has_tail {
        return None;
    }
    Some(server)
}

fn set_or_remove(command: &mut Command, variable: &str, value: Option<impl AsRef<OsStr>>) {
    match value {
        Some(value) => command.env(variable, value),
        None => command.env_remove(variable),
    };
}

/// The error names the flag and not the path, which by mistake may be the credential itself.
fn read_file(flag: &str, path: &Path) -> Result<String> {
    std::fs::read_to_string(path)
        .with_context(|| format!("cannot read the file that --{flag} names"))
}

fn check_pem(flag: &str, path: Option<&Path>) -> Result<()> {
    if let Some(path) = path
        && !read_file(flag, path)?.contains("-----BEGIN")
    {
        bail!("the --{flag} file is not in PEM format");
    }
    Ok(())
}
