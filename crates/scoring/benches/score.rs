//! The cost of scoring a Codemojex guess that is already parsed.

use std::hint::black_box;

use criterion::Criterion;
use scoring::Symbol;
use scoring::codemojex::{Secret, code, score};

fn main() {
    let symbols = |text| {
        Symbol::split(text)
            .map(|symbol| Symbol::new(symbol).unwrap())
            .collect()
    };
    let mut criterion = Criterion::default().configure_from_args();
    for (name, secret, guess) in [
        ("emojis", "🍎🍌🍇🍓🍒🍑", "🍌🍎🍑🥝🍒🍇"),
        (
            "sprite cells, all absent",
            "0000 0101 0202 0303 0404 0505",
            "0606 0707 0808 0909 0908 0907",
        ),
    ] {
        let (secret, guess) = (
            Secret::new(symbols(secret)).unwrap(),
            code(symbols(guess)).unwrap(),
        );
        let run = || score(black_box(&secret), black_box(&guess));
        assert_eq!(
            allocation_counter::measure(|| _ = black_box(run())).count_total,
            0,
            "scoring allocates"
        );
        criterion.bench_function(name, |bencher| bencher.iter(run));
    }
    criterion.final_summary();
}
