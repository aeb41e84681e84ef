//! A Flux Kustomization, as kustomize-controller builds it.

use std::collections::BTreeSet;
use std::path::Path;

use ignore::gitignore::GitignoreBuilder;
use serde_json::Value;

use super::context::{Context, Datum, Reference};
use super::kustomization::{self, Kustomization};
use super::overlay;
use super::sources::Checkout;
use crate::check::layout::is_kustomization;
use crate::check::render::failure::Failure;
use crate::check::render::job::{Build, Rendered, Step, Variables};
use crate::check::render::tree::{folder_of, shown};
use crate::check::values::{items, members, scalar, text};

/// What source-controller leaves out of an artifact, as far as it is YAML.
const IGNORED: &str = ".github/\n.circleci/\n.travis.yml\n.gitlab-ci.yml\nappveyor.yml\n.drone.yml\ncloudbuild.yaml\n\
    codeship-services.yml\ncodeship-steps.yml\n.goreleaser.yml\n.sops.yaml\n.flux.yaml";

pub fn plan(context: &mut Context, object: &Rendered) -> Result<Step, Failure> {
    let spec = &object.value["spec"];
    let (checkout, folder, source) =
        context.checkout(&Reference::new(&spec["sourceRef"], object), text(&spec["path"]))?;
    let tree = checkout.tree;
    if !tree.is_folder(&folder) {
        return Err(Failure::Broken(format!("its path {} does not exist", shown(&folder))));
    }
    let mut fields = match kustomization::read(context, tree, &folder)? {
        Some(fields) => fields,
        None => generate(context, checkout, &folder, source["ignore"].as_str())?,
    };
    if context.is_own(tree) {
        context.folders.push(folder.clone());
    }
    overlay::shared(&mut fields, spec, "targetNamespace", tree, &folder);
    overlay::flux(&mut fields, spec);
    let build = kustomization::stage(context, tree, &folder, fields)?;
    context.job.variables = variables(context, object, &build);
    context.job.metadata = spec["commonMetadata"].clone();
    Ok(Step::Kustomize(build))
}

/// Lists every YAML file, and every folder that has a kustomization in place of its files.
fn generate(
    context: &mut Context,
    Checkout { tree, top }: Checkout,
    folder: &Path,
    ignore: Option<&str>,
) -> Result<Kustomization, Failure> {
    let above = folder.ancestors().filter(|above| above.starts_with(top)).map(|above| above.join(".sourceignore"));
    let below = tree.under(folder).filter(|path| path.ends_with(".sourceignore")).map(Path::to_owned);
    let lists: BTreeSet<_> = above.chain(below).filter(|path| tree.is_file(path)).collect();
    let mut rules = vec![(top.to_owned(), if ignore.is_some() { "" } else { IGNORED }.to_owned())];
    for list in &lists {
        rules
            .push((folder_of(list).to_owned(), String::from_utf8_lossy(&context.read(tree, list)?.bytes).into_owned()));
    }
    rules.extend(ignore.map(|lines| (top.to_owned(), lines.to_owned())));
    let matchers = rules.iter().rev().filter_map(|(place, lines)| {
        let mut builder = GitignoreBuilder::new("");
        lines.lines().for_each(|line| drop(builder.add_line(None, line)));
        Some((place, builder.build().ok()?))
    });
    let matchers: Vec<_> = matchers.collect();
    let is_ignored = |path: &Path| {
        let mut verdicts = matchers.iter().filter_map(|(place, matcher)| {
            Some(matcher.matched_path_or_any_parents(path.strip_prefix(place).ok()?, false))
        });
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    };

    let files: Vec<_> = tree.under(folder).filter(|path| !is_ignored(path)).collect();
    let nested: BTreeSet<_> = files.iter().filter(|path| is_kustomization(path)).map(|path| folder_of(path)).collect();
    let resources = files.iter().filter_map(|&path| {
        let is_yaml = path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
        path.ancestors().filter(|above| nested.contains(above)).last().or(is_yaml.then_some(path))
    });
    let entry = |path: &Path| Value::from(format!("./{}", path.strip_prefix(folder).unwrap_or(path).display()));
    let resources = resources.collect::<BTreeSet<_>>().into_iter().map(entry).collect();
    Ok(Kustomization::from_iter([("resources".to_owned(), resources)]))
}

/// Only those that the build mentions, so that a change to one does not make every root count as changed.
fn variables(context: &mut Context, object: &Rendered, build: &Build) -> Option<Variables> {
    let post_build = &object.value["spec"]["postBuild"];
    let (mut variables, mut from_secrets) = (Variables::default(), Vec::new());
    let mut set = |name: String, datum| match datum {
        Datum::Clear(value) => {
            variables.encrypted.remove(&name);
            variables.known.insert(name, value.replace('\n', ""));
        }
        Datum::Encrypted { digest } => {
            variables.known.remove(&name);
            variables.encrypted.insert(name, digest);
        }
    };
    let mut is_open = false;
    for source in items(&post_build["substituteFrom"]) {
        let data = context.data(&Reference::new(source, object));
        is_open |= data.is_none();
        for (name, datum) in data.unwrap_or_default() {
            from_secrets.extend((source["kind"] == "Secret").then(|| name.clone()));
            set(name, datum);
        }
    }
    for (name, value) in members(&post_build["substitute"]) {
        from_secrets.retain(|secret| secret != name);
        set(name.clone(), Datum::Clear(scalar(value).unwrap_or_default()));
    }
    // With no variable at all, Flux leaves even `${NAME:=default}` as it is.
    let has_none = variables.known.is_empty() && variables.encrypted.is_empty() && !is_open;
    if has_none && post_build["substituteStrategy"] != "Always" {
        return None;
    }
    let is_used = |name: &str| !build.charts.is_empty() || build.files.values().any(|file| file.contains(name));
    variables.known.retain(|name, _| is_used(name));
    variables.encrypted.retain(|name, _| is_used(name));
    context.job.secrets.extend(from_secrets.iter().filter_map(|name| variables.known.get(name)).cloned());
    Some(Variables { is_open, ..variables })
}
