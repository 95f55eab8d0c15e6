//! Finds a nats-server, or gets one without root.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::program::output;
use super::{debian, release};
use scoring_service::broker::version::Version;
use scoring_service::setup::safety;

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
        let found = Version::read(version);
        let wanted = Version::read(self.release);
        let series_of = |Version(major, minor, _)| (major, minor);
        series_of(found) == series_of(wanted) || (self == Self::CURRENT && found > wanted)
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
    match on_path().find(|path| usable(path).is_ok()) {
        Some(path) => Ok(path),
        None => cached(Series::CURRENT),
    }
}

/// A server of one series: from `SCORING_NATS_SERVER` or `PATH` if either has that series, else a
/// fetched one.
pub fn series_server(series: Series) -> Result<PathBuf> {
    let fits = |path: &PathBuf| version(path).is_ok_and(|version| series.includes(&version));
    match setting().into_iter().chain(on_path()).find(fits) {
        Some(path) => Ok(path),
        None => cached(series),
    }
}

fn setting() -> Option<PathBuf> {
    path_in("SCORING_NATS_SERVER")
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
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
    match printed.trim().strip_prefix("nats-server: v") {
        Some(version) => Ok(version.to_owned()),
        None => bail!("{} is not a nats-server", path.display()),
    }
}

fn cache_home() -> Result<PathBuf> {
    if let Some(path) = path_in("XDG_CACHE_HOME") {
        return Ok(path);
    }
    let home = env::home_dir().context("set HOME or XDG_CACHE_HOME")?;
    Ok(home.join(".cache"))
}

fn cached(series: Series) -> Result<PathBuf> {
    let folder = cache_home()?.join("scoring-worker").join(series.release);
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
    say(&format!(
        "no nats-server {} found, so fetching one (SCORING_NATS_SERVER names your own)",
        series.release
    ));
    let work = tempfile::tempdir_in(folder)?;
    let FetchedServer {
        path,
        version,
        source,
    } = download(series, work.path())?;
    fs::rename(path, target)?;
    let target = target.display();
    say(&format!(
        "fetched nats-server {version} from {source} into {target}"
    ));
    Ok(())
}

/// A server that has been unpacked, and that runs.
struct FetchedServer {
    path: PathBuf,
    version: String,
    source: String,
}

/// Tries Debian's package, and then the official release.
fn download(series: Series, work: &Path) -> Result<FetchedServer> {
    let checked = |fetched: Result<PathBuf>, source: String| {
        let path = fetched?;
        let version = version(&path)?;
        ensure!(series.includes(&version), "it is version {version}");
        Ok(FetchedServer {
            path,
            version,
            source,
        })
    };
    let package = debian::fetch(series.suite, work);
    let debian = match checked(package, format!("Debian's {} package", series.suite)) {
        Ok(download) => return Ok(download),
        Err(error) => error,
    };
    let archive = release::fetch(release::OFFICIAL, series.release, work);
    checked(archive, "the official release".to_owned()).map_err(|release| {
        anyhow!("cannot get a nats-server from Debian ({debian:#}) or its makers ({release:#})")
    })
}

/// Writes straight to standard error, as the test runner would swallow `eprintln!`.
fn say(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
