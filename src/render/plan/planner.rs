//! A `Tool` reads files and looks up objects only through the planner, so that its plan records all that the root
//! depends on.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *job* is the work that renders one root.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::paths::{fixed_folder, resolve_from_top, top};
use super::record::{Lookup, Plan};
use super::source_ref::{Revision, SourceRef};
use super::sources::{SourceFiles, Sources};
use crate::gitops::flux::{self, Reference};
use crate::gitops::read_lenient;
use crate::render::failure::Failure;
use crate::render::missing::MissingInput;
use crate::render::object::Object;
use crate::render::part::{Part, PartKind, without_numbers};
use crate::render::run::{HelmTemplate, Job, ManifestsAsWritten, PostProcessing, RenderSteps};
use crate::repo::{Budget, File, SOPS_VALUE_PREFIX, Tree, digest};

/// Finds a rendered object in the cluster that the root is in.
pub type FindObject<'a> = &'a dyn Fn(&Reference) -> Option<Arc<Object>>;

pub struct Planner<'a> {
    pub sources: &'a Sources<'a>,
    /// The `Tool` fills in what it knows of the root. The jobs are added at the end.
    pub plan: Plan,
    pub post_processing: PostProcessing,
    /// Whether the base has no root of this name, so that the change installs it.
    pub is_new_root: bool,
    /// The root's manifests, and what is applied to them if the root is not built.
    pub as_written: ManifestsAsWritten,
    find_object: FindObject<'a>,
    missing_inputs: BTreeSet<MissingInput>,
}

/// A file whose manifests are applied.
pub struct Resource {
    /// The path by which a finding names the file.
    pub path: PathBuf,
    pub file: Arc<File>,
}

/// The files of a source.
pub struct Checkout {
    pub tree: Arc<Tree>,
    /// Where the path that the root asked for leads in `tree`.
    pub path: PathBuf,
}

/// One value of a `ConfigMap` or Secret.
pub enum ConfigValue {
    Clear {
        text: String,
        /// The values of Secrets that went into the text.
        secrets: BTreeSet<String>,
    },
    Encrypted {
        digest: u64,
    },
}

impl<'a> Planner<'a> {
    pub fn new(sources: &'a Sources, find_object: FindObject<'a>) -> Self {
        Self {
            sources,
            plan: Plan::default(),
            post_processing: PostProcessing::default(),
            find_object,
            missing_inputs: BTreeSet::new(),
            is_new_root: false,
            as_written: ManifestsAsWritten::default(),
        }
    }

    pub fn finish(mut self, steps: Result<RenderSteps, Failure>) -> Plan {
        let as_written = self.take_job_as_written();
        let job = match steps {
            Ok(steps) => Ok(Arc::new(Job {
                steps,
                post_processing: self.post_processing,
                missing_inputs: self.missing_inputs,
                keeps_duplicates: false,
            })),
            Err(failure) if self.post_processing.secrets.is_empty() => Err(failure),
            Err(failure) => Err(failure.redacted()),
        };
        Plan {
            job,
            as_written,
            ..self.plan
        }
    }

    /// Returns a plan whose job runs no program, and yields the resources that were read exactly as they are written.
    pub fn finish_as_written(mut self) -> Plan {
        let as_written = self.take_job_as_written();
        Plan {
            job: Ok(as_written.clone()),
            as_written,
            ..self.plan
        }
    }

    fn take_job_as_written(&mut self) -> Arc<Job> {
        let secrets = &self.post_processing.secrets;
        self.plan.is_fed_by_secret = !secrets.is_empty();
        Arc::new(Job {
            steps: vec![Box::new(std::mem::take(&mut self.as_written))],
            post_processing: PostProcessing {
                added_metadata: self.post_processing.added_metadata.clone(),
                secrets: secrets.clone(),
                ..PostProcessing::default()
            },
            keeps_duplicates: true,
            ..Job::default()
        })
    }

