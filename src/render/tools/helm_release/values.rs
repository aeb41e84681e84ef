//! Turns the `valuesFrom` and `values` of a `HelmRelease` into values files and flags, so that Helm merges them as
//! helm-controller would.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::gitops::flux::{self, Reference};
use crate::gitops::{non_empty_or, scalar_texts};
use crate::render::missing::MissingInput;
use crate::render::plan::{ConfigValue, Planner};
use crate::render::run::{HelmTemplate, SetFlag, ValuesFile};
use crate::repo::File;

/// The longest `targetPath` to expand here. A longer one is passed to Helm as a flag, so that the values built here are
/// not nested without limit.
const MAX_TARGET_PATH_LENGTH: usize = 200;

/// Adds the `valuesFrom` entries and then the inline `values` to `template`. `namespace` is that of the `HelmRelease`
/// itself.
pub fn add_all(
    planner: &mut Planner,
    template: &mut HelmTemplate,
    spec: &flux::HelmRelease,
    namespace: &str,
) {
    let mut values = ReleaseValues {
        planner,
        template,
        inline: spec.values.clone(),
    };
    for entry in &spec.values_from {
        values.add_entry(entry, namespace);
    }
    let inline = values.inline;
    if inline.is_object() {
        template
            .values_files
            .push(ValuesFile::Given(File::json(&inline)));
    }
}

struct ReleaseValues<'a, 'p> {
    planner: &'a mut Planner<'p>,
    template: &'a mut HelmTemplate,
    /// `spec.values`, which come last.
    inline: Value,
}

impl ReleaseValues<'_, '_> {
    /// Adds one entry of `valuesFrom`.
    fn add_entry(&mut self, entry: &flux::ValuesReference, namespace: &str) {
        let reference = Reference {
            kind: entry.kind.clone(),
            namespace: namespace.to_owned(),
            name: entry.name.clone(),
        };
        let Some(mut values) = self.planner.config_values(&reference) else {
            self.add_unknown(entry, &reference, 0);
            return;
        };
        match values.remove(values_key(entry)) {
            Some(ConfigValue::Clear { text, secrets }) => {
                self.note_secrets(&text, secrets);
                self.add_text(entry, text);
            }
            Some(ConfigValue::Encrypted { digest }) => self.add_unknown(entry, &reference, digest),
            None if entry.optional => {}
            None => self.add_unknown(entry, &reference, 0),
        }
    }

    /// If a Secret's value went into `text`, marks every scalar in the text as secret too.
    fn note_secrets(&mut self, text: &str, secrets: BTreeSet<String>) {
        if secrets.is_empty() {
            return;
        }
        let file = File::new(text);
        let documents = file.documents(self.planner.budget()).unwrap_or_default();
        let job_secrets = &mut self.planner.post_processing.secrets;
        job_secrets.extend(documents.iter().flat_map(scalar_texts));
        job_secrets.extend(secrets);
    }

    fn add_text(&mut self, entry: &flux::ValuesReference, text: String) {
        if entry.target_path.is_empty() {
            self.template
                .values_files
                .push(ValuesFile::Given(File::new(text)));
        } else if let Some(value) = plain_value(entry, &text) {
            // A values file keeps this entry's precedence among the others, whereas a `--set` flag would override them
            // all.
            self.set_at_path(&entry.target_path, value);
        } else {
            self.template.set_flags.push(set_flag(entry, text));
        }
    }

    fn set_at_path(&mut self, path: &str, value: Value) {
        let mut nested = value;
        for key in path.rsplit('.') {
            nested = json!({key: nested});
        }
        self.template
            .values_files
            .push(ValuesFile::Given(File::json(&nested)));

        // If `spec.values` has a map under the path's first key, helm-controller writes into that very map. The value
        // then overrides `spec.values` too.
        if let Some((first_key, _)) = path.split_once('.')
            && self.inline[first_key].is_object()
        {
            json_patch::merge(&mut self.inline, &nested);
        }
    }

    /// Records an entry whose text is encrypted or is not in Git. `digest` is that of the ciphertext, or else 0.
    fn add_unknown(&mut self, entry: &flux::ValuesReference, reference: &Reference, digest: u64) {
        if entry.target_path.is_empty() {
            self.planner.note_missing(MissingInput::Values {
                source: reference.to_string(),
                digest,
            });
            return;
        }
        // A single value is replaced by a variable, which counts as not known wherever the chart puts it.
        let variable = format!("{}_{}", reference.name, values_key(entry));
        let variable = variable.replace(|character: char| !character.is_alphanumeric(), "_");
        let flag = SetFlag::String {
            name: entry.target_path.clone(),
            value: format!("${{{variable}}}"),
        };
        self.template.set_flags.push(flag);
        self.planner.note_missing(MissingInput::Variable(variable));
    }
}

fn values_key(entry: &flux::ValuesReference) -> &str {
    non_empty_or(&entry.values_key, "values.yaml")
}

/// Returns the value that `--set` would parse from the text, or `None` if the path or the text uses the syntax of
/// `--set`, which only Helm parses.
fn plain_value(entry: &flux::ValuesReference, text: &str) -> Option<Value> {
    let path = &entry.target_path;
    if path.len() > MAX_TARGET_PATH_LENGTH || path.contains(['[', '\\', ',', '=']) {
        return None;
    }
    if entry.literal {
        return Some(text.into());
    }
    if text.contains(['{', '\\', ',']) {
        return None;
    }
    if let Some(unquoted) = without_quotes(text) {
        return Some(unquoted.into());
    }
    // `--set` recognizes whole numbers, booleans and null. All else is a string.
    match serde_json::from_str::<Value>(text) {
        Ok(value) if !value.is_f64() && !value.is_array() && text == text.trim() => Some(value),
        _ => Some(text.into()),
    }
}

fn set_flag(entry: &flux::ValuesReference, text: String) -> SetFlag {
    let name = entry.target_path.clone();
    if entry.literal {
        return SetFlag::File {
            name,
            contents: ValuesFile::Given(File::new(text)),
        };
    }
    match without_quotes(&text) {
        Some(unquoted) => SetFlag::String {
            name,
            value: unquoted.to_owned(),
        },
        None => SetFlag::Typed { name, value: text },
    }
}

/// Returns the text inside the quotes, if it is quoted. helm-controller treats quoted text as a string, whatever it
/// looks like.
fn without_quotes(text: &str) -> Option<&str> {
    ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}
