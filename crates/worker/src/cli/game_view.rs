//! Prints games and their settlements.

use std::io;
use std::time::Duration;

use anyhow::Result;
use scoring_client::{Client, Game, GameType, ListRequest, Payout, Settlement, State};

use super::flags::CommonFlags;
use super::render::{Listing, Output, or_empty, plain, say, say_json, spaced, table, timestamp};
use super::rulings::{self, show_choices, show_rulings};
use super::sheet::{Cell, Sheet, SheetPage};
use crate::status::would_pay::WouldPay;

const PAYOUTS_SHOWN: usize = 10;

pub fn list(games: &[Game], output: Output) -> io::Result<()> {
    let mut listing = Listing::new(output, GAME_HEADER);
    for game in games {
        listing.add(game, || game_row(game, rulings::in_brief(game)))?;
    }
    listing.flush()?;
    if games.is_empty() {
        eprintln!("no games match");
    }
    Ok(())
}

pub const COLUMNS: &[&str] = &[
    "game", "state", "rules", "type", "pool", "funded", "ends_at", "ended_by", "notes",
];

/// Like [`list`], for a spreadsheet.
pub async fn fill(sheet: Sheet, client: &Client, request: ListRequest) -> Result<()> {
    let cells = |game: &Game| {
        let settings = &game.settings;
        vec![
            Cell::text(&settings.id),
            Cell::trusted(game.state),
            Cell::trusted(settings.rules),
            Cell::trusted(settings.kind),
            Cell::trusted(settings.pool),
            Cell::trusted_or_empty(game.funded),
            Cell::trusted_or_empty(game.closes_at.or(settings.ends_at).map(timestamp)),
            Cell::trusted_or_empty(game.ended_by),
            Cell::text(rulings::in_brief(game)),
        ]
    };
    let fetch = async |page, as_of| {
        let mut request = request.clone();
        (request.page, request.as_of) = (page, as_of);
        let found = client.list_games(&request).await?;
        Ok(SheetPage {
            rows: found.games.iter().map(cells).collect(),
            total: found.total,
            as_of: found.as_of,
        })
    };
    sheet.fill(request.page, fetch).await
}

/// Prints a game, with its settlement if it has one, or with what it would pay if it is held.
pub async fn show(client: &Client, game: &Game, common: &CommonFlags) -> Result<()> {
    let settlement = match game.state {
        State::Settled => client.settlement(&game.settings.id).await?,
        _ => None,
    };
    if common.output.json {
        let mut value = serde_json::to_value(game)?;
        if let Some(settlement) = settlement {
            value["settlement"] = serde_json::to_value(settlement)?;
        }
        if game.held.is_some() {
            match would_pay(client, game, common).await {
                Ok(would_pay) => value["would_pay"] = serde_json::to_value(would_pay)?,
                Err(error) => eprintln!("{}", not_known(&error)),
            }
        }
        return Ok(say_json(&value)?);
    }

    show_game(game)?;
    if let Some(settlement) = settlement {
        if settlement.pool != game.settings.pool {
            say(format!("final pool: {}", settlement.pool))?;
        }
        show_settlement(&settlement)?;
    }
    if let Some(held) = &game.held {
        // The request has succeeded, so a failure to work out the payouts does not fail the
        // command.
        match would_pay(client, game, common).await {
            Ok(would_pay) => show_would_pay(&would_pay)?,
            Err(error) => say(not_known(&error))?,
        }
        show_choices(game, held)?;
    }
    Ok(())
}

async fn would_pay(client: &Client, game: &Game, common: &CommonFlags) -> Result<WouldPay> {
    match game.settings.kind {
        GameType::Blind => WouldPay::from_streams(&common.streams().await?, game).await,
        _ => WouldPay::from_api(client, game).await,
    }
}

fn not_known(error: &anyhow::Error) -> String {
    format!("would pay: not known: {}", plain(&error.to_string()))
}

pub fn show_would_pay(would_pay: &WouldPay) -> io::Result<()> {
    if let Some(void) = would_pay.void {
        return say(format!("would pay: only refunds, as it is void ({void})"));
    }
    let payouts = &would_pay.payouts;
    let rest = match payouts.len().saturating_sub(PAYOUTS_SHOWN) {
        0 => String::new(),
        others => format!(", and {others} more"),
    };
    say(format!("would pay: {}{rest}", top_payouts(payouts)))
}

