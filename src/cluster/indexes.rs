//! How each watch fills one of the engine's indexes.

use std::marker::PhantomData;

use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::PartialObjectMeta;

use super::mirror::Index;
use super::slim::{Extract, Slim};
use crate::engine::{Definition, Definitions, Labels};
use crate::object::Json;
use crate::policy::{DELETIONS_KEY, MODE_KEY};
use crate::rules::storage::{Claim, ClaimName, Claims, Volume, Volumes};

/// One of the guard's labels on namespaces. A selector cannot ask for either of two labels, so each
/// label has a watch of its own.
pub trait NamespaceLabel: Default {
    const KEY: &str;
}

#[derive(Default)]
pub struct ModeLabel;

impl NamespaceLabel for ModeLabel {
    const KEY: &str = MODE_KEY;
}

#[derive(Default)]
pub struct DeletionsLabel;

impl NamespaceLabel for DeletionsLabel {
    const KEY: &str = DELETIONS_KEY;
}

/// The namespaces that have the label `L`, with its value.
#[derive(Default)]
pub struct Labelled<L> {
    pub values: Labels,
    label: PhantomData<L>,
}

impl<L: NamespaceLabel> Index for Labelled<L> {
    type Object = PartialObjectMeta<Namespace>;
    const SOURCE: &str = "namespaces";
    const LABEL: Option<&str> = Some(L::KEY);

    fn put(&mut self, namespace: Self::Object) {
        match namespace.labels().get(L::KEY) {
            Some(value) => {
                self.values
                    .insert(namespace.name_any().into(), value.into());
            }
            None => self.remove(&namespace),
        }
    }

    fn remove(&mut self, namespace: &Self::Object) {
        self.values.remove(namespace.name_any().as_str());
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
        self.set(claim_name(&claim), claim.kept);
    }

    fn remove(&mut self, claim: &Self::Object) {
        self.set(claim_name(claim), None);
    }
}

fn claim_name(claim: &Slim<Option<Claim>>) -> ClaimName {
    ClaimName::new(&claim.namespace().unwrap_or_default(), &claim.name_any())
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
