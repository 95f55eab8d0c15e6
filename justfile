# The everyday commands. `just` lists them.

[private]
default:
    @just --list --unsorted

# Score some guesses and play some games on a private server
demo:
    cargo run -- demo

# Run the tests that need only a clone, or those that match a filter
test *filter:
    cargo test {{ filter }}

# Check the formatting, the lints, and the dependencies' licences and sources
lint:
    cargo fmt --check
    cargo clippy --locked --workspace --all-targets -- -D warnings
    cargo deny --locked --workspace check licenses bans sources

# Format the Rust code
fmt:
    cargo fmt

# Build the API docs, private items included, and fail on a warning
doc:
    RUSTDOCFLAGS="-D warnings" cargo doc --locked --workspace --no-deps --document-private-items

# Inflict faults on real servers and workers
chaos seed="1":
    CHAOS_SEED={{ seed }} cargo test --test suite chaos::

# Inflict faults in simulation, with the usual seeds, one seed, or a range such as 0..2000
simulate seeds="":
    {{ if seeds == "" { "" } else { "SIMULATION_SEEDS=" + seeds } }} cargo test --lib -p scoring-service simulation::

# Simulate many seeds in an optimised build
simulate-long seeds="0..50000":
    SIMULATION_SEEDS={{ seeds }} cargo test --release -p scoring-service --lib simulation::every_seed -- --nocapture

# Put over a million guesses through faults on one server, on three, and through power losses
soak:
    cargo test --release --test suite -- --ignored --nocapture --test-threads 1 soak

# Look for changes to the pure code that no test notices; needs cargo-mutants
mutants: mutants-scoring mutants-referee

# The same, for the scores and payouts alone
mutants-scoring:
    mkdir -p target
    cargo mutants --package scoring --output target/mutants-scoring

# The same, for the referee alone
mutants-referee:
    mkdir -p target
    cargo mutants --package scoring-referee --output target/mutants-referee

# Measure the worker against the release, PostgreSQL and Redis; bench/run lists the other comparisons
bench *flags:
    bench/run {{ flags }}

# Check that programs and stores from each release still work
release *filter:
    .ci/release {{ filter }}

# Build the static binary, the image and the Helm chart into a new folder; needs Docker and Helm
dist folder="dist":
    .ci/dist {{ folder }}

# Run everything that must hold before a change lands
ci:
    .ci/run
