//! Decides which refusals of an update must be a 403. A forced sync reacts to a 409 or a 422 by deleting the object, so
//! an object that holds data must never get either.

use crate::object::Kind;
use crate::rules::Context;

pub const REMEDY: &str =
    "Deleting this object loses data. Revert this in Git, or move the data to a new object";

pub fn holds_data(context: &Context<'_>) -> bool {
    match context.write.kind {
        // Every claim counts. An unbound claim may be bound by the time that the delete arrives, and a recreated claim
        // does not get the old volume, even if its reclaim policy is Retain.
        Kind::CLAIM | Kind::VOLUME | Kind::CRD => true,
        Kind::NAMESPACE => false,
        _ => context.loss().is_some(),
    }
}
