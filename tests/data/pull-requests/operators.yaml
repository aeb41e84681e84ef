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
