//! The chart builds its match conditions from a copy of these lists.

use super::crossplane::SPEC_FIELDS;
use super::deleter::{NEVER_REFUSED, SWEEPERS};
use super::loss::BUILT_IN;
use super::operators::ROWS;
use crate::gitops::FORCE_KEYS;
use crate::testing::assert_generated;

#[test]
fn the_chart_has_the_same_lists() {
    let list = |name: &str, items: Vec<String>| {
        format!(
            "{name}:\n{}",
            items
                .iter()
                .map(|item| format!("  - {item:?}\n"))
                .collect::<Vec<_>>()
                .concat()
        )
    };
    let built_in = BUILT_IN.map(|kind| {
        if kind.group.is_empty() {
            format!("{kind}.core")
        } else {
            kind.to_string()
        }
    });
    let operators = ROWS
        .iter()
        .flat_map(|row| row.kinds.iter().map(|kind| format!("{kind}.{}", row.group)));
    let text = [
        "# Generated from src/rules/data by scripts/generate.\n".to_owned(),
        list("builtIn", built_in.into()),
        list("operators", operators.collect()),
        list("neverRefused", NEVER_REFUSED.map(Into::into).into()),
        list("sweepers", SWEEPERS.map(Into::into).into()),
        list(
            "crossplaneFields",
            SPEC_FIELDS.map(|(field, _)| field.into()).into(),
        ),
        list("forceKeys", FORCE_KEYS.map(Into::into).into()),
    ];
    assert_generated("charts/gitops-guard/files/kinds.yaml", &text.concat());
}
