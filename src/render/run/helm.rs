//! The step that runs `helm template`, and then Flux's post-renderers.
//!
//! A *step* is one part of rendering, such as a run of kustomize or Helm.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::chart::{Chart, HelmTemplate, IfMissing, SetFlag, ValuesFile};
use super::collector::{Collector, JobOutput};
use super::files::{Files, write_to_temporary_folder};
use super::program;
use super::runner::Runner;
use super::step::RenderStep;
use crate::gitops::kustomize::ChartFile;
use crate::gitops::read_lenient;
use crate::render::failure::Failure;
use crate::repo::{Budget, File};

impl RenderStep for HelmTemplate {
    fn run(&self, runner: &Runner, collector: &mut Collector) -> Result<(), Failure> {
        let printed = template(self, runner, &mut collector.output)?;
        let HelmOutput {
            from_crds_folders,
            mut from_templates,
        } = HelmOutput::split(&printed);
        collector.add_printed_from_crds_folder(&from_crds_folders)?;
        for kustomization in &self.post_renderers {
            from_templates = post_render(from_templates, kustomization, runner)?;
        }
        collector.add_printed(&from_templates)
    }

    fn helm_templates(&self) -> Vec<&HelmTemplate> {
        vec![self]
    }
}

/// Returns what `helm template` prints, and records in `output` what `check` needs to know of the chart.
///
/// In the arguments, all text from the repository follows either an `=` or the `--`, so none can be taken for a flag.
pub fn template(
    template: &HelmTemplate,
    runner: &Runner,
    output: &mut JobOutput,
) -> Result<String, Failure> {
    let mut chart_files = pull_remotes(&template.chart, runner)?;
    output.chart_name = chart_name(&chart_files, runner.budget);
    let calls_lookup = calls_lookup(&chart_files);
    output.calls_lookup |= calls_lookup;
    add_version_metadata(&mut chart_files, &template.version_metadata);

    let ValuesArguments {
        flags: values_flags,
        mut files,
    } = ValuesArguments::new(template, &chart_files)?;
    if template.replaces_default_values {
        chart_files.remove(Path::new("values.yaml"));
    }
    for (path, file) in chart_files {
        files.insert(Path::new("chart").join(path), file);
    }
    let folder = write_to_temporary_folder(&files)?;

    let run_helm = |action_flag: Option<&str>| {
        let mut helm = program::helm_command(folder.path());
        // The schema is skipped because it can refer to any file or URL.
        helm.args(["template", "--skip-tests", "--skip-schema-validation"]);
        helm.args(action_flag);
        helm.args(&values_flags);
        helm.args(release_flags(template, runner));
        helm.args(["--", &template.release, "./chart"]);
        program::run(&mut helm, "helm", runner.settings.render_timeout)
    };
    if !template.is_upgrade {
        return run_helm(None);
    }
    match run_helm(Some("--is-upgrade")) {
        // Bitnami's charts refuse an upgrade unless `lookup` finds the old password, which it does only in a cluster.
        Err(Failure::Refused { .. }) if calls_lookup => run_helm(None),
        result => result,
    }
}

/// Replaces what follows the `+` in the version of `Chart.yaml`, unless `metadata` is empty.
fn add_version_metadata(chart_files: &mut Files, metadata: &str) {
    let Some(file) = chart_files.get_mut(Path::new("Chart.yaml")) else {
        return;
    };
    if metadata.is_empty() {
        return;
    }
    let mut text = String::new();
    for line in String::from_utf8_lossy(&file.bytes).lines() {
        match line.strip_prefix("version:") {
            Some(value) => {
                let version = value.split(['+', '#']).next().unwrap_or(value);
                let version = version.trim().trim_matches(['"', '\'']);
                text.extend(["version: ", version, "+", metadata]);
            }
            None => text.push_str(line),
        }
        text.push('\n');
    }
    *file = File::new(text);
}

/// The chart's own files, and those of its remote parts.
fn pull_remotes(chart: &Chart, runner: &Runner) -> Result<Files, Failure> {
    let mut files = chart.files.clone();
    for remote in &chart.remotes {
        let pulled = runner.charts.files(&remote.chart, &runner.downloads)?;
        for (path, file) in pulled.iter() {
            files.insert(remote.folder.join(path), file.clone());
        }
    }
    Ok(files)
}

/// Returns the chart's name, which is empty if `Chart.yaml` cannot be read.
fn chart_name(chart_files: &Files, budget: &Budget) -> String {
    let Some(file) = chart_files.get(Path::new("Chart.yaml")) else {
        return String::new();
    };
    let Ok([document, ..]) = file.documents(budget) else {
        return String::new();
    };
    read_lenient::<ChartFile>(document).name
}

