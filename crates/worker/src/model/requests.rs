//! What `game.settle`, `game.cancel` and `game.disqualify` do to a game. Each is safe to repeat.

use scoring_client::{ApiError, Player, RejectionCode, State, Void, to_json};

use super::record::Record;

/// The names and reasons of a game's disqualified players must fit in its record, and the names in
/// its settlement.
const DISQUALIFIED_BYTES: usize = 128 << 10;

pub fn settle(record: &mut Record, force: bool) -> Result<(), ApiError> {
    let id = record.id();
    if record.state() == State::Open {
        let message = format!("game {id} has not ended; close it first");
        return Err(ApiError::new(ApiError::GAME_OPEN, message));
    }
    if let Some(hold) = &record.rulings.hold
        && !force
    {
        let cause = &hold.held.message;
        let message = format!("game {id} is held, as {cause}; force settles it on what there is");
        return Err(ApiError::new(ApiError::GAME_HELD, message));
    }
    if record.held().is_some() {
        record.rulings.release();
    }
    Ok(())
}

/// The caller must also end the game, in the same write.
pub fn cancel(record: &mut Record, reason: Option<&str>) -> Result<(), ApiError> {
    if record.rulings.void != Some(Void::Cancelled) {
        refuse_if_decided(record)?;
        record.rulings.void = Some(Void::Cancelled);
        record.rulings.cancel_reason = reason.map(str::to_owned);
    }
    // With nobody to pay, there is nothing to hold back.
    if !record.settled {
        record.rulings.release();
    }
    Ok(())
}

pub fn disqualify(
    record: &mut Record,
    player: &Player,
    reason: Option<&str>,
) -> Result<(), ApiError> {
    if record.is_disqualified(player) {
        return Ok(());
    }
    refuse_if_decided(record)?;
    let disqualified = &mut record.rulings.disqualified;
    disqualified.insert(player.clone(), reason.map(str::to_owned));
    if to_json(disqualified).len() > DISQUALIFIED_BYTES {
        let message = format!(
            "a game's disqualified players and their reasons may take {DISQUALIFIED_BYTES} bytes; \
             give a shorter reason, or cancel the game"
        );
        return Err(ApiError::new(RejectionCode::TooLarge, message));
    }
    Ok(())
}

fn refuse_if_decided(record: &Record) -> Result<(), ApiError> {
    if record.is_decided() {
        let message = format!("it is too late: what game {} pays is decided", record.id());
        return Err(ApiError::new(ApiError::GAME_SETTLED, message));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use scoring_client::{EndedBy, Settlement};
    use serde_json::{Value, json};

    use super::*;
    use crate::model::examples::game;
    use crate::model::record::End;

    fn closed(settings: Value) -> Record {
        let mut record = game(settings);
        let by = EndedBy::Close;
        record.end = Some(End { sequence: 20, by });
        record
    }

    fn store_settlement(record: &mut Record) {
        let mut settlement = Settlement::new(&record.settings, EndedBy::Close, 20);
        settlement.void = record.rulings.void;
        settlement.disqualified = record.view().disqualified;
        record.mark_settled(&settlement);
    }

    #[test]
    fn settle_lifts_a_review_and_only_force_lifts_another_hold() {
        assert_eq!(
            settle(&mut game(json!({})), true).unwrap_err().code,
            "game_open"
        );

        let mut reviewed = closed(json!({"review": true}));
        assert_eq!(reviewed.held().unwrap().code, "review");
        settle(&mut reviewed, false).unwrap();
        assert_eq!((reviewed.held(), reviewed.view().incomplete), (None, false));

        let mut restored = closed(json!({"review": true}));
        restored.hold_as_restored();
        assert_eq!(settle(&mut restored, false).unwrap_err().code, "game_held");
        settle(&mut restored, true).unwrap();
        assert_eq!((restored.held(), restored.view().incomplete), (None, true));
    }

    #[test]
    fn force_changes_nothing_in_a_game_that_is_not_held() {
        let mut record = closed(json!({}));
        let before = record.write();
        settle(&mut record, true).unwrap();
        assert_eq!(record.write(), before);
    }

    #[test]
    fn a_ruling_is_refused_once_the_game_is_decided_unless_it_is_a_repeat() {
        let (ada, bob) = ("ada".parse().unwrap(), "bob".parse().unwrap());
        let mut paid = closed(json!({}));
        disqualify(&mut paid, &ada, Some("a bot")).unwrap();
        store_settlement(&mut paid);
        disqualify(&mut paid, &ada, None).unwrap();
        assert_eq!(paid.view().disqualification_reasons["ada"], "a bot");
        assert_eq!(
            disqualify(&mut paid, &bob, None).unwrap_err().code,
            "game_settled"
        );
        assert_eq!(cancel(&mut paid, None).unwrap_err().code, "game_settled");

        let mut deserted = closed(json!({"min_players": 2}));
        deserted.rulings.void = Some(Void::TooFewPlayers);
        store_settlement(&mut deserted);
        assert_eq!(
            cancel(&mut deserted, None).unwrap_err().code,
            "game_settled"
        );

        let mut void = closed(json!({"review": true}));
        cancel(&mut void, Some("a mistake")).unwrap();
        assert_eq!(void.held(), None);
        store_settlement(&mut void);
        cancel(&mut void, None).unwrap();
        assert_eq!(void.view().cancel_reason.unwrap(), "a mistake");
    }

    #[test]
    fn the_disqualified_cannot_outgrow_the_record() {
        let mut record = game(json!({}));
        let reason = "x".repeat(1024);
        let mut add = |number: u32| {
            disqualify(
                &mut record,
                &number.to_string().parse().unwrap(),
                Some(&reason),
            )
            .err()
        };
        assert_eq!((0..200).find_map(&mut add).unwrap().code, "too_large");
    }
}
