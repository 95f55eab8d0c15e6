//! A TCP proxy that understands the NATS protocol well enough to misbehave at an exact moment, and
//! to count what really crossed the wire.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::lies;
use super::written::Written;

/// How far a worker has got with some guess, or with archiving some game.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    /// It has the guess, and its result has not reached the server.
    Received,
    /// The result is stored, and the worker has not heard so.
    Published,
    /// It has heard, and its ack has not reached the server.
    Confirmed,
    /// A segment has not reached the server.
    Packing,
    /// A purge is announced, and has not reached the server.
    Purging,
    /// It is made, and the worker has not heard so.
    Purged,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Pass,
    /// Pass until some guess reaches this step, and then hang.
    HangAt(Step),
    /// Connections stay open and carry nothing.
    Hang,
    DropConfirmations,
    DropAcks,
    /// Stream infos come as from a replica that has missed every message but the first.
    Stale,
    /// A get that finds a subject with this start says "no message found", as it does when the disk
    /// fails.
    Unreadable(&'static str),
    /// A stream is created, but as if by somebody else a moment earlier.
    LoseRaces,
}

#[derive(Default)]
pub struct State {
    pub mode: Mode,
    pub connections: u64,
    pub acks: u64,
    pub dropped: u64,
    pub falsified: u64,
    /// Writes that the server refused as the stream was full.
    pub bounced: u64,
    pub redeliveries: u64,
    /// Writes for a message that had been written before, which the server refused.
    pub refusals: u64,
    /// Acks of guesses for which no worker had so much as sent an outcome.
    pub early_acks: u64,
    cut: CancellationToken,
}

