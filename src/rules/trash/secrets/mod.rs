//! The decisions about Secrets in the trash. A volume is often useless without the password or key that a chart
//! generated for it, so the guard copies a Secret that is deleted near a volume, and `restore` puts it back.
//!
//! Nothing stores which copy belongs to which volume. That follows from their namespaces and times, so the replicas and
//! the commands agree on it without a write. `copy` is the stored format, `ownership` ties copies to volumes, and
//! `limits` keeps a tenant from filling etcd.

mod copy;
mod limits;
mod ownership;

pub use copy::{COPY_KEY, NAMESPACE_LABEL, ORIGINAL_KEY, SecretCopy};
pub use limits::{Copies, Limit};
pub use ownership::{MENDS_OWN_PREFIX, copies_of, copy_of_deleted, is_worth_copying};
