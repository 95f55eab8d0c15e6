//! How large a game may grow. Every worker keeps the whole of a game that is in use.

use scoring::payout::MAX_POOL;
use scoring_client::RejectionCode::TooLarge;
use scoring_client::{Player, Rejection};

use crate::Game;

/// A game's view and its settlement list its disqualified players, and each must fit in a message.
pub(crate) const MAX_DISQUALIFIED_BYTES: usize = 128 << 10;

/// The view lists the rulings too.
pub(crate) const MAX_RULINGS_BYTES: usize = 384 << 10;

/// A game keeps every fund's id and amount, to recognise a repeat.
pub(crate) const MAX_FUNDS_BYTES: usize = 128 << 10;

const MAX_PLAYERS: usize = 1_000_000;
const MAX_GUESSES: usize = 10_000_000;

/// How many rejections a game's book keeps. Later ones are still stored under their subjects.
pub(crate) const MAX_KEPT_REJECTIONS: usize = 100_000;

/// Fails if a game has no room for a new guess of this player's.
pub(crate) fn check_room(game: &Game, player: &Player) -> Result<(), Rejection> {
    let is_too_much = |fee: u64| fee.saturating_mul(game.attempts(player) + 1) > MAX_POOL;
    if game.settings().fee.is_some_and(is_too_much) {
        let message = format!("the player's fees would pass {MAX_POOL}, which no refund can");
        return Err(Rejection::new(TooLarge, message));
    }
    check_counts(game.history.len(), game.players.len(), || {
        game.number_of(player).is_none()
    })
}

fn check_counts(
    guesses: usize,
    players: usize,
    is_new: impl Fn() -> bool,
) -> Result<(), Rejection> {
    let reached = if guesses >= MAX_GUESSES {
        format!("{MAX_GUESSES} guesses")
    } else if players >= MAX_PLAYERS && is_new() {
        format!("{MAX_PLAYERS} players")
    } else {
        return Ok(());
    };
    let message = format!("the game has {reached}, which is the most that one game may have");
    Err(Rejection::new(TooLarge, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_game_takes_no_new_player_and_then_no_guess() {
        let refusal = |guesses, players, is_new| {
            let checked = check_counts(guesses, players, || is_new);
            checked.err().map(|rejection| rejection.to_string())
        };
        assert_eq!(refusal(9_999_999, 999_999, true), None);
        assert_eq!(refusal(9_999_999, 1_000_000, false), None);
        let of_players = refusal(9_999_999, 1_000_000, true).unwrap();
        assert!(of_players.starts_with("too_large: the game has 1000000 players"));
        let of_guesses = refusal(10_000_000, 1, false).unwrap();
        assert!(of_guesses.starts_with("too_large: the game has 10000000 guesses"));
    }
}
