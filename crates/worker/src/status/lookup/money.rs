//! The money that settled games still owe, and that held games keep back.

use anyhow::Result;
use scoring_client::{GameId, Stream};
use scoring_referee::{Game, Totals};
use scoring_service::broker::fault::BrokerFault;
use scoring_service::telemetry::vitals;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::games;

/// Each game may have to be loaded, so no more than this many go into a sum.
const MAX_GAMES: usize = 200;

#[derive(Deserialize)]
pub struct MoneyQuery {}

#[derive(Serialize)]
pub struct MoneyResponse {
    /// `None` if there is no consumer through which games are paid.
    owed: Option<OwedMoney>,
    held: HeldMoney,
}

#[derive(Serialize)]
struct OwedMoney {
    games: u64,
    /// How many games the sums cover, starting at the oldest unacknowledged settlement. The broker
    /// does not say which later ones are acknowledged, so the sums may include paid games.
    summed: usize,
    is_cut_short: bool,
    #[serde(flatten)]
    sums: Sums,
}

#[derive(Serialize)]
struct HeldMoney {
    games: usize,
    summed: usize,
    pools: String,
}

/// The amounts are strings of digits, as they may be more than a JSON number holds.
#[derive(Serialize)]
pub struct Sums {
    count: u64,
    prizes: String,
    clips: String,
    refunds: String,
}

impl Sums {
    pub fn of(totals: &[Totals]) -> Self {
        let sum = |part: fn(&Totals) -> u128| totals.iter().map(part).sum::<u128>().to_string();
        Self {
            count: totals.iter().map(|it| it.count).sum(),
            prizes: sum(|it| it.prizes),
            clips: sum(|it| it.clips),
            refunds: sum(|it| it.refunds),
        }
    }
}

pub async fn show(context: &Context, _: MoneyQuery) -> Result<MoneyResponse> {
    Ok(MoneyResponse {
        owed: owed(context).await?,
        held: held(context).await?,
    })
}

async fn owed(context: &Context) -> Result<Option<OwedMoney>, BrokerFault> {
    let Some(payer) = vitals::payer(&context.js).await? else {
        return Ok(None);
    };
    let mut unpaid: Vec<GameId> = Vec::new();
    let mut after = payer.done_through();
    while payer.backlog() > 0
        && unpaid.len() <= MAX_GAMES
        && let Some(stored) = context.js.next(Stream::Settlements, ">", after).await?
    {
        after = stored.sequence;
        unpaid.extend(
            stored
                .subject
                .rsplit('.')
                .next()
                .and_then(|id| id.parse().ok()),
        );
    }
    let totals = read_each(context, &unpaid, Game::totals).await?;
    Ok(Some(OwedMoney {
        games: payer.backlog(),
        summed: totals.len(),
        is_cut_short: totals.len() < unpaid.len(),
        sums: Sums::of(&totals),
    }))
}

async fn held(context: &Context) -> Result<HeldMoney, BrokerFault> {
    let ids = games::held(context).await?;
    let pools = read_each(context, &ids, |game| Some(u128::from(game.pool()))).await?;
    Ok(HeldMoney {
        games: ids.len(),
        summed: pools.len(),
        pools: pools.iter().sum::<u128>().to_string(),
    })
}

/// Reads the first [`MAX_GAMES`] games. It skips an unreadable one, which the status warns of.
async fn read_each<T>(
    context: &Context,
    ids: &[GameId],
    read: fn(&Game) -> Option<T>,
) -> Result<Vec<T>, BrokerFault> {
    let mut values = Vec::new();
    for id in ids.iter().take(MAX_GAMES) {
        match context.find_game(id, read).await {
            Err(fault) if fault.is_about_one_record() => {}
            found => values.extend(found?.flatten()),
        }
    }
    Ok(values)
}
