//! What data goes with an object, and whose deletes of it are judged. The webhook, `check`, `scan`
//! and `doctor` all get their answer here.

pub mod deleter;
mod finder;
mod lost;

pub use finder::{claims_of_stateful_set, find_loss, may_hold_data};
pub use lost::{DataKind, Loss};
