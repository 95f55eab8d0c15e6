use std::collections::{BTreeMap, BTreeSet};

use proptest::option;
use proptest::prelude::*;
use proptest::sample::Index;
use scoring::fold::{self, Earned, Fold, Play, Terms, Verdict};
use scoring::payout::{DEFAULT_WEIGHTS, MAX_POOL, by_weights, to_the_best};

const STAKED: u64 = 1000;

/// A player, their score and their attempts.
type Row = (u8, Option<i64>, u64);

/// All that a fold tells.
#[derive(Debug, PartialEq)]
struct Game {
    rows: Vec<Row>,
    /// Each guess's serial, place and verdict, in stream order.
    history: Vec<(u64, u64, Verdict)>,
    quorum: Option<u64>,
    solved_at: Option<u64>,
    players_needed: u64,
    pool: u64,
}

fn read(fold: &Fold<u8>) -> Game {
    let entry = |number| {
        let (play, verdict) = fold.guess(None, number).unwrap();
        (play.serial, play.place, verdict)
    };
    let row = |row: fold::Row<'_, u8>| (*row.player, row.score, row.attempts);
    Game {
        rows: fold.rows_from(0).map(row).collect(),
        history: (0..fold.guesses(None)).map(entry).collect(),
        quorum: fold.quorum().map(|play| play.place),
        solved_at: fold.solved_at(),
        players_needed: fold.players_needed(),
        pool: fold.pool(STAKED),
    }
}

/// The copy at a place is stamped ten times that.
fn play(serial: u64, place: u64, player: u8, earned: Earned) -> Play<u8> {
    Play {
        serial,
        place,
        stamp: Some(10 * place as i64),
        player,
        earned,
    }
}

/// The game by the manual, worked out one whole rule after another and not guess by guess.
fn by_the_manual(terms: &Terms<u8>, guesses: &[Play<u8>]) -> Game {
    let stamp = |play: &Play<u8>| play.stamp.unwrap();
    let is_early = |play: &Play<u8>| terms.starts_at.is_some_and(|start| stamp(play) < start);
    let mut seen = BTreeMap::<u8, u64>::new();
    let mut paid: Vec<&Play<u8>> = guesses.iter().filter(|play| !is_early(play)).collect();
    paid.retain(|play| {
        let attempts = seen.entry(play.player).or_default();
        *attempts += 1;
        *attempts <= terms.max_attempts.unwrap_or(u64::MAX)
    });

    let mut players = BTreeSet::new();
    let mut arrivals = paid.clone();
    arrivals.retain(|play| players.insert(play.player));
    let quorum = arrivals.get(terms.min_players.unwrap_or(1) as usize - 1);
    let time_is_up = quorum.zip(terms.duration).map(|(it, by)| stamp(it) + by);
    let deadline = time_is_up.into_iter().chain(terms.ends_at).min();
    let before_deadline = deadline.map(|time| (time as u64 - 1) / 10);
    let unsolved_end = before_deadline.into_iter().chain(terms.last_place).min();
    let unsolved_end = unsolved_end.unwrap_or(u64::MAX);

    let may_win = |play: &Play<u8>| !terms.disqualified.contains(&play.player);
    let mut winners = paid.iter().filter(|play| may_win(play));
    let solved_at = winners
        .find(|play| play.earned == Earned::Total(600) && terms.ends_when_solved)
        .zip(quorum)
        .map(|(solution, quorum)| solution.place.max(quorum.place))
        .filter(|&place| place <= unsolved_end);
    let end = solved_at.unwrap_or(unsolved_end);

    let counts = |play: &&Play<u8>| may_win(play) && play.place <= end;
    let rows = ranked(paid.iter().copied().filter(counts));
    let verdict = |play: &Play<u8>| match () {
        () if play.place > end => Verdict::Late,
        () if is_early(play) => Verdict::Early,
        () if !paid.contains(&play) => Verdict::NoAttemptsLeft,
        () if !may_win(play) => Verdict::Disqualified,
        () => Verdict::Counted,
    };
    let in_time = |plays: &[&Play<u8>]| plays.iter().filter(|it| it.place <= end).count() as u64;
    let entry = |play: &Play<u8>| (play.serial, play.place, verdict(play));
    let min_players = terms.min_players.unwrap_or(0);
    Game {
        rows,
        history: guesses.iter().map(entry).collect(),
        quorum: quorum.map(|play| play.place).filter(|&place| place <= end),
        solved_at,
        players_needed: min_players.saturating_sub(in_time(&arrivals)),
        pool: (STAKED + in_time(&paid) * terms.pool_per_guess).min(MAX_POOL),
    }
}

