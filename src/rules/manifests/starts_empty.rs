//! A renamed object that does not get the volumes of the object that it replaces.
//!
//! Nothing is destroyed, so the webhook has no delete to refuse. But the application is cut off from its data.

use super::declared::DeclaredObject;
use super::stateful_set::claims_of_pod;
use crate::gitops;
use crate::model::{Class, Finding, Rule, Scope};
use crate::object::text::shell_word;
use crate::object::{Kind, Path};

pub static STARTS_EMPTY: Rule = Rule {
    id: "starts-empty",
    class: Class::Advice,
    scope: Scope::Manifests,
    about: "A StatefulSet gets another name or namespace. Its PVCs stay behind, and the new StatefulSet starts with \
            empty volumes. Or a PVC gets another name and keeps its `volumeName`, and so stays pending. This is a warning.",
};

/// One object leaves Git, and another of its kind takes its place.
pub struct Rename<'a> {
    pub old: DeclaredObject<'a>,
    pub new: DeclaredObject<'a>,
    /// How a message names the new object.
    pub new_description: &'a str,
    /// Whether a Secret's value went into either object, in which case no name from them may be shown.
    pub is_fed_by_secret: bool,
}

pub fn find(rename: &Rename<'_>) -> Option<Finding<'static>> {
    if rename.old.kind == Kind::CLAIM {
        claim_stays_pending(rename)
    } else {
        claims_stay_behind(rename)
    }
}

fn claim_stays_pending(rename: &Rename<'_>) -> Option<Finding<'static>> {
    let old_volume = volume_name(rename.old);
    if old_volume.is_empty() || old_volume != volume_name(rename.new) {
        return None;
    }
    let command = handover_command("restore", rename, rename.old.name, rename.new.name);
    Some(finding(
        rename,
        "stays pending, since its PersistentVolume still belongs to the old PVC",
        format!("Once the old PVC is gone, run `{command}`"),
    ))
}

fn claims_stay_behind(rename: &Rename<'_>) -> Option<Finding<'static>> {
    let old_claims = claims_of_pod(rename.old, 0);
    let new_claims = claims_of_pod(rename.new, 0);
    let old_claim = old_claims.first()?;
    let new_claim = new_claims.first()?;
    let command = handover_command("move", rename, &old_claim.name, &new_claim.name);
    Some(finding(
        rename,
        "starts with empty volumes while the old PVCs stay behind",
        format!("To keep the data, run `{command}` for each PVC"),
    ))
}

fn volume_name(claim: DeclaredObject<'_>) -> String {
    gitops::read_lenient(&claim.manifest["spec"]["volumeName"])
}

fn finding(rename: &Rename<'_>, consequence: &str, remedy: String) -> Finding<'static> {
    let problem = format!(
        "is replaced by {}, which {consequence}",
        rename.new_description
    );
    Finding::at(&STARTS_EMPTY, Path::default(), problem, remedy)
}

/// Returns the command line that hands the volume of `old_claim` to `new_claim`.
fn handover_command(
    subcommand: &str,
    rename: &Rename<'_>,
    old_claim: &str,
    new_claim: &str,
) -> String {
    if rename.is_fed_by_secret {
        return format!("gitops-guard {subcommand}");
    }
    let source = if rename.old.namespace.is_empty() {
        shell_word(old_claim)
    } else {
        format!(
            "{} -n {}",
            shell_word(old_claim),
            shell_word(rename.old.namespace)
        )
    };
    let target = if rename.new.namespace == rename.old.namespace {
        shell_word(new_claim)
    } else {
        format!(
            "{}/{}",
            shell_word(rename.new.namespace),
            shell_word(new_claim)
        )
    };
    format!("gitops-guard {subcommand} {source} --to {target}")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn set(namespace: &str, name: &str) -> Value {
        json!({
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]},
        })
    }

    #[test]
    fn the_command_names_both_claims_unless_a_secret_has_fed_them() {
        let old = set("shop", "db");
        let new = set("store", "orders");
        let mut rename = Rename {
            old: DeclaredObject::for_test(Kind::STATEFUL_SET, &old),
            new: DeclaredObject::for_test(Kind::STATEFUL_SET, &new),
            new_description: "StatefulSet store/orders",
            is_fed_by_secret: false,
        };
        assert_eq!(
            find(&rename).unwrap().remedy,
            "To keep the data, run `gitops-guard move data-db-0 -n shop --to store/data-orders-0` for each PVC"
        );

        rename.is_fed_by_secret = true;
        assert_eq!(
            find(&rename).unwrap().remedy,
            "To keep the data, run `gitops-guard move` for each PVC"
        );
    }
}
