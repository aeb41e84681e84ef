//! Keeps the API server trusting this replica of `serve`.
//!
//! Every few seconds, a pass reads the webhook configurations and puts the right caBundle into them. If the guard has a
//! CA of its own, the pass also takes the next step of rotating that, and renews the serving certificate. It also
//! keeps the path by which the guard, in turn, knows the API server.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};

use super::ca_secret::{CaSecret, SecretName};
use super::connect::Cluster;
use super::handover::Handover;
use super::secret_path::SecretPath;
use super::webhooks::WebhookConfiguration;
use crate::metrics::{Fault, Metrics};
use crate::pki::{self, Authorities, CurrentCertificate, Overlap};

const INTERVAL: Duration = Duration::from_secs(5);
/// The shorter interval of the first passes while the replica is not trusted, as when Helm has yet to create the
/// configurations.
const EAGER_INTERVAL: Duration = Duration::from_millis(500);
const EAGER_PASSES: u32 = 20;
/// How long a rollout may take to remove the replicas that use an earlier source of certificates.
const HANDOVER_TIME: Duration = Duration::from_mins(10);

/// Where the caBundle comes from.
pub enum TrustSource {
    SelfManaged(SelfManaged),
    /// A file holds the bundle to inject.
    File(PathBuf),
    /// Something else injects the bundle, and the guard only checks it.
    External,
}

/// The settings of a guard that is its own CA.
#[derive(Clone)]
pub struct SelfManaged {
    pub secret: SecretName,
    /// The names that the serving certificate is for.
    pub names: Vec<String>,
    pub ca_lifetime: Duration,
    pub leaf_lifetime: Duration,
    /// How long each stage of a rotation stays in the caBundle before the next begins.
    pub overlap: Duration,
}

pub struct Trust {
    pub cluster: Cluster,
    pub source: TrustSource,
    /// The name of the webhook configurations that point at this replica.
    pub configuration: Option<String>,
    /// `None` if the guard knows the API server by its client certificate.
    pub secret_path: Option<Arc<SecretPath>>,
    pub served: Arc<CurrentCertificate>,
    pub metrics: Arc<Metrics>,
}

/// What one pass leaves for the next.
#[derive(Default)]
struct Memory {
    /// The CAs as they were last read from the Secret.
    authorities: Option<Authorities>,
    /// Since when this replica has seen those CAs in every caBundle.
    published_since: Option<Instant>,
    /// The certificate of the CA that signed the serving certificate.
    signer: String,
    handover: Option<Handover>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Publication {
    /// Every webhook had the bundle already.
    Unchanged,
    Written,
}

impl Trust {
    /// Runs for ever.
    pub async fn maintain(self: Arc<Self>) {
        let mut memory = Memory::default();
        let mut untrusted_passes: u32 = 0;
        loop {
            let trusted = self.pass(&mut memory).await;
            untrusted_passes = match trusted {
                Ok(true) => 0,
                Ok(false) | Err(_) => untrusted_passes.saturating_add(1),
            };
            if let Err(error) = trusted {
                self.report_failure(&error, untrusted_passes);
            }
            tokio::time::sleep(self.pause(untrusted_passes)).await;
        }
    }

    /// Returns whether the API server trusts this replica afterwards.
    async fn pass(&self, memory: &mut Memory) -> Result<bool> {
        let configurations = self.update_ca_bundles(memory).await;
        // The certificate is renewed from the remembered CA even after a failure, so that it does not expire while the
        // API server is unreachable.
        self.renew_serving_certificate(memory)?;
        let mut configurations = configurations?;
        let is_trusted = self.check_trust(&configurations);
        if let Some(secret_path) = &self.secret_path {
            for configuration in &mut configurations {
                secret_path.maintain(&self.cluster, configuration).await?;
            }
        }
        Ok(is_trusted)
    }

    fn report_failure(&self, error: &anyhow::Error, untrusted_passes: u32) {
        self.metrics.errors(Fault::Certificate).inc();
        if untrusted_passes.is_power_of_two() || untrusted_passes.is_multiple_of(64) {
            tracing::error!(
                error = format!("{error:#}"),
                "cannot maintain the certificates; retrying"
            );
        }
    }

    /// The time until the next pass. It is shortened so that several passes fit into the overlap and into the lifetime
    /// of a serving certificate.
    fn pause(&self, untrusted_passes: u32) -> Duration {
        let mut pause = INTERVAL;
        if let TrustSource::SelfManaged(settings) = &self.source {
            pause = pause
                .min(settings.overlap / 4)
                .min(settings.leaf_lifetime / 8);
        }
        if (1..=EAGER_PASSES).contains(&untrusted_passes) {
            pause = pause.min(EAGER_INTERVAL);
        }
        pause
    }

    /// Gives the webhook configurations as they are afterwards.
    async fn update_ca_bundles(&self, memory: &mut Memory) -> Result<Vec<WebhookConfiguration>> {
        // The configurations are read before the Secret, and written only if they have not changed since. So an old
        // bundle never replaces a newer one.
        let mut configurations = match &self.configuration {
            Some(name) => self.cluster.webhook_configurations_named(name).await?,
            None => Vec::new(),
        };
        if memory.handover.is_none() {
            memory.handover =
                Handover::begin(&configurations, Instant::now() + self.handover_time());
        }
        match &self.source {
            TrustSource::SelfManaged(settings) => {
                self.rotate_own_ca(settings, memory, &mut configurations)
                    .await?;
            }
            TrustSource::File(path) => self.publish_file(path, memory, &mut configurations).await?,
            TrustSource::External => {}
        }
        Ok(configurations)
    }

