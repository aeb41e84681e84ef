image:
  repository: registry.example.com/guard
  tag: pinned-tag
  digest: ""
  pullPolicy: Always
  pullSecrets: [{name: pull-token}]
config:
  mode: audit
  managers: {users: ["*@ci.example.com"]}
webhook:
  name: zzz-last
  failurePolicy: Ignore
  dataFailurePolicy: Fail
  timeoutSeconds: 7
  excludeNamespaces: [left-alone]
certificates:
  mode: self-managed
  selfManaged: {caLifetime: 90d, caOverlap: 20m, leafLifetime: 12h}
  certManager:
    issuerRef: {kind: ClusterIssuer, name: internal-ca}
  files: {secretName: own-certificate, injectCA: false}
  clientCAConfigMap: api-server-ca
replicaCount: 3
podDisruptionBudget: {enabled: true, maxUnavailable: 2}
port: 9443
metricsPort: 9090
service: {port: 443}
hostNetwork: true
networkPolicy:
  enabled: true
  webhookFrom: [{ipBlock: {cidr: 192.0.2.0/28}}]
  metricsFrom: [{ipBlock: {cidr: 192.0.2.16/28}}]
resources:
  requests: {cpu: 50m, memory: 96Mi}
  limits: {memory: 384Mi}
events: false
shutdownDelaySeconds: 17
logFormat: text
logLevel: warn
priorityClassName: platform-critical
nodeSelector: {pool: system}
tolerations: [{key: dedicated, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: spot, operator: DoesNotExist}]}]
topologySpreadConstraints: [{maxSkew: 2, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]
podAnnotations: {example.com/team: platform}
podLabels: {tier: control}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1234
  runAsGroup: 5678
  seccompProfile: {type: RuntimeDefault}
monitoring:
  serviceMonitor: {enabled: true, labels: {scrape: main}, interval: 45s}
  prometheusRule: {enabled: true, labels: {alerts: main}}
  dashboard: {enabled: true, labels: {grafana_dashboard: "2"}}
fullnameOverride: guard
