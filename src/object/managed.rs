//! Reads `metadata.managedFields`, the API server's record of who set what.

use std::borrow::Cow;

use super::{Document, Json, Path, Side, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Apply,
    Update,
}

#[derive(Debug)]
pub struct Entry<'a> {
    index: usize,
    pub manager: Cow<'a, str>,
    pub whole: Json<'a>,
}

pub fn entries(metadata: Json<'_>) -> Vec<Entry<'_>> {
    let entry = |(index, whole)| Entry {
        index,
        manager: Json::get(whole, "manager").string(),
        whole,
    };
    metadata
        .get("managedFields")
        .items()
        .enumerate()
        .map(entry)
        .collect()
}

/// One step down a set of fields.
struct Level<'a> {
    key: Cow<'a, str>,
    parent: Json<'a>,
}

impl<'a> Entry<'a> {
    pub fn operation(&self) -> Operation {
        if self.whole.get("operation").is("Apply") {
            Operation::Apply
        } else {
            Operation::Update
        }
    }

    /// RFC 3339 in UTC, to the second, so later times sort later.
    pub fn time(&self) -> Cow<'a, str> {
        self.whole.get("time").string()
    }

    /// What the entry of one manager has in common before and after a write.
    pub fn writer(&self) -> [&'a str; 4] {
        self.whole
            .pick(["manager", "operation", "subresource", "apiVersion"])
            .map(Json::text)
    }

    pub fn path(&self) -> Path {
        Path::of("metadata.managedFields").item(self.index, self.index)
    }

    pub fn fields(&self) -> Json<'a> {
        self.whole.get("fieldsV1")
    }

    /// Whether the entry covers the value at `path` in `object`, something inside it, or an atomic value around it.
    pub fn owns(&self, object: Json<'_>, side: Side, path: &Path) -> bool {
        let (levels, reached) = self.follow(object, side, path);
        // An atomic value and a struct that was sent empty look alike. These are the structs that clients send empty.
        let sent_empty = |key: &str| {
            matches!(
                key,
                "f:spec"
                    | "f:metadata"
                    | "f:resources"
                    | "f:securityContext"
                    | "f:labels"
                    | "f:annotations"
            )
        };
        let atomic = |level: &Level<'_>| {
            level.key.starts_with("f:") && !sent_empty(&level.key) && reached.is_blank()
        };
        levels.len() == path.0.len() || levels.last().is_some_and(atomic)
    }

    /// What the entry lists inside the value at `path`.
    pub fn fields_at(&self, object: Json<'_>, side: Side, path: &Path) -> Json<'a> {
        let (levels, reached) = self.follow(object, side, path);
        if levels.len() == path.0.len() {
            reached
        } else {
            Json::ABSENT
        }
    }

    /// What to remove from the object so that this entry no longer lists `path`. Removing less could leave an empty
    /// parent behind, which would claim that parent.
    pub fn release_path(&self, object: Json<'_>, side: Side, path: &Path) -> Option<Path> {
        let (levels, _) = self.follow(object, side, path);
        if levels.len() < path.0.len() {
            return None;
        }
        let last = levels
            .iter()
            .rposition(|level| level.parent.members().nth(1).is_some())
            .unwrap_or(0);
        let fields = self.path().key("fieldsV1");
        Some(
            levels
                .get(..=last)?
                .iter()
                .fold(fields, |path, level| path.key(&level.key)),
        )
    }

    fn follow(&self, mut value: Json<'_>, side: Side, path: &Path) -> (Vec<Level<'a>>, Json<'a>) {
        let (mut levels, mut fields) = (Vec::new(), self.fields());
        for step in &path.0 {
            value = step.follow(value, side);
            let found = fields.members().find(|(key, _)| match step {
                Step::Key(name) => key.strip_prefix("f:") == Some(name.as_str()),
                Step::Item { .. } => names_item(key, value),
            });
            let Some((key, child)) = found else { break };
            levels.push(Level {
                key,
                parent: fields,
            });
            fields = child;
        }
        (levels, fields)
    }
}

/// List items are named by their keys, as in `k:{"name":"a"}`, or by their value, as in `v:"a"`.
fn names_item(field: &str, item: Json<'_>) -> bool {
    let same =
        |a: Json<'_>, b: Json<'_>| a.text() == b.text() || a.as_str().is_some_and(|a| b.is(&a));
    match field
        .split_at_checked(2)
        .map(|(prefix, json)| (prefix, Document::parse(json)))
    {
        Some(("k:", Ok(keys))) => keys
            .root()
            .members()
            .all(|(key, value)| same(value, item.get(&key))),
        Some(("v:", Ok(value))) => same(value.root(), item),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    fn pod() -> Json<'static> {
        let container = json!({r#"k:{"name":"a"}"#: {".": {}, "f:args": {}, "f:resources": {}}});
        let fields =
            json!({"f:metadata": {"f:labels": {"f:x": {}}}, "f:spec": {"f:containers": container}});
        let spec = json!({"containers": [{"name": "injected"}, {"name": "a", "args": ["x"]}]});
        parse(json!({"metadata": {"managedFields": [{"fieldsV1": fields}]}, "spec": spec}))
    }

    #[test]
    fn finds_items_by_key_and_sees_through_empty_structs() {
        let owns = |path: Path| entries(pod().get("metadata"))[0].owns(pod(), Side::Live, &path);
        let container = |index| Path::of("spec.containers").item(index, 9);
        assert!(owns(container(1)));
        assert!(owns(container(1).key("args").item(0, 0)));
        assert!(!owns(container(0)));
        assert!(!owns(container(1).key("resources").key("limits")));
    }

    #[test]
    fn a_release_takes_the_parents_that_it_would_leave_empty() {
        let released = entries(pod().get("metadata"))[0].release_path(
            pod(),
            Side::Live,
            &Path::of("metadata.labels.x"),
        );
        assert_eq!(
            released.unwrap().to_string(),
            r#"metadata.managedFields[0].fieldsV1["f:metadata"]"#
        );
    }
}
