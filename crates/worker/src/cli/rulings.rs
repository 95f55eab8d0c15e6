//! Holds, cancellations and disqualifications, in words.

use std::io;

use scoring_client::{Game, Held, Player, State};

use super::render::{plain, say, timestamp};

/// How many disqualified players a table's cell names.
const NAMED_IN_BRIEF: usize = 3;

/// A game's hold and rulings in one line, for a table's cell. Empty for an ordinary game.
pub fn in_brief(game: &Game) -> String {
    let mut notes = Vec::new();
    if let Some(held) = &game.held {
        notes.push(format!("held: {}", held.code));
    }
    if let Some(void) = game.void {
        notes.push(format!("void: {void}"));
    }
    if game.incomplete {
        notes.push("incomplete".to_owned());
    }
    if game.forgotten {
        notes.push("forgotten".to_owned());
    }
    if !game.disqualified.is_empty() {
        let first = game.disqualified.iter().take(NAMED_IN_BRIEF);
        let names = first
            .map(Player::spelled_out)
            .collect::<Vec<_>>()
            .join(", ");
        notes.push(
            match game.disqualified.len().saturating_sub(NAMED_IN_BRIEF) {
                0 => format!("disqualified: {names}"),
                others => format!("disqualified: {names} and {others} more"),
            },
        );
    }
    notes.join("; ")
}

/// Prints a line for each ruling, and nothing for an ordinary game.
pub fn show_rulings(game: &Game) -> io::Result<()> {
    if let Some(held) = &game.held {
        let cause = plain(&held.message);
        say(format!("held: {} ({cause})", plain(&held.code)))?;
    }
    if let Some(void) = game.void {
        let reason = in_brackets(game.cancel_reason.as_ref());
        say(format!("void: {void}{reason}"))?;
    }
    if game.incomplete {
        say("incomplete: guesses may be missing from its board and its settlement")?;
    }
    if game.forgotten {
        say("forgotten: its results have been removed")?;
    }
    for player in &game.disqualified {
        let reason = game.disqualification_reasons.get(player.as_str());
        let name = player.spelled_out();
        say(format!("disqualified: {name}{}", in_brackets(reason)))?;
    }
    for ruling in &game.rulings {
        let whom = ruling
            .player
            .as_ref()
            .map(|it| format!(" {}", it.spelled_out()));
        let by = ruling
            .by
            .as_ref()
            .map(|name| format!(", by {}", plain(name)));
        let at = ruling.at.map(|at| format!(", at {}", timestamp(at)));
        let details = String::from_iter([whom, by, at].into_iter().flatten());
        say(format!("ruling: {}{details}", ruling.action))?;
    }
    Ok(())
}

fn in_brackets(text: Option<&String>) -> String {
    text.map_or_else(String::new, |text| format!(" ({})", plain(text)))
}

/// Prints the commands that can be used on a held game.
pub fn show_choices(game: &Game, held: &Held) -> io::Result<()> {
    let id = &game.settings.id;
    if held.decided {
        return say(format!(
            "to send what it had decided:  worker game settle {id} --force"
        ));
    }
    let onwards = if game.state == State::Open {
        format!("to end it:         worker game close {id}")
    } else if held.code == Held::REVIEW {
        format!("to pay that:       worker game settle {id}")
    } else {
        format!("to pay it anyway:  worker game settle {id} --force")
    };
    say(onwards)?;
    say(format!("to refund instead: worker game cancel {id}"))?;
    say(format!(
        "to drop a player:  worker game disqualify {id} PLAYER"
    ))
}
