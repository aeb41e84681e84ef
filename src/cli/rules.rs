//! The flags of `gitops-guard rules`, whose work is in `ops::rules`.

use anyhow::Result;

use crate::ops::rules::{fields, list};
use crate::output::{Format, Status};

#[derive(clap::Args)]
pub struct Arguments {
    /// Show one kind, as in Service, Deployment.apps or pvc
    kind: Option<String>,
    /// List the rules of the webhook and the commands, and not the fields
    #[arg(long, conflicts_with = "kind")]
    list: bool,
    #[arg(short, long, default_value = "human")]
    output: Format,
}

pub fn run(arguments: &Arguments) -> Result<Status> {
    if arguments.list {
        list::print(arguments.output)
    } else {
        fields::print(arguments.kind.as_deref(), arguments.output)
    }
}
