//! The games that the releases play. What each pays is worked out from the manual's rules.

pub mod archived;
pub mod kinds;
pub mod order;
pub mod rooms;
pub mod rulings;
pub mod verbatim;
