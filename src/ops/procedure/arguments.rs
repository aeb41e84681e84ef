//! How a procedure is reached from the command line. `cli::procedures` lists the commands.

use anyhow::Result;

use super::runner::Invocation;
use crate::object::Kind;
use crate::output::Status;

/// A command's own arguments. `cli` adds `--yes`, `--dry-run`, `--output` and the flags that choose a cluster.
pub trait Command: clap::Args {
    async fn run(&self, invocation: &Invocation) -> Result<Status>;
}

/// A parser for clap that reads an object's name as kubectl does: alone, or behind its kind and a slash.
pub fn name_of_kind(kind: Kind<'static>) -> impl Fn(&str) -> Result<String, String> + Clone {
    move |text| {
        let (given_kind, name) = text.split_once('/').unwrap_or((kind.name, text));
        if !kind.is_called(given_kind) {
            return Err(format!("{given_kind} does not stand for {}", kind.name));
        }
        if name.is_empty() {
            return Err("the name is missing".to_owned());
        }
        Ok(name.to_owned())
    }
}
