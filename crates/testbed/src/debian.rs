//! Unpacks Debian's nats-server package. apt checks its signature, and works in a private folder,
//! so this needs no root and leaves the system as it was.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::program::output;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

const SUITES: &[&str] = &[
    "bullseye",
    "bookworm",
    "trixie",
    "forky",
    "sid",
    "oldstable",
    "stable",
    "testing",
    "unstable",
];

pub fn fetch(suite: &str, work: &Path) -> Result<PathBuf> {
    let source = format!("deb [signed-by={KEYRING}] {} {suite} main\n", mirror()?);
    fs::write(work.join("sources.list"), source)?;
    fs::create_dir_all(work.join("lists/partial"))?;
    output(private_apt(work).arg("update"))?;
    output(private_apt(work).args(["download", "nats-server"]))?;
    unpack(work)
}

/// An `apt-get` that takes its sources from `work`, and keeps its lists and cache there.
fn private_apt(work: &Path) -> Command {
    let settings = [
        format!(
            "Dir::Etc::SourceList={}",
            work.join("sources.list").display()
        ),
        format!("Dir::State::Lists={}", work.join("lists").display()),
        format!("Dir::Cache={}", work.display()),
        "Dir::Etc::SourceParts=-".to_owned(),
        "Dir::State::status=/dev/null".to_owned(),
        "Acquire::Languages=none".to_owned(),
    ];
    let mut apt = Command::new("apt-get");
    for setting in settings {
        apt.arg("-o").arg(setting);
    }
    apt.current_dir(work);
    apt
}

fn unpack(work: &Path) -> Result<PathBuf> {
    let mut files = fs::read_dir(work)?.flatten().map(|entry| entry.path());
    let package = files
        .find(|path| path.extension().is_some_and(|end| end == "deb"))
        .context("no package came")?;
    let root = work.join("package");
    output(Command::new("dpkg").arg("-x").arg(package).arg(&root))?;
    ["usr/sbin/nats-server", "usr/bin/nats-server"]
        .into_iter()
        .map(|place| root.join(place))
        .find(|path| path.exists())
        .context("the package has no nats-server")
}

/// The Debian mirror that this machine is set up to use, whether or not it has ever run `apt-get
/// update`.
fn mirror() -> Result<String> {
    let mut apt = Command::new("apt-get");
    apt.args(["indextargets", "--no-release-info"]);
    apt.args(["--format", "$(REPO_URI) $(RELEASE)"]);
    for target in output(&mut apt)?.lines() {
        if let Some((mirror, suite)) = target.split_once(' ')
            && SUITES.contains(&suite)
            && mirror.contains("debian")
        {
            return Ok(mirror.to_owned());
        }
    }
    bail!("apt has no Debian mirror")
}
