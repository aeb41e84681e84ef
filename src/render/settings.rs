//! The flags of `--render`.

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
    #[arg(long, value_name = "SOURCE=DIR", value_parser = mapping, requires = "renders")]
    pub git_source: Vec<(String, PathBuf)>,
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
    /// Whether to render, too, the roots that may have objects of a CRD that changes.
    #[arg(skip)]
    pub follows_definitions: bool,
}

fn mapping(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text
        .split_once('=')
        .filter(|(source, folder)| !source.is_empty() && !folder.is_empty());
    parts
        .map(|(source, folder)| (source.to_owned(), folder.into()))
        .ok_or("write it as SOURCE=DIR")
}
