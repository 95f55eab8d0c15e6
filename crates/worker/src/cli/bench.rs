//! `bench`.

mod words;

use anyhow::{Context, Result, bail};
use scoring_client::Namespace;
use scoring_service::broker::connection::Connection;
use scoring_testbed::Cluster;

use super::exit::{Exit, usage};
use super::render::{Output, say, say_json};
use super::signals::stop_on_signal;
use crate::bench::harness::Harness;
use crate::bench::kind::GuessKind;
use crate::bench::options::BenchOptions;
use crate::bench::{
    age, archiving, backlog_wait, board, burst, calls, crowd, drain, failover, feeds, latency,
    paging, publish, solve,
};

const SYNC_ALWAYS: &str = "jetstream { sync_interval: always }";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Measure {
    /// How fast a backlog goes
    Drain,
    /// From publish to live result, at each --rate
    Latency,
    /// The --calls in so many --rooms, with each number of requests --in-flight
    Calls,
    /// What one open feed of a game costs, and what 5,000 do; it needs --over-http
    Feeds,
    /// 20,000 guess calls at once
    Burst,
    /// From a solution to its settlement, also while --guesses of another game wait to be stored
    Solve,
    /// The time and memory that a game of 500,000 players takes, up to its backup and restore
    Crowd,
    /// A worker's start, a takeover and a new game's first board, among so many --games
    Games,
    /// How long play pauses when the referee's worker is killed, frozen and stopped
    Failover,
    /// Loading and reading the board of one game, with a player for every ten guesses
    Board,
    /// The guess call behind a backlog, beside a published guess
    Guess,
    /// A page of a large game's history beside a small one's, and a burst of such calls
    History,
    /// A page of the list of --games beside one of 1,000
    List,
    /// From a publisher to stored results, one by one and in batches
    Publish,
    /// The latency in 100 games at 1,000 guesses a second, with and without archiving
    Archiving,
    /// What --guesses in settled games cost a private server, with and without archiving
    Age,
}

#[derive(clap::Args)]
// Ignore the selected NATS context, as it may point at production.
#[command(mut_arg("no_context", |flag| flag.env(None).default_value("true").hide(true)))]
pub struct BenchCommand {
    /// What to measure, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "drain,latency")]
    measure: Vec<Measure>,
    /// Guesses a second for the latency, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "100,5000")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    rate: Vec<u32>,
    /// How many calls are under way at once, separated by commas
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1,128")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    in_flight: Vec<u16>,
    /// Which calls to time, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "guess,board")]
    calls: Vec<calls::CallKind>,
    /// Call the workers over HTTP, for calls and feeds
    #[arg(long)]
    over_http: bool,
    /// Give the namespace `--archive-after 0`, for calls, burst and crowd
    #[arg(long)]
    no_subjects: bool,
    /// Copies of each stream; a private cluster gets this many servers
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=5))]
    replicas: u8,
    /// Give the private servers `sync_interval: always`
    #[arg(long)]
    sync_always: bool,
    #[command(flatten)]
    options: BenchOptions,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
    /// A variable that happens to be set must not aim a benchmark at production, so only the flag
    /// counts.
    #[arg(skip)]
    pub server_was_given: bool,
    #[arg(skip)]
    pub context_was_given: bool,
}

impl BenchCommand {
    pub async fn run(self) -> Result<Exit> {
        self.check_flags()?;
        if cfg!(debug_assertions) {
            tracing::warn!("this is a debug build, so its figures say little");
        }
        let stop = stop_on_signal()?;
        // Declared out here, as dropping the cluster stops the private servers.
        let cluster;
        let mut servers = Vec::new();
        let connection = if self.server_was_given {
            self.connection.clone()
        } else {
            let config = if self.sync_always { SYNC_ALWAYS } else { "" };
            cluster = Cluster::start(self.replicas, config).await?;
            servers = cluster.pids();
            Connection::plain(&cluster.urls(), Namespace::default())
        };
        let mut harness = Harness::open(connection, self.replicas, self.options.worker()?).await?;
        (harness.servers, harness.skips_subjects) = (servers, self.no_subjects);
        harness.http = self.over_http.then(Default::default);

        let measured = stop.run_until_cancelled(self.measure(&harness)).await;
        // Remove the streams even if the measurement failed, and report its error first.
        let cleared = harness.clear().await;
        measured.context("interrupted")??;
        if let Err(fault) = cleared {
            let namespace = harness.js.names();
            bail!("cannot remove the streams of namespace {namespace}: {fault}");
        }
        Ok(Exit::Done)
    }

