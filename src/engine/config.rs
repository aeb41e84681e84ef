//! Joins the configuration to the rules, of which `policy` knows nothing.

use std::collections::HashMap;

use serde::Deserialize;

use crate::policy::{ConfigError, Mode, Policy, read_document};
use crate::rules;

pub fn read_policy(text: &str) -> Result<Policy, ConfigError> {
    let policy = Policy::from_yaml(text)?;
    // A second reading, so that the parser can give the line of a name that is no rule's.
    read_document::<RuleModes>(text)?;
    Ok(policy)
}

#[derive(Default, Deserialize)]
struct RuleModes {
    #[serde(rename = "rules")]
    _rules: Option<HashMap<RuleId, Mode>>,
}

#[derive(PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
struct RuleId(String);

impl TryFrom<String> for RuleId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        if rules::all().any(|rule| rule.id == id) {
            return Ok(Self(id));
        }
        let known: Vec<_> = rules::all().map(|rule| format!("`{}`", rule.id)).collect();
        Err(format!(
            "unknown rule `{id}`, expected one of {}",
            known.join(", ")
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_generated;

    #[test]
    fn a_name_that_is_no_rules_gets_its_line_and_the_names_that_are() {
        assert!(
            read_policy("rules:\n  foreign-uid: audit\nmode: strip").is_ok()
                && read_policy("rules:").is_ok()
        );
        let error = read_policy("rules:\n  stale: audit")
            .unwrap_err()
            .to_string();
        assert!(
            ["line 2", "`stale`", "`stale-resource-version`"]
                .iter()
                .all(|part| error.contains(part)),
            "{error}"
        );
    }

    #[test]
    fn no_two_rules_share_an_id() {
        let ids: std::collections::HashSet<_> = rules::all().map(|rule| rule.id).collect();
        assert_eq!(ids.len(), rules::all().count());
    }

    #[test]
    fn the_published_schemas_are_current() {
        // Helm 3 reads no later draft, and the chart's schema holds this one whole.
        let settings = schemars::generate::SchemaSettings::draft07()
            .with(|settings| settings.inline_subschemas = true);
        let mut schema = settings
            .into_generator()
            .into_root_schema_for::<Policy>()
            .to_value();
        let modes = &mut schema["properties"]["rules"];
        let mode = std::mem::replace(&mut modes["additionalProperties"], false.into());
        modes["properties"] = rules::all().map(|rule| (rule.id, mode.clone())).collect();
        schema["title"] = "gitops-guard configuration".into();
        assert_generated("docs/config.schema.json", &format!("{schema:#}\n"));

        let mut values: serde_json::Value =
            serde_json::from_str(include_str!("../../charts/gitops-guard/values.schema.json"))
                .unwrap();
        schema.as_object_mut().unwrap().remove("$schema");
        values["properties"]["config"] = schema;
        assert_generated(
            "charts/gitops-guard/values.schema.json",
            &format!("{values:#}\n"),
        );
    }
}
