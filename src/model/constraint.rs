//! What an update may do to a field, as data.
//!
//! The table of immutable fields in `rules/fields/table`, the transition rules of a CRD and the administrator's frozen
//! fields are all constraints, so one piece of code finds the violations of all three.

use std::cell::OnceCell;

use super::release::Releases;
use super::{Gate, Release, Transitions, Write};
use crate::object::diff::{Comparison, Dialect, Exception};
use crate::object::patch::Edit;
use crate::object::{Json, Objects, Pair, Pattern};

/// The most differences that one constraint reports, which bounds the cost of a review.
pub const MAX_DIFFERENCES: usize = 100;

/// What the API server does with an update that sets a field which the live object lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Added {
    #[default]
    Refused,
    Accepted,
    /// The API server refuses the update from this Kubernetes version on. In earlier versions, a disabled feature gate
    /// may make it drop the value silently and accept the update.
    RefusedSince(Release),
}

/// What the API server does with an update that leaves out a field which the live object has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Omitted {
    #[default]
    Refused,
    /// The API server refuses the update, as for `Refused`. But the cluster assigns this field, so the guard restores
    /// the live value whichever field manager owns it.
    Assigned,
    Accepted,
}

/// What the API server does with an update that gives a field another value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Changed {
    /// The API server refuses the update. The guard treats a missing part of the value as omitted, not as changed.
    #[default]
    Refused,
    /// The API server refuses the update. The value only makes sense as a whole, so the guard treats a missing part of
    /// it as a change.
    RefusedAsWhole,
    Accepted,
}

/// A function, with the words that describe it in `docs/fields.md`.
#[derive(Clone, Copy, Debug)]
pub struct Documented<F> {
    pub text: &'static str,
    pub code: F,
}

/// A test for the differences that the API server accepts although they are inside the constraint's field.
#[derive(Clone, Copy, Debug)]
pub enum Exemption {
    /// The function is called for each difference.
    Each(fn(&Write<'_>, &Pair<'_>) -> bool),
    /// The function is called once, and returns the test for each difference. This suits a test that has to read much
    /// of the object.
    Prepared(for<'a> fn(&Write<'a>) -> PreparedExemption<'a>),
}

pub type PreparedExemption<'a> = Box<dyn Fn(&Pair<'_>) -> bool + 'a>;

