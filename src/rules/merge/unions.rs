//! The table of unions: the fields of built-in kinds that exclude each other. The rule for leftover fields searches it,
//! and the safeguards consult it before they put a field back. The differential test checks each row against a real API
//! server.
//!
//! A union inside an atomic list, such as an autoscaler's `metrics`, an Ingress's `rules` or a container's `envFrom`,
//! needs no row, since a merge replaces the whole list. Nor does the template of a Job or a Pod, which cannot change at
//! all.

use crate::model::Write;
use crate::object::{Json, Kind};

/// A field that has unions among its members, or further down.
pub struct Field {
    pub key: &'static str,
    /// For a list, this is the member that identifies an item. The unions are then in each item.
    pub merge_key: Option<&'static str>,
    pub unions: &'static [Union],
    pub children: &'static [Field],
}

pub enum Union {
    AtMostOneOf(&'static [&'static str]),
    /// Like `AtMostOneOf`, but one of the members is required.
    ExactlyOneOf(&'static [&'static str]),
    Dependent(Dependent),
    Ports(Ports),
}

/// A member that may be set only while a discriminator, such as `type`, has a certain value.
pub struct Dependent {
    /// The keys that lead to the member.
    pub member: &'static [&'static str],
    /// The keys that lead to the discriminator.
    pub discriminator: &'static [&'static str],
    pub required_value: &'static str,
}

/// The list `ports`, which merges by number and must not have a name twice.
pub struct Ports {
    pub number_key: &'static str,
    /// Whether a port needs a name as soon as there are two.
    pub must_be_named: bool,
}

/// The API server makes this the type of a strategy that has none, and fills in its block.
const DEFAULT_STRATEGY: &str = "RollingUpdate";

const PROBE_HANDLER: Union = Union::ExactlyOneOf(&["exec", "httpGet", "tcpSocket", "grpc"]);
const HOOK_HANDLER: Union = Union::ExactlyOneOf(&["exec", "httpGet", "tcpSocket", "sleep"]);
const VALUE_SOURCE: Union = Union::ExactlyOneOf(&[
    "fieldRef",
    "resourceFieldRef",
    "configMapKeyRef",
    "secretKeyRef",
    "fileKeyRef",
]);
const VOLUME_SOURCE: Union = Union::ExactlyOneOf(&[
    "emptyDir",
    "persistentVolumeClaim",
    "configMap",
    "secret",
    "hostPath",
    "projected",
    "downwardAPI",
    "csi",
    "ephemeral",
    "image",
    "nfs",
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cephfs",
    "cinder",
    "fc",
    "flexVolume",
    "flocker",
    "gcePersistentDisk",
    "gitRepo",
    "glusterfs",
    "iscsi",
    "photonPersistentDisk",
    "portworxVolume",
    "quobyte",
    "rbd",
    "scaleIO",
    "storageos",
    "vsphereVolume",
]);
const RESOURCE_CLAIM_SOURCE: Union =
    Union::ExactlyOneOf(&["resourceClaimName", "resourceClaimTemplateName"]);
const LOCALHOST_PROFILE: Union = only_with_type(&["localhostProfile"], "Localhost");
const ROLLING_UPDATE: Union = only_with_type(&["rollingUpdate"], DEFAULT_STRATEGY);
const CONTAINER_PORTS: Union = Union::Ports(Ports {
    number_key: "containerPort",
    must_be_named: false,
});

const SECURITY_CONTEXT: Field = object("securityContext").children(&[
    object("seccompProfile").unions(&[LOCALHOST_PROFILE]),
    object("appArmorProfile").unions(&[LOCALHOST_PROFILE]),
]);

const CONTAINER_FIELDS: &[Field] = &[
    object("livenessProbe").unions(&[PROBE_HANDLER]),
    object("readinessProbe").unions(&[PROBE_HANDLER]),
    object("startupProbe").unions(&[PROBE_HANDLER]),
    object("lifecycle").children(&[
        object("postStart").unions(&[HOOK_HANDLER]),
        object("preStop").unions(&[HOOK_HANDLER]),
    ]),
    list("env", "name")
        .unions(&[Union::AtMostOneOf(&["value", "valueFrom"])])
        .children(&[object("valueFrom").unions(&[VALUE_SOURCE])]),
    list("volumeMounts", "mountPath").unions(&[Union::AtMostOneOf(&["subPath", "subPathExpr"])]),
    SECURITY_CONTEXT,
];

