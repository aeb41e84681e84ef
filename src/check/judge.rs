//! The findings on one object that a change would update.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::Value;

use super::marks::{Marks, Tool, Update};
use super::sync::Syncer;
use super::values::text;
use crate::manifest::{Baseline, Identity, Prediction, predict, unknown};
use crate::model::Release;
use crate::object::{Kind, Path};
use crate::output::{Diagnostic, Place, Site};
use crate::policy::Policy;
use crate::rules::merge::leftover::LEFTOVER_FIELD;

pub struct Judge {
    policy: Policy,
    release: Release,
    /// CRDs by group and kind.
    definitions: HashMap<(String, String), Value>,
}

pub struct Change<'a> {
    pub identity: &'a Identity,
    pub baseline: Baseline,
    pub sent: Value,
    pub syncer: &'a Syncer,
}

impl Judge {
    pub fn new(policy: &Policy, release: Option<Release>) -> Self {
        let release = release.unwrap_or(Release::NEWEST_KNOWN);
        Self { policy: policy.clone().for_prediction(), release, definitions: HashMap::new() }
    }

    /// Takes note of a CRD, in place of any earlier one, and ignores any other kind.
    pub fn note(&mut self, identity: &Identity, value: impl FnOnce() -> Value) {
        if identity.kind() == Kind::CRD {
            let crd = value();
            let [group, kind] =
                [&crd["spec"]["group"], &crd["spec"]["names"]["kind"]].map(|name| text(name).to_owned());
            self.definitions.insert((group, kind), crd);
        }
    }

    pub fn define(&mut self, object: &Identity, crd: Value) {
        self.definitions.insert((object.group.clone(), object.kind.clone()), crd);
    }

    pub fn definition(&self, object: &Identity) -> Option<&Value> {
        self.definitions.get(&(object.group.clone(), object.kind.clone()))
    }

    pub fn findings(&self, change: Change, place: impl Fn(&Path) -> Place) -> Result<Vec<Diagnostic>> {
        let Change { identity, baseline, mut sent, syncer } = change;
        let (Baseline::Manifest(earlier) | Baseline::Live(earlier)) = &baseline;
        let update = syncer.update(&sent);
        if update == Update::Never || *earlier == sent {
            return Ok(Vec::new());
        }
        // An object that is made anew gets past any failure, at the price of its data.
        let gets_past = update != Update::InPlace || Marks::of(&sent, Tool::Unknown).turn_the_guard_off();
        let leaves_over = syncer.applies_on_server(&sent);
        unknown::assume_unchanged(identity.kind(), earlier, &mut sent);

        let mut predictions = predict(&self.policy, self.release, baseline, sent, self.definition(identity))?;
        predictions.retain(|it| (it.loses_data || !gets_past) && (leaves_over || *it.finding.rule != LEFTOVER_FIELD));
        let diagnostic = |Prediction { finding, loses_data, guard_repairs }| {
            // A leftover is in neither manifest. What changed is the strategy around it.
            let parent = (*finding.rule == LEFTOVER_FIELD).then(|| finding.path.parent());
            let site = Site::File(place(parent.as_ref().unwrap_or(&finding.path)));
            Diagnostic { loses_data, guard_repairs, ..Diagnostic::of(&finding, site, identity.clone()) }
        };
        Ok(predictions.into_iter().map(diagnostic).collect())
    }
}
