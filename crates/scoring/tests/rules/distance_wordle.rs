use proptest::prelude::*;
use scoring::CodeError;
use scoring::distance_wordle::{PlayError, Position, Rules, solved};

#[test]
fn worked_examples() {
    let feedback = |secret: &[u64], guess: &[u64]| {
        Rules::new(secret.to_vec(), 6, true)
            .unwrap()
            .feedback(guess)
            .unwrap()
    };
    assert_eq!(feedback(&[1, 3, 5, 4], &[1, 4, 3, 0]), [0, 2, 1, 4]);
    assert_eq!(
        feedback(&[1, 0, 0, 1, 0], &[2, 2, 2, 2, 1]),
        [5, 5, 5, 5, 4]
    );
    assert_eq!(feedback(&[0, 0, 0, 1], &[1, 2, 1, 2]), [3, 4, 4, 4]);
}

#[test]
fn rules_refuse_what_cannot_be_played() {
    assert_eq!(
        Rules::new(vec![], 6, true),
        Err(CodeError::Size { found: 0 })
    );
    assert_eq!(
        Rules::new(vec![0; 257], 6, true),
        Err(CodeError::Size { found: 257 })
    );
    assert_eq!(
        Rules::new(vec![0, 6], 6, true),
        Err(CodeError::Range {
            position: 2,
            number_values: 6
        })
    );
    assert_eq!(
        Rules::new(vec![1, 1], 6, false),
        Err(CodeError::Repeat {
            first: 1,
            second: 2
        })
    );
    assert_eq!(
        Rules::new(vec![0, 1, 0], 2, false),
        Err(CodeError::TooFewValues {
            code_size: 3,
            number_values: 2
        })
    );
}

#[test]
fn a_position_counts_turns_up_to_the_solving_one() {
    let mut position = Position::new(Rules::new(vec![7, 8], 9, false).unwrap());
    assert_eq!(
        (
            position.last_guess(),
            position.last_feedback(),
            position.is_finished()
        ),
        (None, None, false)
    );
    position.play(vec![8, 7]).unwrap();
    assert!(matches!(
        position.play(vec![1, 1]),
        Err(PlayError::Guess(CodeError::Repeat { .. }))
    ));
    position.play(vec![7, 8]).unwrap();
    assert_eq!(position.play(vec![1, 2]), Err(PlayError::Finished));
    assert_eq!(position.guesses(), [[8, 7], [7, 8]]);
    assert_eq!(position.feedback(), [[1, 1], [0, 0]]);
    assert_eq!(
        (position.last_guess(), position.score()),
        (Some(&[7, 8][..]), -2)
    );
}

#[test]
fn a_code_without_repeats_may_use_every_value() {
    assert_eq!(Rules::check_settings(3, 3, false), Ok(()));
}

#[test]
fn rules_give_back_their_settings() {
    for allow_repetition in [false, true] {
        let rules = Rules::new(vec![7, 8], 9, allow_repetition).unwrap();
        assert_eq!((rules.code_size(), rules.number_values()), (2, 9));
        assert_eq!(rules.allow_repetition(), allow_repetition);
        assert_eq!(rules.expose_secret(), [7, 8]);
    }
}

#[test]
fn a_position_prints_its_settings_and_neither_secret_nor_guesses() {
    let mut position = Position::new(Rules::new(vec![7, 8], 9, false).unwrap());
    position.play(vec![7, 8]).unwrap();
    let rules = "Rules { code_size: 2, number_values: 9, allow_repetition: false, .. }";
    assert_eq!(
        format!("{position:?}"),
        format!("Position {{ rules: {rules}, turns: 1 }}")
    );
}

/// Whether the guess's positions from `at` on can each be given a secret position of their own.
fn assignable(secret: &[u64], guess: &[u64], feedback: &[u16], at: usize, taken: u32) -> bool {
    let Some(&distance) = feedback.get(at) else {
        return true;
    };
    if usize::from(distance) == secret.len() {
        return assignable(secret, guess, feedback, at + 1, taken);
    }
    (0..secret.len())
        .filter(|&home| {
            home.abs_diff(at) == usize::from(distance)
                && secret[home] == guess[at]
                && taken & (1 << home) == 0
        })
        .any(|home| assignable(secret, guess, feedback, at + 1, taken | (1 << home)))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_secret_value_is_matched_twice(
        pairs in prop::collection::vec((0..3_u64, 0..3_u64), 1..10),
    ) {
        let (secret, guess): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let rules = Rules::new(secret.clone(), 3, true).unwrap();
        let feedback = rules.feedback(&guess).unwrap();
        prop_assert!(assignable(&secret, &guess, &feedback, 0, 0));
        let count = |code: &[u64], value| code.iter().filter(|&&held| held == value).count();
        let shared = (0..3).map(|value| count(&secret, value).min(count(&guess, value)));
        let matched = feedback.iter().filter(|&&distance| usize::from(distance) < secret.len());
        prop_assert_eq!(matched.count(), shared.sum::<usize>());
        prop_assert_eq!(solved(&feedback), secret == guess);
    }
}
