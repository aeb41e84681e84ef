//! Certificates: issuing, loading, checking and rotating them.

mod authority;
mod crypto;
mod identity;
mod rotation;
mod trust;

pub use authority::Authority;
pub use crypto::crypto_provider;
pub use identity::{CertificateError, CurrentCertificate, ServingCertificate, Validity};
pub use rotation::Authorities;
pub use trust::{are_same_roots, parse_certificates, root_store, to_pem, trusts};

mod transition;
pub use transition::Overlap;
// TRANSITION: use ServingCertificate
pub use identity::ServingCertificate as Identity;
// TRANSITION: use CertificateError
pub use identity::CertificateError as IdentityError;
// TRANSITION: use CurrentCertificate
pub use identity::CurrentCertificate as Served;
// TRANSITION: use crypto_provider
pub use crypto::crypto_provider as provider;
// TRANSITION: use parse_certificates
pub use trust::parse_certificates as certificates;
// TRANSITION: use root_store
pub use trust::root_store as roots;
