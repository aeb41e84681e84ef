//! The webhook's TLS certificates: issuing, loading, checking and rotating them.
//!
//! The `server` module serves with a [`ServingCertificate`], which comes from files or from the guard's own
//! [`Authority`]. The `cluster` module stores the [`Authorities`] in a Secret and publishes their bundle. The `doctor`
//! command checks that bundle with [`trusts`].

mod authority;
mod crypto;
mod rotation;
mod serving;
mod trust;

pub use authority::Authority;
pub use crypto::crypto_provider;
pub use rotation::{Authorities, Overlap};
pub use serving::{CertificateError, CurrentCertificate, ServingCertificate, Validity};
pub use trust::{are_same_roots, parse_certificates, root_store, to_pem, trusts};
