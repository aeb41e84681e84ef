//! The old names that `check` still uses.
// TRANSITION: use the methods of Root

use std::ops::Deref;
use std::path::Path;

use super::cluster::Cluster;
use super::failure::Failure;
use super::missing::MissingInput;
use super::node::Node;
use super::rendering::Rendering;
use super::root::{NotCompared, Root};
use super::run::{HelmTemplate, Job, JobOutput};
use super::status::RootStatus;
use super::tool::Declaration;
use crate::repo::Tree;

pub type Omission = MissingInput;

pub enum Obstacle<'a> {
    Failed(&'a Failure),
    FailedInBase(&'a Failure),
    Hidden(&'a Omission),
    Revision(&'a str),
    Above,
}

impl Deref for Root<'_> {
    type Target = Node;
    fn deref(&self) -> &Node {
        self.node()
    }
}
impl<'a> Root<'a> {
    pub fn state(self) -> &'a RootStatus {
        &self.sides[self.side].statuses[self.index]
    }
    pub fn obstacle(self) -> Option<Obstacle<'a>> {
        Some(match self.why_not_compared()? {
            NotCompared::Failed(failure) => Obstacle::Failed(failure),
            NotCompared::FailedInBase(failure) => Obstacle::FailedInBase(failure),
            NotCompared::UnknownValues(values) => Obstacle::Hidden(values),
            NotCompared::MissingRevision(name) => Obstacle::Revision(name),
            NotCompared::ParentNotCompared => Obstacle::Above,
        })
    }
    pub fn is_asked_for(self) -> bool {
        self.needs_comparison()
    }
    pub fn is_tentative(self) -> bool {
        self.lacks_environment()
    }
    pub fn environment(self) -> Option<[&'a Path; 2]> {
        self.environment_files()
            .map(|files| [files.root_file, files.values_file])
    }
    pub fn reinstall(self) -> Option<[String; 2]> {
        self.helm_reinstall()
            .map(|releases| [releases.uninstalled, releases.installed])
    }
}
impl Node {
    pub fn rendered(&self) -> Option<&JobOutput> {
        self.output()
    }
}
impl Declaration {
    pub fn is_plain(&self) -> bool {
        self.is_plain_file()
    }
}
impl Job {
    pub fn templates(&self) -> impl Iterator<Item = &HelmTemplate> {
        self.helm_templates()
    }
}
impl Rendering {
    pub fn both(&self) -> impl Iterator<Item = Root<'_>> {
        self.all_roots()
    }
    pub fn are_one(&self, before: &Cluster, after: &Cluster) -> bool {
        self.is_same_cluster(before, after)
    }
}
impl Cluster {
    pub fn is_one_with(&self, other: &Self) -> bool {
        self.is_same_as(other)
    }
    pub fn of_file(tree: &Tree, file: &Path, _: bool) -> Self {
        Self::for_plain_file(tree, file)
    }
}
