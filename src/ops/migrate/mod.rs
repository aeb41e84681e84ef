//! `gitops-guard migrate`
//!
//! Any write makes the API server store an object again, at the storage version. So this rewrites every object of a
//! CRD, and then trims its `status.storedVersions`. Nothing is remembered between runs, and the trim, which cannot be
//! undone, comes last. So a run can be cut off anywhere.

mod pruning;
mod rewriting;
mod summary;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rewriting::RewriteAll;
use serde_json::json;
use summary::MigrationSummary;

use super::consent::Consent;
use super::procedure::{Invocation, Plan, Procedure, Step, Summary, Title, Write};
use super::rewrite::read_crd;
use crate::cluster::objects::ObjectPath;
use crate::cluster::{Cluster, Resource};
use crate::object::Document;
use crate::output::{Status, counted};
use crate::rules::crd::Definition;

/// How long to wait before rewriting. After a CRD changes, each API server goes on storing the old version for a
/// moment.
const SETTLING_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub crd: &'a str,
    pub allow_pruning: bool,
}

pub async fn run(invocation: &Invocation, request: Request<'_>) -> Result<Status> {
    let cluster = &invocation.cluster;
    let namespace = invocation.namespace.as_deref();
    let is_dry_run = invocation.consent == Consent::DryRun;

    let at_start = CrdSnapshot::read(cluster, request.crd).await?;
    if !at_start.is_trimmed() && !is_dry_run {
        tokio::time::sleep(SETTLING_TIME).await;
    }
    let options = rewriting::Options {
        namespace: namespace.map(str::to_owned),
        allow_pruning: request.allow_pruning,
        is_dry_run,
    };
    let rewrite = RewriteAll::list(cluster, at_start.text.clone(), options).await?;
    let migration = Migration {
        request,
        namespace,
        is_dry_run,
        at_start,
        rewrite: Rc::new(rewrite),
    };
    invocation.run(migration).await
}

struct Migration<'a> {
    request: Request<'a>,
    namespace: Option<&'a str>,
    is_dry_run: bool,
    at_start: CrdSnapshot,
    /// The task that rewrites the objects. It has to remember whether it has run, since no client can see in which
    /// version an object is stored.
    rewrite: Rc<RewriteAll>,
}

struct CrdSnapshot {
    text: String,
    uid: String,
    generation: Option<i64>,
    resource_version: String,
    storage_version: String,
    stored_versions: Vec<String>,
}

impl CrdSnapshot {
    async fn read(cluster: &Cluster, name: &str) -> Result<Self> {
        let text = read_crd(cluster, name).await?.with_context(|| {
            format!("the cluster has no CRD called {name}; `kubectl get crds` lists their names")
        })?;
        let document = Document::parse(&text)?;
        let crd = Definition(document.root());
        let metadata = document.root().get("metadata");
        Ok(Self {
            uid: metadata.get("uid").string().into_owned(),
            generation: metadata.get("generation").as_integer(),
            resource_version: metadata.get("resourceVersion").string().into_owned(),
            storage_version: crd.storage().name().into_owned(),
            stored_versions: crd.stored_names().map(String::from).collect(),
            text: text.clone(),
        })
    }

    fn is_trimmed(&self) -> bool {
        let mut versions = self.stored_versions.iter();
        versions.all(|version| *version == self.storage_version)
    }

    fn has_same_spec_as(&self, other: &Self) -> bool {
        self.uid == other.uid && self.generation == other.generation
    }
}

impl Migration<'_> {
    fn trim(&self, crd: &CrdSnapshot) -> Step {
        let object = ObjectPath {
            resource: Resource::crds(),
            namespace: String::new(),
            name: self.request.crd.to_owned(),
        };
        let patch = json!({
            "metadata": {"resourceVersion": crd.resource_version},
            "status": {"storedVersions": [crd.storage_version]},
        });
        let description = format!("set status.storedVersions to [{}]", crd.storage_version);
        // The step has no dry run, so that a user who may not patch the CRD's status can still rewrite the objects.
        Step::write(description, Write::PatchStatus { object, patch }).without_dry_run()
    }
}

impl Procedure for Migration<'_> {
    type Snapshot = CrdSnapshot;

    fn title(&self) -> Title {
        Title::new("migrate", self.request.crd.to_owned())
    }

    async fn read(&mut self, cluster: &Cluster) -> Result<CrdSnapshot> {
        CrdSnapshot::read(cluster, self.request.crd).await
    }

    fn plan(&self, crd: &CrdSnapshot) -> Result<Plan> {
        let mut plan = Plan::default();
        if self.rewrite.is_pending() {
            let objects = counted(self.rewrite.object_count(), "object");
            let description = format!(
                "rewrite {objects} in the storage version {}",
                self.at_start.storage_version
            );
            plan.then(Step::task(description, self.rewrite.clone()));
        }

        let covers_every_object = self.namespace.is_none() && self.rewrite.errors().is_empty();
        if covers_every_object && !self.at_start.is_trimmed() && !crd.is_trimmed() {
            // Any change to the spec prevents the trim, since the storage version may have changed and changed back.
            ensure!(
                crd.has_same_spec_as(&self.at_start),
                "the CRD changed during the migration, so status.storedVersions was left as it is; run the command \
                 again"
            );
            plan.then(self.trim(crd));
        }
        Ok(plan)
    }

    async fn check(&self, cluster: &Cluster, _crd: &CrdSnapshot) -> Result<()> {
        if self.request.allow_pruning || self.rewrite.object_count() == 0 {
            return Ok(());
        }
        let document = Document::parse(&self.at_start.text)?;
        pruning::refuse_to_prune(cluster, Definition(document.root()), self.namespace).await
    }

    fn summary(&self, crd: &CrdSnapshot) -> impl Summary {
        MigrationSummary {
            crd: self.request.crd,
            storage_version: &self.at_start.storage_version,
            stored_versions: crd.stored_versions.clone(),
            rewritten: self.rewrite.rewritten(),
            dry_run: self.is_dry_run,
            errors: self.rewrite.errors(),
        }
    }
}
