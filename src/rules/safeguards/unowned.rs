//! Finds the values that a replace would wipe and that no field manager owns, for the `controller_metadata` module.
//! Those are the values that admission added, and all values of an object without managedFields.

use std::collections::HashSet;

use super::wiped::WipedValues;
use crate::model::LAST_APPLIED;
use crate::object::lookup::{Members, identity};
use crate::object::{Document, Json, Kind, Path};
use crate::rules::Context;

/// In an object without managedFields, only these annotations are known to be a controller's.
const BINDING_PREFIXES: [&str; 3] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
];

/// A list in an object's metadata.
struct MetadataList {
    key: &'static str,
    merge_keys: &'static [&'static str],
}

const FINALIZERS: MetadataList = MetadataList {
    key: "finalizers",
    merge_keys: &[],
};
const OWNER_REFERENCES: MetadataList = MetadataList {
    key: "ownerReferences",
    merge_keys: &["uid"],
};

/// Adds the unowned values that the write removes to `wiped`. `authors_fields` has the `fieldsV1` of each author, which
/// here means each field manager that is not a controller.
pub fn collect<'a>(
    context: &Context<'a>,
    authors_fields: &[Json<'a>],
    wiped: &mut WipedValues<'_, 'a>,
) {
    collect_items(context, &FINALIZERS, authors_fields, wiped);
    collect_items(context, &OWNER_REFERENCES, authors_fields, wiped);
    if context.write.kind == Kind::VOLUME {
        collect_claim_reference(context, wiped);
    }
    // A Secret's annotations can hold a copy of its data, which no patch may carry.
    if context.write.kind != Kind::SECRET {
        collect_annotations(context, authors_fields, wiped);
    }
}

fn collect_items<'a>(
    context: &Context<'a>,
    list: &MetadataList,
    authors_fields: &[Json<'a>],
    wiped: &mut WipedValues<'_, 'a>,
) {
    let live = context.live_metadata.get(list.key);
    let sent = context.sent_metadata.get(list.key);
    if live.is_blank() || live.text() == sent.text() {
        return;
    }
    // Restore no owner reference if the manifest names a controller, since an object may have only one.
    if sent.items().any(|owner| owner.get("controller").is_true()) {
        return;
    }

    let mut sent_or_authored: HashSet<String> =
        sent.items().map(|item| list.name_of(item)).collect();
    for fields in listed_in_metadata(authors_fields, list.key) {
        for (field, _) in fields.members() {
            if let Some(name) = list.name_in_field(&field) {
                sent_or_authored.insert(name);
            }
        }
    }

    let path = Path::of("metadata").key(list.key);
    if sent.is_absent() && sent_or_authored.is_empty() {
        wiped.add(path, live);
        return;
    }
    let end = sent.items().count();
    for (live_index, item) in live.items().enumerate() {
        if !sent_or_authored.contains(&list.name_of(item)) {
            wiped.add_item_at_end(&path, live_index, end, item);
        }
    }
}

impl MetadataList {
    fn name_of(&self, item: Json<'_>) -> String {
        identity(item, self.merge_keys).concat()
    }

    /// The name of the item that a key of `fieldsV1`, such as `v:"a"` or `k:{"uid":"a"}`, refers to.
    fn name_in_field(&self, field: &str) -> Option<String> {
        let document = Document::parse(field.get(2..)?).ok()?;
        Some(self.name_of(document.root()))
    }
}

fn collect_annotations<'a>(
    context: &Context<'a>,
    authors_fields: &[Json<'a>],
    wiped: &mut WipedValues<'_, 'a>,
) {
    let live = context.live_metadata.get("annotations");
    let sent = context.sent_metadata.get("annotations");
    if live.text() == sent.text() {
        return;
    }
    let path = Path::of("metadata.annotations");
    let controllers_keys = wiped.keys_in(&path);
    let mut sent_annotations = Members::of(sent);
    let mut authors_annotations: Vec<Members<'a>> =
        listed_in_metadata(authors_fields, "annotations")
            .into_iter()
            .map(Members::of)
            .collect();

    for (key, value) in live.members() {
        let is_sent = sent_annotations.get(&key).is_present();
        if is_sent || key == LAST_APPLIED || controllers_keys.contains(&*key) {
            continue;
        }
        let may_be_an_authors = if context.live_entries().is_empty() {
            !BINDING_PREFIXES
                .iter()
                .any(|prefix| key.starts_with(prefix))
        } else {
            let field = format!("f:{key}");
            authors_annotations
                .iter_mut()
                .any(|annotations| annotations.get(&field).is_present())
        };
        if !may_be_an_authors {
            wiped.add(path.clone().key(&key), value);
        }
    }
}

/// What each author lists inside one member of the metadata.
fn listed_in_metadata<'a>(authors_fields: &[Json<'a>], key: &str) -> Vec<Json<'a>> {
    let field = format!("f:{key}");
    authors_fields
        .iter()
        .map(|fields| fields.get("f:metadata").get(&field))
        .collect()
}

/// Collects a bound volume's `claimRef`, or its uid. Without that uid, the volume would be offered to claims again.
fn collect_claim_reference<'a>(context: &Context<'a>, wiped: &mut WipedValues<'_, 'a>) {
    let reference = context.write.pair("spec.claimRef");
    let live_uid = reference.live.get("uid");
    let is_bound = context.write.live.at("status.phase").is("Bound") && live_uid.is_present();
    if !is_bound || reference.sent.get("uid").is_present() {
        return;
    }
    let names_the_same_claim = !context.write.differs("spec.claimRef.namespace")
        && !context.write.differs("spec.claimRef.name");
    if reference.sent.is_absent() {
        wiped.add(reference.path, reference.live);
    } else if names_the_same_claim {
        wiped.add(reference.path.key("uid"), live_uid);
    }
}
