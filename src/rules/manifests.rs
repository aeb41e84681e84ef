//! The rules that only `check` applies, since they take a file or a whole change to see.

use crate::model::{Class, Rule, Scope};

pub(super) static RULES: [&Rule; 12] = [
    &RESOURCE_VERSION,
    &UID,
    &MANAGED_FIELDS,
    &LAST_APPLIED_STAMPS,
    &JOB_SELECTOR,
    &CLAIM_REFERENCE,
    &BINDING_ANNOTATION,
    &OWNER_REFERENCE,
    &ASSIGNED_ADDRESS,
    &STARTS_EMPTY,
    &REGENERATED_SECRET,
    &API_REFUSAL,
];

pub static RESOURCE_VERSION: Rule = rule(
    "resource-version",
    "A manifest pins `metadata.resourceVersion`. The API server takes it for a lock, and refuses every sync once \
     anything else has written the object.",
);
pub static UID: Rule = rule(
    "uid",
    "A manifest pins `metadata.uid`. An apply fails wherever the object is new, or has been made again.",
);
pub static MANAGED_FIELDS: Rule = rule(
    "managed-fields",
    "A manifest has `metadata.managedFields`. The API server refuses a server-side apply that carries them.",
);
pub static LAST_APPLIED_STAMPS: Rule = rule(
    "last-applied",
    "A manifest's last-applied annotation carries a resourceVersion, a uid or managedFields. The next client-side \
     apply tries to clear them, and fails.",
);
pub static JOB_SELECTOR: Rule = rule(
    "job-selector",
    "A Job has the selector and labels that were generated for one run. They name that run's uid, so no other Job \
     can be created with them.",
);
pub static CLAIM_REFERENCE: Rule = rule(
    "claim-ref",
    "A volume names its claim by uid. Wherever the claim has another uid the volume is released, and with the \
     policy `Delete` it is deleted.",
);
pub static BINDING_ANNOTATION: Rule = rule(
    "binding-annotation",
    "A claim or a volume has the annotations of a binding that was made in one cluster. A new claim that says it is \
     bound gets no volume, and ends up `Lost`.",
);
pub static OWNER_REFERENCE: Rule = rule(
    "owner-reference",
    "A manifest names its owner by uid. Wherever no object has that uid, the garbage collector deletes it after \
     each sync.",
);
pub static ASSIGNED_ADDRESS: Rule = rule(
    "cluster-ip",
    "An exported Service has the address that one cluster gave it. Elsewhere the address may be taken or out of \
     range, and a Service that has another cannot change to it.",
);

pub static STARTS_EMPTY: Rule = rule(
    "starts-empty",
    "A StatefulSet gets another name or namespace. Its claims stay behind, and the new one starts with empty volumes. \
     Or a claim gets another name and keeps its `volumeName`, and so stays pending. This is a warning.",
);
pub static REGENERATED_SECRET: Rule = rule(
    "regenerated-secret",
    "A chart makes a Secret's value at random, in a release that holds data. The sync replaces it, and a database \
     keeps the old password. Argo CD renders with no `lookup`, so that does not help there.",
);
pub static API_REFUSAL: Rule = rule(
    "api-refusal",
    "An API server refuses the object as a dry run. Only `check --rehearse` asks one.",
);

const fn rule(id: &'static str, about: &'static str) -> Rule {
    Rule {
        id,
        class: Class::Advice,
        scope: Scope::Manifests,
        about,
    }
}
