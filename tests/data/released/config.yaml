mode: strip
rules:
  resource-version-on-create: repair
  missing-resource-version: repair
  stale-resource-version: repair
  pinned-resource-version: audit
  foreign-uid: "off"
  omitted-field: reject
  controller-metadata: repair
  immutable-field: repair
  stored-version: audit
  frozen-field: repair
  opt-in: strip
  invalid-override: audit
managers:
  builtIn: false
  presets: [helm, kubectl]
  users: ["*@ci.example.com"]
  groups: [deployers]
  fieldManagers: ["pipeline-*"]
overrides: {namespaceMode: false, objectMode: false, optIns: false}
exclude:
  namespaces: ["sandbox-*"]
  kinds: [Node.core]
dataKinds: [Job.batch]
optIns:
  - namespaces: [databases]
    kinds: [StatefulSet, PersistentVolumeClaim]
    keep: [claim-template-metadata, claim-size, rolling-update, ca-bundle]
    staleResourceVersion: overwrite
frozen:
  - kind: Deployment.apps
    namespaces: [shop]
    path: 'metadata.labels["app.kubernetes.io/name"]'
    action: reject
    appliesTo: everyone
    message: Ask the platform team.
  - {kind: Deployment, path: "spec.template.spec.containers[*].image", action: keep, appliesTo: gitops}