/// The board that these guesses make, which all count and are in stream order.
fn ranked<'a>(plays: impl Iterator<Item = &'a Play<u8>>) -> Vec<Row> {
    // Each player's score, the place where they reached it, and their attempts.
    let mut players = BTreeMap::<u8, (Option<i64>, u64, u64)>::new();
    for play in plays {
        let (score, reached, attempts) =
            players.entry(play.player).or_insert((None, play.place, 0));
        *attempts += 1;
        let earned = match play.earned {
            Earned::Total(total) => Some(total.into()),
            Earned::Turn { solved } => solved.then_some(-(*attempts as i64)),
        };
        if earned > *score {
            (*score, *reached) = (earned, play.place);
        }
    }
    let mut rows = Vec::from_iter(players);
    rows.sort_by_key(|&(_, (score, reached, _))| (std::cmp::Reverse(score), reached));
    let row = |(player, (score, _, attempts))| (player, score, attempts);
    rows.into_iter().map(row).collect()
}

prop_compose! {
    fn any_terms()(
        starts_at in option::of(1..200_i64),
        ends_at in option::of(100..700_i64),
        duration in option::of(1..400_i64),
        last_place in option::of(0..70_u64),
        ends_when_solved in any::<bool>(),
        max_attempts in option::of(1..4_u64),
        min_players in option::of(1..6_u64),
        pool_per_guess in prop_oneof![Just(0), 1..100_u64, Just(MAX_POOL / 5)],
        disqualified in prop::collection::btree_set(0..5_u8, 0..3),
    ) -> Terms<u8> {
        let mut terms = Terms::default();
        terms.starts_at = starts_at;
        terms.ends_at = ends_at;
        terms.duration = duration;
        terms.last_place = last_place;
        terms.ends_when_solved = ends_when_solved;
        terms.max_attempts = max_attempts;
        terms.min_players = min_players;
        terms.pool_per_guess = pool_per_guess;
        terms.disqualified = disqualified;
        terms
    }
}

/// What workers store: a result, or a correction from an earlier copy.
#[derive(Debug, Clone)]
struct Stored {
    play: Play<u8>,
    is_correction: bool,
}

prop_compose! {
    /// Up to twenty guesses, each with up to three copies, of which any may be scored first.
    fn any_store()(
        is_wordle in any::<bool>(),
        guesses in prop::collection::vec((0..5_u8, 0..7_u16, 1..4_usize, any::<Index>()), 0..20),
        mut places in Just(Vec::from_iter(1..=60_u64)).prop_shuffle(),
    ) -> Vec<Stored> {
        let mut store = Vec::new();
        for (serial, (player, quality, copies, first)) in (1..).zip(guesses) {
            let earned = match is_wordle {
                true => Earned::Turn { solved: quality > 4 },
                false => Earned::Total(quality * 100),
            };
            let copies = places.split_off(places.len() - copies);
            let scored = *first.get(&copies);
            store.extend(copies.into_iter().filter(|&place| place <= scored).map(|place| Stored {
                play: play(serial, place, player, earned),
                is_correction: place < scored,
            }));
        }
        store
    }
}

/// Each of a store's messages once or more, in any order.
fn any_reading() -> impl Strategy<Value = Vec<Stored>> {
    (any_store(), any::<Index>()).prop_flat_map(|(store, repeats)| {
        let repeated = &store[..repeats.index(store.len() + 1)];
        Just([&store, repeated].concat()).prop_shuffle()
    })
}

/// The earliest copy of each guess, in stream order.
fn in_stream_order(reading: &[Stored]) -> Vec<Play<u8>> {
    let mut plays: Vec<_> = reading.iter().map(|stored| stored.play.clone()).collect();
    plays.sort_by_key(|play| play.place);
    let mut serials = BTreeSet::new();
    plays.retain(|play| serials.insert(play.serial));
    plays
}

