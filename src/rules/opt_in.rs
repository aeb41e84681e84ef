//! Four failures that some owners want synced past. Each hides a difference from Git, so none is on by default.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::row::{MAX_DIFFERENCES, table_pattern};
use super::{Case, Change, Finding, Rule};
use crate::object::diff::Comparison;
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair, Quantity};
use crate::policy::{Keep, Mode};

pub fn check<'a>(case: &Case<'a>) -> Vec<Finding<'a>> {
    let change = &case.change;
    let wanted = |keep| case.settings.keep.contains(&keep) && case.settings.mode(Rule::OptIn) != Mode::Reject;
    let mut findings = Vec::new();
    if change.kind == Kind::STATEFUL_SET && wanted(Keep::ClaimTemplateMetadata) {
        findings.extend(claim_template_metadata(case));
    }
    if change.kind == Kind::CLAIM && wanted(Keep::ClaimSize) {
        findings.extend(claim_size(change));
    }
    if wanted(Keep::RollingUpdate) {
        findings.extend(rolling_update(change));
    }
    if wanted(Keep::CaBundle) {
        findings.extend(ca_bundle(change));
    }
    findings
}

fn claim_template_metadata<'a>(case: &Case<'a>) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    for key in ["labels", "annotations"] {
        let pattern = table_pattern(&format!("spec.volumeClaimTemplates[*].metadata.{key}"));
        case.objects.visit_changed(&pattern, &mut |pair| {
            if findings.len() < MAX_DIFFERENCES && !Comparison::default().equal(pair.live, pair.sent) {
                let remedy = "Keep values that change, such as the chart's version, off claim templates in Git";
                findings.push(Finding::new(Rule::OptIn, pair, "cannot be changed", remedy).repaired_by_live_value());
            }
        });
    }
    findings
}

fn claim_size<'a>(change: &Change<'a>) -> Option<Finding<'a>> {
    let pair = change.pair("spec.resources.requests.storage");
    let (live, sent) = (Quantity::of(pair.live)?, Quantity::of(pair.sent)?);
    let status = change.live.get("status");
    let above_capacity = Quantity::of(status.at("capacity.storage")).is_none_or(|capacity| sent > capacity);
    let backs_off_a_growth = change.is_at_least(32) && status.get("phase").is("Bound") && above_capacity;
    (sent < live && !backs_off_a_growth).then(|| {
        Finding::new(Rule::OptIn, pair, "has grown beyond Git", "Put the live size in Git").repaired_by_live_value()
    })
}

fn rolling_update<'a>(change: &Change<'a>) -> Option<Finding<'a>> {
    let (strategy, without_block) = match change.kind {
        Kind::DEPLOYMENT => ("spec.strategy", "Recreate"),
        Kind::STATEFUL_SET => ("spec.updateStrategy", "OnDelete"),
        _ => return None,
    };
    let pair = change.pair(&format!("{strategy}.rollingUpdate"));
    let left_over = pair.sent.is_present() && Comparison::default().equal(pair.live, pair.sent);
    (left_over && change.sent.at(strategy).get("type").is(without_block)).then(|| {
        let remove = vec![Edit::Remove(pair.path.clone())];
        let problem = "is left over from the old strategy";
        Finding::at(Rule::OptIn, pair.path, problem, "Nothing has to change in Git").repaired_by(remove)
    })
}

fn ca_bundle<'a>(change: &Change<'a>) -> Option<Finding<'a>> {
    let parent = match change.kind {
        Kind::CRD => "spec.conversion.webhook.clientConfig",
        Kind { group: "apiregistration.k8s.io", name: "APIService" } => "spec",
        _ => return None,
    };
    let [service, url, insecure] = change.sent.at(parent).pick(["service", "url", "insecureSkipTLSVerify"]);
    let pair: Pair<'a> = change.pair(&format!("{parent}.caBundle"));
    let needs_bundle = (service.is_present() || url.is_present()) && !insecure.is_true();
    (needs_bundle && holds_certificate(pair.live) && !holds_certificate(pair.sent)).then(|| {
        let remedy = "Remove the dummy caBundle from the manifest in Git";
        Finding::new(Rule::OptIn, pair, "holds no certificate, unlike the injected one", remedy)
            .repaired_by_live_value()
    })
}

fn holds_certificate(bundle: Json<'_>) -> bool {
    let pem = BASE64_STANDARD.decode(&*bundle.string()).unwrap_or_default();
    memchr::memmem::find(&pem, b"-----BEGIN CERTIFICATE-----").is_some()
}
