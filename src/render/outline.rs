//! Reads from the text of a chart's templates and values which parts of it may hold data. This is for the charts that
//! could not be rendered, where it is all that tells the removal of a volume from any other edit.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::part::{Part, PartKind, last_segment};
use crate::object::Kind;
use crate::repo::{Budget, File};
use crate::rules::kinds::operators;

/// The kinds whose deletion takes other objects along, or that are storage themselves.
const KINDS_WITH_DATA: [Kind<'static>; 4] = [
    Kind::new("", "PersistentVolumeClaim"),
    Kind::new("", "PersistentVolume"),
    Kind::NAMESPACE,
    Kind::CRD,
];
const KINDS_OF_APPLICATIONS: [Kind<'static>; 4] = [
    Kind::new("argoproj.io", "Application"),
    Kind::new("argoproj.io", "ApplicationSet"),
    Kind::new("helm.toolkit.fluxcd.io", "HelmRelease"),
    Kind::new("kustomize.toolkit.fluxcd.io", "Kustomization"),
];

/// The keys under which tools such as Kluctl, Kapitan and Helmsman name a chart.
const CHART_KEYS: [&str; 3] = ["chart", "chartName", "chart_name"];

/// Charts have no common schema, but they name the blocks for their volumes with these words.
const STORAGE_WORDS: [&str; 5] = ["persist", "pvc", "volumeclaim", "storage", "datavolume"];
/// The keys with which such a block describes a PVC.
const PVC_KEYS: [&str; 5] = [
    "size",
    "storageClass",
    "storageClassName",
    "accessMode",
    "accessModes",
];
/// The subcharts that charts offer under a switch, and that keep data.
const DATABASE_CHARTS: [&str; 6] = [
    "postgresql",
    "postgres",
    "mysql",
    "mariadb",
    "mongodb",
    "minio",
];

/// One Helm release, as it is written.
#[derive(Default, PartialEq)]
pub struct ChartOutline {
    pub name: String,
    pub release: String,
    pub namespace: String,
    /// The names of the charts that are not in the repository: the chart itself, or its dependencies.
    pub remote_charts: Vec<String>,
    pub templates: Vec<(PathBuf, Arc<File>)>,
    /// The plain manifests that Fleet puts into the release.
    pub manifests: Vec<Arc<File>>,
    /// A later file overrides an earlier one.
    pub values_files: Vec<Arc<File>>,
}

impl ChartOutline {
    pub fn parts(&self, budget: &Budget) -> BTreeSet<Part> {
        let mut parts = Vec::new();
        for name in &self.remote_charts {
            parts.push(Part::new(PartKind::Chart, name));
        }
        for object in self
            .manifests
            .iter()
            .flat_map(|file| objects_with_data(file))
        {
            parts.push(Part::new(PartKind::Manifest, object.description));
        }
        let mut makes_applications = self.name == "argocd-apps";
        for (path, file) in &self.templates {
            for object in objects_with_data(file) {
                makes_applications |= object.is_application;
                parts.push(Part::new(PartKind::Template, object.description));
            }
            if is_pvc_from_library(path, file) {
                parts.push(Part::new(PartKind::Template, "a PVC from a library chart"));
            }
        }

        let values = merged_values(&self.values_files, budget);
        for path in storage_in(&values) {
            parts.push(Part::new(PartKind::Storage, path));
        }
        if makes_applications {
            for path in applications_in(&values) {
                parts.push(Part::new(PartKind::Application, path));
            }
        }
        // By a convention that most charts follow, these values take the release's place in the objects' names.
        let overrides = ["fullnameOverride", "nameOverride"].map(|key| values[key].as_str());
        let release = match overrides
            .into_iter()
            .flatten()
            .find(|name| !name.is_empty())
        {
            Some(name) => format!("{} as {name}", self.release),
            None => self.release.clone(),
        };
        parts
            .into_iter()
            .map(|part| part.in_namespace(&self.namespace).in_release(&release))
            .collect()
    }

    /// The blocks of the values that switch a volume off or name an existing PVC, where the chart's defaults may make one.
    pub fn storage_switched_off(&self, budget: &Budget) -> BTreeSet<Part> {
        let values = merged_values(&self.values_files, budget);
        let mut parts = BTreeSet::new();
        let mut blocks = vec![(String::new(), &values)];
        while let Some((path, block)) = blocks.pop() {
            let is_off = block["enabled"] == false;
            if is_switch_of_storage(&path) && (is_off || uses_existing_volume(block)) {
                let part = Part::new(PartKind::Storage, path.trim_start_matches('.'));
                parts.insert(part.in_release(&self.release));
            } else if !is_off {
                for (key, inner) in entries_of(block) {
                    blocks.push((format!("{path}.{key}"), inner));
                }
            }
        }
        parts
    }
}

