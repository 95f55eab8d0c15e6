use proptest::prelude::*;
use scoring::payout::{MAX_POOL, by_weights, clips, to_the_best};

#[test]
fn clips_are_a_tenth_of_the_score_rounded_down() {
    assert_eq!([560, 19, 9, 0, -30].map(clips), [56, 1, 0, 0, 0]);
}

#[test]
fn the_largest_pool_is_javascripts_largest_safe_integer() {
    assert_eq!(MAX_POOL, 9_007_199_254_740_991);
}

#[test]
fn worked_payouts() {
    assert_eq!(
        by_weights(1000, &scoring::payout::DEFAULT_WEIGHTS, 9),
        [400, 250, 150, 120, 80]
    );
    assert_eq!(by_weights(1000, &[1], 0), [0; 0]);
    assert_eq!(to_the_best(1000, [None, None]), [0; 0]);
    assert_eq!(to_the_best(2, [Some(0); 3]), [2, 0, 0]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn payouts_add_up_to_the_pool(
        pool in prop_oneof![0..1000_u64, MAX_POOL - 1000..=MAX_POOL],
        weights in prop::collection::vec(prop_oneof![1..100_u64, u64::MAX - 100..], 1..256),
        players in 1..300_usize,
    ) {
        let amounts = by_weights(pool, &weights, players);
        prop_assert_eq!(amounts.len(), players.min(weights.len()));
        prop_assert_eq!(amounts.iter().sum::<u64>(), pool);
        let shares = to_the_best(pool, vec![Some(7); players]);
        prop_assert_eq!(shares.iter().sum::<u64>(), pool);
        prop_assert!(shares[1..].iter().all(|&share| share == pool / players as u64));
    }
}
