//! Fills in the templates of `ApplicationSet`s and `ResourceSet`s. Those in Go's template language are evaluated by
//! Helm, as a chart that defines one named template for each string.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::gitops::read_lenient;
use crate::render::failure::Failure;
use crate::render::memo::Memo;
use crate::render::run::{Chart, Files, HelmTemplate, Job, Runner};
use crate::repo::File;

/// Takes the place of a parameter whose value is not known.
pub const UNKNOWN_PARAMETER: &str = "${PARAMETER}";

/// Takes the place of the controllers' `normalize` and `slugify`, which Helm lacks. It is close enough for a name.
const NAME_HELPER: &str = r#"{{- define "name" }}{{ regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}{{ end }}"#;
/// Evaluates each named template for each set of parameters, and prints all results as one object.
const MAIN_TEMPLATE: &str = r#"
{{- $input := .Files.Get "input.json" | fromJson }}{{ $results := list }}
{{- range $parameters := $input.parameters }}{{ range $name := $input.names }}
{{- $results = append $results (include $name $parameters) }}
{{- end }}{{ end }}
{{ dict "apiVersion" "v1" "kind" "Results" "metadata" (dict "name" "all") "results" $results | toJson }}"#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TemplateSyntax {
    /// `{{ a.b }}`, which only looks a name up. An `ApplicationSet` uses this by default.
    ArgoNames,
    /// `{{ .a.b }}`, in an `ApplicationSet` with `goTemplate`.
    ArgoGo,
    /// Either of those, where a generator asks a service and so some parameters are not known.
    ArgoEstimated,
    /// `<< inputs.a.b >>`, in a `ResourceSet`. This is Go's language with other delimiters.
    FluxInputs,
}

impl TemplateSyntax {
    fn opening(self) -> &'static str {
        match self {
            Self::ArgoNames | Self::ArgoGo | Self::ArgoEstimated => "{{",
            Self::FluxInputs => "<<",
        }
    }

    fn closing(self) -> &'static str {
        match self {
            Self::ArgoNames | Self::ArgoGo | Self::ArgoEstimated => "}}",
            Self::FluxInputs => ">>",
        }
    }
}

pub struct TemplateEngine<'a> {
    pub runner: &'a Runner<'a>,
    /// Cached results, since the two sides of a change mostly have the same templates and parameters.
    evaluated: Memo<Arc<Job>, Result<Vec<String>, Failure>>,
}

impl<'a> TemplateEngine<'a> {
    pub fn new(runner: &'a Runner) -> Self {
        Self {
            runner,
            evaluated: Memo::new(),
        }
    }

    /// One copy of `template` for each set of parameters, with its strings and keys filled in.
    pub fn fill(
        &self,
        syntax: TemplateSyntax,
        template: &Value,
        parameter_sets: &[Value],
    ) -> Result<Vec<Value>, Failure> {
        let expected_bytes = template
            .to_string()
            .len()
            .saturating_mul(parameter_sets.len());
        self.runner.budget.spend_on_rendering(expected_bytes)?;
        let texts = texts_with_actions(template, syntax);
        if texts.is_empty() || parameter_sets.is_empty() {
            return Ok(vec![template.clone(); parameter_sets.len()]);
        }

        // This has the results of all texts for the first set of parameters, then those for the second, and so on.
        let results = match syntax {
            TemplateSyntax::ArgoNames => fill_all(&texts, parameter_sets, look_up_names),
            TemplateSyntax::ArgoEstimated => fill_all(&texts, parameter_sets, estimate_argo),
            TemplateSyntax::ArgoGo if !self.runs_helm() => {
                fill_all(&texts, parameter_sets, estimate_argo)
            }
            TemplateSyntax::FluxInputs if !self.runs_helm() => {
                fill_all(&texts, parameter_sets, estimate_flux)
            }
            TemplateSyntax::ArgoGo | TemplateSyntax::FluxInputs => {
                self.evaluate(syntax, &texts, parameter_sets)?
            }
        };
        let mut copies = Vec::new();
        for results_of_set in results.chunks(texts.len()) {
            let result_by_text: HashMap<&str, &String> = texts
                .iter()
                .map(String::as_str)
                .zip(results_of_set)
                .collect();
            let copy = map_texts(template, &mut |text| match result_by_text.get(text) {
                Some(result) => self.result_as_value(syntax, text, result),
                None => text.into(),
            });
            copies.push(copy);
        }
        Ok(copies)
    }

