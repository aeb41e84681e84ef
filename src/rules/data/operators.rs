//! Operators' kinds whose deletion destroys something outside Kubernetes, each with its own way to keep it.
//!
//! A row errs towards holding data. Where an operator also takes its policy from a flag, a namespace or another
//! object, which the guard cannot see, only the object's own setting counts.

use crate::object::{Json, Kind};

pub struct Row {
    /// It may start with `*`.
    pub group: &'static str,
    /// `*` stands for all.
    pub kinds: &'static [&'static str],
    /// Continues "would destroy".
    pub holds: &'static str,
    destroys: When,
}

enum When {
    Always,
    /// If the value at these keys, as text, is this one. So the default keeps the data.
    Is(&'static str, &'static str),
    /// Unless one of these is. So the default destroys the data.
    Unless(&'static [(&'static str, &'static str)]),
    UnlessAnnotated(&'static str, &'static str),
    UnlessLabelled(&'static str),
    Given(fn(Json<'_>) -> bool),
}

use When::{Always, Given, Is, Unless, UnlessAnnotated, UnlessLabelled};

const fn row(
    group: &'static str,
    kinds: &'static [&'static str],
    holds: &'static str,
    destroys: When,
) -> Row {
    Row {
        group,
        kinds,
        holds,
        destroys,
    }
}

const DATABASES: &str = "its databases";
const DATABASE: &str = "its database";
pub(super) const CLOUD_RESOURCE: &str = "the cloud resource that it manages";
const CLAIMS_OR_BACKUPS: &str = "the claims or backups that its finalizers name";
const PERCONA: When = Given(|object| {
    object
        .at("metadata.finalizers")
        .items()
        .any(|it| percona_deletes_data(&it.string()))
});
const PRESERVES_POOLS: (&str, &str) = ("spec.preservePoolsOnDelete", "true");

#[rustfmt::skip]
const AIVEN: &[&str] = &[
    "AlloyDBOmni", "Cassandra", "Clickhouse", "ClickhouseDatabase", "Database", "Flink", "Grafana", "Kafka",
    "KafkaConnect", "KafkaTopic", "MySQL", "OpenSearch", "PostgreSQL", "Redis", "Valkey",
];

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row("postgresql.cnpg.io", &["Cluster"], DATABASES, Always),
    row("postgresql.cnpg.io", &["Database"], DATABASE, Is("spec.databaseReclaimPolicy", "delete")),
    row("postgres-operator.crunchydata.com", &["PostgresCluster"], DATABASES, Always),
    row("acid.zalan.do", &["postgresql"], DATABASES, Always),
    row("k8s.mariadb.com", &["Database"], DATABASE, Unless(&[("spec.cleanupPolicy", "Skip")])),
    // Its StatefulSet owns the claims, so they do not name it.
    row("k8s.mariadb.com", &["MariaDB"], DATABASES, Is("spec.storage.pvcRetentionPolicy.whenDeleted", "Delete")),
    row("elasticsearch.k8s.elastic.co", &["Elasticsearch"], "its indices",
        Unless(&[("spec.volumeClaimDeletePolicy", "DeleteOnScaledownOnly")])),
    row("kafka.strimzi.io", &["KafkaTopic"], "its topic", UnlessAnnotated("strimzi.io/managed", "false")),
    row("kafka.strimzi.io", &["Kafka", "KafkaNodePool"], "its brokers' data", Given(kafka_deletes_claims)),
    row("ceph.rook.io", &["CephCluster"], "its Ceph cluster", Always),
    row("ceph.rook.io", &["CephBlockPool"], "its pool", Always),
    row("ceph.rook.io", &["CephFilesystem"], "its file system",
        Unless(&[("spec.preserveFilesystemOnDelete", "true"), PRESERVES_POOLS])),
    row("ceph.rook.io", &["CephObjectStore"], "its pools", Unless(&[PRESERVES_POOLS])),
    row("ceph.rook.io", &["CephObjectZone"], "its pools", Is("spec.preservePoolsOnDelete", "false")),
    row("longhorn.io", &["Volume"], "its replicas", Always),
    row("longhorn.io", &["Backup", "BackupVolume"], "what it has in the backup store",
        UnlessLabelled("longhorn.io/delete-custom-resource-only")),
    // Its policy is on its content.
    row("snapshot.storage.k8s.io", &["VolumeSnapshot"], "its snapshot", Always),
    row("snapshot.storage.k8s.io", &["VolumeSnapshotContent"], "its snapshot",
        Unless(&[("spec.deletionPolicy", "Retain")])),
    row("*.services.k8s.aws", &["*"], CLOUD_RESOURCE, UnlessAnnotated("services.k8s.aws/deletion-policy", "retain")),
    row("*.cnrm.cloud.google.com", &["*"], CLOUD_RESOURCE,
        UnlessAnnotated("cnrm.cloud.google.com/deletion-policy", "abandon")),
    row("aiven.io", AIVEN, CLOUD_RESOURCE, UnlessAnnotated("controllers.aiven.io/deletion-policy", "Orphan")),
    row("*.azure.com", &["*"], CLOUD_RESOURCE, Given(azure_deletes)),
    // Crossplane deletes the composites before their CRD.
    row("apiextensions.crossplane.io", &["CompositeResourceDefinition"], "every composite of its kind", Always),
    // Its policy is on its storage class.
    row("objectbucket.io", &["ObjectBucketClaim"], "its bucket", Always),
    // It owns its DataVolumes, and they own the claims.
    row("kubevirt.io", &["VirtualMachine"], "its disks", Given(|vm| !vm.at("spec.dataVolumeTemplates").is_blank())),
    row("clickhouse.altinity.com", &["ClickHouseInstallation"], DATABASES,
        Given(|installation| clickhouse_deletes_claims(installation.get("spec")))),
    row("pxc.percona.com", &["PerconaXtraDBCluster", "PerconaXtraDBClusterBackup"], CLAIMS_OR_BACKUPS, PERCONA),
    row("psmdb.percona.com", &["PerconaServerMongoDB", "PerconaServerMongoDBBackup"], CLAIMS_OR_BACKUPS, PERCONA),
    row("ps.percona.com", &["PerconaServerMySQL", "PerconaServerMySQLBackup"], CLAIMS_OR_BACKUPS, PERCONA),
    row("pgv2.percona.com", &["PerconaPGCluster"], CLAIMS_OR_BACKUPS, PERCONA),
    row("cluster.x-k8s.io", &["Cluster"], "its workload cluster", Always),
];

pub fn row_for(kind: Kind<'_>) -> Option<&'static Row> {
    // These groups configure Config Connector itself.
    if kind.group.ends_with("core.cnrm.cloud.google.com") {
        return None;
    }
    ROWS.iter().find(|row| {
        row.group
            .strip_prefix('*')
            .map_or(row.group == kind.group, |end| kind.group.ends_with(end))
            && row.kinds.iter().any(|name| ["*", kind.name].contains(name))
    })
}

impl Row {
    pub fn destroys(&self, object: Json<'_>) -> bool {
        let is = |keys, value| object.at(keys).is(value) || object.at(keys).text() == value;
        match self.destroys {
            Always => true,
            Is(keys, value) => is(keys, value),
            Unless(settings) => !settings.iter().any(|(keys, value)| is(keys, value)),
            UnlessAnnotated(key, value) => !object.at("metadata.annotations").get(key).is(value),
            UnlessLabelled(key) => object.at("metadata.labels").get(key).is_absent(),
            Given(destroys) => destroys(object),
        }
    }
}

fn kafka_deletes_claims(object: Json<'_>) -> bool {
    [
        "spec.storage",
        "spec.kafka.storage",
        "spec.zookeeper.storage",
    ]
    .map(|keys| object.at(keys))
    .into_iter()
    .flat_map(|storage| storage.get("volumes").items().chain([storage]))
    .any(|volume| volume.get("deleteClaim").is_true())
}

/// A template's own policy outranks the default, and templates from elsewhere may bring claims of their own.
fn clickhouse_deletes_claims(spec: Json<'_>) -> bool {
    let default = spec.at("defaults.storageManagement.reclaimPolicy");
    let own = spec
        .at("templates.volumeClaimTemplates")
        .items()
        .map(|template| template.get("reclaimPolicy"));
    let others = (!spec.get("useTemplates").is_blank()).then_some(default);
    own.chain(others)
        .any(|policy| !(if policy.is_blank() { default } else { policy }).is("Retain"))
}

/// Older releases have these names without the prefix.
fn percona_deletes_data(finalizer: &str) -> bool {
    let finalizer = finalizer.strip_prefix("percona.com/").unwrap_or(finalizer);
    finalizer.starts_with("delete-")
        && ["-pvc", "-backup", "-backups", "-chunks"]
            .iter()
            .any(|it| finalizer.ends_with(it))
}

/// Other projects have groups under `azure.com` too. Only this operator names its versions after Azure's API dates.
fn azure_deletes(object: Json<'_>) -> bool {
    let policy = object
        .at("metadata.annotations")
        .get("serviceoperator.azure.com/reconcile-policy");
    let api_version = object.get("apiVersion").string();
    ["/v1api", "/v1beta20", "/v20"]
        .iter()
        .any(|version| api_version.contains(version))
        && !policy.is("skip")
        && !policy.is("detach-on-delete")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    fn destroys(kind: &str, object: &Value) -> bool {
        let (name, group) = kind.split_once('.').unwrap();
        row_for(Kind::new(group, name)).is_some_and(|row| row.destroys(parse(object)))
    }

    #[test]
    fn a_kind_that_destroys_by_default_keeps_its_data_when_told() {
        let spec = |key: &str, value: Value| json!({"spec": {key: value}});
        let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
        for (kind, kept) in [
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
        for (kind, spec) in [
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
        ] {
            assert!(!destroys(kind, &json!({})), "{kind}");
        }
    }
}