/// An object in a file that need not be valid YAML.
pub struct WrittenObject {
    /// The kind and the name, which may be a template itself.
    pub description: String,
    is_application: bool,
}

impl WrittenObject {
    /// Returns `None` if an object of this kind holds no data. `deletes_pvcs` matters only for a `StatefulSet`.
    pub(super) fn with_data(kind: Kind<'_>, name: &str, deletes_pvcs: bool) -> Option<Self> {
        let is_application = KINDS_OF_APPLICATIONS.contains(&kind);
        let holds_data = KINDS_WITH_DATA.contains(&kind)
            || operators::find(kind).is_some()
            || (kind.name == "StatefulSet" && deletes_pvcs);
        (is_application || holds_data).then(|| Self {
            description: format!("{} {name}", kind.name),
            is_application,
        })
    }
}

/// Finds the objects that may hold data. In a template it goes by the lines that give their `apiVersion`, `kind` and `name`.
pub fn objects_with_data(file: &File) -> Vec<WrittenObject> {
    if !file.manifests().is_empty() && !file.contains("{{") {
        let identities = file.manifests().iter().map(|manifest| &manifest.identity);
        let deletes_pvcs = file.contains("whenDeleted");
        return identities
            .filter_map(|identity| {
                WrittenObject::with_data(identity.kind(), &identity.name, deletes_pvcs)
            })
            .collect();
    }
    let text = String::from_utf8_lossy(&file.bytes).replace('\r', "\n");
    let mut objects = Vec::new();
    for document in text.split("\n---") {
        let Some(kind_name) = first_value(document, "kind: ") else {
            continue;
        };
        let api_version = first_value(document, "apiVersion: ").unwrap_or_default();
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let kind = Kind::new(group, kind_name);
        let metadata = document.split_once("metadata:").unwrap_or_default().1;
        let name = first_value(metadata, "name: ").unwrap_or_default();
        objects.extend(WrittenObject::with_data(
            kind,
            name,
            document.contains("whenDeleted"),
        ));
    }
    objects
}

/// The value of the least indented line that starts with `key`.
fn first_value<'a>(document: &'a str, key: &str) -> Option<&'a str> {
    let lines = document
        .lines()
        .filter(|line| line.trim_start().starts_with(key));
    let line = lines.min_by_key(|line| line.len() - line.trim_start().len())?;
    let value = line.trim_start().strip_prefix(key)?;
    let without_comment = value.split(" #").next().unwrap_or(value);
    Some(without_comment.trim().trim_matches(['"', '\'']))
}

/// Whether the template has no kind of its own, and its file's name says that it includes a PVC.
fn is_pvc_from_library(path: &Path, file: &File) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with('_') && has_storage_word(&name) && !file.contains("kind:")
}

fn merged_values(files: &[Arc<File>], budget: &Budget) -> Value {
    let mut merged = Value::Null;
    for file in files {
        for document in documents_of_template(file, budget) {
            if document.is_object() {
                json_patch::merge(&mut merged, &document);
            }
        }
    }
    merged
}

/// The YAML documents of a file that may have Go's template actions in it. A line that is nothing but an action is left
/// out, and any other action becomes a variable, which stands for a value that is not known.
pub fn documents_of_template(file: &File, budget: &Budget) -> Vec<Value> {
    if let Ok(documents) = file.documents(budget) {
        return documents.to_vec();
    }
    let mut plain = String::new();
    for line in String::from_utf8_lossy(&file.bytes).lines() {
        if line.trim_start().starts_with("{{") {
            continue;
        }
        match (line.find("{{"), line.rfind("}}")) {
            (Some(start), Some(end)) if start < end => {
                plain.extend([&line[..start], "${TEMPLATE}", &line[end + 2..]]);
            }
            _ => plain.push_str(line),
        }
        plain.push('\n');
    }
    let file = File::new(plain);
    file.documents(budget).unwrap_or_default().to_vec()
}

/// The dotted paths of the blocks in Helm values that ask for a volume or a database.
pub fn storage_in(values: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    find_storage(values, "", &mut paths);
    paths
}

fn find_storage(block: &Value, path: &str, paths: &mut Vec<String>) {
    if is_switched_off(block) || uses_existing_volume(block) {
        return;
    }
    let found_before = paths.len();
    for (key, inner) in entries_of(block) {
        let inner_path = format!("{path}.{key}");
        find_storage(inner, inner_path.trim_start_matches('.'), paths);
    }
    // A switch above blocks that describe volumes is no volume of its own.
    let is_bare_switch =
        block["enabled"] == true && is_switch_of_storage(path) && paths.len() == found_before;
    let describes_pvc = has_storage_word(path) && PVC_KEYS.iter().any(|key| !block[key].is_null());
    if describes_pvc || is_bare_switch {
        paths.push(path.to_owned());
    }
}

