//! Unpacks Debian's nats-server package. apt checks its signature, and works in a private folder,
//! so this needs no root and leaves the system as it was.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::output;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub fn fetch(suite: &str, work: &Path) -> Result<PathBuf> {
    let sources = work.join("sources.list");
    fs::write(
        &sources,
        format!("deb [signed-by={KEYRING}] {} {suite} main\n", mirror()?),
    )?;
    fs::create_dir_all(work.join("lists/partial"))?;
    let apt = |arguments: &[&str]| {
        let settings = [
            format!("Dir::Etc::SourceList={}", sources.display()),
            format!("Dir::State::Lists={}", work.join("lists").display()),
            format!("Dir::Cache={}", work.display()),
            "Dir::Etc::SourceParts=-".to_owned(),
            "Dir::State::status=/dev/null".to_owned(),
            "Acquire::Languages=none".to_owned(),
        ];
        let settings = settings.iter().flat_map(|setting| ["-o", setting]);
        output(
            Command::new("apt-get")
                .args(settings)
                .args(arguments)
                .current_dir(work),
        )
    };
    apt(&["update"])?;
    apt(&["download", "nats-server"])?;
    let mut files = fs::read_dir(work)?.flatten().map(|entry| entry.path());
    let package = files
        .find(|path| path.extension().is_some_and(|end| end == "deb"))
        .context("no package came")?;
    output(
        Command::new("dpkg")
            .arg("-x")
            .arg(package)
            .arg(work.join("package")),
    )?;
    let places =
        ["usr/sbin", "usr/bin"].map(|folder| work.join("package").join(folder).join("nats-server"));
    places
        .into_iter()
        .find(|path| path.exists())
        .context("the package has no nats-server")
}

/// The Debian mirror that this machine is set up to use, whether or not it has ever run `apt-get
/// update`.
fn mirror() -> Result<String> {
    let list = [
        "indextargets",
        "--no-release-info",
        "--format",
        "$(REPO_URI) $(RELEASE)",
    ];
    let targets = output(Command::new("apt-get").args(list))?;
    let suites = [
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
    let mut debian = targets
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(_, suite)| suites.contains(suite));
    let (mirror, _) = debian
        .find(|(mirror, _)| mirror.contains("debian"))
        .context("apt has no Debian mirror")?;
    Ok(mirror.to_owned())
}
