//! Evaluates the generators of an `ApplicationSet`. Each gives one set of parameters for each Application.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::{clusters, git};
use crate::gitops::{argo, read_lenient};
use crate::render::failure::Failure;
use crate::render::part::{Part, PartKind};
use crate::render::plan::{Planner, TemplateEngine, TemplateSyntax, flatten_parameters};
use crate::repo::BudgetExceeded;

const MAX_APPLICATIONS: usize = 5_000;
/// How many matrix and merge generators may be around another generator.
const MAX_NESTING: usize = 2;

/// Evaluates one entry of `spec.generators`, and the generators inside it.
pub struct Generators<'a, 'p> {
    planner: &'a mut Planner<'p>,
    templates: &'p TemplateEngine<'p>,
    /// This becomes `ArgoEstimated` once a generator has asked a service.
    pub syntax: TemplateSyntax,
    /// The names of the clusters for which a merge generator has overrides. Such a cluster exists even if Git has no
    /// Secret for it.
    overridden_clusters: BTreeSet<String>,
}

impl<'a, 'p> Generators<'a, 'p> {
    pub fn new(planner: &'a mut Planner<'p>, syntax: TemplateSyntax) -> Self {
        let templates = planner.sources.templates;
        Self {
            planner,
            templates,
            syntax,
            overridden_clusters: BTreeSet::new(),
        }
    }

    pub fn run(&mut self, generator: &Value) -> Result<Vec<Value>, Failure> {
        self.evaluate(generator, 0)
    }

    fn evaluate(&mut self, generator: &Value, depth: usize) -> Result<Vec<Value>, Failure> {
        self.evaluate_with(generator, &json!({}), depth)
    }

    /// Evaluates one generator. For the second generator of a matrix, `inherited` is the current parameter set of the
    /// first.
    fn evaluate_with(
        &mut self,
        written: &Value,
        inherited: &Value,
        depth: usize,
    ) -> Result<Vec<Value>, Failure> {
        if depth > MAX_NESTING {
            return Err(Failure::Broken(
                "its generators are nested too deeply".to_owned(),
            ));
        }
        let generator: argo::Generator = read_lenient(written);
        let mut parameter_sets = if let Some(list) = generator.list {
            self.list(list)?
        } else if let Some(git) = &generator.git {
            let parameter_sets = git::parameter_sets(self.planner, git).inspect_err(|_| {
                self.planner.plan.parts.insert(part_of(written));
            })?;
            self.add_values(parameter_sets, &git.values, inherited)?
        } else if let Some(clusters) = &generator.clusters {
            let parameter_sets =
                clusters::parameter_sets(self.planner, clusters, &self.overridden_clusters);
            self.add_values(parameter_sets, &clusters.values, inherited)?
        } else if let Some(matrix) = &generator.matrix {
            self.matrix(&matrix.generators, depth)?
        } else if let Some(merge) = &generator.merge {
            self.merge(merge, depth)?
        } else {
            // One set with no parameters stands for whatever the service lists.
            let description = "a generator that asks a service outside Git".to_owned();
            self.planner
                .note_missing_part(part_of(written), description);
            self.syntax = TemplateSyntax::ArgoEstimated;
            return Ok(vec![json!({})]);
        };
        parameter_sets
            .retain(|parameters| generator.selector.selects(&flatten_parameters(parameters)));
        check_count(&parameter_sets)?;
        Ok(parameter_sets)
    }

    fn list(&self, list: argo::ListGenerator) -> Result<Vec<Value>, Failure> {
        let mut elements = list.elements;
        for document in self.templates.parse_documents(&list.elements_yaml)? {
            elements.extend(read_lenient::<Vec<Value>>(&document));
        }
        Ok(elements)
    }

    /// Adds a generator's `values` to each parameter set. They are templates, which can use the other parameters.
    fn add_values(
        &self,
        mut parameter_sets: Vec<Value>,
        values: &Value,
        inherited: &Value,
    ) -> Result<Vec<Value>, Failure> {
        if !values.is_object() {
            return Ok(parameter_sets);
        }
        let visible: Vec<Value> = parameter_sets
            .iter()
            .map(|own| merged(inherited, own))
            .collect();
        let filled_values =
            self.templates
                .fill(self.syntax, &json!({"values": values}), &visible)?;
        for (parameters, values) in parameter_sets.iter_mut().zip(filled_values) {
            json_patch::merge(parameters, &values);
        }
        Ok(parameter_sets)
    }

