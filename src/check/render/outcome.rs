//! Makes the result of two rendered graphs. Where a root is in doubt, its objects are left out and a gap says so.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::blame::Blame;
use super::failure::{Failure, Omission};
use super::graph::{Node, Outputs};
use super::job::{Output, Rendered};
use super::pairing::{Pairing, Side, State, includes_entry};
use super::random::Volatile;
use super::rendering::{Counts, Gap, Object, Rendering, Root};
use super::root::{Declaration, IN_CLUSTER};
use super::run::Runner;
use super::schedule;
use super::settings::Settings;
use super::sides::Sides;
use crate::check::marks::Departure;
use crate::manifest::Identity;
use crate::object::text::printable;
use crate::output::{Remark, counted};

pub fn conclude(
    sides: Sides,
    pairing: Pairing,
    runner: &Runner,
    settings: &Settings,
    may_hold_data: &dyn Fn(&Identity) -> bool,
) -> Result<Rendering> {
    check_clusters(&pairing, &sides, settings)?;
    let blame = Blame { sides, pairing };
    let again = render_again(&blame, runner)?;
    let mut outcome = Outcome { blame: &blame, pairing: &blame.pairing, again, gaps: Vec::new() };
    let counts = outcome.count();
    let after = outcome.later_objects();
    let before = outcome.earlier_objects(&after, may_hold_data);
    let mut gaps = outcome.gaps;
    gaps.iter_mut().for_each(|gap| gap.is_error |= settings.require_render);
    let Pairing { before: earlier, after: later } = &blame.pairing;
    let jobs = earlier.changed().chain(later.changed()).flat_map(|(_, node, _)| &node.plan.job);
    let secrets = jobs.flat_map(|job| job.secrets.iter().cloned()).collect();
    let covered = [covered(earlier, later), covered(later, earlier)];
    Ok(Rendering { before, after, gaps, counts, covered, secrets, blame })
}

fn check_clusters(pairing: &Pairing, sides: &Sides, settings: &Settings) -> Result<()> {
    let labels = |nodes: &mut dyn Iterator<Item = (usize, &Node, &State)>| -> BTreeSet<_> {
        nodes
            .filter(|(_, node, _)| !node.declaration.is_plain())
            .map(|(_, node, _)| node.target.label.to_string())
            .collect()
    };
    let list = |labels: &BTreeSet<String>| printable(&Vec::from_iter(labels.clone()).join(", "), 1_000).into_owned();
    let all = labels(&mut pairing.before.iter().chain(pairing.after.iter()));
    if let Some(only) = &settings.only_cluster {
        ensure!(all.contains(only), "--only-cluster {only} is none of the repository's clusters: {}", list(&all));
    }
    let asked = labels(&mut pairing.after.changed().filter(|(_, _, state)| !state.is_dormant));
    ensure!(
        sides.has_before || asked.len() < 2,
        "the repository has several clusters; say with --only-cluster which one this is: {}",
        list(&asked)
    );
    Ok(())
}

/// Both sides, so that a clock that ticks between their first renders shows as well.
fn render_again(Blame { sides, pairing }: &Blame, runner: &Runner) -> Result<Outputs> {
    let mut jobs = HashSet::new();
    for (_, later, state) in pairing.after.changed().filter(|(_, node, _)| node.rendered().is_some()) {
        let earlier = state.partner.map(|earlier| &pairing.before.graph.nodes[earlier]);
        if earlier
            .map_or(!sides.has_before, |earlier| earlier.rendered().is_some() && earlier.objects() != later.objects())
        {
            let both = earlier.into_iter().chain([later]).flat_map(|node| &node.plan.job);
            jobs.extend(both.filter(|job| job.templates().next().is_some()).cloned());
        }
    }
    schedule::run(jobs, runner)
}

/// A file that a lasting root starts or ceases to read is covered on both sides: it was not applied as a plain file.
fn covered(side: &Side, other: &Side) -> HashSet<PathBuf> {
    let lasting = other.iter().filter(|(_, node, state)| node.parent.is_some() || state.partner.is_some());
    let roots = side.iter().chain(lasting).map(|(_, node, _)| node).filter(|node| !node.declaration.is_plain());
    roots.flat_map(|node| node.plan.inputs.iter().cloned()).collect()
}

