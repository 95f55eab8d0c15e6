//! Tests against real NATS servers and the real `worker` binary. TESTING.md is the guide.

mod archives;
mod audit;
mod backup;
mod batches;
mod chaos;
mod command_line;
mod dev;
mod evidence;
mod exactly_once;
mod games;
mod hosting;
#[allow(dead_code, reason = "the referee's own tests use the rest")]
#[path = "../judge/mod.rs"]
mod judge;
mod lifecycle;
mod money;
mod operations;
mod order;
mod outside;
mod power_loss;
mod rejections;
mod release;
mod spreadsheets;
mod support;
mod unparsable;
mod web;
