//! These have a file of their own because they use `examples`, which depends on the file under
//! test.

use rand::SeedableRng;
use rand::rngs::StdRng;
use scoring_client::to_json;
use serde_json::{Value, json};

use super::*;
use crate::model::examples::{START, definition, game, second, wordle};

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
fn a_deadline_may_not_lie_beyond_the_horizon() {
    let minute = Some(Duration::from_secs(60));
    assert!(check_deadline(second(65), minute, second(5)).is_ok());
    assert!(check_deadline(second(66), None, second(5)).is_ok());
    let refusal = check_deadline(second(66), minute, second(5)).unwrap_err();
    assert_eq!(refusal.code, "invalid_rules");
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
