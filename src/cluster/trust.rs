//! Keeps the API server trusting this replica: the CA, the serving certificate and the caBundle.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};

use super::ca_secret::{CaSecret, SecretName};
use super::connect::Cluster;
use super::handover::Handover;
use super::webhooks::WebhookConfiguration;
use crate::metrics::{Fault, Metrics};
use crate::pki::{self, Authorities, Served};

const INTERVAL: Duration = Duration::from_secs(5);
/// While something is amiss, as when Helm has yet to create the configurations, the first looks come sooner.
const EAGER_INTERVAL: Duration = Duration::from_millis(500);
const EAGER_LOOKS: u32 = 20;
/// How long the replicas of an earlier source of certificates may take to go.
const HANDOVER: Duration = Duration::from_mins(10);

pub enum TrustSource {
    SelfManaged(SelfManaged),
    /// A file with the bundle to inject.
    File(PathBuf),
    /// Something else injects the bundle, and the guard only checks it.
    External,
}

#[derive(Clone)]
pub struct SelfManaged {
    pub secret: SecretName,
    pub names: Vec<String>,
    pub ca_lifetime: Duration,
    pub leaf_lifetime: Duration,
    pub overlap: Duration,
}

pub struct Trust {
    pub cluster: Cluster,
    pub source: TrustSource,
    pub configuration: Option<String>,
    pub served: Arc<Served>,
    pub metrics: Arc<Metrics>,
}

#[derive(Default)]
struct Memory {
    authorities: Option<Authorities>,
    /// Since when this replica has seen the stored state in every caBundle.
    published_since: Option<Instant>,
    /// The CA that signed the served certificate.
    signer: String,
    handover: Option<Handover>,
}

impl Trust {
    /// Runs for ever.
    pub async fn maintain(self: Arc<Self>) {
        let mut interval = INTERVAL;
        if let TrustSource::SelfManaged(own) = &self.source {
            interval = interval.min(own.overlap / 4).min(own.leaf_lifetime / 8);
        }
        let (mut memory, mut unsettled_looks) = (Memory::default(), 0_u32);
        loop {
            let looked = self.look(&mut memory).await;
            // The certificate is renewed from memory, so it does not expire while the API server is away.
            let result = self
                .renew(&mut memory)
                .and(looked)
                .map(|registrations| self.is_trusted(&registrations));
            unsettled_looks = if matches!(result, Ok(true)) {
                0
            } else {
                unsettled_looks.saturating_add(1)
            };
            if let Err(error) = result {
                self.metrics.errors(Fault::Certificate).inc();
                if unsettled_looks.is_power_of_two() || unsettled_looks % 64 == 0 {
                    tracing::error!(
                        error = format!("{error:#}"),
                        "cannot maintain the certificates; retrying"
                    );
                }
            }
            let eager = (1..=EAGER_LOOKS).contains(&unsettled_looks);
            tokio::time::sleep(if eager {
                EAGER_INTERVAL.min(interval)
            } else {
                interval
            })
            .await;
        }
    }

    async fn look(&self, memory: &mut Memory) -> Result<Vec<WebhookConfiguration>> {
        // These are read before the Secret and written under a lock, so an old bundle never replaces a newer one.
        let mut registrations = match &self.configuration {
            Some(name) => self.cluster.webhook_configurations_named(name).await?,
            None => Vec::new(),
        };
        if memory.handover.is_none() {
            let grace = if let TrustSource::SelfManaged(own) = &self.source {
                own.overlap
            } else {
                HANDOVER
            };
            memory.handover = Handover::begin(&registrations, Instant::now() + grace);
        }
        match &self.source {
            TrustSource::SelfManaged(own) => self.rotate(own, memory, &mut registrations).await?,
            TrustSource::File(path) => {
                let bundle = std::fs::read(path)
                    .with_context(|| format!("cannot read --tls-ca {}", path.display()))?;
                let fits = self
                    .served
                    .get()
                    .is_some_and(|identity| pki::trusts(&bundle, identity.chain()));
                self.is_trusted(&registrations);
                ensure!(
                    fits,
                    "--tls-ca {} does not trust the certificate in --tls-cert",
                    path.display()
                );
                ensure!(
                    memchr::memmem::find(&bundle, b"PRIVATE KEY").is_none(),
                    "--tls-ca must not hold a private key"
                );
                self.publish(memory, &mut registrations, &bundle).await?;
            }
            TrustSource::External => {}
        }
        Ok(registrations)
    }

