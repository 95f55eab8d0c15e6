//! Games that are large enough for their indices and limits to matter.

use scoring_referee::Event;
use serde_json::json;

use crate::log::{Log, brief, read};

#[test]
fn a_large_board_is_in_order_from_any_row_and_as_of_any_moment() {
    const PLAYERS: usize = 3000;
    let codes = [
        ("UVWXYZ", 0),
        ("AVWXYZ", 100),
        ("ABCXYZ", 300),
        ("BACDEF", 560),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut log = Log::with_game(json!({}));
    // Each player's best score, and the guess that reached it.
    let mut bests = vec![None; PLAYERS];
    let mut moments = Vec::new();
    for guess in 1..=4 * PLAYERS {
        let (player, (code, score)) = (random.usize(..PLAYERS), codes[random.usize(..4)]);
        log.guess(&format!("g{guess}"), &format!("p{player}"), code);
        if bests[player].is_none_or(|(best, _)| score > best) {
            bests[player] = Some((score, guess));
        }
        if guess % PLAYERS == 0 {
            let ranked = bests.iter().enumerate();
            let mut ranked =
                Vec::from_iter(ranked.filter_map(|(player, best)| Some(((*best)?, player))));
            ranked.sort_by_key(|&((score, guess), _)| (-score, guess));
            let row = |(rank, ((score, _), player))| format!("{rank} p{player} {score}");
            let rows = Vec::from_iter((1..).zip(ranked).map(row));
            moments.push((read(log.game(), "board", json!({}))["as_of"].clone(), rows));
        }
    }

    let board = |request| read(log.game(), "board", request);
    let shown = |page: &serde_json::Value| brief(&page["rows"], &["rank", "player", "score"]);
    for (as_of, rows) in &moments {
        for (number, expected) in rows.chunks(211).enumerate() {
            let page = board(json!({"as_of": as_of, "offset": number * 211, "limit": 211}));
            assert_eq!(shown(&page), expected.join(", "));
            assert_eq!(page["players"], rows.len());
        }
    }
    for row in moments.last().unwrap().1.iter().step_by(7) {
        let around = json!({"around": row.split(' ').nth(1), "limit": 1});
        assert_eq!(&shown(&board(around)), row);
    }
}

#[test]
fn a_flood_of_bad_guesses_stops_growing_a_game_and_shuts_nobody_out() {
    let mut log = Log::with_game(json!({}));
    for _ in 0..=100_000 {
        assert_eq!(log.guess("bad", "eve", "A"), "invalid_guess");
    }
    assert_eq!(log.game().all_rejections().count(), 100_000);
    let last = &log.decisions.last().unwrap().events[..];
    assert!(matches!(last, [Event::Rejected(_)]));
    assert_eq!(log.guess("good", "ada", "BACDEF"), "ok");
}
