//! Certificates: issuing, loading, checking and rotating them.

mod authority;
mod identity;
mod rotation;
mod trust;

pub use authority::Authority;
pub use identity::{Identity, IdentityError, Served, Validity};
pub use rotation::Authorities;
pub use trust::{certificates, roots, trusts};

pub fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}
