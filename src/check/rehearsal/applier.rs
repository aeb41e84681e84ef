//! Sends a dry run in the way that the object's GitOps tool would send the write. The `throwaway` and `live` modules
//! use it.

use anyhow::Result;
use serde_json::{Value, json};

use super::fault::{Fault, remove_undeclared};
use super::merge_patch::{ExistingObject, three_way_patch};
use super::trial::Trial;
use crate::cluster::{Address, CauseReason, Cluster, Verb, WriteOptions};
use crate::gitops::{ApplyMethod, Reconciler, SyncPolicy, UpdateStrategy};
use crate::model::LAST_APPLIED;
use crate::object::Kind;

/// How many dry runs are under way at once.
pub const CONCURRENT_DRY_RUNS: usize = 8;

/// The API server names only the first unknown field of each map, so an object may have to be sent several times.
const MAX_ROUNDS_OF_UNKNOWN_FIELDS: usize = 50;

// The field managers of the tools that apply manifests.
const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller";
const HELM_CONTROLLER: &str = "helm-controller";
const FLUX_OPERATOR: &str = "flux-operator";
const ARGO_CD: &str = "argocd-controller";
const HELM: &str = "helm";
const KUBECTL_CLIENT_SIDE: &str = "kubectl-client-side-apply";
const KUBECTL: &str = "kubectl";

/// The field managers that force conflicts, and so take ownership of a field from another field manager.
const GITOPS_CONTROLLERS: [&str; 4] = [
    KUSTOMIZE_CONTROLLER,
    HELM_CONTROLLER,
    FLUX_OPERATOR,
    ARGO_CD,
];
/// The field managers that do not force conflicts unless they are told to.
const COMMAND_LINE_TOOLS: [&str; 3] = [HELM, KUBECTL_CLIENT_SIDE, KUBECTL];

/// How one object is applied.
#[derive(Clone, Copy)]
pub struct Applier<'a> {
    pub field_manager: &'static str,
    method: ApplyMethod,
    strategy: UpdateStrategy,
    /// Whether nothing shows which tool applies the object. If so, only what every method refuses is a fault.
    is_guess: bool,
    /// Whether the tool leaves out the fields that the kind does not have.
    drops_unknown_fields: bool,
    /// The user to impersonate.
    user: Option<&'a str>,
}

/// One object to send.
#[derive(Clone, Copy)]
pub struct DryRun<'a> {
    pub cluster: &'a Cluster,
    pub address: Address<'a>,
    pub manifest: &'a Value,
    pub existing: Option<ExistingObject<'a>>,
}

pub enum Answer {
    /// This has the object as it would be stored.
    Accepted(Value),
    Refused(Vec<Fault>),
}

impl Answer {
    pub fn into_faults(self) -> Vec<Fault> {
        match self {
            Self::Accepted(_) => Vec::new(),
            Self::Refused(faults) => faults,
        }
    }
}

impl<'a> Applier<'a> {
    /// Returns the applier for the GitOps tool that Git names for the object.
    pub fn from_git(trial: &Trial<'_>) -> Self {
        let sync_policy = trial.after.sync_policy();
        let field_manager = match sync_policy.reconciler {
            Reconciler::Kustomization | Reconciler::Unknown => KUSTOMIZE_CONTROLLER,
            Reconciler::HelmRelease => HELM_CONTROLLER,
            Reconciler::ResourceSet => FLUX_OPERATOR,
            Reconciler::Application | Reconciler::ApplicationSet => ARGO_CD,
        };
        // If a forced recreation would destroy data, test the update in place, so that its refusal is still reported.
        let strategy = if trial.force_loses_data {
            UpdateStrategy::InPlace
        } else {
            trial.after.update_strategy()
        };
        Self {
            field_manager,
            method: sync_policy.apply_method(trial.after.manifest()),
            strategy,
            is_guess: sync_policy.reconciler == Reconciler::Unknown,
            drops_unknown_fields: sync_policy.drops_unknown_fields(trial.kind()),
            user: None,
        }
    }

    /// Like `from_git`, but if Git names no GitOps tool, infers the tool from the field managers of the `live` object.
    pub fn for_live_cluster(
        trial: &Trial<'_>,
        live: Option<&Value>,
        user: Option<&'a str>,
    ) -> Self {
        let mut applier = Self::from_git(trial);
        applier.user = user;
        if applier.is_guess
            && let Some(live) = live
            && let Some((field_manager, method)) = tool_in_managed_fields(live)
        {
            applier.field_manager = field_manager;
            applier.method = method;
            applier.is_guess = false;
            applier.drops_unknown_fields =
                matches!(field_manager, KUSTOMIZE_CONTROLLER | FLUX_OPERATOR)
                    && SyncPolicy::of(Reconciler::Kustomization).drops_unknown_fields(trial.kind());
        }
        applier
    }

    /// Sends the dry run. If the tool would leave out the fields that the kind does not have, the API server's
    /// refusals show which those are.
    pub async fn rehearse(self, dry_run: DryRun<'_>) -> Result<Answer> {
        let mut answer = self.send_with_fallback(dry_run).await?;
        if !self.drops_unknown_fields {
            return Ok(answer);
        }
        let mut manifest = dry_run.manifest.clone();
        for _ in 0..MAX_ROUNDS_OF_UNKNOWN_FIELDS {
            let Answer::Refused(faults) = &answer else {
                break;
            };
            if !remove_undeclared(&mut manifest, faults) {
                break;
            }
            let reduced = DryRun {
                manifest: &manifest,
                ..dry_run
            };
            answer = self.send_with_fallback(reduced).await?;
        }
        Ok(answer)
    }

