//! The API server learns of CRDs and storage classes by watch, some time after it has stored them.

use serde_json::{Value, json};

use super::{ADMIN, Api, Verb, eventually};

impl Api {
    /// Waits until the API server acts on the last write to `object`, which may have deleted it.
    pub fn settle(&self, object: &Value) {
        match object["kind"].as_str() {
            Some("CustomResourceDefinition") => self.settle_crd(object),
            Some("StorageClass") => self.settle_class(object),
            _ => {}
        }
    }

    fn settle_crd(&self, crd: &Value) {
        let live = self.read(crd).body;
        if !live["metadata"]["deletionTimestamp"].is_null() {
            return;
        }
        eventually("the CRD's status has its names", || {
            let now = self.read(crd).body;
            now["status"]["acceptedNames"] == now["spec"]["names"]
        });
        for version in live["spec"]["versions"].as_array().into_iter().flatten() {
            let parts = [
                &live["spec"]["group"],
                &version["name"],
                &live["spec"]["names"]["plural"],
            ];
            let [group, name, plural] = parts.map(|part| part.as_str().unwrap());
            eventually(
                &format!("{plural} are served as the CRD says of {name}"),
                || {
                    let listed =
                        self.get(&format!("/apis/{group}/{name}")).body["resources"].take();
                    let is_listed = listed
                        .as_array()
                        .into_iter()
                        .flatten()
                        .any(|resource| resource["name"] == plural);
                    is_listed == version["served"]
                },
            );
        }
    }

    fn settle_class(&self, class: &Value) {
        let (name, live) = (&class["metadata"]["name"], self.read(class).body);
        let mut claim = json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": format!("probe-{}", fastrand::u64(..))},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        });
        let is_default = live["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"]
            == "true";
        eventually("new claims get the default class", || {
            (self.write(Verb::Create.by(ADMIN).dry(), &claim).body["spec"]["storageClassName"]
                == *name)
                == is_default
        });
        if live["allowVolumeExpansion"] != true {
            return;
        }
        claim["spec"]["storageClassName"] = name.clone();
        claim["status"] = json!({"phase": "Bound"});
        self.write(Verb::Create.by(ADMIN), &claim).ok();
        self.write(Verb::Patch.by(ADMIN).status(), &claim).ok();
        claim["spec"]["resources"]["requests"]["storage"] = json!("2Gi");
        claim["metadata"]["finalizers"] = Value::Null;
        eventually("claims of the class can grow", || {
            self.write(Verb::Patch.by(ADMIN), &claim).is_ok()
        });
        self.write(Verb::Delete.by(ADMIN), &claim).ok();
    }
}
