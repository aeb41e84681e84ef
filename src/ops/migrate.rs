//! `gitops-guard migrate`
//!
//! Any write makes the API server store an object again, at the storage version. Nothing is remembered between runs,
//! and the one step that cannot be undone comes last, so a run can be cut off anywhere.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;

use super::rewrite::{Rewriter, read_crd, resource};
use crate::cluster::{Address, Cluster, Detail, PatchOptions, Patched, Resource};
use crate::object::text::object_name;
use crate::object::{Document, Json};
use crate::output::{self, Format, Status, counted};
use crate::rules::crd::{Definition, Route, Version, age_order};
use crate::schema::pruning::pruned_field;

const CONCURRENT_WRITES: usize = 8;
const ATTEMPTS: usize = 5;
/// After a CRD changes, each API server goes on storing the old version for a moment.
const SETTLING_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub crd: &'a str,
    pub namespace: Option<&'a str>,
    pub dry_run: bool,
    pub allow_pruning: bool,
    pub format: Format,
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
    options: Options<'a>,
    cluster: &'a Cluster,
    crd: Definition<'a>,
}

pub async fn run(cluster: &Cluster, options: Options<'_>) -> Result<Status> {
    let text = read_existing_crd(cluster, options.crd).await?;
    let document = Document::parse(&text)?;
    let crd = Definition(document.root());
    let migration = Migration {
        options,
        cluster,
        crd,
    };
    let mut report = Report {
        crd: options.crd.to_owned(),
        storage_version: crd.storage().name().into_owned(),
        stored_versions: crd.stored_names().map(String::from).collect(),
        rewritten: 0,
        dry_run: options.dry_run,
        errors: Vec::new(),
    };
    match Route::of(crd) {
        Some(route) => migration.rewrite_all(&route, &mut report).await?,
        None => ensure!(report.is_trimmed(), "the CRD serves no version"),
    }
    if !report.is_trimmed()
        && report.errors.is_empty()
        && !options.dry_run
        && options.namespace.is_none()
    {
        migration.trim(&report.storage_version).await?;
        report.stored_versions = vec![report.storage_version.clone()];
    }
    match options.format {
        Format::Json => output::json(&report)?,
        Format::Human => output::print(&report.text()?)?,
    }
    Ok(Status::of(
        (!report.is_trimmed() || report.leaves_objects()).into(),
        report.errors.len(),
    ))
}

async fn read_existing_crd(cluster: &Cluster, name: &str) -> Result<String> {
    let crd = read_crd(cluster, name).await?;
    crd.with_context(|| {
        format!("the cluster has no CRD called {name}; `kubectl get crds` lists their names")
    })
}

