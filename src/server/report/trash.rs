//! The trace that a volume leaves when it enters the trash, and when its time is up.

use super::Reporter;
use crate::cluster::Event;
use crate::object::{Json, Kind};
use crate::rules::data::trash::record::{Record, restore_command};

impl Reporter {
    pub fn kept(&self, volume: Json<'_>, record: &Record) {
        let Record { claim, until, .. } = record;
        let restore = restore_command(
            &claim.namespace,
            &claim.name,
            &volume.at("metadata.name").string(),
        );
        let note = format!(
            "the claim {claim} is gone, and its volume is kept until {until}. To bring it back, run {restore}"
        );
        self.metrics.trash_entries.inc();
        self.tell(volume, record, "VolumeKept", note);
    }

    pub fn expired(&self, volume: Json<'_>, record: &Record) {
        let Record {
            claim,
            since,
            policy,
            ..
        } = record;
        let note = format!(
            "the volume of the claim {claim} was kept since {since}, and has the policy {policy:?} again"
        );
        self.metrics.trash_expiries.inc();
        self.tell(volume, record, "VolumeExpired", note);
    }

    fn tell(&self, volume: Json<'_>, record: &Record, reason: &'static str, note: String) {
        let [name, uid] = volume
            .get("metadata")
            .pick(["name", "uid"])
            .map(|part| part.string().into_owned());
        tracing::warn!(
            reason,
            volume = name,
            namespace = record.claim.namespace,
            claim = record.claim.name,
            "{note}"
        );
        if let Some(events) = &self.events {
            let (api_version, kind, namespace) =
                ("v1".into(), Kind::VOLUME.name.into(), String::new());
            events.push(Event {
                api_version,
                kind,
                namespace,
                name,
                uid: Some(uid),
                reason,
                rule: "trash",
                note,
            });
        }
    }
}
