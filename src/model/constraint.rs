//! One constraint on a field, as data. The built-in table, a CRD's transition rules and the administrator's frozen
//! fields are all constraints.

use std::cell::OnceCell;

use smallvec::SmallVec;

use super::release::Releases;
use super::{Gate, Release, Transitions, Write};
use crate::object::diff::{Comparison, Dialect, Exception};
use crate::object::patch::Edit;
use crate::object::{Json, Objects, Pair, Pattern};

/// A constraint reports no more differences than this, which bounds the cost of a review.
pub const MAX_DIFFERENCES: usize = 100;

/// What the API server says to a value where the live object has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Added {
    #[default]
    Refused,
    Accepted,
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

/// Tells the differences that the API server accepts after all.
#[derive(Clone, Copy, Debug)]
pub enum Exemption {
    Each(fn(&Write<'_>, &Pair<'_>) -> bool),
    /// For a test that has to read much of the object. It does so once, however many differences there are.
    Prepared(for<'a> fn(&Write<'a>) -> PreparedExemption<'a>),
}

pub type PreparedExemption<'a> = Box<dyn Fn(&Pair<'_>) -> bool + 'a>;
type Condition = fn(&Write<'_>) -> bool;
type Finder = for<'a> fn(&Pair<'a>, &mut dyn FnMut(Pair<'a>));
/// The further edits that keep the object valid along with the live value, or `None` if nothing does.
type RelatedEdits = for<'a> fn(&Write<'a>, &Pair<'a>) -> Option<Vec<Edit<'a>>>;

#[derive(Clone, Debug, Default)]
pub struct Constraint {
    pub paths: Vec<Pattern>,
    pub releases: Releases,
    /// With this gate on, the constraint does not hold.
    pub gate: Option<Gate>,
    pub added: Added,
    pub omitted: Omitted,
    pub changed: Changed,
    /// A CRD's rule has this in place of `added`, `omitted` and `changed`.
    pub transitions: Option<Transitions>,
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
    pub fn violations<'a>(
        &self,
        write: &Write<'a>,
        objects: &Objects<'a>,
    ) -> SmallVec<[Violation<'a>; 1]> {
        let mut found = SmallVec::new();
        if !self.releases.contain(write.release) {
            return found;
        }
        let prepared = OnceCell::new();
        let is_exempt = |pair: &Pair<'a>| match self.exemption.map(|exemption| exemption.code) {
            None => false,
            Some(Exemption::Each(test)) => test(write, pair),
            Some(Exemption::Prepared(prepare)) => prepared.get_or_init(|| prepare(write))(pair),
        };
        for pattern in &self.paths {
            objects.visit_changed(pattern, &mut |value| {
                let Some(field) = self.refused(write, value) else {
                    return;
                };
                let depth = field.path.0.len();
                let mut collect = |pair: Pair<'a>| {
                    if found.len() <= MAX_DIFFERENCES && !is_exempt(&pair) {
                        found.push(Violation {
                            is_whole_field: pair.path.0.len() == depth,
                            pair,
                        });
                    }
                };
                match self.finder {
                    Some(finder) => (finder.code)(&field, &mut collect),
                    None => self.comparison.visit_differences(field, &mut collect),
                }
            });
        }
        if !found.is_empty()
            && !self
                .conditions
                .iter()
                .all(|condition| (condition.code)(write))
        {
            found.clear();
        }
        found
    }

    /// The edits that put the live value back and leave the object valid. Empty if there are none.
    pub fn edits_to_restore<'a>(&self, write: &Write<'a>, pair: &Pair<'a>) -> Vec<Edit<'a>> {
        let related_edits = self
            .related_edits
            .map_or(Some(Vec::new()), |related_edits| related_edits(write, pair));
        related_edits.map_or_else(Vec::new, |more| {
            std::iter::once(Edit::restoring(pair.clone()))
                .chain(more)
                .collect()
        })
    }

    /// The constraint's field, if the API server refuses what the write does to it.
    fn refused<'a>(&self, write: &Write<'_>, value: Pair<'a>) -> Option<Pair<'a>> {
        if let Some(transitions) = &self.transitions {
            return transitions.refused(value);
        }
        let unset = |value: Json<'_>| {
            value.is_absent()
                || (self.comparison.dialect == Dialect::BuiltIn
                    && value.is_array()
                    && value.is_blank())
        };
        let is_refused = if unset(value.live) {
            match self.added {
                Added::Refused => true,
                Added::Accepted => false,
                Added::RefusedSince(release) => write.is_at_least(release.0),
            }
        } else if unset(value.sent) {
            self.omitted != Omitted::Accepted
        } else {
            self.changed != Changed::Accepted
        };
        is_refused.then_some(value)
    }
}

