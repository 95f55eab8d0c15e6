use std::collections::BTreeMap;

use proptest::prelude::*;
use scoring::board::{Board, Earned, Play};
use scoring::payout::{MAX_POOL, by_weights, clips, to_the_best};

type Rows = Vec<(u8, Option<i64>, u64)>;

/// A guess id: who made it, what it earned, where its copies are, and which copy was scored first.
#[derive(Debug, Clone)]
struct Guess {
    player: u8,
    earned: Earned,
    copies: Vec<u64>,
    stored: u64,
}

#[derive(Debug, Clone)]
enum Event {
    Result(u64, Play<u8>),
    Correction(u64, Play<u8>),
}

fn games() -> impl Strategy<Value = Vec<Guess>> {
    let guess = (0..4_u8, 0..4_u16, 1..4_usize, any::<prop::sample::Index>());
    let places = Just((1..=60).collect::<Vec<u64>>()).prop_shuffle();
    (any::<bool>(), prop::collection::vec(guess, 0..20), places).prop_map(
        |(wordle, guesses, mut places)| {
            let guess =
                |(player, quality, copies, first): (u8, u16, usize, prop::sample::Index)| {
                    let earned = if wordle {
                        Earned::Turn {
                            solved: quality == 3,
                        }
                    } else {
                        Earned::Total(quality * 200)
                    };
                    let copies = places.split_off(places.len() - copies);
                    Guess {
                        player,
                        earned,
                        stored: *first.get(&copies),
                        copies,
                    }
                };
            guesses.into_iter().map(guess).collect()
        },
    )
}

/// What workers store: each result once, and a correction from each copy that came before the one
/// it names.
fn events(guesses: &[Guess]) -> Vec<Event> {
    let mut events = Vec::new();
    for (serial, guess) in (1..).zip(guesses) {
        let at = |place| Play {
            player: guess.player,
            place,
            earned: guess.earned,
        };
        events.push(Event::Result(serial, at(guess.stored)));
        let earlier = guess.copies.iter().filter(|&&place| place < guess.stored);
        events.extend(earlier.map(|&place| Event::Correction(guess.stored, at(place))));
    }
    events
}

fn games_with_events_repeated_and_shuffled() -> impl Strategy<Value = (Vec<Guess>, Vec<Event>)> {
    games().prop_flat_map(|guesses| {
        let once = events(&guesses);
        let again = prop::sample::subsequence(once.clone(), 0..=once.len());
        (
            Just(guesses),
            again
                .prop_map(move |again| [once.clone(), again].concat())
                .prop_shuffle(),
        )
    })
}

fn fold(board: &mut Board<u8>, events: &[Event]) -> Rows {
    for event in events.iter().cloned() {
        match event {
            Event::Result(serial, play) => board.record(serial, play),
            Event::Correction(stored, play) => board.correct(stored, play),
        }
    }
    board
        .rows()
        .map(|row| (*row.player, row.score, row.attempts))
        .collect()
}

/// One pass over the guesses in stream order.
fn serial(guesses: &[Guess], end: u64) -> Rows {
    let in_order: BTreeMap<_, _> = guesses
        .iter()
        .map(|guess| (*guess.copies.iter().min().unwrap(), guess))
        .collect();
    let mut players: BTreeMap<u8, (Option<i64>, u64, u64)> = BTreeMap::new();
    for (&place, guess) in in_order.range(..=end) {
        let (score, reached, attempts) = players.entry(guess.player).or_insert((None, place, 0));
        *attempts += 1;
        match guess.earned {
            Earned::Total(total) if Some(i64::from(total)) > *score => {
                (*score, *reached) = (Some(total.into()), place)
            }
            Earned::Turn { solved: true } if score.is_none() => {
                (*score, *reached) = (Some(-(*attempts as i64)), place)
            }
            _ => {}
        }
    }
    let mut rows: Vec<_> = players.into_iter().collect();
    rows.sort_by_key(|&(_, (score, reached, _))| (std::cmp::Reverse(score), reached));
    rows.into_iter()
        .map(|(player, (score, _, attempts))| (player, score, attempts))
        .collect()
}

