//! Helm's records and errors, which a `HelmRelease` and a release of Helm's own command share.

mod errors;
mod history;
pub mod manifest;
mod record;

pub use errors::causes_in;
pub use history::{History, releases_to_look_at, unserved_types};
pub use record::Record;

pub const RELEASE_NAME_KEY: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE_KEY: &str = "meta.helm.sh/release-namespace";
