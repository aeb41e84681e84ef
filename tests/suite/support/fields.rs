//! Lists the fields of a JSON value, for the tests that change each in turn. `src/testing.rs` includes this file too.

use serde_json::Value;

/// Every value inside `value`, each with its JSON pointer and before its own children. `pointer` is that of `value`.
pub fn fields<'a>(value: &'a Value, pointer: &str) -> Vec<(String, &'a Value)> {
    let mut found = Vec::new();
    let mut add = |segment: String, child: &'a Value| {
        let child_pointer = format!("{pointer}/{segment}");
        let descendants = fields(child, &child_pointer);
        found.push((child_pointer, child));
        found.extend(descendants);
    };
    match value {
        Value::Object(members) => {
            for (key, child) in members {
                add(key.replace('~', "~0").replace('/', "~1"), child);
            }
        }
        Value::Array(items) => {
            for (index, child) in items.iter().enumerate() {
                add(index.to_string(), child);
            }
        }
        _ => {}
    }
    found
}
