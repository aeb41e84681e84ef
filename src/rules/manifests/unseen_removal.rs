//! The rule for a removal whose contents `check` could not learn. `check::coverage` finds those removals.

use crate::model::{Class, Rule, Scope};

pub static UNSEEN_REMOVAL: Rule = Rule {
    id: "unseen-removal",
    class: Class::Advice,
    scope: Scope::Manifests,
    about: "A change removes or renames an application, a file, a link or an include, and `check` could not learn \
            which objects it held. The sync may delete data. Let `check` render it, or accept the removal with an \
            `accept-deletion` comment.",
};
