//! Backs a namespace up to one file, and restores it.
//!
//! The server copies one stream at a time, and play goes on meanwhile. [`take`] copies the log last,
//! so all else in a backup follows from messages that it has. The other copies are a little older,
//! as after a power loss, and the workers make what those lack again. Only the settlements get a
//! [`tail`], with what was stored until the backup ended, because those may have been paid.
//!
//! The file is a tar archive with a [`manifest`]. [`writer`] sends one to its [`destination`], and
//! [`reader`] checks one.
//!
//! A [`restore`] makes a [`plan`], and keeps workers and publishers out with a [`gate`] while it
//! uploads the snapshots, puts the [`consumers`] right and holds the [`games`].

mod consumers;
pub mod destination;
pub mod games;
mod gate;
pub mod manifest;
mod plan;
pub mod reader;
pub mod restore;
mod scan;
mod snapshot_consumers;
mod snapshot_format;
mod tail;
pub mod take;
mod upload;
pub mod writer;
