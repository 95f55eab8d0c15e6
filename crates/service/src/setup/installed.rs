//! All of a namespace's streams and its consumer, as the broker described them at one time.

use std::time::Duration;

use scoring_client::{Namespace, Stream};

use super::layout;
use super::safety::{self, Unsafe};
use crate::broker::info::{ConsumerInfo, StreamInfo};

#[derive(Clone)]
pub struct Installed {
    /// In the order of [`Stream::ALL`].
    pub streams: Vec<StreamInfo>,
    pub consumer: ConsumerInfo,
}

impl Installed {
    pub fn stream(&self, stream: Stream) -> &StreamInfo {
        &self.streams[stream as usize]
    }

    pub fn each_stream(&self) -> impl Iterator<Item = (Stream, &StreamInfo)> {
        Stream::ALL.iter().copied().zip(&self.streams)
    }

    /// How long guesses are kept, unless that is for ever.
    pub fn horizon(&self) -> Option<Duration> {
        self.stream(Stream::Guesses).config.max_age.get()
    }

    /// What to tell an operator, if the guess stream's duplicate window is longer than it must be.
    pub fn long_duplicate_window(&self) -> Option<String> {
        let config = &self.stream(Stream::Guesses).config;
        let window = config.duplicate_window.get()?;
        (window > layout::GUESS_DUPLICATE_WINDOW).then(|| {
            format!(
                "{} has a duplicate window of {}, in which it drops a guess that has the \
                 Nats-Msg-Id of another, even in another game; run `worker init` to shorten it",
                config.name,
                humantime::format_duration(window)
            )
        })
    }

    /// What an operator has to do for the streams to have more `replicas`.
    pub fn way_to_replicas(&self, replicas: u8) -> String {
        let guesses = self.stream(Stream::Guesses);
        let init = format!("run `worker init --replicas {replicas}`");
        // A host before 2.11 is recognised from its info alone, so the connected version can be any
        // later one.
        let is_new_enough = safety::check_server(&guesses.host_version("2.11.0"), replicas).is_ok();
        match (guesses.is_on_a_cluster(), is_new_enough) {
            (true, true) => format!("on a cluster of {replicas} or more servers, {init}"),
            (true, false) => {
                format!("upgrade the cluster to nats-server 2.11 or later, and {init}")
            }
            (false, _) => format!(
                "to move from one server to a new cluster, use `worker backup` and \
                 `worker restore --replicas {replicas} --resume`"
            ),
        }
    }