    fn handover_time(&self) -> Duration {
        match &self.source {
            TrustSource::SelfManaged(settings) => settings.overlap,
            TrustSource::File(_) | TrustSource::External => HANDOVER_TIME,
        }
    }

    async fn publish_file(
        &self,
        path: &Path,
        memory: &Memory,
        configurations: &mut [WebhookConfiguration],
    ) -> Result<()> {
        let shown_path = path.display();
        let bundle =
            std::fs::read(path).with_context(|| format!("cannot read --tls-ca {shown_path}"))?;
        let trusts_served = self
            .served
            .get()
            .is_some_and(|certificate| pki::trusts(&bundle, certificate.chain()));
        // The metric must stay current even if the file is refused below.
        self.check_trust(configurations);
        ensure!(
            trusts_served,
            "--tls-ca {shown_path} does not trust the certificate in --tls-cert"
        );

        let holds_key = String::from_utf8_lossy(&bundle).contains("PRIVATE KEY");
        ensure!(!holds_key, "--tls-ca must not hold a private key");
        self.publish(&bundle, memory, configurations).await?;
        Ok(())
    }

    /// Publishes the CAs of the Secret, and writes the next stage of their rotation if one is due.
    async fn rotate_own_ca(
        &self,
        settings: &SelfManaged,
        memory: &mut Memory,
        configurations: &mut [WebhookConfiguration],
    ) -> Result<()> {
        let secret = CaSecret::read(&self.cluster, &settings.secret).await?;
        let now = SystemTime::now();
        let Some(stored) = secret.authorities()? else {
            // Users delete the Secret to get a new CA. A replica that remembers the old CA rotates to the new one, so
            // that no request fails.
            let first = match &memory.authorities {
                Some(known) => known.with_rotation_begun(now, settings.ca_lifetime)?,
                None => Authorities::generate(now, settings.ca_lifetime)?,
            };
            return secret.write(&first).await;
        };

        let known = memory.authorities.replace(stored.clone());
        let is_same_stage = known.is_some_and(|known| known.entries() == stored.entries());
        // `published_since` is cleared first, so that the overlap restarts if publishing fails or has to write.
        let published_since = memory.published_since.take().filter(|_| is_same_stage);
        let publication = self
            .publish(stored.bundle().as_bytes(), memory, configurations)
            .await?;
        if publication == Publication::Unchanged {
            memory.published_since = Some(published_since.unwrap_or_else(Instant::now));
        }

        let overlap = match memory.published_since {
            Some(since) if since.elapsed() >= settings.overlap => Overlap::Elapsed,
            _ => Overlap::Running,
        };
        if let Some(next) = stored.next_stage(now, settings.ca_lifetime, overlap)? {
            secret.write(&next).await?;
        }
        Ok(())
    }

    /// Writes the bundle into each configuration that lacks it.
    async fn publish(
        &self,
        own_bundle: &[u8],
        memory: &Memory,
        configurations: &mut [WebhookConfiguration],
    ) -> Result<Publication> {
        let mut publication = Publication::Unchanged;
        for configuration in configurations {
            let bundle = match &memory.handover {
                Some(handover) => handover.bundle(configuration, own_bundle, Instant::now()),
                None => own_bundle.to_vec(),
            };
            let mut webhooks = configuration.webhooks.iter();
            if webhooks.all(|webhook| pki::are_same_roots(webhook.ca_bundle(), &bundle)) {
                continue;
            }
            publication = Publication::Written;
            if let Err(error) = self.cluster.set_ca_bundle(configuration, &bundle).await {
                self.metrics.ca_bundle_mismatch.set(1);
                return Err(error);
            }
        }
        Ok(publication)
    }

    /// Issues a serving certificate when half of the last one's time is up, or another CA has become the current one.
    fn renew_serving_certificate(&self, memory: &mut Memory) -> Result<()> {
        let TrustSource::SelfManaged(settings) = &self.source else {
            return Ok(());
        };
        let Some(authorities) = &memory.authorities else {
            return Ok(());
        };
        let authority = &authorities.current;
        let now = SystemTime::now();
        let is_fresh = self.served.get().is_some_and(|certificate| {
            let has_time_left = certificate.validity.time_left(now) > settings.leaf_lifetime / 2;
            // No certificate outlasts its CA, so a new one would end no later than this one.
            let ends_with_ca = certificate.validity.end >= authority.validity.end;
            has_time_left || ends_with_ca
        });
        if is_fresh && memory.signer == authority.certificate {
            return Ok(());
        }
        let certificate = authority.issue(&settings.names, now, settings.leaf_lifetime)?;
        self.served.set(certificate);
        memory.signer.clone_from(&authority.certificate);
        tracing::info!("issued a serving certificate");
        Ok(())
    }

    /// Returns whether the configurations exist and all their webhooks trust the serving certificate. It also sets the
    /// metric of a mismatch.
    fn check_trust(&self, configurations: &[WebhookConfiguration]) -> bool {
        let Some(certificate) = self.served.get() else {
            return false;
        };
        let all_trust_it = configurations
            .iter()
            .flat_map(|configuration| &configuration.webhooks)
            .all(|webhook| pki::trusts(webhook.ca_bundle(), certificate.chain()));
        self.metrics
            .ca_bundle_mismatch
            .set(i64::from(!all_trust_it));

        let awaits_configurations = self.configuration.is_some() && configurations.is_empty();
        all_trust_it && !awaits_configurations
    }
}
