//! Where a session's guesses come from: first what a lost session left behind, then the consumer.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::LocalBoxStream;

use super::pulls::{Arrival, Delivery, Pulls};
use super::recovery;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;

pub struct Intake<'a> {
    js: &'a JetStream,
    /// `None` once there are no more of these.
    left_behind: Option<LocalBoxStream<'a, Result<Delivery, Fault>>>,
    pulls: Pulls<'a>,
}

impl<'a> Intake<'a> {
    /// Guesses up to the sequence `recover_through` may have been left behind.
    pub async fn open(js: &'a JetStream, recover_through: u64) -> Result<Self, Fault> {
        Ok(Self {
            js,
            left_behind: Some(recovery::pending(js, recover_through).boxed_local()),
            pulls: Pulls::open(js).await?,
        })
    }

    /// Sees to it that up to `room` guesses are on their way.
    pub async fn ask_for(&mut self, room: usize) -> Result<(), Fault> {
        if self.left_behind.is_some() {
            return Ok(());
        }
        if room > 0 && self.pulls.unblock().await? {
            self.left_behind = Some(recovery::just_delivered(self.js).boxed_local());
            return Ok(());
        }
        self.pulls.top_up(room).await
    }

    /// Whether no guess is on its way.
    pub fn is_idle(&self) -> bool {
        self.pulls.is_idle()
    }

    /// Safe to cancel.
    pub async fn next(&mut self, room: usize) -> Result<Arrival, Fault> {
        let Some(left_behind) = &mut self.left_behind else {
            return self.pulls.next().await;
        };
        // These are not asked for ahead as pulls are, so the window is kept to here.
        if room == 0 {
            return std::future::pending().await;
        }
        match left_behind.next().await {
            Some(delivery) => {
                self.pulls.note_recovered();
                Ok(Arrival::Guess(delivery?))
            }
            None => {
                self.left_behind = None;
                Ok(Arrival::Silence {
                    unanswered_for: Duration::ZERO,
                })
            }
        }
    }
}
