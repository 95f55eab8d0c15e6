//! Keeps checking that the streams are still the ones that a session started with.
//!
//! Streams can be deleted and created again under a connection that stays up, and only a waiting
//! pull hears of it. And a server that is cut off from its cluster still answers pings, so a failed
//! check is what moves a worker on to another.
//!
//! A dozing worker makes no full checks. It reads one stream's info at a time instead, and wakes if
//! that stream has changed.

use std::convert::Infallible;
use std::time::Duration;

use scoring_client::Stream;
use tokio::time::{Instant, sleep};

use super::alarm::Alarm;
use super::installed::Installed;
use crate::broker::fault::BrokerFault;
use crate::broker::inspect;
use crate::broker::link::JetStream;

pub const CHECK_EVERY: Duration = Duration::from_secs(1);

const DOZING_CHECK_EVERY: Duration = Duration::from_secs(4);

/// Checks until that fails, and returns why. After each good check it calls `passed`, with the time
/// at which the check began and with what the broker said.
pub async fn until_changed(
    js: &JetStream,
    at_start: &Installed,
    alarm: &Alarm,
    passed: impl AsyncFn(Instant, &Installed) -> Result<(), BrokerFault>,
) -> Result<Infallible, BrokerFault> {
    let mut known = at_start.clone();
    alarm.ring();
    loop {
        sleep(CHECK_EVERY).await;
        doze(js, &known, alarm).await?;

        let began = Instant::now();
        let now = inspect::installed(js).await?;
        check(js, &now, &known)?;
        if !now.is_unchanged_since(&known) || now.consumer.backlog() > 0 {
            alarm.ring();
        }
        known = now;
        passed(began, &known).await?;
    }
}

fn check(js: &JetStream, now: &Installed, before: &Installed) -> Result<(), BrokerFault> {
    if !now.is_same_as(before) {
        return Err(BrokerFault::Recreated);
    }
    if let Some(stream) = now.stream_with_loss(before) {
        let stream = js.names().stream(stream).to_owned();
        return Err(BrokerFault::LostMessages { stream });
    }
    if now.republishes_results() != before.republishes_results() {
        return Err(BrokerFault::AnnouncerChanged);
    }
    // Not fatal, as this may have caught a change half made. If the setting stays, the next session
    // refuses to start.
    now.check(js.names(), &js.nats().server_version())
        .map_err(BrokerFault::SettingChanged)
}

/// Returns once the worker is awake.
async fn doze(js: &JetStream, known: &Installed, alarm: &Alarm) -> Result<(), BrokerFault> {
    // The consumer's turn comes after the last stream's. Each watcher starts somewhere else.
    let turns = Stream::ALL.len() + 1;
    let mut turn = fastrand::usize(..turns);
    while !alarm.doze(DOZING_CHECK_EVERY).await {
        let mut now = known.clone();
        match Stream::ALL.get(turn) {
            Some(&stream) => now.streams[turn] = inspect::stream(js, stream).await?,
            None => now.consumer = inspect::consumer(js).await?,
        }
        if !now.is_unchanged_since(known) {
            alarm.ring();
        }
        turn = (turn + 1) % turns;
    }
    Ok(())
}
