//! The flags of `check --render`. The command line parses them, and `check` hands them to `render`.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Rendering", group = clap::ArgGroup::new("renders").multiple(true))]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Settings {
    /// Render kustomizations, Helm releases and Applications as Flux and Argo CD would, and compare the results
    #[arg(long, group = "renders")]
    pub render: bool,
    /// Print every root with its cluster and whether it renders, and check nothing
    #[arg(long, group = "renders")]
    pub list_roots: bool,
    /// An Application or Kustomization that is not in the repository, to begin with
    #[arg(long, value_name = "FILE", requires = "renders")]
    pub root: Vec<PathBuf>,
    /// Use no network: take remote charts from the cache, and list those that it lacks
    #[arg(long, requires = "renders")]
    pub offline: bool,
    /// Where to keep remote charts; the default is gitops-guard/charts in the user's cache folder
    #[arg(long, value_name = "DIR", requires = "renders")]
    pub chart_cache: Option<PathBuf>,
    /// Read a source from this folder. SOURCE is a repository's URL, or a Flux source's NAME or NAMESPACE/NAME
    #[arg(long, value_name = "SOURCE=DIR", value_parser = parse_git_source, requires = "renders")]
    pub git_source: Vec<GitSource>,
    /// Tell charts that the cluster serves these, such as monitoring.coreos.com/v1
    #[arg(
        long,
        value_name = "VERSIONS",
        value_delimiter = ',',
        requires = "renders"
    )]
    pub api_versions: Vec<String>,
    /// Check only what goes to this cluster of the repository, such as clusters/production or in-cluster
    #[arg(long, value_name = "NAME", requires = "renders")]
    pub only_cluster: Option<String>,
    /// How long one run of kustomize or Helm may take
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration, requires = "renders")]
    pub render_timeout: Duration,
    /// Exit with 2 if anything that changed was not seen in full
    #[arg(long, requires = "renders")]
    pub require_render: bool,
    /// Whether to also render the roots that may have objects of a CRD that changes, as `--rehearse` needs.
    #[arg(skip)]
    pub follows_definitions: bool,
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
