//! The fields of built-in kinds that exclude each other. The differential test holds each row against the API server.
//!
//! A union inside a list that merges as a whole, such as an autoscaler's `metrics`, an Ingress's `rules` or a
//! container's `envFrom`, needs no row, since no merge can leave anything behind there. Nor does the template of a Job
//! or a Pod, which cannot change at all.

use crate::model::Write;
use crate::object::{Json, Kind};

/// A field that has unions in it, or below it.
pub struct Place {
    pub key: &'static str,
    /// For a list, the member that identifies an item. The unions are then in each item.
    pub item_key: Option<&'static str>,
    pub unions: &'static [Union],
    pub inside: &'static [Place],
}

pub enum Union {
    /// At most one of these members.
    OneOf(&'static [&'static str]),
    /// Exactly one of them, so what remains of the place is invalid by itself.
    Chosen(&'static [&'static str]),
    /// `member` may be set only while `switch`, given as keys that are joined by dots, has the value `needs`.
    Tied {
        member: &'static [&'static str],
        switch: &'static str,
        needs: &'static str,
    },
    /// A list of ports, which merges by number and must not have a name twice.
    Ports {
        number: &'static str,
        must_be_named: bool,
    },
}

use Union::{Chosen, OneOf, Ports, Tied};

const fn at(key: &'static str, unions: &'static [Union], inside: &'static [Place]) -> Place {
    Place {
        key,
        item_key: None,
        unions,
        inside,
    }
}

const fn each(
    key: &'static str,
    item_key: &'static str,
    unions: &'static [Union],
    inside: &'static [Place],
) -> Place {
    Place {
        key,
        item_key: Some(item_key),
        unions,
        inside,
    }
}

const fn by_type(member: &'static [&'static str], needs: &'static str) -> Union {
    Tied {
        member,
        switch: "type",
        needs,
    }
}

#[rustfmt::skip]
const VOLUME_SOURCES: &[&str] = &[
    "emptyDir", "persistentVolumeClaim", "configMap", "secret", "hostPath", "projected", "downwardAPI", "csi",
    "ephemeral", "image", "nfs", "awsElasticBlockStore", "azureDisk", "azureFile", "cephfs", "cinder", "fc",
    "flexVolume", "flocker", "gcePersistentDisk", "gitRepo", "glusterfs", "iscsi", "photonPersistentDisk",
    "portworxVolume", "quobyte", "rbd", "scaleIO", "storageos", "vsphereVolume",
];
const PROBE: &[Union] = &[Chosen(&["exec", "httpGet", "tcpSocket", "grpc"])];
const HOOK: &[Union] = &[Chosen(&["exec", "httpGet", "tcpSocket", "sleep"])];
const VALUE_SOURCES: &[Union] = &[Chosen(&[
    "fieldRef",
    "resourceFieldRef",
    "configMapKeyRef",
    "secretKeyRef",
    "fileKeyRef",
])];
const PROFILE: &[Union] = &[by_type(&["localhostProfile"], "Localhost")];
const PROFILES: &[Place] = &[
    at("seccompProfile", PROFILE, &[]),
    at("appArmorProfile", PROFILE, &[]),
];
pub const DEFAULT_STRATEGY: &str = "RollingUpdate";
const ROLLING_UPDATE: &[Union] = &[by_type(&["rollingUpdate"], DEFAULT_STRATEGY)];

const CONTAINER_PORTS: &[Union] = &[Ports {
    number: "containerPort",
    must_be_named: false,
}];
const CONTAINER: &[Place] = &[
    at("livenessProbe", PROBE, &[]),
    at("readinessProbe", PROBE, &[]),
    at("startupProbe", PROBE, &[]),
    at(
        "lifecycle",
        &[],
        &[at("postStart", HOOK, &[]), at("preStop", HOOK, &[])],
    ),
    each(
        "env",
        "name",
        &[OneOf(&["value", "valueFrom"])],
        &[at("valueFrom", VALUE_SOURCES, &[])],
    ),
    each(
        "volumeMounts",
        "mountPath",
        &[OneOf(&["subPath", "subPathExpr"])],
        &[],
    ),
    at("securityContext", &[], PROFILES),
];

#[rustfmt::skip]
const TEMPLATE: Place = at("template", &[], &[at("spec", &[], &[
    each("containers", "name", CONTAINER_PORTS, CONTAINER),
    each("initContainers", "name", CONTAINER_PORTS, CONTAINER),
    each("volumes", "name", &[Chosen(VOLUME_SOURCES)], &[
        at("fc", &[OneOf(&["wwids", "targetWWNs"])], &[]),
        at("flocker", &[OneOf(&["datasetName", "datasetUUID"])], &[]),
    ]),
    each("resourceClaims", "name", &[Chosen(&["resourceClaimName", "resourceClaimTemplateName"])], &[]),
    at("securityContext", &[], PROFILES),
])]);

const SOURCE_RANGES: &[&str] = &[
    "metadata",
    "annotations",
    "service.beta.kubernetes.io/load-balancer-source-ranges",
];

