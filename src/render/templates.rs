//! Fills in the templates of `ApplicationSets` and `ResourceSets`. Helm evaluates those in Go's language, as a chart
//! that has one definition for each.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde_json::{Value, json};

use super::failure::Failure;
use super::job::{Chart, Job, Step, Template};
use super::run::Runner;
use crate::gitops;
use crate::repo::{Budget, File};

/// Argo CD's own functions, as far as a name goes.
const HELPERS: &str = r#"{{- define "name" }}{{ regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}{{ end }}"#;
const MAIN: &str = r#"
{{- $input := .Files.Get "input.json" | fromJson }}{{ $results := list }}
{{- range $parameters := $input.parameters }}{{ range $name := $input.names }}
{{- $results = append $results (include $name $parameters) }}
{{- end }}{{ end }}
{{ dict "apiVersion" "v1" "kind" "Results" "metadata" (dict "name" "all") "results" $results | toJson }}"#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// `{{ a.b }}`, which only looks a name up.
    Names,
    /// `{{ .a.b }}`
    Go,
    /// `<< inputs.a.b >>`
    Inputs,
}

type Evaluated = Result<Vec<String>, Failure>;

pub struct Templates<'a> {
    runner: &'a Runner<'a>,
    budget: &'a Budget,
    /// Both sides mostly ask the same.
    evaluated: Mutex<HashMap<Arc<Job>, Arc<OnceLock<Evaluated>>>>,
}

impl<'a> Templates<'a> {
    pub fn new(runner: &'a Runner, budget: &'a Budget) -> Self {
        Self {
            runner,
            budget,
            evaluated: Mutex::default(),
        }
    }

    /// One copy of `template` for each set of parameters, with its strings and keys filled in.
    pub fn fill(
        &self,
        language: Language,
        template: &Value,
        parameters: &[Value],
    ) -> Result<Vec<Value>, Failure> {
        self.budget.spend(
            0,
            template.to_string().len().saturating_mul(parameters.len()),
        )?;
        let (mark, mut texts) = (
            if language == Language::Inputs {
                "<<"
            } else {
                "{{"
            },
            BTreeSet::new(),
        );
        map_texts(template, &mut |text| {
            texts.extend(text.contains(mark).then(|| text.to_owned()));
            Value::Null
        });
        let results = match language {
            _ if texts.is_empty() || parameters.is_empty() => {
                return Ok(vec![template.clone(); parameters.len()]);
            }
            Language::Names => {
                let looked_up = |known| Vec::from_iter(texts.iter().map(|it| look_up(it, &known)));
                parameters
                    .iter()
                    .map(flattened)
                    .flat_map(looked_up)
                    .collect()
            }
            Language::Go | Language::Inputs => self.evaluate(
                texts.iter().map(|text| for_helm(language, text)),
                parameters,
            )?,
        };
        let is_one_action =
            |text: &str| text.starts_with("<<") && text.ends_with(">>") && !text.contains('\n');
        let copy = |results: &[String]| {
            let results: HashMap<_, _> = texts.iter().map(String::as_str).zip(results).collect();
            map_texts(template, &mut |text| match results.get(text) {
                // flux-operator fills in YAML text, so a whole value can become a number or a list.
                Some(result) if language == Language::Inputs && is_one_action(text) => self
                    .documents(result)
                    .ok()
                    .and_then(|all| all.into_iter().next())
                    .unwrap_or_default(),
                result => result.map_or(text, |it| it).into(),
            })
        };
        Ok(results.chunks(texts.len()).map(copy).collect())
    }

    pub fn documents(&self, text: &str) -> Result<Vec<Value>, Failure> {
        let documents = File::new(text)
            .documents(self.budget)
            .map(<[Value]>::to_vec);
        documents.map_err(|problem| {
            Failure::Broken(format!(
                "its template gives text that is no YAML ({problem})"
            ))
        })
    }

    fn evaluate(&self, texts: impl Iterator<Item = String>, parameters: &[Value]) -> Evaluated {
        let (names, definitions): (Vec<_>, String) = texts
            .enumerate()
            .map(|(name, text)| {
                (
                    name.to_string(),
                    format!("{{{{ define \"{name}\" }}}}{text}{{{{ end }}}}"),
                )
            })
            .unzip();
        let files = [
            (
                "Chart.yaml",
                File::json(&json!({"apiVersion": "v2", "name": "set", "version": "1.0.0"})),
            ),
            (
                "input.json",
                File::json(&json!({"names": names, "parameters": parameters})),
            ),
            (
                "templates/all.yaml",
                File::new([HELPERS, &definitions, MAIN].concat()),
            ),
        ];
        let chart = Chart {
            files: files
                .into_iter()
                .map(|(name, file)| (name.into(), file))
                .collect(),
            remotes: Vec::new(),
        };
        let job = Arc::new(Job {
            steps: vec![Step::Helm(Template {
                chart,
                release: "set".into(),
                ..Template::default()
            })],
            ..Job::default()
        });
        let slot = self
            .evaluated
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(job.clone())
            .or_default()
            .clone();
        let run = || match self.runner.run(&job) {
            Ok(output) => {
                let results: Vec<String> = output
                    .objects
                    .first()
                    .map(|it| gitops::read(&it.value["results"]))
                    .unwrap_or_default();
                let is_whole = results.len() == names.len() * parameters.len();
                if is_whole {
                    Ok(results)
                } else {
                    Err(Failure::Broken("its template is not closed".to_owned()))
                }
            }
            // Helm has not quite the functions of the set's controller, and is stricter about what is missing.
            Err(refusal @ Failure::Refused { .. }) => {
                Err(Failure::Unknown(format!("on its template, {refusal}")))
            }
            Err(other) => Err(other),
        };
        slot.get_or_init(run).clone()
    }
}

