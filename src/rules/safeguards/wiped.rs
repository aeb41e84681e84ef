//! Finds what a write would take from a controller, by walking that controller's entry in managedFields.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::object::lookup::{Identity, Members, by_identity, identity};
use crate::object::managed::Entry;
use crate::object::patch::Edit;
use crate::object::text::push_escaped;
use crate::object::{Document, Json, Pair, Path, Step};
use crate::rules::Context;
use crate::rules::merge::unions::{self, Place};

const MAX_DEPTH: usize = 32;
/// Maps whose members have nothing to do with each other. Of any other object that an author had a part in, and that
/// the manifest now lacks, a controller's part makes no sense alone.
const COLLECTIONS: [&str; 5] = ["metadata", "labels", "annotations", "data", "binaryData"];

pub struct Wiped<'c, 'a> {
    context: &'c Context<'a>,
    made: &'c [&'c Edit<'a>],
    unions: Option<&'static Place>,
    /// The live values to put back, in the order in which a list had them.
    pub values: BTreeMap<Path, Json<'a>>,
    /// Whether the entry at hand lists any of them.
    is_affected: bool,
}

impl<'c, 'a> Wiped<'c, 'a> {
    pub fn new(context: &'c Context<'a>, made: &'c [&'c Edit<'a>]) -> Self {
        Self { context, made, unions: unions::root(context.write.kind), values: BTreeMap::new(), is_affected: false }
    }

    /// Notes what the write takes from `controller`. If that is anything, gives the fields that it should go on owning.
    /// `authored` has the fields of each entry that is no controller's.
    pub fn take_from(&mut self, controller: &Entry<'a>, authored: &[Json<'a>]) -> Option<String> {
        let write = self.context.write;
        let mut lasting = String::with_capacity(controller.fields().text().len());
        self.is_affected = false;
        let whole = Pair { path: Path::default(), live: write.live, sent: write.sent };
        self.walk(controller.fields(), authored, &whole, &mut lasting);
        self.is_affected.then_some(lasting)
    }

    /// Notes a value, unless it is part of one that is put back already.
    pub fn note(&mut self, path: Path, live: Json<'a>) {
        let is_inside = self.values.range(..=&path).next_back().is_some_and(|(outer, _)| path.starts_with(outer));
        if !is_inside && !self.made.iter().any(|edit| covers(edit.path(), &path)) {
            self.values.insert(path, live);
        }
    }

    /// Notes an item of the list at `list`, to go to its `end`, unless it has a place already.
    pub fn note_item(&mut self, list: &Path, position: usize, end: usize, live: Json<'a>) {
        if self.values.range(list.clone().item(position, 0)..list.clone().item(position + 1, 0)).next().is_none() {
            self.note(list.clone().item(position, end), live);
        }
    }

    /// Appends the part of `fields` that lasts, and says whether there is any.
    fn walk(&mut self, fields: Json<'a>, authored: &[Json<'a>], parent: &Pair<'a>, lasting: &mut String) -> bool {
        let start = lasting.len();
        let mut children = Children::of(parent, fields);
        let mut authored: SmallVec<[_; 2]> = authored.iter().copied().map(Members::of).collect();
        for (field, inner) in fields.members() {
            let before = lasting.len();
            lasting.push_str(if before == start { "{\"" } else { ",\"" });
            push_escaped(lasting, &field);
            lasting.push_str("\":");
            let Some(child) = children.changed(&field) else {
                lasting.push_str(inner.text());
                continue;
            };
            // A value with no parts is the controller's, whatever the authors have.
            let asked = if inner.is_blank() { &mut [][..] } else { &mut authored[..] };
            let authored: SmallVec<[_; 2]> =
                asked.iter_mut().map(|all| all.get(&field)).filter(|it| it.is_present()).collect();
            let is_controllers =
                || authored.iter().all(|fields| !fields.is_blank() && is_within(*fields, inner, MAX_DEPTH));
            if child.sent.is_absent() && is_controllers() && self.fits(&child, &mut children) {
                self.is_affected = true;
                self.note(child.path, child.live);
                lasting.push_str(inner.text());
                continue;
            }
            let opens = child.sent.is_present() || (is_collection(&child) && !authored.is_empty());
            if !(opens && child.path.0.len() < MAX_DEPTH && self.walk(inner, &authored, &child, lasting)) {
                lasting.truncate(before);
            }
        }
        let has_any = lasting.len() > start;
        lasting.push_str(if has_any { "}" } else { "{}" });
        has_any
    }

    /// Whether the object stays valid with the live value beside what the manifest has.
    fn fits(&self, child: &Pair<'a>, siblings: &mut Children<'_, 'a>) -> bool {
        match child.path.0.last() {
            Some(Step::Key(key)) => !self.unions.is_some_and(|root| root.excludes(key, siblings.parent.sent)),
            _ => !siblings.has_rival_of(child.live),
        }
    }
}

