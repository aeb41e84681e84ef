//! One root of a rendering, and what the other side makes of it.

use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use super::cluster::{Cluster, IN_CLUSTER};
use super::declaration::{Declaration, Variant};
use super::failure::{Failure, MissingInput};
use super::graph::{Graph, Node};
use super::object::Object;
use super::plan::Revision;
use super::side::Side;
use crate::gitops::{Reconciler, Removal};
use crate::object::text::printable;

#[derive(Clone, Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is independent of the others"
)]
pub struct State {
    /// The same root on the other side.
    pub(super) partner: Option<usize>,
    pub is_changed: bool,
    /// Whether the command line asks for it.
    pub is_in_scope: bool,
    /// Whether it seems to be in the repository without being applied, as an application that is commented out.
    pub is_unused: bool,
    /// Whether a root that it declares applies the same files, and so speaks for it.
    pub is_superseded: bool,
    /// The file that declares it.
    pub file: PathBuf,
}

#[derive(Clone, Copy)]
pub struct Root<'a> {
    pub(super) sides: &'a [(Graph, Vec<State>); 2],
    pub side: Side,
    pub index: usize,
}

/// Why a later root is not compared.
pub enum Obstacle<'a> {
    Failed(&'a Failure),
    FailedInBase(&'a Failure),
    /// The change touches something that Git does not show.
    Hidden(&'a MissingInput),
    /// It moves to or from a revision for which the working tree stands in.
    Revision(&'a str),
    /// A root above it builds on only one side.
    Above,
}

impl<'a> Root<'a> {
    pub fn node(self) -> &'a Node {
        &self.sides[self.side as usize].0.nodes[self.index]
    }

    pub fn state(self) -> &'a State {
        &self.sides[self.side as usize].1[self.index]
    }

    pub fn parent(self) -> Option<Self> {
        Some(Self {
            index: self.node().parent?,
            ..self
        })
    }

    pub fn partner(self) -> Option<Self> {
        let side = if self.side == Side::Before {
            Side::After
        } else {
            Side::Before
        };
        Some(Self {
            index: self.state().partner?,
            side,
            ..self
        })
    }

    /// Itself, and then each above it.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |root| root.parent())
    }

    /// The roots that render the sources, values and variables that it refers to.
    pub fn suppliers(self) -> impl Iterator<Item = Self> {
        let (graph, node) = (&self.sides[self.side as usize].0, self.node());
        let found = node
            .plan
            .lookups
            .iter()
            .filter_map(|(reference, _)| graph.find(&node.home, reference));
        found.map(move |(index, _)| Self {
            index: *index,
            ..self
        })
    }

    /// The cluster that its objects are in, by the name that it has after the change.
    pub fn cluster(self) -> &'a Cluster {
        let stays_home = |root: &Self| root.target == root.home;
        let later = self
            .partner()
            .filter(|later| self.side == Side::Before && stays_home(&self) && stays_home(later));
        &later.unwrap_or(self).node().target
    }

    /// Whether its objects are compared.
    pub fn is_asked_for(self) -> bool {
        self.state().is_changed && self.state().is_in_scope && !self.state().is_superseded
    }

    /// Of an earlier root, it tells whether the later side shows what became of it.
    pub fn obstacle(self) -> Option<Obstacle<'a>> {
        let partner = self.partner();
        if self.side == Side::Before {
            return partner.map_or_else(
                || self.parent()?.hides_children().then_some(Obstacle::Above),
                Self::obstacle,
            );
        }
        let promoted = || {
            let (earlier, later) = (&partner?.node().plan.revisions, &self.node().plan.revisions);
            let moved = later.difference(earlier).chain(earlier.difference(later));
            moved
                .map(Revision::name)
                .find(|name| *name != Revision::Default.name())
                .map(Obstacle::Revision)
        };
        let differing = || {
            let mut differing = partner?
                .node()
                .rendered()?
                .omissions
                .symmetric_difference(&self.node().rendered()?.omissions);
            differing
                .find(|omission| omission.may_change_any_object())
                .map(Obstacle::Hidden)
        };
        (self.node().failure().map(Obstacle::Failed))
            .or_else(|| partner?.node().failure().map(Obstacle::FailedInBase))
            .or_else(differing)
            .or_else(promoted)
            .or_else(|| self.parent()?.hides_children().then_some(Obstacle::Above))
    }

    /// Where a build fails on both sides, the roots in it are as they are written on both, and can be compared.
    fn hides_children(self) -> bool {
        let fails = |root: Self| root.failure().is_some();
        let is_alike = fails(self) && self.partner().is_none_or(fails);
        if is_alike {
            self.parent().is_some_and(Self::hides_children)
        } else {
            self.obstacle().is_some()
        }
    }

    /// Whether the change deletes this earlier root itself: it is gone, or moves to another parent, and is pruned.
    pub fn is_deleted(self) -> bool {
        match (self.declaration.object(), self.parent(), self.partner()) {
            (Some(own), Some(parent), Some(later)) => {
                let has_moved =
                    later.parent().and_then(Self::partner) != Some(parent) && parent.is_managed();
                let is_still_there = || {
                    parent
                        .partner()
                        .is_some_and(|it| it.objects().iter().any(|it| it.identity == own.identity))
                };
                !self.applies_itself()
                    && if has_moved {
                        !is_still_there() && parent.prunes(own)
                    } else {
                        parent.is_deleted() && parent.prunes(own)
                    }
            }
            // Nothing is left to prune a root that applied itself.
            (Some(own), Some(parent), None) => !self.applies_itself() && parent.prunes(own),
            (.., later) => later.is_none() && !self.state().is_unused,
        }
    }

    /// Whether it comes of a chart's bare values, beside which there are others.
    pub fn is_tentative(self) -> bool {
        self.lineage()
            .any(|root| matches!(root.declaration, Declaration::Chart(_, Variant::Bare)))
    }

    /// The chart and its `values-NAME.yaml`, if it comes of those.
    pub fn environment(self) -> Option<[&'a Path; 2]> {
        let Declaration::Chart(chart, Variant::With(values)) =
            &self.lineage().last()?.node().declaration
        else {
            return None;
        };
        Some([chart, values])
    }

    pub fn shown_cluster(self) -> &'a str {
        let name = &self.node().target.name;
        if self
            .declaration
            .object()
            .is_some_and(|own| own.reveals_secret(name))
        {
            "a cluster from a Secret"
        } else {
            name
        }
    }

    /// Whether Git names the tool that syncs it.
    pub fn is_managed(self) -> bool {
        self.declaration.reconciler() != Reconciler::Unknown
    }

    /// Whether the tool deletes an object that leaves this earlier root.
    pub fn prunes(self, object: &Object) -> bool {
        let deletes = |root: Self, removal| root.plan.sync.deletes(&object.value, removal);
        // The tool may see the new files before or after the root's new settings.
        let is_pruned = |later: Self| {
            (deletes(self, Removal::Alone) || deletes(later, Removal::Alone))
                && later.target.key() == self.cluster().key()
        };
        let is_left_by_helm =
            object.is_from_crds_folder && self.declaration.reconciler() == Reconciler::HelmRelease;
        !is_left_by_helm
            && !self.state().is_unused
            && if self.is_deleted() {
                deletes(self, Removal::WithRoot)
            } else {
                self.partner().is_some_and(is_pruned)
            }
    }

    /// Its Helm release and the later one, if helm-controller uninstalls the first to install the second.
    pub fn reinstall(self) -> Option<[String; 2]> {
        let later = self.partner()?;
        let describe = |root: Self| {
            let (release, chart) = (
                root.node().plan.release.as_ref()?,
                &root.node().rendered()?.chart,
            );
            let is_in_place = later.plan.release.as_ref()?.takes_any_chart;
            Some(if is_in_place {
                release.name.clone()
            } else {
                format!("{} of the chart {chart}", release.name)
            })
        };
        Some([describe(self)?, describe(later)?]).filter(|[earlier, later]| earlier != later)
    }
}

impl Deref for Root<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node()
    }
}

impl PartialEq for Root<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.side, self.index) == (other.side, other.index)
    }
}

impl fmt::Display for Root<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cluster = if self.shown_cluster() == IN_CLUSTER {
            String::new()
        } else {
            format!(" for {}", self.shown_cluster())
        };
        f.write_str(&printable(&format!("{}{cluster}", self.declaration), 600))
    }
}
