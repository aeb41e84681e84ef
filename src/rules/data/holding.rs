//! Which refusals of an update must be a 403. A forced sync answers a 409 or a 422 by deleting the
//! object, so an object that holds data must never get one of those.

use crate::object::Kind;
use crate::rules::Context;

pub const REMEDY: &str =
    "Deleting this object loses data. Revert this in Git, or move the data to a new object";

pub fn holds_data(context: &Context<'_>) -> bool {
    match context.write.kind {
        // A claim that is not bound yet may be bound by the time that the delete arrives. And a new
        // claim does not get the old one's volume, even if that is retained.
        Kind::CLAIM | Kind::VOLUME | Kind::CRD => true,
        Kind::NAMESPACE => false,
        _ => context.loss().is_some(),
    }
}
