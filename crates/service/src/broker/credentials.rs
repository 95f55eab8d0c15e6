//! How a connection proves who it is, and whom it trusts.
//!
//! Nothing here has `Debug` or shows its value in `--help`, as most of it is secret.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use async_nats::{ConnectOptions, ServerAddr};
use clap::builder::BoolishValueParser;
use percent_encoding::percent_decode_str;

#[derive(Clone, Default, PartialEq, clap::Args)]
pub struct Login {
    /// User name, or a token if there is no password
    #[arg(long, env = "NATS_USER", hide_env_values = true)]
    pub user: Option<String>,
    /// Password; prefer the variable, as other users can see a command line
    #[arg(long, env = "NATS_PASSWORD", hide_env_values = true)]
    #[arg(requires = "user", allow_hyphen_values = true)]
    pub password: Option<String>,
    /// Token; prefer the variable
    #[arg(long, env = "NATS_TOKEN", hide_env_values = true)]
    #[arg(allow_hyphen_values = true)]
    pub token: Option<String>,
    /// File that holds an nkey seed
    #[arg(long, env = "NATS_NKEY", hide_env_values = true, value_name = "FILE")]
    pub nkey: Option<PathBuf>,
    /// Credentials file, with a JWT and its seed
    #[arg(long, env = "NATS_CREDS", hide_env_values = true, value_name = "FILE")]
    pub creds: Option<PathBuf>,
    /// User JWT, which goes with --seed or --nkey unless it is a bearer token
    #[arg(long, env = "NATS_JWT", hide_env_values = true)]
    pub jwt: Option<String>,
    /// Nkey seed; prefer the variable
    #[arg(long, env = "NATS_SEED", hide_env_values = true)]
    pub seed: Option<String>,
}

impl Login {
    /// Without a user, takes the first one in these URLs, which async-nats would ignore.
    pub fn or_in_urls(&self, servers: &[ServerAddr]) -> Self {
        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let mut login = self.clone();
        if login.user.is_none()
            && let Some(server) = servers.iter().find(|server| server.has_user_pass())
        {
            login.user = server.username().map(decode);
            login.password = server.password().map(decode);
        }
        login
    }

    pub fn add_to(&self, mut options: ConnectOptions) -> Result<ConnectOptions> {
        let trimmed = |text: &Option<String>| text.as_deref().map(without_line_end);
        options = match (trimmed(&self.user), trimmed(&self.password)) {
            (Some(user), Some(password)) => options.user_and_password(user, password),
            // The `nats` CLI also takes a user with no password for a token.
            (Some(user), None) => options.token(user),
            (None, _) => options,
        };
        if let Some(token) = trimmed(&self.token) {
            options = options.token(token);
        }
        options = match (&self.jwt, self.user_seed()?) {
            (Some(jwt), seed) => with_jwt(options, jwt.trim(), seed)?,
            (None, Some(seed)) => options.nkey(seed),
            (None, None) => options,
        };
        if let Some(path) = &self.creds {
            // async-nats needs a line break at the end, which a Secret made from text may lack.
            options = options
                .credentials(&(read_file("creds", path)? + "\n"))
                .map_err(|_| anyhow!("the --creds file does not hold a JWT and a seed"))?;
        }
        Ok(options)
    }

    fn user_seed(&self) -> Result<Option<String>> {
        let (source, text) = match (&self.seed, &self.nkey) {
            (Some(seed), _) => ("--seed", seed.clone()),
            (None, Some(path)) => ("the --nkey file", read_file("nkey", path)?),
            (None, None) => return Ok(None),
        };
        match text.split_whitespace().find(|word| word.starts_with("SU")) {
            Some(seed) => Ok(Some(seed.to_owned())),
            None => bail!("{source} holds no user seed (SU…)"),
        }
    }

    pub fn pass_to(&self, command: &mut Command) {
        set_or_remove(command, "NATS_USER", self.user.as_ref());
        set_or_remove(command, "NATS_PASSWORD", self.password.as_ref());
        set_or_remove(command, "NATS_TOKEN", self.token.as_ref());
        set_or_remove(command, "NATS_NKEY", self.nkey.as_ref());
        set_or_remove(command, "NATS_CREDS", self.creds.as_ref());
        set_or_remove(command, "NATS_JWT", self.jwt.as_ref());
        set_or_remove(command, "NATS_SEED", self.seed.as_ref());
    }
}

/// Kubernetes also puts a Secret into a flag, as `$(PASSWORD)`, with any line break at its end.
/// Spaces stay, as they can be part of a password.
fn without_line_end(text: &str) -> String {
    text.trim_end_matches(['\r', '\n']).to_owned()
}

fn with_jwt(options: ConnectOptions, jwt: &str, seed: Option<String>) -> Result<ConnectOptions> {
    // Every JWT starts with `{"` in base64.
    if !jwt.starts_with("eyJ") {
        bail!("--jwt takes the JWT itself (eyJ…); for a file, use --creds");
    }
    let Some(seed) = seed else {
        // A bearer token needs no signature.
        return Ok(options.jwt(jwt.to_owned(), |_nonce| async { Ok(Vec::new()) }));
    };
    let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
    let creds = block("NATS USER JWT", jwt) + &block("USER NKEY SEED", &seed);
    options
        .credentials(&creds)
        .map_err(|_| anyhow!("the JWT or its seed is damaged; check --jwt and --seed"))
}

#[derive(Clone, Default, clap::Args)]
pub struct Tls {
    /// Certificate authority to trust; turns TLS on
    #[arg(long, env = "NATS_CA", value_name = "FILE")]
    pub tlsca: Option<PathBuf>,
    /// Client certificate, for mutual TLS
    #[arg(long, env = "NATS_CERT", value_name = "FILE", requires = "tlskey")]
    pub tlscert: Option<PathBuf>,
    /// The client certificate's private key
    #[arg(long, env = "NATS_KEY", hide_env_values = true, value_name = "FILE")]
    #[arg(requires = "tlscert")]
    pub tlskey: Option<PathBuf>,
    /// Start with the TLS handshake, for a server that has `handshake_first`
    #[arg(long, env = "NATS_TLS_FIRST", value_parser = BoolishValueParser::new())]
    pub tlsfirst: bool,
}

impl Tls {
    pub fn is_on(&self) -> bool {
        self.tlsca.is_some() || self.tlscert.is_some() || self.tlsfirst
    }

    pub fn add_to(&self, mut options: ConnectOptions) -> Result<ConnectOptions> {
        check_pem("tlsca", self.tlsca.as_deref())?;
        check_pem("tlscert", self.tlscert.as_deref())?;
        check_pem("tlskey", self.tlskey.as_deref())?;
        if let Some(path) = &self.tlsca {
            options = options.add_root_certificates(path.clone());
        }
        if let (Some(cert), Some(key)) = (&self.tlscert, &self.tlskey) {
            options = options.add_client_certificate(cert.clone(), key.clone());
        }
        if self.tlsfirst {
            options = options.tls_first();
        }
        Ok(options)
    }

    pub fn pass_to(&self, command: &mut Command) {
        set_or_remove(command, "NATS_CA", self.tlsca.as_ref());
        set_or_remove(command, "NATS_CERT", self.tlscert.as_ref());
        set_or_remove(command, "NATS_KEY", self.tlskey.as_ref());
        set_or_remove(command, "NATS_TLS_FIRST", self.tlsfirst.then_some("true"));
    }
}

pub fn set_or_remove(command: &mut Command, variable: &str, value: Option<impl AsRef<OsStr>>) {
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
