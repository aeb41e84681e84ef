//! Reads a CRD and its versions, for the rules about CRDs and for the commands that rewrite custom
//! resources.

use std::borrow::Cow;

use crate::object::Json;
use crate::schema::Schema;

/// A whole `CustomResourceDefinition`.
#[derive(Clone, Copy)]
pub struct Definition<'a>(pub Json<'a>);

/// An item of a CRD's `spec.versions`.
#[derive(Clone, Copy, Default)]
pub struct Version<'a>(pub Json<'a>);

impl<'a> Definition<'a> {
    pub fn versions(self) -> impl Iterator<Item = Version<'a>> {
        self.0.at("spec.versions").items().map(Version)
    }

    pub fn served_versions(self) -> impl Iterator<Item = Version<'a>> {
        self.versions().filter(|version| version.is_served())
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

    /// Whether the API server drops the fields that a schema lacks. Only a CRD created before `apiextensions.k8s.io/v1`
    /// can have pruning turned off.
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

/// A sort key for version names, in which greater means newer: `v1alpha1` < `v1beta1` < `v1` < `v2alpha1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AgeOrder {
    major: u32,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Alpha(u32),
    Beta(u32),
    Stable,
}

/// The sort key of a version name, or `None` if the name does not follow Kubernetes' convention.
pub fn age_order(version_name: &str) -> Option<AgeOrder> {
    let numbers = version_name.strip_prefix('v')?;
    let (major, stage) = if let Some((major, number)) = numbers.split_once("alpha") {
        (major, Stage::Alpha(number.parse().ok()?))
    } else if let Some((major, number)) = numbers.split_once("beta") {
        (major, Stage::Beta(number.parse().ok()?))
    } else {
        (numbers, Stage::Stable)
    };
    let major = major.parse().ok()?;
    Some(AgeOrder { major, stage })
}
