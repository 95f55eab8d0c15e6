//! Finds a nats-server, or gets one without root.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};

use super::debian;
use super::output;
use super::release;
use crate::model::safety;
use crate::model::version::Version;

/// A line of nats-server releases, and where to get one of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Series {
    suite: &'static str,
    release: &'static str,
}

impl Series {
    /// 2.9.10, the oldest that works.
    pub const OLDEST: Self = Self {
        suite: "bookworm",
        release: "2.9.10",
    };
    /// 2.10, the last without safe replicas.
    pub const MIDDLE: Self = Self {
        suite: "trixie",
        release: "2.10.27",
    };
    /// 2.15 or later.
    pub const CURRENT: Self = Self {
        suite: "forky",
        release: "2.15.1",
    };

    /// Debian's testing suite moves on, so the current series also takes anything newer.
    fn includes(self, version: &str) -> bool {
        let (found, wanted) = (Version::read(version), Version::read(self.release));
        (found.0, found.1) == (wanted.0, wanted.1) || (self == Self::CURRENT && found > wanted)
    }
}

/// The server that `SCORING_NATS_SERVER` names, else one on `PATH` that can hold `replicas`, else a
/// fetched one.
pub fn find_server(replicas: u8) -> Result<PathBuf> {
    let usable = |path: &Path| anyhow::Ok(safety::check_server(&version(path)?, replicas)?);
    if let Some(path) = setting() {
        usable(&path).context("cannot use SCORING_NATS_SERVER")?;
        return Ok(path);
    }
    on_path()
        .find(|path| usable(path).is_ok())
        .map_or_else(|| cached(Series::CURRENT), Ok)
}

/// A server of one series: from the setting or `PATH` if that is one, else a fetched one.
pub fn series_server(series: Series) -> Result<PathBuf> {
    let fits = |path: &PathBuf| version(path).is_ok_and(|version| series.includes(&version));
    setting()
        .into_iter()
        .chain(on_path())
        .find(fits)
        .map_or_else(|| cached(series), Ok)
}

fn setting() -> Option<PathBuf> {
    env::var_os("SCORING_NATS_SERVER")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

fn on_path() -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders
        .into_iter()
        .map(|folder| folder.join("nats-server"))
        .filter(|path| path.is_file())
}

fn version(path: &Path) -> Result<String> {
    let printed = output(Command::new(path).arg("--version"))?;
    let version = printed.trim().strip_prefix("nats-server: v");
    Ok(version
        .with_context(|| format!("{} is not a nats-server", path.display()))?
        .to_owned())
}

fn cached(series: Series) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let cache = cache
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("set HOME or XDG_CACHE_HOME")?;
    let folder = cache.join("scoring-worker").join(series.release);
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    // Tests start many servers at once. One fetches, and the others wait for it.
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    let path = folder.join("nats-server");
    if !path.exists() {
        fetch(series, &folder, &path)?;
    }
    Ok(path)
}

fn fetch(series: Series, folder: &Path, target: &Path) -> Result<()> {
    // Straight to the stream, as the test runner would swallow `eprintln!`.
    let say = |line: String| {
        drop(std::io::Write::write_all(
            &mut std::io::stderr(),
            (line + "\n").as_bytes(),
        ))
    };
    say(format!(
        "no nats-server {} found, so fetching one (SCORING_NATS_SERVER names your own)",
        series.release
    ));
    let work = tempfile::tempdir_in(folder)?;
    let checked = |path: PathBuf| {
        let found = version(&path)?;
        anyhow::ensure!(series.includes(&found), "it is version {found}");
        Ok((path, found))
    };
    let (source, (path, found)) = match debian::fetch(series.suite, work.path()).and_then(checked) {
        Ok(fetched) => (format!("Debian's {} package", series.suite), fetched),
        Err(debian) => {
            let fetched =
                release::fetch(release::OFFICIAL, series.release, work.path()).and_then(checked);
            let failed = |release| {
                anyhow!(
                    "cannot get a nats-server from Debian ({debian:#}) or its makers ({release:#})"
                )
            };
            ("the official release".to_owned(), fetched.map_err(failed)?)
        }
    };
    fs::rename(path, target)?;
    say(format!(
        "fetched nats-server {found} from {source} into {}",
        target.display()
    ));
    Ok(())
}