    pub fn budget(&self) -> &'a Budget {
        &self.sources.change.budget
    }

    pub fn note_missing(&mut self, input: MissingInput) {
        self.missing_inputs.insert(input);
    }

    /// Records a part that the root is rendered without. `description` names it in messages.
    pub fn note_missing_part(&mut self, part: Part, description: String) {
        self.plan.parts.insert(part.clone());
        self.note_missing(MissingInput::of_part(part, description));
    }

    /// Records a chart that the root renders, so that its parts are known even if that fails.
    pub fn note_chart(&mut self, template: &HelmTemplate) {
        self.plan.has_chart = true;
        let mut outline = template.outline();
        if outline.namespace.is_empty() {
            outline.namespace.clone_from(&self.plan.namespace);
        }
        self.plan.charts.push(outline);
        for remote in &template.chart.remotes {
            self.sources.note_address(&remote.chart.url);
        }
    }

    /// Records a file that a program reads which `check` does not run.
    pub fn note_unrendered_input(&mut self, tree: &Tree, path: &Path) {
        let path_in_change = tree.path_in_change(path).map(Path::to_owned);
        self.plan.unrendered_inputs.extend(path_in_change);
    }

    pub fn read(&mut self, tree: &Tree, path: &Path) -> Result<Arc<File>, Failure> {
        if let Some(path_in_change) = tree.path_in_change(path) {
            self.plan.inputs.insert(path_in_change.to_owned());
        }
        Ok(tree.read(path)?)
    }

    pub fn read_resource(&mut self, tree: &Tree, path: &Path) -> Result<Resource, Failure> {
        let file = self.read(tree, path)?;
        let path_in_change = tree.path_in_change(path);
        if let Some(path_in_change) = path_in_change {
            self.plan.resources.insert(path_in_change.to_owned());
        }
        let path = path_in_change.unwrap_or(path).to_owned();
        self.as_written.files.insert(path.clone(), file.clone());
        Ok(Resource { path, file })
    }

    /// The first YAML document of a file, or null if it has none.
    pub fn read_document(&mut self, tree: &Tree, path: &Path) -> Result<Value, Failure> {
        let documents = self.read_documents(tree, path)?;
        Ok(documents.into_iter().next().unwrap_or_default())
    }

    pub fn read_documents(&mut self, tree: &Tree, path: &Path) -> Result<Vec<Value>, Failure> {
        let file = self.read(tree, path)?;
        match file.documents(self.budget()) {
            Ok(documents) => Ok(documents.to_vec()),
            Err(problem) => Err(Failure::Broken(format!("{}: {problem}", path.display()))),
        }
    }

    /// Looks up a rendered object and records the lookup. The root is planned again in a later round if the result
    /// changes.
    pub fn find(&mut self, reference: &Reference) -> Option<Arc<Object>> {
        let found = (self.find_object)(reference);
        self.plan.lookups.push(Lookup {
            reference: reference.clone(),
            found: found.clone(),
        });
        found
    }

    /// Finds an object that the root requires. Any Secret values in the object are then treated as secrets of the root
    /// too.
    pub fn require(&mut self, reference: &Reference) -> Result<Arc<Object>, Failure> {
        let Some(object) = self.find(reference) else {
            return Err(Failure::Unknown(format!(
                "{reference} is not in the repository"
            )));
        };
        self.post_processing
            .secrets
            .extend(object.secrets.iter().cloned());
        Ok(object)
    }

    /// The values of a `ConfigMap` or Secret by their keys, if the repository has it.
    pub fn config_values(
        &mut self,
        reference: &Reference,
    ) -> Option<BTreeMap<String, ConfigValue>> {
        let object = self.find(reference)?;
        let is_secret = reference.kind == "Secret";
        let flux::ConfigData {
            mut data,
            string_data,
        } = read_lenient(&object.value);
        if is_secret {
            for text in data.values_mut() {
                decode_if_base64(text);
            }
        }
        data.extend(string_data);

        let mut values = BTreeMap::new();
        for (key, text) in data {
            if text.contains(SOPS_VALUE_PREFIX) {
                values.insert(
                    key,
                    ConfigValue::Encrypted {
                        digest: digest(&text),
                    },
                );
                continue;
            }
            let mut secrets = object.secrets.clone();
            if is_secret {
                secrets.insert(text.trim().to_owned());
            }
            values.insert(key, ConfigValue::Clear { text, secrets });
        }
        Some(values)
    }

    /// The files of a source, in which the root uses `path`.
    pub fn checkout(&mut self, source: &SourceRef, path: &str) -> Result<Checkout, Failure> {
        if let Some((known_start, _variable)) = path.split_once("${")
            && let Ok(folder) = resolve_from_top(&self.sources.tree, fixed_folder(known_start))
        {
            self.plan.possible_folders.push(folder);
        }
        let tree = match self.sources.files_of(source, path)? {
            SourceFiles::Mapped {
                tree,
                wanted_revision,
            } => {
                self.plan.revisions.insert(wanted_revision);
                tree
            }
            SourceFiles::Pinned(tree) => {
                if let Ok(folder) = tree.resolve(top(), path)
                    && folder != top()
                {
                    self.plan.pinned_folders.push(folder);
                }
                tree
            }
            SourceFiles::Current {
                tree,
                wanted_revision,
            } => {
                if let Revision::Fixed(name) = &wanted_revision {
                    self.note_missing(MissingInput::Revision(name.clone()));
                }
                self.plan.revisions.insert(wanted_revision);
                tree
            }
        };
        let path = resolve_from_top(&tree, path)?;
        Ok(Checkout { tree, path })
    }

    /// Records that the root's objects come from `path` in a source whose files are not at hand, or are not built.
    pub fn note_unrendered_folder(&mut self, path: &str) {
        let part = self.folder_part(path);
        self.plan.parts.insert(part);
    }

    /// The part for a folder, by its last name that is not just a version.
    pub fn folder_part(&self, path: &str) -> Part {
        let mut names = path.rsplit('/').map(without_numbers);
        let name = names.find(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| "at the top of its source".to_owned());
        Part::new(PartKind::Folder, name).in_namespace(&self.plan.namespace)
    }
}

/// Decodes `text` in place. A value that is not base64, such as one that SOPS has encrypted, stays as it is.
fn decode_if_base64(text: &mut String) {
    if let Ok(bytes) = BASE64_STANDARD.decode(text.replace('\n', "")) {
        *text = String::from_utf8_lossy(&bytes).into_owned();
    }
}
