//! An application that opens its volume only with the password that its chart has generated.

use serde_json::json;

use super::throwaway::{SHOP, Throwaway};
use super::workload::add_volume;
use crate::support::{assert_has, eventually, run, save};

/// On an empty volume it stores the password, as a database does. On any other it compares the two, and exits if they
/// differ.
const TEMPLATE: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data: {password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 18 | b64enc }}{{ end }} }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db} }
  template:
    metadata: {labels: {app: db} }
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: db
          image: busybox:local
          envFrom: [{secretRef: {name: db} }]
          volumeMounts: [{name: data, mountPath: /data}]
          command:
            - /bin/sh
            - -c
            - |
              if [ ! -e /data/password ]; then echo "$password" >/data/password; echo initialized
              elif [ "$(cat /data/password)" = "$password" ]; then echo opened
              else echo wrong password; exit 1; fi
              sleep 3600
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: by-hand, resources: {requests: {storage: 1Gi} } }
"#;

/// The guard must be installed.
pub fn delete_the_namespace_and_restore(cluster: &Throwaway) {
    let chart = tempfile::tempdir().unwrap();
    let metadata = json!({"apiVersion": "v2", "name": "db", "version": "1.0.0"});
    save(chart.path(), "Chart.yaml", &metadata);
    save(chart.path(), "templates/all.yaml", &TEMPLATE);
    let install_and_await = |line: &str| {
        let mut helm = cluster.helm();
        helm.args(["install", "--namespace", SHOP, "--create-namespace", "db"]);
        run(helm.arg(chart.path()), "").ok();
        eventually(&format!("the application says {line}"), || {
            cluster.kubectl("logs -n shop db-0").stdout.trim() == line
        });
    };

    add_volume(cluster, "rows");
    install_and_await("initialized");
    cluster.kubectl("delete namespace shop --timeout=2m").ok();
    eventually("the volume is in the trash", || {
        cluster.gitops_guard("trash").ok().contains("rows")
    });

    let restored = cluster.gitops_guard("restore --all -n shop --yes").ok();
    assert_has(&restored, &["The Secret shop/db is restored."]);
    install_and_await("opened");
}
