//! A CRD that gains a conversion webhook with a dummy for a caBundle, as kubebuilder's templates used to have.
//!
//! Since 1.31 the API server answers 422, on which a forced sync deletes the CRD.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::definition::Definition;
use crate::model::{Class, Doubt, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::{Json, Kind};
use crate::rules::{Check, Context, Run};

pub static DUMMY_CA_BUNDLE: Rule = Rule {
    id: "dummy-ca-bundle",
    class: Class::RealChange,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::Only(&[Kind::CRD]),
    },
    about: "A CRD that had no caBundle gets one with no certificate in it, which the API server refuses. The guard \
            denies the update with a 403.",
};

pub const CHECK: Check = Check {
    rules: &[&DUMMY_CA_BUNDLE],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    let pair = write.pair("spec.conversion.webhook.clientConfig.caBundle");
    let is_refused = pair.live.is_blank()
        && !pair.sent.is_blank()
        && !holds_certificate(pair.sent)
        && write.is_at_least(31)
        && Definition(write.live).is_established();
    let finding = || Finding {
        doubt: context
            .facts
            .mutator_may_follow
            .then_some(Doubt::LaterMutator),
        ..Finding::at(
            &DUMMY_CA_BUNDLE,
            pair.path,
            "holds no certificate",
            "Remove it from the manifest in Git",
        )
    };
    Vec::from_iter(is_refused.then(finding))
}

pub fn holds_certificate(bundle: Json<'_>) -> bool {
    let pem = BASE64_STANDARD
        .decode(&*bundle.string())
        .unwrap_or_default();
    memchr::memmem::find(&pem, b"-----BEGIN CERTIFICATE-----").is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::trial::Trial;

    #[test]
    fn only_a_first_dummy_on_an_established_crd_is_refused() {
        let is_refused = |established: &str, [live, sent]: [&str; 2]| {
            let spec = |pem| json!({"conversion": {"webhook": {"clientConfig": {"caBundle": BASE64_STANDARD.encode(pem)}}}});
            let status = json!({"conditions": [{"type": "Established", "status": established}]});
            let (live, sent) = (
                json!({"spec": spec(live), "status": status}),
                json!({"spec": spec(sent)}),
            );
            !Trial::new(Kind::CRD, &live, &sent).find(&CHECK).is_empty()
        };
        assert!(is_refused("True", ["", "\n"]));
        assert!(!is_refused("False", ["", "\n"]));
        for bundles in [["", ""], ["\n", "x"], ["", "-----BEGIN CERTIFICATE-----"]] {
            assert!(!is_refused("True", bundles), "{bundles:?}");
        }
    }
}
