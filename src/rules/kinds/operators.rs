//! The operators' kinds whose deletion destroys data, each with the setting that preserves the data.
//!
//! In doubt, a row assumes that data is destroyed. An operator may also take its deletion policy from a flag, a
//! namespace or another object. The guard cannot see those, so only the object's own setting counts.

use Condition::{Always, AnnotationIsNot, FieldIs, FieldIsNot, Given, LacksLabel};
use OperatorData::{Claims, Irreplaceable};

use super::conditions;
use crate::object::{Json, Kind};

pub struct OperatorKinds {
    /// The API group. A leading `*` matches any text.
    pub group: &'static str,
    /// The kinds in that group. `*` matches every kind.
    pub kinds: &'static [&'static str],
    pub data: OperatorData,
    destroyed: Condition,
}

#[derive(Clone, Copy)]
pub enum OperatorData {
    /// Data that the trash does not bring back, described by a noun phrase such as "its databases".
    Irreplaceable(&'static str),
    /// Only the claims that the operator has made, whose volumes the trash keeps.
    Claims,
}

/// When deleting the object destroys its data.
enum Condition {
    Always,
    /// The field at this path has this value.
    FieldIs(&'static str, &'static str),
    /// The field at this path is absent, or has another value.
    FieldIsNot(&'static str, &'static str),
    /// The annotation with this key is absent, or has another value.
    AnnotationIsNot(&'static str, &'static str),
    LacksLabel(&'static str),
    Given(fn(Json<'_>) -> bool),
}

const DATABASES: &str = "its databases";
const DATABASE: &str = "its database";
const CLAIMS_OR_BACKUPS: &str = "the PVCs or backups that its finalizers name";
pub(super) const CLOUD_RESOURCE: &str = "the cloud resource that it manages";

pub const TABLE: &[OperatorKinds] = &[
    OperatorKinds {
        group: "postgresql.cnpg.io",
        kinds: &["Cluster"],
        data: Irreplaceable(DATABASES),
        destroyed: Always,
    },
    OperatorKinds {
        group: "postgresql.cnpg.io",
        kinds: &["Database"],
        data: Irreplaceable(DATABASE),
        destroyed: FieldIs("spec.databaseReclaimPolicy", "delete"),
    },
    OperatorKinds {
        group: "postgres-operator.crunchydata.com",
        kinds: &["PostgresCluster"],
        data: Irreplaceable(DATABASES),
        destroyed: Always,
    },
    OperatorKinds {
        group: "acid.zalan.do",
        kinds: &["postgresql"],
        data: Irreplaceable(DATABASES),
        destroyed: Always,
    },
    OperatorKinds {
        group: "k8s.mariadb.com",
        kinds: &["Database"],
        data: Irreplaceable(DATABASE),
        destroyed: FieldIsNot("spec.cleanupPolicy", "Skip"),
    },
    // A MariaDB's StatefulSet owns the claims, so no claim names the MariaDB as its owner.
    OperatorKinds {
        group: "k8s.mariadb.com",
        kinds: &["MariaDB"],
        data: Irreplaceable(DATABASES),
        destroyed: FieldIs("spec.storage.pvcRetentionPolicy.whenDeleted", "Delete"),
    },
    OperatorKinds {
        group: "elasticsearch.k8s.elastic.co",
        kinds: &["Elasticsearch"],
        data: Irreplaceable("its indices"),
        destroyed: FieldIsNot("spec.volumeClaimDeletePolicy", "DeleteOnScaledownOnly"),
    },
    OperatorKinds {
        group: "kafka.strimzi.io",
        kinds: &["KafkaTopic"],
        data: Irreplaceable("its topic"),
        destroyed: AnnotationIsNot("strimzi.io/managed", "false"),
    },
    OperatorKinds {
        group: "kafka.strimzi.io",
        kinds: &["Kafka", "KafkaNodePool"],
        data: Irreplaceable("its brokers' data"),
        destroyed: Given(conditions::kafka_deletes_claims),
    },
    OperatorKinds {
        group: "ceph.rook.io",
        kinds: &["CephCluster"],
        data: Irreplaceable("its Ceph cluster"),
        destroyed: Always,
    },
    OperatorKinds {
        group: "ceph.rook.io",
        kinds: &["CephBlockPool"],
        data: Irreplaceable("its pool"),
        destroyed: Always,
    },
    OperatorKinds {
        group: "ceph.rook.io",
        kinds: &["CephFilesystem"],
        data: Irreplaceable("its file system"),
        destroyed: Given(conditions::rook_deletes_file_system),
    },
    OperatorKinds {
        group: "ceph.rook.io",
        kinds: &["CephObjectStore"],
        data: Irreplaceable("its pools"),
        destroyed: FieldIsNot("spec.preservePoolsOnDelete", "true"),
    },
    OperatorKinds {
        group: "ceph.rook.io",
        kinds: &["CephObjectZone"],
        data: Irreplaceable("its pools"),
        destroyed: FieldIs("spec.preservePoolsOnDelete", "false"),
    },
    OperatorKinds {
        group: "longhorn.io",
        kinds: &["Volume"],
        data: Irreplaceable("its replicas"),
        destroyed: Always,
    },
    OperatorKinds {
        group: "longhorn.io",
        kinds: &["Backup", "BackupVolume"],
        data: Irreplaceable("what it has in the backup store"),
        destroyed: LacksLabel("longhorn.io/delete-custom-resource-only"),
    },
    // A snapshot's deletion policy is on its VolumeSnapshotContent, which the guard does not watch.
    OperatorKinds {
        group: "snapshot.storage.k8s.io",
        kinds: &["VolumeSnapshot"],
        data: Irreplaceable("its snapshot"),
        destroyed: Always,
    },
    OperatorKinds {
        group: "snapshot.storage.k8s.io",
        kinds: &["VolumeSnapshotContent"],
        data: Irreplaceable("its snapshot"),
        destroyed: FieldIsNot("spec.deletionPolicy", "Retain"),
    },
    OperatorKinds {
        group: "*.services.k8s.aws",
        kinds: &["*"],
        data: Irreplaceable(CLOUD_RESOURCE),
        destroyed: Given(conditions::ack_deletes_resource),
    },
    OperatorKinds {
        group: "*.cnrm.cloud.google.com",
        kinds: &["*"],
        data: Irreplaceable(CLOUD_RESOURCE),
        destroyed: AnnotationIsNot("cnrm.cloud.google.com/deletion-policy", "abandon"),
    },
    OperatorKinds {
        group: "aiven.io",
        kinds: &[
            "AlloyDBOmni",
            "Cassandra",
            "Clickhouse",
            "ClickhouseDatabase",
            "Database",
            "Flink",
            "Grafana",
            "Kafka",
            "KafkaConnect",
            "KafkaTopic",
            "MySQL",
            "OpenSearch",
            "PostgreSQL",
            "Redis",
            "Valkey",
        ],
        data: Irreplaceable(CLOUD_RESOURCE),
        destroyed: AnnotationIsNot("controllers.aiven.io/deletion-policy", "Orphan"),
    },
    OperatorKinds {
        group: "*.azure.com",
        kinds: &["*"],
        data: Irreplaceable(CLOUD_RESOURCE),
        destroyed: Given(conditions::azure_deletes_resource),
    },
    // Crossplane deletes every composite before it deletes their CRD.
    OperatorKinds {
        group: "apiextensions.crossplane.io",
        kinds: &["CompositeResourceDefinition"],
        data: Irreplaceable("every composite resource of its kind"),
        destroyed: Always,
    },
    OperatorKinds {
        group: "pkg.crossplane.io",
        kinds: &["Configuration"],
        data: Irreplaceable("its definitions, and every composite resource of their kinds"),
        destroyed: Always,
    },
    OperatorKinds {
        group: "infra.contrib.fluxcd.io",
        kinds: &["Terraform"],
        data: Irreplaceable("the infrastructure that it manages"),
        destroyed: FieldIs("spec.destroyResourcesOnDeletion", "true"),
    },
    // A bucket's reclaim policy is on its StorageClass, which the guard does not watch.
    OperatorKinds {
        group: "objectbucket.io",
        kinds: &["ObjectBucketClaim"],
        data: Irreplaceable("its bucket"),
        destroyed: Always,
    },
    OperatorKinds {
        group: "kubevirt.io",
        kinds: &["VirtualMachine"],
        data: Irreplaceable("its disks"),
        destroyed: Given(conditions::virtual_machine_owns_disks),
    },
    OperatorKinds {
        group: "clickhouse.altinity.com",
        kinds: &["ClickHouseInstallation"],
        data: Irreplaceable(DATABASES),
        destroyed: Given(conditions::clickhouse_deletes_claims),
    },
    OperatorKinds {
        group: "pxc.percona.com",
        kinds: &["PerconaXtraDBCluster", "PerconaXtraDBClusterBackup"],
        data: Irreplaceable(CLAIMS_OR_BACKUPS),
        destroyed: Given(conditions::percona_deletes_data),
    },
    OperatorKinds {
        group: "psmdb.percona.com",
        kinds: &["PerconaServerMongoDB", "PerconaServerMongoDBBackup"],
        data: Irreplaceable(CLAIMS_OR_BACKUPS),
        destroyed: Given(conditions::percona_deletes_data),
    },
    OperatorKinds {
        group: "ps.percona.com",
        kinds: &["PerconaServerMySQL", "PerconaServerMySQLBackup"],
        data: Irreplaceable(CLAIMS_OR_BACKUPS),
        destroyed: Given(conditions::percona_deletes_data),
    },
    OperatorKinds {
        group: "pgv2.percona.com",
        kinds: &["PerconaPGCluster"],
        data: Irreplaceable(CLAIMS_OR_BACKUPS),
        destroyed: Given(conditions::percona_deletes_data),
    },
    OperatorKinds {
        group: "cluster.x-k8s.io",
        kinds: &["Cluster"],
        data: Irreplaceable("its workload cluster"),
        destroyed: Always,
    },
    OperatorKinds {
        group: "rabbitmq.com",
        kinds: &["Queue", "Vhost"],
        data: Irreplaceable("its messages"),
        destroyed: FieldIsNot("spec.deletionPolicy", "retain"),
    },
    OperatorKinds {
        group: "jetstream.nats.io",
        kinds: &["Stream", "KeyValue", "ObjectStore"],
        data: Irreplaceable("its content"),
        destroyed: FieldIsNot("spec.preventDelete", "true"),
    },
    OperatorKinds {
        group: "rabbitmq.com",
        kinds: &["RabbitmqCluster"],
        data: Claims,
        destroyed: Given(conditions::rabbitmq_has_claims),
    },
    OperatorKinds {
        group: "cassandra.datastax.com",
        kinds: &["CassandraDatacenter"],
        data: Claims,
        destroyed: Always,
    },
    OperatorKinds {
        group: "redis.redis.opstreelabs.in",
        kinds: &["Redis", "RedisCluster", "RedisReplication"],
        data: Claims,
        destroyed: Given(conditions::opstree_deletes_claims),
    },
    OperatorKinds {
        group: "cdi.kubevirt.io",
        kinds: &["DataVolume"],
        data: Claims,
        destroyed: Always,
    },
    OperatorKinds {
        group: "monitoring.coreos.com",
        kinds: &["Prometheus"],
        data: Claims,
        destroyed: Given(conditions::prometheus_deletes_claims),
    },
];

pub fn find(kind: Kind<'_>) -> Option<&'static OperatorKinds> {
    // These groups configure Config Connector itself, and manage no cloud resource.
    if kind.group.ends_with("core.cnrm.cloud.google.com") {
        return None;
    }
    TABLE.iter().find(|row| row.includes(kind))
}

impl OperatorKinds {
    fn includes(&self, kind: Kind<'_>) -> bool {
        let is_in_group = match self.group.strip_prefix('*') {
            Some(suffix) => kind.group.ends_with(suffix),
            None => kind.group == self.group,
        };
        is_in_group && (self.kinds == ["*"] || self.kinds.contains(&kind.name))
    }

    pub fn destroys(&self, object: Json<'_>) -> bool {
        match self.destroyed {
            Always => true,
            FieldIs(path, value) => has_value(object.at(path), value),
            FieldIsNot(path, value) => !has_value(object.at(path), value),
            AnnotationIsNot(key, value) => !object.at("metadata.annotations").get(key).is(value),
            LacksLabel(key) => object.at("metadata.labels").get(key).is_absent(),
            Given(condition) => condition(object),
        }
    }
}

/// Whether the field, which may be a string or a boolean, has this value.
fn has_value(field: Json<'_>, value: &str) -> bool {
    field.is(value) || field.text() == value
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    fn destroys(kind: &str, object: &Value) -> bool {
        let (name, group) = kind.split_once('.').unwrap();
        find(Kind::new(group, name)).is_some_and(|row| row.destroys(parse(object)))
    }

    #[test]
    fn a_kind_that_destroys_by_default_keeps_its_data_when_told() {
        let spec = |key: &str, value: Value| json!({"spec": {key: value}});
        let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
        for (kind, kept) in [
            (
                "Queue.rabbitmq.com",
                spec("deletionPolicy", json!("retain")),
            ),
            (
                "Vhost.rabbitmq.com",
                spec("deletionPolicy", json!("retain")),
            ),
            (
                "Stream.jetstream.nats.io",
                spec("preventDelete", json!(true)),
            ),
            (
                "KeyValue.jetstream.nats.io",
                spec("preventDelete", json!(true)),
            ),
            (
                "ObjectStore.jetstream.nats.io",
                spec("preventDelete", json!(true)),
            ),
            (
                "RabbitmqCluster.rabbitmq.com",
                spec("persistence", json!({"storage": "0Gi"})),
            ),
            (
                "DBInstance.rds.services.k8s.aws",
                annotated("services.k8s.aws/read-only", "True"),
            ),
            (
                "Database.k8s.mariadb.com",
                spec("cleanupPolicy", json!("Skip")),
            ),
            (
                "Elasticsearch.elasticsearch.k8s.elastic.co",
                spec("volumeClaimDeletePolicy", json!("DeleteOnScaledownOnly")),
            ),
            (
                "KafkaTopic.kafka.strimzi.io",
                annotated("strimzi.io/managed", "false"),
            ),
            (
                "CephFilesystem.ceph.rook.io",
                spec("preserveFilesystemOnDelete", json!(true)),
            ),
            (
                "CephFilesystem.ceph.rook.io",
                spec("preservePoolsOnDelete", json!(true)),
            ),
            (
                "CephObjectStore.ceph.rook.io",
                spec("preservePoolsOnDelete", json!(true)),
            ),
            (
                "Backup.longhorn.io",
                json!({"metadata": {"labels": {"longhorn.io/delete-custom-resource-only": "true"}}}),
            ),
            (
                "VolumeSnapshotContent.snapshot.storage.k8s.io",
                spec("deletionPolicy", json!("Retain")),
            ),
            (
                "Bucket.s3.services.k8s.aws",
                annotated("services.k8s.aws/deletion-policy", "retain"),
            ),
            (
                "SQLInstance.sql.cnrm.cloud.google.com",
                annotated("cnrm.cloud.google.com/deletion-policy", "abandon"),
            ),
            (
                "KafkaTopic.aiven.io",
                annotated("controllers.aiven.io/deletion-policy", "Orphan"),
            ),
        ] {
            assert!(destroys(kind, &json!({"spec": {}})), "{kind}");
            assert!(!destroys(kind, &kept), "{kind}");
        }
    }

    #[test]
    fn a_kind_that_keeps_by_default_destroys_when_told() {
        let jbod =
            json!({"type": "jbod", "volumes": [{"deleteClaim": false}, {"deleteClaim": true}]});
        let deleting = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
        for (kind, spec) in [
            (
                "Terraform.infra.contrib.fluxcd.io",
                json!({"destroyResourcesOnDeletion": true}),
            ),
            (
                "Prometheus.monitoring.coreos.com",
                json!({"storage": {"volumeClaimTemplate": {}}, "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}),
            ),
            ("Redis.redis.redis.opstreelabs.in", json!({"storage": {}})),
            (
                "RedisCluster.redis.redis.opstreelabs.in",
                json!({"storage": {"keepAfterDelete": true}, "kubernetesConfig": deleting}),
            ),
            (
                "Database.postgresql.cnpg.io",
                json!({"databaseReclaimPolicy": "delete"}),
            ),
            (
                "MariaDB.k8s.mariadb.com",
                json!({"storage": {"pvcRetentionPolicy": {"whenDeleted": "Delete"}}}),
            ),
            (
                "CephObjectZone.ceph.rook.io",
                json!({"preservePoolsOnDelete": false}),
            ),
            ("KafkaNodePool.kafka.strimzi.io", json!({"storage": jbod})),
            (
                "Kafka.kafka.strimzi.io",
                json!({"zookeeper": {"storage": {"deleteClaim": true}}}),
            ),
        ] {
            assert!(!destroys(kind, &json!({"spec": {}})), "{kind}");
            assert!(destroys(kind, &json!({"spec": spec})), "{kind}");
        }
    }

    #[test]
    #[expect(clippy::too_many_lines, reason = "its cases share one setup")]
    fn a_kind_with_a_condition_of_its_own_follows_its_operator() {
        let finalized = |name: &str| json!({"metadata": {"finalizers": ["other", name]}});
        let clickhouse = |default: Value, own: Value| {
            let templates = json!({"volumeClaimTemplates": [{"reclaimPolicy": own}]});
            json!({"spec": {"defaults": {"storageManagement": {"reclaimPolicy": default}}, "templates": templates}})
        };
        let azure = |version: &str, policy: Value| {
            let annotations = json!({"serviceoperator.azure.com/reconcile-policy": policy});
            json!({"apiVersion": format!("a.azure.com/{version}"), "metadata": {"annotations": annotations}})
        };
        let installation = "ClickHouseInstallation.clickhouse.altinity.com";
        for (kind, object, expected) in [
            (
                "RedisReplication.redis.redis.opstreelabs.in",
                json!({"spec": {"storage": {"keepAfterDelete": true}}}),
                false,
            ),
            ("Configuration.pkg.crossplane.io", json!({}), true),
            (
                "CassandraDatacenter.cassandra.datastax.com",
                json!({}),
                true,
            ),
            ("DataVolume.cdi.kubevirt.io", json!({}), true),
            (
                "PerconaXtraDBCluster.pxc.percona.com",
                finalized("percona.com/delete-pxc-pvc"),
                true,
            ),
            (
                "PerconaXtraDBCluster.pxc.percona.com",
                finalized("percona.com/delete-pxc-pods-in-order"),
                false,
            ),
            (
                "PerconaXtraDBClusterBackup.pxc.percona.com",
                finalized("delete-s3-backup"),
                true,
            ),
            (
                "PerconaServerMongoDB.psmdb.percona.com",
                finalized("percona.com/delete-pitr-chunks"),
                true,
            ),
            (
                "PerconaPGCluster.pgv2.percona.com",
                finalized("percona.com/delete-backups"),
                true,
            ),
            (
                "PerconaServerMySQL.ps.percona.com",
                finalized("percona.com/delete-ssl"),
                false,
            ),
            (installation, clickhouse(Value::Null, Value::Null), true),
            (
                installation,
                clickhouse(json!("Retain"), Value::Null),
                false,
            ),
            (
                installation,
                clickhouse(json!("Retain"), json!("Delete")),
                true,
            ),
            (
                installation,
                clickhouse(json!("Delete"), json!("Retain")),
                false,
            ),
            (
                installation,
                json!({"spec": {"useTemplates": [{"name": "disks"}]}}),
                true,
            ),
            (installation, json!({"spec": {}}), false),
            (
                "VirtualMachine.kubevirt.io",
                json!({"spec": {"dataVolumeTemplates": [{}]}}),
                true,
            ),
            ("VirtualMachine.kubevirt.io", json!({"spec": {}}), false),
            (
                "StorageAccount.storage.azure.com",
                azure("v1api20230101", Value::Null),
                true,
            ),
            (
                "StorageAccount.storage.azure.com",
                azure("v20250601", json!("manage")),
                true,
            ),
            (
                "StorageAccount.storage.azure.com",
                azure("v1api20230101", json!("detach-on-delete")),
                false,
            ),
            (
                "AKSNodeClass.karpenter.azure.com",
                azure("v1beta1", Value::Null),
                false,
            ),
            ("ObjectBucketClaim.objectbucket.io", json!({}), true),
        ] {
            assert_eq!(destroys(kind, &object), expected, "{kind} {object}");
        }
    }

    #[test]
    fn the_neighbours_of_a_row_hold_nothing() {
        for kind in [
            "Pooler.postgresql.cnpg.io",
            "Cluster.management.cattle.io",
            "FieldExport.services.k8s.aws",
            "ConfigConnectorContext.core.cnrm.cloud.google.com",
            "ServiceUser.aiven.io",
            "Consumer.jetstream.nats.io",
            "RedisSentinel.redis.redis.opstreelabs.in",
        ] {
            assert!(!destroys(kind, &json!({})), "{kind}");
        }
    }
}
