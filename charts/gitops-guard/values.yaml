# A released chart names the image of its release. With the chart from a clone, name one here; see docs/install.md.
image:
  repository: gitops-guard
  # The default is the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# With `protect`, no GitOps tool deletes data unless someone has allowed it, and deleted volumes are kept for a while.
# With `warn`, such deletes pass with a warning. A profile stands for these values, and each can be overridden:
#
#                                 protect    warn
#   config.deletions.mode         protect    warn
#   config.deletions.appliesTo    synced     gitops
#   config.trash.enabled          true       false
#   webhook.keepOnPrune           true       false
profile: protect

# The policy, as docs/configuration.md describes it. A change rolls the pods, so that it can be waited for. The
# webhooks' match conditions are built from it. Write "off" in quotes, or Helm reads it as false.
#
# The trash keeps copies of deleted Secrets along with their volumes, in the release's namespace. Set
# config.trash.secretsIn to another namespace that exists, or to "" to keep none.
config:
  mode: repair

webhook:
  # Mutating webhooks run in the order of these names, and the guard must be last. The default is zz-<full name>.
  name: ""
  # With Ignore, writes go on unguarded while no replica answers.
  failurePolicy: Ignore
  # The same for kinds that hold data. If empty, their writes follow failurePolicy, and their deletes by GitOps tools
  # fail closed when config.deletions.mode is protect. Ignore lets both through. Fail stops the writes, and the deletes
  # wherever they are protected. docs/keep-data.md has the details.
  dataFailurePolicy: ""
  # Whether the validating webhooks outlast a prune or an uninstall of the guard, by Argo CD, Flux or Helm. Deletes of
  # data then fail until you run `gitops-guard disable`. If null, the profile decides.
  keepOnPrune: null
  timeoutSeconds: 3
  # The release's namespace, kube-system and kube-node-lease are always skipped.
  excludeNamespaces: []

certificates:
  # self-managed, cert-manager or files. certs/README.md compares them.
  mode: self-managed
  selfManaged:
    caLifetime: 365d
    # How long two CAs are trusted before the switch, and again after it.
    caOverlap: 10m
    leafLifetime: 24h
  certManager:
    # As in {kind: ClusterIssuer, name: internal-ca}. If empty, the chart makes a CA of its own.
    issuerRef: {}
  files:
    # A Secret of yours with tls.crt and tls.key.
    secretName: ""
    # Whether the guard copies that Secret's ca.crt into the caBundle.
    injectCA: true
  # A ConfigMap with a ca.crt. If set, the guard serves only clients with a certificate from that CA, and the API
  # server must be configured to present one.
  clientCAConfigMap: ""

replicaCount: 2
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Private GKE control planes reach no other port by default. With hostNetwork, this one is the kubelet's.
port: 10250
metricsPort: 8080
service:
  port: 8443
# For networks on which the API server cannot reach pods. It needs a namespace with the privileged profile, and a node
# for each replica. A rollout then stops each pod before it starts the next.
hostNetwork: false
networkPolicy:
  enabled: false
  # Peers that may call the webhook, as in [{ipBlock: {cidr: 10.0.0.0/28}}]. If empty, all may.
  webhookFrom: []
  # Peers that may read the metrics. If empty, all may.
  metricsFrom: []

# The guard bounds the memory for request bodies so that it fits this limit.
resources:
  requests:
    cpu: 25m
    memory: 64Mi
  limits:
    memory: 256Mi

# Whether repairs and denials become Kubernetes Events.
events: true
# How long a replica keeps serving after SIGTERM, while endpoints are updated.
shutdownDelaySeconds: 10
logFormat: json
logLevel: info

priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# If empty, replicas spread over nodes and zones where they can.
topologySpreadConstraints: []
podAnnotations: {}
podLabels: {}
# On OpenShift, set the two ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# The first two need the Prometheus Operator. The dashboard is a ConfigMap for Grafana's sidecar.
monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

fullnameOverride: ""