pub struct Link {
    pub port: u16,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

impl Link {
    /// Forwards to one of `servers`. Without `written` it does not look into the traffic, which
    /// suits a route.
    pub async fn open(servers: Vec<u16>, written: Option<Written>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, state) = (
            listener.local_addr().unwrap().port(),
            Arc::<Mutex<State>>::default(),
        );
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let (turn, cut) = {
                    let mut state = shared.lock().unwrap();
                    state.connections += 1;
                    (
                        state.connections as usize + usize::from(port),
                        state.cut.clone(),
                    )
                };
                let tap = Tap {
                    state: shared.clone(),
                    written: written.clone(),
                    awaited: Mutex::default(),
                    batch_has_repeat: AtomicBool::new(false),
                };
                connections.spawn(
                    cut.run_until_cancelled_owned(tap.carry(client, servers[turn % servers.len()])),
                );
                while connections.try_join_next().is_some() {}
            }
        });
        Self { port, state, task }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn set(&self, mode: Mode) {
        self.state().mode = mode;
    }

    /// Closes the connections that are open, and passes everything on new ones.
    pub fn reset(&self) {
        let mut state = self.state();
        std::mem::take(&mut state.cut).cancel();
        state.mode = Mode::Pass;
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// One connection.
struct Tap {
    state: Arc<Mutex<State>>,
    written: Option<Written>,
    /// The reply subjects of the writes in flight, and whether each repeats an earlier write.
    awaited: Mutex<HashMap<String, bool>>,
    /// Whether one of the writes that await their batch's commit does.
    batch_has_repeat: AtomicBool,
}

#[derive(PartialEq)]
enum Fate {
    Forward,
    Drop,
    Hang,
}

impl Tap {
    async fn carry(self, client: TcpStream, server: u16) -> std::io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", server)).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let ((from_client, to_client), (from_server, to_server)) =
            (client.into_split(), server.into_split());
        tokio::select! {
            ended = self.pump(from_client, to_server) => ended,
            ended = self.pump(from_server, to_client) => ended,
        }
    }

    async fn pump(&self, from: OwnedReadHalf, to: OwnedWriteHalf) -> std::io::Result<()> {
        let (mut from, mut to) = (
            BufReader::with_capacity(1 << 16, from),
            BufWriter::with_capacity(1 << 16, to),
        );
        let mut frame = Vec::new();
        loop {
            frame.clear();
            if self.written.is_none() {
                from.read_buf(&mut frame).await?;
            } else if from.read_until(b'\n', &mut frame).await? > 0 {
                let line = String::from_utf8_lossy(&frame);
                if ["PUB ", "HPUB ", "MSG ", "HMSG "]
                    .iter()
                    .any(|verb| line.starts_with(verb))
                {
                    let size: u64 = line
                        .trim_end()
                        .rsplit(' ')
                        .next()
                        .and_then(|size| size.parse().ok())
                        .unwrap_or(0);
                    (&mut from).take(size + 2).read_to_end(&mut frame).await?;
                }
            }
            let fate = if frame.is_empty() {
                Fate::Drop
            } else {
                self.judge(&String::from_utf8_lossy(&frame))
            };
            self.falsify(&mut frame);
            if fate == Fate::Forward {
                to.write_all(&frame).await?;
            }
            if from.buffer().is_empty() || fate == Fate::Hang {
                to.flush().await?;
            }
            if fate == Fate::Hang {
                std::future::pending::<()>().await;
            } else if frame.is_empty() {
                return Ok(());
            }
        }
    }

    fn falsify(&self, frame: &mut [u8]) {
        let mut state = self.state.lock().unwrap();
        state.falsified += u64::from(match state.mode {
            Mode::Stale => lies::set_back(frame).is_some(),
            Mode::LoseRaces => lies::lose_race(frame).is_some(),
            Mode::Unreadable(subjects) => lies::hide(frame, subjects).is_some(),
            _ => false,
        });
    }

    fn judge(&self, frame: &str) -> Fate {
        let mut state = self.state.lock().unwrap();
        if state.mode == Mode::Hang {
            return Fate::Hang;
        }
        let Some(written) = &self.written else {
            return Fate::Forward;
        };
        let (line, body) = frame.split_once('\n').unwrap_or((frame, ""));
        let words: Vec<&str> = line.trim_end().split(' ').collect();
        let mut awaited = self.awaited.lock().unwrap();
        let step = match words[..] {
            ["HPUB", subject, reply, ..]
                if subject.starts_with("scoring.results.")
                    || subject.starts_with("scoring.sealed.") =>
            {
                let is_repeat = written.note_write(subject, body);
                // Of a batch's writes, only the last has a reply subject.
                if words.len() == 4 {
                    self.batch_has_repeat.fetch_or(is_repeat, Ordering::Relaxed);
                } else {
                    let has_repeat = self.batch_has_repeat.swap(false, Ordering::Relaxed);
                    awaited.insert(reply.to_owned(), is_repeat || has_repeat);
                }
                Some(Step::Received)
            }
            ["HPUB", subject, ..]
                if subject.split('.').nth(3) == Some("archive")
                    && subject.starts_with("scoring.") =>
            {
                Some(Step::Packing)
            }
            ["PUB", subject, ..] if subject.starts_with("$JS.API.STREAM.PURGE.") => {
                Some(Step::Purging)
            }
            ["MSG", ..] if body.contains("stream_purge_response") => Some(Step::Purged),
            ["HPUB", subject, ..] if subject.starts_with("scoring.rejected.") => {
                written.note_write(subject, body);
                None
            }
            ["MSG" | "HMSG", subject, ..] if awaited.contains_key(subject) => {
                state.refusals +=
                    u64::from(awaited.remove(subject) == Some(true) && body.contains("10071"));
                state.bounced += u64::from(body.contains("exceeded"));
                (!body.contains("error")).then_some(Step::Published)
            }
            ["MSG" | "HMSG", _, _, reply, ..] if reply.starts_with("$JS.ACK.SCORING_GUESSES.") => {
                state.redeliveries += u64::from(reply.split('.').nth(4) != Some("1"));
                written.note_delivery(reply, body);
                None
            }
            ["MSG", ..] if body.contains(r#""subject":"scoring.guesses"#) => {
                written.note_get(body);
                None
            }
            ["PUB", subject, ..] if subject.starts_with("$JS.ACK.") => {
                let sequence = subject.split('.').nth(5).unwrap().parse().unwrap();
                let is_written = written.has_outcome_for(sequence);
                state.early_acks += u64::from(!is_written && !body.starts_with("-NAK"));
                Some(Step::Confirmed)
            }
            _ => None,
        };
        match (state.mode, step) {
            (Mode::HangAt(trap), Some(step)) if trap == step => {
                state.mode = Mode::Hang;
                Fate::Hang
            }
            (Mode::DropConfirmations, Some(Step::Published))
            | (Mode::DropAcks, Some(Step::Confirmed)) => {
                state.dropped += 1;
                Fate::Drop
            }
            _ => {
                state.acks += u64::from(step == Some(Step::Confirmed));
                Fate::Forward
            }
        }
    }
}
