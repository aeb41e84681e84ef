//! What a step must be answered, and what must be stored after it.

use std::collections::BTreeMap;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::support::Answer;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Expectation {
    error: Value,
    error_not: Option<String>,
    code: Option<u16>,
    warning: Option<String>,
    quiet: bool,
    stored: BTreeMap<String, Value>,
    unchanged: Vec<String>,
    absent: Vec<String>,
}

fn require(holds: bool, wanted: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(wanted()) }
}

impl Expectation {
    pub fn is_remark(&self) -> bool {
        !self.error.is_null() || self.warning.is_some()
    }

    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    pub fn check_answer(&self, answer: &Answer) -> Result<(), String> {
        let matches = |pattern: &str, text: &str| {
            Regex::new(&format!("(?s){pattern}"))
                .unwrap()
                .is_match(text)
        };
        require(answer.is_ok() == self.error.is_null(), || {
            format!("the error {}", self.error)
        })?;
        let patterns = self
            .error
            .as_array()
            .map_or(std::slice::from_ref(&self.error), Vec::as_slice);
        for pattern in patterns.iter().filter_map(Value::as_str) {
            require(matches(pattern, answer.message()), || {
                format!("an error like {pattern}")
            })?;
        }
        if let Some(pattern) = &self.error_not {
            require(!matches(pattern, answer.message()), || {
                format!("no error like {pattern}")
            })?;
        }
        if let Some(code) = self.code {
            require(answer.code == code, || format!("code {code}"))?;
        }
        if let Some(pattern) = &self.warning {
            require(matches(pattern, &answer.guard_warnings()), || {
                format!("a warning like {pattern}")
            })?;
        }
        let is_quiet =
            answer.guard_warnings().is_empty() && !answer.message().contains("gitops-guard");
        require(is_quiet || !self.quiet, || {
            "no word from the guard".to_owned()
        })
    }

    pub fn check_stored(&self, before: &Value, after: &Value) -> Result<(), String> {
        let stored = self
            .stored
            .iter()
            .map(|(pointer, value)| (pointer, Some(value)));
        let unchanged = self.unchanged.iter().map(|pointer| {
            (
                pointer,
                Some(before.pointer(pointer).unwrap_or(&Value::Null)),
            )
        });
        stored
            .chain(unchanged)
            .chain(self.absent.iter().map(|pointer| (pointer, None)))
            .try_for_each(|(pointer, wanted)| {
                require(after.pointer(pointer) == wanted, || {
                    format!("{wanted:?} at {pointer}, not {:?}", after.pointer(pointer))
                })
            })
    }
}
