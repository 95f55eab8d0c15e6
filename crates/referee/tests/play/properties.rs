//! What holds for every log. `REFEREE_SEEDS=20000` tries more of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use scoring_client::{Namespace, Scored, Stream, to_json};
use scoring_referee::{Change, Decision, Event, Games};
use serde_json::{Value, json};

use crate::judge::checker::{Excused, check_except};
use crate::judge::evidence::{Evidence, Stored};
use crate::judge::model::{self, Expected};
use crate::log::{answers, id};
use crate::story::Story;

const USUAL_SEEDS: u64 = 60;

fn stories() -> impl Iterator<Item = (u64, Story)> {
    let seeds = std::env::var("REFEREE_SEEDS").map_or(USUAL_SEEDS, |count| count.parse().unwrap());
    (0..seeds).map(|seed| (seed, Story::tell(seed)))
}

#[test]
fn the_serial_judge_agrees_with_every_outcome_board_and_settlement() {
    let mut seen = BTreeSet::new();
    for (seed, story) in stories() {
        let evidence = evidence(&story);
        let verdicts = verdicts(&story);
        assert_eq!(verdicts, verdicts_in_order(&story), "seed {seed}");

        // The judge knows neither commands, nor `no_attempts_left`, nor that a copy of a played guess
        // is never too early. The check above covers those guesses.
        let is_excused = |message: &&Stored| match verdicts.get(&message.sequence) {
            Some(verdict) if is_too_early(message, &story) => verdict != "unknown_game",
            Some(verdict) => verdict == "no_attempts_left",
            None => true,
        };
        let excused = Excused {
            guesses: story
                .messages
                .iter()
                .filter(is_excused)
                .map(|it| it.sequence)
                .collect(),
            ..Excused::default()
        };
        assert_eq!(check_except(&evidence, &excused), [""; 0], "seed {seed}");

        seen.extend(verdicts.into_values());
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
    for (seed, story) in stories() {
        assert!(
            story.log.decisions == Story::tell(seed).log.decisions,
            "seed {seed}"
        );
        let mut follower = Games::default();
        for decision in &story.log.decisions {
            follower.follow(decision);
        }
        for game in story.games.keys() {
            let [followed, decided] = [&follower, &story.log.games].map(|it| it.get(&id(game)));
            assert_eq!(followed.map(answers), decided.map(answers), "seed {seed}");
        }
    }
}

#[test]
fn an_end_a_final_entry_and_a_settlement_never_change() {
    let mut final_entries = 0;
    for (seed, story) in stories() {
        for then in &story.glimpses {
            let game = id(then["view"]["id"].as_str().unwrap());
            let last = answers(story.log.games.get(&game).unwrap());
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

fn is_too_early(guess: &Stored, story: &Story) -> bool {
    matches!(
        model::expect(guess, &story.games),
        Expected::Rejection("unknown_game")
    )
}

/// What the referee made of each guess, by sequence. It is `new`,
/// `repeated` or a rejection's code.
fn verdicts(story: &Story) -> BTreeMap<u64, String> {
    let verdict = |event: &Event| match event {
        Event::Changed(_, Change::Guessed(_)) | Event::SelfContained(_) => Some("new".to_owned()),
        Event::Repeated(..) => Some("repeated".to_owned()),
        Event::Rejected(rejection) => Some(rejection.code.to_string()),
        _ => None,
    };
    let of_message = |it: &Decision| Some((it.at.sequence, it.events.iter().find_map(verdict)?));
    story.log.decisions.iter().filter_map(of_message).collect()
}

/// The same, worked out from the contract with the judge's scores. The judge lets either of two
/// guesses take an id, as workers may race for it. Here only the first may.
fn verdicts_in_order(story: &Story) -> BTreeMap<u64, String> {
    let mut owners = HashMap::new();
    let mut attempts = HashMap::new();
    let mut verdict = |message: &Stored| {
        let guess: Value = serde_json::from_slice(&message.body).unwrap_or_default();
        let key = json!([guess["game"], guess["id"]]);
        let mut in_time = message.clone();
        if owners.contains_key(&key) {
            in_time.time += time::Duration::DAY;
        }
        let body = match model::expect(&in_time, &story.games) {
            Expected::Rejection(code) => return code,
            Expected::Result { body, .. } => body,
        };
        let Some(game) = guess["game"].as_str() else {
            return "new";
        };
        if let Some(owner) = owners.get(&key) {
            return if *owner == body {
                "repeated"
            } else {
                "id_conflict"
            };
        }
        // The judge checks this end.
        let end = story.log.games.get(&id(game)).unwrap().view().end_sequence;
        if Some(message.sequence) <= end {
            let used = attempts.entry(json!([game, guess["player"]])).or_insert(0);
            if Some(*used) == story.games[game].number("max_attempts") {
                return "no_attempts_left";
            }
            *used += 1;
        }
        owners.insert(key, body);
        "new"
    };
    let guesses = story
        .messages
        .iter()
        .filter(|it| story.guesses.contains_key(&it.sequence));
    guesses
        .map(|it| (it.sequence, verdict(it).to_owned()))
        .collect()
}

/// What the streams would hold, once every event has been stored.
fn evidence(story: &Story) -> Evidence {
    let names = Namespace::default();
    let mut evidence = Evidence {
        confirmed: story.guesses.clone(),
        games: story.games.clone(),
        guesses: story.messages.clone(),
        results: Vec::new(),
        rejections: Vec::new(),
        settlements: Vec::new(),
        boards: BTreeMap::new(),
        final_entries: BTreeMap::new(),
    };
    for Decision { at, events } in &story.log.decisions {
        let stored = |subject, body: &[u8]| Stored {
            subject,
            sequence: 0,
            time: at.stamp,
            headers: format!("Scoring-Sequence: {}", at.sequence),
            body: body.into(),
        };
        let result = |stream, result: &Scored| {
            let subject = names.outcome(stream, result.game.as_ref(), Some(&result.id));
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
                Event::Changed(_, Change::Guessed(turn)) => {
                    let stream = if turn.is_blind {
                        Stream::Sealed
                    } else {
                        Stream::Results
                    };
                    evidence.results.push(result(stream, &turn.result));
                }
                // The referee remembers no such guess, so this stands in for the write under its id.
                Event::SelfContained(scored) => {
                    let ours = result(Stream::Results, scored);
                    match evidence.results.iter().find(|it| it.subject == ours.subject) {
                        None => evidence.results.push(ours),
                        Some(first) if first.body == ours.body => {}
                        Some(_) => evidence.rejections.push(rejection(
                            json!({"code": "id_conflict", "id": scored.id, "sequence": at.sequence}),
                        )),
                    }
                }
                Event::Rejected(rejected) => evidence.rejections.push(rejection(json!(rejected))),
                Event::Changed(game, Change::Settled(_)) => {
                    let shown = answers(story.log.games.get(game).unwrap());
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
