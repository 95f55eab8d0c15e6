//! Holds what the streams contain to the guarantees. Each violation starts with its kind: lost,
//! doubled, wrong or orphaned.

use std::collections::HashMap;

use serde_json::Value;

use super::dealer::Games;
use super::load::Acknowledged;
use super::model::{self, Expected};
use super::referee::{self, Turn};
use crate::support::{Bus, Stored};

pub async fn check(bus: &Bus, acknowledged: &Acknowledged, games: &Games) -> Vec<String> {
    let mut violations = Vec::new();
    let guesses = bus.all("GUESSES").await;
    assert!(!acknowledged.is_empty(), "nothing was published");
    for (&sequence, payload) in acknowledged {
        let kept = guesses
            .binary_search_by_key(&sequence, |guess| guess.sequence)
            .map(|at| &guesses[at].body[..]);
        if kept != Ok(payload.as_bytes()) {
            violations.push(format!(
                "lost: the broker acknowledged guess {sequence} and does not have it"
            ));
        }
    }

    let mut results: HashMap<String, Stored> = HashMap::new();
    for result in [bus.all("RESULTS").await, bus.all("SEALED").await]
        .into_iter()
        .flatten()
    {
        if let Some(first) = results.insert(result.subject.clone(), result) {
            violations.push(format!("doubled: {} has a second result", first.subject));
        }
    }
    let mut rejections: HashMap<u64, String> = HashMap::new();
    for rejection in bus.all("REJECTED").await {
        let (sequence, body) = (rejection.answers(), rejection.json());
        let original = guesses
            .binary_search_by_key(&sequence, |guess| guess.sequence)
            .ok()
            .map(|at| &guesses[at]);
        let original: Value = original
            .and_then(|guess| serde_json::from_slice(&guess.body).ok())
            .unwrap_or_default();
        let part = |key: &str| original[key].as_str().unwrap_or("_");
        let is_filed_right = rejection.subject.starts_with(&format!(
            "scoring.rejected.{}.{}.",
            part("game"),
            part("id")
        ));
        if !is_filed_right
            || body["sequence"] != sequence
            || ["game", "id"].iter().any(|key| body[key] != original[key])
        {
            violations.push(format!(
                "wrong: {} does not describe guess {sequence}",
                rejection.subject
            ));
        }
        if rejections
            .insert(sequence, body["code"].as_str().unwrap().to_owned())
            .is_some()
        {
            violations.push(format!("doubled: guess {sequence} has a second rejection"));
        }
    }

    // Copies whose confirmation was lost are stored too, and are held to the same standard.
    let mut unclaimed: HashMap<&str, u64> = results
        .values()
        .map(|result| (&*result.subject, result.answers()))
        .collect();
    let mut turns: HashMap<String, Vec<Turn>> = HashMap::new();
    for guess in &guesses {
        let sequence = guess.sequence;
        let deserved = match model::expect(guess, games) {
            Expected::Rejection(code) => Some(code),
            Expected::Result { subject, body } => match results.get(&subject) {
                None => {
                    violations.push(format!("lost: guess {sequence} has no result"));
                    continue;
                }
                // Either of two rival guesses may win, but the result must be exactly the one that
                // it names.
                Some(result) if result.body == body.as_bytes() => {
                    if result.answers() == sequence {
                        unclaimed.remove(&*subject);
                    }
                    let mut result = result.json();
                    result.as_object_mut().unwrap().remove("positions");
                    if let Some(game) = result["game"].as_str() {
                        turns
                            .entry(game.to_owned())
                            .or_default()
                            .push(Turn { sequence, result });
                    }
                    None
                }
                Some(_) => Some("id_conflict"),
            },
        };
        match (deserved, rejections.remove(&sequence).as_deref()) {
            (deserved, got) if deserved == got => {}
            (Some(code), None) => violations.push(format!("lost: guess {sequence} has no {code}")),
            (deserved, got) => violations.push(format!(
                "wrong: guess {sequence} got {got:?}, not {deserved:?}"
            )),
        }
    }
    violations.extend(
        unclaimed
            .iter()
            .map(|(subject, sequence)| format!("orphaned: {subject} is not guess {sequence}'s")),
    );
    violations.extend(
        rejections
            .keys()
            .map(|sequence| format!("orphaned: there is no guess {sequence} to reject")),
    );

    assert!(!turns.is_empty(), "no game was played");
    for (id, game) in games {
        violations.extend(
            referee::judge(
                bus,
                game,
                turns.get(id).map_or(&[], Vec::as_slice),
                &guesses,
            )
            .await,
        );
    }
    let settlements = bus.count("SETTLEMENTS").await;
    if settlements != games.len() as u64 {
        violations.push(format!(
            "doubled: {} games have {settlements} settlements",
            games.len()
        ));
    }
    violations
}
