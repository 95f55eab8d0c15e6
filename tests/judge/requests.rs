//! Checks that the log has each request that a worker confirmed, and to the effect that was promised.

use serde_json::Value;

use super::deal::Dealt;
use super::game::Game;

/// Names a reply that the replayed `game` does not bear out, if there is one.
pub fn not_borne_out(dealt: &Dealt, game: &Game) -> Option<String> {
    if dealt.start != game.start {
        return Some(format!("a creation at {}", dealt.start));
    }
    for (setting, asked) in dealt.definition.as_object().unwrap() {
        let logged = &game.definition[setting];
        let is_left_out = logged.is_null() && *asked == Value::Bool(false);
        if logged != asked && !is_left_out {
            return Some(format!("the setting {setting}"));
        }
    }
    for (id, amount) in &dealt.funds {
        if game.funds.get(id) != Some(amount) {
            return Some(format!("fund {id} of {amount}"));
        }
    }
    let mut refused = dealt.refused_funds.iter();
    if let Some(id) = refused.find(|id| game.funds.contains_key(*id)) {
        return Some(format!("an end before fund {id}, which was refused"));
    }
    if let Some(player) = dealt.disqualified.difference(&game.disqualified).next() {
        return Some(format!("the disqualification of {player}"));
    }
    if dealt.is_cancelled && game.void().is_none() {
        return Some("the cancel".to_owned());
    }
    let (earliest, latest) = dealt.closed_between?;
    let is_logged = game
        .closes
        .iter()
        .any(|at| (earliest..=latest).contains(at));
    // A close of a game that has ended changes nothing, so it need not be appended.
    let is_needless = match game.end {
        Some((end, "close")) => end <= earliest,
        Some((end, _)) => end <= latest,
        None => false,
    };
    (!is_logged && !is_needless).then(|| format!("a close between {earliest} and {latest}"))
}