/// Whether `outer` lists all that `fields` does, as it does where an author has only repeated a controller's values.
fn is_within(fields: Json<'_>, outer: Json<'_>, depth: usize) -> bool {
    let mut outer_members = Members::of(outer);
    let mut parts = fields.members().filter(|(field, _)| field != ".");
    outer.is_present()
        && depth > 0
        && parts.all(|(field, inner)| is_within(inner, outer_members.get(&field), depth - 1))
}

fn is_collection(value: &Pair<'_>) -> bool {
    value.live.is_array() || value.path.0.last().and_then(Step::as_key).is_some_and(|key| COLLECTIONS.contains(&key))
}

/// Whether an edit at `edited` has dealt with `path`. An item that the sent list lacks is known by its live position.
fn covers(edited: &Path, path: &Path) -> bool {
    let same = |steps: (&Step, &Step)| match steps {
        (Step::Item { live: a, .. }, Step::Item { live: b, .. }) => a == b,
        (a, b) => a == b,
    };
    edited.0.len() <= path.0.len() && edited.0.iter().zip(&path.0).all(same)
}

/// The values that the keys of a set of fields name: `f:name`, `k:{"name":"a"}` and `v:"a"`.
struct Children<'p, 'a> {
    parent: &'p Pair<'a>,
    members: [Members<'a>; 2],
    item_keys: Vec<String>,
    /// Each live item, with the sent one and both positions.
    items: HashMap<Identity<'a>, (Step, [Json<'a>; 2])>,
    sent_marks: Option<HashSet<&'a str>>,
}

impl<'p, 'a> Children<'p, 'a> {
    fn of(parent: &'p Pair<'a>, fields: Json<'a>) -> Self {
        let (mut item_keys, mut items) = (Vec::new(), HashMap::default());
        if parent.live.is_array() {
            let first = fields.members().find_map(|(field, _)| field.strip_prefix("k:").map(str::to_owned));
            if let Some(keys) = first.as_deref().and_then(|keys| Document::parse(keys).ok()) {
                item_keys.extend(keys.root().members().map(|(key, _)| key.into_owned()));
            }
            let (sent, mut next) = (by_identity(parent.sent, &item_keys), 0);
            for (position, live) in parent.live.items().enumerate() {
                let name = identity(live, &item_keys);
                // An item goes back behind the one that it followed.
                let (place, twin) = sent.get(&name).copied().unwrap_or((next, Json::ABSENT));
                next = place + usize::from(twin.is_present());
                items.insert(name, (Step::Item { live: position, sent: place }, [live, twin]));
            }
        }
        Self { parent, members: [parent.live, parent.sent].map(Members::of), item_keys, items, sent_marks: None }
    }

    /// The value that `field` names, if the live object has it and the write does not leave it as it is.
    fn changed(&mut self, field: &str) -> Option<Pair<'a>> {
        let (step, [live, sent]) = match field.split_at_checked(2)? {
            ("f:", key) => (Step::Key(key.into()), self.members.each_mut().map(|members| members.get(key))),
            (_, name) => {
                let name = Document::parse(name).ok()?;
                let name = identity(name.root(), &self.item_keys).into_iter().map(|part| part.into_owned().into());
                self.items.get(&name.collect::<Identity<'a>>())?.clone()
            }
        };
        (live.is_present() && live.text() != sent.text()).then(|| {
            let mut path = self.parent.path.clone();
            path.0.push(step);
            Pair { path, live, sent }
        })
    }

    /// Ports cannot share a name, nor can two owners both be the controller.
    fn has_rival_of(&mut self, item: Json<'a>) -> bool {
        let mark = |item: Json<'a>| match item.pick(["controller", "protocol", "name"]) {
            [controller, ..] if controller.is_true() => Some(controller.text()),
            [_, protocol, name] => (protocol.is_present() && name.is_present()).then(|| name.text()),
        };
        let sent = self.parent.sent;
        mark(item).is_some_and(|own| {
            self.sent_marks.get_or_insert_with(|| sent.items().filter_map(mark).collect()).contains(own)
        })
    }
}
