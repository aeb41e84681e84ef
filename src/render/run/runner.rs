//! Gives each step a new folder with nothing but its files, and runs its program there.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::Context;
use serde_json::json;
use tempfile::TempDir;

use super::cache::Cache;
use super::{objects, program};
use crate::gitops::{self, kustomize::ChartFile};
use crate::model::Release;
use crate::render::failure::{Failure, MissingInput};
use crate::render::job::{Build, Files, Job, Output, Parameter, Step, Template, Values};
use crate::render::object::Object;
use crate::render::settings::Settings;
use crate::repo::{Budget, File};

const MAX_STAGED_BYTES: usize = 256 << 20;

pub struct Runner<'a> {
    settings: &'a Settings,
    release: Release,
    cache: Cache<'a>,
    budget: &'a Budget,
}

impl<'a> Runner<'a> {
    pub fn new(
        settings: &'a Settings,
        release: Release,
        budget: &'a Budget,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            settings,
            release,
            cache: Cache::new(settings).context("cannot find --chart-cache")?,
            budget,
        })
    }

    pub fn run(&self, job: &Job) -> Result<Output, Failure> {
        let mut output = Output {
            omissions: job.omissions.clone(),
            ..Output::default()
        };
        for step in &job.steps {
            match self
                .step(step, job, &mut output)
                .map_err(|failure| concealed(failure, job))
            {
                Err(Failure::Unknown(reason)) if job.steps.len() > 1 => {
                    output
                        .omissions
                        .insert(MissingInput::Objects(format!("one source ({reason})")));
                }
                // What was left out may be the cause.
                Err(failure @ (Failure::Broken(_) | Failure::Refused { .. }))
                    if let Some(omission) = output.omissions.first() =>
                {
                    return Err(Failure::Unknown(format!("without {omission}, {failure}")));
                }
                other => other?,
            }
        }
        // Of two sources with the same object, Argo CD takes the last.
        let (mut seen, is_applied) = (
            HashSet::new(),
            !matches!(job.steps[..], [Step::AsWritten(_)]),
        );
        output.objects.reverse();
        output.objects.retain(|it| {
            !it.identity.name.is_empty() && (seen.insert(it.identity.clone()) || !is_applied)
        });
        output.objects.reverse();
        Ok(output)
    }

    fn step(&self, step: &Step, job: &Job, output: &mut Output) -> Result<(), Failure> {
        let printed = match step {
            Step::AsWritten(files) | Step::Manifests(files) => {
                for (path, file) in files {
                    match objects::add_written(path, file, job, self.budget, output) {
                        Err(Failure::Broken(_)) if matches!(step, Step::AsWritten(_)) => {
                            output.omissions.extend([MissingInput::File(path.clone())]);
                        }
                        Err(Failure::Broken(problem)) => {
                            return Err(Failure::Broken(format!("{}: {problem}", path.display())));
                        }
                        other => other?,
                    }
                }
                return Ok(());
            }
            Step::Kustomize(build) => self.build(build, output)?,
            Step::Helm(template) => {
                let printed = self.template(template, output)?;
                let (crds, rest) = objects::split_crds(&printed);
                let crds = objects::of_printed(&crds, job, self.budget, output)?;
                output.objects.extend(crds.into_iter().map(|crd| {
                    Arc::new(Object {
                        is_from_crds_folder: true,
                        ..crd
                    })
                }));
                template
                    .post_renderers
                    .iter()
                    .try_fold(rest, |printed, fields| {
                        let mut fields = fields.clone();
                        fields["resources"] = json!(["chart.yaml"]);
                        let files = [
                            ("0/kustomization.yaml", File::json(&fields)),
                            ("0/chart.yaml", File::new(printed)),
                        ];
                        self.kustomize(
                            &files
                                .into_iter()
                                .map(|(name, file)| (name.into(), file))
                                .collect(),
                        )
                    })?
            }
        };
        let objects = objects::of_printed(&printed, job, self.budget, output)?;
        output.objects.extend(objects.into_iter().map(Arc::new));
        Ok(())
    }

    fn build(&self, build: &Build, output: &mut Output) -> Result<String, Failure> {
        let mut files = build.files.clone();
        for (path, template) in &build.charts {
            let printed = match self.template(template, output) {
                Err(Failure::Unknown(reason)) => {
                    output
                        .omissions
                        .insert(MissingInput::Objects(format!("one chart ({reason})")));
                    String::new()
                }
                other => other?,
            };
            files.insert(path.clone(), File::new(printed));
        }
        self.kustomize(&files)
    }

    /// Plugins are off, and files are confined to each kustomization's folder, unless a flag says otherwise.
    fn kustomize(&self, files: &Files) -> Result<String, Failure> {
        let stage = stage(files)?;
        let run = |name, verb| {
            let mut command = Command::new(name);
            // Older releases fill a bare name in an env file from the environment, which in CI holds credentials.
            let kept = ["PATH", "HOME"]
                .into_iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?)));
            command
                .env_clear()
                .envs(kept)
                .args([verb, "."])
                .current_dir(stage.path().join("0"));
            program::output(&mut command, name, self.settings.render_timeout)
        };
        let printed = match run("kustomize", "build") {
            Err(Failure::MissingProgram(_)) => run("kubectl", "kustomize"),
            other => other,
        };
        printed.map_err(|failure| match failure {
            Failure::MissingProgram(_) => Failure::MissingProgram("kustomize or kubectl"),
            Failure::Refused { program, said } => Failure::Refused {
                program,
                said: said.replace(&format!("{}/", stage.path().display()), ""),
            },
            other => other,
        })
    }

    /// What Helm prints. Text from the repository follows either an `=` or the `--`.
    fn template(&self, template: &Template, output: &mut Output) -> Result<String, Failure> {
        let mut chart = template.chart.files.clone();
        for (place, remote) in &template.chart.remotes {
            chart.extend(
                self.cache
                    .files(remote)?
                    .iter()
                    .map(|(path, file)| (place.join(path), file.clone())),
            );
        }
        let about = chart
            .get(Path::new("Chart.yaml"))
            .and_then(|file| file.documents(self.budget).ok()?.first());
        output.chart = about
            .map(gitops::read::<ChartFile>)
            .unwrap_or_default()
            .name;
        output.looks_up |= chart
            .iter()
            .any(|(path, file)| path.iter().any(|it| it == "templates") && file.mentions("lookup"));
        let (mut files, mut flags) = (Files::new(), Vec::new());
        let mut add = |values: &Values| {
            let name = format!("values-{}", files.len());
            Ok::<_, Failure>(
                contents(values, &chart)?
                    .map(|file| files.insert(PathBuf::from(&name), file))
                    .map(|_| name),
            )
        };
        for values in &template.values {
            flags.extend(add(values)?.map(|file| format!("--values={file}")));
        }
        for parameter in &template.parameters {
            flags.extend(match parameter {
                Parameter::Typed { name, value } => Some(format!("--set={name}={value}")),
                Parameter::Text { name, value } => Some(format!("--set-string={name}={value}")),
                Parameter::File { name, .. } if name.contains(['=', ',']) => {
                    return Err(Failure::Broken(format!(
                        "the parameter {name} would name a file of its own"
                    )));
                }
                Parameter::File { name, contents } => {
                    add(contents)?.map(|file| format!("--set-file={name}={file}"))
                }
            });
        }
        if template.replaces_defaults {
            chart.remove(Path::new("values.yaml"));
        }
        files.extend(
            chart
                .into_iter()
                .map(|(path, file)| (Path::new("chart").join(path), file)),
        );
        let stage = stage(&files)?;

        let mut helm = program::helm(stage.path());
        // A chart's schema can refer to any file or URL.
        helm.args(["template", "--skip-tests", "--skip-schema-validation"])
            .args(flags);
        helm.args(template.is_upgrade.then_some("--is-upgrade"));
        helm.args(template.includes_crds.then_some("--include-crds"));
        helm.args((!template.includes_hooks).then_some("--no-hooks"));
        helm.args(
            (!template.namespace.is_empty()).then(|| format!("--namespace={}", template.namespace)),
        );
        helm.arg(match &*template.kube_version {
            "" => format!("--kube-version=1.{}.0", self.release.0),
            stated => format!("--kube-version={stated}"),
        });
        let api_versions = template
            .api_versions
            .iter()
            .chain(&self.settings.api_versions);
        helm.args(api_versions.map(|version| format!("--api-versions={version}")));
        helm.args(["--", &template.release, "./chart"]);
        program::output(&mut helm, "helm", self.settings.render_timeout)
    }
}

