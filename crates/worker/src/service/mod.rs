//! The API, boards, histories and the settler.

pub mod api;
pub mod boards;
pub mod endpoints;
pub mod history;
pub mod settlement;
pub mod settler;
pub mod standings;

pub use endpoints::Service;
pub use settler::oldest_unsettled;
