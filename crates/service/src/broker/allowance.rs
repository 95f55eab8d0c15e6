//! What the broker says about the account: what it uses, and what it may use.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::config::{Limit, StorageType, StreamConfig};

#[derive(Clone, Default, Deserialize)]
pub struct Account {
    #[serde(flatten)]
    pub whole: Allowance,
    /// Hosted servers set their limits for each number of replicas, under names such as `R3`.
    #[serde(default)]
    tiers: BTreeMap<String, Allowance>,
    /// `None` in the default, which stands for an account that could not be asked.
    api: Option<ApiStats>,
}

#[derive(Clone, Deserialize)]
struct ApiStats {
    /// Servers before 2.11 leave it out.
    level: Option<u32>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Allowance {
    /// Bytes on disk, over all servers.
    pub storage: u64,
    /// The sum of its streams' size limits, each counted once. 2.9 leaves it out.
    reserved_storage: u64,
    /// The sum of the size limits with every replica counted. `None` unless the streams were
    /// listed.
    #[serde(skip)]
    reserved_by_all_replicas: Option<u64>,
    pub streams: u64,
    pub limits: AccountLimits,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct AccountLimits {
    pub max_storage: Limit,
    pub max_streams: Limit,
    /// On each stream.
    pub max_consumers: Limit,
    pub max_ack_pending: Limit,
    pub storage_max_stream_bytes: Limit,
    pub max_bytes_required: bool,
}

/// The allowance for streams with some number of replicas.
pub struct Tier<'a> {
    allowance: &'a Allowance,
    /// A tier's limit counts each message once, and the whole account's counts every copy.
    is_whole_account: bool,
    replicas: u64,
}

impl Tier<'_> {
    pub fn limits(&self) -> &AccountLimits {
        &self.allowance.limits
    }

    pub fn streams(&self) -> u64 {
        self.allowance.streams
    }

    /// The storage limit. For other limits 0 means unlimited, but here it allows nothing.
    pub fn max_storage(&self) -> Option<u64> {
        self.limits().max_storage.get_or_zero()
    }

    /// How many more bytes streams may hold or reserve, if that is limited.
    pub fn free(&self) -> Option<u64> {
        Some(self.max_storage()?.saturating_sub(self.storage_with(0)) / self.replicas_counted())
    }

    /// How much of `max_storage` would be taken if streams held or reserved `more` bytes.
    pub fn storage_with(&self, more: u64) -> u64 {
        let taken = self.stored().max(self.reserved());
        taken.saturating_add(more.saturating_mul(self.replicas_counted()))
    }

    /// How much [`free`](Self::free) would grow without a stream of this size and these replicas.
    pub fn taken_by(&self, size: u64, replicas: u8) -> u64 {
        let replicas = u64::from(replicas.max(1));
        if replicas == self.replicas {
            size
        } else if self.is_whole_account {
            size.saturating_mul(replicas) / self.replicas
        } else {
            // It is in another tier.
            0
        }
    }

    fn replicas_counted(&self) -> u64 {
        if self.is_whole_account {
            self.replicas
        } else {
            1
        }
    }

    /// As `max_storage` counts it.
    fn stored(&self) -> u64 {
        self.allowance.storage / (self.replicas / self.replicas_counted())
    }

    /// As `max_storage` counts it.
    fn reserved(&self) -> u64 {
        // Some servers add -1 for each stream that has no limit, which wraps around.
        let reported = self.allowance.reserved_storage.cast_signed().max(0);
        let reported = reported.unsigned_abs();
        match self.allowance.reserved_by_all_replicas {
            // A list leaves out the streams that are offline.
            Some(listed) => listed.max(reported),
            // The best guess is that the other streams have as many replicas as these.
            None => reported.saturating_mul(self.replicas_counted()),
        }
    }
}

impl Account {
    /// `None` if the account allows no stream with this many replicas.
    pub fn tier(&self, replicas: u8) -> Option<Tier<'_>> {
        let replicas = u64::from(replicas.max(1));
        let is_whole_account = self.tiers.is_empty();
        let allowance = if is_whole_account {
            &self.whole
        } else {
            self.tiers.get(&format!("R{replicas}"))?
        };
        Some(Tier {
            allowance,
            is_whole_account,
            replicas,
        })
    }

    /// False if the user may not ask about the account.
    pub fn is_known(&self) -> bool {
        self.api.is_some()
    }

    /// Whether it has one limit on storage, towards which every replica of a stream counts.
    pub fn limit_counts_every_replica(&self) -> bool {
        self.tiers.is_empty() && self.whole.limits.max_storage.is_set()
    }

    /// Adds up the storage that `streams` reserve. The server reports one replica of each stream,
    /// but counts every replica against the limit.
    pub fn count_reservations(&mut self, streams: &[StreamConfig]) {
        let on_file = streams.iter().filter(|it| it.storage == StorageType::File);
        let reserved = on_file.map(|it| {
            let size = it.max_bytes.get().unwrap_or(0);
            size.saturating_mul(it.num_replicas.into())
        });
        self.whole.reserved_by_all_replicas = Some(reserved.fold(0, u64::saturating_add));
    }

    pub fn tier_names(&self) -> String {
        Vec::from_iter(self.tiers.keys().cloned()).join(" and ")
    }

    /// The fewest replicas that a stream may have.
    pub fn fewest_replicas(&self) -> u8 {
        let is_allowed = |&replicas: &u8| self.tier(replicas).is_some();
        (1..=5).find(is_allowed).unwrap_or(1)
    }

    /// The most that a consumer of a stream with this many replicas may have unacknowledged.
    pub fn max_ack_pending(&self, replicas: u8) -> Option<u64> {
        self.tier(replicas)?.limits().max_ack_pending.get()
    }

    /// The release series of the server that answered. If the account could not be read, this
    /// assumes a recent server, and the streams' info shows the real version later.
    pub fn host_series(&self) -> &'static str {
        match self.api {
            Some(ApiStats { level: None }) => "2.9.x or 2.10.x",
            _ => "2.11.x or later",
        }
    }

    /// How much of its storage the streams with this many replicas have used up, if it is limited.
    pub fn storage_fill(&self, replicas: u8) -> Option<f64> {
        let tier = self.tier(replicas)?;
        Some(tier.stored() as f64 / tier.limits().max_storage.get()? as f64)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn storage_is_measured_against_the_limit_that_applies() {
        let fill = |account: Value, replicas| {
            let account: Account = serde_json::from_value(account).unwrap();
            account.storage_fill(replicas)
        };
        let using_300_of = |most: i64| json!({"storage": 300, "limits": {"max_storage": most}});
        assert_eq!(fill(using_300_of(-1), 1), None);
        assert_eq!(fill(using_300_of(400), 3), Some(0.75));
        let tiered = json!({"tiers": {"R1": using_300_of(600), "R3": using_300_of(400)}});
        assert_eq!(fill(tiered.clone(), 1), Some(0.5));
        assert_eq!(fill(tiered, 3), Some(0.25));
    }
}
