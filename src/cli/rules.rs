//! The flags of `gitops-guard rules`, whose work is in `ops::rules`.

use anyhow::Result;

use crate::ops::rules::{fields, list};
use crate::output::{Format, Status};

#[derive(clap::Args)]
pub struct Arguments {
    /// Show the immutable fields of only this kind, such as Service, Deployment.apps or pvc
    kind: Option<String>,
    /// List the rules that the webhook, `check` and `scan` apply, instead of the fields
    #[arg(long, conflicts_with = "kind")]
    list: bool,
    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "human")]
    output: Format,
}

pub fn run(arguments: &Arguments) -> Result<Status> {
    if arguments.list {
        list::print(arguments.output)
    } else {
        fields::print(arguments.kind.as_deref(), arguments.output)
    }
}
