//! Works out what data is destroyed with an object, and whose deletes of it are subject to protection. The webhook,
//! `check`, `scan` and `doctor` all use this module.

pub mod deleter;
mod finder;
mod lost;

pub use finder::{claims_of_stateful_set, find_loss, may_hold_data};
pub use lost::{DataKind, Loss};
