//! Keeps two CAs in the caBundle while a rollout changes where the certificates come from.
//!
//! Old and new replicas then serve side by side under different CAs. If each wrote only its own CA into the caBundle,
//! they would lock each other out. So the `trust` module asks this one which other CAs to leave in.

use std::time::Instant;

use rustls::pki_types::CertificateDer;

use super::webhooks::WebhookConfiguration;
use crate::pki;

/// What a replica found when it first saw the webhook configurations.
pub struct Handover {
    /// The certificate Secret that the chart's values named at that time. If they later name another Secret, this
    /// replica is being replaced.
    secret: Option<String>,
    /// The CAs that were in the caBundle at that time. Older replicas may still serve certificates from them.
    inherited: Vec<CertificateDer<'static>>,
    /// By this time the older replicas are gone.
    ends: Instant,
}

impl Handover {
    /// Gives `None` while no configuration exists.
    pub fn begin(configurations: &[WebhookConfiguration], ends: Instant) -> Option<Self> {
        let first = configurations.first()?;
        Some(Self {
            secret: first.ca_secret().map(str::to_owned),
            inherited: configurations.iter().flat_map(trusted_cas).collect(),
            ends,
        })
    }

    /// The caBundle to write: the replica's own, and those of the configuration's present CAs that other replicas may
    /// need. A CA that someone has taken out is never put back.
    pub fn bundle(
        &self,
        configuration: &WebhookConfiguration,
        own_bundle: &[u8],
        now: Instant,
    ) -> Vec<u8> {
        let is_being_replaced = configuration.ca_secret() != self.secret.as_deref();
        let mut bundle = own_bundle.to_vec();
        let mut included = pki::parse_certificates(own_bundle);
        for ca in trusted_cas(configuration) {
            let is_of_older_replicas = now < self.ends && self.inherited.contains(&ca);
            let is_needed = is_being_replaced || is_of_older_replicas;
            if is_needed && !included.contains(&ca) {
                bundle.push(b'\n');
                bundle.extend(pki::to_pem(&ca).bytes());
                included.push(ca);
            }
        }
        bundle
    }
}

fn trusted_cas(
    configuration: &WebhookConfiguration,
) -> impl Iterator<Item = CertificateDer<'static>> {
    configuration
        .webhooks
        .iter()
        .flat_map(|webhook| pki::parse_certificates(webhook.ca_bundle()))
}
