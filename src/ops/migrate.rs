//! `gitops-guard migrate`
//!
//! An empty patch makes the API server store an object again, at the storage version. Nothing is remembered between
//! runs, and the one step that cannot be undone comes last, so a run can be cut off anywhere.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;

use crate::cli::options::ClusterOptions;
use crate::cluster::{Address, Cluster, Detail, PatchOptions, Patched, Resource};
use crate::object::text::object_name;
use crate::object::{Document, Json};
use crate::output::{self, Format, Status, counted};
use crate::rules::latent::storage_version;
use crate::schema::pruning::{dropped_property, pruned_field};

const CONCURRENT_WRITES: usize = 8;
const ATTEMPTS: usize = 5;
/// After a CRD changes, each API server goes on storing the old version for a moment.
const SETTLING_TIME: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// The CRD's name, as in widgets.example.com
    crd: String,
    /// Have the API server check each rewrite, without changing anything
    #[arg(long)]
    dry_run: bool,
    /// Go on although the storage version's schema lacks fields of an old version, which are then lost
    #[arg(long)]
    allow_pruning: bool,
    #[arg(short, long, default_value = "human")]
    output: Format,
    #[command(flatten)]
    connection: ClusterOptions,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    crd: String,
    storage_version: String,
    /// As they are when the command ends.
    stored_versions: Vec<String>,
    rewritten: usize,
    dry_run: bool,
    errors: Vec<String>,
}

struct Migration<'a> {
    arguments: &'a Arguments,
    cluster: &'a Cluster,
    crd: Json<'a>,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let cluster = arguments.connection.connect().await?;
    let text = read_crd(&cluster, &arguments.crd).await?;
    let document = Document::parse(&text)?;
    let migration = Migration { arguments, cluster: &cluster, crd: document.root() };
    let mut report = Report {
        crd: arguments.crd.clone(),
        storage_version: storage_version(migration.crd).get("name").string().into_owned(),
        stored_versions: migration
            .crd
            .at("status.storedVersions")
            .items()
            .map(|name| name.string().into_owned())
            .collect(),
        rewritten: 0,
        dry_run: arguments.dry_run,
        errors: Vec::new(),
    };
    if !report.is_migrated() {
        if !arguments.allow_pruning {
            migration.refuse_to_prune(&report).await?;
        }
        migration.rewrite_all(&mut report).await?;
        if report.errors.is_empty() && !arguments.dry_run && arguments.connection.namespace.is_none() {
            migration.trim(&report.storage_version).await?;
            report.stored_versions = vec![report.storage_version.clone()];
        }
    }
    match arguments.output {
        Format::Json => output::json(&report)?,
        Format::Human => output::print(&report.text()?)?,
    }
    Ok(Status::of((!report.is_migrated()).into(), report.errors.len()))
}

async fn read_crd(cluster: &Cluster, name: &str) -> Result<String> {
    let crd = cluster
        .get(Address { resource: &Resource::crds(), namespace: "", name })
        .await
        .with_context(|| format!("cannot read CRD {name}"))?;
    crd.with_context(|| format!("the cluster has no CRD called {name}; `kubectl get crds` lists their names"))
}