const POD_SPEC: Field = object("spec").children(&[
    list("containers", "name")
        .unions(&[CONTAINER_PORTS])
        .children(CONTAINER_FIELDS),
    list("initContainers", "name")
        .unions(&[CONTAINER_PORTS])
        .children(CONTAINER_FIELDS),
    list("volumes", "name").unions(&[VOLUME_SOURCE]).children(&[
        object("fc").unions(&[Union::AtMostOneOf(&["wwids", "targetWWNs"])]),
        object("flocker").unions(&[Union::AtMostOneOf(&["datasetName", "datasetUUID"])]),
    ]),
    list("resourceClaims", "name").unions(&[RESOURCE_CLAIM_SOURCE]),
    SECURITY_CONTEXT,
]);
const TEMPLATE: Field = object("template").children(&[POD_SPEC]);
const SPEC_WITH_TEMPLATE: Field = object("spec").children(&[TEMPLATE]);

const DEPLOYMENT_SPEC: Field =
    object("spec").children(&[TEMPLATE, object("strategy").unions(&[ROLLING_UPDATE])]);
const STATEFUL_SET_SPEC: Field =
    object("spec").children(&[TEMPLATE, object("updateStrategy").unions(&[ROLLING_UPDATE])]);
const CRON_JOB_SPEC: Field =
    object("spec").children(&[object("jobTemplate").children(&[SPEC_WITH_TEMPLATE])]);

/// The API server clears a Service's other fields by itself when the type changes.
const SERVICE_SPEC: Field = object("spec").unions(&[
    only_with_type(&["loadBalancerSourceRanges"], "LoadBalancer"),
    Union::Ports(Ports {
        number_key: "port",
        must_be_named: true,
    }),
]);
const SOURCE_RANGES_ANNOTATION: Union = Union::Dependent(Dependent {
    member: &[
        "metadata",
        "annotations",
        "service.beta.kubernetes.io/load-balancer-source-ranges",
    ],
    discriminator: &["spec", "type"],
    required_value: "LoadBalancer",
});

const DISRUPTION_BUDGET_SPEC: Field =
    object("spec").unions(&[Union::AtMostOneOf(&["minAvailable", "maxUnavailable"])]);

const BACKEND_PORT: Field = object("port").unions(&[Union::AtMostOneOf(&["name", "number"])]);
const DEFAULT_BACKEND: Field = object("defaultBackend")
    .unions(&[Union::ExactlyOneOf(&["service", "resource"])])
    .children(&[object("service").children(&[BACKEND_PORT])]);
const INGRESS_SPEC: Field = object("spec").children(&[DEFAULT_BACKEND]);

const PARAMETERS_NAMESPACE: Union = Union::Dependent(Dependent {
    member: &["namespace"],
    discriminator: &["scope"],
    required_value: "Namespace",
});
const INGRESS_CLASS_SPEC: Field =
    object("spec").children(&[object("parameters").unions(&[PARAMETERS_NAMESPACE])]);

const CONVERSION_WEBHOOK: Union = Union::Dependent(Dependent {
    member: &["webhook"],
    discriminator: &["strategy"],
    required_value: "Webhook",
});
const CLIENT_CONFIG: Field =
    object("clientConfig").unions(&[Union::AtMostOneOf(&["url", "service"])]);
const CONVERSION: Field = object("conversion")
    .unions(&[CONVERSION_WEBHOOK])
    .children(&[object("webhook").children(&[CLIENT_CONFIG])]);
const CRD_SPEC: Field = object("spec").children(&[CONVERSION]);

const LIMIT_RESPONSE: Field =
    object("limitResponse").unions(&[only_with_type(&["queuing"], "Queue")]);
const PRIORITY_LEVEL_SPEC: Field =
    object("spec").children(&[object("limited").children(&[LIMIT_RESPONSE])]);

const API_SERVICE_SPEC: Field =
    object("spec").unions(&[Union::AtMostOneOf(&["caBundle", "insecureSkipTLSVerify"])]);

/// The unions of a kind, as a tree whose root is the whole object.
pub fn of_kind(kind: Kind<'_>) -> Option<Field> {
    let mut root = object("");
    root.children = match (kind.group, kind.name) {
        ("apps", "Deployment") => &[DEPLOYMENT_SPEC],
        ("apps", "StatefulSet") => &[STATEFUL_SET_SPEC],
        ("apps", "DaemonSet" | "ReplicaSet") | ("", "ReplicationController") => {
            &[SPEC_WITH_TEMPLATE]
        }
        ("", "PodTemplate") => &[TEMPLATE],
        ("batch", "CronJob") => &[CRON_JOB_SPEC],
        ("", "Service") => &[SERVICE_SPEC],
        ("policy", "PodDisruptionBudget") => &[DISRUPTION_BUDGET_SPEC],
        ("networking.k8s.io", "Ingress") => &[INGRESS_SPEC],
        ("networking.k8s.io", "IngressClass") => &[INGRESS_CLASS_SPEC],
        ("apiextensions.k8s.io", "CustomResourceDefinition") => &[CRD_SPEC],
        ("flowcontrol.apiserver.k8s.io", "PriorityLevelConfiguration") => &[PRIORITY_LEVEL_SPEC],
        ("apiregistration.k8s.io", "APIService") => &[API_SERVICE_SPEC],
        _ => return None,
    };
    if kind == Kind::SERVICE {
        root.unions = &[SOURCE_RANGES_ANNOTATION];
    }
    Some(root)
}

