//! Fits a namespace's streams into its account, or says which limit is in the way.

use std::collections::BTreeSet;

use scoring_client::Stream;

use crate::broker::allowance::{Account, Tier};
use crate::broker::config::{DiscardPolicy, Limit, StreamConfig};

/// The room that a stream needs beyond what it holds: that of the largest message.
const MIN_FREE_BYTES: u64 = 1 << 20;

/// What a namespace takes where each stream must have a size and the account as a whole has none.
const DEFAULT_BUDGET: u64 = 4 << 30;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum AccountLimitError {
    #[error("refused: the account's {limit} is {value}, and needs to be {needs} or more, {why}")]
    Limit {
        limit: &'static str,
        value: u64,
        needs: u64,
        why: String,
    },
    #[error(
        "refused: the account has no tier R{replicas}, only {tiers}; pass --replicas to match one"
    )]
    NoTier { replicas: u8, tiers: String },
    #[error("refused: the account has max_bytes_required, so {stream} needs a size limit")]
    SizeRequired { stream: String },
}

/// A stream as it is to be.
#[derive(Clone)]
pub struct Planned {
    pub stream: Stream,
    pub config: StreamConfig,
    /// Its settings now, if it exists.
    pub before: Option<StreamConfig>,
    /// How many bytes it must have room for at once.
    pub holds: u64,
}

impl Planned {
    fn is_new_or_resized(&self) -> bool {
        let room = |config: &StreamConfig| (config.num_replicas, config.max_bytes.get());
        self.before.as_ref().map(room) != Some(room(&self.config))
    }

    fn min_size(&self) -> u64 {
        self.holds + MIN_FREE_BYTES
    }

    /// How many more bytes of the account's storage each replica needs than it takes now.
    fn growth(&self, tier: &Tier<'_>) -> u64 {
        let size = |config: &StreamConfig| config.max_bytes.get().unwrap_or(self.holds);
        let taken = |before: &StreamConfig| tier.taken_by(size(before), before.num_replicas);
        size(&self.config).saturating_sub(self.before.as_ref().map_or(0, taken))
    }

    /// Its part of the namespace's storage. A result takes about twice as much as its guess.
    fn percent(&self) -> u64 {
        match self.stream {
            Stream::Results => 40,
            Stream::Guesses | Stream::Books => 20,
            Stream::Journal => 12,
            _ => 4,
        }
    }
}

/// Gives each new stream a size if the account demands one. A size loses nothing, as a full stream
/// refuses new messages. Streams that stay as they are pass, whatever the limits have become.
pub fn streams(account: &Account, planned: &mut [Planned]) -> Result<(), AccountLimitError> {
    let sizes = planned.iter().filter_map(|each| each.before.as_ref());
    let own = sizes.filter_map(|config| config.max_bytes.get()).sum();
    let changed = planned.iter().filter(|each| each.is_new_or_resized());
    for replicas in BTreeSet::from_iter(changed.map(|each| each.config.num_replicas)) {
        let tier = account
            .tier(replicas)
            .ok_or_else(|| AccountLimitError::NoTier {
                replicas,
                tiers: account.tier_names(),
            })?;
        let mut changed: Vec<&mut Planned> = planned
            .iter_mut()
            .filter(|each| each.is_new_or_resized() && each.config.num_replicas == replicas)
            .collect();
        check_count(&tier, &changed)?;
        if tier.limits().max_bytes_required {
            assign_sizes(&tier, own, &mut changed)?;
        }
        check_sizes(&tier, &changed)?;
    }
    Ok(())
}

fn check_count(tier: &Tier<'_>, changed: &[&mut Planned]) -> Result<(), AccountLimitError> {
    let new = changed.iter().filter(|each| each.before.is_none()).count() as u64;
    let has = tier.streams();
    match tier.limits().max_streams.get() {
        Some(value) if new > 0 && has + new > value => Err(AccountLimitError::Limit {
            limit: "max_streams",
            value,
            needs: has + new,
            why: format!("as it has {has} streams and the namespace needs {new} more"),
        }),
        _ => Ok(()),
    }
}

