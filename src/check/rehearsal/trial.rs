//! Chooses the objects to send, and says what came of each.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::draft;
use super::refusal::{Cause, Reason, remove_known};
use crate::check::judge::Judge;
use crate::check::pair::{Fate, Pair, Synced};
use crate::check::report::Unjudged;
use crate::gitops::Update;
use crate::manifest::unknown::{assume_unchanged, is_unknown};
use crate::object::Kind;
use crate::render::{Rendering, Side};

#[derive(Clone)]
pub struct Trial<'a> {
    pub before: Option<Synced<'a>>,
    pub after: Synced<'a>,
    /// The kind's CRD in the base, and after the change.
    pub definitions: [Option<Rc<Value>>; 2],
    /// The change to its CRD, for an object that is itself as it was.
    pub occasion: Option<(Synced<'a>, Option<Synced<'a>>)>,
}

pub enum Outcome {
    Passed,
    Refused(Vec<Cause>),
    Unjudged(Unjudged),
    Failed(anyhow::Error),
}

impl<'a> Trial<'a> {
    pub fn of(before: Option<Synced<'a>>, after: Synced<'a>) -> Self {
        Self {
            before,
            after,
            definitions: [None, None],
            occasion: None,
        }
    }

    pub fn kind(&self) -> Kind<'a> {
        self.after.object.identity.kind()
    }

    pub fn is_applied(&self) -> bool {
        self.after.root.plan.sync.update(&self.after.object.value) != Update::Never
    }

    pub fn has_unknown_name(&self) -> bool {
        let object = self.after.object;
        [
            object.api_version(),
            &object.identity.kind,
            &object.identity.name,
        ]
        .into_iter()
        .any(is_unknown)
    }

    /// The later manifest, with the `earlier` value wherever the tool would keep that or the two may be the same.
    pub fn manifest(&self, earlier: Option<&Value>) -> Value {
        let mut manifest = self.after.object.value.clone();
        if let Some(earlier) = earlier {
            self.after
                .root
                .plan
                .sync
                .respect_ignored(self.kind(), earlier, &mut manifest);
            assume_unchanged(self.kind(), earlier, &mut manifest);
        }
        manifest
    }

    /// `known` are the causes for which the base's version is refused.
    pub fn outcome(&self, mut causes: Vec<Cause>, manifest: &Value, known: &[Cause]) -> Outcome {
        if causes.is_empty() {
            return Outcome::Passed;
        }
        draft::remove_doubtful(&mut causes, self.kind(), manifest);
        // Without --render, a patch that was not applied may supply what is missing.
        let Synced { root, object } = self.after;
        if object.written_at.is_some() && !root.plan.kustomized.is_empty() {
            causes.retain(|cause| !matches!(cause.reason, Reason::Required | Reason::NotFound));
        }
        // `helm template` knows no cluster, so a chart that asks what is served may choose another version there.
        let mut charts = root
            .plan
            .job
            .iter()
            .flat_map(|job| job.templates())
            .map(|template| &template.chart);
        if self.kind().is_built_in()
            && charts.any(|it| {
                !it.remotes.is_empty()
                    || it.files.values().any(|file| file.contains(".APIVersions"))
            })
        {
            causes.retain(|cause| cause.reason != Reason::NotServed);
        }
        if causes.is_empty() {
            return Outcome::Unjudged(Unjudged::UnknownValue);
        }
        remove_known(&mut causes, known);
        if causes.is_empty() {
            Outcome::Unjudged(Unjudged::RefusedInBase)
        } else {
            Outcome::Refused(causes)
        }
    }
}

/// The objects that are new or changed, and those whose CRD changes or goes.
pub fn of_change<'a>(
    pairs: &[Pair<'a>],
    rendering: &'a Rendering,
    judge: &Judge<'a>,
) -> Vec<Trial<'a>> {
    let (mut trials, mut occasions) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for pair in pairs {
        let occasion = match *pair {
            Pair::Created(after) => {
                trials.push(Trial::of(None, after));
                None
            }
            Pair::Updated { before, after } if before.object.value != after.object.value => {
                trials.push(Trial::of(Some(before), after));
                Some((before, Some(after)))
                    .filter(|_| before.object.value["spec"] != after.object.value["spec"])
            }
            Pair::Removed {
                before,
                fate: Fate::Reinstalled(_),
                ..
            } => {
                let later = before.root.partner().into_iter().flat_map(Synced::all_of);
                let same = later.filter(|it| it.object.identity == before.object.identity);
                trials.extend(
                    same.filter(|it| it.object.value != before.object.value)
                        .map(|it| Trial::of(None, it)),
                );
                None
            }
            Pair::Removed {
                before,
                fate: Fate::Gone | Fate::Replaced(_),
                is_pruned: true,
            } => Some((before, None)),
            _ => None,
        };
        if let Some((kind, occasion)) = occasion
            .and_then(|(crd, _)| crd.object.defines())
            .zip(occasion)
        {
            occasions.entry(kind).or_default().push(occasion);
        }
    }
    let occasion_for = |it: Synced<'a>| {
        let all = occasions.get(&it.object.identity.kind())?;
        all.iter()
            .find(|(crd, _)| rendering.are_one(crd.root.cluster(), it.root.cluster()))
            .copied()
    };
    let place = |it: Synced<'a>| (it.root.index, &it.object.identity);
    let changed: HashSet<_> = trials.iter().map(|trial| place(trial.after)).collect();
    let in_use = rendering
        .roots(Side::After)
        .filter(|root| !root.state().is_unused && !root.state().is_superseded);
    for it in in_use
        .flat_map(Synced::all_of)
        .filter(|it| !changed.contains(&place(*it)))
    {
        trials.extend(occasion_for(it).map(|found| Trial {
            occasion: Some(found),
            ..Trial::of(Some(it), it)
        }));
    }
    trials.retain(Trial::is_applied);

    let mut known = HashMap::new();
    for trial in trials
        .iter_mut()
        .filter(|trial| !trial.kind().is_built_in())
    {
        let it = trial.after;
        let find = || match occasion_for(it) {
            Some((before, after)) => {
                [Some(before), after].map(|crd| Some(Rc::new(crd?.object.value.clone())))
            }
            None => [
                judge.surroundings.earlier_definition(it),
                judge.surroundings.definition(it),
            ]
            .map(|crd| crd.map(Rc::new)),
        };
        trial.definitions = known
            .entry((it.root.cluster(), trial.kind()))
            .or_insert_with(find)
            .clone();
    }
    trials
}
