//! `bench`.

use anyhow::{Result, anyhow};

use super::exit::{Exit, Usage};
use super::render::{Output, or_dash, say, say_json};
use super::signals::stop_on_signal;
use crate::bench::kind::Kind;
use crate::bench::plan::Plan;
use crate::bench::site::Site;
use crate::bench::{board, drain, latency};
use crate::broker::connection::Connection;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Measure {
    /// How fast a backlog goes
    Drain,
    /// From publish to live result, at each --rate
    Latency,
    /// Rebuilding and reading the board of one game, with a player for every ten guesses
    Board,
}

#[derive(clap::Args)]
pub struct Bench {
    /// What to measure, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "drain,latency")]
    measure: Vec<Measure>,
    /// Guesses a second for the latency, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "100,5000", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Vec<u32>,
    /// Copies of each stream; a private cluster gets this many servers
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=5))]
    replicas: u8,
    /// Give the private servers `sync_interval: always`
    #[arg(long)]
    sync_always: bool,
    #[command(flatten)]
    plan: Plan,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
    /// A variable that happens to be set must not aim a benchmark at production, so only the flag
    /// counts.
    #[arg(skip)]
    pub server_was_given: bool,
}

impl Bench {
    pub async fn run(self) -> Result<Exit> {
        if self.measure.contains(&Measure::Latency)
            && !matches!(self.plan.kind, Kind::SelfContained | Kind::Games)
        {
            return Err(Usage(
                "this kind of guess has no live result to time; add --measure drain".to_owned(),
            )
            .into());
        }
        if self.sync_always && self.server_was_given {
            return Err(Usage(
                "--sync-always is for private servers; set sync_interval on your own".to_owned(),
            )
            .into());
        }
        if cfg!(debug_assertions) {
            tracing::warn!("this is a debug build, so its figures say little");
        }
        let stop = stop_on_signal()?;
        let config = if self.sync_always {
            "jetstream { sync_interval: always }"
        } else {
            ""
        };
        let site = Site::open(
            self.server_was_given.then(|| self.connection.clone()),
            self.replicas,
            config,
        )
        .await?;
        let measured = stop.run_until_cancelled(self.measure(&site)).await;
        let cleared = site.clear().await;
        measured.unwrap_or_else(|| Err(anyhow!("interrupted")))?;
        cleared.map_err(|fault| {
            anyhow!(
                "cannot remove the streams of namespace {}: {fault}",
                site.js.names()
            )
        })?;
        Ok(Exit::Done)
    }

    async fn measure(&self, site: &Site) -> Result<()> {
        let rounded = |figure: Option<f64>| or_dash(figure.map(|figure| format!("{figure:.1}")));
        for measure in &self.measure {
            match measure {
                Measure::Drain => {
                    let figures = drain::measure(site, &self.plan).await?;
                    let drain::Figures {
                        per_second,
                        redeliveries,
                        shares,
                        ..
                    } = &figures;
                    let (cpu, memory) = (
                        rounded(figures.cpu_micros_per_guess),
                        rounded(figures.memory_mib),
                    );
                    let cost = format!(
                        "{cpu} µs of worker CPU each, {memory} MiB, {redeliveries} redeliveries, shares {shares:?}"
                    );
                    self.report(
                        "drain",
                        &figures,
                        format!("drain: {per_second:.0} guesses a second\n  {cost}"),
                    )?;
                }
                Measure::Latency => {
                    for &rate in &self.rate {
                        let figures = latency::measure(site, &self.plan, rate).await?;
                        self.report(
                            "latency",
                            &figures,
                            format!("latency at {rate} a second: {}", figures.spread),
                        )?;
                    }
                }
                Measure::Board => {
                    let report = |figures: board::Figures| {
                        let board::Figures {
                            guesses,
                            players,
                            rebuilt_per_second,
                            top_ten,
                            around,
                            ..
                        } = &figures;
                        let text = format!(
                            "board: {guesses} guesses, {players} players, rebuilt at {rebuilt_per_second:.0} a second, {} MiB\n  \
                             top ten: {top_ten}\n  around a player: {around}",
                            rounded(figures.memory_mib),
                        );
                        self.report("board", &figures, text)
                    };
                    board::measure(site, self.plan.guesses, report).await?;
                }
            }
        }
        Ok(())
    }

    fn report(&self, measure: &str, figures: &impl serde::Serialize, text: String) -> Result<()> {
        Ok(if self.output.json {
            say_json(&serde_json::json!({measure: figures}))
        } else {
            say(text)
        }?)
    }
}