    /// Sends the dry run. After a refusal, it tries the tool's fallback: recreating the object or, if the tool is
    /// unknown, a client-side apply.
    async fn send_with_fallback(self, dry_run: DryRun<'_>) -> Result<Answer> {
        let mut faults = match self.send(dry_run).await? {
            Answer::Refused(faults) => faults,
            accepted @ Answer::Accepted(_) => return Ok(accepted),
        };
        // A fallback cannot bypass RBAC or an admission policy.
        let is_denied = faults.iter().any(|fault| {
            fault.has_reason(CauseReason::MissingRight) || fault.has_reason(CauseReason::Denied)
        });
        if is_denied {
            return Ok(Answer::Refused(faults));
        }
        let Some(fallback) = self.fallback(dry_run) else {
            return Ok(Answer::Refused(faults));
        };

        let second_answer = fallback.send(dry_run).await?;
        let is_forced = self.strategy == UpdateStrategy::RecreateIfRefused;
        if is_forced || matches!(second_answer, Answer::Accepted(_)) {
            // Keep only the faults about fields that the schema lacks. The second request silently drops such a field,
            // but kubectl refuses it just as a server-side apply does.
            faults.retain(|fault| fault.has_reason(CauseReason::Undeclared));
        }
        if faults.is_empty() {
            return Ok(second_answer);
        }
        Ok(Answer::Refused(faults))
    }

    /// Returns the way to send an object a second time, if a refusal of the first request is not final.
    fn fallback(self, dry_run: DryRun<'_>) -> Option<Self> {
        if self.strategy == UpdateStrategy::RecreateIfRefused && dry_run.existing.is_some() {
            return Some(Self {
                strategy: UpdateStrategy::AlwaysRecreate,
                ..self
            });
        }
        if self.is_guess && self.method == ApplyMethod::ServerSide {
            return Some(Self {
                method: ApplyMethod::ClientSide,
                ..self
            });
        }
        None
    }

    async fn send(self, dry_run: DryRun<'_>) -> Result<Answer> {
        let DryRun {
            cluster,
            address,
            manifest,
            existing,
        } = dry_run;
        let (verb, body) = self.request(address.resource.kind(), manifest, existing);
        let options = WriteOptions {
            verb,
            field_manager: self.field_manager,
            user: self.user,
        };
        let refusal = match cluster.dry_run(address, &body, options).await? {
            Ok(stored) => return Ok(Answer::Accepted(stored)),
            Err(refusal) => refusal,
        };
        // A conflict is a fault only for a server-side apply, where it is about field ownership. For a create, it means
        // that the name is taken, which the API server checks last. For a replace, it means that the resourceVersion in
        // the dry run is stale.
        if refusal.is_conflict() && !matches!(verb, Verb::Apply { .. }) {
            return Ok(Answer::Accepted(body));
        }
        Ok(Answer::Refused(Fault::all_in(&refusal, manifest)))
    }

    /// Returns the verb and the body that the tool would send.
    fn request(
        self,
        kind: Kind<'_>,
        manifest: &Value,
        existing: Option<ExistingObject<'_>>,
    ) -> (Verb, Value) {
        let mut body = manifest.clone();
        let records_last_applied = self.method == ApplyMethod::ClientSide
            && matches!(self.field_manager, ARGO_CD | KUBECTL_CLIENT_SIDE);
        if records_last_applied {
            let annotation =
                json!({"metadata": {"annotations": {LAST_APPLIED: manifest.to_string()}}});
            json_patch::merge(&mut body, &annotation);
        }
        if matches!(
            self.strategy,
            UpdateStrategy::AlwaysRecreate | UpdateStrategy::CreateAnother
        ) {
            return (Verb::Create, body);
        }

        match (self.method, existing) {
            (ApplyMethod::ServerSide, _) => {
                let force = GITOPS_CONTROLLERS.contains(&self.field_manager);
                (Verb::Apply { force }, body)
            }
            (_, None) => (Verb::Create, body),
            (ApplyMethod::ClientSide, Some(existing)) => {
                (Verb::MergePatch, three_way_patch(kind, existing, body))
            }
            (ApplyMethod::Replace, Some(existing)) => {
                let resource_version = &existing.stored["metadata"]["resourceVersion"];
                json_patch::merge(
                    &mut body,
                    &json!({"metadata": {"resourceVersion": resource_version}}),
                );
                (Verb::Replace, body)
            }
        }
    }
}

/// Returns the field manager of the first known tool that has written the object, and how that tool applies.
fn tool_in_managed_fields(live: &Value) -> Option<(&'static str, ApplyMethod)> {
    let entries = live["metadata"]["managedFields"].as_array()?;
    for manager in GITOPS_CONTROLLERS.into_iter().chain(COMMAND_LINE_TOOLS) {
        let own_entries: Vec<&Value> = entries
            .iter()
            .filter(|entry| entry["manager"] == manager && entry["subresource"].is_null())
            .collect();
        if own_entries
            .iter()
            .any(|entry| entry["operation"] == "Apply")
        {
            return Some((manager, ApplyMethod::ServerSide));
        }
        if !own_entries.is_empty() {
            return Some((manager, ApplyMethod::ClientSide));
        }
    }
    None
}
