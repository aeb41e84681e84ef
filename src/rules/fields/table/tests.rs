//! The rows for releases that the differential test has no API server for.

use serde_json::{Value, json};

use super::sections_for;
use crate::object::{Kind, Objects};
use crate::rules::trial::Trial;

pub fn is_refused(kind: Kind<'static>, release: Option<u16>, live: &Value, edit: &Value) -> bool {
    let write = Trial::new(kind, live, edit).on(release).write();
    let mut rows = sections_for(kind).flat_map(|section| &section.rows);
    rows.any(|row| {
        !row.violations(&write, &Objects::new(write.live, write.sent))
            .is_empty()
    })
}

#[test]
fn from_1_35_a_suspended_job_is_fixed_only_until_it_has_come_to_rest() {
    let pod = |spec| json!({"spec": {"template": {"spec": spec}}});
    let resized =
        pod(json!({"containers": [{"name": "c", "resources": {"limits": {"cpu": "1"}}}]}));
    let moved = pod(json!({"nodeSelector": {"a": "a"}}));
    let stopped = json!([{"type": "Suspended", "status": "True"}]);
    for (status, on_1_34, later) in [
        (json!({}), [true, false], [false, false]),
        (json!({"active": 1}), [true, false], [true, false]),
        (json!({"startTime": "t"}), [true, true], [true, true]),
        (
            json!({"startTime": "t", "conditions": stopped}),
            [true, true],
            [false, false],
        ),
        (
            json!({"startTime": "t", "conditions": stopped, "active": 1}),
            [true, true],
            [true, true],
        ),
    ] {
        let job = json!({"spec": {"suspend": true, "template": {"spec": {"containers": [{"name": "c"}]}}}, "status": status});
        for (release, expected) in [
            (Some(34), on_1_34),
            (Some(35), later),
            (Some(37), later),
            (None, later),
        ] {
            let refused = [&resized, &moved].map(|edit| is_refused(Kind::JOB, release, &job, edit));
            assert_eq!(refused, expected, "{release:?} {status}");
        }
    }
}

#[test]
fn of_a_jobs_scheduling_only_the_size_of_the_gang_may_change() {
    let job = |scheduling| json!({"spec": {"scheduling": scheduling}});
    let gang = |size: u8| job(json!({"schedulingPolicy": {"gang": {"minCount": size}}}));
    let refused = |live: &Value, edit: &Value| is_refused(Kind::JOB, Some(37), live, edit);
    assert!(!refused(&gang(1), &gang(2)));
    assert!(refused(
        &gang(1),
        &job(json!({"schedulingPolicy": {"gang": null, "basic": {}}}))
    ));
    assert!(refused(
        &gang(1),
        &job(json!({"disruptionMode": {"all": {}}}))
    ));
    assert!(
        !refused(
            &job(Value::Null),
            &job(json!({"disruptionMode": {"all": {}}}))
        ),
        "the gate may drop it"
    );
}

#[test]
fn from_1_37_the_api_server_keeps_a_pods_omitted_resources() {
    let pod = |resources| json!({"spec": {"resources": resources}});
    let live = pod(json!({"limits": {"cpu": "1"}, "requests": {"cpu": "1"}}));
    let refused = |edit: Value| {
        [Some(36), Some(37), None].map(|release| is_refused(Kind::POD, release, &live, &edit))
    };
    assert_eq!(refused(pod(Value::Null)), [true, false, false]);
    assert_eq!(refused(pod(json!({"requests": null}))), [true; 3]);
}