fn calls_lookup(chart_files: &Files) -> bool {
    chart_files.iter().any(|(path, file)| {
        let is_template = path.iter().any(|part| part == "templates");
        is_template && file.mentions("lookup")
    })
}

/// The flags that describe the Helm release and its cluster.
fn release_flags(template: &HelmTemplate, runner: &Runner) -> Vec<String> {
    let mut flags = Vec::new();
    if template.includes_crds {
        flags.push("--include-crds".to_owned());
    }
    if !template.includes_hooks {
        flags.push("--no-hooks".to_owned());
    }
    if !template.namespace.is_empty() {
        flags.push(format!("--namespace={}", template.namespace));
    }
    if template.kube_version.is_empty() {
        flags.push(format!("--kube-version=1.{}.0", runner.kubernetes.0));
    } else {
        flags.push(format!("--kube-version={}", template.kube_version));
    }
    for version in template
        .api_versions
        .iter()
        .chain(&runner.settings.api_versions)
    {
        flags.push(format!("--api-versions={version}"));
    }
    flags
}

/// The flags that give a chart its values, and the files that those flags name.
#[derive(Default)]
struct ValuesArguments {
    flags: Vec<String>,
    files: Files,
}

impl ValuesArguments {
    fn new(template: &HelmTemplate, chart_files: &Files) -> Result<Self, Failure> {
        let mut arguments = Self::default();
        for values in &template.values_files {
            if let Some(file) = contents_of(values, chart_files)? {
                let file_name = arguments.add_file(file);
                arguments.flags.push(format!("--values={file_name}"));
            }
        }
        for flag in &template.set_flags {
            arguments.add_set_flag(flag, chart_files)?;
        }
        Ok(arguments)
    }

    fn add_set_flag(&mut self, flag: &SetFlag, chart_files: &Files) -> Result<(), Failure> {
        match flag {
            SetFlag::Typed { name, value } => self.flags.push(format!("--set={name}={value}")),
            SetFlag::String { name, value } => {
                self.flags.push(format!("--set-string={name}={value}"));
            }
            SetFlag::File { name, contents } => {
                // With a name such as `a=/etc/passwd,b`, Helm would read a file that the pull request chose.
                if name.contains(['=', ',']) {
                    return Err(Failure::Broken(format!(
                        "the parameter {name} would name a file of its own"
                    )));
                }
                if let Some(file) = contents_of(contents, chart_files)? {
                    let file_name = self.add_file(file);
                    self.flags.push(format!("--set-file={name}={file_name}"));
                }
            }
        }
        Ok(())
    }

    /// Adds a file, and returns the name under which Helm finds the file.
    fn add_file(&mut self, file: Arc<File>) -> String {
        let name = format!("values-{}", self.files.len());
        self.files.insert(PathBuf::from(&name), file);
        name
    }
}

/// Returns the contents of a values file, or `None` for a file that is missing and may be skipped.
fn contents_of(values: &ValuesFile, chart_files: &Files) -> Result<Option<Arc<File>>, Failure> {
    match values {
        ValuesFile::Given(file) => Ok(Some(file.clone())),
        ValuesFile::InChart { path, if_missing } => {
            let relative_path = path.trim_start_matches('/').trim_start_matches("./");
            let file = chart_files.get(Path::new(relative_path));
            if file.is_none() && *if_missing == IfMissing::Fail {
                return Err(Failure::Broken(format!("its chart has no file {path}")));
            }
            Ok(file.cloned())
        }
    }
}

#[derive(Default)]
struct HelmOutput {
    from_crds_folders: String,
    from_templates: String,
}

impl HelmOutput {
    /// Separates the contents of `crds` folders from the rest, using the `# Source:` comment that Helm prints before
    /// each file.
    fn split(printed: &str) -> Self {
        let mut output = Self::default();
        let mut is_in_crds_folder = false;
        for line in printed.split_inclusive('\n') {
            if let Some(path) = line.strip_prefix("# Source: ") {
                is_in_crds_folder = path.contains("/crds/") && !path.contains("/templates/");
            }
            if is_in_crds_folder {
                output.from_crds_folders.push_str(line);
            } else {
                output.from_templates.push_str(line);
            }
        }
        output
    }
}

/// Builds `kustomization` with `printed` as its only resource.
fn post_render(printed: String, kustomization: &Value, runner: &Runner) -> Result<String, Failure> {
    let mut kustomization = kustomization.clone();
    kustomization["resources"] = json!(["chart.yaml"]);
    let files = Files::from([
        ("0/kustomization.yaml".into(), File::json(&kustomization)),
        ("0/chart.yaml".into(), File::new(printed)),
    ]);
    program::kustomize_build(&files, runner.settings.render_timeout)
}
