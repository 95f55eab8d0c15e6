//! What holds for every log. `REFEREE_SEEDS=20000` tries more of them.

use std::collections::{BTreeMap, BTreeSet};

use scoring_client::{Namespace, Scored, Stream, to_json};
use scoring_referee::{Change, Decision, Event, Games};
use serde_json::{Value, json};

use crate::generated::GeneratedLog;
use crate::judge::checker::check;
use crate::judge::evidence::{Evidence, Stored};
use crate::log::{answers, id};

const USUAL_SEEDS: u64 = 60;

pub fn generated_logs() -> impl Iterator<Item = (u64, GeneratedLog)> {
    let seeds = std::env::var("REFEREE_SEEDS").map_or(USUAL_SEEDS, |count| count.parse().unwrap());
    (0..seeds).map(|seed| (seed, GeneratedLog::from_seed(seed)))
}

#[test]
fn the_serial_judge_agrees_with_every_outcome_board_and_settlement() {
    let mut seen = BTreeSet::new();
    for (seed, generated) in generated_logs() {
        let evidence = evidence(&generated);
        assert_eq!(check(&evidence), [""; 0], "seed {seed}");

        let events = generated.log.decisions.iter().flat_map(|it| &it.events);
        seen.extend(events.filter_map(verdict));
        for settlement in evidence.settlements.iter().map(Stored::json) {
            let words = ["ended_by", "void"].map(|field| settlement[field].as_str());
            seen.extend(words.into_iter().flatten().map(str::to_owned));
        }
    }
    let everything = "cancelled close deadline id_conflict invalid_guess malformed new \
                      no_attempts_left repeated solved too_few_players unknown_game";
    assert_eq!(
        Vec::from_iter(seen).join(" "),
        everything,
        "the stories are too tame"
    );
}

#[test]
fn the_same_log_gives_the_same_events_and_they_alone_give_the_same_games() {
    for (seed, generated) in generated_logs() {
        assert!(
            generated.log.decisions == GeneratedLog::from_seed(seed).log.decisions,
            "seed {seed}"
        );
        let mut follower = Games::default();
        for decision in &generated.log.decisions {
            follower.follow(decision).unwrap();
        }
        for game in generated.games.keys() {
            let [followed, decided] = [&follower, &generated.log.games].map(|it| it.get(&id(game)));
            assert_eq!(followed.map(answers), decided.map(answers), "seed {seed}");
        }
    }
}

#[test]
fn an_end_a_final_entry_and_a_settlement_never_change() {
    let mut final_entries = 0;
    for (seed, generated) in generated_logs() {
        for then in &generated.snapshots {
            let game = id(then["view"]["id"].as_str().unwrap());
            let last = answers(generated.log.games.get(&game).unwrap());
            for fact in [
                "/view/closes_at",
                "/view/end_sequence",
                "/view/ended_by",
                "/settlement",
            ] {
                let known = then.pointer(fact).filter(|value| !value.is_null());
                assert!(
                    known.is_none() || known == last.pointer(fact),
                    "seed {seed}: {fact}"
                );
            }
            let entries = then["history"]["guesses"].as_array().unwrap().iter();
            for (number, entry) in entries.enumerate().filter(|(_, it)| it["final"] == true) {
                final_entries += 1;
                for field in ["id", "sequence", "counted", "reason"] {
                    let in_the_end = &last["history"]["guesses"][number][field];
                    assert_eq!(&entry[field], in_the_end, "seed {seed}");
                }
            }
        }
    }
    assert!(final_entries > 0);
}

/// What the referee made of a guess: `new`, `repeated` or a rejection's code.
fn verdict(event: &Event) -> Option<String> {
    match event {
        Event::Changed(_, Change::Guessed(_)) | Event::SelfContained(_) => Some("new".to_owned()),
        Event::Repeated(..) => Some("repeated".to_owned()),
        other => Some(other.rejection()?.code.to_string()),
    }
}

/// What the streams would hold, once every event has been stored.
fn evidence(generated: &GeneratedLog) -> Evidence {
    let names = Namespace::default();
    let mut evidence = Evidence {
        confirmed: generated.guesses.clone(),
        games: generated.games.clone(),
        guesses: generated.log.messages.clone(),
        results: Vec::new(),
        rejections: Vec::new(),
        settlements: Vec::new(),
        boards: BTreeMap::new(),
        final_entries: BTreeMap::new(),
    };
    for Decision { at, events } in &generated.log.decisions {
        let stored = |subject, body: &[u8]| Stored {
            subject,
            sequence: 0,
            time: at.stamp,
            headers: format!("Scoring-Sequence: {}", at.sequence),
            body: body.into(),
        };
        let result = |result: &Scored| {
            let subject = names.outcome(Stream::Results, result.game.as_ref(), Some(&result.id));
            stored(subject, &result.body())
        };
        let rejection = |body: Value| {
            let part = |field| body[field].as_str().unwrap_or("_");
            let subject = format!(
                "scoring.rejected.{}.{}.{}",
                part("game"),
                part("id"),
                at.sequence
            );
            stored(subject, &to_json(&body))
        };
        for event in events {
            match event {
                Event::Changed(game, Change::Guessed(turn)) if !turn.is_blind => {
                    evidence.results.push(result(&turn.result(game)));
                }
                // The referee remembers no such guess, so this stands in for the write under its id.
                Event::SelfContained(scored) => {
                    let ours = result(scored);
                    match evidence.results.iter().find(|it| it.subject == ours.subject) {
                        None => evidence.results.push(ours),
                        Some(first) if first.body == ours.body => {}
                        Some(_) => evidence.rejections.push(rejection(
                            json!({"code": "id_conflict", "id": scored.id, "sequence": at.sequence}),
                        )),
                    }
                }
                Event::Rejected(rejected) | Event::Changed(_, Change::Rejected(rejected)) => {
                    evidence.rejections.push(rejection(json!(rejected)));
                }
                Event::Changed(game, Change::Settled(_)) => {
                    let shown = answers(generated.log.games.get(game).unwrap());
                    let settlement = stored(names.settled(game), &to_json(&shown["settlement"]));
                    evidence.settlements.push(settlement);
                    evidence
                        .boards
                        .insert(game.to_string(), shown["board"].clone());
                    let entries = shown["history"]["guesses"].as_array().unwrap();
                    evidence
                        .final_entries
                        .insert(game.to_string(), entries.clone());
                }
                _ => {}
            }
        }
    }
    evidence
}
