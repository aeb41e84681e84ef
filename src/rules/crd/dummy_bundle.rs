//! The webhook's rule for a CRD that gains a conversion webhook with a placeholder caBundle, as kubebuilder's templates
//! used to have.
//!
//! Since Kubernetes 1.31 the API server answers 422, to which a forced sync reacts by deleting the CRD.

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
    about: "An update gives a CRD's conversion webhook a placeholder `caBundle` that holds no certificate, which the \
            API server refuses. The guard refuses it first, with a 403, so that a forced sync does not delete the CRD \
            and all its objects.",
};

pub const CHECK: Check = Check {
    rules: &[&DUMMY_CA_BUNDLE],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    let bundle = write.pair("spec.conversion.webhook.clientConfig.caBundle");
    let is_first_bundle = bundle.live.is_blank() && !bundle.sent.is_blank();
    let is_validated = write.is_at_least(31) && Definition(write.live).is_established();
    if !is_first_bundle || !is_validated || holds_certificate(bundle.sent) {
        return Vec::new();
    }
    let remedy = "Remove the placeholder from the manifest in Git";
    let mut finding = Finding::at(
        &DUMMY_CA_BUNDLE,
        bundle.path,
        "holds no certificate",
        remedy,
    );
    if context.facts.mutator_may_follow {
        finding.doubt = Some(Doubt::LaterMutator);
    }
    vec![finding]
}

pub fn holds_certificate(bundle: Json<'_>) -> bool {
    let Ok(pem) = BASE64_STANDARD.decode(&*bundle.string()) else {
        return false;
    };
    String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::test_write::TestWrite;

    fn crd_with_bundle(pem: &str) -> Value {
        let client_config = json!({"caBundle": BASE64_STANDARD.encode(pem)});
        json!({"spec": {"conversion": {"webhook": {"clientConfig": client_config}}}})
    }

    fn is_refused(established: &str, live_pem: &str, sent_pem: &str) -> bool {
        let mut live = crd_with_bundle(live_pem);
        live["status"] = json!({"conditions": [{"type": "Established", "status": established}]});
        let test_write = TestWrite::new(Kind::CRD, &live, &crd_with_bundle(sent_pem));
        !test_write.find(&CHECK).is_empty()
    }

    #[test]
    fn only_a_first_dummy_on_an_established_crd_is_refused() {
        assert!(is_refused("True", "", "\n"));
        assert!(!is_refused("False", "", "\n"));
        assert!(!is_refused("True", "", ""));
        assert!(!is_refused("True", "\n", "x"));
        assert!(!is_refused("True", "", "-----BEGIN CERTIFICATE-----"));
    }
}