    /// Whether nothing has been deleted and created again in between.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let is_same =
            |(stream, info): (_, &StreamInfo)| info.created == other.stream(stream).created;
        self.consumer.created == other.consumer.created && self.each_stream().all(is_same)
    }

    /// A stream whose leader says that it has lost its tail since `before`.
    pub fn stream_with_loss(&self, before: &Self) -> Option<Stream> {
        let has_loss = |&(stream, now): &(Stream, &StreamInfo)| {
            now.is_from_leader() && now.state.last_seq < before.stream(stream).state.last_seq
        };
        self.each_stream().find(has_loss).map(|(stream, _)| stream)
    }

    /// Whether the results stream announces each result itself, so that workers must not.
    pub fn republishes_results(&self) -> bool {
        self.stream(Stream::Results).config.republish.is_some()
    }

    /// Differs between two readings if a message was stored, removed or acknowledged in between.
    ///
    /// The books are left out. They only follow the journal, and workers write storage probes to
    /// them, so counting them would have idle workers wake each other.
    pub fn activity(&self) -> Vec<u64> {
        let mut counts = vec![self.consumer.done_through()];
        for (stream, info) in self.each_stream() {
            if stream != Stream::Books {
                counts.extend([info.state.messages, info.state.last_seq]);
            }
        }
        counts
    }

    /// Whether nothing that a worker acts on or reports has changed since `before`.
    pub fn is_unchanged_since(&self, before: &Self) -> bool {
        let is_set_alike =
            |(stream, info): (_, &StreamInfo)| info.config == before.stream(stream).config;
        self.is_same_as(before)
            && self.stream_with_loss(before).is_none()
            && self.activity() == before.activity()
            && self.each_stream().all(is_set_alike)
            && self.consumer.config == before.consumer.config
            && self.consumer.paused == before.consumer.paused
            && self.lost_replicas().eq(before.lost_replicas())
    }

    /// How many replicas each stream has lost. The last item, with `None` for a stream, is the
    /// consumer's.
    pub fn lost_replicas(&self) -> impl Iterator<Item = (Option<Stream>, u8)> {
        let of_streams = self
            .each_stream()
            .map(|(stream, info)| (Some(stream), info.lost_replicas()));
        let of_its_stream = self.stream(Stream::Journal).config.num_replicas;
        of_streams.chain([(None, self.consumer.lost_replicas(of_its_stream))])
    }

    /// Refuses any setting that would break a guarantee. `connected` is the version of the server
    /// at the other end of the connection.
    pub fn check(&self, names: &Namespace, connected: &str) -> Result<(), Unsafe> {
        for (stream, info) in self.each_stream() {
            safety::check_server(&info.host_version(connected), info.config.num_replicas)?;
            safety::check_stream(names, stream, &info.config, self.horizon())?;
        }
        safety::check_consumer(&self.consumer.config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::broker::config::Period;
    use crate::broker::examples::{consumer_info, second, stream_info};

    fn fresh() -> Installed {
        let stream = |&stream| {
            let mut info = stream_info(1..=5);
            info.config = layout::stream_config(&Namespace::default(), stream, 1);
            info
        };
        Installed {
            streams: Stream::ALL.iter().map(stream).collect(),
            consumer: consumer_info(),
        }
    }

    #[test]
    fn anything_that_was_created_anew_is_noticed() {
        assert!(fresh().is_same_as(&fresh()));
        let mut new_stream = fresh();
        new_stream.streams[Stream::Books as usize].created = second(1);
        assert!(!fresh().is_same_as(&new_stream));
        let mut new_consumer = fresh();
        new_consumer.consumer.created = "later".into();
        assert!(!fresh().is_same_as(&new_consumer));
    }

    #[test]
    fn a_lost_tail_is_noticed() {
        let loss = |stream: Stream, last_seq, messages| {
            let mut now = fresh();
            let state = &mut now.streams[stream as usize].state;
            (state.last_seq, state.messages) = (last_seq, messages);
            now.stream_with_loss(&fresh())
        };
        assert_eq!(loss(Stream::Results, 6, 6), None);
        assert_eq!(loss(Stream::Guesses, 4, 4), Some(Stream::Guesses));
        assert_eq!(loss(Stream::Books, 6, 5), None, "a removal is no loss");
    }

    #[test]
    fn any_change_wakes_a_worker_except_what_idle_workers_write() {
        let wakes = |change: fn(&mut Installed)| {
            let mut now = fresh();
            change(&mut now);
            !now.is_unchanged_since(&fresh())
        };
        const BOOKS: usize = Stream::Books as usize;
        assert!(!wakes(|now| now.streams[BOOKS].state.last_seq += 1));
        assert!(wakes(|now| now.streams[BOOKS].state.last_seq -= 1));
        assert!(!wakes(|now| now.streams[BOOKS].state.messages += 1));
        assert!(wakes(|now| now.streams[0].state.last_seq += 1));
        assert!(wakes(|now| now.streams[0].config.sealed = true));
        assert!(wakes(|now| now.consumer.paused = true));
    }

    #[test]
    fn results_may_expire_only_after_guesses_do() {
        let check = |guess_seconds, result_seconds| {
            let mut installed = fresh();
            for (stream, seconds) in [
                (Stream::Guesses, guess_seconds),
                (Stream::Results, result_seconds),
            ] {
                let kept_for = Period::of(Duration::from_secs(seconds));
                installed.streams[stream as usize].config.max_age = kept_for;
            }
            installed.check(&Namespace::default(), "2.11.0")
        };
        assert!(check(60, 120).is_ok());
        assert!(check(120, 60).is_err());
        assert!(check(0, 120).is_err());
    }
}
