//! A Flux Kustomization, as kustomize-controller builds it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ignore::gitignore::GitignoreBuilder;
use serde_json::Value;

use super::artifact::{self, Artifact};
use super::context::{Context, Datum, Destination};
use super::kustomization::{self, Kustomization};
use super::overlay;
use crate::gitops::{self, Metadata, SyncPolicy, flux};
use crate::render::failure::Failure;
use crate::render::job::{Build, Step, Variables};
use crate::render::object::Object;
use crate::repo::Tree;
use crate::repo::paths::{folder_of, is_kustomization, shown};

/// What source-controller leaves out of an artifact, as far as it is YAML.
const IGNORED: &str = ".github/\n.circleci/\n.travis.yml\n.gitlab-ci.yml\nappveyor.yml\n.drone.yml\ncloudbuild.yaml\n\
    codeship-services.yml\ncodeship-steps.yml\n.goreleaser.yml\n.sops.yaml\n.flux.yaml";

pub fn plan(context: &mut Context, object: &Object) -> Result<Vec<Step>, Failure> {
    let spec: flux::Kustomization = gitops::read(&object.value["spec"]);
    context.plan.sync = SyncPolicy::of_kustomization(&spec);
    context.plan.destination = Destination::of_flux(&spec.kube_config, object);
    context.plan.namespace.clone_from(&spec.target_namespace);
    let Artifact { tree, ignore } = artifact::of(
        context,
        &spec.source_ref.within(&object.identity.namespace),
        &spec.path,
    )?;
    let folder = tree.resolve(Path::new(""), spec.path.trim_start_matches('/'))?;
    if !tree.is_folder(&folder) {
        return Err(Failure::Broken(format!(
            "its path {} does not exist",
            shown(&folder)
        )));
    }
    let mut fields = match kustomization::read(context, &tree, &folder)? {
        Some(fields) => fields,
        None => generate(context, &tree, &folder, ignore.as_deref())?,
    };
    context.plan.folder = tree.home_of_folder(&folder);
    overlay::rename(
        &mut fields,
        [&spec.target_namespace, &spec.name_prefix, &spec.name_suffix],
    );
    overlay::add_components(
        &mut fields,
        &spec.components,
        spec.ignore_missing_components,
        &tree,
        &folder,
    );
    overlay::flux(&mut fields, &gitops::read(&object.value["spec"]));
    let build = kustomization::stage(context, &tree, &folder, fields)?;
    context.job.variables = variables(context, object, &spec.post_build, &build);
    context.job.added = Metadata {
        namespace: String::new(),
        ..spec.common_metadata
    };
    Ok(vec![Step::Kustomize(build)])
}

/// Lists every YAML file, and every folder that has a kustomization in place of its files.
fn generate(
    context: &mut Context,
    tree: &Tree,
    folder: &Path,
    ignore: Option<&str>,
) -> Result<Kustomization, Failure> {
    let (top, above) = (
        Path::new(""),
        folder.ancestors().map(|above| above.join(".sourceignore")),
    );
    let below = tree
        .under(folder)
        .filter(|path| path.ends_with(".sourceignore"))
        .map(Path::to_owned);
    let lists: BTreeSet<_> = above
        .chain(below)
        .filter(|path| tree.is_file(path))
        .collect();
    let mut rules = vec![(
        top.to_owned(),
        if ignore.is_some() { "" } else { IGNORED }.to_owned(),
    )];
    for list in &lists {
        rules.push((
            folder_of(list).to_owned(),
            String::from_utf8_lossy(&context.read(tree, list)?.bytes).into_owned(),
        ));
    }
    rules.extend(ignore.map(|lines| (top.to_owned(), lines.to_owned())));
    let matchers = rules.iter().rev().filter_map(|(place, lines)| {
        let mut builder = GitignoreBuilder::new("");
        lines
            .lines()
            .for_each(|line| drop(builder.add_line(None, line)));
        Some((place, builder.build().ok()?))
    });
    let matchers: Vec<_> = matchers.collect();
    let is_ignored = |path: &Path| {
        let mut verdicts = matchers.iter().filter_map(|(place, matcher)| {
            Some(matcher.matched_path_or_any_parents(path.strip_prefix(place).ok()?, false))
        });
        verdicts
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    };

    let files: Vec<_> = tree
        .under(folder)
        .filter(|path| !is_ignored(path))
        .collect();
    let nested: BTreeSet<_> = files
        .iter()
        .filter(|path| is_kustomization(path))
        .map(|path| folder_of(path))
        .collect();
    let resources = files.iter().filter_map(|&path| {
        let is_yaml = path
            .extension()
            .is_some_and(|extension| extension == "yaml" || extension == "yml");
        path.ancestors()
            .filter(|above| nested.contains(above))
            .last()
            .or(is_yaml.then_some(path))
    });
    let entry = |path: &Path| {
        Value::from(format!(
            "./{}",
            path.strip_prefix(folder).unwrap_or(path).display()
        ))
    };
    let resources = resources
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(entry)
        .collect();
    Ok(Kustomization::from_iter([(
        "resources".to_owned(),
        resources,
    )]))
}

/// Only those that the build mentions, so that a change to one does not make every root count as changed.
fn variables(
    context: &mut Context,
    object: &Object,
    spec: &flux::PostBuild,
    build: &Build,
) -> Option<Variables> {
    let sources: Vec<_> = spec
        .substitute_from
        .iter()
        .map(|it| context.data(&it.within(&object.identity.namespace)))
        .collect();
    let mut variables = Variables {
        is_open: sources.iter().any(Option::is_none),
        ..Variables::default()
    };
    let inline = spec
        .substitute
        .iter()
        .map(|(name, value)| (name.clone(), Datum::Clear(value.clone(), BTreeSet::new())));
    let all: BTreeMap<_, _> = sources
        .into_iter()
        .flatten()
        .flatten()
        .chain(inline)
        .collect();
    // With no variable at all, Flux leaves even `${NAME:=default}` as it is.
    if all.is_empty() && !variables.is_open && spec.substitute_strategy != "Always" {
        return None;
    }
    let is_used = |name: &str| {
        !build.charts.is_empty() || build.files.values().any(|file| file.contains(name))
    };
    for (name, datum) in all.into_iter().filter(|(name, _)| is_used(name)) {
        match datum {
            Datum::Clear(value, secrets) => {
                variables
                    .known
                    .insert(name.clone(), value.replace('\n', ""));
                variables.secrets.insert(name, secrets);
            }
            Datum::Encrypted { digest } => drop(variables.encrypted.insert(name, digest)),
        }
    }
    Some(variables)
}
