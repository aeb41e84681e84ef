//! Maps each kind of sync to its implementation of `Tool`.

use super::application::Application;
use super::helm_release::HelmRelease;
use super::kustomization::Kustomization;
use super::namespace::Namespace;
use super::release::{Release, UserCommand};
use super::tool::Tool;
use crate::gitops::SyncKind;

pub fn tool_for(kind: SyncKind) -> Box<dyn Tool> {
    tool_with_command(kind, UserCommand::default())
}

/// The tool for `kind`. `command` is used only for a release that was installed with the Helm CLI.
pub fn tool_with_command(kind: SyncKind, command: UserCommand) -> Box<dyn Tool> {
    match kind {
        SyncKind::Kustomization => Box::new(Kustomization),
        SyncKind::HelmRelease => Box::new(HelmRelease),
        SyncKind::Application => Box::new(Application),
        SyncKind::Release => Box::new(Release::new(command)),
        SyncKind::Namespace => Box::new(Namespace),
    }
}
