//! Lists the changed files that an object depends on, in which the `blame` module looks for the line that caused a
//! finding.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::BTreeMap;
use std::path::Path;

use crate::check::pair::SyncedObject;
use crate::render::{Root, Side};
use crate::repo::Change;

/// How directly a file feeds an object. The variants go from the weakest link to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// A root two or more levels above the object's root reads the file.
    Ancestor,
    /// The parent of the object's root reads the file, or a root that supplies sources, values or variables does.
    ParentOrSupplier,
    /// The object's root reads the file, or is declared in it.
    OwnRoot,
    /// The file declared the object's root, and that whole root is gone.
    RemovedRoot,
}

impl Link {
    /// What the link adds to the score of a changed line.
    pub fn score(self) -> usize {
        match self {
            Self::Ancestor => 0,
            Self::ParentOrSupplier => 1,
            Self::OwnRoot => 3,
            Self::RemovedRoot => 6,
        }
    }
}

/// Returns the changed files that feed either version of an object, each with its strongest link.
///
/// `subject` is the version that the finding is about. For a removal, that is the earlier one.
pub fn changed_inputs<'a>(
    change: &Change,
    before: Option<SyncedObject<'a>>,
    subject: SyncedObject<'a>,
) -> BTreeMap<&'a Path, Link> {
    let is_removal = subject.root.side == Side::Before;
    let earlier_root = before.map(|before| before.root);
    // If the object's root is gone too, look for the change in its nearest remaining ancestor.
    let later_root = if is_removal {
        subject.root.lineage().find_map(Root::partner)
    } else {
        Some(subject.root)
    };

    let mut inputs = Inputs::default();
    for root in [earlier_root, later_root].into_iter().flatten() {
        if is_removal && root.partner().is_none() {
            inputs.add(root.declaring_file(), Link::RemovedRoot);
        } else {
            inputs.add(root.declaring_file(), Link::OwnRoot);
        }
        inputs.add_lineage(root);
    }

    let mut links = inputs.links;
    // Skip Markdown files. A chart's README repeats the chart's values, but never causes a finding.
    links.retain(|path, _| change.differs(path) && !is_markdown(path));
    links
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

#[derive(Default)]
struct Inputs<'a> {
    links: BTreeMap<&'a Path, Link>,
}

impl<'a> Inputs<'a> {
    fn add_lineage(&mut self, root: Root<'a>) {
        for (levels_up, ancestor) in root.lineage().enumerate() {
            let link = match levels_up {
                0 => Link::OwnRoot,
                1 => Link::ParentOrSupplier,
                _ => Link::Ancestor,
            };
            self.add_inputs_of(ancestor, link);
            for supplier in ancestor.suppliers() {
                self.add_inputs_of(supplier, Link::ParentOrSupplier);
            }
        }
    }

    fn add_inputs_of(&mut self, root: Root<'a>, link: Link) {
        for path in &root.plan().inputs {
            self.add(path, link);
        }
    }

    fn add(&mut self, path: &'a Path, link: Link) {
        let strongest = self.links.entry(path).or_insert(link);
        *strongest = link.max(*strongest);
    }
}
