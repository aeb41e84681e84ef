//! One object that `mend` deletes so that the GitOps tool can create it again: its current state, and the steps before
//! and after the tool does so.
//!
//! Meanwhile a workload's pods and claims are *held*: their Namespace is made their owner, so that they survive. The
//! *handover* gives them to the new workload. The *return* restores the old object from its saved copy.

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::bridge;
use super::copy::{self, SavedCopy};
use super::rejection;
use crate::cluster::objects::ObjectPath;
use crate::cluster::{AnyObject, Cluster, Detail, Fields, Resource};
use crate::ops::procedure::steps::orphan;
use crate::ops::procedure::{Plan, Step, Write};
use crate::ops::resize::growth;
use crate::ops::resize::size::{Size, Sizes};
use crate::ops::sync::journal::{Journal, OldObject, Outcome};
use crate::ops::sync::replaceable::{self, ReplaceableKind};
use crate::ops::workload::{self, Dependents, Listings};

pub struct Replacement {
    pub old: OldObject,
    /// Why the object that the tool has created must not stay.
    pub objection: Option<String>,
    pub copy_path: ObjectPath,
    live: Option<AnyObject>,
    copy: Option<SavedCopy>,
    /// The pods, `ReplicaSet`s and claims of a workload. This is `None` for other kinds.
    dependents: Option<Dependents>,
    /// What the run has to delete at its end: a temporary binding, or the pods of a finished Job.
    leftovers: Vec<AnyObject>,
    /// Whether a temporary `ReplicaSet` must serve during a change of labels. See the `bridge` module.
    needs_bridge: bool,
    /// Whether the journal already says what has become of the old object.
    is_decided: bool,
    /// Whether the new object is a rejected Secret that has no copy yet.
    must_save_rejected: bool,
}

impl Replacement {
    pub async fn read(listings: &Listings<'_>, journal: &Journal, old: &OldObject) -> Result<Self> {
        let cluster = listings.cluster;
        let copy_path = copy::holder_path(&journal.sync, old);
        let mut replacement = Self {
            live: cluster.read_any(&old.path()).await?,
            copy: SavedCopy::read(cluster, &copy_path, old).await?,
            leftovers: read_leftovers(cluster, old).await?,
            old: old.clone(),
            objection: None,
            dependents: None,
            needs_bridge: false,
            is_decided: journal.outcomes.contains_key(&old.uid),
            must_save_rejected: false,
            copy_path,
        };
        if old.kind.is_workload() {
            replacement.dependents = replacement.read_dependents(listings).await?;
        }
        if old.kind == ReplaceableKind::Deployment
            && let Some(intact) = replacement.intact()
        {
            replacement.needs_bridge =
                bridge::is_needed(listings, intact, &old.selector_labels).await?;
        }
        replacement.objection = replacement.find_objection(cluster).await?;
        if old.kind == ReplaceableKind::Secret
            && replacement.objection.is_some()
            && let Some(rejected) = replacement.successor()
        {
            let saved = cluster.read_any(&rejection::copy_path(rejected)).await?;
            replacement.must_save_rejected = saved.is_none();
        }
        Ok(replacement)
    }

    async fn read_dependents(&self, listings: &Listings<'_>) -> Result<Option<Dependents>> {
        let Some(workload) = self.as_it_was().or(self.live.as_ref()) else {
            return Ok(None);
        };
        let dependents = Dependents::read(listings, workload, self.live.as_ref()).await?;
        if self.as_it_was().is_none() && dependents.is_any_held() {
            bail!(
                "{} is gone, and with it the number of replicas that {} had",
                self.copy_path.title(),
                self.title()
            );
        }
        Ok(Some(dependents))
    }

    pub fn title(&self) -> String {
        self.old.path().title()
    }

    /// The old object, for as long as it is there.
    fn original(&self) -> Option<&AnyObject> {
        self.live.as_ref().filter(|live| live.uid() == self.old.uid)
    }

