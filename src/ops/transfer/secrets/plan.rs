//! The steps that put Secrets back. They come before those of the volumes, for two reasons: the copies are removed once
//! their volumes have left the trash, and the pods that the later steps restart must find the old values.

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use super::present::{LiveSecret, NamespaceState};
use super::restoration::{Fate, SecretRestoration};
use super::wanted::{WantedSecret, has_same_value};
use super::writes::SecretWrite;
use crate::cluster::objects::ObjectPath;
use crate::ops::procedure::steps::refuse_foreign_finalizers;
use crate::ops::procedure::{Plan, Step, Write};
use crate::ops::storage::Volume;
use crate::rules::storage::{SECRETS_LEFT_KEY, SecretsLeft};
use crate::rules::trash::secrets::SecretCopy;

impl SecretRestoration {
    pub fn remaining_steps(&self) -> Result<Plan> {
        let mut plan = Plan::default();
        let Some(present) = &self.present else {
            return Ok(plan);
        };
        let mut plans = Vec::new();
        for (name, wanted) in &self.wanted {
            let live = present.secrets.get(name);
            plans.push(self.plan_for_secret(wanted, live, present.namespace)?);
        }
        if !plans.is_empty() {
            self.plan_namespace(&mut plan, present.namespace);
        }
        plan.append(Plan::side_by_side(plans));
        Ok(plan)
    }

    /// A deleted namespace is created again, bare. Flux and Argo CD then give it its labels, and Helm installs into it.
    fn plan_namespace(&self, plan: &mut Plan, state: NamespaceState) {
        let name = &self.namespace;
        let description = format!("create the namespace {name}");
        match state {
            NamespaceState::Active => {}
            NamespaceState::Terminating => {
                plan.then(Step::wait_for(&format!(
                    "the namespace {name} to be deleted"
                )));
                plan.then(Step::later(description));
            }
            NamespaceState::Missing => {
                let write = Write::Create {
                    object: ObjectPath::new::<Namespace>("", name),
                    manifest: json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
                };
                plan.then(Step::write(description, write));
            }
        }
    }

    fn plan_for_secret(
        &self,
        wanted: &WantedSecret,
        live: Option<&LiveSecret>,
        namespace: NamespaceState,
    ) -> Result<Plan> {
        let mut plan = Plan::default();
        let original = &wanted.original;
        let title = format!("the Secret {}/{}", self.namespace, original.name());
        let create = format!(
            "create {title} again, as it was at {}",
            wanted.copy.original.deleted
        );
        let restore_managers = format!("give {title} its field managers back");
        let creation =
            SecretWrite::create(original, &wanted.living_owners).into_step(create.clone());

        match live {
            // Whatever is still in a namespace that is being deleted goes with it.
            _ if namespace == NamespaceState::Terminating => plan.then(Step::later(create)),
            None => plan.then(creation),
            Some(live) if has_same_value(&live.secret, original) => {
                let earlier = live.managers_before_replacement.as_deref();
                let earlier = earlier.unwrap_or(original.managed_fields());
                if let Some(write) = SecretWrite::restore_managers(&live.secret, earlier) {
                    plan.then(write.into_step(restore_managers));
                }
                return Ok(plan);
            }
            Some(_) if self.fates.get(original.name()) != Some(&Fate::Replaced) => return Ok(plan),
            Some(live) => {
                self.plan_saving(&mut plan, wanted, live, &title);
                let secret = &live.secret;
                if secret.immutable == Some(true) || secret.type_ != original.type_ {
                    refuse_foreign_finalizers(secret, &title)?;
                    let description = format!("delete {title}, which cannot be changed in place");
                    plan.then(Step::write(description, Write::delete_if_unchanged(secret)));
                    plan.then(creation);
                } else {
                    let deleted = wanted.copy.original.deleted;
                    let description = format!("give {title} the value that it had at {deleted}");
                    plan.then(SecretWrite::replace_data(secret, original).into_step(description));
                }
            }
        }
        plan.then(Step::later(restore_managers));
        Ok(plan)
    }

    /// Saves the value that is about to be replaced, for the volumes that have been used with it.
    fn plan_saving(&self, plan: &mut Plan, wanted: &WantedSecret, live: &LiveSecret, title: &str) {
        let claims = self.claims_used_with(live.secret.name());
        for claim in claims.iter().filter(|claim| !self.is_target(claim)) {
            plan.note(format!(
                "the pods of the PVC {} use {title} too, and its data may need the present value",
                claim.full_name()
            ));
        }
        if live.is_saved {
            return;
        }
        let claim_uids = claims.iter().map(|claim| claim.uid().to_owned()).collect();
        let write = live.secret.view(|secret| SecretWrite::SaveCopy {
            secrets_in: wanted.secrets_in.clone(),
            copy: SecretCopy::of_replaced(secret, Timestamp::now(), claim_uids),
            secret: secret.text().to_owned(),
        });
        plan.then(write.into_step(format!("put the present value of {title} in the trash")));
    }

    /// The step that makes the volume's copies outlast the `restore` if any of its Secrets is left, or that ends this
    /// once none is.
    pub fn step_for_copies_of(&self, volume: &Volume) -> Option<Step> {
        let name = volume.name();
        let secrets = self.volumes.iter().find(|found| found.volume == name)?;
        let present = volume.view(SecretsLeft::of);
        let annotate = |value: Option<String>| {
            let patch = json!({"metadata": {"annotations": {SECRETS_LEFT_KEY: value}}});
            Write::patch(volume, patch)
        };
        if !self.leaves_secrets_of(secrets) {
            let description = format!("note on the volume {name} that its Secrets are restored");
            return present.map(|_| Step::write(description, annotate(None)));
        }
        let wanted = secrets.annotation.as_ref()?;
        if present.as_ref() == Some(wanted) {
            return None;
        }
        let description = format!(
            "note on the volume {name} that it lacks Secrets, so that their copies stay in the trash"
        );
        Some(Step::write(
            description,
            annotate(Some(wanted.to_annotation())),
        ))
    }
}
