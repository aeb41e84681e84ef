//! A resourceVersion in a manifest that the API server accepts this once.
//!
//! An apply that creates the object passes, and so does one that pins the current version. The next one fails.

use super::stamps::needs_version;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope, last_applied};
use crate::object::{Json, Pair, Path};
use crate::rules::{Check, Context, Run};

pub static PINNED_RESOURCE_VERSION: Rule = Rule {
    id: "pinned-resource-version",
    class: Class::Advice,
    scope: Scope::Writes {
        phases: &[Phase::Validate],
        operations: &[Operation::Create, Operation::Update],
        kinds: Kinds::All,
    },
    about: "A manifest pins a resourceVersion that the API server accepts this once. The next apply of it will \
            conflict, so the guard warns.",
};

pub const CHECK: Check = Check {
    rules: &[&PINNED_RESOURCE_VERSION],
    run: Run::Find(|context| Vec::from_iter(check(context))),
};

fn check<'a>(context: &Context<'a>) -> Option<Finding<'a>> {
    let sent = context.sent_metadata.get("resourceVersion");
    let creates = context.write.live.is_absent();
    let will_fail = |version: Json<'_>| {
        !version.is_blank() && (!version.is("0") || needs_version(&context.write))
    };

    let pins = |manifest: Json<'_>| {
        let pinned = manifest.at("metadata.resourceVersion");
        // An update that pins another version than it ends with has been repaired, and reported, already.
        will_fail(pinned) && (creates || pinned.is(&sent.string()))
    };
    let in_new_manifest = || {
        context.rewrites_last_applied()
            && last_applied::annotation(context.sent_metadata)
                .text()
                .contains("resourceVersion")
            && last_applied::with_manifest(context.sent_metadata, pins)
    };
    let pinned = (creates && will_fail(sent)) || in_new_manifest();
    pinned.then(|| {
        let pair = Pair {
            path: Path::of("metadata.resourceVersion"),
            live: context.live_metadata.get("resourceVersion"),
            sent,
        };
        let problem = "is pinned in the manifest, so later applies will conflict";
        Finding::new(
            &PINNED_RESOURCE_VERSION,
            pair,
            problem,
            "Remove it from the manifest in Git",
        )
    })
}
