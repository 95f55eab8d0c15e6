//! What operators rely on.

mod authentication;
mod health;
mod init;
mod permissions;
mod status;
mod traces;
