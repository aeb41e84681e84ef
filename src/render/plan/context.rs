//! What a plan may read, and the record of what it did read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::sources::{Found, Origin, Revision, Sources};
use crate::gitops::flux::{self, Reference};
use crate::gitops::{self, SyncPolicy, or};
use crate::render::failure::{Failure, MissingInput};
use crate::render::job::{Files, Job, Step};
use crate::render::object::Object;
use crate::repo::{ENCRYPTED, File, Tree, digest};

/// Finds an object in the cluster that the root is in.
pub type Lookup<'a> = &'a dyn Fn(&Reference) -> Option<Arc<Object>>;

/// All paths are those of the change's own files.
pub struct Plan {
    pub job: Result<Arc<Job>, Failure>,
    /// The job that gives its manifests as they stand.
    pub as_written: Arc<Job>,
    pub sync: SyncPolicy,
    pub destination: Destination,
    /// The namespace that it sends its objects to. Empty if it does not say.
    pub namespace: String,
    pub release: Option<HelmRelease>,
    /// What it read, and which of that are manifests.
    pub inputs: BTreeSet<PathBuf>,
    pub resources: BTreeSet<PathBuf>,
    /// The folder that Flux builds for it, and those whose kustomizations it read.
    pub folder: Option<PathBuf>,
    pub kustomized: Vec<PathBuf>,
    /// Files that bear on it and are applied by something else.
    pub consulted: BTreeSet<PathBuf>,
    /// The folders that it takes from a tag or a commit, and those that it builds with a plugin.
    pub pinned: Vec<PathBuf>,
    pub opaque: Vec<PathBuf>,
    /// Those for which the working tree stands in.
    pub revisions: BTreeSet<Revision>,
    /// The applications of a set that are for a stand-in, and whose folder differs from one to the next.
    pub guessed: BTreeSet<String>,
    /// Whether it has a chart or a template.
    pub has_chart: bool,
    /// What it asked the cluster for, and got.
    pub lookups: Vec<(Reference, Option<Arc<Object>>)>,
}

pub enum Destination {
    Here,
    Named(String),
    KubeConfig(String),
}

pub struct HelmRelease {
    /// With all that makes helm-controller uninstall it when it changes, but for the chart's name.
    pub name: String,
    pub takes_any_chart: bool,
}

/// A value of a `ConfigMap` or Secret.
pub enum Datum {
    /// With the values of Secrets that are in it.
    Clear(String, BTreeSet<String>),
    Encrypted {
        digest: u64,
    },
}

pub struct Context<'a> {
    pub sources: &'a Sources<'a>,
    lookup: Lookup<'a>,
    /// All but the steps.
    pub job: Job,
    /// All but the jobs.
    pub plan: Plan,
    resources: Files,
}

impl Plan {
    /// The files that are no roots of their own, since it reads them. A chart that it cannot even start on still is one.
    pub fn includes(&self) -> impl Iterator<Item = &PathBuf> {
        let is_unstarted = self.has_chart
            && self.resources.is_empty()
            && matches!(self.job, Err(Failure::Broken(_)));
        self.inputs.iter().filter(move |_| !is_unstarted)
    }
}

impl Destination {
    pub fn of_flux(kube_config: &flux::KubeConfig, from: &Object) -> Self {
        match or(
            &kube_config.secret_ref.name,
            &kube_config.config_map_ref.name,
        ) {
            "" => Self::Here,
            name => Self::KubeConfig(format!("{}/{name}", from.identity.namespace)),
        }
    }
}

impl<'a> Context<'a> {
    pub fn new(sources: &'a Sources, lookup: Lookup<'a>) -> Self {
        let plan = Plan {
            job: Ok(Arc::default()),
            as_written: Arc::default(),
            sync: SyncPolicy::default(),
            destination: Destination::Here,
            namespace: String::new(),
            release: None,
            inputs: BTreeSet::new(),
            resources: BTreeSet::new(),
            folder: None,
            kustomized: Vec::new(),
            consulted: BTreeSet::new(),
            pinned: Vec::new(),
            opaque: Vec::new(),
            revisions: BTreeSet::new(),
            guessed: BTreeSet::new(),
            has_chart: false,
            lookups: Vec::new(),
        };
        Self {
            sources,
            lookup,
            job: Job::default(),
            plan,
            resources: Files::new(),
        }
    }

