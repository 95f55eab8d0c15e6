//! The suite's rule for the product's proxy. It misbehaves at an exact step, and counts what really
//! crossed the wire.

use std::collections::{HashMap, HashSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use scoring_client::Namespace;
use scoring_referee::stored::JournalBatch;
use scoring_testbed::proxy::{AckSubject, Frame, FrameAction, FrameKind, Proxy, Rule};

use super::lies;
use super::written::Written;
use crate::power_loss::unpack;

/// How far a worker has got with some guess, or with some chore.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    /// The referee has decided it, and the batch has not reached the server.
    Decided,
    /// The batch is stored, and the referee has not heard so.
    Journalled,
    /// A worker has the batch, and the result has not reached the server.
    Received,
    /// The result is stored, and the worker has not heard so.
    Published,
    /// It has heard, and its ack has not reached the server.
    Confirmed,
    /// A settlement has not reached the server.
    Settling,
    /// The books have their new parts, and the checkpoint has not reached the server.
    Booked,
    /// A purge of a game's results has not reached the server.
    Purging,
    /// It is made, and the referee has not heard so.
    Purged,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Pass,
    /// Pass until some guess reaches this step, and then hang.
    HangAt(Step),
    /// Lose the next frame at this step, and then pass.
    LoseAt(Step),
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
    pub acks: u64,
    /// Batches that the worker has heard to be stored.
    pub batches: u64,
    /// The frame that `LoseAt` has lost.
    pub lost: Option<Frame>,
    pub dropped: u64,
    pub falsified: u64,
    /// Writes that the server refused as the stream was full.
    pub bounced: u64,
    pub redeliveries: u64,
    /// Writes for a message that had been written before, which the server refused.
    pub refusals: u64,
    /// Acks of batches with an outcome that no worker had so much as sent.
    pub early_acks: u64,
    written: Written,
    /// The batches that the worker has been given and has not acknowledged, by sequence.
    delivered: HashMap<u64, JournalBatch>,
    /// The step that the answer on each reply subject completes.
    awaited: HashMap<String, Step>,
    /// The reply subjects of the writes in flight that repeat an earlier write, and the ids of the
    /// open atomic batches that have such a write.
    repeats: HashSet<String>,
}

pub struct Link {
    pub port: u16,
    state: Arc<Mutex<State>>,
    proxy: Proxy,
}

impl Link {
    /// Forwards to one of `servers`. Without `written` it does not look into the traffic, which
    /// suits a route.
    pub async fn open(servers: Vec<u16>, written: Option<Written>) -> Self {
        let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let servers = servers.into_iter().map(on_loopback).collect();
        let names = written.is_some().then(Namespace::default);
        let state = Arc::new(Mutex::new(State {
            written: written.unwrap_or_default(),
            ..State::default()
        }));
        let proxy = Proxy::open(on_loopback(0), servers, names, state.clone());
        let proxy = proxy.await.unwrap();
        Self {
            port: proxy.address().port(),
            state,
            proxy,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn connections(&self) -> usize {
        self.proxy.connections()
    }

    pub fn set(&self, mode: Mode) {
        self.state().mode = mode;
    }

    /// Closes the connections that are open, and passes everything on new ones.
    pub fn reset(&self) {
        // Held meanwhile, so that no new connection is judged by the old mode.
        let mut state = self.state();
        self.proxy.cut();
        state.mode = Mode::Pass;
    }
}

impl Rule for State {
    fn judge(&mut self, kind: FrameKind, frame: &mut Frame) -> FrameAction {
        if self.mode == Mode::Hang {
            return FrameAction::Hang;
        }
        let step = if frame.is_published {
            self.note_sent(kind, frame)
        } else {
            self.note_received(kind, frame)
        };
        self.falsify(&mut frame.bytes);
        match (self.mode, step) {
            (Mode::HangAt(trap), Some(step)) if trap == step => {
                self.mode = Mode::Hang;
                FrameAction::Hang
            }
            (Mode::LoseAt(trap), Some(step)) if trap == step => {
                self.mode = Mode::Pass;
                self.lost = Some(std::mem::take(frame));
                FrameAction::Lose
            }
            (Mode::DropConfirmations, Some(Step::Published))
            | (Mode::DropAcks, Some(Step::Confirmed)) => {
                self.dropped += 1;
                FrameAction::Lose
            }
            _ => {
                self.acks += u64::from(step == Some(Step::Confirmed));
                self.batches += u64::from(step == Some(Step::Journalled));
                FrameAction::Pass
            }
        }
    }
}

impl State {
    fn note_sent(&mut self, kind: FrameKind, frame: &Frame) -> Option<Step> {
        let subject = &frame.subject;
        if kind == FrameKind::ResultWrite {
            self.note_result(frame);
            return Some(Step::Received);
        }
        if let Some(delivery) = AckSubject::of(subject) {
            let batch = self.delivered.remove(&delivery.sequence);
            let is_early = batch.is_some_and(|batch| !self.written.has_outcomes_of(&batch));
            self.early_acks += u64::from(is_early && !frame.payload().starts_with(b"-NAK"));
            return Some(Step::Confirmed);
        }
        if subject.starts_with("scoring.rejected.") {
            self.written.note_write(frame);
        }
        let (step, next) = match subject.as_str() {
            "scoring.journal" => (Step::Decided, Step::Journalled),
            "$JS.API.STREAM.PURGE.SCORING_RESULTS" => (Step::Purging, Step::Purged),
            "scoring.books.checkpoint" => return Some(Step::Booked),
            _ => {
                return subject
                    .starts_with("scoring.settled.")
                    .then_some(Step::Settling);
            }
        };
        self.awaited.insert(frame.reply.clone(), next);
        Some(step)
    }

    fn note_result(&mut self, write: &Frame) {
        let batch = write.header("Nats-Batch-Id").unwrap_or_default();
        let is_repeat = self.written.note_write(write) | self.repeats.remove(batch);
        // Of a batch's writes, only the last has a reply subject.
        let key = match write.reply.as_str() {
            "" => batch,
            reply => reply,
        };
        if is_repeat {
            self.repeats.insert(key.to_owned());
        }
    }

    fn note_received(&mut self, kind: FrameKind, frame: &Frame) -> Option<Step> {
        let says = |text: &str| memchr::memmem::find(frame.payload(), text.as_bytes()).is_some();
        if kind == FrameKind::ResultConfirmation {
            self.refusals += u64::from(self.repeats.remove(&frame.subject) && says("10071"));
            self.bounced += u64::from(says("exceeded"));
            return (!says("error")).then_some(Step::Published);
        }
        if let Some(delivery) = AckSubject::of(&frame.reply).filter(|it| it.consumer == "workers") {
            self.redeliveries += u64::from(delivery.attempt > 1);
            let batch = unpack(frame.payload());
            self.delivered
                .extend(batch.map(|batch| (delivery.sequence, batch)));
            return None;
        }
        let step = self.awaited.remove(&frame.subject)?;
        // "No responders" has no body.
        (!says("error") && !frame.payload().is_empty()).then_some(step)
    }

    fn falsify(&mut self, frame: &mut [u8]) {
        self.falsified += u64::from(match self.mode {
            Mode::Stale => lies::set_back(frame).is_some(),
            Mode::LoseRaces => lies::lose_race(frame).is_some(),
            Mode::Unreadable(subjects) => lies::hide(frame, subjects).is_some(),
            _ => false,
        });
    }
}
