//! A manifest that does not fit into the annotation in which a client-side apply records it.
//!
//! The next apply reads that copy only to learn which keys have left the manifest. So values can go, as long as keys
//! stay, and whatever identifies an item of a list.

use crate::model::{
    Class, Finding, Kinds, LAST_APPLIED, Operation, Phase, Rule, Scope, last_applied,
};
use crate::object::patch::Edit;
use crate::object::text::push_escaped;
use crate::object::{Json, Kind, Path};
use crate::rules::{Check, Context, Run};

pub static LONG_ANNOTATION: Rule = Rule {
    id: "long-annotation",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Create, Operation::Update],
        kinds: Kinds::All,
    },
    about: "A client-side apply records a manifest that takes the annotations past their limit of 256 KiB. The guard \
            shrinks that record to its keys.",
};

pub const CHECK: Check = Check {
    rules: &[&LONG_ANNOTATION],
    run: Run::Find(|context| Vec::from_iter(check(context))),
};

/// For all keys and values together, in bytes.
const LIMIT: usize = 256 * 1_024;
const SHORT_VALUE: usize = 64;
const MAX_DEPTH: usize = 24;
/// Labels and annotations are keys at the third level, and go on being pruned for as long as they fit.
const METADATA_DEPTH: usize = 3;
/// The members by which the built-in kinds merge the items of their lists.
const MERGE_KEYS: [&str; 10] = [
    "name",
    "containerPort",
    "port",
    "mountPath",
    "devicePath",
    "ip",
    "key",
    "topologyKey",
    "type",
    "uid",
];

fn check<'a>(context: &Context<'a>) -> Option<Finding<'a>> {
    // Escapes only make the text longer than what it stands for.
    let annotations =
        Some(context.sent_metadata.get("annotations")).filter(|all| all.text().len() > LIMIT)?;
    let size: usize = annotations
        .members()
        .map(|(key, value)| key.len() + value.string().len())
        .sum();
    let own_size = annotations.get(LAST_APPLIED).as_str()?.len();
    if size <= LIMIT || size - own_size - LAST_APPLIED.len() > LIMIT {
        return None;
    }
    let path = Path::of("metadata.annotations").key(LAST_APPLIED);
    let (kind, room) = (context.write.kind, LIMIT.saturating_sub(size - own_size));
    let fitted = last_applied::with_manifest(context.sent_metadata, |it| {
        it.is_object().then(|| fit(kind, it, room))
    })?;
    let (edit, cost) = match fitted {
        None => (
            Edit::Remove(path.clone()),
            ", and with no copy at all, no key that leaves Git is pruned".to_owned(),
        ),
        Some((depth, record)) => {
            let cost = format!(", and a key that leaves Git is pruned only down to level {depth}");
            let edit = Edit::SetNew(path.clone(), serde_json::Value::from(record).to_string());
            (
                edit,
                if depth < MAX_DEPTH {
                    cost
                } else {
                    String::new()
                },
            )
        }
    };
    let problem = format!(
        "takes the annotations to {} KiB, past their limit of 256{cost}",
        size.div_ceil(1_024)
    );
    let remedy =
        "Use server-side apply, which needs no such copy; in Argo CD, set ServerSideApply=true";
    Some(Finding::at(&LONG_ANNOTATION, path, problem, remedy).repaired_by(vec![edit]))
}

/// The deepest outline that fits, with its depth.
fn fit(kind: Kind<'_>, manifest: Json<'_>, room: usize) -> Option<(usize, String)> {
    let mut depths = (1..=MAX_DEPTH)
        .rev()
        .map(|depth| (depth, depth.max(METADATA_DEPTH)))
        .chain([(1, 1)]);
    depths.find_map(|(depth, metadata_depth)| {
        // kubectl merges lists item by item only in the kinds that it was built with.
        let keeps_items = kind.is_built_in() && kind != Kind::CRD && kind != Kind::SECRET;
        let mut outline = Outline {
            text: String::new(),
            room,
            keeps_values: kind != Kind::SECRET,
            keeps_items,
        };
        outline.object(manifest, &|outline, key, value| match key {
            "apiVersion" | "kind" => outline.push(value.text()),
            "metadata" => outline.metadata(value, metadata_depth - 1),
            _ => outline.value(value, depth - 1),
        })?;
        Some((depth, outline.text))
    })
}

/// Each method gives `None` once the room is used up.
struct Outline {
    text: String,
    room: usize,
    keeps_values: bool,
    keeps_items: bool,
}

