use super::section::Section;
use crate::model::Write;
use crate::model::constraint::Constraint;
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair};

pub fn sections() -> Vec<Section> {
    let cidrs = Constraint::fixed(&["spec.cidrs[0]", "spec.cidrs[1]"])
        .set_once()
        .never_kept();
    let slice = Constraint::fixed(&["addressType"]).never_kept();
    vec![
        service(),
        Section::fixed("networking.k8s.io", "IngressClass", &["spec.controller"]),
        Section::fixed("networking.k8s.io", "IPAddress", &["spec.parentRef"]),
        Section::new(
            Kind::new("networking.k8s.io", "ServiceCIDR"),
            "Revert this in Git, and add a new range",
            [cidrs],
        ),
        Section::new(
            Kind::new("discovery.k8s.io", "EndpointSlice"),
            super::section::RECREATE,
            [slice],
        ),
    ]
}

fn service() -> Section {
    let address = |paths| {
        Constraint::fixed(paths)
            .set_once()
            .when("neither type is ExternalName", has_addresses)
    };
    let routed = |paths| {
        address(paths)
            .when("it is not headless", |write| !is_headless(write.live))
            .never_kept()
    };
    let health_check = || {
        Constraint::fixed(&["spec.healthCheckNodePort"])
            .set_once()
            .when("it stays a LoadBalancer with policy Local", |write| {
                both(write, |spec| {
                    spec.get("type").is("LoadBalancer")
                        && spec.get("externalTrafficPolicy").is("Local")
                })
            })
    };
    let rows = [
        address(&["spec.clusterIP"])
            .may_be_omitted()
            .kept_with(other_addresses),
        routed(&["spec.clusterIPs[0]", "spec.clusterIPs[1]"])
            .may_be_omitted()
            .when("clusterIP is the live one", |write| {
                !write.differs("spec.clusterIP")
            }),
        routed(&["spec.ipFamilies[0]"]).may_be_omitted(),
        routed(&["spec.ipFamilies[1]"]).when(
            "one family is sent without policy SingleStack",
            |write| {
                let [families, policy] = write
                    .sent
                    .get("spec")
                    .pick(["ipFamilies", "ipFamilyPolicy"]);
                families.items().count() == 1 && !policy.is("SingleStack")
            },
        ),
        Constraint::fixed(&["spec.type"]).never_kept().when(
            "a headless Service would get node ports",
            |write| {
                let kind = write.sent.at("spec.type");
                is_headless(write.live) && (kind.is("NodePort") || kind.is("LoadBalancer"))
            },
        ),
        health_check().may_be_omitted(),
        Constraint::fixed(&["spec.loadBalancerClass"])
            .gated_before(24)
            .assigned()
            .when("it stays a LoadBalancer", |write| {
                both(write, |spec| spec.get("type").is("LoadBalancer"))
            }),
    ];
    let remedy = "Revert this in Git, or recreate the Service, which changes its addresses and load balancer";
    Section::new(Kind::SERVICE, remedy, rows)
}

fn both(write: &Write<'_>, holds: fn(Json<'_>) -> bool) -> bool {
    holds(write.live.get("spec")) && holds(write.sent.get("spec"))
}

fn has_addresses(write: &Write<'_>) -> bool {
    both(write, |spec| !spec.get("type").is("ExternalName"))
}

fn is_headless(service: Json<'_>) -> bool {
    service.at("spec.clusterIP").is("None")
}

/// Only a headless Service may have no ports.
fn other_addresses<'a>(write: &Write<'a>, _: &Pair<'a>) -> Option<Vec<Edit<'a>>> {
    let valid = is_headless(write.live) || !write.sent.at("spec.ports").is_blank();
    let addresses = write
        .differs("spec.clusterIPs")
        .then(|| Edit::restoring(write.pair("spec.clusterIPs")));
    valid.then(|| addresses.into_iter().collect())
}
