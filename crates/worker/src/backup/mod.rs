//! Backs a namespace up to one file, and restores it.
//!
//! The server copies one stream at a time, and play goes on meanwhile. So [`take`] first gets a
//! snapshot of each stream, with the guesses last. Then it adds each other stream's [`tail`]: what
//! was stored there since its snapshot began. The backup thus has all that follows from its
//! guesses, and a little more, which [`restore`] leaves out. `model::cut` decides where that line
//! is.
//!
//! The file is a tar archive with a [`manifest`]. [`writer`] sends one to its [`destination`], and
//! [`reader`] checks one.
//!
//! A restore keeps workers and publishers out with a [`gate`] while it uploads the snapshots, adds
//! the tails, and puts the [`consumers`], the [`archives`] and the [`games`] right.

mod archives;
mod consumers;
pub mod destination;
pub mod games;
mod gate;
pub mod manifest;
pub mod reader;
pub mod restore;
mod scan;
mod snapshot_consumers;
mod snapshot_format;
mod tail;
pub mod take;
mod upload;
pub mod writer;
