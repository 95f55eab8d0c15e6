//! What operators rely on.

pub mod accounts;
mod api_overlap;
pub mod authentication;
mod callers_headers;
mod connections;
mod contexts;
mod duplicate_window;
mod health;
mod http;
mod idle;
mod init;
mod main_job;
mod page;
mod permissions;
mod refusals;
mod status;
mod traces;
mod trouble;
