//! Why a root was not rendered, or only in part.

use std::fmt;

/// Each text continues "it was not rendered:".
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Failure {
    /// It needs something that is not in the repository, or that a pull request may not use.
    #[error("{0}")]
    Unknown(String),
    /// The GitOps tool would fail too.
    #[error("{0}")]
    Broken(String),
    /// The network, the disk or the time limit.
    #[error("{0}")]
    Unavailable(String),
    #[error("--render needs {0} on the PATH")]
    MissingProgram(&'static str),
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// What a root was rendered without.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Omission {
    /// Something that adds objects, such as a remote base.
    Objects(String),
    /// Helm values, which can change any object. The digest tells two ciphertexts apart.
    Values { source: String, digest: u64 },
    /// One value, for which `${NAME}` stands in.
    Variable(String),
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objects(source) => f.write_str(source),
            Self::Values { source, .. } => write!(f, "the values of {source}"),
            Self::Variable(name) => write!(f, "the value of ${{{name}}}"),
        }
    }
}

/// A URL that is fit for a message.
pub fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let host_start = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}
