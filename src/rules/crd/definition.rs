//! What a CRD says of its versions.

use std::borrow::Cow;

use crate::object::Json;
use crate::schema::Schema;

#[derive(Clone, Copy)]
pub struct Definition<'a>(pub Json<'a>);

#[derive(Clone, Copy, Default)]
pub struct Version<'a>(pub Json<'a>);

impl<'a> Definition<'a> {
    pub fn versions(self) -> impl Iterator<Item = Version<'a>> {
        self.0.at("spec.versions").items().map(Version)
    }

    pub fn is_established(self) -> bool {
        let mut conditions = self.0.at("status.conditions").items();
        conditions.any(|condition| {
            condition.get("type").is("Established") && condition.get("status").is("True")
        })
    }

    /// The version in which objects are written now.
    pub fn storage(self) -> Version<'a> {
        self.versions()
            .find(|version| version.is_storage())
            .unwrap_or_default()
    }

    /// The names of the versions in which objects may have been written.
    pub fn stored_names(self) -> impl Iterator<Item = Cow<'a, str>> {
        self.0.at("status.storedVersions").items().map(Json::string)
    }

    pub fn has_stored(self, version: Version<'_>) -> bool {
        self.stored_names().any(|name| name == version.name())
    }

    pub fn api_version(self, version: Version<'_>) -> String {
        format!("{}/{}", self.0.at("spec.group").string(), version.name())
    }

    pub fn converts_by_webhook(self) -> bool {
        self.0.at("spec.conversion.strategy").is("Webhook")
    }

    /// Only a CRD from before `apiextensions.k8s.io/v1` can have this off.
    pub fn prunes(self) -> bool {
        !self.0.at("spec.preserveUnknownFields").is_true()
    }
}

impl<'a> Version<'a> {
    pub fn name(self) -> Cow<'a, str> {
        self.0.get("name").string()
    }

    pub fn is_served(self) -> bool {
        self.0.get("served").is_true()
    }

    pub fn is_storage(self) -> bool {
        self.0.get("storage").is_true()
    }

    pub fn schema(self) -> Schema<'a> {
        Schema::of_version(self.0)
    }
}

/// Orders versions as projects release them: `v1alpha1`, `v1beta1`, `v1`, `v2alpha1`.
pub fn age_order(name: &str) -> Option<(u32, u8, u32)> {
    let name = name.strip_prefix('v')?;
    match (name.split_once("alpha"), name.split_once("beta")) {
        (Some((major, minor)), _) => Some((major.parse().ok()?, 0, minor.parse().ok()?)),
        (_, Some((major, minor))) => Some((major.parse().ok()?, 1, minor.parse().ok()?)),
        _ => Some((name.parse().ok()?, 2, 0)),
    }
}
