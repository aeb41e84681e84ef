//! The steps that put Secrets back. They come before those of the volumes, for two reasons: the copies are removed once
//! their volumes have left the trash, and the pods that the later steps restart must find the old values.

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use super::present::LiveSecret;
use super::restoration::{Fate, SecretRestoration};
use super::wanted::{WantedSecret, has_same_value};
use super::writes::SecretWrite;
use crate::cluster::objects::ObjectPath;
use crate::ops::procedure::steps::refuse_foreign_finalizers;
use crate::ops::procedure::{Plan, Step, Write};
use crate::ops::transfer::namespace::NamespaceState;
use crate::rules::trash::secrets::SecretCopy;

impl SecretRestoration {
    pub fn remaining_steps(&self) -> Result<Plan> {
        let mut plan = Plan::default();
        let Some(present) = &self.present else {
            return Ok(plan);
        };
        if present.namespace == NamespaceState::Missing && !self.wanted.is_empty() {
            plan.then(create_namespace(&self.namespace));
        }
        let mut plans = Vec::new();
        for (name, wanted) in &self.wanted {
            plans.push(self.plan_for_secret(wanted, present.secrets.get(name))?);
        }
        plan.append(Plan::side_by_side(plans));
        Ok(plan)
    }

    fn plan_for_secret(&self, wanted: &WantedSecret, live: Option<&LiveSecret>) -> Result<Plan> {
        let mut plan = Plan::default();
        let original = &wanted.original;
        let Some(live) = live else {
            plan.then(create(wanted));
            plan.then(Step::later(describe_return_of_managers(wanted)));
            return Ok(plan);
        };
        let fate = self.fates.get(original.name()).copied();
        if !fate.is_some_and(Fate::is_restored) {
            return Ok(plan);
        }

        if has_same_value(&live.secret, original) {
            let earlier = live.managers_before_replacement.as_deref();
            let earlier = earlier.unwrap_or(original.managed_fields());
            if let Some(write) = SecretWrite::restore_managers(&live.secret, earlier) {
                plan.then(write.into_step(describe_return_of_managers(wanted)));
            }
        } else {
            self.plan_saving(&mut plan, wanted, live);
            plan_replacement(&mut plan, wanted, live)?;
        }
        Ok(plan)
    }

    /// Saves the value that is about to be replaced, for the volumes that have been used with it.
    fn plan_saving(&self, plan: &mut Plan, wanted: &WantedSecret, live: &LiveSecret) {
        let name = live.secret.name();
        let title = title(wanted);
        let mut claim_uids = Vec::new();
        for claim in self.claims_used_with(name) {
            claim_uids.push(claim.uid().to_owned());
            if !self.is_target(claim) {
                plan.note(format!(
                    "the pods of the PVC {} use {title} too, and its data may need the present value",
                    claim.full_name()
                ));
            }
        }
        for volume in &self.volumes {
            if self.are_used_together(name, &volume.target.name) {
                claim_uids.extend_from_slice(&volume.displaced_claim_uids);
            }
        }
        if live.is_saved {
            return;
        }
        let write = live.secret.view(|secret| SecretWrite::SaveCopy {
            secrets_in: wanted.stored.secrets_in.clone(),
            copy: SecretCopy::of_replaced(secret, Timestamp::now(), claim_uids),
            secret: secret.text().to_owned(),
        });
        plan.then(write.into_step(format!("put the present value of {title} in the trash")));
    }
}

fn plan_replacement(plan: &mut Plan, wanted: &WantedSecret, live: &LiveSecret) -> Result<()> {
    let title = title(wanted);
    let secret = &live.secret;
    if secret.immutable == Some(true) || secret.type_ != wanted.original.type_ {
        refuse_foreign_finalizers(secret, &title)?;
        let description = format!("delete {title}, which cannot be changed in place");
        plan.then(SecretWrite::delete(secret).into_step(description));
        plan.then(create(wanted));
    } else {
        let deleted = wanted.stored.copy.original.deleted;
        let description = format!("give {title} the value that it had at {deleted}");
        plan.then(SecretWrite::replace_data(secret, &wanted.original).into_step(description));
    }
    plan.then(Step::later(describe_return_of_managers(wanted)));
    Ok(())
}

/// A deleted namespace is created again, bare. Flux and Argo CD then give it its labels, and Helm installs into it.
fn create_namespace(name: &str) -> Step {
    let write = Write::Create {
        object: ObjectPath::new::<Namespace>("", name),
        manifest: json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
    };
    Step::write(format!("create the namespace {name}"), write)
}

fn create(wanted: &WantedSecret) -> Step {
    let deleted = wanted.stored.copy.original.deleted;
    let description = format!("create {} again, as it was at {deleted}", title(wanted));
    SecretWrite::create(&wanted.original, &wanted.living_owners).into_step(description)
}

fn describe_return_of_managers(wanted: &WantedSecret) -> String {
    format!("give {} its field managers back", title(wanted))
}

fn title(WantedSecret { original, .. }: &WantedSecret) -> String {
    format!("the Secret {}/{}", original.namespace(), original.name())
}
