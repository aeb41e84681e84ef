//! The webhook's rule for a manifest that does not fit into the annotation in which a client-side
//! apply records it.
//!
//! The next apply reads that copy only to learn which keys have left the manifest. So the repair
//! replaces the copy with an outline that has all its keys. A key that the outline lacked would stay
//! in the object after it had left Git, so there is no repair if the keys alone are too long.

use super::outline::{Values, outline};
use crate::model::{
    Class, Doubt, Finding, Kinds, LAST_APPLIED, Operation, Phase, Rule, Scope, last_applied,
};
use crate::object::patch::Edit;
use crate::object::text::json_string;
use crate::object::{Json, Kind, Path};
use crate::rules::{Check, Context, Run, data};

pub static LONG_ANNOTATION: Rule = Rule {
    id: "long-annotation",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Create, Operation::Update],
        kinds: Kinds::All,
    },
    about: "A client-side apply copies a large manifest into the last-applied annotation, which takes the annotations \
            past their limit of 256 KiB. The guard shrinks the copy to its keys, which is all that the next apply \
            needs. If even the keys do not fit, it refuses the write.",
};

pub const CHECK: Check = Check {
    rules: &[&LONG_ANNOTATION],
    run: Run::Find(check),
};

/// The API server's limit, in bytes, on the keys and values of all annotations together.
const LIMIT: usize = 256 * 1_024;
const REMEDY: &str = "Use server-side apply, which does not need this annotation. In Argo CD, set ServerSideApply=true";

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let annotations = context.sent_metadata.get("annotations");
    // JSON text is never shorter than the strings in it, so most writes need no decoding.
    if annotations.text().len() <= LIMIT {
        return Vec::new();
    }
    let Some(recorded) = annotations.get(LAST_APPLIED).as_str() else {
        return Vec::new();
    };
    let total_size = size_of_annotations(annotations);
    let size_with_empty_manifest = total_size - recorded.len();
    let size_of_other_annotations = size_with_empty_manifest - LAST_APPLIED.len();
    // Server-side apply would be no cure if the other annotations break the limit by themselves.
    if total_size <= LIMIT || size_of_other_annotations > LIMIT {
        return Vec::new();
    }

    let room = LIMIT.saturating_sub(size_with_empty_manifest);
    last_applied::with_manifest(context.sent_metadata, |manifest| {
        if !manifest.is_object() {
            return Vec::new();
        }
        let finding = match shrink(context.write.kind, manifest, room) {
            Some(shrunk) => repaired(total_size, &shrunk),
            None => unrepaired(context, total_size),
        };
        vec![finding]
    })
}

fn size_of_annotations(annotations: Json<'_>) -> usize {
    annotations
        .members()
        .map(|(key, value)| key.len() + value.string().len())
        .sum()
}

/// The fullest outline of `manifest` that has at most `room` bytes.
fn shrink(kind: Kind<'_>, manifest: Json<'_>, room: usize) -> Option<String> {
    outline(kind, manifest, Values::KeepShort, room)
        .or_else(|| outline(kind, manifest, Values::Drop, room))
}

fn repaired<'a>(total_size: usize, shrunk: &str) -> Finding<'a> {
    let edit = Edit::SetNew(annotation_path(), json_string(shrunk));
    let problem = describe_size(total_size);
    Finding::at(&LONG_ANNOTATION, annotation_path(), problem, REMEDY).repaired_by(vec![edit])
}

fn unrepaired<'a>(context: &Context<'a>, total_size: usize) -> Finding<'a> {
    let problem = format!(
        "{}, and cannot be shrunk, because the next apply needs its keys and even those do not fit",
        describe_size(total_size)
    );
    let mut finding = Finding::at(&LONG_ANNOTATION, annotation_path(), problem, REMEDY);
    // A later mutating webhook may remove the annotation, so only warn. An object with data is refused anyway, because
    // the API server's 422 would let a forced sync delete it.
    if context.facts.mutator_may_follow && !data::holds_data(context) {
        finding.doubt = Some(Doubt::LaterMutator);
    }
    finding
}

fn annotation_path() -> Path {
    Path::of("metadata.annotations").key(LAST_APPLIED)
}