    /// With no steps, the job is that of its manifests as they stand.
    pub fn finish(self, steps: Option<Result<Vec<Step>, Failure>>) -> Plan {
        let as_written = Arc::new(Job {
            steps: vec![Step::AsWritten(self.resources)],
            ..Job::default()
        });
        let job = match steps {
            None => Ok(as_written.clone()),
            Some(Ok(steps)) => Ok(Arc::new(Job { steps, ..self.job })),
            Some(Err(failure)) => Err(failure.concealed_if(!self.job.secrets.is_empty())),
        };
        Plan {
            job,
            as_written,
            ..self.plan
        }
    }

    pub fn read(&mut self, tree: &Tree, path: &Path) -> Result<Arc<File>, Failure> {
        self.plan.inputs.extend(tree.home(path).map(Path::to_owned));
        Ok(tree.read(path)?)
    }

    /// Reads a file whose manifests are applied. It gives the path by which a finding knows it.
    pub fn read_resource(
        &mut self,
        tree: &Tree,
        path: &Path,
    ) -> Result<(PathBuf, Arc<File>), Failure> {
        let (known_as, file) = (
            tree.home(path).unwrap_or(path).to_owned(),
            self.read(tree, path)?,
        );
        self.plan
            .resources
            .extend(tree.home(path).map(Path::to_owned));
        self.resources.insert(known_as.clone(), file.clone());
        Ok((known_as, file))
    }

    /// The first document of a file, or null if it has none.
    pub fn read_document(&mut self, tree: &Tree, path: &Path) -> Result<Value, Failure> {
        Ok(self
            .read_documents(tree, path)?
            .into_iter()
            .next()
            .unwrap_or_default())
    }

    pub fn read_documents(&mut self, tree: &Tree, path: &Path) -> Result<Vec<Value>, Failure> {
        let documents = self
            .read(tree, path)?
            .documents(&self.sources.change.budget)
            .map(<[Value]>::to_vec);
        documents.map_err(|problem| Failure::Broken(format!("{}: {problem}", path.display())))
    }

    pub fn omit_objects(&mut self, source: String) {
        self.job.omissions.insert(MissingInput::Objects(source));
    }

    pub fn find(&mut self, reference: &Reference) -> Option<Arc<Object>> {
        let found = (self.lookup)(reference);
        self.plan.lookups.push((reference.clone(), found.clone()));
        found
    }

    /// A source that the root cannot do without.
    pub fn require(&mut self, reference: &Reference) -> Result<Arc<Object>, Failure> {
        let source = self
            .find(reference)
            .ok_or_else(|| Failure::Unknown(format!("{reference} is not in the repository")))?;
        self.job.secrets.extend(source.secrets.iter().cloned());
        Ok(source)
    }

    /// The data of a `ConfigMap` or Secret, if the repository has it.
    pub fn data(&mut self, reference: &Reference) -> Option<BTreeMap<String, Datum>> {
        let (object, is_secret) = (self.find(reference)?, reference.kind == "Secret");
        let flux::Data { data, string_data } = gitops::read(&object.value);
        let decoded = data.into_iter().map(|(key, written)| {
            let bytes = BASE64_STANDARD
                .decode(written.replace('\n', ""))
                .ok()
                .filter(|_| is_secret);
            (
                key,
                bytes.map_or(written, |bytes| {
                    String::from_utf8_lossy(&bytes).into_owned()
                }),
            )
        });
        let datum = |text: String| {
            let secrets = object
                .secrets
                .iter()
                .cloned()
                .chain(is_secret.then(|| text.trim().to_owned()))
                .collect();
            let is_clear = !text.contains(ENCRYPTED);
            if is_clear {
                Datum::Clear(text, secrets)
            } else {
                Datum::Encrypted {
                    digest: digest(&text),
                }
            }
        };
        Some(
            decoded
                .chain(string_data)
                .map(|(key, text)| (key, datum(text)))
                .collect(),
        )
    }

    /// The files of a source, and where `path` is among them.
    pub fn checkout(
        &mut self,
        origin: &Origin,
        path: &str,
    ) -> Result<(Arc<Tree>, PathBuf), Failure> {
        let tree = match self.sources.find(origin, path)? {
            Found::Pinned(tree) => {
                self.plan.pinned.extend(
                    tree.resolve(Path::new(""), path)
                        .ok()
                        .filter(|it| it.parent().is_some()),
                );
                tree
            }
            Found::Current(tree, revision) => {
                if let Revision::Fixed(name) = &revision {
                    self.job
                        .omissions
                        .insert(MissingInput::Revision(name.clone()));
                }
                self.plan.revisions.insert(revision);
                tree
            }
        };
        // Both tools take a leading slash for the top of the source.
        let path = tree.resolve(Path::new(""), path.trim_start_matches('/'))?;
        Ok((tree, path))
    }
}
