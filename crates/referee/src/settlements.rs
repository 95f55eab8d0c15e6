//! A settlement as one message, which may have room for only its first payouts.

use scoring_client::{Settlement, to_json};

/// The most that a settlement takes, however large a message the server allows.
const MAX_BYTES: usize = 512 << 10;

/// An upper bound on the payouts in one message, as each takes over 32 bytes.
pub(crate) const MAX_PAYOUTS: usize = MAX_BYTES / 32;

/// The room that is reserved for the headers and the short fields.
const SPARE_BYTES: usize = 4 << 10;

/// The settlement with as many payouts as fit in a message of `max_payload` bytes.
pub fn cut_to_fit(mut settlement: Settlement, max_payload: usize) -> Settlement {
    let disqualified: usize = settlement.disqualified.iter().map(listed_bytes).sum();
    let metadata = settlement.metadata.as_ref().map_or(0, listed_bytes);
    let mut used = SPARE_BYTES + disqualified + metadata;
    let fits = |payout: &_| {
        used += listed_bytes(payout);
        used <= max_payload.min(MAX_BYTES)
    };
    let fitting = settlement.payouts.iter().map(fits);
    let fitting = fitting.take_while(|&fits| fits).count();
    settlement.more |= fitting < settlement.payouts.len();
    settlement.payouts.truncate(fitting);
    settlement
}

/// An item's size in a JSON array, with the comma after it.
fn listed_bytes(item: &impl serde::Serialize) -> usize {
    to_json(item).len() + 1
}

/// Whether two settlements are the same. How many payouts fit in a message depends on the server,
/// so a list that was cut need only be the start of the other.
pub fn is_same(one: &Settlement, other: &Settlement) -> bool {
    let is_start_of = |cut: &Settlement, longer: &Settlement| {
        let mut continued = cut.clone();
        if cut.more && longer.payouts.starts_with(&cut.payouts) {
            continued.payouts.clone_from(&longer.payouts);
            continued.more = longer.more;
        }
        // An earlier release's settlement does not count its transfers.
        continued.transfer_count = cut.transfer_count.or(longer.transfer_count);
        continued == *longer
    };
    is_start_of(one, other) || is_start_of(other, one)
}
