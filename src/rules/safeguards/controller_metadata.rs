//! What a repaired PUT would wipe.
//!
//! A PUT drops all that the manifest does not mention. When it passes only thanks to the guard, the guard answers for
//! that too: a claim must not lose its protection finalizer, nor a volume its binding.

use foldhash::HashSet;

use crate::model::constraint::{MAX_DIFFERENCES, table_pattern};
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule};
use crate::object::patch::Edit;
use crate::object::{Document, Json, Kind, Pair, Path};
use crate::rules::{Check, Context, Run};

const REMEDY: &str = "Apply the object rather than replace it";
const BINDING_PREFIXES: [&str; 3] =
    ["pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner"];

pub static CONTROLLER_METADATA: Rule = Rule {
    id: "controller-metadata",
    class: Class::Safeguard,
    phases: &[Phase::Mutate],
    operations: &[Operation::Update],
    kinds: Kinds::All,
    about: "A replace that passes only thanks to a repair would wipe what controllers put in the object. The guard \
            keeps that.",
};

pub const CHECK: Check = Check { rules: &[&CONTROLLER_METADATA], run: Run::Find(check) };

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let kind = context.write.kind;
    let authored = Authored::of(context);
    let mut findings = Vec::from_iter(finalizers(context, &authored));
    if kind == Kind::CLAIM || kind == Kind::VOLUME {
        findings.extend(binding_annotations(context, &authored));
    }
    if kind == Kind::VOLUME {
        findings.extend(claim_reference(context));
    }
    if kind == Kind::SERVICE && !context.write.is_at_least(22) {
        findings.extend(node_ports(context));
    }
    findings
}

/// What GitOps managers put in the live metadata, and so may take away again.
#[derive(Default)]
struct Authored {
    finalizers: HashSet<String>,
    binding_annotations: HashSet<String>,
}

impl Authored {
    fn of(context: &Context<'_>) -> Self {
        let mut authored = Self::default();
        for entry in context.live_entries().iter().filter(|entry| context.is_author(entry)) {
            let [finalizers, annotations] = entry.fields().get("f:metadata").pick(["f:finalizers", "f:annotations"]);
            let name = |field: &str| Some(Document::parse(field.strip_prefix("v:")?).ok()?.root().string().into());
            authored.finalizers.extend(finalizers.members().filter_map(|(field, _)| name(&field)));
            let binding = |field: &str| field.strip_prefix("f:").filter(|key| is_binding(key)).map(str::to_owned);
            authored.binding_annotations.extend(annotations.members().filter_map(|(field, _)| binding(&field)));
        }
        authored
    }
}

fn finalizers<'a>(context: &Context<'a>, authored: &Authored) -> Option<Finding<'a>> {
    let (live, sent) = (context.live_metadata.get("finalizers"), context.sent_metadata.get("finalizers"));
    if live.is_blank() || live.text() == sent.text() {
        return None;
    }
    let kept: HashSet<_> = sent.items().map(Json::string).collect();
    let is_lost = |name: &str| !kept.contains(name) && !authored.finalizers.contains(name);
    let (path, end) = (Path::of("metadata.finalizers"), sent.items().count());
    // The usual case takes one patch operation, and not one for the list and one for each item.
    if sent.is_absent() && live.is_array() && live.items().all(|finalizer| is_lost(&finalizer.string())) {
        return lost(Pair { path: path.clone(), live, sent }, vec![Edit::Set(path, live)]);
    }
    let dropped = live.items().filter(|finalizer| is_lost(&finalizer.string())).take(MAX_DIFFERENCES);
    let repair = dropped.map(|finalizer| Edit::Insert(path.clone().item(end, end), finalizer)).collect();
    lost(Pair { path, live, sent }, repair)
}

fn binding_annotations<'a>(context: &Context<'a>, authored: &Authored) -> Option<Finding<'a>> {
    let (live, sent) = (context.live_metadata.get("annotations"), context.sent_metadata.get("annotations"));
    let path = Path::of("metadata.annotations");
    let binding = live.members().filter(|(key, _)| is_binding(key));
    let repair: Vec<_> = binding
        .take(MAX_DIFFERENCES)
        .filter(|(key, _)| sent.get(key).is_absent() && !authored.binding_annotations.contains(&**key))
        .map(|(key, value)| Edit::Set(path.clone().key(&key), value))
        .collect();
    let problem = "would lose the binding annotations that controllers put there";
    (!repair.is_empty()).then(|| Finding::at(&CONTROLLER_METADATA, path, problem, REMEDY).repaired_by(repair))
}

fn is_binding(annotation: &str) -> bool {
    BINDING_PREFIXES.iter().any(|prefix| annotation.starts_with(prefix))
}

/// A released volume is offered again by clearing this on purpose, so only a bound one keeps it.
fn claim_reference<'a>(context: &Context<'a>) -> Option<Finding<'a>> {
    let pair = context.write.pair("spec.claimRef");
    let same_claim = ["namespace", "name"].iter().all(|key| pair.live.get(key).text() == pair.sent.get(key).text());
    let unbinds = pair.live.get("uid").is_present() && pair.sent.get("uid").is_absent();
    let keep = context.write.live.at("status.phase").is("Bound") && unbinds && (pair.sent.is_absent() || same_claim);
    let repair = Vec::from_iter(keep.then(|| Edit::restoring(&pair)));
    lost(pair, repair)
}

/// Later API servers keep these by themselves.
fn node_ports<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    if ["NodePort", "LoadBalancer"].iter().any(|kind| context.write.sent.at("spec.type").is(kind)) {
        let pattern = table_pattern("spec.ports[*].nodePort");
        context.objects.visit_changed(&pattern, &mut |pair| {
            let repair =
                Vec::from_iter((pair.sent.is_absent() && pair.live.is_present()).then(|| Edit::restoring(&pair)));
            findings.extend(lost(pair, repair));
        });
    }
    findings
}

fn lost<'a>(pair: Pair<'a>, repair: Vec<Edit<'a>>) -> Option<Finding<'a>> {
    let problem = "would lose what controllers put there";
    (!repair.is_empty()).then(|| Finding::new(&CONTROLLER_METADATA, pair, problem, REMEDY).repaired_by(repair))
}
