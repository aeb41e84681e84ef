//! The API server judges what the guard derives from a CRD's CEL rules, on every pair of some values.

use serde_json::{Value, json};

use crate::support::{Actor, Cluster, FLUX, Verb, eventually, yaml};

const STRINGS: &str = "[{}, {a: ''}, {a: A}, {a: B}, {a: A, b: B}, {a: B, b: A}, {b: B}]";
const PAIR: &str = "{type: object, properties: {a: {type: string}, b: {type: string}}}";
const FIXED: &str = "self == oldSelf";
const KEYED: &str = "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id], items: \
                     {type: object, required: [id], properties: {id: {type: string}, n: {type: integer}}}}";

/// A rule, the schema that it is on, some values, and whether the guard must foresee each of the refusals.
const CASES: &[(&str, &str, &str, bool)] = &[
    (FIXED, "{type: string}", "['', A, B]", true),
    ("!(self != oldSelf)", "{type: integer}", "[0, 1]", true),
    (
        "self == oldSelf || oldSelf == ''",
        "{type: string}",
        "['', A, B]",
        true,
    ),
    (
        "oldSelf.size() == 0 || self == oldSelf",
        "{type: array, items: {type: string}}",
        "[[], [A], [B]]",
        true,
    ),
    (
        "oldSelf != 'A' || self == oldSelf",
        "{type: string}",
        "['', A, B]",
        true,
    ),
    (
        "oldSelf == 0 || self == oldSelf",
        "{type: integer}",
        "[0, 1, 2]",
        true,
    ),
    ("!oldSelf || self", "{type: boolean}", "[true, false]", true),
    ("!has(oldSelf.a) || has(self.a)", PAIR, STRINGS, true),
    ("has(self.a) == has(oldSelf.a)", PAIR, STRINGS, true),
    (
        "has(oldSelf.a) ? self.a == oldSelf.a : !has(self.a)",
        PAIR,
        STRINGS,
        true,
    ),
    (
        "!has(self.a) ? true : !has(oldSelf.a) ? true : self.a == oldSelf.a",
        PAIR,
        STRINGS,
        true,
    ),
    (
        "!has(oldSelf.a) || (has(self.a) && self.a == oldSelf.a)",
        PAIR,
        STRINGS,
        true,
    ),
    (
        "has(self.a) == has(oldSelf.a) && has(self.b) == has(oldSelf.b)",
        PAIR,
        STRINGS,
        true,
    ),
    ("self.a == oldSelf.a", PAIR, STRINGS, false),
    (
        "!has(oldSelf.a) || has(self.a) || has(self.b)",
        PAIR,
        STRINGS,
        false,
    ),
    (
        "self == oldSelf || self.startsWith('B')",
        "{type: string}",
        "[A, B, C]",
        false,
    ),
    (FIXED, PAIR, STRINGS, true),
    (
        FIXED,
        "{type: array, items: {type: string}}",
        "[[], [A], [A, B], [B, A]]",
        true,
    ),
    (
        FIXED,
        "{type: array, x-kubernetes-list-type: set, items: {type: string}}",
        "[[], [A], [A, B], [B, A]]",
        true,
    ),
    (
        FIXED,
        KEYED,
        "[[], [{id: A}], [{id: A, n: 1}], [{id: A}, {id: B}], [{id: B}, {id: A}]]",
        true,
    ),
    (
        FIXED,
        "{type: object, additionalProperties: {type: string}}",
        "[{}, {a: ''}, {a: A}, {b: A}]",
        true,
    ),
    (
        FIXED,
        "{type: number}",
        "[0, 1, 1.0, 1.5, 9007199254740992, 9007199254740993]",
        true,
    ),
    (
        FIXED,
        "{x-kubernetes-int-or-string: true}",
        "[1, '1', 1Gi, 1024Mi]",
        true,
    ),
    (
        FIXED,
        "{type: string, format: duration}",
        "[1h, 60m, 2h]",
        false,
    ),
    (
        FIXED,
        "{type: string, format: date-time}",
        "['2020-01-01T01:00:00Z', '2020-01-01T02:00:00+01:00']",
        false,
    ),
    (
        FIXED,
        "{type: object, properties: {a: {type: string, nullable: true}}}",
        "[{}, {a: null}, {a: A}]",
        false,
    ),
    (
        FIXED,
        "{type: object, x-kubernetes-preserve-unknown-fields: true}",
        "[{}, {a: 1}, {a: 2}, {b: 1}]",
        false,
    ),
];

fn definition() -> Value {
    let property = |(number, (rule, schema, ..)): (usize, &(&str, &str, &str, bool))| {
        let mut schema = yaml(schema);
        schema["x-kubernetes-validations"] = json!([{"rule": rule}]);
        (format!("f{number}"), schema)
    };
    let spec = json!({"type": "object", "properties": Value::from_iter(CASES.iter().enumerate().map(property))});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "rules.example.com"},
           "spec": {"group": "example.com", "scope": "Namespaced", "names": {"plural": "rules", "kind": "Rule"},
                    "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}})
}

#[test]
#[ignore = "needs a control plane"]
fn the_guard_denies_what_a_rule_refuses_and_nothing_else() {
    let cluster = Cluster::start();
    cluster.apply(&definition());
    let _guard = cluster.guard("");
    let (mut wrong, mut denials) = (Vec::new(), 0);
    for (number, (rule, schema, values, is_complete)) in CASES.iter().enumerate() {
        let values = yaml(values);
        for (place, live) in values.as_array().unwrap().iter().enumerate() {
            let object = json!({"apiVersion": "example.com/v1", "kind": "Rule",
                                "metadata": {"name": format!("r{number}-{place}")}, "spec": {format!("f{number}"): live}});
            let mut object = cluster.write(Verb::Create.by(FLUX), &object).ok();
            let mut put = |actor: Actor, value: &Value| {
                object["spec"][format!("f{number}")] = value.clone();
                cluster.write(Verb::Put.by(actor).dry(), &object)
            };
            if denials == 0 {
                eventually("the guard knows the CRD", || {
                    put(FLUX, &json!("C")).message().contains("gitops-guard")
                });
            }
            for sent in values.as_array().unwrap() {
                let (bare, guarded) = (
                    put(
                        Actor {
                            group: "unguarded",
                            ..FLUX
                        },
                        sent,
                    ),
                    put(FLUX, sent),
                );
                let is_denied = guarded.message().contains("gitops-guard");
                denials += usize::from(is_denied);
                let is_right = if bare.is_ok() {
                    guarded.is_ok()
                        && guarded.guard_warnings().is_empty()
                        && guarded.body["spec"] == bare.body["spec"]
                } else {
                    guarded.code == 422 && (is_denied || !is_complete)
                };
                if !is_right {
                    wrong.push(format!(
                        "{rule} on {schema}, {live} to {sent}: {} {}",
                        bare.code, guarded.body
                    ));
                }
            }
        }
    }
    assert!(
        wrong.is_empty() && denials > 150,
        "{denials} denials\n{}",
        wrong.join("\n")
    );
}
