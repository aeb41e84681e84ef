//! While a rollout changes where the certificates come from, old and new replicas serve side by side under different
//! CAs. Each then leaves the other's CA in the caBundle.

use std::time::Instant;

use rustls::pki_types::CertificateDer;

use super::webhooks::WebhookConfiguration;
use crate::pki;

/// What a replica found when it first saw the configurations.
pub struct Handover {
    secret: Option<String>,
    inherited: Vec<CertificateDer<'static>>,
    ends: Instant,
}

impl Handover {
    pub fn begin(registrations: &[WebhookConfiguration], ends: Instant) -> Option<Self> {
        let secret = registrations.first()?.ca_secret().map(Into::into);
        Some(Self {
            secret,
            inherited: registrations.iter().flat_map(roots).collect(),
            ends,
        })
    }

    /// The caBundle that a replica with the bundle `own` wants. It never puts back what another has taken out.
    pub fn bundle(&self, registration: &WebhookConfiguration, own: &[u8], now: Instant) -> Vec<u8> {
        let is_being_replaced = registration.ca_secret() != self.secret.as_deref();
        let (mut bundle, mut known) = (own.to_vec(), pki::certificates(own));
        for root in roots(registration) {
            if !known.contains(&root)
                && (is_being_replaced || (now < self.ends && self.inherited.contains(&root)))
            {
                bundle.extend(format!("\n{}", pki::to_pem(&root)).bytes());
                known.push(root);
            }
        }
        bundle
    }
}

fn roots(registration: &WebhookConfiguration) -> impl Iterator<Item = CertificateDer<'static>> {
    registration
        .webhooks
        .iter()
        .flat_map(|webhook| pki::certificates(webhook.ca_bundle()))
}
