//! One request to the API server, as a webhook sees it.

use std::borrow::Cow;

use strum::IntoStaticStr;

use super::Release;
use crate::object::{Json, Kind, Pair, Path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    /// Before the API server's own checks. All repairs, and the denials that must come before its errors.
    Mutate,
    /// After them, on the final object. Only what the API server would accept is left to judge.
    Validate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Other,
}

/// Who sent a write. The client chooses its field manager, so that is no authentication.
#[derive(Clone, Debug, Default)]
pub struct Sender<'a> {
    pub user: Cow<'a, str>,
    pub groups: Vec<Cow<'a, str>>,
    pub field_manager: Cow<'a, str>,
}

impl Sender<'_> {
    pub fn service_account(&self) -> Option<&str> {
        self.user
            .strip_prefix("system:serviceaccount:")?
            .split_once(':')
            .map(|(_, name)| name)
    }
}

/// One create, update or delete of a whole object.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    pub operation: Operation,
    pub dry_run: bool,
    pub kind: Kind<'a>,
    pub namespace: &'a str,
    pub sender: &'a Sender<'a>,
    /// Absent on a create.
    pub live: Json<'a>,
    /// The object, or for a delete its `DeleteOptions`.
    pub sent: Json<'a>,
    /// The API server's version, if it is known.
    pub release: Option<Release>,
}

impl<'a> Write<'a> {
    /// The two values at keys that are joined by dots.
    pub fn pair(&self, keys: &str) -> Pair<'a> {
        Pair {
            path: Path::of(keys),
            live: self.live.at(keys),
            sent: self.sent.at(keys),
        }
    }

    pub fn differs(&self, keys: &str) -> bool {
        self.live.at(keys).text() != self.sent.at(keys).text()
    }

    /// Whether a delete leaves the object's dependents behind. Its options outrank a finalizer that is already there.
    pub fn orphans_dependents(&self) -> bool {
        match self.sent.pick(["orphanDependents", "propagationPolicy"]) {
            [legacy, _] if legacy.is_present() => legacy.is_true(),
            [_, policy] if policy.is_present() => policy.is("Orphan"),
            _ => self.has_orphan_finalizer(),
        }
    }

    /// Whether an earlier delete has done all that this one can. A second delete can still revoke an orphaning.
    pub fn is_repeated_delete(&self) -> bool {
        self.live.at("metadata.deletionTimestamp").is_present()
            && (!self.has_orphan_finalizer() || self.orphans_dependents())
    }

    fn has_orphan_finalizer(&self) -> bool {
        self.live
            .at("metadata.finalizers")
            .items()
            .any(|finalizer| finalizer.is("orphan"))
    }

    pub fn is_at_least(&self, minor: u16) -> bool {
        self.release.unwrap_or(Release::OLDEST_SUPPORTED) >= Release(minor)
    }
}
