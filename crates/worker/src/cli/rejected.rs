//! `rejected list`, `show` and `replay`.

use std::future::ready;
use std::pin::pin;

use anyhow::Result;
use async_nats::HeaderMap;
use futures_util::{Stream as Items, StreamExt, TryStreamExt};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Rejection, RejectionCode, Stream};
use serde::Serialize;
use time::OffsetDateTime;

use super::exit::{Exit, Usage};
use super::render::{Listing, Output, or_dash, plain, say, say_json, timestamp};
use super::values;
use crate::broker::connection::Connection;
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::{inspect, scan};
use crate::model::outcome::{Origin, Write};

#[derive(clap::Subcommand)]
pub enum Rejected {
    /// List rejections, oldest first
    List {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        connection: Connection,
    },
    /// Show one rejection and its original message
    Show {
        /// The rejected message's sequence in the guess stream
        sequence: u64,
        /// Also print the message's payload, which may hold a secret
        #[arg(long)]
        show_secrets: bool,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        connection: Connection,
    },
    /// Publish a new copy of each matching rejection's message
    Replay {
        /// Only the messages with these sequences in the guess stream
        sequences: Vec<u64>,
        /// Replay with no filter
        #[arg(long)]
        all: bool,
        /// Say what would be published, and publish nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Only these codes, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = values::named::<RejectionCode>)]
    code: Vec<RejectionCode>,
    /// Only this game
    #[arg(long, value_name = "ID")]
    game: Option<GameId>,
    /// Only those rejected at or after this: RFC 3339, a date, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    since: Option<OffsetDateTime>,
    /// Only those rejected before this
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    until: Option<OffsetDateTime>,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    rejection: Rejection,
    #[serde(with = "time::serde::rfc3339")]
    time: OffsetDateTime,
    subject: String,
}

const HEADER: &[&str] = &["SEQUENCE", "TIME", "GAME", "ID", "CODE", "MESSAGE"];

impl Entry {
    fn row(&self, remark: &str) -> Vec<String> {
        let Rejection {
            sequence,
            game,
            id,
            code,
            ..
        } = &self.rejection;
        let names = [or_dash(game.as_ref()), or_dash(id.as_ref())];
        [
            [or_dash(*sequence), timestamp(self.time)],
            names,
            [code.to_string(), remark.to_owned()],
        ]
        .concat()
    }

    /// The rejected message, unless it has expired or its sequence now belongs to a recreated
    /// stream's.
    async fn original(&self, js: &JetStream) -> Result<Option<Stored>, Fault> {
        let Some(sequence) = self.rejection.sequence else {
            return Ok(None);
        };
        let subject = |guess: &Stored| {
            Write::rejection(js.names(), self.rejection.clone(), Origin::of(guess)).subject
        };
        Ok(js
            .get(Stream::Guesses, sequence)
            .await?
            .filter(|guess| subject(guess).as_str() == self.subject))
    }
}

impl Filter {
    /// Keeps to what is there now, or a replay would chase the rejections of its own copies.
    async fn apply<'a>(
        &'a self,
        js: &'a JetStream,
        only: &'a [u64],
    ) -> Result<impl Items<Item = Result<Entry, Fault>>> {
        let (position, info) = inspect::position_and_info(js, Stream::Rejected).await?;
        let all = info.state.first_seq.max(1)..=position;
        let boundary = async |time, otherwise| match time {
            Some(time) => scan::first_at(js, Stream::Rejected, all.clone(), time).await,
            None => Ok(otherwise),
        };
        let range = boundary(self.since, *all.start()).await?
            ..=boundary(self.until, all.end() + 1).await? - 1;
        let wanted = move |rejection: &Rejection| {
            (self.code.is_empty() || self.code.contains(&rejection.code))
                && (self.game.is_none() || self.game == rejection.game)
                && (only.is_empty()
                    || rejection
                        .sequence
                        .is_some_and(|sequence| only.contains(&sequence)))
        };
        let entries = scan::range(js, Stream::Rejected, range).try_filter_map(move |stored| {
            let rejection = stored
                .json()
                .inspect_err(|fault| tracing::warn!("{}", plain(&fault.to_string())))
                .ok();
            ready(Ok(rejection.filter(wanted).map(|rejection| Entry {
                rejection,
                time: stored.time,
                subject: stored.subject,
            })))
        });
        Ok(entries.take(self.limit.unwrap_or(usize::MAX)))
    }
}

impl Rejected {
    pub async fn run(self) -> Result<Exit> {
        match self {
            Self::List {
                filter,
                output,
                connection,
            } => list(&connection.open().await?, &filter, output).await,
            Self::Show {
                sequence,
                show_secrets,
                output,
                connection,
            } => show(&connection.open().await?, sequence, show_secrets, output).await,
            Self::Replay {
                mut sequences,
                all,
                dry_run,
                filter,
                output,
                connection,
            } => {
                sequences.sort_unstable();
                sequences.dedup();
                if sequences.is_empty()
                    && filter
                        == (Filter {
                            limit: filter.limit,
                            ..Filter::default()
                        })
                    && !all
                    && !dry_run
                {
                    return Err(
                        Usage("name sequences, give a filter, or pass --all".to_owned()).into(),
                    );
                }
                replay(
                    &connection.open().await?,
                    &filter,
                    &sequences,
                    dry_run,
                    output,
                )
                .await
            }
        }
    }
}

