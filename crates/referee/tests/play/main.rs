//! Plays logs through the referee: worked examples, and seeded ones that the serial judge checks.

mod commands;
mod following;
mod generated;
mod guesses;
#[allow(dead_code, reason = "the simulation and the chaos suite use the rest")]
#[path = "../../../../tests/judge/mod.rs"]
mod judge;
mod log;
mod money;
mod properties;
mod sizes;
