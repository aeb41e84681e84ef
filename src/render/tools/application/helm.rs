//! The source of an Application that is a chart, either in a Git repository or in a Helm repository or registry.

use std::path::Path;

use super::source::ApplicationSource;
use crate::gitops::{argo, non_empty_or};
use crate::render::failure::Failure;
use crate::render::plan::chart::LockFile;
use crate::render::plan::paths::{fixed_folder, is_glob, resolve_from_top, shell_glob, top};
use crate::render::plan::{Checkout, Planner, SourceRef, chart};
use crate::render::run::{Chart, HelmTemplate, IfMissing, RemoteChart, SetFlag, ValuesFile};
use crate::repo::{File, Tree};

/// The chart that the source names, unless it names a folder of a repository.
pub fn remote_chart(spec: &argo::Source) -> Option<RemoteChart> {
    let url = &spec.repo_url;
    let version = &spec.target_revision;
    // With this scheme the URL is that of the artifact itself, which need not be a chart.
    if url.starts_with("oci://") {
        let is_chart = !spec.chart.is_empty() || spec.helm != argo::Helm::default();
        return is_chart.then(|| RemoteChart::new(url, "", version));
    }
    if spec.chart.is_empty() {
        return None;
    }
    // The address of a registry that holds charts has no scheme.
    let repository = if url.contains("://") {
        url.clone()
    } else {
        format!("oci://{url}")
    };
    Some(RemoteChart::new(&repository, &spec.chart, version))
}

pub fn plan_remote(
    planner: &mut Planner,
    source: &ApplicationSource,
    chart: RemoteChart,
) -> Result<HelmTemplate, Failure> {
    let helm_source = HelmSource {
        source,
        local_chart: None,
    };
    helm_source.plan(planner, chart.into())
}

pub fn plan_local(
    planner: &mut Planner,
    source: &ApplicationSource,
    checkout: &Checkout,
) -> Result<HelmTemplate, Failure> {
    let chart = chart::read_local(
        planner,
        &checkout.tree,
        &checkout.path,
        LockFile::ResolvesRanges,
    )?;
    let helm_source = HelmSource {
        source,
        local_chart: Some(checkout),
    };
    helm_source.plan(planner, chart)
}

struct HelmSource<'a> {
    source: &'a ApplicationSource<'a>,
    /// Where the chart is, unless it is remote.
    local_chart: Option<&'a Checkout>,
}

impl HelmSource<'_> {
    fn plan(&self, planner: &mut Planner, chart: Chart) -> Result<HelmTemplate, Failure> {
        let options = &self.source.spec.helm;
        let destination = &self.source.application.destination;
        let mut template = HelmTemplate {
            chart,
            release: non_empty_or(&options.release_name, self.source.application_name).to_owned(),
            namespace: non_empty_or(&options.namespace, &destination.namespace).to_owned(),
            includes_crds: !options.skip_crds,
            includes_hooks: true,
            kube_version: options.kube_version.clone(),
            api_versions: options.api_versions.clone(),
            ..HelmTemplate::default()
        };
        // The chart is recorded even if its values are not to be had.
        let values = self
            .values_files(planner)
            .map(|files| template.values_files = files);
        planner.note_chart(&template);
        values?;
        template.set_flags = self.set_flags(planner)?;
        Ok(template)
    }

    fn values_files(&self, planner: &mut Planner) -> Result<Vec<ValuesFile>, Failure> {
        let options = &self.source.spec.helm;
        let if_missing = IfMissing::from_ignore_missing(options.ignore_missing_value_files);
        let mut files = Vec::new();
        for path in &options.value_files {
            files.extend(self.files_at(planner, path, if_missing)?);
        }
        let inline = if options.values_object.is_object() {
            File::json(&options.values_object)
        } else {
            File::new(options.values.as_str())
        };
        files.push(ValuesFile::Given(inline));
        Ok(files)
    }

    fn set_flags(&self, planner: &mut Planner) -> Result<Vec<SetFlag>, Failure> {
        let options = &self.source.spec.helm;
        let mut flags = Vec::new();
        for parameter in &options.parameters {
            let name = parameter.name.clone();
            let value = escape_commas(self.source.expand_environment(&parameter.value));
            if parameter.force_string {
                flags.push(SetFlag::String { name, value });
            } else {
                flags.push(SetFlag::Typed { name, value });
            }
        }
        for parameter in &options.file_parameters {
            for contents in self.files_at(planner, &parameter.path, IfMissing::Fail)? {
                flags.push(SetFlag::File {
                    name: parameter.name.clone(),
                    contents,
                });
            }
        }
        Ok(flags)
    }

    /// The files that a path or a glob names: in another source if it has the form `$REF/PATH`, or else from the chart.
    fn files_at(
        &self,
        planner: &mut Planner,
        written: &str,
        if_missing: IfMissing,
    ) -> Result<Vec<ValuesFile>, Failure> {
        if written.contains("://") {
            return Err(Failure::remote_file(written));
        }
        if let Some(after_dollar) = written.strip_prefix('$')
            && let Some((ref_name, path)) = after_dollar.split_once('/')
            && let Some(sibling) = self.source.sibling_with_ref(ref_name)
        {
            let path = self.source.expand_environment(path);
            let repository = SourceRef::of_argo(&sibling.repo_url, &sibling.target_revision);
            let checkout = planner.checkout(&repository, fixed_folder(&path))?;
            return read_files(planner, &checkout.tree, top(), &path, if_missing);
        }
        let path = self.source.expand_environment(written);
        match self.local_chart {
            Some(chart) => read_files(planner, &chart.tree, &chart.path, &path, if_missing),
            None => Ok(vec![ValuesFile::InChart { path, if_missing }]),
        }
    }
}

/// Escapes commas, which `--set` reads as separators. Argo CD escapes each comma that is not escaped yet, except in a
/// `{list}`.
fn escape_commas(value: String) -> String {
    let is_list = value.starts_with('{') && value.ends_with('}');
    if is_list {
        return value;
    }
    value.replace("\\,", ",").replace(',', "\\,")
}

/// Reads the files that a path or a glob names from `folder`, or from the top if it starts with a slash.
fn read_files(
    planner: &mut Planner,
    tree: &Tree,
    folder: &Path,
    written: &str,
    if_missing: IfMissing,
) -> Result<Vec<ValuesFile>, Failure> {
    let path = if written.starts_with('/') {
        resolve_from_top(tree, written)?
    } else {
        tree.resolve(folder, written)?
    };
    let pattern = path.to_string_lossy();
    let mut paths = Vec::new();
    if is_glob(&pattern) {
        let glob = shell_glob(&pattern)?;
        let candidates = tree.under(Path::new(fixed_folder(&pattern)));
        paths.extend(candidates.filter(|candidate| glob.is_match(candidate)));
    }
    // A required file that is missing is listed too, so that reading it reports the failure.
    if paths.is_empty() && (tree.is_file(&path) || if_missing == IfMissing::Fail) {
        paths.push(&path);
    }
    let mut files = Vec::new();
    for path in paths {
        files.push(ValuesFile::Given(planner.read(tree, path)?));
    }
    Ok(files)
}
