//! Gives each step a new folder with nothing but its files, and runs its program there.

use std::collections::BTreeSet;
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
use crate::check::render::failure::{Failure, Omission};
use crate::check::render::file::File;
use crate::check::render::job::{Build, Files, Job, Output, Parameter, Step, Template, Values};
use crate::check::render::settings::Settings;
use crate::check::values::text;
use crate::model::Release;

const MAX_STAGED_BYTES: usize = 256 << 20;

pub struct Runner<'a> {
    settings: &'a Settings,
    release: Release,
    cache: Cache<'a>,
    scratch: TempDir,
}

impl<'a> Runner<'a> {
    pub fn new(settings: &'a Settings, release: Option<Release>) -> anyhow::Result<Self> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let cache = Cache::new(settings, scratch.path()).context("cannot find --chart-cache")?;
        Ok(Self { settings, release: release.unwrap_or(Release::NEWEST_KNOWN), cache, scratch })
    }

    pub fn run(&self, job: &Job) -> Result<Output, Failure> {
        let mut output = Output { omissions: job.omissions.clone(), ..Output::default() };
        for step in &job.steps {
            match self.step(step, job, &mut output) {
                Err(Failure::Unknown(reason)) if job.steps.len() > 1 => {
                    output.omissions.insert(Omission::Objects(format!("one source ({reason})")));
                }
                Err(Failure::Broken(reason)) => return Err(explain(&reason, job, &output.omissions)),
                other => other?,
            }
        }
        // Of two sources with the same object, Argo CD takes the last.
        let mut seen = std::collections::HashSet::new();
        output.objects.reverse();
        output.objects.retain(|object| seen.insert(object.identity.clone()));
        output.objects.reverse();
        Ok(output)
    }

    fn step(&self, step: &Step, job: &Job, output: &mut Output) -> Result<(), Failure> {
        let printed = match step {
            Step::Manifests(files) => {
                for (path, file) in files {
                    let parsed =
                        file.parse().map_err(|problem| Failure::Broken(format!("{}: {problem}", path.display())));
                    output.objects.extend(objects::read(&parsed?, job, false));
                }
                return Ok(());
            }
            Step::Kustomize(build) => self.build(build, &mut output.omissions)?,
            Step::Helm(template) => {
                let (printed, chart) = self.template(template)?;
                output.chart = chart;
                let (crds, rest) = objects::split_crds(&printed);
                objects::add_printed(&crds, job, true, output)?;
                template.post_renderers.iter().try_fold(rest, |printed, fields| {
                    let mut fields = fields.clone();
                    fields["resources"] = json!(["chart.yaml"]);
                    let files = [("kustomization.yaml", File::json(&fields)), ("chart.yaml", File::new(printed))];
                    self.kustomize(&files.into_iter().map(|(name, file)| (name.into(), file)).collect(), Path::new(""))
                })?
            }
        };
        objects::add_printed(&printed, job, false, output)
    }

    fn build(&self, build: &Build, omissions: &mut BTreeSet<Omission>) -> Result<String, Failure> {
        let mut files = build.files.clone();
        for (path, template) in &build.charts {
            let printed = match self.template(template) {
                Err(Failure::Unknown(reason)) => {
                    omissions.insert(Omission::Objects(format!("one chart ({reason})")));
                    String::new()
                }
                other => other?.0,
            };
            files.insert(path.clone(), File::new(printed));
        }
        self.kustomize(&files, &build.folder)
    }