/// Whether the `enabled` of the block at this path decides on a volume or a database.
fn is_switch_of_storage(path: &str) -> bool {
    let key = path.rsplit('.').next().unwrap_or(path);
    key.to_lowercase().contains("persist") || key == "pvc" || DATABASE_CHARTS.contains(&key)
}

fn has_storage_word(text: &str) -> bool {
    let text = text.to_lowercase();
    STORAGE_WORDS.iter().any(|word| text.contains(word))
}

fn is_switched_off(block: &Value) -> bool {
    ["enabled", "enable", "create"]
        .iter()
        .any(|key| block[key] == false)
}

/// Whether the block mounts something that the chart does not create.
fn uses_existing_volume(block: &Value) -> bool {
    let names_pvc = block["existingClaim"]
        .as_str()
        .is_some_and(|name| !name.is_empty());
    let other_types = ["emptyDir", "nfs", "hostPath", "configMap", "secret"];
    names_pvc || other_types.iter().any(|name| block["type"] == *name)
}

/// The members of a map by their keys, or the items of a list by their names.
fn entries_of(block: &Value) -> Vec<(&str, &Value)> {
    match block {
        Value::Object(members) => members
            .iter()
            .map(|(key, member)| (key.as_str(), member))
            .collect(),
        Value::Array(items) => items
            .iter()
            .map(|item| {
                let name = item.as_str().or(item["name"].as_str());
                (name.unwrap_or("item"), item)
            })
            .collect(),
        _ => Vec::new(),
    }
}

/// The names of the charts that the settings of some tool install, at any depth.
pub fn charts_in(settings: &Value) -> Vec<&str> {
    let mut names = Vec::new();
    for (key, entry) in entries_of(settings) {
        match entry.as_str() {
            Some(chart) if settings.is_object() && CHART_KEYS.contains(&key) => {
                names.push(chart_name(chart));
            }
            _ if is_switched_off(entry) => {}
            _ => names.extend(charts_in(entry)),
        }
    }
    names
}

/// The name in a chart's path or address, without a tag, a digest or the version that an archive has in its name.
pub fn chart_name(chart: &str) -> &str {
    let last = last_segment(chart.split('?').next().unwrap_or(chart));
    let name = last.split([':', '@']).next().unwrap_or(last);
    match name.strip_suffix(".tgz") {
        Some(archive) => archive
            .rsplit_once('-')
            .map_or(archive, |(name, _version)| name),
        None => name,
    }
}

/// The dotted paths of the applications in the values of a chart that makes them. Such values have either a list of
/// applications, or a block with a switch for each.
fn applications_in(values: &Value) -> Vec<String> {
    const LIST_ENDINGS: [&str; 6] = [
        "apps",
        "applications",
        "applicationsets",
        "releases",
        "addons",
        "components",
    ];
    let mut paths = Vec::new();
    for (key, block) in entries_of(values) {
        let lower_case = key.to_lowercase();
        let is_list = LIST_ENDINGS.iter().any(|end| lower_case.ends_with(end));
        for (name, entry) in entries_of(block) {
            if (is_list && !is_switched_off(entry)) || is_switched_on(entry) {
                paths.push(format!("{key}.{name}"));
            }
        }
        if is_switched_on(block) {
            // The switches inside an application's block are its own values.
            paths.retain(|path| !path.starts_with(&format!("{key}.")));
            paths.push(key.to_owned());
        }
    }
    paths
}

fn is_switched_on(block: &Value) -> bool {
    block["enabled"] == true || block["enable"] == true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_block_that_creates_a_volume_is_storage() {
        let values = json!({
            "persistence": {
                "data": {"size": "1Gi"},
                "media": {"existingClaim": "media", "size": "1Gi"},
                "tmp": {"type": "emptyDir"},
            },
            "primary": {"persistence": {"enabled": true}},
            "postgresql": {"enabled": true},
            "redis": {"enabled": false, "persistence": {"enabled": true}},
            "cache": {"size": 3},
        });
        assert_eq!(
            storage_in(&values),
            ["persistence.data", "postgresql", "primary.persistence"]
        );
    }

    #[test]
    fn a_template_is_read_by_its_own_kind_and_not_by_one_that_it_names() {
        let text = "{{- if .Values.on }}\napiVersion: v1\nkind: \"PersistentVolumeClaim\" # kept\nmetadata:\n  \
                    name: {{ .Release.Name }}\n---\nsubject:\n  kind: Namespace\nkind: Binding\n{{- end }}";
        let found = objects_with_data(&File::new(text));
        let descriptions: Vec<&str> = found.iter().map(|it| it.description.as_str()).collect();
        assert_eq!(descriptions, ["PersistentVolumeClaim {{ .Release.Name }}"]);
    }
}
