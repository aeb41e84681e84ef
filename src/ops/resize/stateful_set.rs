//! What the other files of `resize` read in a `StatefulSet`.

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;

use crate::cluster::objects::Object;
use crate::ops::procedure::field_managers;

pub type StatefulSet = Object<apps::StatefulSet>;

impl StatefulSet {
    pub fn claim_templates(&self) -> &[PersistentVolumeClaim] {
        let spec = self.spec.as_ref();
        let templates = spec.and_then(|spec| spec.volume_claim_templates.as_deref());
        templates.unwrap_or_default()
    }

    fn retention_policy(&self) -> Option<&apps::StatefulSetPersistentVolumeClaimRetentionPolicy> {
        let spec = self.spec.as_ref()?;
        spec.persistent_volume_claim_retention_policy.as_ref()
    }

    pub fn deletes_claims_when_deleted(&self) -> bool {
        self.retention_policy()
            .is_some_and(|policy| policy.when_deleted.as_deref() == Some("Delete"))
    }
}

pub fn template_name(template: &PersistentVolumeClaim) -> &str {
    template.metadata.name.as_deref().unwrap_or_default()
}

/// Whether an entry of managedFields comes from a resize. The other commands write only a `StatefulSet`'s metadata.
pub fn is_from_resize(entry: &ManagedFieldsEntry) -> bool {
    field_managers::is_from_a_command(entry) && field_managers::has_field(entry, &["spec"])
}
