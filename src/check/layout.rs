//! What kustomizations, Flux Kustomizations and Argo CD Applications say of plain files, with nothing rendered.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::file::File;
use super::inputs::joined;
use super::marks::Tool;
use super::sync::Syncer;
use super::values::items;
use crate::object::Kind;

pub const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// A file that holds a Flux Kustomization or an Application has one of these.
pub const SYNC_VERSIONS: [&str; 2] = ["kustomize.toolkit.fluxcd.io/v", "argoproj.io/v"];
const FLUX: Kind<'static> = Kind::new("kustomize.toolkit.fluxcd.io", "Kustomization");
const ARGO: Kind<'static> = Kind::new("argoproj.io", "Application");

#[derive(Default)]
pub struct Layout {
    top: PathBuf,
    kustomized: HashSet<PathBuf>,
    resources: HashSet<PathBuf>,
    patches: HashSet<PathBuf>,
    /// By folder.
    syncers: HashMap<PathBuf, Vec<Syncer>>,
}

impl Layout {
    /// Roots name their folders from `top`.
    pub fn of<'a>(top: &Path, files: impl Iterator<Item = &'a File>) -> Self {
        let mut layout = Self { top: top.to_owned(), ..Self::default() };
        files.for_each(|file| layout.note(file));
        layout
    }

    fn note(&mut self, file: &File) {
        let path = &file.input.real;
        if let Some(folder) = path.parent().filter(|_| is_kustomization(path)) {
            file.contents.values().for_each(|kustomization| self.note_kustomization(folder, &kustomization));
        }
        for manifest in &file.contents.manifests {
            match manifest.identity.kind() {
                FLUX => self.note_syncer(Tool::Flux, &manifest.to_value()),
                ARGO => self.note_syncer(Tool::ArgoCd, &manifest.to_value()),
                _ => {}
            }
        }
    }

    fn note_kustomization(&mut self, folder: &Path, kustomization: &Value) {
        let files = |keys: &[&str]| {
            let entries = keys.iter().flat_map(|key| items(&kustomization[key]));
            let paths = entries.filter_map(|entry| entry.as_str().or(entry["path"].as_str()));
            paths.map(|path| joined(folder, Path::new(path))).collect::<Vec<_>>()
        };
        self.kustomized.insert(folder.to_owned());
        self.resources.extend(files(&["resources", "bases"]));
        self.patches.extend(files(&["patches", "patchesStrategicMerge"]));
    }

    fn note_syncer(&mut self, tool: Tool, declaration: &Value) {
        let (spec, syncer) = (&declaration["spec"], Syncer::new(tool, declaration));
        let sources = items(&spec["sources"]).iter().chain([&spec["source"], spec]);
        let paths = sources.filter_map(|source| source["path"].as_str());
        let whole = (tool == Tool::Flux && spec["path"].is_null() && spec["sourceRef"].is_object()).then_some("");
        for path in paths.chain(whole) {
            self.syncers.entry(joined(&self.top, Path::new(path))).or_default().push(syncer.clone());
        }
    }

    pub fn is_patch(&self, file: &Path) -> bool {
        self.patches.contains(file) && !self.resources.contains(file)
    }

    /// Whether the kustomization beside it leaves it out, and no other lists it.
    pub fn is_unlisted(&self, file: &Path) -> bool {
        file.parent().is_some_and(|folder| self.kustomized.contains(folder)) && !self.resources.contains(file)
    }

    pub fn is_listed(&self, file: &Path) -> bool {
        self.resources.contains(file)
    }

    /// The settings for a file, unless several roots sync its folder.
    pub fn syncer_of(&self, file: &Path) -> Syncer {
        if let Some((_, [only])) = self.syncers_of(file) { only.clone() } else { Syncer::default() }
    }

    /// Whether anything syncs the folder that has this path in another copy of the repository.
    pub fn syncs_as(&self, other: &Self, folder: &Path) -> bool {
        folder.strip_prefix(&other.top).is_ok_and(|path| self.syncers.contains_key(&joined(&self.top, path)))
    }

    /// The nearest folder that anything syncs, and all that do.
    pub fn syncers_of<'a>(&self, file: &'a Path) -> Option<(&'a Path, &[Syncer])> {
        file.ancestors().find_map(|folder| Some((folder, &**self.syncers.get(folder)?)))
    }
}

pub fn is_kustomization(path: &Path) -> bool {
    path.file_name().is_some_and(|name| KUSTOMIZATIONS.iter().any(|known| name == *known))
}
