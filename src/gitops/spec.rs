//! Reads a manifest into one of the types in the `flux`, `argo` and `kustomize` modules, and never fails.
//!
//! Before patches and variables are applied, a field may hold anything, such as `${ENABLED}` in place of a boolean. So
//! a field of the wrong shape gets its type's default, and a number or boolean in a string field is read as text. An
//! `Option` is `None` only if its field is missing or null: a wrong-shaped `Option<bool>` is `Some(false)`. A struct's
//! field `a_b` is read from the key `aB`, so the types need no serde attributes.

use std::collections::BTreeMap;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Error, Value};

/// An object's `metadata`, or the `commonMetadata` that Flux adds to each object.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Hash)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
}

/// Reads `value` as a `T`. Each field that is missing or has the wrong shape gets a default, as described above.
pub fn read_lenient<'a, T: Deserialize<'a> + Default>(value: &'a Value) -> T {
    T::deserialize(Lenient(value)).unwrap_or_default()
}

/// `text`, or `default` if it is empty. The tools are written in Go, where an empty string is one that is not set.
pub fn non_empty_or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

/// Each string, number and boolean at any depth of a value, as a person would write it.
pub fn scalar_texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(scalar_texts).collect(),
        Value::Object(members) => members.values().flat_map(scalar_texts).collect(),
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Number(_) | Value::Bool(_) => vec![value.to_string()],
    }
}

/// A deserializer that gives each type the shape that it asks for, and an empty one if the value has another.
struct Lenient<'a>(&'a Value);

impl<'a> IntoDeserializer<'a, Error> for Lenient<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Lenient<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.0.as_bool().unwrap_or_default())
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::String(text) => visitor.visit_str(text),
            Value::Number(_) | Value::Bool(_) => visitor.visit_string(self.0.to_string()),
            _ => visitor.visit_str(""),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = self.0.as_array().into_iter().flatten();
        visitor.visit_seq(SeqDeserializer::new(items.map(Lenient)))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let members = self.0.as_object().into_iter().flatten();
        let entries = members.map(|(key, value)| (key.as_str(), Lenient(value)));
        visitor.visit_map(MapDeserializer::new(entries))
    }

    /// Supplies every field of the struct, so that serde reports none as missing. A field that the value lacks is null.
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let entries = fields
            .iter()
            .map(|field| (*field, Lenient(&self.0[camel_case(field)])));
        visitor.visit_map(MapDeserializer::new(entries))
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct enum identifier ignored_any
    }
}

fn camel_case(field_name: &str) -> String {
    let mut words = field_name.split('_');
    let mut key = words.next().unwrap_or_default().to_owned();
    for word in words {
        let (initial, rest) = word.split_at(1);
        key.push_str(&initial.to_ascii_uppercase());
        key.push_str(rest);
    }
    key
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::gitops::argo;

    #[test]
    fn a_field_of_the_wrong_shape_spoils_no_other() {
        let written =
            json!({"name": 1.5, "labels": {"a": true}, "annotations": "${A}", "finalizers": null});
        let expected = Metadata {
            name: "1.5".into(),
            labels: BTreeMap::from([("a".to_owned(), "true".to_owned())]),
            ..Metadata::default()
        };
        assert_eq!(read_lenient::<Metadata>(&written), expected);
    }

    #[test]
    fn fields_are_read_in_camel_case() {
        let written = json!({"repoURL": "a", "target_revision": "b", "helm": {"ignoreMissingValueFiles": true}});
        let source: argo::Source = read_lenient(&written);
        assert_eq!(source.repo_url, "a");
        assert_eq!(source.target_revision, "");
        assert!(source.helm.ignore_missing_value_files);
    }
}
