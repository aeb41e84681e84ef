//! The flags of `check --render`. The command line parses them, and `check` hands them to `render`.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Rendering", group = clap::ArgGroup::new("renders").multiple(true))]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Settings {
    /// Build kustomizations and charts as Flux and Argo CD would, and compare the results
    #[arg(long, group = "renders")]
    pub render: bool,
    /// List every application with its cluster and whether it can be rendered, and check nothing
    #[arg(long, group = "renders")]
    pub list_roots: bool,
    /// Start from this Application or Flux Kustomization too, if the repository does not have it
    #[arg(long, value_name = "FILE", requires = "renders")]
    pub root: Vec<PathBuf>,
    /// Use no network, and take remote charts and bases only from the cache
    #[arg(long, requires = "renders")]
    pub offline: bool,
    /// Download charts and remote bases from this host too, although the base does not use it. It may have a port or a *
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = parse_host, requires = "renders")]
    pub allow_host: Vec<String>,
    /// Keep remote charts and bases in this folder. The default is gitops-guard/charts in your cache folder
    #[arg(long, value_name = "DIR", requires = "renders")]
    pub chart_cache: Option<PathBuf>,
    /// Read another repository or a remote base from this folder. SOURCE is its URL, or a Flux source's NAME or
    /// NAMESPACE/NAME
    #[arg(long, value_name = "SOURCE=DIR", value_parser = parse_git_source, requires = "renders")]
    pub git_source: Vec<GitSource>,
    /// Tell charts that the cluster serves these API versions, such as monitoring.coreos.com/v1
    #[arg(
        long,
        value_name = "VERSIONS",
        value_delimiter = ',',
        requires = "renders"
    )]
    pub api_versions: Vec<String>,
    /// Check only what is deployed to this cluster, by the name that --list-roots shows
    #[arg(long, value_name = "NAME", requires = "renders")]
    pub only_cluster: Option<String>,
    /// How long one download, or one run of kustomize or Helm, may take
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration, requires = "renders")]
    pub render_timeout: Duration,
    /// Exit with 2 if any part of the change could not be checked, even if it removes nothing
    #[arg(long, requires = "renders")]
    pub require_render: bool,
    /// Whether to also render the roots that may have objects of a CRD that changes, as `--rehearse` needs.
    #[arg(skip)]
    pub follows_definitions: bool,
    /// Whether to render the unchanged roots too, to learn which of them can be rendered.
    #[arg(skip)]
    pub renders_unchanged: bool,
}

fn parse_host(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.contains(['/', '@']) {
        return Err("give only the host, such as charts.example.com");
    }
    Ok(text.to_owned())
}

/// One `--git-source`.
#[derive(Clone, Debug)]
pub struct GitSource {
    /// A repository's URL, or the name of a Flux source.
    pub name: String,
    pub folder: PathBuf,
}

fn parse_git_source(text: &str) -> Result<GitSource, &'static str> {
    match text.split_once('=') {
        Some((name, folder)) if !name.is_empty() && !folder.is_empty() => Ok(GitSource {
            name: name.to_owned(),
            folder: folder.into(),
        }),
        _ => Err("write it as SOURCE=DIR"),
    }
}
