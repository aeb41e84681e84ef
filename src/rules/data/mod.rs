//! What must not be lost, and what must not be shown.

mod holding;
mod secrets;

pub use holding::{REMEDY, holds_data};
pub use secrets::may_show;
