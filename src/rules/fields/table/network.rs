//! The table's rows for Services and the other networking kinds.

use super::section::{RECREATE, Section};
use crate::model::Write;
use crate::model::constraint::Constraint;
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair};

pub fn sections() -> Vec<Section> {
    vec![
        service(),
        Section::fixed("networking.k8s.io", "IngressClass", &["spec.controller"]),
        Section::fixed("networking.k8s.io", "IPAddress", &["spec.parentRef"]),
        service_cidr(),
        endpoint_slice(),
    ]
}

fn service_cidr() -> Section {
    let cidrs = Constraint::fixed(&["spec.cidrs[0]", "spec.cidrs[1]"])
        .set_once()
        .never_kept();
    let remedy = "Revert this in Git, and add a new range";
    Section::new(
        Kind::new("networking.k8s.io", "ServiceCIDR"),
        remedy,
        vec![cidrs],
    )
}

fn endpoint_slice() -> Section {
    // Never restored, because the sent endpoints have addresses of the sent type.
    let address_type = Constraint::fixed(&["addressType"]).never_kept();
    Section::new(
        Kind::new("discovery.k8s.io", "EndpointSlice"),
        RECREATE,
        vec![address_type],
    )
}

fn service() -> Section {
    let rows = vec![
        address(&["spec.clusterIP"])
            .may_be_omitted()
            .kept_with(live_cluster_ips),
        allocated_address(&["spec.clusterIPs[0]", "spec.clusterIPs[1]"])
            .may_be_omitted()
            .when("clusterIP is unchanged", keeps_cluster_ip),
        allocated_address(&["spec.ipFamilies[0]"]).may_be_omitted(),
        allocated_address(&["spec.ipFamilies[1]"]).when(
            "only one IP family is sent while ipFamilyPolicy is not SingleStack",
            has_one_family_without_single_stack,
        ),
        Constraint::fixed(&["spec.type"]).never_kept().when(
            "a headless Service would get node ports",
            gives_headless_node_ports,
        ),
        Constraint::fixed(&["spec.healthCheckNodePort"])
            .set_once()
            .may_be_omitted()
            .when(
                "it stays a LoadBalancer with externalTrafficPolicy Local",
                stays_local_load_balancer,
            ),
        Constraint::fixed(&["spec.loadBalancerClass"])
            .gated_before(24)
            .assigned()
            .when("it stays a LoadBalancer", stays_load_balancer),
    ];
    let remedy = "Revert this in Git, or run `gitops-guard stuck` for the `mend` command that recreates it, which \
                  interrupts its traffic";
    Section::new(Kind::SERVICE, remedy, rows)
}

/// A row for an address field, which may be set once and is then immutable. The row does not apply if the live or the
/// sent type is `ExternalName`, because such a Service has no address.
fn address(paths: &[&str]) -> Constraint {
    Constraint::fixed(paths).set_once().when(
        "neither the old nor the new type is ExternalName",
        |write| {
            let service_type = write.pair("spec.type");
            !service_type.live.is("ExternalName") && !service_type.sent.is("ExternalName")
        },
    )
}

/// Like [`address`], but not for a headless Service, which has no allocated address and may change its IP families.
/// These fields are never restored one by one, because the addresses and the families must agree.
fn allocated_address(paths: &[&str]) -> Constraint {
    address(paths)
        .when("it is not headless", |write| !is_headless(write.live))
        .never_kept()
}

fn is_headless(service: Json<'_>) -> bool {
    service.at("spec.clusterIP").is("None")
}

fn keeps_cluster_ip(write: &Write<'_>) -> bool {
    !write.differs("spec.clusterIP")
}

fn has_one_family_without_single_stack(write: &Write<'_>) -> bool {
    let family_count = write.sent.at("spec.ipFamilies").items().count();
    family_count == 1 && !write.sent.at("spec.ipFamilyPolicy").is("SingleStack")
}

fn gives_headless_node_ports(write: &Write<'_>) -> bool {
    let sent_type = write.sent.at("spec.type");
    is_headless(write.live) && (sent_type.is("NodePort") || sent_type.is("LoadBalancer"))
}

fn stays_load_balancer(write: &Write<'_>) -> bool {
    let service_type = write.pair("spec.type");
    service_type.live.is("LoadBalancer") && service_type.sent.is("LoadBalancer")
}

fn stays_local_load_balancer(write: &Write<'_>) -> bool {
    let policy = write.pair("spec.externalTrafficPolicy");
    stays_load_balancer(write) && policy.live.is("Local") && policy.sent.is("Local")
}

/// Restores `clusterIPs` together with `clusterIP`, because the list must start with that address.
fn live_cluster_ips<'a>(write: &Write<'a>, _: &Pair<'a>) -> Option<Vec<Edit<'a>>> {
    // Give up if the sent Service has no ports and would get its address back: only a headless Service may lack ports.
    if !is_headless(write.live) && write.sent.at("spec.ports").is_blank() {
        return None;
    }
    let mut edits = Vec::new();
    if write.differs("spec.clusterIPs") {
        edits.push(Edit::restoring(write.pair("spec.clusterIPs")));
    }
    Some(edits)
}
