//! What can be said of an application's contents without rendering it.
//!
//! A *part* is something that gives an application objects, such as a chart or a remote base. Its name leaves out the
//! version. So where nothing could be rendered, `check` can still tell an upgrade, which keeps every part, from a
//! removal, which loses one.

use std::fmt;
use std::path::Path;

use crate::gitops::non_empty_or;
use crate::manifest::unknown::may_be_equal;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Part {
    pub kind: PartKind,
    /// This is empty if Git does not say.
    pub name: String,
    /// The namespace that the part's objects go to. It is empty if Git does not say.
    pub namespace: String,
    /// What the names of the part's objects come from: its Helm release, or kustomize's prefix and suffix.
    pub release: String,
    /// How Git spells the part, with its version. It is empty if that is the name.
    pub written: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum PartKind {
    #[strum(to_string = "the chart")]
    Chart,
    #[strum(to_string = "the remote resource")]
    RemoteResource,
    /// A folder of another repository, or one that another program builds.
    #[strum(to_string = "the folder")]
    Folder,
    #[strum(to_string = "the Jsonnet")]
    Jsonnet,
    /// A generator of kustomize or of an `ApplicationSet` that is not run.
    #[strum(to_string = "the generator")]
    Generator,
    /// A generator of kustomize that only decrypts or fetches Secrets.
    #[strum(to_string = "the generator")]
    SecretGenerator,
    /// A chart's template for a kind that may hold data.
    #[strum(to_string = "the template for")]
    Template,
    /// A plain manifest of such a kind, which a tool puts into a Helm release.
    #[strum(to_string = "the manifest of")]
    Manifest,
    /// A block of Helm values that asks for a volume or a database.
    #[strum(to_string = "the Helm values for storage at")]
    Storage,
    /// An entry in the values of a chart that makes Applications.
    #[strum(to_string = "the application under the Helm value")]
    Application,
    /// All that a tool installs which `check` does not know, such as a Fleet bundle.
    #[strum(to_string = "the contents of")]
    Installation,
}

impl Part {
    pub fn new(kind: PartKind, name: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.into(),
            namespace: String::new(),
            release: String::new(),
            written: String::new(),
        }
    }

    #[must_use]
    pub fn in_namespace(self, namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            ..self
        }
    }

    #[must_use]
    pub fn in_release(self, release: &str) -> Self {
        Self {
            release: release.to_owned(),
            ..self
        }
    }

    pub fn may_hold_data(&self) -> bool {
        self.kind != PartKind::SecretGenerator
    }

    /// Whether `later` is this part after the change, with its objects in the same place.
    pub fn lives_on_as(&self, later: &Self) -> bool {
        // A remote resource has namespaces of its own, which it loses when a kustomization gains one.
        let gains_or_loses_namespace = self.kind == PartKind::RemoteResource
            && self.namespace.is_empty() != later.namespace.is_empty();
        self.is_same_thing_as(later)
            && !gains_or_loses_namespace
            && may_be_same(&self.namespace, &later.namespace)
            && may_be_same(&self.release, &later.release)
    }

    /// Whether `later` is this part after the change, wherever its objects go.
    pub fn is_same_thing_as(&self, later: &Self) -> bool {
        if self.kind != later.kind {
            return false;
        }
        if may_be_same(&self.name, &later.name) {
            return true;
        }
        match self.kind {
            // Charts regroup their values, as from `persistence` to `persistence.data`.
            PartKind::Storage => {
                is_inside(&self.name, &later.name) || is_inside(&later.name, &self.name)
            }
            // A wider path still covers the folder.
            PartKind::Installation => Path::new(&self.name).starts_with(&later.name),
            _ => false,
        }
    }
}

fn may_be_same(first: &str, second: &str) -> bool {
    first.is_empty() || second.is_empty() || may_be_equal(first, second)
}

/// Whether the dotted path `inner` leads through `outer`.
fn is_inside(inner: &str, outer: &str) -> bool {
    inner
        .strip_prefix(outer)
        .is_some_and(|rest| rest.starts_with('.'))
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (
            non_empty_or(&self.written, &self.name),
            self.release.as_str(),
        ) {
            ("", "") => self.kind.fmt(f),
            ("", release) => write!(f, "{} of the release {release}", self.kind),
            (name, _) => write!(f, "{} {name}", self.kind),
        }
    }
}

/// The last segment of a path or an address, which is what stays when a chart or a folder moves.
pub fn last_segment(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.rsplit('/').next().unwrap_or(path)
}

/// Leaves out the words of a segment that are numbers or versions, as in `operator-v1.2.3-rc1.yaml`.
pub fn without_numbers(segment: &str) -> String {
    // A lone number, as in `shard-2`, tells one thing from another. A version has a dot in it or a `v` before it.
    let has_version = segment
        .as_bytes()
        .windows(3)
        .any(|bytes| matches!(bytes, [b'0'..=b'9', b'.', b'0'..=b'9']))
        || segment.split(['-', '.', '_']).any(|word| {
            word.strip_prefix('v')
                .is_some_and(|number| number.parse::<u64>().is_ok())
        });
    if !has_version && segment.contains(char::is_alphabetic) {
        return segment.replace(['.', '_', '+'], "-");
    }
    let is_number = |word: &str| {
        let prefixes = ["v", "rc", "alpha", "beta"];
        let digits = prefixes.iter().find_map(|prefix| word.strip_prefix(prefix));
        digits
            .unwrap_or(word)
            .bytes()
            .all(|byte| byte.is_ascii_digit())
    };
    let words: Vec<&str> = segment
        .split(['-', '.', '_', '+'])
        .filter(|word| !is_number(word))
        .collect();
    words.join("-")
}
