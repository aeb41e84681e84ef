//! One request to the API server, as a webhook sees it. The `admission` module makes a [`Write`] from an
//! `AdmissionReview`, and the offline commands make one from manifests. The engine then runs the rules on it.

use std::borrow::Cow;

use strum::IntoStaticStr;

use super::Release;
use crate::object::{Json, Kind, Pair, Path};

/// Which of the guard's two webhooks is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    /// This runs before the API server's own validation. It makes all repairs, and the denials that must come
    /// before the API server's errors.
    Mutate,
    /// This runs after that validation, on the final object. It sees only what the API server would accept.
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

/// Who sent a write. The client chooses its field manager freely, so that name proves nothing.
#[derive(Clone, Debug, Default)]
pub struct Sender<'a> {
    pub user: Cow<'a, str>,
    pub groups: Vec<Cow<'a, str>>,
    pub field_manager: Cow<'a, str>,
}

impl Sender<'_> {
    /// The name of the service account, without its namespace, if the sender is one.
    pub fn service_account(&self) -> Option<&str> {
        let namespaced_name = self.user.strip_prefix("system:serviceaccount:")?;
        let (_namespace, name) = namespaced_name.split_once(':')?;
        Some(name)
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
    /// The stored object, which is absent on a create.
    pub live: Json<'a>,
    /// The object as the write would store it or, for a delete, its `DeleteOptions`.
    pub sent: Json<'a>,
    /// The API server's version, if it is known.
    pub release: Option<Release>,
}

impl<'a> Write<'a> {
    /// The live and the sent value at a dotted path, such as `spec.clusterIP`.
    pub fn pair(&self, keys: &str) -> Pair<'a> {
        Pair {
            path: Path::of(keys),
            live: self.live.at(keys),
            sent: self.sent.at(keys),
        }
    }

    /// Whether the JSON text at a dotted path differs between the live and the sent object.
    pub fn differs(&self, keys: &str) -> bool {
        self.live.at(keys).text() != self.sent.at(keys).text()
    }

    /// Whether a delete orphans the object's dependents. The delete's options take precedence over an existing `orphan`
    /// finalizer.
    pub fn orphans_dependents(&self) -> bool {
        let deprecated_option = self.sent.get("orphanDependents");
        if deprecated_option.is_present() {
            return deprecated_option.is_true();
        }
        let propagation_policy = self.sent.get("propagationPolicy");
        if propagation_policy.is_present() {
            return propagation_policy.is("Orphan");
        }
        self.has_orphan_finalizer()
    }

    /// Whether an earlier delete has already done all that this one can do.
    pub fn is_repeated_delete(&self) -> bool {
        if self.live.at("metadata.deletionTimestamp").is_absent() {
            return false;
        }
        // A second delete can remove the `orphan` finalizer, and so delete the dependents that the first would have
        // kept.
        let revokes_orphaning = self.has_orphan_finalizer() && !self.orphans_dependents();
        !revokes_orphaning
    }

    fn has_orphan_finalizer(&self) -> bool {
        let finalizers = self.live.at("metadata.finalizers");
        finalizers.items().any(|finalizer| finalizer.is("orphan"))
    }

    /// Whether the API server is Kubernetes 1.`minor` or newer. An unknown version counts as the oldest supported one.
    pub fn is_at_least(&self, minor: u16) -> bool {
        self.release.unwrap_or(Release::OLDEST_SUPPORTED) >= Release(minor)
    }
}