/// The vocabulary of the built-in table.
impl Constraint {
    /// Fields that can be neither set, changed nor left out after the create.
    pub fn fixed(paths: &[&str]) -> Self {
        Self {
            paths: paths.iter().map(|path| table_pattern(path)).collect(),
            ..Self::default()
        }
    }

    pub fn since(self, minor: u16) -> Self {
        Self {
            releases: Releases {
                since: Some(Release(minor)),
                ..self.releases
            },
            ..self
        }
    }

    pub fn until(self, minor: u16) -> Self {
        Self {
            releases: Releases {
                until: Some(Release(minor)),
                ..self.releases
            },
            ..self
        }
    }

    pub fn lifted_by(self, gate: Gate) -> Self {
        Self {
            gate: Some(gate),
            ..self
        }
    }

    pub fn set_once(self) -> Self {
        Self {
            added: Added::Accepted,
            ..self
        }
    }

    pub fn gated_before(self, minor: u16) -> Self {
        Self {
            added: Added::RefusedSince(Release(minor)),
            ..self
        }
    }

    pub fn assigned(self) -> Self {
        Self {
            omitted: Omitted::Assigned,
            ..self
        }
    }

    pub fn may_be_omitted(self) -> Self {
        Self {
            omitted: Omitted::Accepted,
            ..self
        }
    }

    pub fn whole(self) -> Self {
        Self {
            changed: Changed::RefusedAsWhole,
            ..self
        }
    }

    pub fn may_change(self) -> Self {
        Self {
            changed: Changed::Accepted,
            ..self
        }
    }

    pub fn except(mut self, paths: &[&str]) -> Self {
        self.comparison.exceptions.extend(
            paths
                .iter()
                .map(|path| (table_pattern(path), Exception::Free)),
        );
        self
    }

    pub fn unordered(mut self) -> Self {
        self.comparison
            .exceptions
            .extend(self.paths.iter().map(|path| (path.clone(), Exception::Set)));
        self
    }

    pub fn when(mut self, text: &'static str, code: Condition) -> Self {
        self.conditions.push(Documented { text, code });
        self
    }

    pub fn allowing(self, text: &'static str, code: fn(&Write<'_>, &Pair<'_>) -> bool) -> Self {
        Self {
            exemption: Some(Documented {
                text,
                code: Exemption::Each(code),
            }),
            ..self
        }
    }

    pub fn allowing_by(
        self,
        text: &'static str,
        prepare: for<'a> fn(&Write<'a>) -> PreparedExemption<'a>,
    ) -> Self {
        Self {
            exemption: Some(Documented {
                text,
                code: Exemption::Prepared(prepare),
            }),
            ..self
        }
    }

    pub fn only(self, text: &'static str, code: Finder) -> Self {
        Self {
            finder: Some(Documented { text, code }),
            ..self
        }
    }

    pub fn kept_with(self, related_edits: RelatedEdits) -> Self {
        Self {
            related_edits: Some(related_edits),
            ..self
        }
    }

    /// For fields that the rest of the object depends on too closely.
    pub fn never_kept(self) -> Self {
        self.kept_with(|_, _| None)
    }
}

pub fn table_pattern(text: &str) -> Pattern {
    text.parse()
        .expect("the table's paths are constants, which its tests parse")
}