async fn list(js: &JetStream, filter: &Filter, output: Output) -> Result<Exit> {
    let mut listing = Listing::new(output, HEADER);
    let mut entries = pin!(filter.apply(js, &[]).await?);
    let mut any = false;
    while let Some(entry) = entries.try_next().await? {
        listing.add(&entry, || entry.row(&entry.rejection.message))?;
        any = true;
    }
    if !any {
        eprintln!("no rejections match");
    }
    listing.flush()?;
    Ok(Exit::Done)
}

async fn show(js: &JetStream, sequence: u64, show_secrets: bool, output: Output) -> Result<Exit> {
    // After a recreation of the guess stream two rejections can share a sequence. The later one is
    // meant.
    let newest = async |_, entry| Ok(Some(entry));
    let Some(entry) = Filter::default()
        .apply(js, &[sequence])
        .await?
        .try_fold(None, newest)
        .await?
    else {
        eprintln!("no rejection has sequence {sequence}");
        return Ok(Exit::No);
    };
    let original = entry.original(js).await?;
    let payload = original
        .as_ref()
        .filter(|_| show_secrets)
        .map(|guess| String::from_utf8_lossy(&guess.payload));
    if output.json {
        let mut value = serde_json::to_value(&entry)?;
        value["original"] = original.as_ref().map_or_else(Default::default, |guess| {
            serde_json::json!({"subject": guess.subject, "time": timestamp(guess.time), "bytes": guess.payload.len(), "payload": payload})
        });
        say_json(&value)?;
        return Ok(Exit::Done);
    }
    super::render::table(HEADER, &[entry.row(&entry.rejection.message)])?;
    let Some(guess) = &original else {
        return Ok(say("\nThe message is no longer kept.").map(|()| Exit::Done)?);
    };
    say(format!(
        "\nThe message has {} bytes, and came on {} at {}.",
        guess.payload.len(),
        plain(&guess.subject),
        timestamp(guess.time)
    ))?;
    say(payload.map_or(
        "It may hold a secret; --show-secrets prints it.".to_owned(),
        |payload| plain(&payload),
    ))?;
    Ok(Exit::Done)
}

async fn replay(
    js: &JetStream,
    filter: &Filter,
    only: &[u64],
    dry_run: bool,
    output: Output,
) -> Result<Exit> {
    #[derive(Serialize)]
    struct Replayed<'a> {
        #[serde(flatten)]
        entry: &'a Entry,
        kept: bool,
        copy: Option<u64>,
    }
    // Checked first, so that a corrected command does not publish the others a second time.
    if !only.is_empty() {
        let found: Vec<_> = filter
            .apply(js, only)
            .await?
            .map_ok(|entry| entry.rejection.sequence)
            .try_collect()
            .await?;
        if let Some(unknown) = only
            .iter()
            .find(|&&sequence| !found.contains(&Some(sequence)))
        {
            eprintln!("no rejection matches sequence {unknown}, so nothing was published");
            return Ok(Exit::No);
        }
    }
    let mut listing = Listing::new(
        output,
        &["SEQUENCE", "TIME", "GAME", "ID", "CODE", "REPLAY"],
    );
    let mut entries = pin!(filter.apply(js, only).await?);
    let (mut matched, mut gone) = (0, 0);
    // One at a time, so that the copies keep the originals' order.
    let all = async {
        while let Some(entry) = entries.try_next().await? {
            let original = entry.original(js).await?;
            let kept = original.is_some();
            let (copy, remark) = match original {
                None => (None, "the message is no longer kept".to_owned()),
                Some(_) if dry_run => (None, "would be published".to_owned()),
                Some(guess) => {
                    // The payload alone: the original's headers or subject may be what was wrong
                    // with it.
                    let subject = js.names().root(Stream::Guesses).into();
                    let copy = js
                        .publish(Stream::Guesses, subject, HeaderMap::new(), guess.payload)
                        .await?;
                    (Some(copy), format!("published as {copy}"))
                }
            };
            (matched, gone) = (matched + 1, gone + u64::from(!kept));
            listing.add(
                &Replayed {
                    entry: &entry,
                    kept,
                    copy,
                },
                || entry.row(&remark),
            )?;
        }
        anyhow::Ok(())
    };
    let finished = all.await;
    listing.flush()?;
    finished?;
    if matched == 0 {
        eprintln!("no rejection matches");
        return Ok(Exit::No);
    }
    Ok(if gone == 0 { Exit::Done } else { Exit::No })
}