impl Migration<'_> {
    fn resource(&self, version: Json<'_>) -> Resource {
        let [group, names, scope] = self.crd.get("spec").pick(["group", "names", "scope"]);
        let [kind_name, plural] = names.pick(["kind", "plural"]).map(|name| name.string().into_owned());
        Resource {
            api_version: format!("{}/{}", group.string(), version.get("name").string()),
            kind_name,
            plural,
            namespaced: scope.is("Namespaced"),
        }
    }

    async fn refuse_to_prune(&self, report: &Report) -> Result<()> {
        let spec = self.crd.get("spec");
        if spec.at("conversion.strategy").is("Webhook") || spec.get("preserveUnknownFields").is_true() {
            return Ok(());
        }
        let new = storage_version(self.crd).at("schema.openAPIV3Schema");
        let is_stored = |version: &Json<'_>| report.stored_versions.iter().any(|name| version.get("name").is(name));
        for version in spec.get("versions").items().filter(is_stored) {
            let Some(property) = dropped_property(version.at("schema.openAPIV3Schema"), new) else { continue };
            let mut evidence = None;
            if version.get("served").is_true() {
                let look = |object: Json<'_>| {
                    let [namespace, name] = object.get("metadata").pick(["namespace", "name"]).map(Json::string);
                    let describe =
                        |field| format!("{} has {field}", object_name(&object.get("kind").string(), &namespace, &name));
                    evidence = evidence.take().or_else(|| pruned_field(object, new).map(describe));
                };
                self.cluster
                    .list(&self.resource(version), self.arguments.connection.namespace.as_deref(), Detail::Whole, look)
                    .await?;
            } else {
                evidence = Some(format!(
                    "objects stored as {}, which is not served, may have {property}",
                    version.get("name").string()
                ));
            }
            if let Some(evidence) = evidence {
                bail!(
                    "{evidence}, which {} lacks and a rewrite would drop; pass --allow-pruning to accept that",
                    report.storage_version
                );
            }
        }
        Ok(())
    }

    async fn rewrite_all(&self, report: &mut Report) -> Result<()> {
        let versions = [storage_version(self.crd)].into_iter().chain(self.crd.at("spec.versions").items());
        let resource = self.resource(
            versions
                .into_iter()
                .find(|version| version.get("served").is_true())
                .context("the CRD serves no version")?,
        );
        if !self.arguments.dry_run {
            tokio::time::sleep(SETTLING_TIME).await;
        }
        // All names come first, since a list that is continued for minutes expires.
        let mut names = Vec::new();
        let note = |object: Json<'_>| {
            names.push(object.get("metadata").pick(["namespace", "name"]).map(|part| part.string().into_owned()));
        };
        self.cluster.list(&resource, self.arguments.connection.namespace.as_deref(), Detail::Metadata, note).await?;

        let progress = output::progress("rewriting", names.len());
        let rewrites = stream::iter(&names)
            .map(|[namespace, name]| self.rewrite(Address { resource: &resource, namespace, name }));
        let mut rewrites = rewrites.buffer_unordered(CONCURRENT_WRITES);
        while let Some(result) = rewrites.next().await {
            progress.inc(1);
            match result {
                Ok(patched) => report.rewritten += usize::from(patched == Patched::Done),
                Err(error) => report.errors.push(format!("{error:#}")),
            }
        }
        Ok(())
    }

    async fn rewrite(&self, object: Address<'_>) -> Result<Patched> {
        let options = PatchOptions { dry_run: self.arguments.dry_run, status: false };
        let attempts = async {
            for _ in 0..ATTEMPTS {
                match self.cluster.patch(object, &json!({}), options).await? {
                    Patched::Conflict => {}
                    // A webhook can answer 404 as well.
                    Patched::Gone if self.cluster.get(object).await?.is_some() => {}
                    settled => return Ok(settled),
                }
            }
            bail!("the API server refused {ATTEMPTS} attempts")
        };
        attempts.await.with_context(|| {
            format!("cannot rewrite {}", object_name(&object.resource.kind_name, object.namespace, object.name))
        })
    }

    /// Any change to the CRD's spec stops this, since the storage version may have changed and changed back.
    async fn trim(&self, storage: &str) -> Result<()> {
        fn incarnation(crd: Json<'_>) -> [&str; 2] {
            crd.get("metadata").pick(["uid", "generation"]).map(Json::text)
        }
        let address = Address { resource: &Resource::crds(), namespace: "", name: &self.arguments.crd };
        for _ in 0..ATTEMPTS {
            let text = read_crd(self.cluster, address.name).await?;
            let now = Document::parse(&text)?;
            ensure!(
                incarnation(now.root()) == incarnation(self.crd),
                "the CRD changed during the migration, so nothing was trimmed; run it again"
            );
            let lock = now.root().at("metadata.resourceVersion").string();
            let patch = json!({"metadata": {"resourceVersion": lock}, "status": {"storedVersions": [storage]}});
            let patched = self.cluster.patch(address, &patch, PatchOptions { dry_run: false, status: true }).await;
            if patched.context("cannot trim status.storedVersions")? == Patched::Done {
                return Ok(());
            }
        }
        bail!("the CRD kept changing, so nothing was trimmed; run it again")
    }
}

impl Report {
    fn is_migrated(&self) -> bool {
        self.stored_versions.iter().all(|version| *version == self.storage_version)
    }

    fn text(&self) -> Result<String, std::fmt::Error> {
        let mut text = output::error_lines(&self.errors);
        let (verb, objects) =
            (if self.dry_run { "would rewrite" } else { "rewrote" }, counted(self.rewritten, "object"));
        writeln!(text, "{}: {verb} {objects} as {}", self.crd, self.storage_version)?;
        let verdict = if self.is_migrated() {
            "other versions can be dropped"
        } else {
            "it is trimmed only after a real run rewrites every object, in all namespaces"
        };
        writeln!(text, "status.storedVersions is [{}]; {verdict}", self.stored_versions.join(", "))?;
        Ok(text)
    }
}
