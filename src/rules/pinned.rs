//! A resourceVersion in a manifest that the API server accepts this once.
//!
//! An apply that creates the object passes, and so does one that pins the current version. The next one fails.

use super::identity::needs_version;
use super::{Case, Finding, LAST_APPLIED, Rule};
use crate::object::{Document, Json, Pair, Path};

pub fn check<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let sent = case.sent_metadata.get("resourceVersion");
    let creates = case.change.live.is_absent();
    let annotation = case.sent_metadata.get("annotations").get(LAST_APPLIED);
    let rewritten = annotation.text() != case.live_metadata.get("annotations").get(LAST_APPLIED).text();
    let will_fail =
        |version: Json<'_>| !version.is_blank() && (!version.is("0") || needs_version(&case.change, version));

    let in_manifest = || {
        let text = annotation.string();
        Document::parse(&text).is_ok_and(|manifest| {
            let pinned = manifest.root().at("metadata.resourceVersion");
            // An update that pins another version than it ends with has been repaired, and reported, already.
            will_fail(pinned) && (creates || pinned.is(&sent.string()))
        })
    };
    let pinned =
        (creates && will_fail(sent)) || (rewritten && annotation.text().contains("resourceVersion") && in_manifest());
    pinned.then(|| {
        let pair =
            Pair { path: Path::of("metadata.resourceVersion"), live: case.live_metadata.get("resourceVersion"), sent };
        let problem = "is pinned in the manifest, so later applies will conflict";
        Finding::new(Rule::PinnedResourceVersion, pair, problem, "Remove it from the manifest in Git")
    })
}
