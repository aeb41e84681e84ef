//! The rules whose findings `check` reports.

use crate::manifest::{EXPORT_RULES, PREDICTED_RULES};
use crate::model::Rule;
use crate::rules::data::DATA_DELETION;

pub fn rules() -> impl Iterator<Item = &'static Rule> {
    EXPORT_RULES.into_iter().chain(PREDICTED_RULES).chain([&DATA_DELETION])
}
