//! Logs go to standard error, so that standard output holds answers alone.

use std::io::{IsTerminal, stderr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct Logging {
    /// How log lines are written
    #[arg(
        long,
        global = true,
        env = "SCORING_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT"
    )]
    log_format: Format,
    /// Least severe level to log; debug adds a line per guess [default: RUST_LOG, else info for run
    /// and warn otherwise]
    #[arg(long, global = true, env = "SCORING_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
}

impl Logging {
    pub fn start(&self, is_service: bool) {
        let default = if is_service {
            LevelFilter::INFO
        } else {
            LevelFilter::WARN
        };
        let levels = match self.log_level {
            Some(level) => EnvFilter::default().add_directive(level.into()),
            None => EnvFilter::builder()
                .with_default_directive(default.into())
                .from_env_lossy(),
        };
        // async-nats logs payloads and credentials at its finer levels, so no setting may turn it
        // on.
        let ours = filter_fn(|metadata| !metadata.target().starts_with("async_nats"));
        let layer = fmt::layer()
            .with_writer(stderr)
            .with_target(false)
            .log_internal_errors(false);
        let layer = match self.log_format {
            Format::Text => layer.with_ansi(wants_colour()).boxed(),
            Format::Json => layer.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry()
            .with(layer)
            .with(levels)
            .with(ours)
            .init();
    }

    /// The flags that make a child `worker run` log as this command does. With `quiet` and no
    /// explicit level, the child logs only errors.
    pub fn flags_for_workers(&self, quiet: bool) -> Vec<String> {
        let level = match self.log_level {
            None if quiet => LevelFilter::ERROR,
            _ => LevelFilter::current(),
        };
        let format = match self.log_format {
            Format::Text => "text",
            Format::Json => "json",
        };
        vec![
            format!("--log-level={level}"),
            format!("--log-format={format}"),
        ]
    }

    /// Reports the error that ends the command: as a log line if logs are JSON, so that a
    /// collector can read it, and otherwise as plain text.
    pub fn fatal(&self, error: &anyhow::Error) {
        match self.log_format {
            Format::Json if tracing::enabled!(tracing::Level::ERROR) => {
                tracing::error!("{error:#}")
            }
            _ => eprintln!("error: {}", super::render::plain(&format!("{error:#}"))),
        }
    }
}

fn wants_colour() -> bool {
    stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}
