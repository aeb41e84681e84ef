//! Reads the configuration for every command. `policy` knows nothing of the rules, so the rule ids
//! in the file are checked here.

use crate::policy::{ConfigError, Policy};
use crate::rules;

pub fn read_policy(text: &str) -> Result<Policy, ConfigError> {
    let policy = Policy::from_yaml(text)?;
    let first_unknown = policy
        .rules
        .ids()
        .filter(|id| !rules::all().any(|rule| rule.id == id.value))
        .min_by_key(|id| (id.referenced.line(), id.referenced.column()));
    let Some(unknown) = first_unknown else {
        return Ok(policy);
    };

    let known: Vec<String> = rules::all().map(|rule| format!("`{}`", rule.id)).collect();
    Err(ConfigError::Invalid(format!(
        "unknown rule `{}`, expected one of {} at line {}, column {}",
        unknown.value,
        known.join(", "),
        unknown.referenced.line(),
        unknown.referenced.column()
    )))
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
