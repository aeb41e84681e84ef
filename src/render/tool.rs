//! The interface to every kind of root. A *root* is a unit that is rendered as a whole, such as one Flux Kustomization,
//! one Argo CD Application or one standalone chart. A type that implements [`Tool`] is a kind of root, and a value of
//! that type is one root. A [`Declaration`] wraps such a value and erases its type, so that discovery, the graph and
//! the schedule can handle all roots alike. The implementations are in the `tools` module.

use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::equality::DynEq;
use super::failure::Failure;
use super::object::Object;
use super::plan::{Plan, Planner, SourcePath, Sources};
use super::run::RenderSteps;
use crate::gitops::Reconciler;
use crate::repo::File;
use crate::repo::paths::{folder_of, shown};

/// A kind of root, and how to turn its files into objects. Each value is one root, such as one `HelmRelease`.
///
/// A tool implements `from_object` or `from_file` to have its roots found, and `declared_by` and `plan` to have them
/// rendered. The other methods have defaults that fit most tools. The type must derive `PartialEq`: a root that is not
/// equal to its version on the other side counts as changed.
pub trait Tool: DynEq + Send + Sync {
    /// The root that a Kubernetes object declares, if the object is of this tool's kind.
    fn from_object(_object: &Arc<Object>) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// The root that a file declares, judging only by the file's name. It is rendered unless another root reads the
    /// file.
    fn from_file(_path: &Path) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// Whether the contents of the file that `from_file` has recognized show that it is something else after all.
    fn is_mistaken(&self, _file: &File) -> bool {
        false
    }

    /// Whether the file may hold an object of this tool's kind that refers to other folders. Such a file is rendered
    /// even if it has not changed, to learn which folders those are. It may be a template, so search its text instead
    /// of parsing it.
    fn may_be_declared_in(_file: &File) -> bool
    where
        Self: Sized,
    {
        false
    }

    fn declared_by(&self) -> DeclaredBy<'_>;

    /// Reads all that the root depends on through `planner`, and returns the steps that render it, such as a run of
    /// kustomize or Helm.
    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure>;

    /// The controller that syncs the root, if Git says which.
    fn reconciler(&self) -> Reconciler {
        Reconciler::Unknown
    }

    /// The folders that the root's object names, each with its source. Discovery follows these before anything has
    /// been rendered, and they show which sources are this repository.
    fn source_paths(&self) -> Vec<SourcePath> {
        Vec::new()
    }

    /// Whether the root only expands templates, as an `ApplicationSet` or a `ResourceSet` does. The results are usually
    /// other roots. Without `--render`, the results of Go's templates are only estimated.
    fn generates_roots(&self) -> bool {
        false
    }

    /// Whether the root's objects are likely to declare or supply other roots. If so, a changed root is rendered even
    /// if the command line does not ask for it.
    fn may_feed_other_roots(&self) -> bool {
        true
    }

    /// Whether the root syncs the folder that declares it, as flux-system does. The caller passes that `folder`.
    fn bootstraps(&self, _folder: &Path) -> bool {
        false
    }

    /// Whether the root's file is only meant to be included by others, and cannot be built alone.
    fn is_fragment(&self, _sources: &Sources) -> bool {
        false
    }

    /// For a file that is rendered once for each environment, the roots that take the place of this one.
    fn for_each_environment(&self, _sources: &Sources) -> Option<Vec<Declaration>> {
        None
    }

    /// Which set of values the root is rendered with, for a chart that has a values file for each environment.
    fn environment(&self) -> &Environment {
        &Environment::Only
    }
}

#[derive(Clone, Copy)]
pub enum DeclaredBy<'a> {
    Object(&'a Object),
    /// A file that makes its folder a root. Messages call the root by `tool` and the folder, as in "chart apps/shop".
    File {
        tool: &'static str,
        path: &'a Path,
    },
    /// A file of manifests, which is a root by itself.
    PlainFile(&'a Path),
}

/// Which environment a root renders. A standalone chart has one environment for each `values-NAME.yaml` beside it.
#[derive(Clone, Debug, PartialEq)]
pub enum Environment {
    /// The root has no environments, so there is only one way to render it. This is the case for most roots.
    Only,
    /// The chart has environments, but this root uses only its default values. The defaults may never have been meant
    /// to work alone.
    Defaults,
    /// The root uses one environment's values file. The environment is treated as a cluster called `name`.
    Named { name: String, values_file: PathBuf },
}

/// One root of any kind, before it is planned: a shared handle to a [`Tool`] value.
#[derive(Clone)]
pub struct Declaration(Arc<dyn Tool>);

impl Declaration {
    pub fn new(root: impl Tool) -> Self {
        Self(Arc::new(root))
    }

    pub fn object(&self) -> Option<&Object> {
        match self.declared_by() {
            DeclaredBy::Object(object) => Some(object),
            DeclaredBy::File { .. } | DeclaredBy::PlainFile(_) => None,
        }
    }

    pub fn is_plain_file(&self) -> bool {
        matches!(self.declared_by(), DeclaredBy::PlainFile(_))
    }

    /// Distinguishes the root from the others in its cluster. It may hold the value of a Secret, so no message shows
    /// it.
    pub fn key(&self) -> String {
        match self.object() {
            Some(object) => object.identity.to_string(),
            None => self.to_string(),
        }
    }

    /// Works out what the root depends on and how to render it. Without `--render`, and for a plain file, the plan runs
    /// no program and yields the manifests as they are written.
    pub fn make_plan(&self, mut planner: Planner) -> Plan {
        let runs_programs = planner.sources.runs_programs;
        if let Some(object) = self.object() {
            planner.post_processing.secrets.clone_from(&object.secrets);
        }
        // Even where the steps are not used, planning them records which files the root reads.
        let steps = self.plan(&mut planner);
        // Despite its name, `has_chart` also marks templates. Like a chart, they need `--render` to be exact.
        planner.plan.has_chart |= self.generates_roots();
        if self.generates_roots() || (runs_programs && !self.is_plain_file()) {
            planner.finish(steps)
        } else {
            planner.finish_as_written()
        }
    }
}

impl Deref for Declaration {
    type Target = dyn Tool;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref()
    }
}

impl PartialEq for Declaration {
    fn eq(&self, other: &Self) -> bool {
        DynEq::dyn_eq(self.0.as_ref(), other.0.as_ref())
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.declared_by() {
            DeclaredBy::Object(object) => object.shown().fmt(f),
            DeclaredBy::File { tool, path } => write!(f, "{tool} {}", shown(folder_of(path))),
            DeclaredBy::PlainFile(path) => path.display().fmt(f),
        }
    }
}
