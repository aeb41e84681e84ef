//! Tests the rows for the releases that the differential test has no API server for.

use serde_json::{Value, json};

use super::sections_for;
use crate::object::{Kind, Objects};
use crate::rules::test_write::TestWrite;

/// Whether any row refuses a merge of `edit` into `live`.
pub fn is_refused(kind: Kind<'static>, release: Option<u16>, live: &Value, edit: &Value) -> bool {
    let write = TestWrite::new(kind, live, edit).on(release).write();
    let objects = Objects::new(write.live, write.sent);
    let mut rows = sections_for(kind).flat_map(|section| &section.rows);
    rows.any(|row| !row.violations(&write, &objects).is_empty())
}

/// Which changes to a suspended Job's template are refused.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Fixed {
    resources: bool,
    placement: bool,
}

const NOTHING: Fixed = Fixed {
    resources: false,
    placement: false,
};
const ONLY_RESOURCES: Fixed = Fixed {
    resources: true,
    placement: false,
};
const BOTH: Fixed = Fixed {
    resources: true,
    placement: true,
};

fn fixed_in_suspended_job(release: Option<u16>, status: &Value) -> Fixed {
    let job = json!({
        "spec": {"suspend": true, "template": {"spec": {"containers": [{"name": "c"}]}}},
        "status": status,
    });
    let refuses = |pod_spec: Value| {
        let edit = json!({"spec": {"template": {"spec": pod_spec}}});
        is_refused(Kind::JOB, release, &job, &edit)
    };
    let resized = json!({"name": "c", "resources": {"limits": {"cpu": "1"}}});
    Fixed {
        resources: refuses(json!({"containers": [resized]})),
        placement: refuses(json!({"nodeSelector": {"a": "a"}})),
    }
}

#[test]
fn from_1_35_a_suspended_job_is_fixed_only_until_it_has_come_to_rest() {
    let suspended = json!([{"type": "Suspended", "status": "True"}]);
    let stopped = json!({"startTime": "t", "conditions": suspended});
    let stopping = json!({"startTime": "t", "conditions": suspended, "active": 1});
    for (status, on_1_34, later) in [
        (json!({}), ONLY_RESOURCES, NOTHING),
        (json!({"active": 1}), ONLY_RESOURCES, ONLY_RESOURCES),
        (json!({"startTime": "t"}), BOTH, BOTH),
        (stopped, BOTH, NOTHING),
        (stopping, BOTH, BOTH),
    ] {
        assert_eq!(
            fixed_in_suspended_job(Some(34), &status),
            on_1_34,
            "{status}"
        );
        for release in [Some(35), Some(37), None] {
            let fixed = fixed_in_suspended_job(release, &status);
            assert_eq!(fixed, later, "{release:?} {status}");
        }
    }
}

#[test]
fn of_a_jobs_scheduling_only_the_size_of_the_gang_may_change() {
    let job = |scheduling| json!({"spec": {"scheduling": scheduling}});
    let gang = |size: u8| job(json!({"schedulingPolicy": {"gang": {"minCount": size}}}));
    let basic = job(json!({"schedulingPolicy": {"gang": null, "basic": {}}}));
    let disrupted = job(json!({"disruptionMode": {"all": {}}}));
    let refuses = |live: &Value, edit: &Value| is_refused(Kind::JOB, Some(37), live, edit);

    assert!(!refuses(&gang(1), &gang(2)));
    assert!(refuses(&gang(1), &basic));
    assert!(refuses(&gang(1), &disrupted));
    assert!(
        !refuses(&job(Value::Null), &disrupted),
        "the gate may drop it"
    );
}

#[test]
fn from_1_37_the_api_server_keeps_a_pods_omitted_resources() {
    let pod = |resources| json!({"spec": {"resources": resources}});
    let live = pod(json!({"limits": {"cpu": "1"}, "requests": {"cpu": "1"}}));

    let omitted = pod(Value::Null);
    assert!(is_refused(Kind::POD, Some(36), &live, &omitted));
    assert!(!is_refused(Kind::POD, Some(37), &live, &omitted));
    assert!(!is_refused(Kind::POD, None, &live, &omitted));

    let without_requests = pod(json!({"requests": null}));
    for release in [Some(36), Some(37), None] {
        assert!(is_refused(Kind::POD, release, &live, &without_requests));
    }
}
