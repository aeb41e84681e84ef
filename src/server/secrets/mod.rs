//! Carries out what `rules::trash::secrets` decides. A review leaves a deleted Secret with the `intake`, and does not
//! wait. In the background, the `keeper` writes the copies, and removes those that no volume needs.

mod intake;
pub mod keeper;

pub use intake::{Intake, TrustedCallers};
