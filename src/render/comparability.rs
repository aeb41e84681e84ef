//! Whether the two versions of a root can be compared, in full or only by the manifests that they list.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use super::failure::Failure;
use super::missing::MissingInput;
use super::plan::Revision;
use super::root::Root;
use super::side::Side;

/// Why the objects of a root cannot be compared with those of its partner, the same root on the other side of the
/// change.
#[expect(
    clippy::enum_variant_names,
    reason = "`Parent` alone would not say what is wrong with the parent"
)]
pub enum NotCompared<'a> {
    Failed(&'a Failure),
    FailedInBase(&'a Failure),
    /// The change touches Helm values that Git does not show.
    UnknownValues(&'a MissingInput),
    /// The root moves to or from a revision that the clone lacks.
    MissingRevision(&'a str),
    /// The base was rendered with a chart or a remote base, and the change without it.
    PartNotRendered(&'a MissingInput),
    /// A root above it cannot be compared, for example because it builds on only one side.
    ParentNotCompared,
}

impl<'a> Root<'a> {
    /// Returns why the root cannot be compared, if it cannot. For a root before the change, a reason means that the
    /// later side does not show what became of the root.
    pub fn why_not_compared(self) -> Option<NotCompared<'a>> {
        let reason = self.why_not_compared_in_full()?;
        let is_about_build = matches!(
            reason,
            NotCompared::Failed(_) | NotCompared::FailedInBase(_) | NotCompared::PartNotRendered(_)
        );
        if !is_about_build || !self.is_taken_as_written() {
            return Some(reason);
        }
        let later = if self.side == Side::Before {
            self.partner().unwrap_or(self)
        } else {
            self
        };
        let is_prevented = later
            .parent()
            .is_some_and(Self::prevents_comparing_children);
        is_prevented.then_some(NotCompared::ParentNotCompared)
    }

    /// Whether the builds of the two sides cannot be compared, so that their manifests are compared instead.
    pub(super) fn falls_back_on_manifests(self) -> bool {
        match self.why_not_compared_in_full() {
            // A tool that cannot build a root prunes nothing, so a build that the change breaks removes nothing.
            Some(NotCompared::Failed(Failure::Broken(_) | Failure::Refused { .. })) => self
                .partner()
                .is_none_or(|other| other.failure().is_some() && self.failure().is_some()),
            Some(
                NotCompared::Failed(_)
                | NotCompared::FailedInBase(_)
                | NotCompared::PartNotRendered(_),
            ) => true,
            _ => self.failure().is_some(),
        }
    }

    /// The same, but this also gives a reason if only the root's manifests as they are written can be compared.
    pub fn why_not_compared_in_full(self) -> Option<NotCompared<'a>> {
        let partner = self.partner();
        if self.side == Side::Before {
            if let Some(after) = partner {
                return after.why_not_compared_in_full();
            }
        } else {
            if let Some(failure) = self.failure() {
                return Some(NotCompared::Failed(failure));
            }
            if let Some(before) = partner
                && let Some(reason) = why_not_comparable(before, self)
            {
                return Some(reason);
            }
        }
        if self.parent().is_some_and(Self::prevents_comparing_children) {
            return Some(NotCompared::ParentNotCompared);
        }
        None
    }

    fn prevents_comparing_children(self) -> bool {
        // If a build fails on both sides, its children are taken as they are written on both, and can be compared.
        let fails_on_every_side = self.failure().is_some()
            && self
                .partner()
                .is_none_or(|partner| partner.failure().is_some());
        if fails_on_every_side {
            return self.parent().is_some_and(Self::prevents_comparing_children);
        }
        match self.why_not_compared_in_full() {
            // Both sides were built, so their children are as the GitOps tool would have them.
            Some(NotCompared::PartNotRendered(_)) | None => false,
            Some(_) => true,
        }
    }
}

/// Returns why two versions of a root cannot be compared, ignoring their parents. The later version has not failed.
fn why_not_comparable<'a>(before: Root<'a>, after: Root<'a>) -> Option<NotCompared<'a>> {
    // If the base had no such folder, the root had no objects, and all of the later ones are new.
    let had_no_folder = matches!(before.failure(), Some(Failure::Broken(_)))
        && before.plan().inputs.is_empty()
        && before.plan().charts.is_empty();
    if let Some(failure) = before.failure().filter(|_| !had_no_folder) {
        return Some(NotCompared::FailedInBase(failure));
    }
    if before.is_rendered() && after.is_rendered() {
        let mut changed = before
            .missing_inputs()
            .symmetric_difference(after.missing_inputs());
        if let Some(values) = changed.find(|input| input.may_change_any_object()) {
            return Some(NotCompared::UnknownValues(values));
        }
        let mut missing = after.missing_inputs().iter();
        if let Some(input) = missing.find(|input| was_rendered_with(before, input)) {
            return Some(NotCompared::PartNotRendered(input));
        }
    }
    let old_revisions = &before.plan().revisions;
    let new_revisions = &after.plan().revisions;
    let added = new_revisions.difference(old_revisions);
    let removed = old_revisions.difference(new_revisions);
    let mut names = added.chain(removed).map(Revision::name);
    let name = names.find(|name| *name != Revision::Default.name())?;
    Some(NotCompared::MissingRevision(name))
}

/// Whether the earlier root has the part that the later one lacks, and was rendered with it.
fn was_rendered_with(before: Root<'_>, input: &MissingInput) -> bool {
    let MissingInput::Objects(missing) = input else {
        return false;
    };
    let part = &missing.part;
    let plan = before.plan();
    let has_part = plan.parts.iter().any(|own| own.is_same_thing_as(part))
        || plan.charts.iter().any(|chart| chart.name == part.name);
    let lacks_part = before
        .missing_inputs()
        .iter()
        .any(|own| matches!(own, MissingInput::Objects(own) if own.part.is_same_thing_as(part)));
    has_part && !lacks_part
}
