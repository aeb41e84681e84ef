//! Says which earlier object became which later one.
//!
//! Overlays and clusters repeat an identity, and a namespace may be unknown. So the likeliest pairs are taken first,
//! and what is then in doubt is neither passed nor called deleted.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::path::Path;

use super::pair::{Fate, Pair, Synced};
use crate::manifest::unknown::{is_unknown, may_be_equal};
use crate::object::Kind;
use crate::render::{IN_CLUSTER, Omission, Rendering, Root, Side};
use crate::repo::Change;

/// How many parts of two paths are compared, from their ends.
const MAX_SUFFIX: usize = 8;

type Sides<'a> = [Vec<Synced<'a>>; 2];

/// `namespace` is for the objects that name none, and may be empty.
pub fn pairs<'a>(
    change: &'a Change,
    rendering: &'a Rendering,
    namespace: &'a str,
    renders: bool,
) -> Vec<Pair<'a>> {
    let mut pairing = Pairing {
        change,
        rendering,
        default_namespace: namespace,
        renders,
        pairs: Vec::new(),
    };
    let mut namesakes = BTreeMap::<_, [Sides; 2]>::new();
    for root in rendering.both().filter(|root| !root.state().is_superseded) {
        let is_open = root.state().is_changed && root.obstacle().is_none();
        for it in Synced::all_of(root) {
            let identity = &it.object.identity;
            let [open, all] = namesakes
                .entry((&identity.kind, &identity.name, &identity.group))
                .or_default();
            open[root.side as usize].extend(is_open.then_some(it));
            all[root.side as usize].extend((!root.state().is_unused).then_some(it));
        }
    }
    let mut arrivals = HashMap::<_, Vec<_>>::new();
    for [open, _] in namesakes.values_mut() {
        pairing.match_up(open);
        open[1].iter().for_each(|it| {
            arrivals
                .entry(it.object.identity.kind())
                .or_default()
                .push(*it)
        });
    }
    let unseen: Vec<_> = rendering
        .roots(Side::After)
        .flat_map(|root| newly_unseen(root).map(move |what| (root, what)))
        .collect();
    for [[departed, arrived], [earlier, later]] in namesakes.values() {
        let mut seen = HashSet::new();
        let in_use = departed
            .iter()
            .copied()
            .filter(|it| !it.root.state().is_unused);
        for before in Vec::from_iter(in_use.filter(|it| pairing.is_asked_for(*it))) {
            let arrivals = arrivals
                .get(&before.object.identity.kind())
                .map_or(&[][..], Vec::as_slice);
            let is_pruned = before.root.prunes(before.object);
            if later.iter().any(|it| pairing.stays(before, *it))
                || !seen.insert((before.root.cluster(), &before.object.identity, is_pruned))
            {
                continue;
            }
            let fate = successor(before, arrivals).map_or(Fate::Gone, Fate::Replaced);
            pairing.pairs.push(
                match is_pruned
                    .then(|| pairing.doubt(before, later, arrivals, &unseen))
                    .flatten()
                {
                    Some(doubt) => Pair::InDoubt { before, doubt },
                    None => Pair::Removed {
                        before,
                        fate,
                        is_pruned,
                    },
                },
            );
        }
        for after in arrived
            .iter()
            .copied()
            .filter(|it| pairing.is_asked_for(*it))
            .collect::<Vec<_>>()
        {
            let may_be_it = |before: &Synced| {
                after.root.declaration.is_plain() && pairing.is_one(*before, after)
            };
            pairing.pairs.push(if earlier.iter().any(may_be_it) {
                Pair::Ambiguous
            } else {
                Pair::Created(after)
            });
        }
    }
    pairing.pairs
}

struct Pairing<'a> {
    change: &'a Change,
    rendering: &'a Rendering,
    default_namespace: &'a str,
    renders: bool,
    pairs: Vec<Pair<'a>>,
}

impl<'a> Pairing<'a> {
    /// Without `--render`, a changed file counts only if it is named.
    fn is_asked_for(&self, it: Synced) -> bool {
        let counts = |file| {
            !self.change.excludes(file)
                && (self.renders || self.change.names(file) || !self.change.differs(file))
        };
        it.root.state().is_in_scope && it.own_file().is_none_or(counts)
    }