/// The API server clears a Service's other fields by itself when the type changes.
#[rustfmt::skip]
const SERVICE: Place = at("", &[Tied { member: SOURCE_RANGES, switch: "spec.type", needs: "LoadBalancer" }], &[
    at("spec", &[by_type(&["loadBalancerSourceRanges"], "LoadBalancer"), Ports { number: "port", must_be_named: true }], &[]),
]);

macro_rules! in_spec {
    ($unions:expr, $inside:expr) => {
        at("", &[], &[at("spec", $unions, $inside)])
    };
}

#[rustfmt::skip]
const TABLE: &[(Kind<'static>, Place)] = &[
    (Kind::DEPLOYMENT, in_spec!(&[], &[TEMPLATE, at("strategy", ROLLING_UPDATE, &[])])),
    (Kind::STATEFUL_SET, in_spec!(&[], &[TEMPLATE, at("updateStrategy", ROLLING_UPDATE, &[])])),
    (Kind::new("apps", "DaemonSet"), in_spec!(&[], &[TEMPLATE])),
    (Kind::new("apps", "ReplicaSet"), in_spec!(&[], &[TEMPLATE])),
    (Kind::new("", "ReplicationController"), in_spec!(&[], &[TEMPLATE])),
    (Kind::new("", "PodTemplate"), at("", &[], &[TEMPLATE])),
    (Kind::new("batch", "CronJob"), in_spec!(&[], &[at("jobTemplate", &[], &[at("spec", &[], &[TEMPLATE])])])),
    (Kind::SERVICE, SERVICE),
    (Kind::new("policy", "PodDisruptionBudget"), in_spec!(&[OneOf(&["minAvailable", "maxUnavailable"])], &[])),
    (Kind::new("networking.k8s.io", "Ingress"), in_spec!(&[], &[
        at("defaultBackend", &[Chosen(&["service", "resource"])], &[
            at("service", &[], &[at("port", &[OneOf(&["name", "number"])], &[])]),
        ]),
    ])),
    (Kind::new("networking.k8s.io", "IngressClass"), in_spec!(&[], &[
        at("parameters", &[Tied { member: &["namespace"], switch: "scope", needs: "Namespace" }], &[]),
    ])),
    (Kind::CRD, in_spec!(&[], &[
        at("conversion", &[Tied { member: &["webhook"], switch: "strategy", needs: "Webhook" }], &[
            at("webhook", &[], &[at("clientConfig", &[OneOf(&["url", "service"])], &[])]),
        ]),
    ])),
    (Kind::new("flowcontrol.apiserver.k8s.io", "PriorityLevelConfiguration"), in_spec!(&[], &[
        at("limited", &[], &[at("limitResponse", &[by_type(&["queuing"], "Queue")], &[])]),
    ])),
    (Kind::new("apiregistration.k8s.io", "APIService"), in_spec!(&[OneOf(&["caBundle", "insecureSkipTLSVerify"])], &[])),
];

pub fn root(kind: Kind<'_>) -> Option<&'static Place> {
    TABLE
        .iter()
        .find(|(own, _)| *own == kind)
        .map(|(_, root)| root)
}

/// Whether a feature gate may drop this member after admission, which would leave its rival in force.
pub fn may_be_dropped(write: &Write<'_>, member: &str, value: Json<'_>) -> bool {
    match member {
        "sleep" => !write.is_at_least(34),
        "image" => !write.is_at_least(36),
        "fileKeyRef" => true,
        // A release that does not know the source has dropped it already.
        "valueFrom" => value.is_blank() || value.get("fileKeyRef").is_present(),
        _ => false,
    }
}

pub fn follow<'a>(value: Json<'a>, keys: &[&str]) -> Json<'a> {
    keys.iter().fold(value, |value, key| value.get(key))
}

impl Place {
    /// Whether some union here or below forbids a member of this name beside what `parent` has.
    pub fn excludes(&self, name: &str, parent: Json<'_>) -> bool {
        let forbids = |union: &Union| match union {
            OneOf(members) | Chosen(members) => {
                members.contains(&name)
                    && members.iter().any(|rival| parent.get(rival).is_present())
            }
            Tied {
                member,
                switch,
                needs,
            } => *member == [name] && !parent.at(switch).is(needs),
            Ports { .. } => false,
        };
        self.unions.iter().any(forbids)
            || self.inside.iter().any(|place| place.excludes(name, parent))
    }

    /// Whether `value`, which is at this place, has fields that exclude each other.
    pub fn is_broken_in(&self, value: Json<'_>) -> bool {
        let is_broken = |union: &Union| match union {
            OneOf(members) | Chosen(members) => {
                members
                    .iter()
                    .filter(|it| value.get(it).is_present())
                    .count()
                    > 1
            }
            Tied {
                member,
                switch,
                needs,
            } => follow(value, member).is_present() && !value.at(switch).is(needs),
            Ports { .. } => false,
        };
        let in_child = |child: &Self| match child.item_key {
            Some(_) => value
                .get(child.key)
                .items()
                .any(|item| child.is_broken_in(item)),
            None => child.is_broken_in(value.get(child.key)),
        };
        value.is_present()
            && (self.unions.iter().any(is_broken) || self.inside.iter().any(in_child))
    }
}