/// `own` is the sum of the size limits that the namespace's streams have already.
fn assign_sizes(
    tier: &Tier<'_>,
    own: u64,
    changed: &mut [&mut Planned],
) -> Result<(), AccountLimitError> {
    let (sized, unsized_yet): (Vec<_>, Vec<_>) = changed
        .iter_mut()
        .partition(|each| each.config.max_bytes.is_set());
    let reserved: u64 = sized.iter().map(|each| each.growth(tier)).sum();
    let least: u64 = unsized_yet.iter().map(|each| each.min_size()).sum();
    let percent: u64 = unsized_yet.iter().map(|each| each.percent()).sum();
    let budget = match tier.free() {
        // The other half is left for the account's other users, and for raising a limit later.
        Some(free) => {
            let spare = free.saturating_sub(reserved + least);
            (spare.saturating_add(own) / 2).min((spare / percent.max(1)).saturating_mul(100))
        }
        None => DEFAULT_BUDGET,
    };
    let cap = tier.limits().storage_max_stream_bytes.get();
    for each in unsized_yet {
        if each.before.is_some() {
            let stream = each.config.name.clone();
            return Err(AccountLimitError::SizeRequired { stream });
        }
        let size = each.min_size() + budget / 100 * each.percent();
        let size = size.min(cap.unwrap_or(size)).max(each.min_size());
        each.config.max_bytes = Limit::of(size);
        each.config.discard = DiscardPolicy::New;
    }
    Ok(())
}

fn check_sizes(tier: &Tier<'_>, changed: &[&mut Planned]) -> Result<(), AccountLimitError> {
    let size_and_name =
        |each: &&mut Planned| (each.config.max_bytes.get(), each.config.name.clone());
    if let Some((Some(needs), name)) = changed.iter().map(size_and_name).max()
        && let Some(value) = tier.limits().storage_max_stream_bytes.get()
        && needs > value
    {
        return Err(AccountLimitError::Limit {
            limit: "storage_max_stream_bytes",
            value,
            needs,
            why: format!("for {name}"),
        });
    }
    let growth: u64 = changed.iter().map(|each| each.growth(tier)).sum();
    // Streams that have no size would be created in a full account, and could store nothing.
    let is_creating = changed.iter().any(|each| each.before.is_none());
    let growth = growth.max(if is_creating { MIN_FREE_BYTES } else { 0 });
    match (tier.max_storage(), tier.free()) {
        (Some(value), Some(free)) if growth > free => Err(AccountLimitError::Limit {
            limit: "max_storage",
            value,
            needs: tier.storage_with(growth),
            why: format!("as the streams need {growth} bytes and {free} are free"),
        }),
        _ => Ok(()),
    }
}

