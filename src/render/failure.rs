//! Why a root was not rendered, or only in part.

use std::fmt;

use crate::repo::{Exhausted, Unreadable};

/// Each text continues "it was not rendered:".
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Failure {
    /// It needs something that is not in the repository, or that a pull request may not use.
    #[error("{0}")]
    Unknown(String),
    /// The GitOps tool would fail too.
    #[error("{0}")]
    Broken(String),
    /// So it would here, and what the program said may quote its input.
    #[error("{program} failed: {said}")]
    Refused { program: &'static str, said: String },
    /// The network, the disk or the time limit.
    #[error("{0}")]
    Unavailable(String),
    #[error("--render needs {0} on the PATH")]
    MissingProgram(&'static str),
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
}

impl Failure {
    pub(super) fn remote_file(url: &str) -> Self {
        Self::Unknown(format!(
            "it needs the remote file {}",
            without_credentials(url)
        ))
    }

    pub(super) fn is_fatal(&self) -> bool {
        matches!(self, Self::MissingProgram(_) | Self::Exhausted(_))
    }

    pub(super) fn concealed_if(self, may_quote_secret: bool) -> Self {
        let hidden = || "the reason is not shown, as it may quote a Secret".to_owned();
        match self {
            _ if !may_quote_secret => self,
            Self::Unknown(_) => Self::Unknown(hidden()),
            Self::Broken(_) => Self::Broken(hidden()),
            Self::Unavailable(_) => Self::Unavailable(hidden()),
            Self::Refused { program, .. } => Self::Refused {
                program,
                said: hidden(),
            },
            Self::MissingProgram(_) | Self::Exhausted(_) => self,
        }
    }
}

impl From<Unreadable> for Failure {
    fn from(error: Unreadable) -> Self {
        (if matches!(error, Unreadable::Failed(..)) {
            Self::Unavailable
        } else {
            Self::Broken
        })(error.to_string())
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// What a root was rendered without.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MissingInput {
    /// Something that adds objects, such as a remote base.
    Objects(String),
    /// The clusters of an `ApplicationSet` that Git does not have, for which others stand in.
    Clusters,
    /// A manifest that is a template, or is broken.
    File(std::path::PathBuf),
    /// Helm values, which can change any object. The digest tells two ciphertexts apart.
    Values { source: String, digest: u64 },
    /// A tag or commit that the clone lacks, for which the working tree stands in.
    Revision(String),
    /// One value, for which `${NAME}` stands in.
    Variable(String),
}

impl MissingInput {
    pub fn may_change_any_object(&self) -> bool {
        matches!(self, Self::Values { .. })
    }
}

impl fmt::Display for MissingInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objects(source) => f.write_str(source),
            Self::Clusters => f.write_str("the clusters that only Argo CD knows"),
            Self::File(_) => f.write_str("a file that could not be read"),
            Self::Values { source, .. } => write!(f, "the values of {source}"),
            Self::Revision(name) => write!(f, "the revision {name}, which this clone lacks"),
            Self::Variable(name) => write!(f, "the value of ${{{name}}}"),
        }
    }
}

/// A URL that is fit for a message.
pub fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    let host_start = rest
        .split('/')
        .next()
        .and_then(|authority| authority.rfind('@'))
        .map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}
