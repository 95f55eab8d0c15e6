//! The keys that open a worker's HTTP routes, each written as `name:scope:key`.
//!
//! No error here quotes its input. A key may be anywhere in a wrong entry, and even in the place of
//! the file's name.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

const VARIABLE: &str = "SCORING_HTTP_KEYS";

/// Nothing limits how often a key can be tried, so it must be too long to guess.
const MIN_KEY_LENGTH: usize = 16;

/// A ruling keeps the name, and takes no longer one.
const MAX_NAME_BYTES: usize = 256;

const MAX_FILE_BYTES: u64 = 64 * 1024;

/// What a key may do. Each scope includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Read,
    Play,
    Rule,
}

impl Scope {
    const ALL: [Self; 3] = [Self::Read, Self::Play, Self::Rule];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Play => "play",
            Self::Rule => "rule",
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Key {
    pub name: String,
    pub scope: Scope,
    secret: String,
    digest: [u8; 32],
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.scope.name())
    }
}

impl Key {
    fn parse(entry: &str) -> Result<Self> {
        let parts = Vec::from_iter(entry.splitn(3, ':').map(str::trim));
        let [name, scope, secret] = parts[..] else {
            bail!("it is not like name:scope:key");
        };
        ensure!(!name.is_empty(), "it has no name before its scope");
        ensure!(
            name.len() <= MAX_NAME_BYTES,
            "its name has more than {MAX_NAME_BYTES} bytes"
        );
        ensure!(
            !name.contains(char::is_control),
            "its name has a control character"
        );
        // Its writer may think that the entry is switched off.
        ensure!(
            !name.starts_with('#'),
            "a comment must have a line of its own"
        );
        let is_named = |known: &Scope| known.name().eq_ignore_ascii_case(scope);
        let scope = Scope::ALL.into_iter().find(is_named);
        let scope = scope.context("its scope, the second part, is not read, play or rule")?;
        // A space or a quote is a sign of a missing comma, or of quotes that nothing took off.
        let is_plain = |c: char| c.is_ascii_graphic() && !matches!(c, '"' | '\'');
        ensure!(
            secret.chars().all(is_plain),
            "its key has a space, a quote or a character outside ASCII"
        );
        ensure!(
            secret.len() >= MIN_KEY_LENGTH,
            "its key has fewer than {MIN_KEY_LENGTH} characters; `openssl rand -hex 24` makes one"
        );
        Ok(Self {
            name: name.to_owned(),
            scope,
            secret: secret.to_owned(),
            digest: Sha256::digest(secret).into(),
        })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Keys(Vec<Key>);

impl Keys {
    /// Reads entries that are separated by commas or lines. A line that starts with `#` is a comment.
    pub fn parse(text: &str) -> Result<Self> {
        // Files that were joined may each have brought a byte order mark.
        let text = text.replace('\u{feff}', "");
        let entries = text
            .split(['\r', '\n'])
            .filter(|line| !line.trim_start().starts_with('#'))
            .flat_map(|line| line.split(','))
            .filter(|entry| !entry.trim().is_empty());
        let mut keys: Vec<Key> = Vec::new();
        for (number, entry) in (1..).zip(entries) {
            let key = Key::parse(entry).with_context(|| format!("entry {number}"))?;
            let is_shared = |other: &Key| other.secret == key.secret && *other != key;
            ensure!(
                !keys.iter().any(is_shared),
                "entry {number}: an earlier entry has the same key; give each its own"
            );
            keys.push(key);
        }
        ensure!(!keys.is_empty(), "it has no entry like name:scope:key");
        Ok(Self(keys))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// It compares digests, and in constant time, so that how long it takes tells neither a key's
    /// length nor how much of it was right.
    pub fn find(&self, offered: &str) -> Option<&Key> {
        let offered = Sha256::digest(offered);
        let is_offered = |key: &&Key| key.digest.ct_eq(&offered).into();
        self.0.iter().find(is_offered)
    }

    /// Gives a child worker these keys.
    pub fn pass_to(&self, command: &mut Command) {
        let entry = |key: &Key| format!("{}:{}:{}", key.name, key.scope.name(), key.secret);
        let entries = Vec::from_iter(self.0.iter().map(entry));
        command.env(VARIABLE, entries.join(","));
    }
}

// No flag takes the keys themselves, as every user of a host can read a command line.
#[derive(clap::Args)]
pub struct KeySource {
    /// File of keys for the API and the page, as name:scope:key; or put those in SCORING_HTTP_KEYS.
    /// With none, only this host gets them
    #[arg(long, env = "SCORING_HTTP_KEYS_FILE", hide_env_values = true)]
    #[arg(value_name = "FILE")]
    http_keys: Option<PathBuf>,
}

impl KeySource {
    pub fn load(&self) -> Result<Keys> {
        match (&self.http_keys, std::env::var_os(VARIABLE)) {
            (None, None) => Ok(Keys::default()),
            (None, Some(text)) => {
                let text = text.to_str().context("it is not UTF-8");
                let keys = text.and_then(Keys::parse);
                keys.with_context(|| format!("cannot use {VARIABLE}"))
            }
            (Some(path), None) => {
                let keys = read_text(path).and_then(|text| Keys::parse(&text));
                keys.context("cannot use the file that --http-keys names")
            }
            (Some(_), Some(_)) => bail!("both --http-keys and {VARIABLE} are set; use one of them"),
        }
    }
}

/// Also reads UTF-16, which is what `>` writes in Windows PowerShell.
fn read_text(path: &Path) -> Result<String> {
    let mut file = File::open(path)?.take(MAX_FILE_BYTES + 1);
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "it is larger than 64 KiB"
    );
    let mut text = String::new();
    DecodeReaderBytes::new(&bytes[..]).read_to_string(&mut text)?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_only_whole_and_has_its_entrys_name_and_scope() {
        let text = "ada:read:0123456789abcdef, Zoë B : RULE : with:colons/and+more==\n\
                    ada:play:a-second-key-for-ada\nada:read:0123456789abcdef";
        let keys = Keys::parse(text).unwrap();
        let found = |offered| format!("{:?}", keys.find(offered));
        assert_eq!(found("0123456789abcdef"), "Some(ada:read)");
        assert_eq!(found("with:colons/and+more=="), "Some(Zoë B:rule)");
        assert_eq!(found("a-second-key-for-ada"), "Some(ada:play)");
        for wrong in [
            "",
            "0123456789abcde",
            "0123456789abcdef0",
            "0123456789ABCDEF",
        ] {
            assert_eq!(found(wrong), "None");
        }
    }

    #[test]
    fn a_wrong_entry_is_named_by_its_number_and_never_quoted() {
        let key = "SECRET-0123456789";
        for (entry, cause) in [
            ("KEY", "not like name:scope:key"),
            ("bob:KEY", "not like name:scope:key"),
            (":read:KEY", "no name"),
            ("b\u{1b}ob:read:KEY", "control character"),
            (", #bob:read:KEY", "a line of its own"),
            ("bob:KEY:read", "not read, play or rule"),
            ("KEY:admin:KEY", "not read, play or rule"),
            ("bob:read:SECRET-01234567", "fewer than 16"),
            ("KEY:read:", "fewer than 16"),
            ("bob:read:KEY cy:read:KEY2", "a space"),
            ("\"bob:read:KEY\"", "a quote"),
            ("bob:read:KEY\u{200b}", "outside ASCII"),
            ("bob:read:KEY-of-ada", "same key"),
            ("ada:rule:KEY-of-ada", "same key"),
        ] {
            let text = format!("ada:read:KEY-of-ada\n\n{entry}").replace("KEY", key);
            let error = format!("{:#}", Keys::parse(&text).unwrap_err());
            assert!(error.starts_with("entry 2: "), "{entry}: {error}");
            assert!(error.contains(cause), "{entry}: {error}");
            assert!(!error.contains("SECRET"), "{entry}: {error}");
        }
    }
}
