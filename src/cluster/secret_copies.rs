//! The calls with which the webhook and the commands read and write the trash's copies of Secrets.

use std::sync::RwLockReadGuard;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::api::PartialObjectMeta;
use kube::{Api, ResourceExt};
use tokio::time::Instant;

use super::connect::Cluster;
use super::error::{ApiError, ApiErrorKind};
use super::mirror::{Index, Mirror};
use super::objects::{Object, ObjectPath};
use super::resource::Resource;
use super::untyped::{Detail, WriteMode};
use super::webhooks::WebhookConfiguration;
use crate::metrics::Metrics;
use crate::model::Phase;
use crate::object::Json;
use crate::rules::storage::Visibility;
use crate::rules::trash::secrets::{COPY_KEY, Copies, NAMESPACE_LABEL, ORIGINAL_KEY, SecretCopy};

/// The annotation in which the chart repeats `trash.secretsIn`. Unlike the guard's `ConfigMap`, the validating
/// configuration outlasts an uninstall.
const SECRETS_IN_KEY: &str = "gitops-guard.io/secrets-in";

/// Only the metadata is watched, so the values of the copies are never in the guard's memory again.
impl Index for Copies {
    type Object = PartialObjectMeta<Secret>;
    const SOURCE: &str = "the copies of Secrets";
    const LABEL: Option<&str> = Some(NAMESPACE_LABEL);

    fn put(&mut self, secret: Self::Object) {
        let name = secret.name_any();
        let annotation = secret.annotations().get(COPY_KEY);
        match annotation.and_then(|annotation| SecretCopy::read(&name, annotation)) {
            Some(copy) => self.insert(copy),
            None => self.remove(&name),
        }
    }

    fn remove(&mut self, secret: &Self::Object) {
        self.remove(&secret.name_any());
    }
}

/// The namespace `trash.secretsIn`, as one replica of `serve` knows it.
pub struct CopyStore {
    cluster: Cluster,
    pub namespace: String,
    mirror: Mirror<Copies>,
}

impl CopyStore {
    pub fn new(cluster: Cluster, namespace: String) -> Self {
        Self {
            cluster,
            namespace,
            mirror: Mirror::default(),
        }
    }

    /// Keeps the list of copies current, for ever.
    pub async fn follow(&self, metrics: &Metrics) {
        let api = Api::namespaced(self.cluster.client.clone(), &self.namespace);
        self.mirror.follow(api, metrics).await;
    }

    /// Waits until the copies have been listed once, or the API server has forbidden that.
    pub async fn answered(&self) {
        self.mirror.health.answered().await;
    }

    /// Returns `None` if the copies cannot be listed.
    pub fn copies(&self) -> Option<RwLockReadGuard<'_, Copies>> {
        let visibility = self.mirror.health.visibility(Instant::now());
        (visibility != Visibility::Lost).then(|| self.mirror.read())
    }

    /// The copy counts towards the limits at once, and not only when the watch reports it.
    pub async fn add(&self, copy: &SecretCopy, secret: &str) -> Result<()> {
        self.cluster
            .create_secret_copy(&self.namespace, copy, secret, WriteMode::Real)
            .await?;
        self.mirror.write().insert(copy.clone());
        Ok(())
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        let path = ObjectPath::new::<Secret>(&self.namespace, name);
        self.cluster.delete(path.address()).await?;
        Copies::remove(&mut self.mirror.write(), name);
        Ok(())
    }
}

impl Cluster {
    /// The installed guard's `trash.secretsIn`. It is `None` if there is no guard, or if it copies no Secrets.
    pub async fn secrets_in(&self) -> Result<Option<String>> {
        let configurations = self.webhook_configurations(Phase::Validate).await?;
        let mut ours = configurations.iter().filter(|found| found.is_ours());
        let namespace = ours.find_map(WebhookConfiguration::secrets_in);
        Ok(namespace.map(str::to_owned))
    }

    /// Lists the copies in `secrets_in` without their values: those of one namespace's Secrets, or all.
    pub async fn secret_copies(
        &self,
        secrets_in: &str,
        of_namespace: Option<&str>,
    ) -> Result<Vec<SecretCopy>> {
        let selector = match of_namespace {
            Some(namespace) => format!("{NAMESPACE_LABEL}={namespace}"),
            None => NAMESPACE_LABEL.to_owned(),
        };
        let mut copies = Vec::new();
        let add = |secret: Json<'_>| {
            let name = secret.at("metadata.name").string();
            let annotation = secret.at("metadata.annotations").get(COPY_KEY).string();
            if let Some(copy) = SecretCopy::read(&name, &annotation) {
                copies.push(copy);
            }
        };
        let secrets = Resource::of::<Secret>();
        self.list_selected(&secrets, Some(secrets_in), &selector, Detail::Metadata, add)
            .await?;
        Ok(copies)
    }

    /// Reads the Secret that is inside a copy. Returns `None` if the copy has been removed.
    pub async fn original_of(
        &self,
        secrets_in: &str,
        copy: &SecretCopy,
    ) -> Result<Option<Object<Secret>>> {
        let Some(stored) = self.read_object(secrets_in, &copy.name).await? else {
            return Ok(None);
        };
        let is_damaged = || {
            format!(
                "the copy {secrets_in}/{} of the Secret {} is damaged; delete it to go on without it",
                copy.name, copy.original.name
            )
        };
        let original = unpack(&stored).with_context(is_damaged)?;
        let is_the_named_one = original.namespace() == copy.original.namespace
            && original.name() == copy.original.name;
        ensure!(is_the_named_one, is_damaged());
        Ok(Some(original))
    }

    /// `secret` is the original, as JSON. Does nothing if the copy exists.
    pub async fn create_secret_copy(
        &self,
        secrets_in: &str,
        copy: &SecretCopy,
        secret: &str,
        mode: WriteMode,
    ) -> Result<()> {
        let path = ObjectPath::new::<Secret>(secrets_in, &copy.name);
        let manifest = copy.manifest(secret);
        let created = self.create(path.address(), &manifest, mode).await;
        created.map_err(without_values)?;
        Ok(())
    }
}

impl WebhookConfiguration {
    pub fn secrets_in(&self) -> Option<&str> {
        self.annotation(SECRETS_IN_KEY)
    }
}

/// The reason for a failure is dropped, because a parser's error can quote what it has read.
fn unpack(copy: &Object<Secret>) -> Option<Object<Secret>> {
    let bytes = copy.data.as_ref()?.get(ORIGINAL_KEY)?;
    let text = String::from_utf8(bytes.0.clone()).ok()?;
    Object::parse(text).ok()
}

/// Takes the API server's words out of its refusal to write a Secret, unless they are of a sort that quotes no value.
/// Validation and other admission webhooks can quote any.
pub fn without_values(error: anyhow::Error) -> anyhow::Error {
    let Some(refusal) = ApiError::of(&error) else {
        return error;
    };
    let code = refusal.code;
    let message = match refusal.kind {
        ApiErrorKind::MissingRight
        | ApiErrorKind::NotFound
        | ApiErrorKind::QuotaExceeded
        | ApiErrorKind::DeniedByGuard(_)
        | ApiErrorKind::GuardUnreachable => return error,
        ApiErrorKind::DeniedByOther => {
            format!("an admission webhook or policy has denied it with the code {code}")
        }
        _ => format!("the API server has answered with the code {code}"),
    };
    let mut redacted = refusal.clone();
    redacted.message = format!("{message}; its message is withheld, since it may quote the Secret");
    redacted.into()
}
