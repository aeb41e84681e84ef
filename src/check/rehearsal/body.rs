//! Turns a manifest into the body of a rehearsal's request.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::cluster::Address;
use crate::manifest::unknown::is_wholly_unknown;

/// Returns the manifest as it is sent to `address`.
///
/// The result omits the fields left over from an export, which other rules report. It also omits values whose type is
/// unknown, such as a variable that may expand to a number.
pub fn sendable(manifest: &Value, address: Address<'_>) -> Value {
    let mut body = manifest.clone();
    remove_unknown_values(&mut body);
    let namespace = if address.resource.namespaced {
        json!(address.namespace)
    } else {
        Value::Null
    };
    let cleanup = json!({
        "metadata": {
            "namespace": namespace,
            "resourceVersion": null,
            "uid": null,
            "managedFields": null,
            "creationTimestamp": null,
        },
        "sops": null,
        "status": null,
    });
    json_patch::merge(&mut body, &cleanup);
    body
}

fn remove_unknown_values(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !is_wholly_unknown(member));
            members.values_mut().for_each(remove_unknown_values);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_unknown_values),
        _ => {}
    }
}

/// Takes out the addresses and the IP families of a Service, which fit the ranges of the user's cluster and not those
/// of the throwaway API server. `clusterIP: None` is not an address, and stays.
pub fn remove_service_addresses(service: &mut Value) {
    let Some(Value::Object(spec)) = service.get_mut("spec") else {
        return;
    };
    spec.retain(|key, value| match key.as_str() {
        "clusterIP" => !is_ip_address(value),
        "clusterIPs" => !is_ip_address(&value[0]),
        "ipFamilies" | "ipFamilyPolicy" => false,
        _ => true,
    });
}

fn is_ip_address(value: &Value) -> bool {
    value
        .as_str()
        .is_some_and(|text| text.parse::<IpAddr>().is_ok())
}