    /// The old object, if its deletion has not begun.
    pub fn intact(&self) -> Option<&AnyObject> {
        self.original().filter(|live| !live.is_terminating())
    }

    /// The new object that has the old one's name, unless it is being deleted too.
    fn successor(&self) -> Option<&AnyObject> {
        let live = self.live.as_ref()?;
        if live.uid() == self.old.uid || live.is_terminating() {
            return None;
        }
        Some(live)
    }

    /// The old object if it still exists, and otherwise its saved copy.
    fn as_it_was(&self) -> Option<&AnyObject> {
        let saved = self.copy.as_ref().map(|copy| &copy.object);
        self.original().or(saved)
    }

    /// Whether the object that has the name now, old or new, is being deleted.
    pub fn is_going(&self) -> bool {
        self.live.as_ref().is_some_and(AnyObject::is_terminating)
    }

    /// Whether the old object has to be created again from its copy. A Job has no copy, since it would run again.
    pub fn has_to_come_back(&self) -> bool {
        let is_missing = self.live.is_none() || self.is_going();
        self.copy.is_some() && (is_missing || self.objection.is_some())
    }

    /// What has become of the old object, if this reading is the one that shows it.
    pub fn outcome(&self) -> Option<Outcome> {
        if self.successor().is_some_and(copy::is_returning) {
            return Some(Outcome::Returned);
        }
        let is_accepted = self.successor().is_some() && self.objection.is_none();
        let is_gone_for_good = self.old.kind == ReplaceableKind::Job && self.intact().is_none();
        if !self.is_decided && (is_accepted || is_gone_for_good) {
            return Some(Outcome::Replaced);
        }
        None
    }

    /// Why the new object must be replaced by the old one again. Only a Secret or a `StatefulSet` can be rejected, and
    /// a `StatefulSet` only while some of the old pods or claims are still held.
    async fn find_objection(&self, cluster: &Cluster) -> Result<Option<String>> {
        let Some(new) = self.successor() else {
            return Ok(None);
        };
        let Some(old) = self.as_it_was() else {
            return Ok(None);
        };
        // A Secret is checked only once, because its values may rightly change afterwards.
        if let Some(failed) = &self.old.failed_revision
            && !self.is_decided
        {
            return rejection::objection(cluster, failed, old, new).await;
        }
        let is_any_held = self
            .dependents
            .as_ref()
            .is_some_and(Dependents::is_any_held);
        if self.old.kind != ReplaceableKind::StatefulSet || !is_any_held {
            return Ok(None);
        }
        if let Some(objection) = replaceable::objection_to_stateful_set(old, new) {
            return Ok(Some(objection));
        }
        for step in self.growth(old, new) {
            if let Err(error) = step.rehearse(cluster).await {
                return Ok(Some(format!(
                    "Put the earlier size back in Git, because mend {error:#}"
                )));
            }
        }
        Ok(None)
    }

    /// The steps that grow the claims of each template that asks for more than it did.
    fn growth(&self, old: &Value, new: &Value) -> Vec<Step> {
        let Some(dependents) = &self.dependents else {
            return Vec::new();
        };
        let before = sizes_of(old);
        let mut sizes = sizes_of(new);
        sizes.retain(|template, size| size.exceeds(before.get(template)));
        growth::steps(&dependents.claims, &sizes)
    }

    /// The steps that must be done before the old object goes.
    pub fn plan_preparation(&self, plan: &mut Plan) {
        let title = self.title();
        if let Some(original) = self.original()
            && self.old.kind != ReplaceableKind::Job
            && let Some(write) = copy::save(&self.copy_path, original, self.copy.as_ref())
        {
            let description = format!("save a copy of {title} in {}", self.copy_path.title());
            plan.then(Step::write(description, write));
        }
        let Some(intact) = self.intact() else {
            return;
        };
        plan.note(format!("{title}: {}", self.consequence(intact)));
        if self.old.kind.is_binding() && self.leftovers.is_empty() {
            plan.then(create_temporary_binding(&self.old, intact));
        }
        let Some(dependents) = &self.dependents else {
            return;
        };
        let new_labels = &self.old.selector_labels;
        let as_json = new_labels
            .iter()
            .map(|(key, value)| (key.clone(), json!(value)));
        plan.then_writes(
            format!("add the labels of the new selector to the pods of {title}"),
            workload::add_missing_labels(dependents, &as_json.collect()),
        );
        if self.needs_bridge {
            bridge::plan_start(plan, intact, dependents, new_labels);
        }
    }

