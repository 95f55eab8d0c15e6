use proptest::prelude::*;
use scoring::codemojex::{Code, Secret, Status, code, distance, scale, score};
use scoring::{CodeError, Symbol};

fn symbols(text: &str) -> Vec<Symbol> {
    Symbol::split(text)
        .map(|symbol| Symbol::new(symbol).unwrap())
        .collect()
}

fn secrets() -> impl Strategy<Value = Secret> {
    Just(symbols("ABCDEFGH"))
        .prop_shuffle()
        .prop_map(|all| Secret::new(all[..6].to_vec()).unwrap())
}

fn guesses() -> impl Strategy<Value = Code> {
    prop::array::uniform6(prop::sample::select(symbols("ABCDEFGH")))
}

#[test]
fn worked_examples() {
    let secret = Secret::new(symbols("ABCDEF")).unwrap();
    for (guess, total, percentage) in [
        ("ABCDEF", 600, 100),
        ("BACDEF", 560, 93),
        ("ACBDFE", 520, 87),
        ("FBCDEA", 400, 67),
        ("XBCDEF", 500, 83),
        ("AAAAAA", 300, 50),
        ("CCCCCC", 420, 70),
        ("XXXXXX", 0, 0),
    ] {
        let score = score(&secret, &code(symbols(guess)).unwrap());
        assert_eq!(
            (score.total, score.percentage),
            (total, percentage),
            "{guess}"
        );
    }
}

#[test]
fn the_scale_names_every_distance() {
    use Status::*;
    assert_eq!(
        scale().map(|mark| mark.status),
        [Exact, Adjacent, Near, Near, Far, Max, Miss]
    );
}

#[test]
fn a_secret_is_six_distinct_symbols_and_prints_none() {
    assert_eq!(
        Secret::new(symbols("ABCDEB")),
        Err(CodeError::Repeat {
            first: 2,
            second: 6
        })
    );
    assert_eq!(
        Secret::new(symbols("ABCDE")).unwrap_err().to_string(),
        "has 5 symbols, expected 6"
    );
    assert_eq!(
        format!("{:?}", Secret::new(symbols("ABCDEF")).unwrap()),
        "Secret(..)"
    );
}

#[test]
fn only_the_secret_scores_600() {
    let alphabet = symbols("ABCDEFX");
    let secret = Secret::new(alphabet[..6].to_vec()).unwrap();
    let every_guess = (0..7_usize.pow(6))
        .map(|n| std::array::from_fn(|at| alphabet[n / 7_usize.pow(at as u32) % 7].clone()));
    let perfect: Vec<Code> = every_guess
        .filter(|guess| score(&secret, guess).solved())
        .collect();
    assert_eq!(perfect, [secret.expose().clone()]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_score_follows_the_table_in_the_rules(secret in secrets(), guess in guesses()) {
        const POINTS_BY_DISTANCE: [u8; 6] = [100, 80, 60, 40, 20, 0];
        let score = score(&secret, &guess);
        let mut total = 0;
        for (at, mark) in score.positions.iter().enumerate() {
            let home = secret.expose().iter().position(|symbol| *symbol == guess[at]);
            let distance = home.map(|home| home.abs_diff(at));
            let points = distance.map_or(0, |distance| POINTS_BY_DISTANCE[distance]);
            prop_assert_eq!((mark.distance.map(usize::from), mark.points), (distance, points));
            total += u16::from(points);
        }
        prop_assert_eq!(score.total, total);
        prop_assert_eq!(f64::from(score.percentage), (f64::from(total) / 6.0).round());
    }

    #[test]
    fn distance_is_symmetric(secret in secrets(), a in 0..6_u8, b in 0..6_u8) {
        let symbol = |at: u8| &secret.expose()[usize::from(at)];
        prop_assert_eq!(distance(&secret, symbol(a), b), distance(&secret, symbol(b), a));
    }

    #[test]
    fn swapping_secret_and_guess_keeps_the_total(a in secrets(), b in secrets()) {
        prop_assert_eq!(score(&a, b.expose()).total, score(&b, a.expose()).total);
    }

    #[test]
    fn a_total_of_600_means_the_secret(secret in secrets(), at in 0..6_usize, other in guesses()) {
        let mut guess = secret.expose().clone();
        guess[at] = other[at].clone();
        prop_assert_eq!(score(&secret, &guess).total == 600, &guess == secret.expose());
    }
}
