//! The command line.

mod accounts;
mod audit;
mod backup;
mod bench;
mod board;
mod definition;
mod demo;
mod dev;
mod dev_command;
mod dev_view;
mod exit;
mod flags;
mod game;
mod game_forget;
mod game_view;
mod game_watch;
mod guess;
mod health;
mod history;
mod init;
mod input;
mod logging;
mod outcomes;
mod records;
mod rejected;
mod render;
mod restore;
mod result;
mod rulings;
mod run;
mod score;
mod sheet;
mod signals;
mod site;
mod source;
mod status;
mod submit;
mod targets;
mod transfers;
mod values;
mod verify;
mod webhook;

use std::process::ExitCode;

use anyhow::Result;
use scoring_service::broker::connection_flags::is_typed;
use scoring_service::broker::denials;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::exit::Exit;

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

const EXIT_CODES: &str = "Exit codes: 0 done, \
                          1 the answer is no (rejected, not found, findings, held), \
                          2 bad usage or unreadable input, \
                          3 no answer (broker, credentials, settings, time-out)";

#[derive(Subcommand)]
enum Command {
    /// Create whatever is missing, and score until stopped
    Run(run::RunCommand),
    /// Create or update the streams, so that workers need no right to
    Init(init::InitCommand),
    /// Print the NATS accounts file, with a user for each role
    Accounts(accounts::AccountsCommand),
    /// Show the backlog, the workers and the streams, and warn of trouble
    Status(status::StatusCommand),
    /// Ask the worker on this host whether it is healthy
    Health(health::HealthCommand),
    /// Score guesses offline
    Score(score::ScoreCommand),
    /// Publish guesses and wait for their outcomes
    Submit(submit::SubmitCommand),
    /// Play one guess in a game, in one request; exit with 1 if it does not count
    Guess(guess::GuessCommand),
    /// Show what is stored for a guess id
    Result(result::ResultCommand),
    /// Create, show, list, watch, fund, close, settle, cancel, export and forget games, and
    /// disqualify players
    #[command(subcommand)]
    Game(game::GameCommand),
    /// Show a game's board
    Board(board::BoardCommand),
    /// Show a game's guesses, or one player's, and whether each counts
    History(history::HistoryCommand),
    /// Show all that a settled game owes: prizes, clips and refunds
    Transfers(transfers::TransfersCommand),
    /// Work an exported game out again offline, and name any difference
    Verify(verify::VerifyCommand),
    /// Replay the log, and report outcomes that are missing, wrong or orphaned
    Audit(audit::AuditCommand),
    /// Write one consistent backup of the namespace to a file, while play goes on
    Backup(backup::BackupCommand),
    /// Restore a backup to servers that lack the namespace, and audit it
    Restore(restore::RestoreCommand),
    /// Look into rejections, and replay them
    #[command(subcommand)]
    Rejected(rejected::RejectedCommand),
    /// Measure what workers can do, in a throwaway namespace: on a private server, unless --server
    /// is given
    Bench(bench::BenchCommand),
    /// Score some guesses and play some games on a private server, and clean up
    Demo,
    /// Keep a private server and workers running, to develop and test a game service against
    Dev(dev::DevCommand),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the `worker` command.
pub fn main() -> ExitCode {
    let Cli { command, logging } = read_arguments();
    let is_service = matches!(command, Command::Run(_));
    logging.start(is_service);
    let exit = match command.run_to_end(&logging) {
        Ok(exit) => exit,
        Err(error) => {
            let exit = Exit::after(&error);
            if exit != Exit::ReaderGone {
                logging.fatal(&denials::explain(error));
            }
            exit
        }
    };
    ExitCode::from(exit as u8)
}

fn read_arguments() -> Cli {
    let matches = Cli::command().get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Command::Bench(bench) = &mut cli.command
        && let Some(flags) = matches.subcommand_matches("bench")
    {
        bench.server_was_given = is_typed(flags, "server");
        bench.context_was_given = is_typed(flags, "context");
    }
    cli
}

fn print_completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "worker", &mut script);
    render::say(String::from_utf8_lossy(&script))?;
    Ok(Exit::Done)
}

impl Command {
    fn run_to_end(self, logging: &logging::Logging) -> Result<Exit> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let exit = runtime.block_on(self.run(logging));
        // A read from a terminal cannot be cancelled, so do not wait for one.
        runtime.shutdown_background();
        exit
    }

    async fn run(self, logging: &logging::Logging) -> Result<Exit> {
        match self {
            Self::Run(command) => command.run().await,
            Self::Init(command) => command.run().await,
            Self::Accounts(command) => command.run(),
            Self::Status(command) => command.run().await,
            Self::Health(command) => command.run(),
            Self::Completions { shell } => print_completions(shell),
            Self::Score(command) => command.run(),
            Self::Submit(command) => command.run().await,
            Self::Guess(command) => command.run().await,
            Self::Result(command) => command.run().await,
            Self::Game(command) => command.run().await,
            Self::Board(command) => command.run().await,
            Self::History(command) => command.run().await,
            Self::Transfers(command) => command.run().await,
            Self::Verify(command) => command.run(),
            Self::Audit(command) => command.run().await,
            Self::Backup(command) => command.run().await,
            Self::Restore(command) => command.run().await,
            Self::Rejected(command) => command.run().await,
            Self::Bench(command) => command.run().await,
            Self::Demo => demo::demo(logging).await,
            Self::Dev(command) => command.run(logging).await,
        }
    }
}
