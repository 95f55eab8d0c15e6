//! `demo` and `dev`: a private server with workers on it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use scoring_client::jetstream::JetStream;
use scoring_client::{Client, Namespace, NewGuess, Stream};
use tokio_util::sync::CancellationToken;

use super::render::{OUTCOME_HEADER, outcome_row, say, table};
use super::{Exit, stop_on_signal};
use crate::connection::Connection;
use crate::local::{Server, find_server};
use crate::provision::{self, Installed, Wanted};

#[derive(clap::Args)]
pub struct Dev {
    /// Port for the server, on loopback; 0 picks a free one
    #[arg(long, env = "SCORING_DEV_PORT", default_value_t = 4222)]
    port: u16,
    /// How many workers to run
    #[arg(long, env = "SCORING_DEV_WORKERS", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=16))]
    workers: u8,
    /// First token of every subject; stream names follow it
    #[arg(long, env = "SCORING_NAMESPACE", default_value_t, value_name = "NAME")]
    namespace: Namespace,
}

impl Dev {
    pub async fn run(self) -> Result<Exit> {
        self.with_fleet(async |js, url| {
            let guesses = js.names().root(Stream::Guesses);
            let flags = format!("--server {url} --namespace {}", js.names());
            say(format!("Publish guesses to {guesses} and listen on {}.>, or try:", js.names().live_root()))?;
            say(format!("  worker submit {flags} --secret 🍎🍌🍇🍓🍒🍑 --guess 🍌🍎🍇🍓🍒🍑"))?;
            say("Ctrl-C stops it all and removes the data.")?;
            std::future::pending().await
        })
        .await
    }

    /// Runs `show` until it ends or a signal comes, and then cleans up.
    async fn with_fleet(&self, show: impl AsyncFnOnce(&JetStream, &str) -> Result<()>) -> Result<Exit> {
        let binary = find_server(1)?;
        let stop = stop_on_signal()?;
        let server = Server::start(&binary, Some(self.port).filter(|&port| port != 0), "").await;
        let mut server = server.with_context(|| format!("cannot serve on port {}", self.port))?;
        let connection = Connection::plain(server.url(), self.namespace.clone());
        let js = connection.open().await?;
        provision::ensure(&js, Wanted::default()).await?;
        let version = js.nats().server_info().version;
        say(format!("nats-server {version} at {}, with {} workers", server.url(), self.workers))?;

        let worker = |stop: CancellationToken| crate::worker::run(connection.clone(), Wanted::default(), stop);
        let workers = try_join_all((0..self.workers).map(|_| worker(stop.clone())));
        let shown = async {
            let _stop_workers = stop.drop_guard_ref();
            tokio::select! {
                shown = show(&js, &connection.server) => shown,
                error = server.ended() => Err(error),
                () = stop.cancelled() => Ok(()),
            }
        };
        tokio::try_join!(workers, shown)?;
        Ok(Exit::Done)
    }
}

pub async fn demo() -> Result<Exit> {
    let fleet = Dev { port: 0, workers: 3, namespace: Namespace::default() };
    fleet.with_fleet(async |js, _| self_contained(js).await).await
}

async fn self_contained(js: &JetStream) -> Result<()> {
    let emoji = |id: &str, guess| anyhow::Ok(NewGuess::codemojex(id.parse()?, "🍎🍌🍇🍓🍒🍑", guess));
    let wordle = |id: &str, guess| anyhow::Ok(NewGuess::distance_wordle(id.parse()?, 6, "1,3,5,4", guess));
    let script = [
        ("Codemojex", emoji("g1", "🍌🍎🍇🍓🍒🍑")?),
        ("Codemojex", emoji("g2", "🍎🍌🍇🍓🍒🍑")?),
        ("Distance Wordle", wordle("g3", "1,4,3,0")?),
        ("Distance Wordle", wordle("g4", "1,3,5,4")?),
        ("g1 again", emoji("g1", "🍌🍎🍇🍓🍒🍑")?),
        ("g3 again", wordle("g3", "1,4,3,0")?),
        ("g1's id reused", emoji("g1", "🍑🍒🍓🍇🍌🍎")?),
        ("a bad guess", emoji("g5", "🍎🍌🍇🍓🍒")?),
    ];
    let client = Client::from(js.clone());
    let mut rows = Vec::new();
    for (sent, guess) in &script {
        rows.push([vec![sent.to_string()], outcome_row(&client.submit(guess).await?, None)].concat());
    }
    say("")?;
    table(&[&["SENT"], OUTCOME_HEADER].concat(), &rows)?;

    let installed = drained(js).await?;
    let count = |stream| installed.stream(stream).state.messages;
    say(format!(
        "\n{} guesses published, {} deliveries, {} results stored, {} rejections",
        count(Stream::Guesses),
        installed.consumer.delivered.consumer_seq,
        count(Stream::Results),
        count(Stream::Rejected),
    ))?;
    Ok(())
}

/// A duplicate's sender has its answer before a worker has seen the copy, so the counts may still be moving.
async fn drained(js: &JetStream) -> Result<Installed> {
    let deadline = tokio::time::Instant::now() + Duration::from_secs(30);
    loop {
        let installed = Installed::read(js).await?;
        if installed.consumer.backlog() == 0 {
            return Ok(installed);
        }
        ensure!(tokio::time::Instant::now() < deadline, "the workers did not finish");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