/// Whether a feature gate may drop this member after admission, which would leave the union's old
/// member in force.
pub fn may_be_dropped_by_gate(write: &Write<'_>, member: &str, value: Json<'_>) -> bool {
    match member {
        "sleep" => !write.is_at_least(34),
        "image" => !write.is_at_least(36),
        "fileKeyRef" => true,
        // A Kubernetes version that does not know the source has dropped it already, and left the block empty.
        "valueFrom" => value.is_blank() || value.get("fileKeyRef").is_present(),
        _ => false,
    }
}

/// The value that `keys` lead to. Unlike `Json::at`, this takes a key with a dot in it.
pub fn follow<'a>(value: Json<'a>, keys: &[&str]) -> Json<'a> {
    keys.iter().fold(value, |value, key| value.get(key))
}

const fn object(key: &'static str) -> Field {
    Field {
        key,
        merge_key: None,
        unions: &[],
        children: &[],
    }
}

const fn list(key: &'static str, merge_key: &'static str) -> Field {
    Field {
        merge_key: Some(merge_key),
        ..object(key)
    }
}

const fn only_with_type(member: &'static [&'static str], required_type: &'static str) -> Union {
    Union::Dependent(Dependent {
        member,
        discriminator: &["type"],
        required_value: required_type,
    })
}

impl Field {
    const fn unions(self, unions: &'static [Union]) -> Self {
        Self { unions, ..self }
    }

    const fn children(self, children: &'static [Self]) -> Self {
        Self { children, ..self }
    }

    /// Whether any union of this field, or of one below it, forbids adding `key` to `parent`.
    pub fn forbids(&self, key: &str, parent: Json<'_>) -> bool {
        self.unions.iter().any(|union| union.forbids(key, parent))
            || self.children.iter().any(|child| child.forbids(key, parent))
    }

    /// Whether `value`, the value of this field, has members that exclude each other at any depth.
    pub fn is_violated_in(&self, value: Json<'_>) -> bool {
        if value.is_absent() {
            return false;
        }
        if self.unions.iter().any(|union| union.is_violated_in(value)) {
            return true;
        }
        self.children.iter().any(|child| {
            let child_value = value.get(child.key);
            if child.merge_key.is_some() {
                child_value.items().any(|item| child.is_violated_in(item))
            } else {
                child.is_violated_in(child_value)
            }
        })
    }
}

impl Union {
    fn forbids(&self, key: &str, parent: Json<'_>) -> bool {
        match self {
            Self::AtMostOneOf(members) | Self::ExactlyOneOf(members) => {
                members.contains(&key) && !members_set_in(parent, members).is_empty()
            }
            Self::Dependent(dependent) => {
                dependent.member == [key] && !dependent.is_allowed_in(parent)
            }
            Self::Ports(_) => false,
        }
    }

    fn is_violated_in(&self, parent: Json<'_>) -> bool {
        match self {
            Self::AtMostOneOf(members) | Self::ExactlyOneOf(members) => {
                members_set_in(parent, members).len() > 1
            }
            Self::Dependent(dependent) => dependent.is_violated_in(parent),
            Self::Ports(_) => false,
        }
    }
}

impl Dependent {
    pub fn is_allowed_in(&self, parent: Json<'_>) -> bool {
        follow(parent, self.discriminator).is(self.required_value)
    }

    pub fn is_violated_in(&self, parent: Json<'_>) -> bool {
        follow(parent, self.member).is_present() && !self.is_allowed_in(parent)
    }

    /// Whether the API server sets the discriminator and fills in the member by default.
    pub fn is_default(&self) -> bool {
        self.required_value == DEFAULT_STRATEGY
    }
}

pub fn members_set_in(parent: Json<'_>, members: &[&'static str]) -> Vec<&'static str> {
    members
        .iter()
        .copied()
        .filter(|member| parent.get(member).is_present())
        .collect()
}
