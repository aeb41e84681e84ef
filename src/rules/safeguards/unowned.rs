//! What a write would wipe that managedFields gives to nobody: what admission added, and all of an object that has no
//! managedFields.

use foldhash::HashSet;
use smallvec::SmallVec;

use super::wiped::Wiped;
use crate::model::LAST_APPLIED;
use crate::object::lookup::{Members, identity};
use crate::object::{Document, Json, Kind, Pair, Path};
use crate::rules::Context;

/// All that is known to be a controller's in the annotations of an object without managedFields.
const BINDING_PREFIXES: [&str; 3] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
];

/// `authored` has the fields of each entry that is no controller's.
pub fn note<'a>(context: &Context<'a>, authored: &[Json<'a>], wiped: &mut Wiped<'_, 'a>) {
    let claims = |field: &'static str| {
        authored
            .iter()
            .map(move |fields| fields.get("f:metadata").get(field))
    };
    items(context, "finalizers", &[], claims("f:finalizers"), wiped);
    items(
        context,
        "ownerReferences",
        &["uid"],
        claims("f:ownerReferences"),
        wiped,
    );
    match context.write.kind {
        // No patch may hold its annotations.
        Kind::SECRET => return,
        Kind::VOLUME => binding(context, wiped),
        _ => {}
    }
    annotations(context, claims("f:annotations"), wiped);
}

fn items<'a>(
    context: &Context<'a>,
    key: &str,
    item_keys: &[&str],
    claims: impl Iterator<Item = Json<'a>>,
    wiped: &mut Wiped<'_, 'a>,
) {
    let [live, sent] = context.objects.metadata.map(|metadata| metadata.get(key));
    if live.is_blank()
        || live.text() == sent.text()
        || sent.items().any(|owner| owner.get("controller").is_true())
    {
        return;
    }
    let name = |item: Json<'_>| identity(item, item_keys).concat();
    let claimed = claims
        .flat_map(Json::members)
        .filter_map(|(field, _)| Some(name(Document::parse(field.get(2..)?).ok()?.root())));
    let spoken_for: HashSet<_> = sent.items().map(name).chain(claimed).collect();
    let (path, end) = (Path::of("metadata").key(key), sent.items().count());
    if sent.is_absent() && spoken_for.is_empty() {
        return wiped.note(path, live);
    }
    for (position, item) in live
        .items()
        .enumerate()
        .filter(|(_, item)| !spoken_for.contains(&name(*item)))
    {
        wiped.note_item(&path, position, end, item);
    }
}

fn annotations<'a>(
    context: &Context<'a>,
    claims: impl Iterator<Item = Json<'a>>,
    wiped: &mut Wiped<'_, 'a>,
) {
    let [live, sent] = context
        .objects
        .metadata
        .map(|metadata| metadata.get("annotations"));
    if live.text() == sent.text() {
        return;
    }
    let (path, mut sent) = (Path::of("metadata.annotations"), Members::of(sent));
    let mut claims = std::cell::LazyCell::new(|| Vec::from_iter(claims.map(Members::of)));
    let kept = {
        let noted: SmallVec<[_; 8]> = wiped.keys_in(&path).collect();
        let mut is_kept = |key: &str| match context.live_entries() {
            _ if sent.get(key).is_present()
                || key == LAST_APPLIED
                || noted.binary_search(&key).is_ok() =>
            {
                false
            }
            [] => BINDING_PREFIXES
                .iter()
                .any(|prefix| key.starts_with(prefix)),
            _ => claims
                .iter_mut()
                .all(|claims| claims.get(&["f:", key].concat()).is_absent()),
        };
        Vec::from_iter(live.members().filter(|(key, _)| is_kept(key)))
    };
    kept.into_iter()
        .for_each(|(key, value)| wiped.note(path.clone().key(&key), value));
}

/// Without its claim's uid, a bound volume would be offered again.
fn binding<'a>(context: &Context<'a>, wiped: &mut Wiped<'_, 'a>) {
    let Pair { path, live, sent } = context.write.pair("spec.claimRef");
    if !context.write.live.at("status.phase").is("Bound")
        || live.get("uid").is_absent()
        || sent.get("uid").is_present()
    {
        return;
    }
    if sent.is_absent() {
        wiped.note(path, live);
    } else if ["namespace", "name"]
        .iter()
        .all(|key| live.get(key).text() == sent.get(key).text())
    {
        wiped.note(path.key("uid"), live.get("uid"));
    }
}
