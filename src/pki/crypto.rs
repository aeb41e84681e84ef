//! The choice of a cryptography library, which every TLS client and server in the program takes from here.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};

pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}
