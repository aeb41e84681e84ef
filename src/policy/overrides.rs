//! Combines the configuration with a namespace's label and an object's annotations.

use std::str::FromStr;

use strum::{EnumString, VariantNames};

use super::opt_ins::{Keep, Stale};
use super::{Mode, Policy};
use crate::model::{Class, Rule};
use crate::object::text::printable;
use crate::object::{Json, Kind};

pub const MODE_KEY: &str = "gitops-guard.io/mode";
const KEEP_KEY: &str = "gitops-guard.io/keep";
const STALE_KEY: &str = "gitops-guard.io/stale-resource-version";
const RECREATE_KEY: &str = "gitops-guard.io/allow-recreate";
const FLUX_FORCE_KEY: &str = "kustomize.toolkit.fluxcd.io/force";

#[derive(Clone, Copy, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
enum Switch {
    True,
    False,
}

/// A label or annotation with a value that means nothing.
#[derive(Debug)]
pub struct Mistake {
    pub key: &'static str,
    pub advice: String,
}

/// The policy as it holds for one object.
#[derive(Debug)]
pub struct Settings<'a> {
    pub policy: &'a Policy,
    mode_override: Option<Mode>,
    pub keep: Vec<Keep>,
    pub overwrite_stale: bool,
    pub allow_recreate: bool,
    pub mistakes: Vec<Mistake>,
}

impl<'a> Settings<'a> {
    pub fn new(policy: &'a Policy, kind: Kind<'_>, namespace: &str, label: Option<&str>, metadata: Json<'_>) -> Self {
        let mut settings = Self {
            policy,
            mode_override: None,
            keep: Vec::new(),
            overwrite_stale: false,
            allow_recreate: false,
            mistakes: Vec::new(),
        };
        for opt_in in policy.opt_ins.iter().filter(|opt_in| opt_in.covers(kind, namespace)) {
            settings.keep.extend(&opt_in.keep);
            settings.overwrite_stale |= opt_in.stale_resource_version.is_some();
        }
        if let Some(label) = label.filter(|_| policy.overrides.namespace_mode) {
            settings.mode_override = settings.read("the namespace's label", MODE_KEY, label);
        }
        settings.read_annotations(metadata);
        settings
    }

    /// The narrowest setting wins. Labels and annotations do not lift what the administrator has declared.
    pub fn mode(&self, rule: &Rule) -> Mode {
        let configured = || self.policy.rules.get(rule.id).copied().unwrap_or(self.policy.mode);
        self.mode_override.filter(|_| rule.class != Class::Policy).unwrap_or_else(configured)
    }

    fn read_annotations(&mut self, metadata: Json<'_>) {
        const PLACE: &str = "the annotation";
        let [annotations, labels] = metadata.pick(["annotations", "labels"]);
        let [mode, keep, stale, recreate, force] =
            annotations.pick([MODE_KEY, KEEP_KEY, STALE_KEY, RECREATE_KEY, FLUX_FORCE_KEY]).map(Json::as_str);
        if let Some(mode) = mode.filter(|_| self.policy.overrides.object_mode) {
            self.mode_override = self.read(PLACE, MODE_KEY, &mode).or(self.mode_override);
        }
        if !self.policy.overrides.opt_ins {
            return;
        }
        for name in keep.iter().flat_map(|list| list.split(',')).filter(|name| !name.trim().is_empty()) {
            let keep = self.read::<Keep>(PLACE, KEEP_KEY, name).filter(|keep| !self.keep.contains(keep));
            self.keep.extend(keep);
        }
        self.overwrite_stale |= stale.and_then(|value| self.read::<Stale>(PLACE, STALE_KEY, &value)).is_some();
        // Flux reads its key from the labels as well, in any case. An explicit "false" of ours outranks it.
        let forced =
            || [force, labels.get(FLUX_FORCE_KEY).as_str()].iter().flatten().any(|v| v.eq_ignore_ascii_case("enabled"));
        let recreate = recreate.and_then(|value| self.read::<Switch>(PLACE, RECREATE_KEY, &value));
        self.allow_recreate = recreate.map_or_else(forced, |switch| switch == Switch::True);
    }

    fn read<T: FromStr + VariantNames>(&mut self, place: &str, key: &'static str, value: &str) -> Option<T> {
        const MAX_MISTAKES: usize = 8;
        let parsed = value.trim().parse().ok();
        if parsed.is_none() && self.mistakes.len() < MAX_MISTAKES {
            let (value, allowed) = (printable(value.trim(), 64), T::VARIANTS.join(", "));
            self.mistakes.push(Mistake { key, advice: format!("Change \"{value}\" in {place} to one of: {allowed}") });
        }
        parsed
    }
}