    /// Empty if nothing says.
    fn namespace(&self, it: Synced<'a>) -> &'a str {
        crate::gitops::or(&it.object.identity.namespace, self.default_namespace)
    }

    fn may_share_namespace(&self, before: Synced<'a>, after: Synced<'a>) -> bool {
        let [earlier, later] = [before, after].map(|it| self.namespace(it));
        earlier.is_empty() || later.is_empty() || may_be_equal(earlier, later)
    }

    fn is_one(&self, before: Synced<'a>, after: Synced<'a>) -> bool {
        self.may_share_namespace(before, after)
            && self
                .rendering
                .are_one(before.root.cluster(), &after.root.target)
    }

    /// What nothing places may be in any cluster.
    fn may_be_one(&self, before: Synced<'a>, after: Synced<'a>) -> bool {
        let is_unplaced = |it: Synced| !it.root.is_managed() && &*it.root.target.name == IN_CLUSTER;
        let is_near = before.root.cluster().name == after.root.target.name
            || is_unplaced(before)
            || is_unplaced(after);
        self.is_one(before, after)
            || (is_near
                && self.may_share_namespace(before, after)
                && (after.root.is_managed() || !before.root.is_managed()))
    }

    /// Whether another root of the very same cluster has the object too.
    fn stays(&self, before: Synced<'a>, later: Synced<'a>) -> bool {
        *before.root.cluster() == later.root.target
            && self.namespace(before) == self.namespace(later)
    }

    /// Leaves in `open` the namesakes that have no partner.
    fn match_up(&mut self, open: &mut Sides<'a>) {
        let default = self.default_namespace;
        let namespace = |it: Synced<'a>| crate::gitops::or(&it.object.identity.namespace, default);
        let root = |it: Synced| {
            if it.root.side == Side::Before {
                it.root.partner().map(|root| root.index)
            } else {
                Some(it.root.index)
            }
        };
        let in_one_root = |this: &Self, before: Synced<'a>, after: Synced<'a>| {
            *before.root.cluster() == after.root.target && this.may_share_namespace(before, after)
        };
        self.pair(
            open,
            |it| (root(it), it.own_file(), namespace(it)),
            in_one_root,
        );
        self.pair(open, |it| (root(it), namespace(it)), in_one_root);
        self.pair(open, root, in_one_root);
        open.iter_mut()
            .for_each(|side| side.retain(|it| !it.root.state().is_unused));
        for by_cluster in [true, false] {
            let cluster = |it: Synced<'a>| by_cluster.then_some(&it.root.cluster().name);
            for length in (0..=MAX_SUFFIX).rev() {
                let suffix = |it: Synced<'a>| {
                    Vec::from_iter(
                        it.own_file()
                            .unwrap_or(&it.root.state().file)
                            .iter()
                            .rev()
                            .take(length),
                    )
                };
                self.pair(
                    open,
                    |it| (cluster(it), suffix(it), namespace(it)),
                    Self::is_one,
                );
            }
            self.pair(open, cluster, Self::is_one);
        }
        if let [[before], [after]] = [&open[0][..], &open[1][..]]
            && self.may_be_one(*before, *after)
            && self.is_asked_for(*after)
        {
            self.pairs.push(Pair::Updated {
                before: *before,
                after: *after,
            });
        }
    }