    async fn rotate(
        &self,
        own: &SelfManaged,
        memory: &mut Memory,
        registrations: &mut [WebhookConfiguration],
    ) -> Result<()> {
        let (secret, now) = (
            CaSecret::read(&self.cluster, &own.secret).await?,
            SystemTime::now(),
        );
        let Some(stored) = secret.authorities()? else {
            // A deleted Secret asks for a new CA. Replicas that run get there by overlap, and lose no request.
            let first = match &memory.authorities {
                Some(known) => known.with_rotation_begun(now, own.ca_lifetime)?,
                None => Authorities::generate(now, own.ca_lifetime)?,
            };
            return secret.write(&first).await;
        };
        let known = memory.authorities.replace(stored.clone());
        let since = memory
            .published_since
            .take()
            .filter(|_| known.is_some_and(|known| known.entries() == stored.entries()));
        if self
            .publish(memory, registrations, stored.bundle().as_bytes())
            .await?
        {
            memory.published_since = since.or(Some(Instant::now()));
        }
        let settled = memory
            .published_since
            .is_some_and(|since| since.elapsed() >= own.overlap);
        match stored.advance(now, own.ca_lifetime, settled)? {
            Some(next) => secret.write(&next).await,
            None => Ok(()),
        }
    }

    /// Returns whether every webhook had the bundle already.
    async fn publish(
        &self,
        memory: &Memory,
        registrations: &mut [WebhookConfiguration],
        own: &[u8],
    ) -> Result<bool> {
        let mut had_it = true;
        for registration in registrations {
            let wanted = memory
                .handover
                .as_ref()
                .map(|handover| handover.bundle(registration, own, Instant::now()));
            let bundle = wanted.as_deref().unwrap_or(own);
            if registration
                .webhooks
                .iter()
                .any(|webhook| !pki::are_same_roots(webhook.ca_bundle(), bundle))
            {
                had_it = false;
                let injected = self.cluster.set_ca_bundle(registration, bundle).await;
                injected.inspect_err(|_| self.metrics.ca_bundle_mismatch.set(1))?;
            }
        }
        Ok(had_it)
    }

    fn renew(&self, memory: &mut Memory) -> Result<()> {
        let (TrustSource::SelfManaged(own), Some(authorities)) =
            (&self.source, &memory.authorities)
        else {
            return Ok(());
        };
        let (authority, now) = (&authorities.current, SystemTime::now());
        let is_fresh = self.served.get().is_some_and(|identity| {
            identity.validity.left(now) > own.leaf_lifetime / 2
                || identity.validity.end >= authority.validity.end
        });
        if !is_fresh || memory.signer != authority.certificate {
            self.served
                .set(authority.issue(&own.names, now, own.leaf_lifetime)?);
            memory.signer.clone_from(&authority.certificate);
            tracing::info!("issued a serving certificate");
        }
        Ok(())
    }

    fn is_trusted(&self, registrations: &[WebhookConfiguration]) -> bool {
        let Some(identity) = self.served.get() else {
            return false;
        };
        let mut webhooks = registrations
            .iter()
            .flat_map(|registration| &registration.webhooks);
        let trusted = webhooks.all(|webhook| pki::trusts(webhook.ca_bundle(), identity.chain()));
        self.metrics.ca_bundle_mismatch.set((!trusted).into());
        trusted && (self.configuration.is_none() || !registrations.is_empty())
    }
}
