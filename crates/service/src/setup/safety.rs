//! Refuses the servers and the settings that would break a guarantee.

use std::time::Duration;

use scoring_client::{CONSUMER, Namespace, Stream};
use serde_json::{Value, json};

use super::config::{
    AckPolicy, ConsumerConfig, DeliverPolicy, DiscardPolicy, PersistenceMode, RetentionPolicy,
    StorageType, StreamConfig,
};
use super::layout;
use super::version::Version;

const OLDEST_SERVER: Version = Version(2, 9, 10);

/// On a replicated stream, earlier servers could let two writes pass the uniqueness check.
const OLDEST_FOR_REPLICAS: Version = Version(2, 11, 0);

/// The least `max_msg_size` that every outcome fits in.
const LARGEST_OUTCOME: u64 = 1 << 20;

const SHORTEST_PULL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum Unsafe {
    #[error("nats-server {server} is too old; upgrade to 2.9.10 or later")]
    OldServer { server: String },
    #[error(
        "{replicas} replicas need nats-server 2.11 or later, and this is {server}: \
         before 2.11 a replicated stream can store two results for one id"
    )]
    ReplicasOnOldServer { server: String, replicas: u8 },
    #[error("a restore of this namespace has not finished; if it stopped, run it again")]
    UnfinishedRestore,
    #[error("{owner} has {setting} {value}, and needs {needs}: otherwise {harm}")]
    Setting {
        owner: String,
        setting: &'static str,
        value: Value,
        needs: String,
        harm: &'static str,
    },
}

pub fn check_server(server: &str, replicas: u8) -> Result<(), Unsafe> {
    let version = Version::read(server);
    let server = server.to_owned();
    if version < OLDEST_SERVER {
        return Err(Unsafe::OldServer { server });
    }
    if replicas > 1 && version < OLDEST_FOR_REPLICAS {
        return Err(Unsafe::ReplicasOnOldServer { server, replicas });
    }
    Ok(())
}

/// `horizon` is the guess stream's `max_age`.
pub fn check_stream(
    names: &Namespace,
    stream: Stream,
    config: &StreamConfig,
    horizon: Option<Duration>,
) -> Result<(), Unsafe> {
    let check = Check {
        owner: format!("stream {}", names.stream(stream)),
        config,
    };
    if layout::is_being_restored(names, config) {
        return Err(Unsafe::UnfinishedRestore);
    }
    if !stores_its_subjects(names, stream, config) {
        let needs = layout::subjects(names, stream).join(" and ");
        return check.refuse("subjects", &needs, "messages go unstored");
    }
    check.keeps_what_it_confirms(stream)?;
    if stream == Stream::Guesses {
        let limits = [("max_msgs_per_subject", config.max_msgs_per_subject.is_set())];
        return check.all_unset(limits, "a new guess pushes out an old one");
    }
    check.suits_the_workers_writes(names, stream)?;

    let expires_too_soon = |age| horizon.is_none_or(|horizon| age <= horizon);
    if config.max_age.get().is_some_and(expires_too_soon) {
        let needs = format!(
            "it unset or longer than that of {}",
            names.stream(Stream::Guesses)
        );
        let harm = "a kept guess outlives its outcome and can be scored twice";
        return check.refuse("max_age", &needs, harm);
    }
    Ok(())
}

pub fn check_consumer(config: &ConsumerConfig) -> Result<(), Unsafe> {
    let check = Check {
        owner: format!("consumer {CONSUMER}"),
        config,
    };
    if config.ack_policy != AckPolicy::Explicit {
        let harm = "a guess is settled before its outcome is stored";
        return check.refuse("ack_policy", "explicit", harm);
    }
    if config.deliver_policy != DeliverPolicy::All {
        return check.refuse("deliver_policy", "all", "earlier guesses are never scored");
    }
    let gives_up = [("max_deliver", config.max_deliver.is_set())];
    check.all_unset(gives_up, "a guess is silently left behind")?;
    let filters = [
        ("filter_subject", !config.filter_subject.is_empty()),
        ("filter_subjects", !config.filter_subjects.is_empty()),
    ];
    check.all_unset(filters, "some guesses are never scored")?;
    let drops_bodies = [("headers_only", config.headers_only)];
    check.all_unset(drops_bodies, "every guess looks empty")?;
    if config
        .max_expires
        .get()
        .is_some_and(|most| most < SHORTEST_PULL)
    {
        let harm = "idle workers send pulls without a pause";
        return check.refuse("max_expires", "100ms or more", harm);
    }
    let takes_no_pulls = [
        ("deliver_subject", !config.deliver_subject.is_empty()),
        ("priority_groups", !config.priority_groups.is_empty()),
    ];
    check.all_unset(takes_no_pulls, "pulls are refused")
}

