name: rabbitmq-queue-is-removed
story: The topology operator deletes the queue with its messages.
old:
  queue.yaml: |
    apiVersion: rabbitmq.com/v1beta1
    kind: Queue
    metadata: {name: orders, namespace: shop}
    spec: {name: orders, durable: true, rabbitmqClusterReference: {name: broker}}
new:
  queue.yaml: null
args: . --git-base base
exit: 1
says:
- 'data-deletion: Queue shop/orders: is removed, and deleting it would destroy .*messages'
---
name: terraform-is-removed
story: Only the one that is set to destroy its resources is a finding.
old:
  database.yaml: |
    apiVersion: infra.contrib.fluxcd.io/v1alpha2
    kind: Terraform
    metadata: {name: database, namespace: infra}
    spec:
      path: ./database
      sourceRef: {kind: GitRepository, name: infra}
      destroyResourcesOnDeletion: true
  network.yaml: |
    apiVersion: infra.contrib.fluxcd.io/v1alpha2
    kind: Terraform
    metadata: {name: network, namespace: infra}
    spec:
      path: ./network
      sourceRef: {kind: GitRepository, name: infra}
new:
  database.yaml: null
  network.yaml: null
args: . --git-base base
exit: 1
says:
- 'data-deletion: Terraform infra/database: is removed'
- 'with 1 finding'
saysNot:
- 'infra/network'
---
name: cassandra-datacenter-is-removed
story: Its claims are not in Git, so only its kind shows that it holds data.
old:
  cassandra.yaml: |
    apiVersion: cassandra.datastax.com/v1beta1
    kind: CassandraDatacenter
    metadata: {name: dc1, namespace: shop}
    spec:
      clusterName: orders
      serverType: cassandra
      serverVersion: 4.1.5
      size: 3
      storageConfig:
        cassandraDataVolumeClaimSpec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}
new:
  cassandra.yaml: null
args: . --git-base base
exit: 1
says:
- 'data-deletion: CassandraDatacenter shop/dc1: is removed'
---
name: database-shrinks
story: CloudNativePG's webhook refuses it.
old:
  db.yaml: |
    apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
    metadata: {name: db, namespace: shop}
    spec: {instances: 3, storage: {size: 50Gi}}
new:
  db.yaml: |
    apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
    metadata: {name: db, namespace: shop}
    spec: {instances: 3, storage: {size: 20Gi}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'volume-shrinks: Cluster shop/db: spec.storage.size is smaller'
---
name: database-grows-in-another-unit
story: Fewer instances are no smaller volume either.
old:
  db.yaml: |
    apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
    metadata: {name: db, namespace: shop}
    spec: {instances: 3, storage: {size: 900Gi}}
new:
  db.yaml: |
    apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
    metadata: {name: db, namespace: shop}
    spec: {instances: 2, storage: {size: 1Ti}}
args: . --git-base base
alsoWith: --render --offline
exit: 0
saysNot:
- smaller
---
name: database-of-another-operator-shrinks
story: Its operator may accept that, and cannot carry it out.
old:
  db.yaml: |
    apiVersion: acid.zalan.do/v1
    kind: postgresql
    metadata: {name: db, namespace: shop}
    spec: {volume: {size: 5Gi}}
new:
  db.yaml: |
    apiVersion: acid.zalan.do/v1
    kind: postgresql
    metadata: {name: db, namespace: shop}
    spec: {volume: {size: 1Gi}}
args: . --git-base base
alsoWith: --render --offline
exit: 0
says:
- 'warning: .*spec.volume.size is smaller'
- please read the warnings
