//! How the watches fill the engine's indexes.

use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::PartialObjectMeta;

use super::mirror::Index;
use super::slim::{Extract, Slim};
use crate::engine::{Definition, Definitions, Labels};
use crate::object::Json;
use crate::policy::{DELETIONS_KEY, MODE_KEY};
use crate::rules::data::{Claim, Claims, Volume, Volumes};

const LABELS: [&str; 2] = [MODE_KEY, DELETIONS_KEY];

/// The value of one of `LABELS` by namespace. A selector cannot ask for either of two labels, so each has a watch.
#[derive(Default)]
pub struct Labelled<const LABEL: usize>(pub Labels);

impl<const LABEL: usize> Index for Labelled<LABEL> {
    type Object = PartialObjectMeta<Namespace>;
    const SOURCE: &str = "namespaces";
    const LABEL: Option<&str> = Some(LABELS[LABEL]);

    fn put(&mut self, namespace: Self::Object) {
        self.remove(&namespace);
        self.0.extend(
            namespace
                .labels()
                .get(LABELS[LABEL])
                .map(|value| (namespace.name_any().into(), value.into())),
        );
    }

    fn remove(&mut self, namespace: &Self::Object) {
        self.0.remove(namespace.name_any().as_str());
    }
}

impl Extract for Definition {
    type Source = CustomResourceDefinition;

    fn extract(crd: Json<'_>) -> Self {
        Self::of(crd)
    }
}

impl Index for Definitions {
    type Object = Slim<Definition>;
    const SOURCE: &str = "CRDs";
    /// A CRD can be over a megabyte.
    const PAGE: u32 = 5;

    fn put(&mut self, crd: Self::Object) {
        self.insert(crd.kept);
    }

    fn remove(&mut self, crd: &Self::Object) {
        self.remove(&crd.kept);
    }
}

impl Extract for Option<Claim> {
    type Source = PersistentVolumeClaim;

    fn extract(claim: Json<'_>) -> Self {
        Claim::if_bound(claim)
    }
}

impl Index for Claims {
    type Object = Slim<Option<Claim>>;
    const SOURCE: &str = "claims";

    fn put(&mut self, claim: Self::Object) {
        self.set(
            (
                claim.namespace().unwrap_or_default().into(),
                claim.name_any().into(),
            ),
            claim.kept,
        );
    }

    fn remove(&mut self, claim: &Self::Object) {
        self.set(
            (
                claim.namespace().unwrap_or_default().into(),
                claim.name_any().into(),
            ),
            None,
        );
    }
}

impl Extract for Volume {
    type Source = PersistentVolume;

    fn extract(volume: Json<'_>) -> Self {
        Self::of(volume)
    }
}

impl Index for Volumes {
    type Object = Slim<Volume>;
    const SOURCE: &str = "volumes";

    fn put(&mut self, volume: Self::Object) {
        self.set(volume.name_any().into(), Some(volume.kept));
    }

    fn remove(&mut self, volume: &Self::Object) {
        self.set(volume.name_any().into(), None);
    }
}