    fn check_flags(&self) -> Result<()> {
        let has_live_results = matches!(
            self.options.kind,
            GuessKind::SelfContained | GuessKind::Games
        );
        if self.measure.contains(&Measure::Latency) && !has_live_results {
            return Err(usage(
                "this kind of guess has no live result to time; add --measure drain",
            ));
        }
        let needs_api = |measure: &Measure| {
            !matches!(
                measure,
                Measure::Drain | Measure::Latency | Measure::Publish
            )
        };
        if self.options.has_command() && self.measure.iter().any(needs_api) {
            return Err(usage(
                "a command takes only drain, latency and publish; name another release with --worker",
            ));
        }
        let needs_subjects =
            |it: &Measure| !matches!(it, Measure::Calls | Measure::Burst | Measure::Crowd);
        if self.no_subjects && self.measure.iter().any(needs_subjects) {
            return Err(usage("--no-subjects is only for calls, burst and crowd"));
        }
        let needs_nats = |it: &Measure| !matches!(it, Measure::Calls | Measure::Feeds);
        if self.over_http && self.measure.iter().any(needs_nats) {
            return Err(usage("--over-http is only for calls and feeds"));
        }
        if self.context_was_given && !self.server_was_given {
            return Err(usage(
                "a benchmark takes its servers only from --server; add that, or drop --context",
            ));
        }
        let has_own_server = self.server_was_given || self.sync_always || self.replicas > 1;
        if self.measure.contains(&Measure::Age) && has_own_server {
            return Err(usage(
                "age restarts one private server; drop --server, --sync-always and --replicas",
            ));
        }
        if self.sync_always && self.server_was_given {
            return Err(usage(
                "--sync-always is for private servers; set sync_interval on your own",
            ));
        }
        Ok(())
    }

    async fn measure(&self, harness: &Harness) -> Result<()> {
        for measure in &self.measure {
            match measure {
                Measure::Drain => {
                    let figures = drain::measure(harness, &self.options).await?;
                    self.report("drain", &figures, words::drain(&figures))?;
                }
                Measure::Latency => {
                    for &rate in &self.rate {
                        let figures = latency::measure(harness, &self.options, rate).await?;
                        let text = format!("latency at {rate} a second: {}", figures.percentiles);
                        self.report("latency", &figures, text)?;
                    }
                }
                Measure::Calls => {
                    for &in_flight in &self.in_flight {
                        let figures =
                            calls::measure(harness, &self.options, &self.calls, in_flight).await?;
                        self.report("calls", &figures, words::calls(&figures))?;
                    }
                }
                Measure::Feeds => {
                    let http = harness
                        .http
                        .as_ref()
                        .ok_or_else(|| usage("feeds needs --over-http"))?;
                    for count in feeds::COUNTS {
                        let figures = feeds::measure(harness, http, &self.options, count).await?;
                        self.report("feeds", &figures, words::feeds(&figures))?;
                    }
                }
                Measure::Burst => {
                    let figures = burst::measure(harness, &self.options).await?;
                    self.report("burst", &figures, words::burst(&figures))?;
                }
                Measure::Solve => {
                    let figures = solve::measure(harness, self.options.guesses).await?;
                    self.report("solve", &figures, words::solve(&figures))?;
                }
                Measure::Crowd => {
                    let figures = crowd::measure(harness).await?;
                    self.report("crowd", &figures, words::crowd(&figures))?;
                }
                Measure::Games => {
                    let figures = age::among_games(harness, self.options.games).await?;
                    self.report("games", &figures, words::among_games(&figures))?;
                }
                Measure::Failover => {
                    for mishap in failover::Failure::ALL {
                        let figures =
                            failover::measure(harness, mishap, self.options.duration).await?;
                        self.report("failover", &figures, words::failover(&figures))?;
                    }
                }
                Measure::Board => {
                    let report = |figures| self.report("board", &figures, words::board(&figures));
                    board::measure(harness, self.options.guesses, report).await?;
                }
                Measure::Guess => {
                    for in_same_game in [false, true] {
                        let figures =
                            backlog_wait::measure(harness, self.options.guesses, in_same_game)
                                .await?;
                        self.report("guess", &figures, words::backlog_wait(&figures))?;
                    }
                }
                Measure::History => {
                    let figures = paging::history(harness, self.options.guesses).await?;
                    self.report("history", &figures, words::paging("history", &figures))?;
                }
                Measure::List => {
                    let figures = paging::list(harness, self.options.games).await?;
                    self.report("list", &figures, words::paging("list", &figures))?;
                }
                Measure::Publish => {
                    for is_batched in [false, true] {
                        let figures = publish::measure(harness, &self.options, is_batched).await?;
                        self.report("publish", &figures, words::publish(&figures))?;
                    }
                }
                Measure::Archiving => {
                    let figures = archiving::measure(harness, self.options.duration).await?;
                    self.report("archiving", &figures, words::archiving(&figures))?;
                }
                Measure::Age => {
                    for is_archived in [false, true] {
                        let figures =
                            age::measure(self.options.worker()?, self.options.guesses, is_archived)
                                .await?;
                        self.report("age", &figures, words::age(&figures))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn report(&self, measure: &str, figures: &impl serde::Serialize, text: String) -> Result<()> {
        if self.output.json {
            say_json(&serde_json::json!({measure: figures}))?;
        } else {
            say(text)?;
        }
        Ok(())
    }
}
