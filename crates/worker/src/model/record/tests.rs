//! These have a file of their own because they use `examples`, which depends on the file under
//! test.

use rand::SeedableRng;
use rand::rngs::StdRng;
use scoring_client::to_json;
use serde_json::{Value, json};

use super::*;
use crate::model::examples::{START, definition, game, second, wordle, written};

fn settle(record: &mut Record) {
    let mut settlement = Settlement::new(&record.settings, EndedBy::Solved, 15);
    settlement.players = 3;
    record.mark_settled(&settlement);
}

#[test]
fn a_game_goes_from_open_to_closing_to_settled() {
    let mut record = Record::new(&definition(json!({})), &mut StdRng::seed_from_u64(1));
    assert!(!record.is_started());
    record.start_at(START);
    assert!(record.is_started());
    assert_eq!(record.view().start_sequence, START);
    assert_eq!(record.state(), State::Open);

    record.end = Some(End {
        sequence: 20,
        by: EndedBy::Close,
    });
    assert_eq!(record.state(), State::Closing);

    settle(&mut record);
    assert_eq!(record.state(), State::Settled);
    assert_eq!(
        record.end,
        Some(End {
            sequence: 15,
            by: EndedBy::Solved
        })
    );
    assert_eq!(record.players, 3);
}

#[test]
fn only_the_same_definition_is_the_same_game() {
    let given = game(json!({}));
    assert!(given.is_defined_by(&definition(json!({}))));
    assert!(!given.is_defined_by(&definition(json!({"pool": 999}))));
    assert!(!given.is_defined_by(&definition(json!({"secret": "BACDEF"}))));
}

#[test]
fn a_drawn_secret_cannot_be_tested_by_creating_the_game_again() {
    let request = json!({"secret": null, "keyboard": "ABCDEFGH"});
    let drawn = game(request.clone());
    let mut again = definition(request);
    assert!(drawn.is_defined_by(&again));
    again.secret = Some(drawn.secret.clone());
    assert!(!drawn.is_defined_by(&again));
}

#[test]
fn a_view_has_no_secret() {
    let mut record = game(json!({"secret": "sA sB sC sD sE sF"}));
    settle(&mut record);
    assert!(!json!(record.view()).to_string().contains("sA"));
    assert_eq!(record.view().commitment, None);
}

#[test]
fn a_blind_game_commits_at_once_and_opens_when_it_settles() {
    let mut record = game(json!({"type": "blind"}));
    let commitment = record.view().commitment.unwrap();
    record.end = Some(End {
        sequence: 20,
        by: EndedBy::Close,
    });
    assert!(record.is_sealed());
    assert_eq!(record.view().reveal, None);

    settle(&mut record);
    assert!(!record.is_sealed());
    let reveal = record.view().reveal.unwrap();
    assert_eq!(reveal.secret.concat(), "ABCDEF");
    assert_eq!(reveal.nonce.len(), 32);
    assert!(reveal.verifies(&commitment));
}

#[test]
fn only_a_blind_games_results_are_kept_apart() {
    assert_eq!(game(json!({"type": "blind"})).stream(), Stream::Sealed);
    let golden = game(json!({"type": "golden"}));
    assert_eq!(golden.stream(), Stream::Results);
    assert!(!golden.is_sealed());
}

#[test]
fn only_classic_and_golden_codemojex_end_when_solved() {
    assert!(game(json!({"type": "classic"})).ends_when_solved());
    assert!(game(json!({"type": "golden"})).ends_when_solved());
    assert!(!game(json!({"type": "blind"})).ends_when_solved());
    assert!(!wordle().ends_when_solved());
}

#[test]
fn a_game_may_not_be_bound_to_outlast_the_horizon() {
    let fits = |settings: Value| {
        let minute = std::time::Duration::from_secs(60);
        let checked = terms::check_horizon(&definition(settings).settings, minute, second(5));
        checked.map_err(|refusal| assert_eq!(refusal.code, "invalid_rules"))
    };
    let at = |seconds| written(second(seconds));
    for (seconds, expected) in [(65, Ok(())), (66, Err(()))] {
        assert_eq!(fits(json!({"ends_at": at(seconds)})), expected);
        assert_eq!(fits(json!({"starts_at": at(seconds)})), expected);
        assert_eq!(fits(json!({"duration": seconds - 5})), expected);
        let both = json!({"starts_at": at(30), "duration": seconds - 30});
        assert_eq!(fits(both), expected);
        let cut_short = json!({"ends_at": at(seconds), "duration": 9999});
        assert_eq!(fits(cut_short), expected);
    }
}

#[test]
fn a_game_is_stored_in_the_oldest_format_that_can_hold_it() {
    let format = |mut record: Record| {
        record.write();
        record.format
    };
    assert_eq!(format(game(json!({"pool_per_guess": 0}))), 1);
    assert_eq!(format(game(json!({"review": true}))), 2);
    for settings in [
        json!({"starts_at": written(second(0))}),
        json!({"max_attempts": 1}),
        json!({"min_players": 1}),
        json!({"duration": 1}),
        json!({"pool_per_guess": 1}),
        json!({"metadata": {}}),
    ] {
        assert_eq!(format(game(settings)), 3);
    }
    let mut funded = game(json!({}));
    funded.funds.insert("a".parse().unwrap(), 1);
    assert_eq!(format(funded), 3);
}

#[test]
fn being_created_ending_being_held_and_settling_are_news_and_nothing_else_is() {
    let mut record = Record::new(&definition(json!({})), &mut StdRng::seed_from_u64(1));
    let mut is_news = |change: fn(&mut Record)| {
        change(&mut record);
        let is_news = record.mark_stored(1).is_some();
        record = Record::read("key", &record.write(), 1).unwrap().unwrap();
        is_news
    };
    assert!(!is_news(|_| {}));
    assert!(is_news(|record| record.start_at(START)));
    assert!(!is_news(|record| record.course.flag(20)));
    assert!(is_news(|record| {
        let by = EndedBy::Close;
        record.end = Some(End { sequence: 20, by });
    }));
    assert!(is_news(|record| record.rulings.doubt("expired", false)));
    assert!(!is_news(|_| {}));
    assert!(!is_news(|record| record.rulings.release()));
    assert!(is_news(settle));
}

#[test]
fn a_later_releases_fields_are_kept_and_its_format_is_refused() {
    let read = |stored: &Value| Record::read("key", &to_json(stored), 7);
    let mut stored = json!(game(json!({})));
    stored["new_field"] = json!(true);
    let record = read(&stored).unwrap().unwrap();
    assert_eq!(json!(record), stored);
    assert_eq!(record.revision, 7);

    stored["format"] = json!(99);
    assert!(read(&stored).is_err());
    assert!(Record::read("key", b"", 8).unwrap().is_none());
}
