//! Metrics, traces and health. Nothing here affects an outcome.

pub mod api;
pub mod fleet;
pub mod health;
pub mod https;
pub mod metrics;
pub mod rates;
pub mod trace;
pub mod vitals;