    /// What the user should know before agreeing to the removal.
    fn consequence(&self, intact: &AnyObject) -> &'static str {
        match self.old.kind {
            ReplaceableKind::Deployment if workload::is_recreated_at_once(intact) => {
                "it has no pods until the sync has passed, because its strategy is Recreate"
            }
            ReplaceableKind::Deployment => {
                "its old pods keep serving until the new ones, which all start at once, are ready"
            }
            ReplaceableKind::StatefulSet | ReplaceableKind::DaemonSet => {
                "its pods keep running, and restart only if they have to change. If a Service changes its selector \
                 in the same sync, it can be without endpoints for a few seconds"
            }
            ReplaceableKind::Job => {
                "the Job runs again. The old Job and its logs are deleted for good"
            }
            ReplaceableKind::RoleBinding | ReplaceableKind::ClusterRoleBinding => {
                "its subjects keep their rights, and have both roles for a moment"
            }
            ReplaceableKind::ConfigMap | ReplaceableKind::Secret => {
                "no pod that needs it can start until the sync has passed, and running pods keep the old values"
            }
            ReplaceableKind::StorageClass => {
                "no volume of this class is created or expanded until the sync has passed, and existing volumes keep \
                 their settings. If several StorageClasses are the default, Kubernetes uses the newest"
            }
            ReplaceableKind::Service => {
                "it takes no traffic until the sync has passed, and its addresses and node ports can change"
            }
        }
    }

    /// Plans the deletion of the old object, or of a new object that has been rejected.
    pub fn plan_removal(&self, plan: &mut Plan) {
        let Some(live) = &self.live else {
            return;
        };
        if self.successor().is_some() && self.objection.is_none() {
            return;
        }
        if let Some(dependents) = &self.dependents {
            workload::plan_removal(plan, live, dependents, &self.old.selector_labels);
            return;
        }
        if !live.is_terminating() {
            plan.then(orphan(live));
        }
        plan.then(Step::wait_for(&format!("{} to be gone", self.title())));
    }

    pub fn announce_handover(&self, plan: &mut Plan) {
        if let Some(dependents) = &self.dependents
            && self.successor().is_none()
        {
            workload::announce_handover(plan, dependents);
        }
    }

    /// Plans the steps that follow once an acceptable object has the old one's name: growing the claims, handing over
    /// the pods and claims, and restoring managedFields if the object was created from the saved copy.
    pub fn plan_handover(&self, plan: &mut Plan) {
        let Some(new) = self.successor().filter(|_| self.objection.is_none()) else {
            return;
        };
        let Some(copy) = &self.copy else {
            return;
        };
        if let Some(dependents) = &self.dependents {
            if dependents.is_any_held() {
                plan.then_all(self.growth(&copy.object, new));
            }
            workload::plan_handover(plan, &copy.object, new, self.old.new_replicas, dependents);
        }
        if copy::is_returning(new) {
            plan.then(Step::write(
                self.describe_end_of_return(),
                copy.finish_return(new),
            ));
        }
    }

    fn describe_end_of_return(&self) -> String {
        format!("restore the managedFields of {}", self.title())
    }

    /// Plans the steps that restore the earlier state, if the tool has not created an acceptable new object.
    pub fn plan_return(&self, plan: &mut Plan) {
        if let Some(intact) = self.intact() {
            if let Some(dependents) = &self.dependents {
                // The removal has stopped before the delete, so the workload takes back its own pods and claims.
                let (old, new) = (intact, intact);
                workload::plan_handover(plan, old, new, None, dependents);
            }
            if let Some(step) = workload::remove_finalizer(intact) {
                plan.then(step);
            }
            return;
        }
        let Some(copy) = self.copy.as_ref().filter(|_| self.has_to_come_back()) else {
            return;
        };
        let title = self.title();
        if self.must_save_rejected
            && let Some(rejected) = self.successor()
        {
            plan.then(rejection::save(rejected));
        }
        self.plan_removal(plan);
        if let Some(dependents) = &self.dependents {
            plan.then_writes(
                format!("give the pods of {title} their old labels"),
                workload::relabel_for_return(&copy.object, dependents),
            );
        }
        let description = format!("bring back the old {title} from its copy");
        plan.then(Step::write(description, copy.create_again()).without_dry_run());
        if let Some(dependents) = &self.dependents {
            workload::announce_handover(plan, dependents);
        }
        plan.then(Step::later(self.describe_end_of_return()));
    }

    fn describe_leftovers(&self) -> Option<String> {
        if self.old.kind.is_binding() {
            return Some(format!(
                "delete {}",
                temporary_binding_path(&self.old).title()
            ));
        }
        if self.old.kind == ReplaceableKind::Job {
            return Some(format!(
                "delete the finished pods of the old {}",
                self.title()
            ));
        }
        None
    }

    fn describe_deletion_of_copy(&self) -> String {
        format!("delete {}", self.copy_path.title())
    }

    pub fn announce_cleanup(&self, plan: &mut Plan) {
        if let Some(description) = self.describe_leftovers() {
            plan.then(Step::later(description));
        }
        if self.old.kind != ReplaceableKind::Job {
            plan.then(Step::later(self.describe_deletion_of_copy()));
        }
    }

    pub fn plan_cleanup(&self, plan: &mut Plan) {
        if let Some(description) = self.describe_leftovers() {
            plan.then_writes(
                description,
                self.leftovers.iter().map(Write::delete_any).collect(),
            );
        }
        if let Some(copy) = &self.copy {
            let write = Write::delete_any(&copy.holder);
            plan.then(Step::write(self.describe_deletion_of_copy(), write));
        }
    }
}

