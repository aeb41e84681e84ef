//! `gitops-guard resize`
//!
//! A claim template cannot be changed, and claims do not follow it anyway. So this grows the claims, deletes the
//! `StatefulSet` as an orphan and creates it again from a saved copy. The steps around the delete are those of
//! `workload`, which `mend` takes too.

mod checks;
pub(super) mod growth;
mod replacement;
mod saved;
pub(super) mod size;
mod snapshot;
mod stateful_set;
mod summary;

use anyhow::{Context, Result};
use size::{SizeArgument, Sizes};
use snapshot::SetSnapshot;
use summary::ResizeSummary;

use super::procedure::{Command, Invocation, Plan, Procedure, Step, Summary, Title, name_of_kind};
use crate::cluster::Cluster;
use crate::object::Kind;
use crate::object::text::object_name;
use crate::output::Status;

#[derive(clap::Args)]
#[expect(clippy::doc_markdown, reason = "these lines are the help text")]
pub struct Arguments {
    /// The name of the StatefulSet, such as db or sts/db
    #[arg(value_parser = name_of_kind(Kind::STATEFUL_SET))]
    name: String,
    /// The new size, such as 20Gi. If there are several volumeClaimTemplates, name each one that grows, as in data=20Gi
    #[arg(long, value_name = "[TEMPLATE=]SIZE", required = true)]
    to: Vec<SizeArgument>,
}

impl Command for Arguments {
    async fn run(&self, invocation: &Invocation) -> Result<Status> {
        let namespace = invocation.namespace_or_default();
        let resize = Resize::new(&invocation.cluster, namespace, self).await;
        let resize = resize.with_context(|| title(namespace, &self.name).cannot_begin())?;
        invocation.run(resize).await
    }
}

struct Resize<'a> {
    namespace: &'a str,
    name: &'a str,
    sizes: Sizes,
}

fn title(namespace: &str, name: &str) -> Title {
    Title::new("resize", object_name("StatefulSet", namespace, name))
}

impl<'a> Resize<'a> {
    async fn new(cluster: &Cluster, namespace: &'a str, arguments: &'a Arguments) -> Result<Self> {
        let snapshot = SetSnapshot::read(cluster, namespace, &arguments.name).await?;
        let templates = snapshot.live_or_saved()?.claim_templates();
        Ok(Self {
            namespace,
            name: &arguments.name,
            sizes: size::by_template(&arguments.to, templates)?,
        })
    }
}

impl Procedure for Resize<'_> {
    type Snapshot = SetSnapshot;

    fn title(&self) -> Title {
        title(self.namespace, self.name)
    }

    async fn read(&mut self, cluster: &Cluster) -> Result<SetSnapshot> {
        SetSnapshot::read(cluster, self.namespace, self.name).await
    }

    fn plan(&self, snapshot: &SetSnapshot) -> Result<Plan> {
        let mut plan = Plan::default();
        let growth = growth::steps(&snapshot.dependents.claims, &self.sizes);
        replacement::plan_handover(&mut plan, snapshot)?;
        if let Some(live) = snapshot.set_to_replace(&self.sizes) {
            plan.then_all(growth);
            replacement::plan_from_start(&mut plan, snapshot, live, &self.sizes)?;
        } else if let Some(saved) = &snapshot.saved {
            replacement::plan_after_delete(&mut plan, snapshot, &saved.copy, &self.sizes)?;
            // The growth gets no dry run here, since a claim that cannot grow must not keep the StatefulSet deleted.
            plan.then_all(growth.into_iter().map(Step::without_dry_run).collect());
        } else {
            plan.then_all(growth);
        }
        Ok(plan)
    }

    async fn check(&self, cluster: &Cluster, snapshot: &SetSnapshot) -> Result<()> {
        let set_to_replace = snapshot.set_to_replace(&self.sizes);
        let is_past_delete = set_to_replace.is_none() && snapshot.saved.is_some();
        if is_past_delete {
            return Ok(());
        }
        growth::refuse_unbound_claims(&snapshot.dependents.claims, &self.sizes)?;
        if let Some(live) = set_to_replace {
            checks::refuse_to_disturb(live)?;
            checks::refuse_under_helm_release(live)?;
            let manifest = snapshot.copy_of(live)?.manifest(&self.sizes)?;
            checks::rehearse_creation(cluster, live, manifest).await?;
        }
        Ok(())
    }

    fn summary(&self, snapshot: &SetSnapshot) -> impl Summary {
        ResizeSummary::new(self.namespace, self.name, &self.sizes, snapshot)
    }
}
