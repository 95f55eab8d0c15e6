//! Power loss under load: some of the streams and the consumer go back, each to its own moment.

use std::collections::BTreeMap;

use fastrand::Rng;
use scoring_worker::local::Series;

use super::load::Load;
use super::rig::{Rig, Shape};
use super::service::{Fate, Service};
use super::{Seed, gather};
use crate::judge::checker;
use crate::support::disk::Moment;
use crate::support::disk::Part::{self, *};
use crate::support::{on_every_server, until};

/// All that can be made again from the guesses and the bucket.
const REPLACEABLE: [Part; 6] = [Results, Sealed, Rejected, Boards, Settlements, Consumer];

const MOMENTS: usize = 5;

/// The moment that each lost part goes back to.
type Loss = BTreeMap<Part, usize>;

/// Loses all of `surely`, and each of `perhaps` half of the time.
fn choose(surely: &[Part], perhaps: &[Part], random: &mut Rng) -> Loss {
    let some = perhaps.iter().filter(|_| random.bool());
    let parts: Vec<Part> = some.chain(surely).copied().collect();
    let with_moment = |part| (part, random.usize(..MOMENTS));
    let loss = parts.into_iter().map(with_moment).collect();
    println!("going back: {loss:?}");
    loss
}

/// The workers must have been cut off.
async fn inflict(loss: &Loss, moments: &[Moment], rig: &mut Rig) {
    rig.cut_power(|store| {
        for (&part, &moment) in loss {
            moments[moment].put_back(part, store);
        }
    })
    .await;
}

#[tokio::test]
async fn the_judge_finds_no_trace_of_lost_outcomes() {
    lose_outcomes_under_load(2, 30).await;
}

/// Each of the `losses` goes back to one of several moments, which are at least `step` guesses apart.
///
/// The judge's load has reused ids. Either guess may win one if its result and its conflict are
/// both lost, or if it is reused before its result is back. So neither happens here.
pub async fn lose_outcomes_under_load(losses: usize, step: u64) {
    let seed = Seed::choose();
    let mut random = Rng::with_seed(seed.0);
    let mut rig = Rig::start(Shape::single(Series::CURRENT)).await;
    let load = Load::start(&rig.ports(), random.fork()).await;
    let in_turn = [&[Results, Sealed][..], &[Rejected]].into_iter().cycle();
    for outcomes in in_turn.take(losses) {
        let mut moments = Vec::new();
        for _ in 0..MOMENTS {
            moments.push(rig.moment().await);
            let position = rig.bus.position().await;
            load.rush_to(position + step);
            let has_gone_on = async || rig.bus.position().await > position + step;
            until("more is played", has_gone_on).await;
        }
        load.pause(true);
        rig.bus.drained().await;
        let before = count_outcomes(&rig).await;

        let loss = choose(outcomes, &[Boards, Settlements, Consumer], &mut random);
        rig.cut_workers_off();
        inflict(&loss, &moments, &mut rig).await;
        assert!(count_outcomes(&rig).await < before, "nothing was lost");
        rig.let_workers_in();
        let are_back = async || count_outcomes(&rig).await >= before;
        until("the outcomes are back", are_back).await;
        load.pause(false);
    }
    let (confirmed, games) = load.finish().await;
    rig.bus.drained().await;
    let evidence = gather(&rig.bus, confirmed, games).await;
    let (guesses, games) = (evidence.confirmed.len(), evidence.games.len());
    println!("{guesses} guesses, {games} games, {losses} power losses");
    assert_eq!(checker::check(&evidence), [""; 0]);
    rig.bus.cli(&["audit"], "").await.exits(0);
}

async fn count_outcomes(rig: &Rig) -> u64 {
    let bus = &rig.bus;
    bus.count("RESULTS").await + bus.count("SEALED").await + bus.count("REJECTED").await
}

#[tokio::test]
async fn no_game_is_held_while_the_guesses_and_the_bucket_are_whole() {
    play_through_a_loss(Series::CURRENT, 0, &[Results]).await;
}

// The servers differ in what they do with a consumer that is ahead of its stream.
on_every_server!(games_pay_rightly_or_are_held_when_guesses_are_lost);

async fn games_pay_rightly_or_are_held_when_guesses_are_lost(series: Series) {
    play_through_a_loss(series, 1, &[Guesses]).await;
}

#[tokio::test]
async fn games_pay_rightly_or_are_held_when_the_bucket_goes_back() {
    play_through_a_loss(Series::CURRENT, 2, &[Bucket]).await;
}

#[tokio::test]
async fn games_pay_rightly_or_are_held_when_both_go_back() {
    play_through_a_loss(Series::CURRENT, 3, &[Guesses, Bucket]).await;
}

/// `scenario` makes one seed give each scenario another loss.
pub async fn play_through_a_loss(series: Series, scenario: u64, surely: &[Part]) {
    let seed = Seed::choose();
    let mut random = Rng::with_seed(seed.0.wrapping_mul(4).wrapping_add(scenario));
    let loss = choose(surely, &REPLACEABLE, &mut random);
    let is_lost = |part| loss.contains_key(&part);
    let mut rig = Rig::start(Shape::single(series)).await;
    let mut service = Service::new(random.fork());
    let mut moments = Vec::new();
    service.round(&rig.bus).await;
    for _ in 0..MOMENTS {
        service.round(&rig.bus).await;
        moments.push(rig.moment().await);
    }
    service.round(&rig.bus).await;

    rig.cut_workers_off();
    let was_open: Vec<bool> = (service.games.iter())
        .map(|game| game.closes.is_empty() && game.solved_at(&service.guesses).is_none())
        .collect();
    service.check_settlements(&rig.bus).await;
    inflict(&loss, &moments, &mut rig).await;
    service.note_loss(&rig.bus).await;
    let kept = service.guesses.len();
    let results = rig.bus.all("RESULTS").await;
    let has_witness = results.iter().any(|result| result.answers() > kept as u64);
    if is_lost(Bucket) && is_lost(Settlements) {
        // A payment that has left no trace in any stream cannot be known of.
        let boards = rig.bus.all("BOARDS").await;
        let has_board = |id: &str| boards.iter().any(|board| board.subject.contains(id));
        service.paid.retain(|id, _| has_board(id));
    }
    // Publishers may well be back before the workers are.
    let newest = service.games.len() - 1;
    let early_guesses = random.usize(..100);
    service.play(&rig.bus, &[newest], early_guesses).await;
    rig.let_workers_in();
    for _ in 0..3 {
        service.round(&rig.bus).await;
    }

    let fates = service.finish(&rig.bus).await;
    for (at, (fate, game)) in fates.iter().zip(&service.games).enumerate() {
        let is_untouched = match was_open.get(at) {
            None => true,
            Some(_) if is_lost(Bucket) => false,
            Some(_) => !is_lost(Guesses) || game.closes[0] <= kept && !was_open[at],
        };
        let is_allowed = match fate {
            Fate::Settled => !(has_witness && was_open.get(at) == Some(&true)),
            Fate::Held(code) => code == "incomplete" && !is_untouched,
            Fate::Forgotten => is_lost(Bucket) && !is_untouched,
        };
        assert!(is_allowed, "{} is {fate:?}", game.id);
    }
    if !is_lost(Guesses) && !is_lost(Bucket) {
        rig.bus.cli(&["audit"], "").await.exits(0);
    }
}