fn feed(fold: &mut Fold<u8>, reading: &[Stored], batch: usize) {
    for batch in reading.chunks(batch) {
        let plays = |is_correction| {
            let of_kind = batch.iter().filter(|it| it.is_correction == is_correction);
            of_kind.map(|it| it.play.clone()).collect::<Vec<_>>()
        };
        fold.add(plays(false));
        fold.add_earlier_copies(plays(true));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..super::seeded() })]

    #[test]
    fn any_order_and_repetition_give_the_manuals_game(
        terms in any_terms(), reading in any_reading(), batch in 1..8_usize,
    ) {
        let mut fold = Fold::new(terms.clone());
        feed(&mut fold, &reading, batch);
        prop_assert_eq!(read(&fold), by_the_manual(&terms, &in_stream_order(&reading)));
    }

    #[test]
    fn terms_may_change_at_any_point(
        before in any_terms(), terms in any_terms(), reading in any_reading(), at in any::<Index>(),
    ) {
        let (first, rest) = reading.split_at(at.index(reading.len() + 1));
        let mut fold = Fold::new(before);
        feed(&mut fold, first, 3);
        fold.set_terms(terms.clone());
        feed(&mut fold, rest, 3);
        prop_assert_eq!(read(&fold), by_the_manual(&terms, &in_stream_order(&reading)));
    }

    #[test]
    fn the_amounts_add_up_to_the_final_pool(terms in any_terms(), reading in any_reading()) {
        let mut fold = Fold::new(terms);
        feed(&mut fold, &reading, 5);
        let Game { rows, pool, .. } = read(&fold);
        let by_weight: u64 = by_weights(pool, &DEFAULT_WEIGHTS, rows.len()).iter().sum();
        prop_assert_eq!(by_weight, if rows.is_empty() { 0 } else { pool });
        let has_winner = rows.first().is_some_and(|row| row.1.is_some());
        let shared: u64 = to_the_best(pool, rows.iter().map(|row| row.1)).iter().sum();
        prop_assert_eq!(shared, if has_winner { pool } else { 0 });
    }

    #[test]
    fn a_players_guesses_and_row_are_found_as_the_whole_game_has_them(
        terms in any_terms(), reading in any_reading(), player in 0..6_u8,
    ) {
        let mut fold = Fold::new(terms);
        feed(&mut fold, &reading, 5);
        let all = |player| (0..).map_while(|number| fold.guess(player, number)).collect::<Vec<_>>();
        let mut theirs = all(None);
        theirs.retain(|(play, _)| *play.player == player);
        prop_assert_eq!(fold.guesses(Some(&player)), theirs.len());
        prop_assert_eq!(all(Some(&player)), theirs);

        let row = fold.rows_from(0).position(|row| *row.player == player);
        prop_assert_eq!(fold.rows_above(&player), row);
        for Stored { play, .. } in &reading {
            let in_history = all(None).into_iter().find(|(it, _)| it.serial == play.serial);
            prop_assert_eq!(fold.find(play.serial, play.place), in_history);
        }
    }
}

/// Each turn is a player and a total, at the places from 1.
fn played(change: impl FnOnce(&mut Terms<u8>), turns: &[(u8, u16)]) -> Game {
    let mut terms = Terms::default();
    terms.ends_when_solved = true;
    change(&mut terms);
    let mut fold = Fold::new(terms);
    let at = |(place, &(player, total))| play(place, place, player, Earned::Total(total));
    fold.add((1..).zip(turns).map(at));
    read(&fold)
}

#[test]
fn a_perfect_guess_waits_for_the_quorum() {
    let turns = [(1, 600), (2, 300), (1, 200), (3, 100), (4, 600)];
    let game = played(|terms| terms.min_players = Some(3), &turns);
    assert_eq!((game.quorum, game.solved_at), (Some(4), Some(4)));
    let rows = [(1, Some(600), 2), (2, Some(300), 1), (3, Some(100), 1)];
    assert_eq!(game.rows, rows);

    let short = played(|terms| terms.min_players = Some(5), &turns);
    assert_eq!((short.solved_at, short.players_needed), (None, 1));
}

#[test]
fn a_guess_past_the_limit_neither_scores_nor_ends_the_game_nor_feeds_the_pool() {
    let limit = |terms: &mut Terms<u8>| (terms.max_attempts, terms.pool_per_guess) = (Some(1), 5);
    let game = played(limit, &[(1, 300), (1, 600), (2, 100)]);
    assert_eq!(game.rows, [(1, Some(300), 1), (2, Some(100), 1)]);
    assert_eq!((game.solved_at, game.pool), (None, STAKED + 10));
}

#[test]
fn the_clock_starts_with_the_quorum_and_a_guess_stamped_at_its_end_is_late() {
    let timed = |terms: &mut Terms<u8>| (terms.min_players, terms.duration) = (Some(2), Some(20));
    let game = played(timed, &[(1, 1), (1, 2), (2, 3), (1, 4), (1, 5)]);
    assert_eq!(game.rows, [(1, Some(4), 3), (2, Some(3), 1)]);
    assert_eq!(game.history[4].2, Verdict::Late);
}

#[test]
fn a_disqualified_player_feeds_the_pool_and_the_quorum_and_nothing_else() {
    let barred = |terms: &mut Terms<u8>| {
        (terms.min_players, terms.pool_per_guess) = (Some(2), 5);
        terms.disqualified.insert(1);
    };
    let game = played(barred, &[(1, 600), (2, 100)]);
    assert_eq!(game.rows, [(2, Some(100), 1)]);
    assert_eq!((game.solved_at, game.players_needed), (None, 0));
    assert_eq!(game.pool, STAKED + 10);
}
