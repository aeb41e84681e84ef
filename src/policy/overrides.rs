//! Combines the configuration with a namespace's labels and an object's annotations. The narrowest
//! setting wins.

use std::str::FromStr;

use strum::{EnumString, VariantNames};

use super::opt_ins::{Keep, Stale};
use super::{DeletionMode, Mode, Policy};
use crate::model::{Class, Rule};
use crate::object::text::printable;
use crate::object::{Json, Kind};

pub const MODE_KEY: &str = "gitops-guard.io/mode";
pub const DELETIONS_KEY: &str = "gitops-guard.io/deletions";
const KEEP_KEY: &str = "gitops-guard.io/keep";
const STALE_KEY: &str = "gitops-guard.io/stale-resource-version";
const RECREATE_KEY: &str = "gitops-guard.io/allow-recreate";

/// The most mistakes that are reported for one object. More would only crowd out the other warnings.
const MAX_MISTAKES: usize = 8;

/// Where a setting is written, as a message names it.
#[derive(Clone, Copy, strum::Display)]
enum Source {
    #[strum(to_string = "the namespace's label")]
    NamespaceLabel,
    #[strum(to_string = "the annotation")]
    Annotation,
}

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

/// One of the guard's labels or annotations that has an invalid value.
#[derive(Debug)]
pub struct Mistake {
    pub key: &'static str,
    pub advice: String,
}

/// The configuration as it applies to one object.
#[derive(Debug)]
pub struct Settings<'a> {
    pub policy: &'a Policy,
    mode_override: Option<Mode>,
    /// The optional repairs that are enabled for the object, by the setting `optIns` or by its `keep` annotation.
    pub keep: Vec<Keep>,
    /// Whether a write with a stale resourceVersion may overwrite what others have written since.
    pub overwrite_stale: bool,
    /// Whether a forced sync may delete the object and create it again, although it holds data. The guard cannot tell
    /// that delete from any other, so this also sets `own_deletions`.
    pub allow_recreate: bool,
    pub deletions: DeletionMode,
    /// The deletion mode that the object's own annotations set. That is the `deletions` annotation or, without one,
    /// `Allow` if the object has `allow-recreate`, which therefore allows any delete of the object.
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
        for opt_in in &policy.opt_ins {
            if opt_in.covers(kind, namespace) {
                settings.keep.extend(&opt_in.keep);
                settings.overwrite_stale |= opt_in.stale_resource_version.is_some();
            }
        }

        if policy.heeds_labels() {
            // A Namespace is not inside another namespace, so the label on the Namespace itself governs its deletion.
            let own_label = match kind {
                Kind::NAMESPACE => metadata.get("labels").get(DELETIONS_KEY).as_str(),
                _ => None,
            };
            settings.read_labels(NamespaceLabels {
                mode: labels.mode,
                deletions: labels.deletions.or(own_label.as_deref()),
            });
        }

        let annotations = metadata.get("annotations");
        if policy.heeds_annotations() {
            settings.read_mode_annotations(annotations);
        }
        if policy.overrides.opt_ins {
            settings.read_opt_in_annotations(annotations);
        }
        if settings.allow_recreate && settings.own_deletions.is_none() {
            settings.own_deletions = Some(DeletionMode::Allow);
        }
        settings.deletions = settings.own_deletions.unwrap_or(settings.deletions);
        settings
    }

    /// The mode of `rule` for this object. A label or an annotation overrides the configured mode, except for the rules
    /// about frozen fields and the trash, which only the administrator may configure.
    pub fn mode(&self, rule: &Rule) -> Mode {
        let is_administrators = matches!(rule.class, Class::Policy | Class::Trash);
        match self.mode_override {
            Some(mode) if !is_administrators => mode,
            _ => self.policy.mode_of(rule),
        }
    }

    fn read_labels(&mut self, labels: NamespaceLabels<'_>) {
        if let Some(value) = labels.mode {
            self.mode_override = self.parse(Source::NamespaceLabel, MODE_KEY, value);
        }
        if let Some(value) = labels.deletions
            && let Some(mode) = self.parse(Source::NamespaceLabel, DELETIONS_KEY, value)
        {
            self.deletions = mode;
        }
    }

    fn read_mode_annotations(&mut self, annotations: Json<'_>) {
        if let Some(mode) = self.parse_annotation(annotations, MODE_KEY) {
            self.mode_override = Some(mode);
        }
        self.own_deletions = self.parse_annotation(annotations, DELETIONS_KEY);
    }

    /// Reads the annotations `keep`, `stale-resource-version` and `allow-recreate`. Flux's force annotation does not
    /// count as `allow-recreate`: people put it on a whole application for the sake of one Job, so it says nothing
    /// about whether data may be deleted.
    fn read_opt_in_annotations(&mut self, annotations: Json<'_>) {
        let keep_list = annotations.get(KEEP_KEY).string();
        for name in keep_list.split(',').filter(|name| !name.trim().is_empty()) {
            if let Some(keep) = self.parse(Source::Annotation, KEEP_KEY, name)
                && !self.keep.contains(&keep)
            {
                self.keep.push(keep);
            }
        }
        if self.parse_annotation(annotations, STALE_KEY) == Some(Stale::Overwrite) {
            self.overwrite_stale = true;
        }
        self.allow_recreate =
            self.parse_annotation(annotations, RECREATE_KEY) == Some(Switch::True);
    }

    fn parse_annotation<T>(&mut self, annotations: Json<'_>, key: &'static str) -> Option<T>
    where
        T: FromStr + VariantNames,
    {
        let value = annotations.get(key).as_str()?;
        self.parse(Source::Annotation, key, &value)
    }

    /// Parses the value of a label or an annotation. An invalid value is recorded in `mistakes`, and gives `None`.
    fn parse<T>(&mut self, source: Source, key: &'static str, value: &str) -> Option<T>
    where
        T: FromStr + VariantNames,
    {
        let value = value.trim();
        let parsed = value.parse().ok();
        if parsed.is_none() && self.mistakes.len() < MAX_MISTAKES {
            let shown = printable(value, 64);
            let allowed = T::VARIANTS.join(", ");
            let advice = format!("Change \"{shown}\" in {source} to one of: {allowed}");
            self.mistakes.push(Mistake { key, advice });
        }
        parsed
    }
}
