//! Combines the configuration with a namespace's label and an object's annotations.

use std::borrow::Cow;
use std::str::FromStr;

use strum::{EnumString, VariantNames};

use super::opt_ins::{Keep, Stale};
use super::{DeletionMode, Mode, Policy};
use crate::gitops::{FORCE_KEYS, is_forced};
use crate::model::{Class, Rule};
use crate::object::text::printable;
use crate::object::{Json, Kind};

pub const MODE_KEY: &str = "gitops-guard.io/mode";
pub const DELETIONS_KEY: &str = "gitops-guard.io/deletions";
const KEEP_KEY: &str = "gitops-guard.io/keep";
const STALE_KEY: &str = "gitops-guard.io/stale-resource-version";
const RECREATE_KEY: &str = "gitops-guard.io/allow-recreate";

const ANNOTATION: &str = "the annotation";

/// The guard's labels on a namespace.
#[derive(Clone, Copy, Debug, Default)]
pub struct NamespaceLabels<'a> {
    pub mode: Option<&'a str>,
    pub deletions: Option<&'a str>,
}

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
    pub deletions: DeletionMode,
    /// What the object itself says of its deletion.
    pub own_deletions: Option<DeletionMode>,
    pub mistakes: Vec<Mistake>,
}

impl<'a> Settings<'a> {
    pub fn new(
        policy: &'a Policy,
        kind: Kind<'_>,
        namespace: &str,
        labels: NamespaceLabels<'_>,
        metadata: Json<'_>,
    ) -> Self {
        let mut settings = Self {
            policy,
            mode_override: None,
            keep: Vec::new(),
            overwrite_stale: false,
            allow_recreate: false,
            deletions: policy.deletions.mode,
            own_deletions: None,
            mistakes: Vec::new(),
        };
        for opt_in in policy
            .opt_ins
            .iter()
            .filter(|opt_in| opt_in.covers(kind, namespace))
        {
            settings.keep.extend(&opt_in.keep);
            settings.overwrite_stale |= opt_in.stale_resource_version.is_some();
        }
        if policy.overrides.namespace_mode {
            settings.read_labels(labels);
        }
        // A Namespace's own label counts for it.
        if kind == Kind::NAMESPACE && policy.overrides.namespace_mode && labels.deletions.is_none()
        {
            let deletions = metadata.get("labels").get(DELETIONS_KEY).as_str();
            settings.read_labels(NamespaceLabels {
                mode: None,
                deletions: deletions.as_deref(),
            });
        }
        settings.read_annotations(metadata);
        settings
    }

    /// The narrowest setting wins. Labels and annotations do not lift what the administrator has declared.
    pub fn mode(&self, rule: &Rule) -> Mode {
        let is_declared = matches!(rule.class, Class::Policy | Class::Trash);
        self.mode_override
            .filter(|_| !is_declared)
            .unwrap_or_else(|| self.policy.mode_of(rule))
    }

    fn read_labels(&mut self, labels: NamespaceLabels<'_>) {
        const PLACE: &str = "the namespace's label";
        self.mode_override = labels
            .mode
            .and_then(|mode| self.read(PLACE, MODE_KEY, mode))
            .or(self.mode_override);
        let deletions = labels
            .deletions
            .and_then(|mode| self.read(PLACE, DELETIONS_KEY, mode));
        self.deletions = deletions.unwrap_or(self.deletions);
    }

    fn read_annotations(&mut self, metadata: Json<'_>) {
        let [annotations, labels] = metadata.pick(["annotations", "labels"]);
        let keys = [
            MODE_KEY,
            DELETIONS_KEY,
            KEEP_KEY,
            STALE_KEY,
            RECREATE_KEY,
            FORCE_KEYS[0],
            FORCE_KEYS[1],
        ];
        let [mode, deletions, keep, stale, recreate, forces @ ..] = annotations.pick(keys);
        let heeded = |value: Json<'_>| {
            value
                .as_str()
                .filter(|_| self.policy.overrides.object_mode)
                .map(Cow::into_owned)
        };
        let (mode, deletions) = (heeded(mode), heeded(deletions));
        self.mode_override = mode
            .and_then(|mode| self.read(ANNOTATION, MODE_KEY, &mode))
            .or(self.mode_override);
        if self.policy.overrides.opt_ins {
            self.read_opt_ins(
                [keep, stale, recreate].map(Json::as_str),
                [forces, labels.pick(FORCE_KEYS)],
            );
        }
        let deletions = deletions.and_then(|mode| self.read(ANNOTATION, DELETIONS_KEY, &mode));
        self.own_deletions = deletions.or(self.allow_recreate.then_some(DeletionMode::Allow));
        self.deletions = self.own_deletions.unwrap_or(self.deletions);
    }

    fn read_opt_ins(
        &mut self,
        [keep, stale, recreate]: [Option<Cow<'_, str>>; 3],
        forces: [[Json<'_>; 2]; 2],
    ) {
        for name in keep
            .iter()
            .flat_map(|list| list.split(','))
            .filter(|name| !name.trim().is_empty())
        {
            let keep = self
                .read::<Keep>(ANNOTATION, KEEP_KEY, name)
                .filter(|keep| !self.keep.contains(keep));
            self.keep.extend(keep);
        }
        self.overwrite_stale |= stale
            .and_then(|value| self.read::<Stale>(ANNOTATION, STALE_KEY, &value))
            .is_some();
        // An explicit "false" of ours outranks Flux's keys.
        let forced = || is_forced(forces.as_flattened());
        let recreate =
            recreate.and_then(|value| self.read::<Switch>(ANNOTATION, RECREATE_KEY, &value));
        self.allow_recreate = recreate.map_or_else(forced, |switch| switch == Switch::True);
    }

    fn read<T: FromStr + VariantNames>(
        &mut self,
        place: &str,
        key: &'static str,
        value: &str,
    ) -> Option<T> {
        const MAX_MISTAKES: usize = 8;
        let parsed = value.trim().parse().ok();
        if parsed.is_none() && self.mistakes.len() < MAX_MISTAKES {
            let (value, allowed) = (printable(value.trim(), 64), T::VARIANTS.join(", "));
            self.mistakes.push(Mistake {
                key,
                advice: format!("Change \"{value}\" in {place} to one of: {allowed}"),
            });
        }
        parsed
    }
}
