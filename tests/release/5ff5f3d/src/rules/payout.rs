//! `scoring::payout`.

use scoring::payout;

const _: u64 = payout::MAX_POOL;
const _: [u64; 5] = payout::DEFAULT_WEIGHTS;
const _: fn(u64, &[u64], usize) -> Vec<u64> = payout::by_weights;
const _: fn(u64, Vec<Option<i64>>) -> Vec<u64> = payout::to_the_best;
const _: fn(i64) -> u64 = payout::clips;

pub fn check() {
    assert_eq!(payout::MAX_POOL, (1 << 53) - 1);
    let amounts = payout::by_weights(999, &payout::DEFAULT_WEIGHTS, 9);
    assert_eq!(amounts, [403, 249, 149, 119, 79]);
    assert_eq!(payout::to_the_best(9, [Some(560), Some(560), None]), [5, 4]);
    assert_eq!(payout::clips(560), 56);
}