fn stage(files: &Files) -> Result<TempDir, Failure> {
    if files.values().map(|file| file.bytes.len()).sum::<usize>() > MAX_STAGED_BYTES {
        return Err(Failure::Unavailable(
            "its files are larger than 256 MiB".to_owned(),
        ));
    }
    let stage = tempfile::tempdir()?;
    for (path, file) in files {
        let path = stage.path().join(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        // Where names ignore case, one file must not take the place of a kustomization that was checked.
        fs::File::create_new(path)?.write_all(&file.bytes)?;
    }
    Ok(stage)
}

fn contents(values: &Values, chart: &Files) -> Result<Option<Arc<File>>, Failure> {
    match values {
        Values::Given(file) => Ok(Some(file.clone())),
        Values::InChart { path, is_optional } => {
            match chart.get(Path::new(
                path.trim_start_matches(['/']).trim_start_matches("./"),
            )) {
                None if !is_optional => {
                    Err(Failure::Broken(format!("its chart has no file {path}")))
                }
                found => Ok(found.cloned()),
            }
        }
    }
}

/// Both programs quote their input when they fail.
fn concealed(failure: Failure, job: &Job) -> Failure {
    let is_quoted = matches!(failure, Failure::Refused { .. })
        && job.manifests().any(|file| file.may_hold_secret());
    failure.concealed_if(is_quoted || !job.secrets.is_empty())
}
