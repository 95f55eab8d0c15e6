//! Backs a namespace up to one file, and restores it.
//!
//! The server copies one stream at a time, and play goes on meanwhile. [`take`] copies the log
//! last, so everything else in a backup follows from messages that the backup has. The other copies
//! are a little older, as after a power loss, and the workers recreate what they lack. Only the
//! settlements get a [`tail`], with those stored until the backup ended, because they may have been
//! paid.
//!
//! The file is a tar archive with a [`manifest`]. [`writer`] sends one to its [`destination`], and
//! [`reader`] checks one.
//!
//! A [`restore`] makes a [`plan`], and keeps workers and publishers out with a [`gate`] while it
//! uploads the snapshots, repositions the [`consumers`] and puts the unsettled [`games`] on hold.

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
