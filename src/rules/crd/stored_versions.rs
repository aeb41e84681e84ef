//! A CRD that drops a version in which objects may still be stored.
//!
//! The API server answers 422, a forced sync then deletes the CRD, and every object of that kind goes with it.

use std::collections::{HashMap, HashSet};

use crate::model::constraint::MAX_DIFFERENCES;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule};
use crate::object::patch::Edit;
use crate::object::text::printable;
use crate::object::{Json, Kind, Path};
use crate::rules::{Check, Context, Run};

pub static STORED_VERSION: Rule = Rule {
    id: "stored-version",
    class: Class::Repairable,
    phases: &[Phase::Mutate],
    operations: &[Operation::Update],
    kinds: Kinds::Only(&[Kind::CRD]),
    about: "A CRD drops a version in which objects may still be stored. The guard keeps that version, unserved, or \
            else denies the update with a 403.",
};

pub const CHECK: Check = Check { rules: &[&STORED_VERSION], run: Run::Find(check) };

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let [live_versions, live_conversion] = context.write.live.get("spec").pick(["versions", "conversion"]);
    let [sent_versions, sent_conversion] = context.write.sent.get("spec").pick(["versions", "conversion"]);
    let sent_names: HashSet<_> = sent_versions.items().map(|version| version.get("name").string()).collect();
    let stored = context.write.live.at("status.storedVersions").items().map(Json::string);
    let dropped: Vec<_> = stored.filter(|name| !sent_names.contains(name)).take(MAX_DIFFERENCES).collect();
    if dropped.is_empty() {
        return Vec::new();
    }

    let live: HashMap<_, _> = live_versions.items().map(|version| (version.get("name").string(), version)).collect();
    // The new webhook may no longer know the old version, and dropping a webhook would leave it unconverted.
    let by_webhook =
        [live_conversion, sent_conversion].iter().any(|conversion| conversion.get("strategy").is("Webhook"));
    let newest_sent = sent_names.iter().filter_map(|name| age_order(name)).max();
    let crd = context.live_metadata.get("name").string();
    let migrate = format!("run `gitops-guard migrate {}`", printable(&crd, 253));
    let mut end = sent_versions.items().count();

    let finding = |name: &std::borrow::Cow<'a, str>| {
        let definition = live.get(name).copied().unwrap_or_default();
        let is_storage = definition.get("storage").is_true();
        let problem = format!("drops {}, which is in status.storedVersions", printable(name, 63));
        let finding = |remedy| Finding::at(&STORED_VERSION, Path::of("spec.versions"), problem, remedy);
        if definition.is_object() && !is_storage && !by_webhook {
            let remedy =
                format!("A version that is kept unserved is a stopgap, which Argo CD may show as drift; {migrate}");
            end += 1;
            return finding(remedy).repaired_by(append_unserved(definition, end - 1));
        }
        finding(match (age_order(name), newest_sent) {
            (Some(dropped), Some(sent)) if dropped > sent => {
                "The manifest is older than the cluster; update the CRD in Git".to_owned()
            }
            _ if is_storage => format!("A migration is due: first sync a CRD that has both versions, then {migrate}"),
            _ => format!("A migration is due: {migrate}, then sync again"),
        })
    };
    dropped.iter().map(finding).collect()
}

fn append_unserved(definition: Json<'_>, position: usize) -> Vec<Edit<'_>> {
    let path = Path::of("spec.versions").item(position, position);
    vec![Edit::Insert(path.clone(), definition), Edit::Set(path.key("served"), Json::FALSE)]
}

/// Orders versions as projects release them: `v1alpha1`, `v1beta1`, `v1`, `v2alpha1`.
fn age_order(name: &str) -> Option<(u32, u8, u32)> {
    let name = name.strip_prefix('v')?;
    match (name.split_once("alpha"), name.split_once("beta")) {
        (Some((major, minor)), _) => Some((major.parse().ok()?, 0, minor.parse().ok()?)),
        (_, Some((major, minor))) => Some((major.parse().ok()?, 1, minor.parse().ok()?)),
        _ => Some((name.parse().ok()?, 2, 0)),
    }
}
