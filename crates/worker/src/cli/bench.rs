//! `bench`.

use anyhow::Result;

use super::render::{Output, or_dash, say, say_json};
use super::{Exit, stop_on_signal};
use crate::bench::{Site, board};
use crate::connection::Connection;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Measure {
    /// Rebuilding and reading the board of one game, with a player for every ten guesses
    Board,
}

#[derive(clap::Args)]
pub struct Bench {
    /// What to measure, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "board")]
    measure: Vec<Measure>,
    /// How many guesses
    #[arg(long, value_name = "N", default_value_t = 200_000, value_parser = clap::value_parser!(u64).range(1000..))]
    guesses: u64,
    /// Copies of each stream; a private cluster gets this many servers
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=5))]
    replicas: u8,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
    /// A variable that happens to be set must not aim a benchmark at production, so only the flag counts.
    #[arg(skip)]
    pub server_was_given: bool,
}

impl Bench {
    pub async fn run(self) -> Result<Exit> {
        let site = Site::open(self.server_was_given.then(|| self.connection.clone()), self.replicas, "").await?;
        let measured = stop_on_signal()?.run_until_cancelled(self.measure(&site)).await;
        let cleared = site.clear().await;
        measured.unwrap_or_else(|| Err(anyhow::anyhow!("interrupted")))?;
        cleared?;
        Ok(Exit::Done)
    }

    async fn measure(&self, site: &Site) -> Result<()> {
        for measure in &self.measure {
            match measure {
                Measure::Board => {
                    board::measure(site, self.guesses, |figures| {
                        let board::Figures { guesses, players, rebuilt_per_second, top_ten, around, .. } = &figures;
                        let text = format!(
                            "board: {guesses} guesses, {players} players, rebuilt at {rebuilt_per_second:.0} a second, {} MiB\n  \
                             top ten: {top_ten}\n  around a player: {around}",
                            or_dash(figures.memory_mib.map(f64::round)),
                        );
                        self.report("board", &figures, text)
                    })
                    .await?
                }
            }
        }
        Ok(())
    }

    fn report(&self, measure: &str, figures: &impl serde::Serialize, text: String) -> Result<()> {
        Ok(if self.output.json { say_json(&serde_json::json!({measure: figures})) } else { say(text) }?)
    }
}