/// Behind a leaf node, large guesses are read through a temporary consumer, beside the referee's.
pub fn consumers_behind_leaf(account: &Account, replicas: u8) -> Result<(), AccountLimitError> {
    let tier = account.tier(replicas);
    match tier.and_then(|tier| tier.limits().max_consumers.get()) {
        Some(value @ 1) => Err(AccountLimitError::Limit {
            limit: "max_consumers",
            value,
            needs: 2,
            why: "to read large guesses through a leaf node".to_owned(),
        }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use scoring_client::Namespace;
    use serde_json::{Value, json};

    use super::*;
    use crate::setup::layout;

    const MIB: u64 = 1 << 20;

    fn fresh(replicas: u8) -> Vec<Planned> {
        let plan = |&stream| Planned {
            stream,
            config: layout::stream_config(&Namespace::default(), stream, replicas),
            before: None,
            holds: 0,
        };
        Stream::ALL.iter().map(plan).collect()
    }

    /// Each stream's size, or the refusal.
    fn fit(account: &Value, mut planned: Vec<Planned>) -> Result<Vec<u64>, String> {
        let account = serde_json::from_value(account.clone()).unwrap();
        streams(&account, &mut planned).map_err(|refusal| refusal.to_string())?;
        let size = |each: &Planned| each.config.max_bytes.get().unwrap_or(0);
        Ok(planned.iter().map(size).collect())
    }

    fn demanding(max_storage: u64) -> Value {
        json!({"limits": {"max_storage": max_storage, "max_bytes_required": true}})
    }

    #[test]
    fn streams_get_a_size_only_where_one_is_demanded() {
        let capped = json!({"limits": {"max_storage": 99 * MIB, "storage_max_stream_bytes": MIB}});
        assert_eq!(fit(&capped, fresh(1)), Ok(vec![0; 6]));
        assert_eq!(fit(&json!({}), fresh(1)), Ok(vec![0; 6]));
    }

    #[test]
    fn a_namespace_takes_about_half_of_what_is_free() {
        let total = |account: &Value, replicas| {
            let sizes = fit(account, fresh(replicas)).unwrap();
            sizes.iter().sum::<u64>().div_ceil(MIB)
        };
        let mut account = demanding(3018 * MIB);
        assert_eq!(total(&account, 1), 1512);
        assert_eq!(total(&account, 3), 506, "every copy counts");
        let tiered = json!({"tiers": {"R3": account}});
        assert_eq!(total(&tiered, 3), 1512, "in a tier, only one does");
        account["reserved_storage"] = json!(2012 * MIB);
        assert_eq!(total(&account, 1), 506);
        account["reserved_storage"] = json!(500 * MIB);
        assert_eq!(total(&account, 3), 256, "so does every reserved copy");
    }

    #[test]
    fn the_value_that_a_refusal_names_is_enough() {
        for replicas in [1, 3] {
            let needs = 6 * MIB * u64::from(replicas);
            let refusal = fit(&demanding(needs - 1), fresh(replicas)).unwrap_err();
            assert!(refusal.contains(&format!("be {needs} or")), "{refusal}");
            assert_eq!(fit(&demanding(needs), fresh(replicas)), Ok(vec![MIB; 6]));
        }
    }

    #[test]
    fn each_limit_that_is_in_the_way_is_named() {
        let tiny_streams = json!({"max_bytes_required": true, "storage_max_stream_bytes": 9});
        for (account, words) in [
            (
                json!({"streams": 2, "limits": {"max_streams": 7}}),
                "max_streams is 7, and needs to be 8 ",
            ),
            (
                json!({"limits": tiny_streams}),
                "storage_max_stream_bytes is 9, and needs to be 1048576 ",
            ),
            (json!({"limits": {"max_storage": 0}}), "max_storage is 0,"),
            (json!({"tiers": {"R3": {}}}), "no tier R1, only R3;"),
        ] {
            let refusal = fit(&account, fresh(1)).unwrap_err();
            assert!(refusal.contains(words), "{refusal}");
        }
    }

    #[test]
    fn more_replicas_of_streams_that_exist_need_room() {
        let mut planned = fresh(1);
        for each in &mut planned {
            each.holds = 10 * MIB;
            each.before = Some(each.config.clone());
            each.config.num_replicas = 3;
        }
        let whole = |most| json!({"storage": 60 * MIB, "limits": {"max_storage": most * MIB}});
        assert!(fit(&whole(179), planned.clone()).is_err());
        assert!(fit(&whole(181), planned.clone()).is_ok());
        let tiered = |most| json!({"tiers": {"R3": {"limits": {"max_storage": most * MIB}}}});
        assert!(fit(&tiered(59), planned.clone()).is_err());
        assert!(fit(&tiered(60), planned).is_ok());
    }

    #[test]
    fn streams_that_exist_are_judged_only_on_a_change() {
        let mut planned = fresh(1);
        for each in &mut planned {
            each.config.max_bytes = Limit::of(10 * MIB);
            each.before = Some(each.config.clone());
        }
        let mut full = demanding(61 * MIB);
        full["reserved_storage"] = json!(60 * MIB);
        let with_size = |size| {
            let mut planned = planned.clone();
            planned[0].config.max_bytes = size;
            fit(&full, planned)
        };
        assert!(fit(&demanding(1), planned.clone()).is_ok());
        assert!(with_size(Limit::of(11 * MIB)).is_ok());
        assert!(with_size(Limit::of(12 * MIB)).is_err());
        let refusal = with_size(Limit::NONE).unwrap_err();
        assert!(refusal.contains("max_bytes_required"), "{refusal}");
    }
}
