//! The steps that grow a `StatefulSet`'s claims, for `resize` and `mend`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::size::{Size, Sizes};
use crate::ops::procedure::{Step, Write};
use crate::ops::storage::Claim;
use crate::ops::workload::SetClaim;

/// A claim that asks for less than it should.
struct SmallClaim<'a> {
    claim: &'a Claim,
    new_size: &'a Size,
}

fn small_claims<'a>(claims: &'a [SetClaim], sizes: &'a Sizes) -> Vec<SmallClaim<'a>> {
    let mut small = Vec::new();
    for SetClaim { template, claim } in claims {
        if let Some(new_size) = sizes.get(template)
            && new_size.exceeds(Size::requested_by(claim).as_ref())
        {
            small.push(SmallClaim { claim, new_size });
        }
    }
    small
}

pub fn refuse_unbound_claims(claims: &[SetClaim], sizes: &Sizes) -> Result<()> {
    for SmallClaim { claim, .. } in small_claims(claims, sizes) {
        ensure!(
            claim.phase() == "Bound",
            "the PVC {} is not bound, so it cannot grow",
            claim.name()
        );
    }
    Ok(())
}

/// One step for each claim that has to grow.
pub fn steps(claims: &[SetClaim], sizes: &Sizes) -> Vec<Step> {
    small_claims(claims, sizes).iter().map(grow).collect()
}

fn grow(SmallClaim { claim, new_size }: &SmallClaim<'_>) -> Step {
    let name = claim.name();
    let description = match Size::requested_by(claim) {
        Some(old_size) => format!("grow the PVC {name} from {old_size} to {new_size}"),
        None => format!("grow the PVC {name} to {new_size}"),
    };
    let patch = json!({"spec": {"resources": {"requests": {"storage": new_size}}}});
    Step::write(description, Write::patch(claim, patch)).with_hint(conditions_for_growth(claim))
}

fn conditions_for_growth(claim: &Claim) -> String {
    let spec = claim.spec.as_ref();
    match spec.and_then(|spec| spec.storage_class_name.as_deref()) {
        None | Some("") => "only a PVC that has a StorageClass can grow".to_owned(),
        Some(class) => {
            format!(
                "its StorageClass {class} must have allowVolumeExpansion, and the namespace's quota must have room"
            )
        }
    }
}
