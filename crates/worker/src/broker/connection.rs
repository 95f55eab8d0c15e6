//! How to reach NATS, under the flags and variables that the `nats` CLI uses.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_nats::{ConnectErrorKind, ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use scoring_client::Namespace;
use scoring_client::{Client, jetstream};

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
        let parse = |(at, url): (usize, &str)| {
            let server = url.trim().parse().ok().filter(|server: &ServerAddr| {
                // A password with an unescaped / ? or # is read as a host and a path, and would
                // then be logged.
                let url = server.clone().into_inner();
                !server.host().is_empty()
                    && url.path().len() <= 1
                    && url.query().is_none()
                    && url.fragment().is_none()
            });
            server.with_context(|| {
                format!("--server: entry {} is not like nats://host:4222; percent-encode any password in it", at + 1)
            })
        };
        self.server.split(',').enumerate().map(parse).collect()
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
    pub fn pass_to(&self, command: &mut std::process::Command) {
        command
            .env("NATS_URL", &self.server)
            .env("SCORING_NAMESPACE", self.namespace.to_string());
        let texts = [
            ("USER", &self.user),
            ("PASSWORD", &self.password),
            ("TOKEN", &self.token),
            ("JS_DOMAIN", &self.js_domain),
        ];
        let paths = [
            ("NKEY", &self.nkey),
            ("CREDS", &self.creds),
            ("CA", &self.tlsca),
            ("CERT", &self.tlscert),
            ("KEY", &self.tlskey),
        ];
        let texts = texts.map(|(name, value)| (name, value.as_deref().map(OsStr::new)));
        for (name, value) in texts
            .into_iter()
            .chain(paths.map(|(name, value)| (name, value.as_deref().map(OsStr::new))))
        {
            match value {
                Some(value) => command.env(format!("NATS_{name}"), value),
                None => command.env_remove(format!("NATS_{name}")),
            };
        }
    }

    pub fn uses_tls(&self) -> bool {
        self.tlsca.is_some()
            || self.tlscert.is_some()
            || self
                .servers()
                .iter()
                .flatten()
                .any(ServerAddr::tls_required)
    }

    /// Files are read on every call, so a rotated credential takes effect at the next connection.
    pub fn options(&self) -> Result<ConnectOptions> {
        let mut options = ConnectOptions::new()
            .name(concat!("scoring-worker ", env!("CARGO_PKG_VERSION")))
            .ping_interval(PING_INTERVAL)
            .connection_timeout(CONNECT_TIMEOUT)
            .request_timeout(Some(REQUEST_TIMEOUT));
        match self.login()? {
            (Some(user), Some(password)) => options = options.user_and_password(user, password),
            (Some(token), None) => options = options.token(token),
            _ => {}
        }
        if let Some(token) = &self.token {
            options = options.token(token.clone());
        }
        // These errors name the flag and not the path, which by mistake may be the credential
        // itself.
        let read = |flag: &str, path: &PathBuf| {
            std::fs::read_to_string(path)
                .with_context(|| format!("cannot read the file that --{flag} names"))
        };
        if let Some(path) = &self.nkey {
            let text = read("nkey", path)?;
            let seed = text.split_whitespace().find(|word| word.starts_with("SU"));
            options = options.nkey(
                seed.context("the --nkey file holds no user seed (SU…)")?
                    .to_owned(),
            );
        }
        if let Some(path) = &self.creds {
            let parsed = options.credentials(&read("creds", path)?);
            options =
                parsed.map_err(|_| anyhow!("the --creds file does not hold a JWT and a seed"))?;
        }
        for (flag, path) in [
            ("tlsca", &self.tlsca),
            ("tlscert", &self.tlscert),
            ("tlskey", &self.tlskey),
        ] {
            if path
                .as_ref()
                .map(|path| read(flag, path))
                .transpose()?
                .is_some_and(|text| !text.contains("-----BEGIN"))
            {
                bail!("the --{flag} file is not in PEM format");
            }
        }
        if let Some(path) = &self.tlsca {
            options = options.add_root_certificates(path.clone());
        }
        if let (Some(cert), Some(key)) = (&self.tlscert, &self.tlskey) {
            options = options.add_client_certificate(cert.clone(), key.clone());
        }
        Ok(options)
    }

    /// The flags' user and password, else those in a URL, which async-nats would ignore.
    fn login(&self) -> Result<(Option<String>, Option<String>)> {
        if self.user.is_some() {
            return Ok((self.user.clone(), self.password.clone()));
        }
        let decode = |part: Option<&str>| {
            part.map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned())
        };
        let server = self.servers()?.into_iter().find(ServerAddr::has_user_pass);
        Ok(server
            .map(|server| (decode(server.username()), decode(server.password())))
            .unwrap_or_default())
    }
}
