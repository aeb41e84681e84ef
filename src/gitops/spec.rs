//! Reads a manifest into a type. Before patches and variables a field may hold anything, so one of the wrong shape
//! counts as left out, and a number counts as its text. A field `a_b` is read from the key `aB`.

use std::collections::BTreeMap;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Error, Value};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Hash)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
}

pub fn read_lenient<'a, T: Deserialize<'a> + Default>(value: &'a Value) -> T {
    T::deserialize(Lenient(value)).unwrap_or_default()
}

/// As in Go, an empty text is one that is not set.
pub fn non_empty_or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

/// Each string, number and boolean in a value, as a person would write it.
pub fn scalar_texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(scalar_texts).collect(),
        Value::Object(members) => members.values().flat_map(scalar_texts).collect(),
        Value::Null => Vec::new(),
        _ => vec![read_lenient(value)],
    }
}

struct Lenient<'a>(&'a Value);

impl<'a> IntoDeserializer<'a, Error> for Lenient<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

type Names = &'static [&'static str];

impl<'a> Deserializer<'a> for Lenient<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.0 == true)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Number(_) | Value::Bool(_) => visitor.visit_string(self.0.to_string()),
            other => visitor.visit_str(other.as_str().unwrap_or_default()),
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
        visitor.visit_seq(SeqDeserializer::new(
            self.0.as_array().into_iter().flatten().map(Lenient),
        ))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let members = self.0.as_object().into_iter().flatten();
        visitor.visit_map(MapDeserializer::new(
            members.map(|(key, value)| (&**key, Lenient(value))),
        ))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let key = |field: &str| {
            let capitalized = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
            field
                .split('_')
                .map(str::to_owned)
                .reduce(|key, word| key + &capitalized(&word))
                .unwrap_or_default()
        };
        visitor.visit_map(MapDeserializer::new(
            fields
                .iter()
                .map(|field| (*field, Lenient(&self.0[key(field)]))),
        ))
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_of_the_wrong_shape_spoils_no_other() {
        let written = serde_json::json!({"name": 1.5, "labels": {"a": true}, "annotations": "${A}", "finalizers": null});
        let labels = [("a".to_owned(), "true".to_owned())].into();
        assert_eq!(
            read_lenient::<Metadata>(&written),
            Metadata {
                name: "1.5".into(),
                labels,
                ..Metadata::default()
            }
        );
    }

    #[test]
    fn fields_are_read_in_camel_case() {
        let written = serde_json::json!({"repoURL": "a", "target_revision": "b", "helm": {"ignoreMissingValueFiles": true}});
        let source: crate::gitops::argo::Source = read_lenient(&written);
        assert_eq!(
            (
                &*source.repo_url,
                &*source.target_revision,
                source.helm.ignore_missing_value_files
            ),
            ("a", "", true)
        );
    }
}
