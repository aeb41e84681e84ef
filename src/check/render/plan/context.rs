//! What a plan may read, and the record of what it did read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::sources::{Checkout, Origin, Sources};
use crate::check::render::failure::{Failure, Omission};
use crate::check::render::file::{ENCRYPTED, File, digest};
use crate::check::render::job::{Job, Rendered};
use crate::check::render::tree::Tree;
use crate::check::values::{members, scalar, text, text_or};
use crate::object::text::object_name;

/// Finds an object in the cluster that the root is in.
pub type Lookup<'a> = &'a dyn Fn(&Reference) -> Option<Arc<Rendered>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// A value of a `ConfigMap` or Secret.
pub enum Datum {
    Clear(String),
    Encrypted { digest: u64 },
}

pub struct Context<'a> {
    pub sources: &'a Sources<'a>,
    lookup: Lookup<'a>,
    /// All but the steps.
    pub job: Job,
    pub inputs: BTreeSet<PathBuf>,
    pub folders: Vec<PathBuf>,
    pub lookups: Vec<(Reference, Option<Arc<Rendered>>)>,
}

impl Reference {
    /// What the member `reference` of `object` names.
    pub fn new(reference: &Value, object: &Rendered) -> Self {
        Self {
            kind: text(&reference["kind"]).to_owned(),
            namespace: text_or(&reference["namespace"], &object.identity.namespace).to_owned(),
            name: text(&reference["name"]).to_owned(),
        }
    }

    pub fn is_missing(&self) -> Failure {
        Failure::Unknown(format!("{self} is not in the repository"))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&object_name(&self.kind, &self.namespace, &self.name))
    }
}

impl<'a> Context<'a> {
    pub fn new(sources: &'a Sources, lookup: Lookup<'a>) -> Self {
        Self { sources, lookup, job: Job::default(), inputs: BTreeSet::new(), folders: Vec::new(), lookups: Vec::new() }
    }

    pub fn is_own(&self, tree: &Tree) -> bool {
        std::ptr::eq(tree, self.sources.tree)
    }

    pub fn read(&mut self, tree: &Tree, path: &Path) -> Result<Arc<File>, Failure> {
        if self.is_own(tree) && tree.is_file(path) {
            self.inputs.insert(path.to_owned());
        }
        tree.read(path)
    }

    /// The first document of a file, or null if it has none.
    pub fn read_document(&mut self, tree: &Tree, path: &Path) -> Result<Value, Failure> {
        Ok(self.read_documents(tree, path)?.into_iter().next().unwrap_or_default())
    }

    pub fn read_documents(&mut self, tree: &Tree, path: &Path) -> Result<Vec<Value>, Failure> {
        let documents = self.read(tree, path)?.documents().map(<[Value]>::to_vec).map_err(str::to_owned);
        documents.map_err(|problem| Failure::Broken(format!("{}: {problem}", path.display())))
    }

    pub fn omit_objects(&mut self, source: String) {
        self.job.omissions.insert(Omission::Objects(source));
    }

    pub fn find(&mut self, reference: &Reference) -> Option<Arc<Rendered>> {
        let found = (self.lookup)(reference);
        self.lookups.push((reference.clone(), found.clone()));
        found
    }

    /// The data of a `ConfigMap` or Secret, if the repository has it.
    pub fn data(&mut self, reference: &Reference) -> Option<BTreeMap<String, Datum>> {
        let object = self.find(reference)?;
        let datum = |value: &Value, is_base64: bool| {
            let written = scalar(value).unwrap_or_default();
            let decoded = BASE64_STANDARD.decode(written.replace('\n', "")).ok().filter(|_| is_base64);
            let clear = decoded.map_or(written, |bytes| String::from_utf8_lossy(&bytes).into_owned());
            if clear.contains(ENCRYPTED) { Datum::Encrypted { digest: digest(&clear) } } else { Datum::Clear(clear) }
        };
        let parts = [("data", reference.kind == "Secret"), ("stringData", false)];
        let data = parts.into_iter().flat_map(|(part, is_base64)| {
            members(&object.value[part]).map(move |(key, value)| (key.clone(), datum(value, is_base64)))
        });
        Some(data.collect())
    }

    /// The files of a Flux source, and where `path` is among them.
    pub fn checkout(&mut self, source: &Reference, path: &str) -> Result<(Checkout<'a>, PathBuf, Value), Failure> {
        let spec = self.find(source).map(|object| object.value["spec"].clone()).unwrap_or_default();
        let (checkout, path) = self
            .sources
            .find(&Origin::flux(&source.kind, &source.namespace, &source.name, text(&spec["url"])), path)?;
        Ok((checkout, path, spec))
    }
}
