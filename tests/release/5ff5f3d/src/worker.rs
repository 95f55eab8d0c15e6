//! The crate `scoring-worker`. `bin/embedded_worker.rs` runs its `main`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use futures_util::FutureExt;
use scoring_worker::local::{self, Series, Server};

use crate::pins::{AutoTraits, Data, implements, sendable};

const _: fn() -> ExitCode = scoring_worker::main;
const _: fn(u8) -> Result<PathBuf> = local::find_server;
const _: fn(Series) -> Result<PathBuf> = local::series_server;

implements!(Series: Data + Copy);
const _: [Series; 3] = [Series::OLDEST, Series::MIDDLE, Series::CURRENT];

implements!(Server: AutoTraits);
const _: fn(&Server) -> &str = Server::url;

pub async fn check() -> Result<()> {
    let binary: &Path = &local::find_server(1)?;
    let starting = Server::start(binary, None::<u16>, "max_payload: 4096");
    let started: Result<Server> = sendable(starting).await;
    let mut server = started?;
    let nats = async_nats::connect(server.url()).await?;
    assert_eq!(nats.server_info().max_payload, 4096);

    let ended: Option<anyhow::Error> = sendable(Server::ended(&mut server)).now_or_never();
    assert!(ended.is_none(), "{ended:?}");
    Ok(())
}
