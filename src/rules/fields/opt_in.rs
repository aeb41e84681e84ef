//! Four failures that some owners want synced past. Each hides a difference from Git, so none is on by default.

use crate::model::constraint::{MAX_DIFFERENCES, table_pattern};
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope, Write};
use crate::object::diff::Comparison;
use crate::object::patch::Edit;
use crate::object::{Kind, Pair, Quantity};
use crate::policy::{Keep, Mode};
use crate::rules::crd::dummy_bundle::holds_certificate;
use crate::rules::{Check, Context, Run};

pub static OPT_IN: Rule = Rule {
    id: "opt-in",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "A write fails in one of the ways that its owner has asked to be synced past. Each such repair hides a \
            difference from Git, so none is on by default.",
};

pub const CHECK: Check = Check {
    rules: &[&OPT_IN],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    let wanted = |keep| {
        context.settings.keep.contains(&keep) && context.settings.mode(&OPT_IN) != Mode::Reject
    };
    let mut findings = Vec::new();
    if write.kind == Kind::STATEFUL_SET && wanted(Keep::ClaimTemplateMetadata) {
        findings.extend(claim_template_metadata(context));
    }
    if write.kind == Kind::CLAIM && wanted(Keep::ClaimSize) {
        findings.extend(claim_size(write));
    }
    if wanted(Keep::RollingUpdate) {
        findings.extend(rolling_update(write));
    }
    if wanted(Keep::CaBundle) {
        findings.extend(ca_bundle(write));
    }
    findings
}

fn claim_template_metadata<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    for key in ["labels", "annotations"] {
        let pattern = table_pattern(&format!("spec.volumeClaimTemplates[*].metadata.{key}"));
        context.objects.visit_changed(&pattern, &mut |pair| {
            if findings.len() < MAX_DIFFERENCES && !Comparison::default().equal(pair.live, pair.sent) {
                let remedy = "Keep values that change, such as the chart's version, off claim templates in Git";
                findings.push(Finding::new(&OPT_IN, pair, "cannot be changed", remedy).repaired_by_live_value());
            }
        });
    }
    findings
}

fn claim_size<'a>(write: &Write<'a>) -> Option<Finding<'a>> {
    let pair = write.pair("spec.resources.requests.storage");
    let (live, sent) = (Quantity::of(pair.live)?, Quantity::of(pair.sent)?);
    let status = write.live.get("status");
    let above_capacity =
        Quantity::of(status.at("capacity.storage")).is_none_or(|capacity| sent > capacity);
    let backs_off_a_growth =
        write.is_at_least(32) && status.get("phase").is("Bound") && above_capacity;
    (sent < live && !backs_off_a_growth).then(|| {
        Finding::new(
            &OPT_IN,
            pair,
            "has grown beyond Git",
            "Put the live size in Git",
        )
        .repaired_by_live_value()
    })
}

fn rolling_update<'a>(write: &Write<'a>) -> Option<Finding<'a>> {
    let (strategy, without_block) = match write.kind {
        Kind::DEPLOYMENT => ("spec.strategy", "Recreate"),
        Kind::STATEFUL_SET => ("spec.updateStrategy", "OnDelete"),
        _ => return None,
    };
    let pair = write.pair(&format!("{strategy}.rollingUpdate"));
    let left_over = pair.sent.is_present() && Comparison::default().equal(pair.live, pair.sent);
    (left_over && write.sent.at(strategy).get("type").is(without_block)).then(|| {
        let remove = vec![Edit::Remove(pair.path.clone())];
        let problem = "is left over from the old strategy";
        Finding::at(&OPT_IN, pair.path, problem, "Nothing has to change in Git").repaired_by(remove)
    })
}

fn ca_bundle<'a>(write: &Write<'a>) -> Option<Finding<'a>> {
    let parent = match write.kind {
        Kind::CRD => "spec.conversion.webhook.clientConfig",
        Kind {
            group: "apiregistration.k8s.io",
            name: "APIService",
        } => "spec",
        _ => return None,
    };
    let [service, url, insecure] =
        write
            .sent
            .at(parent)
            .pick(["service", "url", "insecureSkipTLSVerify"]);
    let pair: Pair<'a> = write.pair(&format!("{parent}.caBundle"));
    let needs_bundle = (service.is_present() || url.is_present()) && !insecure.is_true();
    (needs_bundle && holds_certificate(pair.live) && !holds_certificate(pair.sent)).then(|| {
        let remedy = "Remove the dummy caBundle from the manifest in Git";
        Finding::new(
            &OPT_IN,
            pair,
            "holds no certificate, unlike the injected one",
            remedy,
        )
        .repaired_by_live_value()
    })
}
