//! A property of `keeping`, under every order of two replicas, the binder, `restore`, a person and the clock.

use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::keeping::{entry, expired, holds_release};
use crate::object::Document;
use crate::policy::Policy;
use crate::rules::storage::Claims;
use crate::rules::storage::record::RECORD_KEY;
use crate::testing::seeded;

const KEPT_FOR: Duration = Duration::from_hours(2);

#[derive(Clone, Copy, Debug)]
enum Event {
    DeleteClaim,
    Binder,
    /// A replica reads the volume and decides, and later writes what it decided.
    Read(usize),
    Write(usize),
    AnHourPasses,
    /// `restore` reserves the volume, and a new claim takes it.
    Reserve,
    Bind,
    GivePolicyBack,
    PersonRetains,
    PersonRemovesRecord,
    PersonDamagesRecord,
}

struct World {
    policy: Policy,
    volume: Value,
    now: Timestamp,
    claim: Option<u32>,
    claims_made: u32,
    pending: [Option<Value>; 2],
    /// When the last claim went.
    orphaned: Option<Timestamp>,
    /// Whether a person has said that the volume is to stay.
    is_spared: bool,
    is_destroyed: bool,
}

impl World {
    fn new() -> Self {
        let claim = json!({"namespace": "shop", "name": "db", "uid": "0"});
        Self {
            policy: Policy::from_yaml("trash: {enabled: true, atLeast: 2h, atMost: 2h}").unwrap(),
            volume: json!({
                "metadata": {"uid": "v", "resourceVersion": "1"}, "status": {"phase": "Bound"},
                "spec": {"persistentVolumeReclaimPolicy": "Delete", "claimRef": claim},
            }),
            now: Timestamp::UNIX_EPOCH,
            claim: Some(0),
            claims_made: 1,
            pending: [None, None],
            orphaned: None,
            is_spared: false,
            is_destroyed: false,
        }
    }

    /// As the API server does, with its lock.
    fn patch(&mut self, patch: &Value) {
        let version = self.volume["metadata"]["resourceVersion"].clone();
        let mut patched = self.volume.clone();
        json_patch::merge(&mut patched, patch);
        if patched["metadata"]["resourceVersion"] == version && patched != self.volume {
            patched["metadata"]["resourceVersion"] =
                format!("{}1", version.as_str().unwrap()).into();
            self.volume = patched;
        }
    }

    fn has_record(&self) -> bool {
        self.volume["metadata"]["annotations"][RECORD_KEY].is_string()
    }

    fn take(&mut self, event: Event) {
        let text = self.volume.to_string();
        let document = Document::parse(&text).unwrap();
        let volume = document.root();
        let is_orphan = self.claim.is_none() && volume.at("spec.claimRef.uid").is_present();
        let is_released = volume.at("status.phase").is("Released");
        let is_retained = volume.at("spec.persistentVolumeReclaimPolicy").is("Retain");
        let record = |value: Value| json!({"metadata": {"annotations": {RECORD_KEY: value}}});
        match event {
            Event::DeleteClaim if self.claim.take().is_some() => self.orphaned = Some(self.now),
            Event::Binder if is_orphan && is_released => self.is_destroyed = !is_retained,
            Event::Binder if is_orphan => {
                let released = Document::parse(r#"{"status": {"phase": "Released"}}"#).unwrap();
                if !holds_release(&self.policy, &Claims::default(), volume, released.root()) {
                    self.patch(&json!({"status": {"phase": "Released"}}));
                }
            }
            Event::Read(replica) if is_orphan && !is_released => {
                self.pending[replica] =
                    entry(&self.policy, volume, self.now).map(|record| record.keeping(volume));
            }
            Event::Read(replica) => {
                self.pending[replica] = expired(&self.policy, volume, self.now)
                    .map(|record| record.giving_back(volume));
            }
            Event::Write(replica) => self.pending[replica]
                .take()
                .into_iter()
                .for_each(|patch| self.patch(&patch)),
            Event::AnHourPasses => self.now += Duration::from_hours(1),
            Event::Reserve if is_orphan && is_released && is_retained => {
                self.patch(&json!({"spec": {"claimRef": {"uid": null}}}));
                self.orphaned = None;
            }
            Event::Bind if volume.at("spec.claimRef.uid").is_absent() => {
                let uid = self.claims_made.to_string();
                (self.claim, self.claims_made) = (Some(self.claims_made), self.claims_made + 1);
                self.patch(
                    &json!({"spec": {"claimRef": {"uid": uid}}, "status": {"phase": "Bound"}}),
                );
            }
            Event::GivePolicyBack
                if self.claim.is_some() && self.has_record() && !self.is_spared =>
            {
                self.patch(&json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
            }
            Event::PersonRetains if !is_retained && !is_released => {
                self.patch(&json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
                self.is_spared = true;
            }
            Event::PersonRemovesRecord | Event::PersonDamagesRecord
                if is_retained && self.has_record() =>
            {
                self.patch(&record(if matches!(event, Event::PersonDamagesRecord) {
                    json!("{")
                } else {
                    Value::Null
                }));
                self.is_spared = true;
            }
            _ => {}
        }
    }
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        4 => Just(Event::DeleteClaim),
        8 => Just(Event::Binder),
        12 => (0..2_usize).prop_map(Event::Read),
        12 => (0..2_usize).prop_map(Event::Write),
        6 => Just(Event::AnHourPasses),
        3 => Just(Event::Reserve),
        3 => Just(Event::Bind),
        3 => Just(Event::GivePolicyBack),
        1 => prop::sample::select(&[Event::PersonRetains, Event::PersonRemovesRecord, Event::PersonDamagesRecord][..]),
    ]
}

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn a_volume_is_destroyed_only_after_its_time_and_then_for_sure(events in prop::collection::vec(any_event(), 0..80)) {
        use Event::{AnHourPasses, Binder, Read, Write};
        let settle = [Read(0), Write(0), Binder, AnHourPasses, AnHourPasses, Read(1), Write(1), Binder];
        let mut world = World::new();
        for event in events.into_iter().chain(settle) {
            world.take(event);
            if world.is_destroyed {
                prop_assert!(!world.is_spared && world.claim.is_none());
                prop_assert!(world.orphaned.is_some_and(|since| since + KEPT_FOR <= world.now));
                return Ok(());
            }
        }
        // A volume that someone rebound with the guard's `Retain` still on it stays too.
        let record_claim = format!(r#""uid":"{}""#, world.claims_made - 1);
        let is_its_record = world.volume["metadata"]["annotations"][RECORD_KEY].as_str().is_some_and(|record| record.contains(&record_claim));
        prop_assert!(world.is_spared || world.orphaned.is_none() || !is_its_record && world.claims_made > 1, "{}", world.volume);
    }
}