    /// Whether Go's templates are evaluated. Without `--render` their results are only estimated.
    pub fn runs_helm(&self) -> bool {
        self.runner.settings.render
    }

    /// Parses the YAML that a template produced.
    pub fn parse_documents(&self, text: &str) -> Result<Vec<Value>, Failure> {
        match File::new(text).documents(self.runner.budget) {
            Ok(documents) => Ok(documents.to_vec()),
            Err(problem) => Err(Failure::Broken(format!(
                "its template gives text that is no YAML ({problem})"
            ))),
        }
    }

    /// Converts a filled-in text to a value. flux-operator fills in the YAML text, so a value that is nothing but an
    /// action can become a number or a list.
    fn result_as_value(&self, syntax: TemplateSyntax, text: &str, result: &str) -> Value {
        let is_whole_value = text.starts_with("<<") && text.ends_with(">>") && !text.contains('\n');
        if syntax == TemplateSyntax::FluxInputs && is_whole_value {
            let documents = self.parse_documents(result).unwrap_or_default();
            return documents.into_iter().next().unwrap_or_default();
        }
        result.into()
    }

    fn evaluate(
        &self,
        syntax: TemplateSyntax,
        texts: &BTreeSet<String>,
        parameter_sets: &[Value],
    ) -> Result<Vec<String>, Failure> {
        let job = Arc::new(helm_job(syntax, texts, parameter_sets));
        let expected_count = texts.len() * parameter_sets.len();
        self.evaluated
            .get_or_compute(job.clone(), || self.run(&job, expected_count))
    }

    fn run(&self, job: &Job, expected_count: usize) -> Result<Vec<String>, Failure> {
        let output = job.run(self.runner).map_err(|failure| match failure {
            // The real controller may accept a template that Helm refuses. Helm's functions differ slightly, and is
            // stricter about a missing value.
            Failure::Refused { .. } => Failure::Unknown(format!("on its template, {failure}")),
            other => other,
        })?;
        let results: Vec<String> = match output.objects.first() {
            Some(object) => read_lenient(&object.value["results"]),
            None => Vec::new(),
        };
        if results.len() != expected_count {
            return Err(Failure::Broken("its template is not closed".to_owned()));
        }
        Ok(results)
    }
}

