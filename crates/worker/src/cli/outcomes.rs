//! How outcomes are printed.

use anyhow::Result;
use scoring_client::{Outcome, Player, Score};

use super::exit::Exit;
use super::render::{Listing, or_dash, or_empty, spaced};

pub const OUTCOME_HEADER: &[&str] = &["ID", "GAME", "PLAYER", "OUTCOME", "DETAIL"];

/// An outcome as `--json` prints it.
#[derive(serde::Serialize)]
struct OutcomeLine<'a> {
    #[serde(flatten)]
    outcome: &'a Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
}

/// Adds an outcome to a listing, and returns the exit code that it calls for.
pub fn report(listing: &mut Listing, outcome: &Outcome, source: Option<&str>) -> Result<Exit> {
    let is_rejected = matches!(outcome, Outcome::Rejected(_));
    let source = if is_rejected { source } else { None };
    listing.add(&OutcomeLine { outcome, source }, || {
        outcome_row(outcome, source)
    })?;
    Ok(if is_rejected { Exit::No } else { Exit::Done })
}

/// `source` says where the message came from, which is the only way to find one that has no id.
pub fn outcome_row(outcome: &Outcome, source: Option<&str>) -> Vec<String> {
    match outcome {
        Outcome::Scored(result) => {
            let cells = ScoreCells::of(&result.score);
            vec![
                result.id.to_string(),
                or_empty(result.game.as_ref()),
                or_empty(result.player.as_ref().map(Player::spelled_out)),
                cells.summary,
                cells.detail,
            ]
        }
        Outcome::Rejected(rejection) => {
            let message = match source {
                Some(source) => format!("{source}: {}", rejection.message),
                None => rejection.message.clone(),
            };
            vec![
                or_dash(rejection.id.as_ref()),
                or_empty(rejection.game.as_ref()),
                String::new(),
                rejection.code.to_string(),
                message,
            ]
        }
        Outcome::Sealed(sealed) => vec![
            sealed.id.to_string(),
            String::new(),
            String::new(),
            "sealed".to_owned(),
            "the score opens when the game settles".to_owned(),
        ],
        _ => vec![String::new(); OUTCOME_HEADER.len()],
    }
}

/// A score in brief, and position by position.
#[derive(Default)]
pub struct ScoreCells {
    pub summary: String,
    pub detail: String,
}

impl ScoreCells {
    pub fn of(score: &Score) -> Self {
        match score {
            Score::Codemojex {
                total,
                max,
                percentage,
                solved,
                positions,
                ..
            } => {
                let remark = if *solved { " solved" } else { "" };
                let points = positions
                    .iter()
                    .map(|position| format!("{}={}", position.symbol, position.mark.points));
                Self {
                    summary: format!("{total}/{max} {percentage}%{remark}"),
                    detail: spaced(points),
                }
            }
            Score::DistanceWordle {
                guess,
                feedback,
                solved,
                ..
            } => Self {
                summary: if *solved { "solved" } else { "unsolved" }.to_owned(),
                detail: format!("guess {}, feedback {}", spaced(guess), spaced(feedback)),
            },
            _ => Self::default(),
        }
    }
}
