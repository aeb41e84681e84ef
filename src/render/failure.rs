//! Why a root was not rendered. Plans and jobs fail with this, and `check` decides from it whether to warn or to fail.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *job* is the work that renders one root.

use crate::repo::{BudgetExceeded, Unreadable};

/// Each text continues the sentence "it was not rendered:", in which "it" is the root.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Failure {
    /// The root needs something that is not in the repository, or that a pull request may not use.
    #[error("{0}")]
    Unknown(String),
    /// The root has a mistake on which the GitOps tool would fail too.
    #[error("{0}")]
    Broken(String),
    /// A program rejected the root, as it would in the cluster. Its message may quote its input.
    #[error("{program} failed: {message}")]
    Refused {
        program: &'static str,
        message: String,
    },
    /// The network, the disk or the time limit got in the way.
    #[error("{0}")]
    Unavailable(String),
    #[error("--render needs {0} on the PATH")]
    MissingProgram(&'static str),
    #[error(transparent)]
    OverBudget(#[from] BudgetExceeded),
}

impl Failure {
    pub(super) fn remote_file(url: &str) -> Self {
        let url = without_credentials(url);
        Self::Unknown(format!("it needs the remote file {url}"))
    }

    /// Whether the failure ends the whole run, and not only one root.
    pub(super) fn is_fatal(&self) -> bool {
        matches!(self, Self::MissingProgram(_) | Self::OverBudget(_))
    }

    /// The same kind of failure without its text, for when that text may quote a Secret.
    pub(super) fn redacted(self) -> Self {
        let message = "the reason is not shown, as it may quote a Secret".to_owned();
        match self {
            Self::Unknown(_) => Self::Unknown(message),
            Self::Broken(_) => Self::Broken(message),
            Self::Unavailable(_) => Self::Unavailable(message),
            Self::Refused { program, .. } => Self::Refused { program, message },
            Self::MissingProgram(_) | Self::OverBudget(_) => self,
        }
    }
}

impl From<Unreadable> for Failure {
    fn from(error: Unreadable) -> Self {
        match error {
            Unreadable::Failed(..) => Self::Unavailable(error.to_string()),
            _ => Self::Broken(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// The URL without its user and password, so that a message can show it.
pub fn without_credentials(url: &str) -> String {
    let Some((scheme, address)) = url.split_once("://") else {
        return url.to_owned();
    };
    let authority = address.split('/').next().unwrap_or_default();
    let host_start = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &address[host_start..])
}