#[test]
fn memory_follows_players_and_the_turns_that_count() {
    let mut board = Board::new(None);
    for place in 1..=1000 {
        board.record(
            place,
            Play {
                player: place % 2,
                place,
                earned: Earned::Turn { solved: place > 4 },
            },
        );
        board.seen_through(place);
    }
    board.record(
        1000,
        Play {
            player: 0,
            place: 1000,
            earned: Earned::Turn { solved: true },
        },
    );
    assert_eq!(
        board
            .rows()
            .map(|row| (row.score, row.attempts))
            .collect::<Vec<_>>(),
        [(Some(-3), 500); 2]
    );
    assert_eq!((board.players(), board.turns()), (2, 6));
    assert!(
        format!("{board:?}").len() < 1000,
        "it remembers single results"
    );
}

fn total(player: u8, place: u64, total: u16) -> Play<u8> {
    Play {
        player,
        place,
        earned: Earned::Total(total),
    }
}

#[test]
fn the_first_perfect_guess_is_the_earliest_in_the_stream() {
    let mut board = Board::new(None);
    assert_eq!(board.first_perfect(), None);
    board.record(1, total(1, 2, 580));
    assert_eq!(board.first_perfect(), None);
    board.record(2, total(2, 9, 600));
    assert_eq!(board.first_perfect(), Some(9));
    board.record(3, total(3, 5, 600));
    assert_eq!(board.first_perfect(), Some(5));
}

#[test]
fn the_end_can_come_forward_as_far_as_the_last_counted_guess() {
    let mut board = Board::new(None);
    board.record(1, total(1, 5, 300));
    assert!(!board.end_at(4));
    assert!(board.end_at(5));
    board.record(2, total(2, 6, 300));
    assert_eq!(board.players(), 1);
}

#[test]
fn clips_are_a_tenth_of_the_score_rounded_down() {
    assert_eq!([560, 19, 9, 0, -30].map(clips), [56, 1, 0, 0, 0]);
}

#[test]
fn the_largest_pool_is_javascripts_largest_safe_integer() {
    assert_eq!(MAX_POOL, 9_007_199_254_740_991);
}

#[test]
fn worked_payouts() {
    assert_eq!(
        by_weights(1000, &scoring::payout::DEFAULT_WEIGHTS, 9),
        [400, 250, 150, 120, 80]
    );
    assert_eq!(by_weights(1000, &[1], 0), [0; 0]);
    assert_eq!(to_the_best(1000, [None, None]), [0; 0]);
    assert_eq!(to_the_best(2, [Some(0); 3]), [2, 0, 0]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_order_and_repetition_gives_the_serial_board(
        (guesses, events) in games_with_events_repeated_and_shuffled(),
        end in 0..70_u64,
    ) {
        let mut board = Board::new(Some(end));
        let rows = fold(&mut board, &events);
        prop_assert_eq!(&rows, &serial(&guesses, end));
        for (above, row) in rows.iter().enumerate() {
            prop_assert_eq!(board.rows_above(&row.0), Some(above));
        }
    }

    #[test]
    fn an_end_that_is_learned_midway_gives_the_same_board(
        (guesses, events) in games_with_events_repeated_and_shuffled(),
        end in 0..70_u64,
        known_after in 0..6_usize,
    ) {
        let (before, after) = events.split_at(known_after.min(events.len()));
        let mut board = Board::new(None);
        fold(&mut board, before);
        let rows = if board.end_at(end) {
            fold(&mut board, after)
        } else {
            fold(&mut Board::new(Some(end)), &events)
        };
        prop_assert_eq!(rows, serial(&guesses, end));
    }

    #[test]
    fn payouts_add_up_to_the_pool(
        pool in prop_oneof![0..1000_u64, MAX_POOL - 1000..=MAX_POOL],
        weights in prop::collection::vec(prop_oneof![1..100_u64, u64::MAX - 100..], 1..256),
        players in 1..300_usize,
    ) {
        let amounts = by_weights(pool, &weights, players);
        prop_assert_eq!(amounts.len(), players.min(weights.len()));
        prop_assert_eq!(amounts.iter().sum::<u64>(), pool);
        let shares = to_the_best(pool, vec![Some(7); players]);
        prop_assert_eq!(shares.iter().sum::<u64>(), pool);
        prop_assert!(shares[1..].iter().all(|&share| share == pool / players as u64));
    }
}
