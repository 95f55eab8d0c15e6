//! Reads the contexts that the `nats` CLI saves.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use super::credentials::{Login, Tls};

/// Settings that a connection would be wrong without, and that only the `nats` CLI can follow.
const UNSUPPORTED: [&str; 4] = [
    "nsc",
    "socks_proxy",
    "jetstream_api_prefix",
    "windows_cert_store",
];

/// A value that starts with one of these says where the `nats` CLI looks the real one up.
const LOOK_UPS: [&str; 5] = ["nsc://", "op://", "env://", "file://", "data:"];

pub struct SavedContext {
    pub url: Option<String>,
    pub login: Login,
    pub tls: Tls,
    pub inbox_prefix: Option<String>,
    pub js_domain: Option<String>,
}

/// The name that `nats context select` has saved, if any.
pub fn selected() -> Option<String> {
    let text = fs::read_to_string(folder()?.join("context.txt")).ok()?;
    Some(text.trim().to_owned()).filter(|name| !name.is_empty())
}

/// `name` may also be the path of a context's file.
pub fn load(name: &str) -> Result<SavedContext> {
    let mut path = PathBuf::from(name);
    if !(name.ends_with(".json") && path.is_file()) {
        let folder = folder().context("there is no home folder to find it in")?;
        path = folder.join(format!("context/{name}.json"));
    }
    let text = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("there is no {}", path.display())
        }
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    // Serde's own reason may quote a credential.
    let settings = serde_json::from_slice(&text).map_err(|error| {
        let line = error.line();
        anyhow!("{} is not a JSON object, at line {line}", path.display())
    })?;
    ContextFile(settings).read()
}

/// The `nats` CLI uses this folder on every system.
fn folder() -> Option<PathBuf> {
    let config = match env::var_os("XDG_CONFIG_HOME") {
        Some(config) => PathBuf::from(config),
        None => env::home_dir()?.join(".config"),
    };
    Some(config.join("nats"))
}

struct ContextFile(Map<String, Value>);

impl ContextFile {
    fn read(&self) -> Result<SavedContext> {
        for key in UNSUPPORTED {
            if self.text(key)?.is_some() {
                bail!("its setting {key} is not supported");
            }
        }
        Ok(SavedContext {
            url: self.literal("url")?,
            login: Login {
                user: self.literal("user")?,
                password: self.literal("password")?,
                token: self.literal("token")?,
                nkey: self.path("nkey")?,
                creds: self.path("creds")?,
                jwt: self.literal("user_jwt")?,
                seed: self.literal("user_seed")?,
            },
            tls: Tls {
                tlsca: self.path("ca")?,
                tlscert: self.path("cert")?,
                tlskey: self.path("key")?,
                tlsfirst: self.boolean("tls_first")?,
            },
            inbox_prefix: self.literal("inbox_prefix")?,
            js_domain: self.literal("jetstream_domain")?,
        })
    }

    /// The CLI saves every setting, and those that are not set as empty.
    fn text(&self, key: &str) -> Result<Option<&str>> {
        match self.0.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            Some(_) => bail!("its setting {key} is not a string"),
        }
    }

    fn boolean(&self, key: &str) -> Result<bool> {
        match self.0.get(key) {
            None | Some(Value::Null) => Ok(false),
            Some(Value::Bool(is_on)) => Ok(*is_on),
            Some(_) => bail!("its setting {key} is not true or false"),
        }
    }

    fn literal(&self, key: &str) -> Result<Option<String>> {
        let Some(text) = self.text(key)? else {
            return Ok(None);
        };
        refuse_look_up(key, text)?;
        Ok(Some(text.to_owned()))
    }

    /// Fills in `~` and variables, as the CLI does.
    fn path(&self, key: &str) -> Result<Option<PathBuf>> {
        let Some(text) = self.text(key)? else {
            return Ok(None);
        };
        let text = text.strip_prefix("file://").unwrap_or(text);
        refuse_look_up(key, text)?;
        let home = || env::home_dir()?.into_os_string().into_string().ok();
        let variable = |name: &str| env::var(name).ok();
        let path = shellexpand::full_with_context_no_errors(text, home, variable);
        Ok(Some(path.into_owned().into()))
    }
}

fn refuse_look_up(key: &str, text: &str) -> Result<()> {
    match LOOK_UPS.iter().find(|&scheme| text.starts_with(scheme)) {
        Some(scheme) => bail!("its setting {key} is looked up by {scheme}, which is not supported"),
        None => Ok(()),
    }
}