struct Outcome<'a> {
    blame: &'a Blame,
    pairing: &'a Pairing,
    again: Outputs,
    gaps: Vec<Gap>,
}

impl<'a> Outcome<'a> {
    fn gap(&mut self, is_later: bool, index: usize, message: &str, is_error: bool) {
        let side = if is_later { &self.pairing.after } else { &self.pairing.before };
        let (place, root) = (self.blame.declaration(is_later, index), &side.graph.nodes[index].declaration);
        let remark = Remark::new(&place.file, Some((place.line, place.column)), &format!("{root} {message}"));
        self.gaps.push(Gap { remark, is_error });
    }

    fn earlier(&self, later: usize) -> Option<&'a Node> {
        Some(&self.pairing.before.graph.nodes[self.pairing.after.states[later].partner?])
    }

    /// Why a later root is not compared, and whether the change is to blame.
    fn obstacle(&self, later: usize) -> Option<(String, bool)> {
        let (node, earlier) = (&self.pairing.after.graph.nodes[later], self.earlier(later));
        if let Some(failure) = node.failure() {
            // A kustomization that nothing includes may never have been meant to build alone.
            let worked = earlier.map_or(node.parent.is_some(), |earlier| earlier.rendered().is_some());
            let has_variables = node.declaration.value().to_string().contains("${");
            let is_error = match failure {
                Failure::Unknown(_) => false,
                Failure::Broken(_) => worked && !has_variables,
                Failure::Unavailable(_) | Failure::MissingProgram(_) => true,
            };
            return Some((
                format!("was not rendered: {failure}"),
                is_error && !self.pairing.after.states[later].is_dormant,
            ));
        }
        if let Some(failure) = earlier?.failure() {
            return Some((
                format!("was not rendered in the base: {failure}"),
                matches!(failure, Failure::Unavailable(_)),
            ));
        }
        let mut differing = earlier?.rendered()?.omissions.symmetric_difference(&node.rendered()?.omissions);
        let values = differing.find(|omission| matches!(omission, Omission::Values { .. }))?;
        Some((format!("was not compared: the change touches {values}, which Git does not show"), false))
    }

    fn count(&mut self) -> Counts {
        let Pairing { before, after } = self.pairing;
        let is_root = |node: &Node, state: &State| state.is_in_scope && !node.declaration.is_plain();
        let unchanged = after.iter().filter(|(_, node, state)| is_root(node, state) && !state.is_changed).count();
        let mut counts = Counts { unchanged, ..Counts::default() };
        for (index, node, _) in after.changed() {
            if let Some((message, is_error)) = self.obstacle(index) {
                counts.not_rendered += 1;
                self.gap(true, index, &message, is_error);
                continue;
            }
            counts.rendered += 1;
            let omissions: Vec<_> =
                node.rendered().iter().flat_map(|it| &it.omissions).map(ToString::to_string).collect();
            if !omissions.is_empty() {
                self.gap(true, index, &format!("was rendered without {}", omissions.join(", ")), false);
            }
        }
        let gone = before.changed().filter(|(index, _, state)| state.partner.is_none() && self.is_known(*index));
        for (index, node, _) in gone.collect::<Vec<_>>() {
            if let Some(failure) = node.failure() {
                counts.not_rendered += 1;
                let is_error = matches!(failure, Failure::Unavailable(_));
                self.gap(false, index, &format!("is gone, and was not rendered in the base: {failure}"), is_error);
            } else {
                counts.rendered += 1;
            }
        }
        Counts { roots: counts.rendered + counts.unchanged + counts.not_rendered, ..counts }
    }

    /// Whether the later side shows what became of an earlier root.
    fn is_known(&self, earlier: usize) -> bool {
        match (self.pairing.before.states[earlier].partner, self.pairing.before.graph.nodes[earlier].parent) {
            (Some(later), _) => self.obstacle(later).is_none(),
            (None, parent) => parent.is_none_or(|parent| self.is_known(parent)),
        }
    }

    /// Whether the tool deletes an object that leaves an earlier root.
    fn is_pruned(&self, earlier: usize, object: &Rendered) -> bool {
        let (node, state) = (&self.pairing.before.graph.nodes[earlier], &self.pairing.before.states[earlier]);
        if let Some(later) = state.partner.map(|later| &self.pairing.after.graph.nodes[later]) {
            // The tool may see the new files before or after the root's new settings.
            let deletes = [node, later].iter().any(|node| node.declaration.deletes(object, Departure::Alone));
            return deletes && !state.is_dormant && later.target.name == self.pairing.cluster(earlier).name;
        }
        let is_root_deleted = match (&node.declaration, node.parent) {
            // Nothing is left to prune a root that applied itself.
            (Declaration::Object(_, own), Some(parent)) => !includes_entry(node) && self.is_pruned(parent, own),
            _ => !state.is_dormant,
        };
        is_root_deleted && node.declaration.deletes(object, Departure::WithRoot)
    }

    fn volatile(&self, node: &'a Node) -> Option<Volatile<'a>> {
        let second: &Output = self.again.get(node.plan.job.as_ref().ok()?)?.as_ref().ok()?;
        Some(Volatile::between(node.rendered()?, second))
    }

    /// Each with what it was made from.
    fn objects(&self, index: usize, node: &'a Node, partner: Option<&'a Node>) -> Vec<(Object, &'a Rendered)> {
        let cluster =
            if &*node.target.label == IN_CLUSTER { String::new() } else { format!(" for {}", node.target.label) };
        let root = Arc::new(Root {
            name: printable(&format!("{}{cluster}", node.declaration), 600).into_owned(),
            node: index,
            release: node.rendered().and_then(|output| node.declaration.release(&output.chart)),
            syncer: node.declaration.syncer(),
        });
        let (own, other) = (self.volatile(node), partner.and_then(|partner| self.volatile(partner)));
        let steady = node.objects().iter().filter(|object| own.as_ref().is_none_or(|own| own.is_steady(object)));
        let object = |rendered: &'a Arc<Rendered>| {
            let mut value = rendered.value.clone();
            own.iter().chain(&other).for_each(|volatile| volatile.mask(rendered, &mut value));
            let object = Object {
                cluster: node.target.name.clone(),
                identity: rendered.identity.clone(),
                value,
                root: root.clone(),
                is_pruned: false,
            };
            (object, &**rendered)
        };
        steady.map(object).collect()
    }

    fn later_objects(&mut self) -> Vec<Object> {
        let compared = self.pairing.after.changed().filter(|(index, ..)| self.obstacle(*index).is_none());
        let applied = compared.filter(|(_, _, state)| self.blame.sides.has_before || !state.is_dormant);
        let all = applied.flat_map(|(index, node, _)| self.objects(index, node, self.earlier(index)));
        let mut objects: Vec<_> = all.map(|(object, _)| object).collect();
        let mut seen = HashSet::new();
        objects.retain(|object| seen.insert((object.cluster.clone(), object.identity.clone())));
        if !self.blame.sides.has_before {
            self.drop_rivals(&mut objects);
        }
        objects
    }

    /// Of two overlays that differ on an object, at most one is for the live cluster.
    fn drop_rivals(&mut self, objects: &mut Vec<Object>) {
        let (mut first, mut disputed) = (HashMap::new(), HashSet::new());
        for object in objects.iter() {
            if *first.entry(&object.identity).or_insert(&object.value) != &object.value {
                disputed.insert(object.identity.clone());
            }
        }
        let roots: BTreeSet<_> =
            objects.extract_if(.., |it| disputed.contains(&it.identity)).map(|it| it.root.node).collect();
        for root in roots {
            self.gap(true, root, "has objects that another overlay has too; name one folder to compare them", false);
        }
    }

    fn earlier_objects(&mut self, later: &[Object], may_hold_data: &dyn Fn(&Identity) -> bool) -> Vec<Object> {
        let Pairing { before, after } = self.pairing;
        let mut objects = Vec::new();
        for (index, node, state) in before.changed().filter(|(index, ..)| self.is_known(*index)) {
            let partner = state.partner.map(|later| &after.graph.nodes[later]);
            objects.extend(self.objects(index, node, partner).into_iter().map(|(object, rendered)| Object {
                cluster: self.pairing.cluster(index).name.clone(),
                is_pruned: self.is_pruned(index, rendered),
                ..object
            }));
        }
        let key = |object: &Object| (object.cluster.clone(), object.identity.clone());
        let mut earlier = HashSet::new();
        objects.retain(|object| earlier.insert(key(object)));
        let compared: HashSet<_> = later.iter().map(key).collect();
        let roots = after.graph.nodes.iter().filter(|node| !node.declaration.is_plain());
        let staying: HashSet<_> =
            roots.flat_map(|node| node.objects().iter().map(|it| (&node.target.name, &it.identity))).collect();
        let mut arrivals = HashMap::<_, Vec<_>>::new();
        for arrival in later.iter().filter(|object| !earlier.contains(&key(object))) {
            arrivals.entry(&arrival.identity).or_default().push(arrival);
        }
        let arrived: HashSet<_> =
            arrivals.values().flatten().map(|it| (&it.cluster, &it.identity.kind, has_variable(it))).collect();

        let (mut doubts, mut heirs) = (std::collections::BTreeMap::<_, usize>::new(), HashMap::new());
        objects.retain_mut(|object| {
            if compared.contains(&key(object)) {
                return true;
            }
            let from = self.pairing.cluster(object.root.node);
            let namesakes = arrivals.get(&object.identity).into_iter().flatten();
            let mut moved = namesakes
                .filter(|it| self.pairing.may_move(from, &after.graph.nodes[it.root.node].target, it.root.node));
            if let Some(arrival) = moved.next() {
                object.cluster = arrival.cluster.clone();
                return moved.next().is_none() && earlier.insert(key(object));
            }
            if staying.contains(&(&object.cluster, &object.identity)) {
                return false;
            }
            let has_arrived = |has_variable| arrived.contains(&(&object.cluster, &object.identity.kind, has_variable));
            let doubt = if has_arrived(true) || (has_variable(object) && has_arrived(false)) {
                Some("an object whose name only the cluster knows".to_owned())
            } else {
                heirs.entry(object.root.node).or_insert_with(|| self.possible_heir(object.root.node)).clone()
            };
            let Some(doubt) = doubt.filter(|_| object.is_pruned && may_hold_data(&object.identity)) else {
                return true;
            };
            *doubts.entry((object.root.node, doubt)).or_default() += 1;
            false
        });
        for ((earlier, heir), count) in doubts {
            let message = format!("loses {} with data, which may live on in {heir}", counted(count, "object"));
            let later = before.states[earlier].partner;
            self.gap(later.is_some(), later.unwrap_or(earlier), &message, false);
        }
        objects
    }

    /// Something new that was not rendered, and so may hold what an earlier root has lost.
    fn possible_heir(&self, earlier: usize) -> Option<String> {
        let cluster = self.pairing.cluster(earlier);
        let nearby =
            self.pairing.after.iter().filter(|(index, node, state)| {
                state.is_changed && self.pairing.may_move(cluster, &node.target, *index)
            });
        nearby.into_iter().find_map(|(index, node, _)| {
            let known = self.earlier(index);
            if node.failure().is_some() && known.is_none_or(|known| known.rendered().is_some()) {
                return Some(node.declaration.to_string());
            }
            let is_new = |omission: &&Omission| {
                matches!(omission, Omission::Objects(_))
                    && known.and_then(Node::rendered).is_none_or(|known| !known.omissions.contains(omission))
            };
            node.rendered()?.omissions.iter().find(is_new).map(ToString::to_string)
        })
    }
}

fn has_variable(object: &Object) -> bool {
    object.identity.name.contains("${") || object.identity.namespace.contains("${")
}