impl Migration<'_> {
    async fn rewrite_all(&self, route: &Route<'_>, report: &mut Report) -> Result<()> {
        let Options {
            dry_run,
            allow_pruning,
            ..
        } = self.options;
        let is_upcoming = |version: Version<'_>| {
            let is_newer = age_order(&version.name()) > age_order(&report.storage_version);
            is_newer && version.is_served() && !self.crd.has_stored(version)
        };
        let rewriter = Rewriter {
            allow_pruning,
            ..Rewriter::along(self.cluster, self.crd, route, is_upcoming, dry_run)
        };
        if !report.is_trimmed() && !dry_run {
            tokio::time::sleep(SETTLING_TIME).await;
        }
        let names = self.names(&rewriter, report).await?;
        if !names.is_empty() && !allow_pruning {
            self.refuse_to_prune(route).await?;
        }

        let progress = output::progress("rewriting", names.len());
        let rewrite = async |[namespace, name]: &[String; 2]| {
            let result = rewriter
                .rewrite([namespace, name], |_| Ok(Some(json!({}))))
                .await;
            result.with_context(|| {
                format!(
                    "cannot rewrite {}",
                    object_name(&rewriter.resource.kind_name, namespace, name)
                )
            })
        };
        let mut rewrites = stream::iter(&names)
            .map(rewrite)
            .buffer_unordered(CONCURRENT_WRITES);
        while let Some(result) = rewrites.next().await {
            progress.inc(1);
            match result {
                Ok(is_there) => report.rewritten += usize::from(is_there),
                Err(error) => report.errors.push(format!("{error:#}")),
            }
        }
        Ok(())
    }

    /// The objects that may be stored as another version, or whose managedFields name one. All names come before any
    /// write, since a list that is continued for minutes expires.
    async fn names(&self, rewriter: &Rewriter<'_>, report: &Report) -> Result<Vec<[String; 2]>> {
        let lasts = |entry: Json<'_>| {
            rewriter
                .lasting_versions
                .iter()
                .any(|name| entry.get("apiVersion").is(name))
        };
        let mut names = Vec::new();
        let note = |object: Json<'_>| {
            let [namespace, name, entries] =
                object
                    .get("metadata")
                    .pick(["namespace", "name", "managedFields"]);
            if !report.is_trimmed() || !entries.items().all(lasts) {
                names.push([namespace, name].map(|part| part.string().into_owned()));
            }
        };
        self.cluster
            .list(
                &rewriter.resource,
                self.options.namespace,
                Detail::Metadata,
                note,
            )
            .await?;
        Ok(names)
    }

    /// Stops before the first write, where the schemas tell that there would be a loss.
    async fn refuse_to_prune(&self, route: &Route<'_>) -> Result<()> {
        const WAY_OUT: &str = "pass --allow-pruning to accept that";
        if let Some(blind_spot) = &route.blind_spot {
            bail!("{blind_spot} and a rewrite would drop; serve that version, or {WAY_OUT}");
        }
        let storage = self.crd.storage();
        for witness in route
            .witnesses
            .iter()
            .filter(|_| !self.crd.converts_by_webhook())
        {
            let (resource, mut evidence) = (resource(self.crd, *witness), None);
            let look = |object: Json<'_>| {
                let [namespace, name] = object
                    .get("metadata")
                    .pick(["namespace", "name"])
                    .map(Json::string);
                let describe = |field| {
                    format!(
                        "{} has {field}",
                        object_name(&resource.kind_name, &namespace, &name)
                    )
                };
                evidence = evidence
                    .take()
                    .or_else(|| pruned_field(object, storage.schema()).map(describe));
            };
            self.cluster
                .list(&resource, self.options.namespace, Detail::Whole, look)
                .await?;
            if let Some(evidence) = evidence {
                bail!(
                    "{evidence}, which {} lacks and a rewrite would drop; {WAY_OUT}",
                    storage.name()
                );
            }
        }
        Ok(())
    }

    /// Any change to the CRD's spec stops this, since the storage version may have changed and changed back.
    async fn trim(&self, storage: &str) -> Result<()> {
        fn incarnation(crd: Json<'_>) -> [&str; 2] {
            crd.get("metadata")
                .pick(["uid", "generation"])
                .map(Json::text)
        }
        let address = Address {
            resource: &Resource::crds(),
            namespace: "",
            name: self.options.crd,
        };
        for _ in 0..ATTEMPTS {
            let text = read_existing_crd(self.cluster, address.name).await?;
            let now = Document::parse(&text)?;
            ensure!(
                incarnation(now.root()) == incarnation(self.crd.0),
                "the CRD changed during the migration, so nothing was trimmed; run it again"
            );
            let lock = now.root().at("metadata.resourceVersion").string();
            let patch = json!({"metadata": {"resourceVersion": lock}, "status": {"storedVersions": [storage]}});
            let patched = self
                .cluster
                .patch(
                    address,
                    &patch,
                    PatchOptions {
                        dry_run: false,
                        status: true,
                    },
                )
                .await;
            if patched.context("cannot trim status.storedVersions")? == Patched::Done {
                return Ok(());
            }
        }
        bail!("the CRD kept changing, so nothing was trimmed; run it again")
    }
}

impl Report {
    fn is_trimmed(&self) -> bool {
        self.stored_versions
            .iter()
            .all(|version| *version == self.storage_version)
    }

    /// Whether managedFields may still name other versions.
    fn leaves_objects(&self) -> bool {
        !self.errors.is_empty() || (self.dry_run && self.rewritten > 0)
    }

    fn text(&self) -> Result<String, std::fmt::Error> {
        let mut text = output::error_lines(&self.errors);
        let (verb, objects) = (
            if self.dry_run {
                "would rewrite"
            } else {
                "rewrote"
            },
            counted(self.rewritten, "object"),
        );
        writeln!(
            text,
            "{}: {verb} {objects} as {}",
            self.crd, self.storage_version
        )?;
        let verdict = match (self.is_trimmed(), self.leaves_objects()) {
            (true, false) => "other versions can be dropped",
            (true, true) => {
                "managedFields names other versions until a real run rewrites every object"
            }
            (false, _) => {
                "it is trimmed only after a real run rewrites every object, in all namespaces"
            }
        };
        writeln!(
            text,
            "status.storedVersions is [{}]; {verdict}",
            self.stored_versions.join(", ")
        )?;
        Ok(text)
    }
}