    /// Plugins are off, and files are confined to each kustomization's folder, unless a flag says otherwise.
    fn kustomize(&self, files: &Files, folder: &Path) -> Result<String, Failure> {
        let stage = self.stage(files)?;
        let run = |name, verb| {
            let mut command = Command::new(name);
            // Older releases fill a bare name in an env file from the environment, which in CI holds credentials.
            let kept = ["PATH", "HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
            command.env_clear().envs(kept).args([verb, "."]).current_dir(stage.path().join(folder));
            program::output(&mut command, name, self.settings.render_timeout)
        };
        let printed = match run("kustomize", "build") {
            Err(Failure::MissingProgram(_)) => run("kubectl", "kustomize"),
            other => other,
        };
        printed.map_err(|failure| match failure {
            Failure::MissingProgram(_) => Failure::MissingProgram("kustomize or kubectl"),
            Failure::Broken(said) => Failure::Broken(said.replace(&format!("{}/", stage.path().display()), "")),
            other => other,
        })
    }

    /// What Helm prints, and the chart's name. Text from the repository follows either an `=` or the `--`.
    fn template(&self, template: &Template) -> Result<(String, String), Failure> {
        let mut chart = template.chart.files.clone();
        for (place, remote) in &template.chart.remotes {
            chart.extend(self.cache.files(remote)?.iter().map(|(path, file)| (place.join(path), file.clone())));
        }
        let about = chart.get(Path::new("Chart.yaml")).and_then(|file| file.documents().ok()?.first());
        let name = about.map_or("", |about| text(&about["name"])).to_owned();
        let (mut files, mut flags) = (Files::new(), Vec::new());
        let mut add = |values: &Values| {
            let name = format!("values-{}", files.len());
            Ok::<_, Failure>(
                contents(values, &chart)?.map(|file| files.insert(PathBuf::from(&name), file)).map(|_| name),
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
                    return Err(Failure::Broken(format!("the parameter {name} would name a file of its own")));
                }
                Parameter::File { name, contents } => add(contents)?.map(|file| format!("--set-file={name}={file}")),
            });
        }
        if template.replaces_defaults {
            chart.remove(Path::new("values.yaml"));
        }
        files.extend(chart.into_iter().map(|(path, file)| (Path::new("chart").join(path), file)));
        let stage = self.stage(&files)?;

        let mut helm = program::helm(stage.path());
        // A chart's schema can refer to any file or URL.
        helm.args(["template", "--skip-tests", "--skip-schema-validation"]).args(flags);
        helm.args(template.includes_crds.then_some("--include-crds"));
        helm.args((!template.includes_hooks).then_some("--no-hooks"));
        helm.args((!template.namespace.is_empty()).then(|| format!("--namespace={}", template.namespace)));
        helm.arg(match &*template.kube_version {
            "" => format!("--kube-version=1.{}.0", self.release.0),
            stated => format!("--kube-version={stated}"),
        });
        let api_versions = template.api_versions.iter().chain(&self.settings.api_versions);
        helm.args(api_versions.map(|version| format!("--api-versions={version}")));
        helm.args(["--", &template.release, "./chart"]);
        Ok((program::output(&mut helm, "helm", self.settings.render_timeout)?, name))
    }

    fn stage(&self, files: &Files) -> Result<TempDir, Failure> {
        if files.values().map(|file| file.bytes.len()).sum::<usize>() > MAX_STAGED_BYTES {
            return Err(Failure::Unavailable("its files are larger than 256 MiB".to_owned()));
        }
        let stage = tempfile::tempdir_in(self.scratch.path())?;
        for (path, file) in files {
            let path = stage.path().join(path);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            // Where names ignore case, one file must not take the place of a kustomization that was checked.
            fs::File::create_new(path)?.write_all(&file.bytes)?;
        }
        Ok(stage)
    }
}

fn contents(values: &Values, chart: &Files) -> Result<Option<Arc<File>>, Failure> {
    match values {
        Values::Given(file) => Ok(Some(file.clone())),
        Values::InChart { path, is_optional } => {
            match chart.get(Path::new(path.trim_start_matches(['/']).trim_start_matches("./"))) {
                None if !is_optional => Err(Failure::Broken(format!("its chart has no file {path}"))),
                found => Ok(found.cloned()),
            }
        }
    }
}

/// Both programs quote their input when they fail. And what was left out may be the cause.
fn explain(reason: &str, job: &Job, omissions: &BTreeSet<Omission>) -> Failure {
    let holds_secret = !job.secrets.is_empty() || job.manifests().any(|file| file.may_hold_secret());
    let reason = match reason.split_once(" failed: ") {
        Some((program, _)) if holds_secret => format!("{program} failed; run it to see why, as it may quote a Secret"),
        _ => reason.to_owned(),
    };
    match omissions.first() {
        Some(omission) => Failure::Unknown(format!("without {omission}, {reason}")),
        None => Failure::Broken(reason),
    }
}