    /// Every combination of the parameters of two generators. The second is a template that the first fills in.
    fn matrix(&mut self, generators: &[Value], depth: usize) -> Result<Vec<Value>, Failure> {
        let [first, second] = generators else {
            return Err(Failure::Broken("a matrix needs two generators".to_owned()));
        };
        let first_sets = self.evaluate(first, depth + 1)?;
        let second_generators = self.fill_except_values(second, &first_sets)?;
        let mut combinations = Vec::new();
        for (first_parameters, second) in first_sets.iter().zip(second_generators) {
            for second_parameters in self.evaluate_with(&second, first_parameters, depth + 1)? {
                combinations.push(merged(&second_parameters, first_parameters));
            }
            check_count(&combinations)?;
        }
        Ok(combinations)
    }

    /// One copy of `generator` for each set of parameters. Its `values` stay as they are written, since they also need
    /// the generator's own parameters.
    fn fill_except_values(
        &self,
        generator: &Value,
        parameter_sets: &[Value],
    ) -> Result<Vec<Value>, Failure> {
        const VALUES_POINTERS: [&str; 2] = ["/git/values", "/clusters/values"];
        let mut without_values = generator.clone();
        for pointer in VALUES_POINTERS {
            if let Some(values) = without_values.pointer_mut(pointer) {
                *values = Value::Null;
            }
        }
        let mut copies = self
            .templates
            .fill(self.syntax, &without_values, parameter_sets)?;
        for copy in &mut copies {
            for pointer in VALUES_POINTERS {
                if let Some(values) = generator.pointer(pointer)
                    && let Some(emptied) = copy.pointer_mut(pointer)
                {
                    emptied.clone_from(values);
                }
            }
        }
        Ok(copies)
    }

    /// The parameters of the first generator, overridden by those of the others that agree on the merge keys.
    fn merge(&mut self, merge: &argo::Combination, depth: usize) -> Result<Vec<Value>, Failure> {
        let Some((base, others)) = merge.generators.split_first() else {
            return Ok(Vec::new());
        };
        // The overrides are evaluated first, since a cluster generator in the base needs the names of the clusters that
        // they override.
        let mut overrides_by_generator = Vec::new();
        for generator in others {
            overrides_by_generator.push(self.evaluate(generator, depth + 1)?);
        }
        self.note_overridden_clusters(&overrides_by_generator, &merge.merge_keys);

        let mut parameter_sets = self.evaluate(base, depth + 1)?;
        for overrides in overrides_by_generator {
            let overrides_by_key: HashMap<_, _> = overrides
                .into_iter()
                .map(|overriding| (values_at(&merge.merge_keys, &overriding), overriding))
                .collect();
            for parameters in &mut parameter_sets {
                if let Some(overriding) =
                    overrides_by_key.get(&values_at(&merge.merge_keys, parameters))
                {
                    json_patch::merge(parameters, overriding);
                }
            }
        }
        Ok(parameter_sets)
    }

    fn note_overridden_clusters(
        &mut self,
        overrides_by_generator: &[Vec<Value>],
        merge_keys: &[String],
    ) {
        let Some(name_key) = merge_keys
            .iter()
            .find(|key| *key == "name" || *key == "nameNormalized")
        else {
            return;
        };
        for overriding in overrides_by_generator.iter().flatten() {
            if let Some(name) = overriding[name_key].as_str() {
                self.overridden_clusters.insert(name.to_owned());
            }
        }
    }
}

/// The generator as a part of its set, named by its type, such as `plugin`.
pub fn part_of(generator: &Value) -> Part {
    let mut keys = generator
        .as_object()
        .into_iter()
        .flat_map(|members| members.keys());
    let generator_type = keys.find(|key| *key != "selector");
    Part::new(
        PartKind::Generator,
        generator_type.map_or("", String::as_str),
    )
}

fn values_at(keys: &[String], parameters: &Value) -> Vec<Option<String>> {
    let flat = flatten_parameters(parameters);
    keys.iter().map(|key| flat.get(key).cloned()).collect()
}

fn merged(base: &Value, overrides: &Value) -> Value {
    let mut merged = base.clone();
    json_patch::merge(&mut merged, overrides);
    merged
}

fn check_count(parameter_sets: &[Value]) -> Result<(), BudgetExceeded> {
    if parameter_sets.len() > MAX_APPLICATIONS {
        return Err(BudgetExceeded("a set has more than 5,000 applications"));
    }
    Ok(())
}