fn describe_size(total_size: usize) -> String {
    let kibibytes = total_size.div_ceil(1_024);
    format!("takes the annotations to {kibibytes} KiB, past their limit of 256 KiB")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::test_write::TestWrite;

    const CONFIG_MAP: Kind<'static> = Kind::new("", "ConfigMap");

    /// A client-side apply creates an object that has one more annotation, of `other_bytes`.
    fn create(kind: Kind<'static>, manifest: &Value, other_bytes: usize) -> TestWrite {
        let annotations = json!({LAST_APPLIED: manifest.to_string(), "o": "x".repeat(other_bytes)});
        let object = json!({"metadata": {"annotations": annotations}});
        TestWrite::new(kind, &Value::Null, &object)
    }

    /// The manifest that the annotation holds after the repair.
    fn recorded_after_repair(test_write: &TestWrite) -> Value {
        let repaired = test_write.repaired(&test_write.find(&CHECK));
        let annotations = &repaired["metadata"]["annotations"];
        assert!(size_of_annotations(crate::testing::parse(annotations)) <= LIMIT);
        serde_json::from_str(annotations[LAST_APPLIED].as_str().unwrap()).unwrap()
    }

    fn config_map(keys: usize, value: &str) -> Value {
        let data: Value = (0..keys)
            .map(|number| (format!("key-{number}"), value))
            .collect();
        json!({"metadata": {"labels": {"a": value}}, "data": data})
    }

    #[test]
    fn acts_from_the_first_byte_past_the_limit_unless_the_others_break_it_alone() {
        let manifest = json!({"data": {"a": "\"".repeat(1_000)}});
        let fitting = LIMIT - LAST_APPLIED.len() - manifest.to_string().len() - 1;
        let findings = |other_bytes| create(CONFIG_MAP, &manifest, other_bytes).find(&CHECK);
        assert_eq!(findings(fitting).len(), 0);
        assert_eq!(findings(fitting + 1).len(), 1);
        assert_eq!(findings(LIMIT).len(), 0);
    }

    #[test]
    fn keys_and_merge_keys_stay_and_long_values_go() {
        let long = "x".repeat(LIMIT);
        let manifest = |value: &str| {
            let variable = json!({"name": "n".repeat(100), "value": value});
            json!({"kind": "A", "spec": {"env": [variable], "size": 1}})
        };
        let deployment = create(Kind::DEPLOYMENT, &manifest(&long), 0);
        assert_eq!(recorded_after_repair(&deployment), manifest("-"));
        assert_eq!(
            deployment.find(&CHECK)[0].problem,
            "takes the annotations to 257 KiB, past their limit of 256 KiB"
        );
        assert_eq!(
            recorded_after_repair(&create(Kind::CRD, &manifest(&long), 0)),
            json!({"kind": "A", "spec": {"env": [{}], "size": 1}})
        );
    }

    #[test]
    fn short_values_go_before_any_key_does() {
        let test_write = create(CONFIG_MAP, &config_map(4_000, &"x".repeat(60)), 0);
        assert_eq!(recorded_after_repair(&test_write), config_map(4_000, "-"));
    }

    #[test]
    fn keys_that_do_not_fit_get_no_repair_and_the_cure_is_named() {
        let too_many_keys = create(CONFIG_MAP, &config_map(30_000, ""), 0);
        let no_room = create(CONFIG_MAP, &config_map(1, ""), LIMIT - 9);
        for mut test_write in [too_many_keys, no_room] {
            let finding = test_write.find(&CHECK).remove(0);
            assert!(finding.repair.is_empty() && finding.doubt.is_none());
            assert!(finding.problem.contains("cannot be shrunk"));
            assert!(finding.remedy.starts_with("Use server-side apply"));

            test_write.facts.mutator_may_follow = true;
            assert_eq!(test_write.find(&CHECK)[0].doubt, Some(Doubt::LaterMutator));
        }
    }

    #[test]
    fn no_value_of_a_secret_stays() {
        let secret = json!({
            "metadata": {"name": "s", "annotations": {"copy": "pw"}},
            "data": {"name": "cHc=", "big": "x".repeat(LIMIT)},
            "stringData": {"pin": 1234},
        });
        let expected = json!({
            "metadata": {"name": "s", "annotations": {"copy": ""}},
            "data": {"name": "", "big": ""},
            "stringData": {"pin": ""},
        });
        assert_eq!(
            recorded_after_repair(&create(Kind::SECRET, &secret, 0)),
            expected
        );
    }
}
