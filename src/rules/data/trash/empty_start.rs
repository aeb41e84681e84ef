//! A new claim under the name of a volume in the trash.
//!
//! Nothing is rebound by itself, since people also delete a claim in order to get an empty one. But after a revert or a
//! forced sync, nobody expects it.

use super::record::restore_command;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::{Kind, Path};
use crate::policy::Tool;
use crate::rules::data::storage::{Fate, Volume};
use crate::rules::{Check, Context, Run};

pub static CLAIM_STARTS_EMPTY: Rule = Rule {
    id: "claim-starts-empty",
    class: Class::Trash,
    scope: Scope::Writes {
        phases: &[Phase::Validate],
        operations: &[Operation::Create],
        kinds: Kinds::Only(&[Kind::CLAIM]),
    },
    about: "A claim is created while the trash has the data of an earlier claim of its name. The guard warns, and \
            names the command that brings the data back.",
};

pub const CHECK: Check = Check {
    rules: &[&CLAIM_STARTS_EMPTY],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let (write, storage) = (&context.write, context.facts.storage);
    let (namespace, name) = (write.namespace, context.sent_metadata.get("name").string());
    if write.sender.field_manager == Tool::COMMANDS_FIELD_MANAGER
        || storage.claims.named(namespace, &name).is_some()
    {
        return Vec::new();
    }
    // A forced sync creates the claim before its old volume has got as far as the trash.
    let is_kept = |(_, volume): &(&str, &Volume)| {
        volume.fate != Fate::Reclaimed
            || context
                .settings
                .policy
                .keeps_in_trash(&volume.class, namespace)
    };
    let latest = |(_, volume): &(&str, &Volume)| match volume.fate {
        Fate::Kept { until, .. } => until,
        _ => jiff::Timestamp::MAX,
    };
    let finding = |(volume, _)| {
        let problem = format!(
            "this claim starts empty, and the trash has the data of its name in the volume {volume}"
        );
        let remedy = format!(
            "To bring that back, run {}",
            restore_command(namespace, &name, volume)
        );
        Finding::at(&CLAIM_STARTS_EMPTY, Path::default(), problem, remedy)
    };
    Vec::from_iter(
        storage
            .volumes
            .of_claim(namespace, &name)
            .filter(is_kept)
            .max_by_key(latest)
            .map(finding),
    )
}