fn map_texts(value: &Value, map: &mut dyn FnMut(&str) -> Value) -> Value {
    match value {
        Value::String(text) => map(text),
        Value::Array(items) => items.iter().map(|item| map_texts(item, map)).collect(),
        Value::Object(members) => members
            .iter()
            .map(|(key, value)| (gitops::read::<String>(&map(key)), map_texts(value, map)))
            .collect(),
        other => other.clone(),
    }
}

/// The parameters by the names that they have without `goTemplate`.
pub fn flattened(parameters: &Value) -> BTreeMap<String, String> {
    fn add(name: &str, value: &Value, all: &mut BTreeMap<String, String>) {
        match value {
            Value::Object(members) => members
                .iter()
                .for_each(|(key, value)| add(&format!("{name}.{key}"), value, all)),
            Value::Array(items) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, it)| add(&format!("{name}.{index}"), it, all));
            }
            _ => {
                let name = match (
                    name.rsplit_once("path.segments."),
                    name.strip_suffix("path.path"),
                ) {
                    (Some((prefix, index)), _) => format!("{prefix}path[{index}]"),
                    (_, Some(prefix)) => format!("{prefix}path"),
                    _ => name.to_owned(),
                };
                all.insert(name.trim_start_matches('.').to_owned(), gitops::read(value));
            }
        }
    }
    let mut all = BTreeMap::new();
    add("", parameters, &mut all);
    all
}

/// Rewrites what is between the marks with `action`, and the rest with `plain`.
fn rewrite(
    text: &str,
    [open, close]: [&str; 2],
    plain: impl Fn(&str) -> String,
    action: impl Fn(&str) -> String,
) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some((before, (inside, after))) = rest
        .split_once(open)
        .and_then(|(before, it)| Some((before, it.split_once(close)?)))
    {
        result.extend([plain(before), action(inside)]);
        rest = after;
    }
    result + &plain(rest)
}

fn look_up(text: &str, known: &BTreeMap<String, String>) -> String {
    rewrite(text, ["{{", "}}"], str::to_owned, |name| {
        known
            .get(name.trim())
            .cloned()
            .unwrap_or_else(|| ["{{", name, "}}"].concat())
    })
}

/// The same template with Helm's marks, and with what Helm has in place of the controller's own functions.
fn for_helm(language: Language, text: &str) -> String {
    let action = |action: &str| {
        let words = action
            .split_inclusive([' ', '\n', '(', ')', '|'])
            .map(|word| match word.trim_end_matches([' ', '\n', ')', '|']) {
                name @ ("normalize" | "slugify") => word.replacen(name, "include \"name\"", 1),
                name if language == Language::Inputs
                    && name.split('.').next() == Some("inputs") =>
                {
                    word.replacen("inputs", "$", 1)
                }
                _ => word.to_owned(),
            });
        ["{{", &String::from_iter(words), "}}"].concat()
    };
    match language {
        Language::Inputs => rewrite(
            text,
            ["<<", ">>"],
            |plain| plain.replace("{{", r#"{{ "{{" }}"#),
            action,
        ),
        Language::Names | Language::Go => rewrite(text, ["{{", "}}"], str::to_owned, action),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_looked_up_as_argo_cd_spells_them() {
        let known = flattened(
            &json!({"path": {"path": "a/b", "segments": ["a", "b"]}, "cluster": {"size": 3}}),
        );
        assert_eq!(
            look_up(
                "{{path}} {{ path[1] }} {{cluster.size}} {{other}} {{",
                &known
            ),
            "a/b b 3 {{other}} {{"
        );
    }

    #[test]
    fn only_actions_are_rewritten_for_helm() {
        let text = "inputs {{ a }} <<- inputs.a | slugify >> << get inputs $inputs >>";
        assert_eq!(
            for_helm(Language::Inputs, text),
            r#"inputs {{ "{{" }} a }} {{- $.a | include "name" }} {{ get $ $inputs }}"#
        );
    }
}
