//! What a scenario's step must be answered, and what must be stored after it.
//!
//! Each check's error completes the player's sentence "wanted ...".

use std::collections::BTreeMap;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::support::Answer;

/// The default expects only that the call succeeds.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Expectation {
    /// A regex or a list of them. If this is null, the call must succeed.
    error: Value,
    error_not: Option<String>,
    code: Option<u16>,
    warning: Option<String>,
    quiet: bool,
    stored: BTreeMap<String, Value>,
    unchanged: Vec<String>,
    absent: Vec<String>,
}

impl Expectation {
    pub fn wants_error_or_warning(&self) -> bool {
        !self.error.is_null() || self.warning.is_some()
    }

    pub fn wants_conflict(&self) -> bool {
        self.code == Some(409)
    }

    pub fn check_answer(&self, answer: &Answer) -> Result<(), String> {
        let message = answer.message();
        let warnings = answer.guard_warnings();
        let wants_success = self.error.is_null();
        if answer.is_ok() != wants_success {
            return Err(format!("the error {}", self.error));
        }
        for pattern in self.error_patterns() {
            if !is_match(pattern, message) {
                return Err(format!("an error like {pattern}"));
            }
        }
        if let Some(pattern) = &self.error_not
            && is_match(pattern, message)
        {
            return Err(format!("no error like {pattern}"));
        }
        if let Some(code) = self.code
            && answer.code != code
        {
            return Err(format!("code {code}"));
        }
        if let Some(pattern) = &self.warning
            && !is_match(pattern, &warnings)
        {
            return Err(format!("a warning like {pattern}"));
        }
        let guard_has_spoken = !warnings.is_empty() || message.contains("gitops-guard");
        if self.quiet && guard_has_spoken {
            return Err("no word from the guard".to_owned());
        }
        Ok(())
    }

    fn error_patterns(&self) -> Vec<&str> {
        match &self.error {
            Value::String(pattern) => vec![pattern],
            Value::Array(patterns) => patterns.iter().filter_map(Value::as_str).collect(),
            _ => Vec::new(),
        }
    }

    /// `before` and `after` are the live object on either side of the call.
    pub fn check_stored(&self, before: &Value, after: &Value) -> Result<(), String> {
        for (pointer, wanted) in &self.stored {
            check_field(after, pointer, Some(wanted))?;
        }
        for pointer in &self.unchanged {
            // A field that was missing counts as null, so that a misspelt pointer fails.
            let earlier = before.pointer(pointer).unwrap_or(&Value::Null);
            check_field(after, pointer, Some(earlier))?;
        }
        for pointer in &self.absent {
            check_field(after, pointer, None)?;
        }
        Ok(())
    }
}

fn check_field(object: &Value, pointer: &str, wanted: Option<&Value>) -> Result<(), String> {
    let found = object.pointer(pointer);
    if found == wanted {
        Ok(())
    } else {
        Err(format!("{wanted:?} at {pointer}, not {found:?}"))
    }
}

/// A dot in `pattern` matches a line break too, since a message can have several lines.
fn is_match(pattern: &str, text: &str) -> bool {
    let regex = Regex::new(&format!("(?s){pattern}")).unwrap();
    regex.is_match(text)
}