fn sizes_of(set: &Value) -> Sizes {
    let mut sizes = Sizes::new();
    for template in set.items("spec.volumeClaimTemplates") {
        if let Ok(size) = template
            .text("spec.resources.requests.storage")
            .parse::<Size>()
        {
            sizes.insert(template.text("metadata.name").to_owned(), size);
        }
    }
    sizes
}

fn temporary_binding_path(old: &OldObject) -> ObjectPath {
    ObjectPath {
        name: format!("gitops-guard-mend-{}", old.uid),
        ..old.path()
    }
}

/// The step that copies the old binding under another name. It also shows that the user may grant the role, and so
/// could bring the old binding back.
fn create_temporary_binding(old: &OldObject, binding: &AnyObject) -> Step {
    let object = temporary_binding_path(old);
    let description = format!(
        "create {}, which grants the same subjects the {} {} meanwhile",
        object.title(),
        binding.text("roleRef.kind"),
        binding.text("roleRef.name")
    );
    let manifest = json!({
        "metadata": {"name": object.name},
        "roleRef": binding["roleRef"],
        "subjects": binding["subjects"],
    });
    Step::write(description, Write::Create { object, manifest })
}

async fn read_leftovers(cluster: &Cluster, old: &OldObject) -> Result<Vec<AnyObject>> {
    if old.kind.is_binding() {
        let binding = cluster.read_any(&temporary_binding_path(old)).await?;
        return Ok(binding.into_iter().collect());
    }
    if old.kind != ReplaceableKind::Job {
        return Ok(Vec::new());
    }
    let selector = format!("batch.kubernetes.io/controller-uid={}", old.uid);
    let resource = Resource::of::<Pod>();
    let mut pods = cluster
        .list_any(&resource, &old.namespace, &selector, Detail::Metadata)
        .await?;
    pods.retain(|pod| pod.controller().is_none() && !pod.is_terminating());
    Ok(pods)
}
