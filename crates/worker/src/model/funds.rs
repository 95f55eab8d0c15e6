//! What `game.fund` does to a game.
//!
//! Funds are part of the game's record, and so is its end. Both are conditional writes, so a fund is
//! either stored before the end, and then paid out, or is refused.

use scoring::payout::MAX_POOL;
use scoring_client::{ApiError, FundId, RejectionCode, State, to_json};

use super::record::Record;

/// Every fund's id and amount must fit in the record, by which a repeat is recognised.
const FUNDS_BYTES: usize = 128 << 10;

/// Safe to repeat, even after the end. `from_guesses` is what guesses have added to the pool.
pub fn add(
    record: &mut Record,
    fund: &FundId,
    amount: u64,
    from_guesses: u64,
) -> Result<(), ApiError> {
    let game = record.id();
    match record.funds.get(fund) {
        Some(&earlier) if earlier == amount => return Ok(()),
        Some(earlier) => {
            let message = format!("fund {fund} has added {earlier}; add more under a new id");
            return Err(ApiError::new(RejectionCode::IdConflict, message));
        }
        None => {}
    }
    if record.state() != State::Open {
        let message = format!("game {game} has ended, so fund {fund} is not in its pool");
        return Err(ApiError::new(ApiError::GAME_ENDED, message));
    }
    let room = MAX_POOL.saturating_sub(record.staked() + from_guesses);
    if amount > room {
        let message = format!("a pool stops at {MAX_POOL}, and this one has room for {room} more");
        return Err(ApiError::new(RejectionCode::TooLarge, message));
    }
    record.funds.insert(fund.clone(), amount);
    if to_json(&record.funds).len() > FUNDS_BYTES {
        let message = format!(
            "a game's funds may take {FUNDS_BYTES} bytes of ids and amounts; \
             use pool_per_guess for what each guess pays"
        );
        return Err(ApiError::new(RejectionCode::TooLarge, message));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use scoring_client::EndedBy;
    use serde_json::json;

    use super::*;
    use crate::model::examples::game;
    use crate::model::record::End;

    /// The error's code, if there is one.
    fn fund(record: &mut Record, id: &str, amount: u64) -> Option<String> {
        let added = add(record, &id.parse().unwrap(), amount, 0);
        added.err().map(|error| error.code)
    }

    #[test]
    fn a_fund_is_added_once_and_has_the_same_answer_after_the_end() {
        let mut record = game(json!({}));
        assert_eq!(fund(&mut record, "a", 50), None);
        assert_eq!(fund(&mut record, "a", 50), None);
        let by = EndedBy::Close;
        record.end = Some(End { sequence: 20, by });
        assert_eq!(fund(&mut record, "a", 50), None);
        assert_eq!(fund(&mut record, "a", 51).unwrap(), "id_conflict");
        assert_eq!(fund(&mut record, "b", 50).unwrap(), "game_ended");
        assert_eq!((record.staked(), record.view().settings.pool), (1050, 1000));
    }

    #[test]
    fn a_fund_may_fill_the_pool_and_not_overflow_it() {
        let mut record = game(json!({"pool": MAX_POOL - 10}));
        let id = "a".parse().unwrap();
        assert_eq!(add(&mut record, &id, 7, 4).unwrap_err().code, "too_large");
        add(&mut record, &id, 6, 4).unwrap();
    }

    #[test]
    fn funds_cannot_outgrow_the_record() {
        let mut record = game(json!({}));
        let refusal = (0..1100).find_map(|number| fund(&mut record, &format!("{number:0128}"), 1));
        assert_eq!(refusal.unwrap(), "too_large");
    }
}