/// Says whether a constraint applies to this write.
type Condition = fn(&Write<'_>) -> bool;

/// Takes a changed field, and calls the callback for each difference in it that the API server refuses.
type Finder = for<'a> fn(&Pair<'a>, &mut dyn FnMut(Pair<'a>));

/// Returns the further edits that the object needs to be valid once the live value is back, or `None` if no edits
/// would make it valid.
type RelatedEdits = for<'a> fn(&Write<'a>, &Pair<'a>) -> Option<Vec<Edit<'a>>>;

/// Fields, and the updates of them that the API server refuses.
#[derive(Clone, Debug, Default)]
pub struct Constraint {
    pub paths: Vec<Pattern>,
    /// The Kubernetes versions in which the constraint applies.
    pub releases: Releases,
    /// The feature gate that disables the constraint when it is on. [`Constraint::violations`] does not know the state
    /// of the cluster's gates, and ignores this. The rule in `rules/fields/immutable.rs` checks it first.
    pub gate: Option<Gate>,
    pub added: Added,
    pub omitted: Omitted,
    pub changed: Changed,
    /// The truth table of a CRD's transition rule. If it is set, `added`, `omitted` and `changed` do not decide what is
    /// refused.
    pub transitions: Option<Transitions>,
    pub comparison: Comparison,
    /// The constraint applies only to a write that meets all of these.
    pub conditions: Vec<Documented<Condition>>,
    pub exemption: Option<Documented<Exemption>>,
    /// If this is set, it finds the differences in place of `comparison`.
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
    /// The differences between the live and the sent object that break this constraint. The list stops at one more
    /// than [`MAX_DIFFERENCES`], so that the caller can tell that it is incomplete.
    pub fn violations<'a>(&self, write: &Write<'a>, objects: &Objects<'a>) -> Vec<Violation<'a>> {
        let mut violations = Vec::new();
        if !self.releases.contain(write.release) {
            return violations;
        }

        let prepared_exemption = OnceCell::new();
        for pattern in &self.paths {
            objects.visit_changed(pattern, &mut |changed| {
                let Some(field) = self.refused_field(write, changed) else {
                    return;
                };
                let field_depth = field.path.depth();
                self.visit_differences(field, &mut |pair| {
                    let is_full = violations.len() > MAX_DIFFERENCES;
                    if is_full || self.is_exempt(write, &pair, &prepared_exemption) {
                        return;
                    }
                    let is_whole_field = pair.path.depth() == field_depth;
                    violations.push(Violation {
                        pair,
                        is_whole_field,
                    });
                });
            });
        }

        // Most writes change none of these fields, so the conditions are tested last.
        if !violations.is_empty() && !self.conditions_hold(write) {
            violations.clear();
        }
        violations
    }

    /// The edits that put the live value back and leave the object valid. The list is empty if no edits can.
    pub fn edits_to_restore<'a>(&self, write: &Write<'a>, pair: &Pair<'a>) -> Vec<Edit<'a>> {
        let mut edits = vec![Edit::restoring(pair.clone())];
        if let Some(related_edits) = self.related_edits {
            let Some(related) = related_edits(write, pair) else {
                return Vec::new();
            };
            edits.extend(related);
        }
        edits
    }

    /// Returns the constraint's field if the API server refuses what the write does to it. `changed` is the pair of
    /// values at one of the constraint's paths.
    fn refused_field<'a>(&self, write: &Write<'_>, changed: Pair<'a>) -> Option<Pair<'a>> {
        if let Some(transitions) = &self.transitions {
            return transitions.refused_field(changed);
        }
        let is_refused = if self.is_unset(changed.live) {
            self.refuses_adding(write)
        } else if self.is_unset(changed.sent) {
            self.omitted != Omitted::Accepted
        } else {
            self.changed != Changed::Accepted
        };
        is_refused.then_some(changed)
    }

    fn refuses_adding(&self, write: &Write<'_>) -> bool {
        match self.added {
            Added::Refused => true,
            Added::Accepted => false,
            Added::RefusedSince(Release(minor)) => write.is_at_least(minor),
        }
    }

    /// Whether the value is absent. For built-in kinds, which are Go structs, an empty list counts as absent too.
    fn is_unset(&self, value: Json<'_>) -> bool {
        let is_built_in = self.comparison.dialect == Dialect::BuiltIn;
        value.is_absent() || (is_built_in && value.is_array() && value.is_blank())
    }

    fn visit_differences<'a>(&self, field: Pair<'a>, visit: &mut dyn FnMut(Pair<'a>)) {
        match self.finder {
            Some(finder) => (finder.code)(&field, visit),
            None => self.comparison.visit_differences(field, visit),
        }
    }

    /// Whether the constraint's exemption accepts this difference. `prepared` caches the test of an
    /// [`Exemption::Prepared`] between calls.
    fn is_exempt<'a>(
        &self,
        write: &Write<'a>,
        difference: &Pair<'a>,
        prepared: &OnceCell<PreparedExemption<'a>>,
    ) -> bool {
        let Some(exemption) = self.exemption else {
            return false;
        };
        match exemption.code {
            Exemption::Each(test) => test(write, difference),
            Exemption::Prepared(prepare) => {
                let test = prepared.get_or_init(|| prepare(write));
                test(difference)
            }
        }
    }

    fn conditions_hold(&self, write: &Write<'_>) -> bool {
        self.conditions
            .iter()
            .all(|condition| (condition.code)(write))
    }
}

/// The builder with which `rules/fields/table` writes its rows. Each `text` goes into `docs/fields.md`.
impl Constraint {
    /// Fields that can be neither set, changed nor left out after the create. The other methods relax this.
    pub fn fixed(paths: &[&str]) -> Self {
        Self {
            paths: paths.iter().map(|path| table_pattern(path)).collect(),
            ..Self::default()
        }
    }

    /// The constraint applies from Kubernetes 1.`minor` on.
    pub fn since(mut self, minor: u16) -> Self {
        self.releases.since = Some(Release(minor));
        self
    }

    /// The constraint applies up to and including Kubernetes 1.`minor`.
    pub fn until(mut self, minor: u16) -> Self {
        self.releases.until = Some(Release(minor));
        self
    }

    /// The constraint applies only while this feature gate is off.
    pub fn lifted_by(mut self, gate: Gate) -> Self {
        self.gate = Some(gate);
        self
    }

    /// An update may set the field while the live object lacks it.
    pub fn set_once(mut self) -> Self {
        self.added = Added::Accepted;
        self
    }

    /// Adding the field is a violation only from Kubernetes 1.`minor` on. In earlier versions a disabled feature gate
    /// may make the API server drop the field, and then the update passes.
    pub fn gated_before(mut self, minor: u16) -> Self {
        self.added = Added::RefusedSince(Release(minor));
        self
    }

    /// The cluster assigns the field, so the guard puts it back in any update that leaves it out.
    pub fn assigned(mut self) -> Self {
        self.omitted = Omitted::Assigned;
        self
    }

    /// An update may leave the field out.
    pub fn may_be_omitted(mut self) -> Self {
        self.omitted = Omitted::Accepted;
        self
    }

    /// The value only makes sense as a whole, so leaving out a part of it counts as a change.
    pub fn whole(mut self) -> Self {
        self.changed = Changed::RefusedAsWhole;
        self
    }

    /// An update may give the field another value.
    pub fn may_change(mut self) -> Self {
        self.changed = Changed::Accepted;
        self
    }

    /// These fields inside the constraint's field may change freely.
    pub fn except(mut self, paths: &[&str]) -> Self {
        for path in paths {
            let exception = (table_pattern(path), Exception::Free);
            self.comparison.exceptions.push(exception);
        }
        self
    }

    /// The field is a list whose order does not count.
    pub fn unordered(mut self) -> Self {
        for path in &self.paths {
            let exception = (path.clone(), Exception::Set);
            self.comparison.exceptions.push(exception);
        }
        self
    }

    /// The constraint applies only to the writes that meet this condition.
    pub fn when(mut self, text: &'static str, code: Condition) -> Self {
        self.conditions.push(Documented { text, code });
        self
    }

    /// Exempts each difference for which `test` returns true, because the API server accepts it.
    pub fn allowing(mut self, text: &'static str, test: fn(&Write<'_>, &Pair<'_>) -> bool) -> Self {
        let code = Exemption::Each(test);
        self.exemption = Some(Documented { text, code });
        self
    }

    /// Like [`Self::allowing`], for a test that is costly to set up. `prepare` runs at most once for each write, and
    /// returns the test that is then applied to each difference.
    pub fn allowing_by(
        mut self,
        text: &'static str,
        prepare: for<'a> fn(&Write<'a>) -> PreparedExemption<'a>,
    ) -> Self {
        let code = Exemption::Prepared(prepare);
        self.exemption = Some(Documented { text, code });
        self
    }

    /// Replaces the usual comparison with `code`. Only the differences that `code` reports are violations.
    pub fn only(mut self, text: &'static str, code: Finder) -> Self {
        self.finder = Some(Documented { text, code });
        self
    }

    /// Sets the function that lists the other edits to make when the guard restores the live value, so that the object
    /// stays valid. If the function returns `None`, the guard does not restore the value.
    pub fn kept_with(mut self, related_edits: RelatedEdits) -> Self {
        self.related_edits = Some(related_edits);
        self
    }

    /// Forbids the guard to restore the live value, so a violation has no repair. Use this for a field on which the
    /// rest of the object depends too closely.
    pub fn never_kept(self) -> Self {
        self.kept_with(|_, _| None)
    }
}

/// Parses a path that is written in the source code. It panics on a mistake, so it is not for users' input.
pub fn table_pattern(text: &str) -> Pattern {
    text.parse()
        .expect("the table's paths are constants, which its tests parse")
}