fn stores_its_subjects(names: &Namespace, stream: Stream, config: &StreamConfig) -> bool {
    let is_listed = |subject: &String| config.subjects.contains(subject);
    if layout::subjects(names, stream).iter().all(is_listed) {
        return true;
    }
    // Where subjects have a fixed length, `results.*.*` is as good as `results.>`.
    let tail = match stream {
        Stream::Settlements => ".*",
        Stream::Results | Stream::Sealed => ".*.*",
        Stream::Rejected => ".*.*.*",
        _ => return false,
    };
    is_listed(&format!("{}{tail}", names.root(stream)))
}

/// A configuration that is being checked, and whose it is.
struct Check<'a, C> {
    owner: String,
    config: &'a C,
}

impl<C: serde::Serialize> Check<'_, C> {
    fn refuse(&self, setting: &'static str, needs: &str, harm: &'static str) -> Result<(), Unsafe> {
        Err(Unsafe::Setting {
            owner: self.owner.clone(),
            setting,
            value: json!(self.config)[setting].take(),
            needs: needs.to_owned(),
            harm,
        })
    }

    /// Each of `settings` is a name, and whether that setting is set.
    fn all_unset<const N: usize>(
        &self,
        settings: [(&'static str, bool); N],
        harm: &'static str,
    ) -> Result<(), Unsafe> {
        match settings.into_iter().find(|&(_, is_set)| is_set) {
            Some((setting, _)) => self.refuse(setting, "it unset", harm),
            None => Ok(()),
        }
    }
}

impl Check<'_, StreamConfig> {
    fn keeps_what_it_confirms(&self, stream: Stream) -> Result<(), Unsafe> {
        let config = self.config;
        if config.storage != StorageType::File {
            return self.refuse("storage", "file", "a restart loses it");
        }
        if config.retention != RetentionPolicy::Limits {
            return self.refuse("retention", "limits", "messages vanish once they are read");
        }
        let takes_no_writes = [
            ("no_ack", config.no_ack),
            ("sealed", config.sealed),
            ("mirror", config.mirror.is_some()),
            ("allow_msg_counter", config.allow_msg_counter),
        ];
        self.all_unset(takes_no_writes, "no write is confirmed")?;
        let writes_later = [(
            "persist_mode",
            config.persist_mode != PersistenceMode::Default,
        )];
        self.all_unset(writes_later, "a write is confirmed before it is made")?;
        // A key-value bucket has these by its nature, and only the workers write to it.
        if stream != Stream::Games {
            let erasers = [
                ("allow_rollup_hdrs", config.allow_rollup_hdrs),
                ("allow_msg_ttl", config.allow_msg_ttl),
            ];
            self.all_unset(erasers, "a header can erase messages")?;
        }
        let can_fill = config.max_msgs.is_set() || config.max_bytes.is_set();
        if can_fill && config.discard != DiscardPolicy::New {
            return self.refuse("discard", "new", "a full stream drops its oldest messages");
        }
        Ok(())
    }

    fn suits_the_workers_writes(&self, names: &Namespace, stream: Stream) -> Result<(), Unsafe> {
        let config = self.config;
        let renames = [("subject_transform", config.subject_transform.is_some())];
        self.all_unset(renames, "outcomes are not stored under their ids")?;
        if config
            .max_msg_size
            .get()
            .is_some_and(|size| size < LARGEST_OUTCOME)
        {
            let harm = "a large outcome can never be stored";
            return self.refuse("max_msg_size", "1 MiB or more", harm);
        }
        let expires = ("max_age", config.max_age.is_set());
        let republishes = ("republish", config.republish.is_some());
        let announcement = Some(layout::republish(names));
        match stream {
            Stream::Results if config.republish != announcement => {
                let needs = json!(announcement).to_string();
                self.refuse("republish", &needs, "live subscribers hear nothing")
            }
            Stream::Sealed => self.all_unset([republishes], "a blind game's results get out"),
            Stream::Settlements => self.all_unset([expires], "a game can be settled twice"),
            Stream::Games => {
                let harm = "games vanish or their secrets get out";
                self.all_unset([expires, republishes], harm)
            }
            Stream::Boards => {
                let harm = "final boards vanish or sealed scores get out";
                self.all_unset([expires, republishes], harm)
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use scoring_client::Stream::*;

    use super::*;

    const MINUTE: u64 = 60_000_000_000;

    /// A configuration as the broker would send it, with one setting changed.
    fn with<C: serde::de::DeserializeOwned>(mut config: Value, setting: &str, value: &Value) -> C {
        config[setting] = value.clone();
        serde_json::from_value(config).unwrap()
    }

    /// Under a horizon of a minute, and with the server's default of dropping old messages.
    fn check(stream: Stream, setting: &str, value: &Value) -> Result<(), Unsafe> {
        let names = Namespace::default();
        let mut config = layout::stream_config(&names, stream, 1);
        config.discard = DiscardPolicy::Old;
        let config = with(json!(config), setting, value);
        check_stream(&names, stream, &config, Some(Duration::from_nanos(MINUTE)))
    }

    #[test]
    fn a_stream_setting_that_breaks_a_guarantee_is_named() {
        for (stream, setting, value) in [
            (Guesses, "subjects", json!(["scoring.guesses"])),
            (Results, "subjects", json!(["scoring.results.*"])),
            (Guesses, "storage", json!("memory")),
            (Guesses, "storage", json!("from_a_later_server")),
            (Guesses, "retention", json!("workqueue")),
            (Guesses, "max_msgs_per_subject", json!(5)),
            (Guesses, "allow_rollup_hdrs", json!(true)),
            (Guesses, "allow_msg_ttl", json!(true)),
            (Guesses, "allow_msg_counter", json!(true)),
            (Guesses, "mirror", json!({"name": "OTHER"})),
            (Results, "sealed", json!(true)),
            (Results, "persist_mode", json!("async")),
            (Results, "no_ack", json!(true)),
            (Results, "subject_transform", json!({"dest": "other.>"})),
            (Results, "republish", json!(null)),
            (Results, "max_age", json!(MINUTE)),
            (Rejected, "max_msg_size", json!(1_048_575)),
            (Sealed, "republish", json!({"src": ">", "dest": "leak.>"})),
            (Games, "republish", json!({"src": ">", "dest": "leak.>"})),
            (Settlements, "max_age", json!(9 * MINUTE)),
            (Boards, "max_age", json!(9 * MINUTE)),
        ] {
            let error = check(stream, setting, &value).unwrap_err().to_string();
            assert!(
                error.contains(&format!(" has {setting} {value}, ")),
                "{error}"
            );
        }
    }

    #[test]
    fn a_stream_that_can_fill_must_refuse_new_messages() {
        for limit in ["max_bytes", "max_msgs"] {
            let error = check(Guesses, limit, &json!(1000)).unwrap_err().to_string();
            assert!(
                error.starts_with("stream SCORING_GUESSES has discard"),
                "{error}"
            );
        }
    }

    #[test]
    fn other_settings_are_the_operators_own() {
        for (stream, setting, value) in [
            (Guesses, "max_age", json!(MINUTE)),
            (Guesses, "max_bytes", json!(-1)),
            (Results, "max_age", json!(MINUTE + 1)),
            (Results, "subjects", json!(["scoring.results.*.*"])),
            (Rejected, "subjects", json!(["scoring.rejected.*.*.*"])),
            (Settlements, "subjects", json!(["scoring.settled.*"])),
            (Rejected, "max_msg_size", json!(1_048_576)),
            (Games, "compression", json!("s2")),
        ] {
            check(stream, setting, &value).unwrap();
        }
    }

    #[test]
    fn a_consumer_setting_that_breaks_a_guarantee_is_named() {
        let good = layout::consumer_config(None);
        check_consumer(&good).unwrap();
        for (setting, value) in [
            ("ack_policy", json!("all")),
            ("deliver_policy", json!("new")),
            ("max_deliver", json!(5)),
            ("filter_subject", json!("scoring.guesses")),
            ("filter_subjects", json!(["scoring.guesses"])),
            ("headers_only", json!(true)),
            ("deliver_subject", json!("push")),
            ("max_expires", json!(10)),
            ("priority_groups", json!(["first"])),
        ] {
            let error = check_consumer(&with(json!(good), setting, &value)).unwrap_err();
            let start = format!("consumer workers has {setting} {value}, ");
            assert!(error.to_string().starts_with(&start), "{error}");
        }
    }

    #[test]
    fn one_server_needs_2_9_10_and_replicas_need_2_11() {
        assert!(check_server("2.9.9", 1).is_err());
        assert!(check_server("2.9.10", 1).is_ok());
        assert!(check_server("2.10.29", 2).is_err());
        assert!(check_server("2.11.0-RC.1", 3).is_ok());
    }
}
