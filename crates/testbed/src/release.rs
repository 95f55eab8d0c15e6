//! Unpacks an official nats-server release, after checking it against the release's checksums.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::program::output;
use scoring_service::telemetry::https;

pub const OFFICIAL: &str = "https://github.com/nats-io/nats-server/releases/download";
const MAX_DOWNLOAD: u64 = 100 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);

fn folder_name(version: &str) -> String {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    format!("nats-server-v{version}-{os}-{arch}")
}

fn get(url: &str) -> Result<Vec<u8>, ureq::Error> {
    let reply = https::agent(DOWNLOAD_TIMEOUT).get(url).call()?;
    let body = reply.into_body().into_with_config();
    body.limit(MAX_DOWNLOAD).read_to_vec()
}

pub fn fetch(site: &str, version: &str, work: &Path) -> Result<PathBuf> {
    let download = |file: &str| {
        let url = format!("{site}/v{version}/{file}");
        get(&url).with_context(|| format!("cannot download {url}"))
    };
    let name = format!("{}.tar.gz", folder_name(version));
    let sums = String::from_utf8(download("SHA256SUMS")?)?;
    let listed = sums
        .lines()
        .find(|line| line.ends_with(&name))
        .and_then(|line| line.split(' ').next());
    let listed = listed.with_context(|| format!("the release has no {name}"))?;
    let archive = download(&name)?;
    ensure!(
        hex::encode(Sha256::digest(&archive)) == listed,
        "{name} does not match its checksum"
    );
    std::fs::write(work.join(&name), archive)?;
    output(Command::new("tar").args(["-xzf", &name]).current_dir(work))?;
    Ok(work.join(folder_name(version)).join("nats-server"))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use axum::routing::get;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_release_is_unpacked_only_if_its_checksum_matches() {
        let (source, folder) = (tempfile::tempdir().unwrap(), folder_name("1.0.0"));
        fs::create_dir(source.path().join(&folder)).unwrap();
        fs::write(
            source.path().join(&folder).join("nats-server"),
            "the server",
        )
        .unwrap();
        output(
            Command::new("tar")
                .args(["-czf", "archive", &folder])
                .current_dir(source.path()),
        )
        .unwrap();
        let archive = fs::read(source.path().join("archive")).unwrap();
        let sums = format!(
            "0000  other.zip\n{}  {folder}.tar.gz\n",
            hex::encode(Sha256::digest(&archive))
        );
        let site = axum::Router::new()
            .route("/{site}/v1.0.0/SHA256SUMS", get(async || sums))
            .route(
                &format!("/good/v1.0.0/{folder}.tar.gz"),
                get(async || archive),
            )
            .route(
                &format!("/bad/v1.0.0/{folder}.tar.gz"),
                get(async || "tampered"),
            );
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, site).into_future());

        let work = tempfile::tempdir().unwrap();
        let error = fetch(&format!("http://{address}/bad"), "1.0.0", work.path()).unwrap_err();
        assert!(
            error.to_string().contains("does not match its checksum"),
            "{error}"
        );
        assert_eq!(fs::read_dir(work.path()).unwrap().count(), 0);
        let server = fetch(&format!("http://{address}/good"), "1.0.0", work.path()).unwrap();
        assert_eq!(fs::read_to_string(server).unwrap(), "the server");
    }
}
