//! Certificates: issuing, loading, checking and rotating them.

mod authority;
mod crypto;
mod identity;
mod rotation;
mod trust;

pub use authority::Authority;
pub use crypto::provider;
pub use identity::{Identity, IdentityError, Served, Validity};
pub use rotation::Authorities;
pub use trust::{are_same_roots, certificates, roots, to_pem, trusts};