fn helm_job(syntax: TemplateSyntax, texts: &BTreeSet<String>, parameter_sets: &[Value]) -> Job {
    let mut names = Vec::new();
    let mut template = NAME_HELPER.to_owned();
    for (index, text) in texts.iter().enumerate() {
        let name = index.to_string();
        let body = translate_for_helm(syntax, text);
        template.extend([r#"{{ define ""#, &name, r#"" }}"#, &body, "{{ end }}"]);
        names.push(name);
    }
    template.push_str(MAIN_TEMPLATE);

    let chart_file = json!({"apiVersion": "v2", "name": "set", "version": "1.0.0"});
    let input = json!({"names": names, "parameters": parameter_sets});
    let files = Files::from([
        ("Chart.yaml".into(), File::json(&chart_file)),
        ("input.json".into(), File::json(&input)),
        ("templates/all.yaml".into(), File::new(template)),
    ]);
    let step = HelmTemplate {
        chart: Chart {
            files,
            ..Chart::default()
        },
        release: "set".to_owned(),
        ..HelmTemplate::default()
    };
    Job {
        steps: vec![Box::new(step)],
        ..Job::default()
    }
}

/// The strings and keys of `template` that have something to fill in.
fn texts_with_actions(template: &Value, syntax: TemplateSyntax) -> BTreeSet<String> {
    let mut texts = BTreeSet::new();
    map_texts(template, &mut |text| {
        if text.contains(syntax.opening()) {
            texts.insert(text.to_owned());
        }
        Value::Null
    });
    texts
}

/// A copy of `value` in which each string and each key is replaced by what `replace` gives for it.
fn map_texts(value: &Value, replace: &mut dyn FnMut(&str) -> Value) -> Value {
    match value {
        Value::String(text) => replace(text),
        Value::Array(items) => items.iter().map(|item| map_texts(item, replace)).collect(),
        Value::Object(members) => {
            let mut copy = Map::new();
            for (key, member) in members {
                let key: String = read_lenient(&replace(key));
                copy.insert(key, map_texts(member, replace));
            }
            Value::Object(copy)
        }
        other => other.clone(),
    }
}

/// The parameters by the dotted names that they have without `goTemplate`, such as `cluster.name`.
pub fn flatten_parameters(parameters: &Value) -> BTreeMap<String, String> {
    let mut flat = BTreeMap::new();
    flatten_into(&mut flat, "", parameters);
    flat
}

fn flatten_into(flat: &mut BTreeMap<String, String>, name: &str, value: &Value) {
    match value {
        Value::Object(members) => {
            for (key, member) in members {
                flatten_into(flat, &format!("{name}.{key}"), member);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                flatten_into(flat, &format!("{name}.{index}"), item);
            }
        }
        scalar => {
            let name = name_without_go_template(name.trim_start_matches('.'));
            flat.insert(name, read_lenient(scalar));
        }
    }
}

/// Returns a parameter's name without `goTemplate`. Two parameters of the Git generator are spelled differently:
/// `path.segments.0` is `path[0]`, and `path.path` is `path`.
fn name_without_go_template(name: &str) -> String {
    if let Some((prefix, index)) = name.rsplit_once("path.segments.") {
        return format!("{prefix}path[{index}]");
    }
    if let Some(prefix) = name.strip_suffix("path.path") {
        return format!("{prefix}path");
    }
    name.to_owned()
}

/// A piece of a template's text.
enum Piece<'a> {
    Plain(&'a str),
    /// What is between the delimiters.
    Action(&'a str),
}

/// Splits a template into plain text and actions. An opening delimiter that is never closed counts as plain text.
fn split_into_pieces(text: &str, syntax: TemplateSyntax) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some((plain, after_opening)) = rest.split_once(syntax.opening())
        && let Some((action, after_closing)) = after_opening.split_once(syntax.closing())
    {
        pieces.push(Piece::Plain(plain));
        pieces.push(Piece::Action(action));
        rest = after_closing;
    }
    pieces.push(Piece::Plain(rest));
    pieces
}

fn fill_all(
    texts: &BTreeSet<String>,
    parameter_sets: &[Value],
    fill: fn(&str, &BTreeMap<String, String>) -> String,
) -> Vec<String> {
    let mut results = Vec::new();
    for parameters in parameter_sets {
        let parameters = flatten_parameters(parameters);
        for text in texts {
            results.push(fill(text, &parameters));
        }
    }
    results
}

/// Replaces each `{{ name }}` with its parameter. A name that is not among the parameters stays as it is written.
fn look_up_names(text: &str, parameters: &BTreeMap<String, String>) -> String {
    let mut filled = String::new();
    for piece in split_into_pieces(text, TemplateSyntax::ArgoNames) {
        match piece {
            Piece::Plain(plain) => filled.push_str(plain),
            Piece::Action(name) => match parameters.get(name.trim()) {
                Some(value) => filled.push_str(value),
                None => filled.extend(["{{", name, "}}"]),
            },
        }
    }
    filled
}

fn estimate_argo(text: &str, parameters: &BTreeMap<String, String>) -> String {
    estimate(text, TemplateSyntax::ArgoGo, parameters)
}

fn estimate_flux(text: &str, parameters: &BTreeMap<String, String>) -> String {
    estimate(text, TemplateSyntax::FluxInputs, parameters)
}

/// Fills in a template without Go. An action gives the parameters that it names, whatever functions it applies to them.
/// One that names no known parameter gives a variable, which stands for a value that is not known. Both branches of a
/// condition are kept.
fn estimate(text: &str, syntax: TemplateSyntax, parameters: &BTreeMap<String, String>) -> String {
    const CONTROL_WORDS: [&str; 6] = ["if", "else", "end", "range", "with", "/*"];
    let mut filled = String::new();
    for piece in split_into_pieces(text, syntax) {
        let action = match piece {
            Piece::Plain(plain) => {
                filled.push_str(plain);
                continue;
            }
            Piece::Action(action) => action.trim_matches(['-', ' ', '\n']),
        };
        let words: Vec<&str> = action
            .split([' ', '\n', '(', ')', '|'])
            .filter(|word| !word.is_empty())
            .collect();
        if words
            .first()
            .is_some_and(|word| CONTROL_WORDS.contains(word))
        {
            continue;
        }
        let names = match words[..] {
            ["index", list, position, ..] => vec![format!("{list}.{}", position.trim_matches('"'))],
            _ => words.iter().map(|word| (*word).to_owned()).collect(),
        };
        let values: Vec<&str> = names
            .iter()
            .filter_map(|name| {
                let name = name
                    .trim_start_matches("inputs.")
                    .trim_start_matches(['$', '.']);
                parameters
                    .get(&name_without_go_template(name))
                    .map(String::as_str)
            })
            .collect();
        if values.is_empty() {
            filled.push_str(UNKNOWN_PARAMETER);
        } else {
            filled.push_str(&values.join("-"));
        }
    }
    filled
}

/// The same template with Helm's delimiters, and with what Helm has in place of the controller's own functions.
fn translate_for_helm(syntax: TemplateSyntax, text: &str) -> String {
    let mut translated = String::new();
    for piece in split_into_pieces(text, syntax) {
        match piece {
            // `{{` is plain text to flux-operator, so Helm has to be told to print it.
            Piece::Plain(plain) if syntax == TemplateSyntax::FluxInputs => {
                translated.push_str(&plain.replace("{{", r#"{{ "{{" }}"#));
            }
            Piece::Plain(plain) => translated.push_str(plain),
            Piece::Action(action) => {
                translated.push_str("{{");
                for word in action.split_inclusive([' ', '\n', '(', ')', '|']) {
                    translated.push_str(&translate_word(syntax, word));
                }
                translated.push_str("}}");
            }
        }
    }
    translated
}

/// Translates one word of an action. `word` includes the separator that follows it.
fn translate_word(syntax: TemplateSyntax, word: &str) -> String {
    let name = word.trim_end_matches([' ', '\n', ')', '|']);
    if name == "normalize" || name == "slugify" {
        return word.replacen(name, r#"include "name""#, 1);
    }
    // In a named template, `$` is the argument, which here is the set of inputs.
    let is_inputs = name == "inputs" || name.starts_with("inputs.");
    if syntax == TemplateSyntax::FluxInputs && is_inputs {
        return word.replacen("inputs", "$", 1);
    }
    word.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_looked_up_as_argo_cd_spells_them() {
        let parameters =
            json!({"path": {"path": "a/b", "segments": ["a", "b"]}, "cluster": {"size": 3}});
        let text = "{{path}} {{ path[1] }} {{cluster.size}} {{other}} {{";
        assert_eq!(
            look_up_names(text, &flatten_parameters(&parameters)),
            "a/b b 3 {{other}} {{"
        );
    }

    #[test]
    fn an_estimate_has_the_parameters_that_each_action_names() {
        let parameters = json!({"path": {"path": "a/b", "segments": ["a", "b"]}, "app": "db"});
        let text = "{{ .path.path }} {{index .path.segments 1}} {{- if .x }}{{ .app | upper }}{{ end }} {{ .x }}";
        assert_eq!(
            estimate_argo(text, &flatten_parameters(&parameters)),
            "a/b b db ${PARAMETER}"
        );
    }

    #[test]
    fn only_actions_are_rewritten_for_helm() {
        let text = "inputs {{ a }} <<- inputs.a | slugify >> << get inputs $inputs >>";
        assert_eq!(
            translate_for_helm(TemplateSyntax::FluxInputs, text),
            r#"inputs {{ "{{" }} a }} {{- $.a | include "name" }} {{ get $ $inputs }}"#
        );
    }
}
