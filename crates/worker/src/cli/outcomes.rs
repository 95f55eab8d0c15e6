//! How outcomes are printed.

use anyhow::Result;
use scoring_client::{Outcome, Score};

use super::exit::Exit;
use super::render::{Listing, or_dash, or_empty, spaced};

pub fn report(listing: &mut Listing, outcome: &Outcome, source: Option<&str>) -> Result<Exit> {
    #[derive(serde::Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        outcome: &'a Outcome,
        #[serde(skip_serializing_if = "Option::is_none")]
        source: Option<&'a str>,
    }
    let rejected = matches!(outcome, Outcome::Rejected(_));
    listing.add(
        &Line {
            outcome,
            source: source.filter(|_| rejected),
        },
        || outcome_row(outcome, source),
    )?;
    Ok(if rejected { Exit::No } else { Exit::Done })
}

pub const OUTCOME_HEADER: &[&str] = &["ID", "GAME", "PLAYER", "OUTCOME", "DETAIL"];

/// `source` says where the message came from, which is the only way to find one that has no id.
pub fn outcome_row(outcome: &Outcome, source: Option<&str>) -> Vec<String> {
    match outcome {
        Outcome::Scored(result) => {
            let (summary, detail) = score(&result.score);
            vec![
                result.id.to_string(),
                or_empty(result.game.as_ref()),
                or_empty(result.player.as_ref()),
                summary,
                detail,
            ]
        }
        Outcome::Rejected(rejection) => {
            let message = source.map_or(rejection.message.clone(), |source| {
                format!("{source}: {}", rejection.message)
            });
            let (id, game) = (
                or_dash(rejection.id.as_ref()),
                or_empty(rejection.game.as_ref()),
            );
            vec![id, game, String::new(), rejection.code.to_string(), message]
        }
        Outcome::Sealed(sealed) => [
            sealed.id.as_str(),
            "",
            "",
            "sealed",
            "the score opens when the game settles",
        ]
        .map(str::to_owned)
        .into(),
        _ => vec![String::new(); OUTCOME_HEADER.len()],
    }
}

/// A score in brief, and position by position.
pub fn score(score: &Score) -> (String, String) {
    match score {
        Score::Codemojex {
            total,
            max,
            percentage,
            solved,
            positions,
            ..
        } => (
            format!(
                "{total}/{max} {percentage}%{}",
                if *solved { " solved" } else { "" }
            ),
            spaced(
                positions
                    .iter()
                    .map(|position| format!("{}={}", position.symbol, position.mark.points)),
            ),
        ),
        Score::DistanceWordle {
            guess,
            feedback,
            solved,
            ..
        } => (
            if *solved { "solved" } else { "unsolved" }.to_owned(),
            format!("guess {}, feedback {}", spaced(guess), spaced(feedback)),
        ),
        _ => Default::default(),
    }
}
