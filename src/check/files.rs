//! Puts every changed file in one of three states: compared, feeding nothing that is synced, or not seen.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::report::{ChangedFiles, Report};
use crate::gitops::Reconciler;
use crate::manifest::{Contents, has_manifest_extension};
use crate::render::{Rendering, Root, Settings, Side};
use crate::repo::Change;
use crate::repo::paths::{folder_of, is_kustomization};

/// Tools whose input no program here evaluates, by the endings of their files.
const LANGUAGES: [(&str, &[&str]); 6] = [
    ("helmfile", &[".gotmpl", "helmfile.yaml", "helmfile.yml"]),
    ("Jsonnet", &[".jsonnet", ".libsonnet"]),
    ("CUE", &[".cue"]),
    ("KCL", &[".k"]),
    ("Fleet", &["fleet.yaml"]),
    ("Jinja", &[".yaml.j2", ".yml.j2"]),
];

enum State {
    Compared,
    FeedsNothing,
    /// With the reason, unless a root's own warning gives it.
    NotSeen(Option<String>),
}

pub fn account(change: &Change, rendering: &Rendering, settings: &Settings, report: &mut Report) {
    let mut readers = HashMap::<_, Vec<_>>::new();
    for root in rendering.both().filter(|root| !root.state().is_unused) {
        let (plan, declared_in) = (&root.node().plan, &root.state().file);
        let paths = plan
            .inputs
            .iter()
            .chain(&plan.consulted)
            .chain([declared_in]);
        paths.for_each(|path| readers.entry(&**path).or_default().push(root));
    }
    let all = || {
        [&change.before, &change.after]
            .into_iter()
            .flat_map(|tree| tree.files())
    };
    let helmfiles = all().filter(|path| {
        language(path) == Some("helmfile") && path.to_string_lossy().contains("helmfile")
    });
    let opaque = rendering
        .both()
        .flat_map(|root| root.node().plan.opaque.iter().map(move |it| (&**it, root)));
    let files = Files {
        change,
        renders: settings.render,
        readers,
        helmfiles: helmfiles.map(folder_of).collect(),
        opaque: opaque.collect(),
        unexpanded: rendering.both().find(|root| {
            let is_set = matches!(
                root.declaration.reconciler(),
                Reconciler::ApplicationSet | Reconciler::ResourceSet
            );
            is_set
                && !root.state().is_unused
                && root.rendered().is_none_or(|it| !it.omissions.is_empty())
        }),
    };
    let (mut counts, mut unexplained) =
        (ChangedFiles::default(), Vec::<(String, Vec<String>)>::new());
    for path in change
        .changed_files()
        .into_iter()
        .filter(|path| change.names(path) && !change.excludes(path))
    {
        match files.state(path) {
            State::Compared => counts.compared += 1,
            State::FeedsNothing => counts.feed_nothing += 1,
            State::NotSeen(reason) => {
                let name = change.after.name(path);
                counts.not_seen.push(name.clone());
                match (
                    unexplained
                        .iter_mut()
                        .find(|(known, _)| Some(known) == reason.as_ref()),
                    reason,
                ) {
                    (Some((_, names)), _) => names.push(name),
                    (None, reason) => unexplained.extend(reason.map(|reason| (reason, vec![name]))),
                }
            }
        }
    }
    for (reason, names) in unexplained {
        let others = if names.len() > 1 {
            format!("; nor that to {}", names[1..].join(", "))
        } else {
            String::new()
        };
        let message = format!("this change was not seen: {reason}{others}");
        (if settings.require_render {
            Report::error
        } else {
            Report::warn
        })(report, &names[0], None, &message);
    }
    report.summary.changed_files = Some(counts);
}

struct Files<'a> {
    change: &'a Change,
    renders: bool,
    readers: HashMap<&'a Path, Vec<Root<'a>>>,
    /// The folders that have one.
    helmfiles: HashSet<&'a Path>,
    opaque: HashMap<&'a Path, Root<'a>>,
    /// A set of whose applications some are not known.
    unexpanded: Option<Root<'a>>,
}

impl Files<'_> {
    fn state(&self, path: &Path) -> State {
        let readers = self.readers.get(path).map_or(&[][..], Vec::as_slice);
        let (plain, roots): (Vec<&Root>, Vec<_>) =
            readers.iter().partition(|root| root.declaration.is_plain());
        let versions = [&self.change.before, &self.change.after].map(|tree| tree.read(path).ok());
        let versions = || versions.iter().flatten();
        let has_manifests = versions().any(|file| !file.manifests().is_empty());
        let not_seen = |reason: &str| State::NotSeen(Some(reason.to_owned()));
        let is_hidden = |root: &&&Root| {
            root.is_asked_for() && (root.failure().is_some() || root.obstacle().is_some())
        };
        let is_template = versions().any(|file| {
            matches!(file.contents(), Contents::Template) && file.contains("apiVersion")
        });
        if !self.renders && self.needs_rendering(path, readers) {
            not_seen("it takes --render")
        } else if roots
            .iter()
            .filter(is_hidden)
            .any(|root| !root.is_tentative())
        {
            State::NotSeen(None)
        } else if let Some(root) = roots
            .first()
            .filter(|_| roots.iter().all(|root| is_hidden(&root)))
        {
            not_seen(&format!("{root} was not rendered"))
        } else if let Some(language) = language(path) {
            not_seen(&format!("nothing here evaluates {language}"))
        } else if !roots.is_empty() || (!plain.is_empty() && has_manifests) {
            State::Compared
        } else if let Some(root) = path.ancestors().find_map(|folder| self.opaque.get(folder)) {
            not_seen(&format!("{root} builds this folder with a plugin"))
        } else if !plain.is_empty() && is_template {
            not_seen("it is a template that no chart holds")
        } else if !has_manifest_extension(path)
            || path
                .iter()
                .any(|name| name.as_encoded_bytes().starts_with(b"."))
        {
            State::FeedsNothing
        } else if !has_manifests
            && path
                .ancestors()
                .any(|folder| self.helmfiles.contains(folder))
        {
            not_seen("nothing here evaluates helmfile")
        } else {
            self.unexpanded
                .filter(|_| self.renders)
                .map_or(State::FeedsNothing, |root| {
                    not_seen(&format!("it may feed {root}"))
                })
        }
    }

    /// Whether it is part of a chart or a kustomization, and no manifest that is applied as it stands.
    fn needs_rendering(&self, path: &Path, readers: &[Root]) -> bool {
        let is_chart = |folder: &Path| {
            [&self.change.before, &self.change.after]
                .iter()
                .any(|it| it.is_file(&folder.join("Chart.yaml")))
        };
        let is_release = |root: &Root| {
            root.state().is_changed && root.side == Side::After && root.plan.has_chart
        };
        let is_resource = readers
            .iter()
            .any(|root| root.plan.resources.contains(path));
        (has_manifest_extension(path) || path.extension().is_some_and(|it| it == "tpl"))
            && path.ancestors().any(is_chart)
            && !is_resource
            || is_kustomization(path)
            || (!readers.is_empty() && !is_resource)
            || readers
                .iter()
                .any(|root| root.state().file == path && is_release(root))
    }
}

fn language(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.to_str()?;
    let in_folder = folder_of(path)
        .ends_with("helmfile.d")
        .then_some("helmfile");
    let by_ending = LANGUAGES
        .iter()
        .find(|(_, endings)| endings.iter().any(|ending| name.ends_with(ending)));
    by_ending.map(|(name, _)| *name).or(in_folder)
}
