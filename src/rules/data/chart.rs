//! Writes the engine's tables into the chart, which builds the match conditions of its fail-closed
//! webhooks from them. The test fails when the chart's copy is out of date.

use std::fmt::{Display, Write};

use crate::object::Kind;
use crate::rules::kinds::{CROSSPLANE_FIELDS, built_in, operators};
use crate::rules::loss::deleter::{CASCADING_USERS, CONTROL_PLANE_PREFIXES, NEVER_REFUSED_USERS};
use crate::testing::assert_generated;

fn yaml_list(name: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    let mut text = format!("{name}:\n");
    for item in items {
        writeln!(text, "  - \"{item}\"").unwrap();
    }
    text
}

/// The configuration's way to write a kind, in which the core group is `core`.
fn selector(kind: Kind<'_>) -> String {
    match kind.group {
        "" => format!("{}.core", kind.name),
        _ => kind.to_string(),
    }
}

fn operator_kinds(is_wanted: impl Fn(operators::OperatorData) -> bool) -> Vec<String> {
    let mut selectors = Vec::new();
    for row in operators::TABLE.iter().filter(|row| is_wanted(row.data)) {
        for kind in row.kinds {
            selectors.push(format!("{kind}.{}", row.group));
        }
    }
    selectors
}

#[test]
fn the_chart_has_the_same_lists() {
    let holds_only_claims = |data| matches!(data, operators::OperatorData::Claims);
    let sections = [
        "# Generated from src/rules/kinds and src/rules/loss by scripts/generate.\n".to_owned(),
        yaml_list("builtIn", built_in::HOLDING_DATA.map(selector)),
        yaml_list("shortLived", built_in::SHORT_LIVED.map(selector)),
        yaml_list(
            "irreplaceable",
            operator_kinds(|data| !holds_only_claims(data)),
        ),
        yaml_list("claimOwners", operator_kinds(holds_only_claims)),
        yaml_list(
            "crossplaneFields",
            CROSSPLANE_FIELDS.map(|(field, _)| field),
        ),
        yaml_list("neverRefusedUsers", NEVER_REFUSED_USERS),
        yaml_list("cascadingUsers", CASCADING_USERS),
        yaml_list("controlPlanePrefixes", CONTROL_PLANE_PREFIXES),
    ];
    assert_generated("charts/gitops-guard/files/kinds.yaml", &sections.concat());
}
