//! The little of kustomize that decides which objects exist and what they are called. It is applied to the manifests of
//! a root that is not built, so that a new `namespace` or a patch that deletes still shows as the deletion that it is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::gitops::non_empty_or;
use crate::manifest::Identity;
use crate::object::Kind;

/// The most kustomizations to visit for one root. A base that is included twice at each level doubles their number.
const MAX_VISITS: usize = 10_000;
const MAX_NAME_LENGTH: usize = 253;

/// What the kustomizations above a file do to its objects.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Placement {
    pub namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    /// The objects that a patch with `$patch: delete` takes out.
    pub deleted: BTreeSet<DeletedObject>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeletedObject {
    pub group: String,
    pub kind: String,
    /// An empty name stands for every object of the kind.
    pub name: String,
}

/// One kustomization, with the files and the other kustomizations that it lists.
#[derive(Default)]
pub struct Layer {
    pub placement: Placement,
    pub files: Vec<PathBuf>,
    /// Indexes into the same list of layers.
    pub bases: Vec<usize>,
}

/// The placements of each file. A file has several if it is included in several ways.
pub type Placements = BTreeMap<PathBuf, BTreeSet<Placement>>;

impl Placement {
    /// Returns the identity that an object gets, or `None` if a patch deletes it.
    pub fn identity_of(&self, written: &Identity) -> Option<Identity> {
        let is_deleted = self.deleted.iter().any(|deleted| {
            deleted.kind == written.kind
                && (deleted.name.is_empty() || deleted.name == written.name)
        });
        if is_deleted {
            return None;
        }
        let mut placed = written.clone();
        if written.kind() == Kind::NAMESPACE {
            non_empty_or(&self.namespace, &written.name).clone_into(&mut placed.name);
        } else if written.kind() != Kind::CRD && written.kind != "APIService" {
            placed.name = format!("{}{}{}", self.name_prefix, written.name, self.name_suffix);
        }
        non_empty_or(&self.namespace, &written.namespace).clone_into(&mut placed.namespace);
        Some(placed)
    }

    /// The effect of `inner` followed by this one.
    #[must_use]
    pub fn around(&self, inner: &Self) -> Self {
        Self {
            namespace: non_empty_or(&self.namespace, &inner.namespace).to_owned(),
            name_prefix: format!("{}{}", self.name_prefix, inner.name_prefix),
            name_suffix: format!("{}{}", inner.name_suffix, self.name_suffix),
            deleted: &self.deleted | &inner.deleted,
        }
    }
}

/// Follows the layers down from the first one.
pub fn placements_of(layers: &[Layer]) -> Placements {
    let mut placements = Placements::new();
    let mut visited = BTreeSet::new();
    let mut to_visit = vec![(0, Placement::default())];
    while let Some((index, outer)) = to_visit.pop() {
        let layer = &layers[index];
        let placement = outer.around(&layer.placement);
        // Kustomizations that include each other would lengthen a prefix without end.
        let is_too_long =
            placement.name_prefix.len() + placement.name_suffix.len() > MAX_NAME_LENGTH;
        if is_too_long || visited.len() == MAX_VISITS || !visited.insert((index, placement.clone()))
        {
            continue;
        }
        for file in &layer.files {
            let of_file = placements.entry(file.clone()).or_default();
            of_file.insert(placement.clone());
        }
        for &base in &layer.bases {
            to_visit.push((base, placement.clone()));
        }
    }
    placements
}
