//! The rules about fields that an export from a cluster leaves in a manifest.
//!
//! `manifest::exported` finds those fields, since it needs their positions in the file to remove them.

use crate::model::{Class, Rule, Scope};

pub static RESOURCE_VERSION: Rule = rule(
    "resource-version",
    "A manifest has `metadata.resourceVersion`. The API server takes it for a lock, and refuses every sync once \
     anything else has written the object.",
);
pub static UID: Rule = rule(
    "uid",
    "A manifest has `metadata.uid`. An apply fails in any cluster where the object is new or has been recreated.",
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
    "A PersistentVolume names its PVC by uid. In a cluster where the PVC has another uid the volume is released, \
     and with the reclaim policy `Delete` it is deleted.",
);
pub static BINDING_ANNOTATION: Rule = rule(
    "binding-annotation",
    "A PVC or a PersistentVolume has the annotations with which one cluster recorded its binding. A new PVC that \
     says it is bound gets no volume, and ends up `Lost`.",
);
pub static OWNER_REFERENCE: Rule = rule(
    "owner-reference",
    "A manifest names its owner by uid. Wherever no object has that uid, the garbage collector deletes it after \
     each sync.",
);
pub static ASSIGNED_ADDRESS: Rule = rule(
    "cluster-ip",
    "A Service's manifest was copied from a live object, and has the clusterIP that one cluster gave it. Elsewhere \
     that address may be taken or out of range, and a Service that has another address cannot change to it.",
);

const fn rule(id: &'static str, about: &'static str) -> Rule {
    Rule {
        id,
        class: Class::Advice,
        scope: Scope::Manifests,
        about,
    }
}