type WriteMember<'w> = &'w dyn Fn(&mut Outline, &str, Json<'_>) -> Option<()>;

impl Outline {
    fn push(&mut self, text: &str) -> Option<()> {
        (self.text.len() + text.len() <= self.room).then(|| self.text.push_str(text))
    }

    fn object(&mut self, object: Json<'_>, member: WriteMember<'_>) -> Option<()> {
        self.push("{")?;
        for (position, (key, value)) in object.members().enumerate() {
            self.push(if position == 0 { "\"" } else { ",\"" })?;
            push_escaped(&mut self.text, &key);
            self.push("\":")?;
            member(self, &key, value)?;
        }
        self.push("}")
    }

    fn metadata(&mut self, metadata: Json<'_>, levels: usize) -> Option<()> {
        self.object(metadata, &|outline, key, value| match key {
            // The guard reads the two stamps here, and kubectl the rest.
            "resourceVersion" | "uid" | "name" | "namespace" | "finalizers" | "ownerReferences" => {
                outline.push(value.text())
            }
            _ => outline.value(value, levels.saturating_sub(1)),
        })
    }

    /// Keeps the keys of `levels` further levels.
    fn value(&mut self, value: Json<'_>, levels: usize) -> Option<()> {
        match value.text().as_bytes().first() {
            Some(b'{') if levels > 0 => self.object(value, &|outline, _, member| {
                outline.value(member, levels - 1)
            }),
            Some(b'{') => self.push("{}"),
            Some(b'[') if levels > 0 && self.keeps_items => self.list(value, levels),
            Some(b'[') => self.push("[]"),
            Some(b't' | b'f' | b'n') => self.push(value.text()),
            _ if self.keeps_values && value.text().len() <= SHORT_VALUE => self.push(value.text()),
            _ => self.push("\"\""),
        }
    }

    fn list(&mut self, list: Json<'_>, levels: usize) -> Option<()> {
        self.push("[")?;
        for (position, item) in list.items().enumerate() {
            self.push(if position == 0 { "" } else { "," })?;
            if item.is_object() {
                self.object(item, &|outline, key, member| match member.as_str() {
                    Some(_) if MERGE_KEYS.contains(&key) => outline.push(member.text()),
                    _ => outline.value(member, levels - 1),
                })?;
            } else {
                self.value(item, levels - 1)?;
            }
        }
        self.push("]")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::trial::Trial;

    const CONFIG_MAP: Kind<'static> = Kind::new("", "ConfigMap");

    fn create(kind: Kind<'static>, manifest: &Value, other_bytes: usize) -> Trial {
        let annotations = json!({LAST_APPLIED: manifest.to_string(), "o": "x".repeat(other_bytes)});
        Trial::new(
            kind,
            &Value::Null,
            &json!({"metadata": {"annotations": annotations}}),
        )
    }

    /// What is recorded after the repair, and the words for it.
    fn shrunk(trial: &Trial) -> (Value, String) {
        let findings = trial.find(&CHECK);
        let repaired = trial.repaired(&findings);
        let annotations = repaired["metadata"]["annotations"].as_object().unwrap();
        assert!(
            annotations
                .iter()
                .map(|(key, value)| key.len() + value.as_str().unwrap().len())
                .sum::<usize>()
                <= LIMIT
        );
        let record = annotations
            .get(LAST_APPLIED)
            .map(|text| serde_json::from_str(text.as_str().unwrap()).unwrap());
        (record.unwrap_or_default(), findings[0].problem.to_string())
    }

    #[test]
    fn acts_from_the_first_byte_past_the_limit_unless_the_others_break_it_alone() {
        let manifest = json!({"data": {"a": "\"".repeat(1_000)}});
        let fitting = LIMIT - LAST_APPLIED.len() - manifest.to_string().len() - 1;
        let counts = [fitting, fitting + 1, LIMIT]
            .map(|other| create(CONFIG_MAP, &manifest, other).find(&CHECK).len());
        assert_eq!(counts, [0, 1, 0]);
    }

    #[test]
    fn keys_and_merge_keys_stay_and_long_values_go() {
        let (long, name) = ("x".repeat(LIMIT), "n".repeat(100));
        let manifest = |value: &str| json!({"kind": "A", "spec": {"env": [{"name": name, "value": value}], "size": 1}});
        let (record, problem) = shrunk(&create(Kind::DEPLOYMENT, &manifest(&long), 0));
        assert_eq!(
            (record, &*problem),
            (
                manifest(""),
                "takes the annotations to 257 KiB, past their limit of 256"
            )
        );
        assert_eq!(
            shrunk(&create(Kind::CRD, &manifest(&long), 0)).0,
            json!({"kind": "A", "spec": {"env": [], "size": 1}})
        );
    }

    #[test]
    fn too_many_keys_go_level_by_level_and_the_message_says_so() {
        let keys = Value::from_iter((0..30_000).map(|n| (format!("key-{n}"), "")));
        let manifest = json!({"metadata": {"labels": {"a": "b"}}, "data": keys});
        let (record, problem) = shrunk(&create(CONFIG_MAP, &manifest, 0));
        assert_eq!(
            record,
            json!({"metadata": {"labels": {"a": "b"}}, "data": {}})
        );
        assert!(
            problem.ends_with("pruned only down to level 1"),
            "{problem}"
        );

        let (record, problem) = shrunk(&create(CONFIG_MAP, &manifest, LIMIT - 9));
        assert!(
            record.is_null() && problem.ends_with("no key that leaves Git is pruned"),
            "{problem}"
        );
    }

    #[test]
    fn no_value_of_a_secret_stays() {
        let manifest = |[name, big, pin, copy]: [Value; 4]| {
            let metadata = json!({"name": "s", "annotations": {"copy": copy}});
            json!({"metadata": metadata, "data": {"name": name, "big": big}, "stringData": {"pin": pin}})
        };
        let secret = manifest([
            json!("cHc="),
            json!("x".repeat(LIMIT)),
            json!(1234),
            json!("pw"),
        ]);
        assert_eq!(
            shrunk(&create(Kind::SECRET, &secret, 0)).0,
            manifest(["", "", "", ""].map(Value::from))
        );
    }
}
