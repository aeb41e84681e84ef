//! The webhook's rule for four repairs that users must opt in to. Each hides a difference from Git, so none is on by
//! default.

use crate::model::constraint::{MAX_DIFFERENCES, table_pattern};
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope, Write};
use crate::object::diff::Comparison;
use crate::object::patch::Edit;
use crate::object::{Kind, Quantity};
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
    about: "An update would fail, and an annotation or the setting `optIns` asks the guard to let it through, as by \
            keeping the size of a PVC that has grown beyond Git. Each such repair hides a difference from Git, so \
            none is on by default.",
};

pub const CHECK: Check = Check {
    rules: &[&OPT_IN],
    run: Run::Find(check),
};

const API_SERVICE: Kind<'static> = Kind::new("apiregistration.k8s.io", "APIService");

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    if context.settings.mode(&OPT_IN) == Mode::Reject {
        return Vec::new();
    }
    let write = &context.write;
    let is_wanted = |opt_in| context.settings.keep.contains(&opt_in);
    let mut findings = Vec::new();
    if write.kind == Kind::STATEFUL_SET && is_wanted(Keep::ClaimTemplateMetadata) {
        findings.extend(keep_claim_template_metadata(context));
    }
    if write.kind == Kind::CLAIM
        && is_wanted(Keep::ClaimSize)
        && let Some(finding) = keep_claim_size(write)
    {
        findings.push(finding);
    }
    if is_wanted(Keep::RollingUpdate)
        && let Some(finding) = drop_rolling_update(write)
    {
        findings.push(finding);
    }
    if is_wanted(Keep::CaBundle)
        && let Some(finding) = keep_ca_bundle(write)
    {
        findings.push(finding);
    }
    findings
}

/// Restores the labels and annotations of claim templates. They are immutable, but many charts put their version there.
fn keep_claim_template_metadata<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let remedy =
        "In Git, keep values that change, such as the chart's version, out of volumeClaimTemplates";
    let mut findings = Vec::new();
    for key in ["labels", "annotations"] {
        let pattern = table_pattern(&format!("spec.volumeClaimTemplates[*].metadata.{key}"));
        context.objects.visit_changed(&pattern, &mut |change| {
            let is_equal = Comparison::default().equal(change.live, change.sent);
            if !is_equal && findings.len() < MAX_DIFFERENCES {
                let finding = Finding::new(&OPT_IN, change, "cannot be changed", remedy);
                findings.push(finding.repaired_by_live_value());
            }
        });
    }
    findings
}

/// Restores the live size of a claim that someone has expanded, since it cannot shrink to the size in Git.
fn keep_claim_size<'a>(write: &Write<'a>) -> Option<Finding<'a>> {
    let size = write.pair("spec.resources.requests.storage");
    let live_size = Quantity::of(size.live)?;
    let sent_size = Quantity::of(size.sent)?;
    if sent_size >= live_size {
        return None;
    }
    // Since Kubernetes 1.32 the API server lets a bound claim cancel an expansion that has not happened yet.
    let capacity = Quantity::of(write.live.at("status.capacity.storage"));
    let is_above_capacity = capacity.is_none_or(|capacity| sent_size > capacity);
    let is_bound = write.live.at("status.phase").is("Bound");
    if write.is_at_least(32) && is_bound && is_above_capacity {
        return None;
    }
    let finding = Finding::new(
        &OPT_IN,
        size,
        "has grown beyond the size in Git",
        "Put the live size in Git",
    );
    Some(finding.repaired_by_live_value())
}

/// Drops an unchanged `rollingUpdate` block after a switch to a strategy that forbids it. Unlike the rule for leftover
/// fields, this does so whoever owns the block.
fn drop_rolling_update<'a>(write: &Write<'a>) -> Option<Finding<'a>> {
    let (strategy, type_without_block) = match write.kind {
        Kind::DEPLOYMENT => ("spec.strategy", "Recreate"),
        Kind::STATEFUL_SET => ("spec.updateStrategy", "OnDelete"),
        _ => return None,
    };
    if !write.sent.at(strategy).get("type").is(type_without_block) {
        return None;
    }
    let block = write.pair(&format!("{strategy}.rollingUpdate"));
    if block.sent.is_absent() || !Comparison::default().equal(block.live, block.sent) {
        return None;
    }
    let repair = vec![Edit::Remove(block.path.clone())];
    let problem = "is left over from the old strategy";
    let remedy = "Nothing has to change in Git";
    Some(Finding::at(&OPT_IN, block.path, problem, remedy).repaired_by(repair))
}

/// Restores the caBundle that a controller has injected, if the manifest's placeholder would overwrite it.
fn keep_ca_bundle<'a>(write: &Write<'a>) -> Option<Finding<'a>> {
    let client_config_keys = match write.kind {
        Kind::CRD => "spec.conversion.webhook.clientConfig",
        API_SERVICE => "spec",
        _ => return None,
    };
    let client_config = write.sent.at(client_config_keys);
    let calls_a_server =
        client_config.get("service").is_present() || client_config.get("url").is_present();
    if !calls_a_server || client_config.get("insecureSkipTLSVerify").is_true() {
        return None;
    }
    let bundle = write.pair(&format!("{client_config_keys}.caBundle"));
    if !holds_certificate(bundle.live) || holds_certificate(bundle.sent) {
        return None;
    }
    let problem = "holds no certificate, unlike the injected one";
    let remedy = "Remove the placeholder caBundle from the manifest in Git";
    Some(Finding::new(&OPT_IN, bundle, problem, remedy).repaired_by_live_value())
}
