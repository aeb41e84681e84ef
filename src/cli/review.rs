//! The flags of `gitops-guard review`, whose work is in `ops::review`.

use std::path::PathBuf;

use anyhow::Result;

use super::options::PolicyOptions;
use crate::model::Release;
use crate::ops::review::{self, Options};
use crate::output::{Format, Status};

#[derive(clap::Args)]
pub struct Arguments {
    /// The old and the new manifest, in two files or in one, or else an admission review. - reads standard input
    #[arg(value_name = "FILE", required = true, num_args = 1..=2)]
    files: Vec<PathBuf>,
    /// Review a delete of the one object in FILE
    #[arg(long)]
    delete: bool,
    /// The Kubernetes version of the cluster
    #[arg(long, value_name = "VERSION", default_value_t = Release::NEWEST_KNOWN)]
    kube_version: Release,
    /// The CRD of the custom resource, whose CEL rules say which fields are immutable
    #[arg(long, value_name = "FILE")]
    crd: Option<PathBuf>,
    /// The value of the label gitops-guard.io/mode on the object's namespace
    #[arg(long, value_name = "MODE")]
    namespace_mode: Option<String>,
    /// The value of the label gitops-guard.io/deletions on the object's namespace
    #[arg(long, value_name = "MODE")]
    namespace_deletions: Option<String>,
    /// The field manager that sends the new manifest
    #[arg(long, value_name = "NAME", default_value = "kustomize-controller")]
    field_manager: String,
    /// The user that sends the request
    #[arg(
        long,
        value_name = "NAME",
        default_value = "",
        hide_default_value = true
    )]
    user: String,
    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "human")]
    output: Format,
    #[command(flatten)]
    policy: PolicyOptions,
}

pub fn run(arguments: &Arguments) -> Result<Status> {
    let options = Options {
        files: &arguments.files,
        delete: arguments.delete,
        release: arguments.kube_version,
        crd: arguments.crd.as_deref(),
        namespace_mode: arguments.namespace_mode.as_deref(),
        namespace_deletions: arguments.namespace_deletions.as_deref(),
        field_manager: &arguments.field_manager,
        user: &arguments.user,
        output: arguments.output,
    };
    review::run(&arguments.policy.load()?, &options)
}
