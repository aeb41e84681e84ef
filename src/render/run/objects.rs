//! Makes objects of what a program printed, and does to them what the GitOps tool does before it applies them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::variables;
use crate::gitops::{self, flux, substitutes_in};
use crate::object::Kind;
use crate::render::failure::{Failure, MissingInput};
use crate::render::job::{Job, Output};
use crate::render::object::{Object, SourceManifest};
use crate::repo::{Budget, ENCRYPTED, File};

pub fn read(file: &File, job: &Job, budget: &Budget) -> Result<Vec<Object>, Failure> {
    let parsed = file.parsed().map_err(Failure::Broken)?;
    budget.spend(parsed.aliased_bytes, file.bytes.len())?;
    let object = |manifest| Object {
        secrets: job.secrets.clone(),
        ..Object::new(manifest, &job.added)
    };
    Ok(parsed.manifests.iter().map(object).collect())
}

pub fn add_written(
    path: &Path,
    file: &File,
    job: &Job,
    budget: &Budget,
    output: &mut Output,
) -> Result<(), Failure> {
    let placed = |(index, it)| {
        Arc::new(Object {
            written_at: path.file_name().map(|_| (path.into(), index)),
            source: path.file_name().map(|_| SourceManifest {
                file: path.into(),
                index,
            }),
            ..it
        })
    };
    output
        .objects
        .extend(read(file, job, budget)?.into_iter().enumerate().map(placed));
    Ok(())
}

pub fn of_printed(
    printed: &str,
    job: &Job,
    budget: &Budget,
    output: &mut Output,
) -> Result<Vec<Object>, Failure> {
    let objects_of = |document: &str| match read(&File::new(document), job, budget) {
        Err(Failure::Broken(problem)) => Err(Failure::Broken(format!(
            "it renders as text that is no YAML ({problem})"
        ))),
        other => other,
    };
    let mut all = Vec::new();
    for document in printed.split_inclusive("\n---\n") {
        let mut objects = objects_of(document)?;
        if let Some(known) = &job.variables
            && document.contains('$')
            && let [object] = &objects[..]
            && substitutes_in(&object.value)
        {
            // Flux substitutes in the text, so a variable can become a number or a list.
            let mut unknown = BTreeSet::new();
            let substituted = variables::substitute(document, known, &mut unknown);
            let (hidden, unset): (Vec<_>, Vec<_>) = unknown
                .into_iter()
                .partition(|it| known.is_open || known.encrypted.contains_key(it));
            output
                .omissions
                .extend(hidden.into_iter().map(MissingInput::Variable));
            output.unset.extend(unset);
            objects = objects_of(
                &substituted
                    .map_err(|fault| Failure::Broken(format!("{} {fault}", object.identity)))?,
            )?;
            let used = || {
                known
                    .secrets
                    .iter()
                    .filter(|(name, _)| document.contains(*name))
                    .flat_map(|(_, values)| values)
            };
            objects
                .iter_mut()
                .for_each(|object| object.secrets.extend(used().cloned()));
        }
        all.extend(objects);
    }
    let secrets = all
        .iter()
        .filter(|it| job.copies_values && it.identity.kind() == Kind::SECRET);
    let data = secrets
        .map(|it| gitops::read::<flux::Data>(&it.value))
        .flat_map(|it| [it.data, it.string_data]);
    let copied: Vec<_> = data
        .flatten()
        .map(|(_, value)| value)
        .filter(|it| !it.contains(ENCRYPTED))
        .collect();
    all.iter_mut()
        .for_each(|object| object.secrets.extend(copied.iter().cloned()));
    Ok(all)
}

/// Parts what Helm printed from `crds` folders from the rest, by the comment that it puts before each file.
pub fn split_crds(printed: &str) -> (String, String) {
    let (mut crds, mut rest, mut is_crd) = (String::new(), String::new(), false);
    for line in printed.split_inclusive('\n') {
        if let Some(source) = line.strip_prefix("# Source: ") {
            is_crd = source.contains("/crds/") && !source.contains("/templates/");
        }
        if is_crd { &mut crds } else { &mut rest }.push_str(line);
    }
    (crds, rest)
}
