//! The paths at which the API server calls the webhook. The server routes by them, and the metrics are labelled by them.

use strum::{EnumIter, IntoStaticStr};

use crate::model::Phase;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Route {
    Mutate,
    Validate,
    /// Gives the same verdict as `/validate`, but reports nothing, so that no finding is reported twice. The chart
    /// sends every delete to `/validate` through a webhook entry that fails open. Its entries that fail closed send the
    /// deletes of objects with data to this route as well.
    Protect,
    /// Tells the trash of a deleted Secret, and allows everything. Its path is one that the guard has chosen, or `/` for
    /// an entry that has none.
    Secrets,
}

impl Route {
    pub fn phase(self) -> Phase {
        match self {
            Self::Mutate => Phase::Mutate,
            Self::Validate | Self::Protect | Self::Secrets => Phase::Validate,
        }
    }

    /// Whether a review leaves warnings, audit annotations, log lines, Events and counts of findings.
    pub fn reports(self) -> bool {
        matches!(self, Self::Mutate | Self::Validate)
    }
}