const GAME_HEADER: &[&str] = &["GAME", "STATE", "RULES", "TYPE", "POOL", "ENDS", "NOTES"];

fn game_row(game: &Game, notes: String) -> Vec<String> {
    let settings = &game.settings;
    vec![
        settings.id.to_string(),
        game.state.to_string(),
        settings.rules.to_string(),
        settings.kind.to_string(),
        settings.pool.to_string(),
        or_empty(game.closes_at.or(settings.ends_at).map(timestamp)),
        notes,
    ]
}

fn show_game(game: &Game) -> io::Result<()> {
    let settings = &game.settings;
    table(GAME_HEADER, &[game_row(game, String::new())])?;
    if let Some(keyboard) = &settings.keyboard {
        say(format!("keyboard: {}", plain(&spaced(keyboard))))?;
    }
    if let Some(size) = settings.code_size {
        say(format!("code size: {size}"))?;
    }
    if let Some(count) = settings.number_values {
        say(format!("values: 0 to {}", count - 1))?;
    }
    if let Some(allowed) = settings.allow_repetition {
        say(format!("repetition: {allowed}"))?;
    }
    if settings.kind != GameType::Classic {
        say(format!("weights: {}", spaced(&settings.weights)))?;
    }
    show_terms(game)?;
    if let Some(commitment) = &game.commitment {
        say(format!("commitment: {}", plain(commitment)))?;
    }
    if settings.review && game.state == State::Open {
        say("review: it will be held when it ends")?;
    }
    show_rulings(game)
}

/// Prints the optional settings that the game has.
fn show_terms(game: &Game) -> io::Result<()> {
    let settings = &game.settings;
    let number = |number: Option<u64>| number.map(|number| number.to_string());
    let in_words = |seconds| humantime::format_duration(Duration::from_secs(seconds)).to_string();
    let metadata = settings.metadata.clone().map(serde_json::Value::Object);
    let lines = [
        ("starts", settings.starts_at.map(timestamp)),
        ("duration", settings.duration.map(in_words)),
        ("min players", number(settings.min_players)),
        ("max attempts", number(settings.max_attempts)),
        ("fee", number(settings.fee)),
        ("min score", settings.min_score.map(|it| it.to_string())),
        ("pool per guess", number(settings.pool_per_guess)),
        ("funded", number(game.funded)),
        (
            "metadata",
            metadata.map(|object| plain(&object.to_string())),
        ),
    ];
    for (name, value) in lines {
        if let Some(value) = value {
            say(format!("{name}: {value}"))?;
        }
    }
    Ok(())
}

/// Prints a settlement without its rulings, which the caller has printed with the game or the
/// board.
pub fn show_settlement(settlement: &Settlement) -> io::Result<()> {
    say(format!("ended by: {}", settlement.ended_by))?;
    let has_more = settlement.more || settlement.payouts.len() > PAYOUTS_SHOWN;
    let rest = if has_more {
        ", and more on the board"
    } else {
        ""
    };
    if settlement.void.is_some() {
        say("paid: only refunds")?;
    } else {
        say(format!("paid: {}{rest}", top_payouts(&settlement.payouts)))?;
    }
    if settlement.unpaid > 0 {
        say(format!("unpaid: {}", settlement.unpaid))?;
    }
    if let Some(count @ 1..) = settlement.transfer_count {
        say(format!(
            "transfers: {count}; `worker transfers {}` lists them",
            settlement.game
        ))?;
    }
    if let Some(reveal) = &settlement.reveal {
        let secret = plain(&spaced(&reveal.secret));
        say(format!("secret: {secret} (nonce {})", reveal.nonce))?;
    }
    Ok(())
}

fn top_payouts(payouts: &[Payout]) -> String {
    if payouts.is_empty() {
        return "nobody".to_owned();
    }
    let top = payouts.iter().take(PAYOUTS_SHOWN);
    let paid: Vec<String> = top
        .map(|payout| format!("{} {}", payout.player.spelled_out(), payout.amount))
        .collect();
    paid.join(", ")
}
