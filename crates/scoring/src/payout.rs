//! How a pool is divided. The amounts are whole, and add up to the pool.

/// The largest pool: the largest integer that every JSON reader keeps exact.
pub const MAX_POOL: u64 = (1 << 53) - 1;

/// The weights of ranks 1 to 5, unless a game has its own.
pub const DEFAULT_WEIGHTS: [u64; 5] = [40, 25, 15, 12, 8];

/// Pays the top ranks in proportion to `weights`. With fewer players than weights, the weights in
/// use share it all.
///
/// ```
/// use scoring::payout::{DEFAULT_WEIGHTS, by_weights};
///
/// assert_eq!(by_weights(999, &DEFAULT_WEIGHTS, 20), [403, 249, 149, 119, 79]);
/// assert_eq!(by_weights(1000, &DEFAULT_WEIGHTS, 2), [616, 384]);
/// ```
pub fn by_weights(pool: u64, weights: &[u64], players: usize) -> Vec<u64> {
    let in_use = &weights[..players.min(weights.len())];
    let total_weight: u128 = in_use.iter().copied().map(u128::from).sum();
    let share = |&weight: &u64| u128::from(pool) * u128::from(weight) / total_weight.max(1);
    let mut amounts: Vec<u64> = in_use.iter().map(|weight| share(weight) as u64).collect();
    // Each share is rounded down, and rank 1 gets what that leaves over.
    let remainder = pool - amounts.iter().sum::<u64>();
    if let Some(first) = amounts.first_mut() {
        *first += remainder;
    }
    amounts
}

/// Shares the pool among the equal best of `scores`, which are in rank order. A player with no
/// score is not paid.
///
/// ```
/// assert_eq!(scoring::payout::to_the_best(101, [Some(-3), Some(-3), Some(-4), None]), [51, 50]);
/// ```
pub fn to_the_best(pool: u64, scores: impl IntoIterator<Item = Option<i64>>) -> Vec<u64> {
    let mut scores = scores.into_iter().peekable();
    let best = scores.peek().copied().flatten();
    let winners = scores
        .take_while(|&score| score.is_some() && score == best)
        .count();
    by_weights(pool, &vec![1; winners], winners)
}

/// A golden game's consolation for a player outside the paid ranks: a tenth of their best total.
pub fn clips(best: i64) -> u64 {
    best.max(0).unsigned_abs() / 10
}
