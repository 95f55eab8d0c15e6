//! Power loss under load: some of the streams and the consumer go back, each to its own moment.

use std::collections::BTreeMap;

use fastrand::Rng;
use scoring_testbed::Series;

use super::load::Load;
use super::replay::Game;
use super::rig::{Rig, Shape};
use super::service::{Fate, Service};
use super::{Seed, gather};
use crate::judge::checker;
use crate::power_loss::marked;
use crate::support::disk::Moment;
use crate::support::disk::Part::{self, *};
use crate::support::{Bus, on_every_server, until};

/// All that can be made again from the log.
const REPLACEABLE: [Part; 6] = [Journal, Books, Results, Rejected, Settlements, Consumer];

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
async fn the_judge_finds_no_trace_of_any_loss_but_the_logs() {
    lose_all_but_the_log_under_load(2, 30).await;
}

/// Each of the `losses` goes back to one of several moments, which are at least `step` guesses apart.
/// Every other one takes all that can be made again.
pub async fn lose_all_but_the_log_under_load(losses: usize, step: u64) {
    let seed = Seed::choose();
    let mut random = Rng::with_seed(seed.0);
    let mut rig = Rig::start(Shape::single(Series::CURRENT)).await;
    let load = Load::start(&rig.ports(), random.fork()).await;
    let in_turn = [&REPLACEABLE[..], &[Results]].into_iter().cycle();
    for surely in in_turn.take(losses) {
        let mut moments = Vec::new();
        for _ in 0..MOMENTS {
            moments.push(rig.moment().await);
            let position = rig.bus.position().await;
            load.rush_to(position + step);
            let has_gone_on = async || rig.bus.position().await > position + step;
            until("more is played", has_gone_on).await;
        }
        rig.bus.drained().await;
        let before = rig.bus.count("RESULTS").await;

        let loss = choose(surely, &REPLACEABLE, &mut random);
        rig.cut_workers_off();
        inflict(&loss, &moments, &mut rig).await;
        assert!(rig.bus.count("RESULTS").await < before, "nothing was lost");
        rig.let_workers_in();
        load.dealer_goes_on().await;
        marked(&rig.bus).await;
    }
    let (confirmed, games) = load.finish().await;
    rig.bus.drained().await;
    let evidence = gather(&rig.bus, confirmed, games).await;
    let (guesses, games) = (evidence.confirmed.len(), evidence.games.len());
    println!("{guesses} guesses, {games} games, {losses} power losses");
    assert_eq!(checker::check(&evidence), [""; 0]);
    rig.bus.cli(&["audit"], "").await.exits(0);
}

// The servers differ in what they do with a consumer that is ahead of its stream.
on_every_server!(games_pay_rightly_or_are_held_when_guesses_are_lost);

async fn games_pay_rightly_or_are_held_when_guesses_are_lost(series: Series) {
    play_through_a_loss(series, 1, &[Guesses]).await;
}

#[tokio::test]
async fn games_pay_rightly_or_are_held_when_the_journal_goes_back_too() {
    for scenario in [2, 3] {
        play_through_a_loss(Series::CURRENT, scenario, &[Guesses, Journal]).await;
    }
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
    let is_open = |game: &Game| game.end(&service.guesses).is_none();
    let was_open = Vec::from_iter(service.games.iter().map(is_open));
    service.check_settlements(&rig.bus).await;
    inflict(&loss, &moments, &mut rig).await;
    service.note_loss(&rig.bus).await;
    let has_witness = shows_loss(&rig.bus).await;
    if is_lost(Guesses) && !has_witness {
        // A payment that has left no trace in any stream cannot be known of.
        service.paid.clear();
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
        let was_open = was_open.get(at);
        // What the journal has settled stays settled.
        let may_suffer = is_lost(Guesses) && was_open.is_some_and(|&it| it || is_lost(Journal));
        let is_allowed = match fate {
            Fate::Settled => !(has_witness && was_open == Some(&true)),
            Fate::Held(code) => code == "incomplete" && may_suffer,
            Fate::Forgotten => is_lost(Journal) && may_suffer,
        };
        assert!(is_allowed, "{} is {fate:?}", game.id);
    }
    if !is_lost(Guesses) {
        marked(&rig.bus).await;
        rig.bus.cli(&["audit"], "").await.exits(0);
    }
}

/// Whether any batch or output names a message that the log lacks.
async fn shows_loss(bus: &Bus) -> bool {
    let position = bus.position().await;
    let mut all = Vec::new();
    for stream in ["JOURNAL", "RESULTS", "REJECTED", "SETTLEMENTS"] {
        all.extend(bus.all(stream).await);
    }
    all.iter().any(|stored| stored.answers() > position)
}
