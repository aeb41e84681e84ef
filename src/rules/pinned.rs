//! A resourceVersion in a manifest that the API server accepts this once.
//!
//! An apply that creates the object passes, and so does one that pins the current version. The next one fails.

use super::identity::needs_version;
use super::{Case, Finding, Rule, last_applied};
use crate::object::{Json, Pair, Path};

pub fn check<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let sent = case.sent_metadata.get("resourceVersion");
    let creates = case.change.live.is_absent();
    let will_fail =
        |version: Json<'_>| !version.is_blank() && (!version.is("0") || needs_version(&case.change, version));

    let pins = |manifest: Json<'_>| {
        let pinned = manifest.at("metadata.resourceVersion");
        // An update that pins another version than it ends with has been repaired, and reported, already.
        will_fail(pinned) && (creates || pinned.is(&sent.string()))
    };
    let in_new_manifest = || {
        last_applied::is_rewritten(case)
            && last_applied::annotation(case.sent_metadata).text().contains("resourceVersion")
            && last_applied::with_manifest(case.sent_metadata, pins)
    };
    let pinned = (creates && will_fail(sent)) || in_new_manifest();
    pinned.then(|| {
        let pair =
            Pair { path: Path::of("metadata.resourceVersion"), live: case.live_metadata.get("resourceVersion"), sent };
        let problem = "is pinned in the manifest, so later applies will conflict";
        Finding::new(Rule::PinnedResourceVersion, pair, problem, "Remove it from the manifest in Git")
    })
}
