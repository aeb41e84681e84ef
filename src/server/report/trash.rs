//! The log line, the Event and the metric with which a volume enters the trash, and leaves it.

use super::Reporter;
use crate::cluster::Event;
use crate::object::{Json, Kind};
use crate::rules::storage::record::{Record, restore_command};
use crate::rules::trash::disposal::Disposal;

impl Reporter {
    pub fn kept(&self, volume: Json<'_>, record: &Record) {
        let Record { claim, until, .. } = record;
        let volume_name = volume.at("metadata.name").string();
        let restore = restore_command(&claim.namespace, &claim.name, &volume_name);
        let note = format!(
            "the PVC {claim} is gone, and its volume is kept until {until}. To bring it back, run {restore}"
        );
        self.metrics.trash_entries.inc();
        self.announce(volume, record, "VolumeKept", note);
    }

    pub fn expired(&self, volume: Json<'_>, record: &Record, disposal: &Disposal) {
        let what_follows = match disposal {
            Disposal::Destroy => format!("has the reclaim policy {:?} again", record.policy),
            Disposal::RemoveObject { shared_with } => format!(
                "only its PersistentVolume is removed, since the volume {shared_with} may have the same folder"
            ),
        };
        let Record { claim, since, .. } = record;
        let note =
            format!("the volume of the PVC {claim} was kept since {since}, and {what_follows}");
        self.metrics.trash_expiries.inc();
        self.announce(volume, record, "VolumeExpired", note);
    }

    fn announce(&self, volume: Json<'_>, record: &Record, reason: &'static str, note: String) {
        let name = volume.at("metadata.name").string().into_owned();
        tracing::warn!(
            reason,
            volume = name,
            namespace = record.claim.namespace,
            claim = record.claim.name,
            "{note}"
        );
        let Some(events) = &self.events else { return };
        events.push(Event {
            api_version: "v1".into(),
            kind: Kind::VOLUME.name.into(),
            namespace: String::new(),
            name,
            uid: Some(volume.at("metadata.uid").string().into_owned()),
            reason,
            rule: "trash",
            note,
        });
    }
}
