//! Which refusals of an update must be a 403, because a forced sync answers a 409 or 422 by deleting the object.

use crate::object::Kind;
use crate::rules::Context;

pub const REMEDY: &str =
    "Deleting this object loses data. Revert this in Git, or move the data to a new object";

pub fn holds_data(context: &Context<'_>) -> bool {
    // Even a claim that is not yet bound may be by the time that the delete arrives, and one whose volume is retained
    // does not get it back.
    let kind = context.write.kind;
    kind == Kind::CLAIM
        || kind == Kind::VOLUME
        || kind == Kind::CRD
        || (kind != Kind::NAMESPACE && context.loss().is_some())
}
