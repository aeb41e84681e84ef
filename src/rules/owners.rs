//! Tells which entries of managedFields own a live value. The rules ask this before they drop a
//! field or put one back.

use crate::object::managed::Entry;
use crate::object::{Json, Path, Side};

/// The entries that own the value at `path` in `live`.
///
/// An entry lists an atomic value as `{}`, and so owns all that is inside it. But an entry also shows `{}` for a list
/// or a block in which others have replaced all its members. To tell the two apart: if any entry lists `path` itself,
/// no parent is atomic, so only the entries that list `path` own it.
pub fn of_live_value<'e, 'a>(
    entries: &'e [Entry<'a>],
    live: Json<'_>,
    path: &Path,
) -> Vec<&'e Entry<'a>> {
    let listing_the_path: Vec<&Entry<'a>> = entries
        .iter()
        .filter(|entry| entry.fields_at(live, Side::Live, path).is_present())
        .collect();
    if !listing_the_path.is_empty() {
        return listing_the_path;
    }
    entries
        .iter()
        .filter(|entry| entry.owns(live, Side::Live, path))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object::managed;
    use crate::testing::parse;

    fn owners_of_first_port(entries: &Value) -> Vec<String> {
        let live = parse(json!({"metadata": {"managedFields": entries}, "ports": [{"port": 80}]}));
        let entries = managed::entries(live.get("metadata"));
        let owners = of_live_value(&entries, live, &Path::of("ports").item(0, 0));
        owners
            .iter()
            .map(|entry| entry.manager.to_string())
            .collect()
    }

    #[test]
    fn an_empty_list_is_atomic_unless_another_entry_lists_its_item() {
        let helm = json!({"manager": "helm", "fieldsV1": {"f:ports": {}}});
        let item = json!({r#"k:{"port":80}"#: {".": {}}});
        let person = json!({"manager": "kubectl-edit", "fieldsV1": {"f:ports": item}});
        assert_eq!(owners_of_first_port(&json!([helm])), ["helm"]);
        assert_eq!(
            owners_of_first_port(&json!([helm, person])),
            ["kubectl-edit"]
        );
    }
}
