//! Helm's records and errors, which a `HelmRelease` and a release of the Helm CLI share.

mod deletes;
mod errors;
mod history;
pub mod manifest;
mod record;

pub use deletes::{RELEASE_NAME_KEY, RELEASE_NAMESPACE_KEY, explain_deletes, release_of};
pub use errors::causes_in;
pub use history::{History, releases_to_look_at, unserved_types};
pub use record::Record;
