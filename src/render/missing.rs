//! What a root was rendered without. `check` reports each of these, so that it never calls a partial render clean.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::fmt;
use std::path::PathBuf;

use super::part::Part;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MissingInput {
    /// Something that would add objects, such as a remote base.
    Objects(MissingPart),
    /// The clusters of an `ApplicationSet` that are not in Git. Placeholder clusters are used instead.
    Clusters,
    /// The exact result of an `ApplicationSet`'s template, on which Helm has failed for this reason.
    TemplateResult(String),
    /// A manifest that is a template, or does not parse.
    File(PathBuf),
    /// Helm values that are encrypted or only in the cluster. The digest changes when the ciphertext does.
    Values { source: String, digest: u64 },
    /// A tag or commit that the clone lacks. The working tree is used instead.
    Revision(String),
    /// The value of one variable. The objects have `${NAME}` in its place.
    Variable(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MissingPart {
    pub part: Part,
    /// The words that name the part in a message, with its version and the reason why it is missing.
    pub description: String,
}

impl MissingInput {
    pub fn of_part(part: Part, description: String) -> Self {
        Self::Objects(MissingPart { part, description })
    }

    pub fn may_change_any_object(&self) -> bool {
        matches!(self, Self::Values { .. })
    }
}

impl fmt::Display for MissingInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objects(missing) => f.write_str(&missing.description),
            Self::Clusters => f.write_str("the clusters that only Argo CD knows"),
            Self::TemplateResult(reason) => write!(f, "the functions in its template ({reason})"),
            Self::File(_) => f.write_str("a file that could not be read"),
            Self::Values { source, .. } => write!(f, "the values of {source}"),
            Self::Revision(name) => write!(f, "the revision {name}, which this clone lacks"),
            Self::Variable(name) => write!(f, "the value of ${{{name}}}"),
        }
    }
}