    /// Pairs those that are alone with their key on each side.
    fn pair<K: Hash + Eq>(
        &mut self,
        open: &mut Sides<'a>,
        key: impl Fn(Synced<'a>) -> K,
        fits: impl Fn(&Self, Synced<'a>, Synced<'a>) -> bool,
    ) {
        if open.iter().any(Vec::is_empty) {
            return;
        }
        let mut groups = HashMap::<_, Sides>::new();
        open.iter()
            .flatten()
            .for_each(|it| groups.entry(key(*it)).or_default()[it.root.side as usize].push(*it));
        groups.retain(|_, [earlier, later]| {
            earlier.len() == 1 && later.len() == 1 && fits(self, earlier[0], later[0])
        });
        for [earlier, later] in open[1].iter().filter_map(|it| groups.get(&key(*it))) {
            self.add(earlier[0], later[0]);
        }
        open.iter_mut()
            .for_each(|side| side.retain(|it| !groups.contains_key(&key(*it))));
    }

    /// The earlier root or release deletes what it loses, whoever makes it again.
    fn add(&mut self, before: Synced<'a>, after: Synced<'a>) {
        let has_moved = before.root.is_managed()
            && (before.root.partner() != Some(after.root) || before.root.is_deleted());
        let fate = if has_moved {
            Some(Fate::Moved(after))
        } else {
            before.root.reinstall().map(Fate::Reinstalled)
        };
        let fate = fate.filter(|_| before.root.prunes(before.object));
        if !matches!(fate, Some(Fate::Reinstalled(_))) && self.is_asked_for(after) {
            self.pairs.push(Pair::Updated { before, after });
        }
        let fate = fate.filter(|_| self.is_asked_for(before));
        self.pairs.extend(fate.map(|fate| Pair::Removed {
            before,
            fate,
            is_pruned: true,
        }));
    }

    fn doubt(
        &self,
        before: Synced<'a>,
        namesakes: &[Synced<'a>],
        arrivals: &[Synced<'a>],
        unseen: &[(Root<'a>, Option<&Omission>)],
    ) -> Option<String> {
        let (identity, cluster) = (&before.object.identity, before.root.cluster());
        let may_be_it = |it: &&Synced<'a>| {
            may_be_equal(&identity.name, &it.object.identity.name) && self.may_be_one(before, **it)
        };
        let is_copy = |it: &&Synced<'a>| {
            let are_loose = !before.root.is_managed() && it.root.declaration.is_plain();
            are_loose
                && cluster.is_one_with(&it.root.target)
                && self.may_share_namespace(before, **it)
        };
        if let Some(other) = arrivals
            .iter()
            .find(may_be_it)
            .or_else(|| namesakes.iter().find(is_copy))
        {
            return Some(format!("as {} in {}", other.object.shown(), other.root));
        }
        // A tool that misses its file of values stops, and prunes nothing.
        let is_given_up =
            |files: [&Path; 2]| files.map(|it| self.change.after.is_file(it)) == [true, false];
        let is_orphan = before.root.lineage().all(|root| root.partner().is_none());
        if is_orphan && before.root.environment().is_some_and(is_given_up) {
            return Some(format!(
                "in the cluster {}, whose values leave Git",
                before.root.shown_cluster()
            ));
        }
        let namespace = if identity.kind() == Kind::NAMESPACE {
            &identity.name
        } else {
            &identity.namespace
        };
        let may_hold_it = |(root, omission): &&(Root, Option<&Omission>)| {
            let reaches = [namespace, &root.plan.namespace]
                .iter()
                .any(|it| it.is_empty() || is_unknown(it))
                || *namespace == root.plan.namespace;
            before.root.partner() == Some(*root)
                || (self.rendering.are_one(cluster, &root.target)
                    && match omission {
                        Some(Omission::File(path)) => self
                            .change
                            .after
                            .read(path)
                            .is_ok_and(|file| file.mentions(&identity.name)),
                        _ => reaches,
                    })
        };
        let (root, omission) = unseen.iter().find(may_hold_it)?;
        Some(omission.map_or_else(
            || format!("in {root}, which was not rendered"),
            |omission| format!("in {omission}"),
        ))
    }
}

/// What may hold objects and was not seen, though the base had no such gap: the whole root, or parts of it.
fn newly_unseen(root: Root<'_>) -> impl Iterator<Item = Option<&Omission>> {
    let (earlier, is_used) = (
        root.partner().map(Root::node),
        root.state().is_changed && !root.state().is_unused,
    );
    let whole =
        root.failure().is_some() && earlier.is_none_or(|earlier| earlier.failure().is_none());
    let is_new = move |omission: &&Omission| {
        matches!(
            omission,
            Omission::Objects(_) | Omission::Clusters | Omission::File(_)
        ) && earlier
            .and_then(|it| it.rendered())
            .is_none_or(|earlier| !earlier.omissions.contains(omission))
    };
    let parts = root
        .node()
        .rendered()
        .into_iter()
        .flat_map(|output| &output.omissions)
        .filter(is_new);
    whole
        .then_some(None)
        .into_iter()
        .chain(parts.map(Some))
        .filter(move |_| is_used)
}

fn successor<'a>(before: Synced<'a>, arrivals: &[Synced<'a>]) -> Option<Synced<'a>> {
    let near = arrivals
        .iter()
        .filter(|it| before.root.partner() == Some(it.root));
    let likeness = |it: &&Synced| {
        (
            it.object.identity.name == before.object.identity.name,
            it.own_file() == before.own_file(),
        )
    };
    near.rev().max_by_key(likeness).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Release;
    use crate::render::{Settings, render};
    use crate::repo::Tree;

    const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}}";

    /// Each side has the claim in these files.
    fn paired(sides: [&str; 2]) -> String {
        let [before, after] = sides.map(|paths| {
            Tree::of(&Vec::from_iter(
                paths.split_whitespace().map(|path| (path, CLAIM)),
            ))
        });
        let change = Change::between(before, after);
        let rendering = render(&change, &Settings::default(), Release::NEWEST_KNOWN).unwrap();
        let describe = |pair: &Pair| match pair {
            Pair::Created(after) => format!("created {}", after.root),
            Pair::Updated { before, after } => format!("{} is {}", before.root, after.root),
            Pair::Removed { before, .. } => format!("removed {}", before.root),
            Pair::InDoubt { before, doubt } => format!("{} {doubt}", before.root),
            Pair::Ambiguous => "ambiguous".to_owned(),
        };
        Vec::from_iter(pairs(&change, &rendering, "", false).iter().map(describe)).join(", ")
    }

    #[test]
    fn the_likeliest_pairs_are_taken_within_a_cluster() {
        for (sides, expected) in [
            (["a.yaml", "b/c.yaml"], "a.yaml is b/c.yaml"),
            (
                ["x/a/c.yaml x/b/c.yaml", "y/a/c.yaml y/b/c.yaml"],
                "x/a/c.yaml is y/a/c.yaml, x/b/c.yaml is y/b/c.yaml",
            ),
            (
                ["clusters/a/c.yaml", "clusters/b/c.yaml"],
                "clusters/a/c.yaml for clusters/a is clusters/b/c.yaml for clusters/b",
            ),
            (
                ["clusters/a/c.yaml clusters/b/c.yaml", "clusters/b/c.yaml"],
                "removed clusters/a/c.yaml for clusters/a",
            ),
            (
                ["a/c.yaml b/c.yaml", "b/c.yaml"],
                "a/c.yaml as PersistentVolumeClaim a in b/c.yaml",
            ),
            (["a.yaml b.yaml", "b.yaml"], ""),
            (["a.yaml", "a.yaml b.yaml"], "ambiguous"),
            (["", "a.yaml"], "created a.yaml"),
        ] {
            assert_eq!(paired(sides), expected, "{sides:?}");
        }
    }
}
