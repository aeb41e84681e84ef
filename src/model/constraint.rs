//! One constraint on a field, as data. The built-in table, a CRD's transition rules and the administrator's frozen
//! fields are all constraints.

use super::release::Releases;
use super::{Release, Write};
use crate::object::diff::{Comparison, Dialect, Exception};
use crate::object::patch::Edit;
use crate::object::{Json, Objects, Pair, Pattern, Side};

/// A constraint reports no more differences than this, which bounds the cost of a review.
pub const MAX_DIFFERENCES: usize = 100;

/// What the API server says to a value where the live object has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Added {
    #[default]
    Refused,
    Accepted,
    /// Accepted, and an empty live value counts as none.
    AcceptedOverEmpty,
    /// Before this release a feature gate may drop the value in silence.
    RefusedSince(Release),
}

/// What the API server says to a write that lacks the live value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Omitted {
    #[default]
    Refused,
    /// Refused, and the cluster fills the field in, whoever owns it.
    Assigned,
    /// Refused, unless the parent goes too.
    RefusedInParent,
    Accepted,
}

/// What the API server says to another value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Changed {
    /// Refused. A part that is left out is an omission.
    #[default]
    Refused,
    /// Refused. The value is one statement, so leaving a part out changes it.
    RefusedAsWhole,
    Accepted,
}

/// Code, with the words that describe it in the reference.
#[derive(Clone, Copy, Debug)]
pub struct Documented<F> {
    pub text: &'static str,
    pub code: F,
}

type Condition = fn(&Write<'_>) -> bool;
type Exemption = fn(&Write<'_>, &Pair<'_>) -> bool;
type Finder = for<'a> fn(&Pair<'a>, &mut dyn FnMut(Pair<'a>));
/// The further edits that keep the object valid along with the live value, or `None` if nothing does.
type RelatedEdits = for<'a> fn(&Write<'a>, &Pair<'a>) -> Option<Vec<Edit<'a>>>;

#[derive(Clone, Debug, Default)]
pub struct Constraint {
    pub paths: Vec<Pattern>,
    pub releases: Releases,
    pub added: Added,
    pub omitted: Omitted,
    pub changed: Changed,
    pub comparison: Comparison,
    pub conditions: Vec<Documented<Condition>>,
    pub exemption: Option<Documented<Exemption>>,
    pub finder: Option<Documented<Finder>>,
    pub related_edits: Option<RelatedEdits>,
}

/// A difference that the API server refuses.
pub struct Violation<'a> {
    pub pair: Pair<'a>,
    /// Whether this is the constraint's field itself, and not a part of it.
    pub is_whole_field: bool,
}

impl Constraint {
    /// At most one more than [`MAX_DIFFERENCES`].
    pub fn violations<'a>(&self, write: &Write<'a>, objects: &Objects<'a>) -> Vec<Violation<'a>> {
        let mut found = Vec::new();
        if !self.releases.contain(write.release) {
            return found;
        }
        for pattern in &self.paths {
            objects.visit_changed(pattern, &mut |field| {
                let mut collect = |pair: Pair<'a>| {
                    if found.len() <= MAX_DIFFERENCES && !self.exemption.is_some_and(|a| (a.code)(write, &pair)) {
                        found.push(Violation { is_whole_field: pair.path.0.len() == pattern.0.len(), pair });
                    }
                };
                match self.finder {
                    _ if !self.refuses(write, &field) => {}
                    Some(finder) => (finder.code)(&field, &mut collect),
                    None => self.comparison.visit_differences(field, &mut collect),
                }
            });
        }
        if !found.is_empty() && !self.conditions.iter().all(|condition| (condition.code)(write)) {
            found.clear();
        }
        found
    }

    /// The edits that put the live value back and leave the object valid. Empty if there are none.
    pub fn restoration<'a>(&self, write: &Write<'a>, pair: &Pair<'a>) -> Vec<Edit<'a>> {
        let related_edits = self.related_edits.map_or(Some(Vec::new()), |related_edits| related_edits(write, pair));
        related_edits.map_or_else(Vec::new, |more| std::iter::once(Edit::restoring(pair)).chain(more).collect())
    }

    fn refuses(&self, write: &Write<'_>, field: &Pair<'_>) -> bool {
        let unset = |value: Json<'_>| {
            value.is_absent() || (self.comparison.dialect == Dialect::BuiltIn && value.is_array() && value.is_blank())
        };
        if unset(field.live) || (self.added == Added::AcceptedOverEmpty && field.live.is_blank()) {
            match self.added {
                Added::Refused => true,
                Added::Accepted | Added::AcceptedOverEmpty => false,
                Added::RefusedSince(release) => write.is_at_least(release.0),
            }
        } else if unset(field.sent) {
            let parents = field.path.0.split_last().map_or(&[][..], |(_, parents)| parents);
            let parent = || parents.iter().fold(write.sent, |value, step| step.follow(value, Side::Sent));
            match self.omitted {
                Omitted::Refused | Omitted::Assigned => true,
                Omitted::RefusedInParent => parent().is_present(),
                Omitted::Accepted => false,
            }
        } else {
            self.changed != Changed::Accepted
        }
    }
}

/// The vocabulary of the built-in table.
impl Constraint {
    /// Fields that can be neither set, changed nor left out after the create.
    pub fn fixed(paths: &[&str]) -> Self {
        Self { paths: paths.iter().map(|path| table_pattern(path)).collect(), ..Self::default() }
    }

    pub fn since(self, minor: u16) -> Self {
        Self { releases: Releases { since: Some(Release(minor)), ..self.releases }, ..self }
    }

    pub fn until(self, minor: u16) -> Self {
        Self { releases: Releases { until: Some(Release(minor)), ..self.releases }, ..self }
    }

    pub fn set_once(self) -> Self {
        Self { added: Added::Accepted, ..self }
    }

    pub fn gated_before(self, minor: u16) -> Self {
        Self { added: Added::RefusedSince(Release(minor)), ..self }
    }

    pub fn assigned(self) -> Self {
        Self { omitted: Omitted::Assigned, ..self }
    }

    pub fn may_be_omitted(self) -> Self {
        Self { omitted: Omitted::Accepted, ..self }
    }

    pub fn whole(self) -> Self {
        Self { changed: Changed::RefusedAsWhole, ..self }
    }

    pub fn may_change(self) -> Self {
        Self { changed: Changed::Accepted, ..self }
    }

    pub fn except(mut self, paths: &[&str]) -> Self {
        self.comparison.exceptions.extend(paths.iter().map(|path| (table_pattern(path), Exception::Free)));
        self
    }

    pub fn unordered(mut self) -> Self {
        self.comparison.exceptions.extend(self.paths.iter().map(|path| (path.clone(), Exception::Set)));
        self
    }

    pub fn when(mut self, text: &'static str, code: Condition) -> Self {
        self.conditions.push(Documented { text, code });
        self
    }

    pub fn allowing(self, text: &'static str, code: Exemption) -> Self {
        Self { exemption: Some(Documented { text, code }), ..self }
    }

    pub fn only(self, text: &'static str, code: Finder) -> Self {
        Self { finder: Some(Documented { text, code }), ..self }
    }

    pub fn kept_with(self, related_edits: RelatedEdits) -> Self {
        Self { related_edits: Some(related_edits), ..self }
    }

    /// For fields that the rest of the object depends on too closely.
    pub fn never_kept(self) -> Self {
        self.kept_with(|_, _| None)
    }
}

pub fn table_pattern(text: &str) -> Pattern {
    text.parse().expect("the table's paths are constants, which its tests parse")
}
