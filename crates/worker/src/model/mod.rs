//! Plain values and the decisions that follow from them. Nothing here does I/O or reads a clock.
//!
//! A guess: [`outcome`] says what is stored for it, and the [`pace`] whether that goes in a batch.
//!
//! A game: its [`record`] only moves forward, from created to started, ended and settled.
//! [`ending`] decides where play stops, and [`settling`] when the game may pay. [`standings`] folds
//! the results into a board, and [`final_result`] turns that board into payouts.
//! [`rulings`] hold or void it, as [`requests`] ask, and [`funds`] add to its pool. Where only the
//! fold can tell that its clock has started or that it is won, a [`look`] keeps its [`course`].
//! An [`entry`] tells of one of its guesses, and the [`catalogue`] lists it.
//!
//! Age: a settled game's outcomes move to its [`archive`], in compressed [`segment`]s.
//! [`housekeeping`] keeps the workers in step while the subjects are removed. Anybody can
//! [`verify`] a game's [`export`].
//!
//! The proof: [`coverage`] finds the guesses that lack an outcome, a [`checkpoint`] records that
//! none does, and the [`ledger`] keeps the checkpoints. A [`witness`] shows that the guess stream
//! has gone back, and a [`rewind`] keeps guesses in order afterwards. A guess that is
//! [`maybe_rejected`] is not given an id that a loss has freed.
//!
//! The broker: [`layout`] is what the streams should be, [`safety`] refuses what they must not be,
//! and [`info`] reads what the broker says that they are. The [`account`] sets limits to them all.

pub mod account;
pub mod archive;
pub mod cache;
pub mod catalogue;
pub mod checkpoint;
pub mod config;
pub mod course;
pub mod coverage;
pub mod cut;
pub mod ending;
pub mod entry;
#[cfg(test)]
pub mod examples;
pub mod export;
pub mod final_result;
pub mod fit;
pub mod funds;
pub mod housekeeping;
pub mod info;
pub mod installed;
pub mod layout;
pub mod ledger;
pub mod look;
pub mod mark;
pub mod maybe_rejected;
pub mod outcome;
pub mod pace;
pub mod precedent;
pub mod quantity;
pub mod record;
pub mod registered;
pub mod requests;
pub mod rewind;
pub mod rulings;
pub mod safety;
pub mod secret;
pub mod segment;
pub mod settling;
pub mod standings;
pub mod trace_parent;
pub mod trace_state;
pub mod verify;
pub mod version;
pub mod witness;
