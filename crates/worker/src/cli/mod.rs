//! The command line.

mod audit;
mod bench;
mod board;
mod demo;
mod dev;
mod exit;
mod flags;
mod game;
mod health;
mod history;
mod init;
mod input;
mod logging;
mod outcomes;
mod records;
mod rejected;
mod render;
mod result;
mod score;
mod signals;
mod status;
mod submit;
mod values;

use std::io::ErrorKind;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use scoring_client::ApiError;

use self::exit::{Exit, Usage};
use self::signals::stop_on_signal;
use crate::broker::connection::Connection;
use crate::model::quantity;
use crate::setup::provision::Wanted;
use crate::status::http::Address;
use crate::telemetry::health::DEFAULT_STUCK_AFTER;
use crate::telemetry::trace::Export;
use crate::worker::Worker;

/// Scores Codemojex and Distance Wordle guesses from NATS JetStream, and stores one result per
/// guess id.
#[derive(Parser)]
#[command(name = "worker", version, after_help = EXIT_CODES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Logging,
}

const EXIT_CODES: &str = "Exit codes: 0 done, 1 the answer is no (rejected, not found, findings), 2 bad usage or unreadable input, \
                          3 no answer (broker, credentials, settings, time-out)";

#[derive(Subcommand)]
enum Command {
    /// Create whatever is missing, and score until stopped
    Run {
        #[command(flatten)]
        wanted: Wanted,
        #[command(flatten)]
        http: Address,
        /// How long a thread may show no sign of life before /healthz fails [default: 30s]
        #[arg(long, env = "SCORING_STUCK_AFTER", value_name = "DURATION", value_parser = quantity::positive_duration)]
        stuck_after: Option<Duration>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Create or update the streams, so that workers need no right to
    Init(init::Init),
    /// Show the backlog, the workers and the streams, and warn of trouble
    Status(status::Status),
    /// Ask the worker on this host whether it is healthy
    Health(health::Health),
    /// Score guesses offline
    Score(score::Score),
    /// Publish guesses and wait for their outcomes
    Submit(submit::Submit),
    /// Show what is stored for a guess id
    Result(result::Lookup),
    /// Create, show, list and close games
    #[command(subcommand)]
    Game(game::Games),
    /// Show a game's board
    Board(board::ShowBoard),
    /// Show a player's guesses in a game
    History(history::ShowHistory),
    /// Score the kept guesses again, and report outcomes that are missing, wrong or orphaned
    Audit(audit::Audit),
    /// Look into rejections, and replay them
    #[command(subcommand)]
    Rejected(rejected::Rejected),
    /// Measure what workers can do, in a throwaway namespace: on a private server, unless --server
    /// is given
    Bench(bench::Bench),
    /// Score some guesses and play some games on a private server, and clean up
    Demo,
    /// Keep a private server and workers running, to develop a game against
    Dev(dev::Dev),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the `worker` command.
pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let (Command::Bench(bench), Some(flags)) =
        (&mut cli.command, matches.subcommand_matches("bench"))
    {
        bench.server_was_given = flags.value_source("server") == Some(ValueSource::CommandLine);
    }
    cli.logging
        .start(matches!(cli.command, Command::Run { .. }));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let exit = runtime.map_err(Into::into).and_then(|runtime| {
        let exit = runtime.block_on(cli.command.run());
        // A read from a terminal cannot be cancelled, so do not wait for one.
        runtime.shutdown_background();
        exit
    });
    ExitCode::from(match exit {
        Ok(exit) => exit as u8,
        // What a shell reports for a program whose reader, such as `head`, has left.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) =>
        {
            141
        }
        Err(error) => {
            cli.logging.fatal(&error);
            match error.downcast_ref() {
                Some(scoring_client::Error::Api(refusal))
                    if refusal.code != ApiError::UNAVAILABLE =>
                {
                    Exit::No as u8
                }
                _ if error.is::<Usage>() => Exit::Usage as u8,
                _ => Exit::NoAnswer as u8,
            }
        }
    })
}

impl Command {
    async fn run(self) -> Result<Exit> {
        match self {
            Self::Run {
                wanted,
                http,
                stuck_after,
                connection,
            } => {
                let (worker, _export) = (
                    Worker::new(connection, wanted, stop_on_signal()?),
                    Export::from_environment()?,
                );
                worker
                    .run(http.bind()?, stuck_after.unwrap_or(DEFAULT_STUCK_AFTER))
                    .await
                    .map(|()| Exit::Done)
            }
            Self::Init(command) => command.run().await,
            Self::Status(command) => command.run().await,
            Self::Health(command) => command.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "worker", &mut script);
                Ok(render::say(String::from_utf8_lossy(&script)).map(|()| Exit::Done)?)
            }
            Self::Score(command) => command.run(),
            Self::Submit(command) => command.run().await,
            Self::Result(command) => command.run().await,
            Self::Game(command) => command.run().await,
            Self::Board(command) => command.run().await,
            Self::History(command) => command.run().await,
            Self::Audit(command) => command.run().await,
            Self::Rejected(command) => command.run().await,
            Self::Bench(command) => command.run().await,
            Self::Demo => demo::demo().await,
            Self::Dev(command) => command.run().await,
        }
    }
}
