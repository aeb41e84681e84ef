//! Waits for the API server's own caches, for the tests that write a CRD or a `StorageClass` and then depend on it.
//!
//! The API server learns of both by watch, some time after it has stored them.

use serde_json::{Value, json};

use super::{ADMIN, Api, Verb, eventually, items};

const IS_DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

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
            let latest = self.read(crd).body;
            latest["status"]["acceptedNames"] == latest["spec"]["names"]
        });

        let spec = &live["spec"];
        for version in items(&spec["versions"]) {
            let group = spec["group"].as_str().unwrap();
            let plural = spec["names"]["plural"].as_str().unwrap();
            let name = version["name"].as_str().unwrap();
            let what = format!("{plural} are served as the CRD says of {name}");
            eventually(&what, || {
                let discovery = self.get(&format!("/apis/{group}/{name}")).body;
                let resources = items(&discovery["resources"]);
                let is_listed = resources.iter().any(|resource| resource["name"] == plural);
                is_listed == version["served"]
            });
        }
    }

    fn settle_class(&self, class: &Value) {
        let name = &class["metadata"]["name"];
        let live = self.read(class).body;
        let is_default = live["metadata"]["annotations"][IS_DEFAULT_CLASS] == "true";
        eventually("new claims get the default class", || {
            let created = self.write(Verb::Create.by(ADMIN).dry(), &probe_claim());
            let got_class = created.body["spec"]["storageClassName"] == *name;
            got_class == is_default
        });
        if live["allowVolumeExpansion"] == true {
            self.await_expandable(name);
        }
    }

    /// Only a bound claim can grow, so this creates one and marks it as bound.
    fn await_expandable(&self, class_name: &Value) {
        let mut claim = probe_claim();
        claim["spec"]["storageClassName"] = class_name.clone();
        claim["status"] = json!({"phase": "Bound"});
        self.write(Verb::Create.by(ADMIN), &claim).ok();
        self.write(Verb::Patch.by(ADMIN).status(), &claim).ok();

        claim["spec"]["resources"]["requests"]["storage"] = json!("2Gi");
        // No controller may be running to take the finalizer off once the claim is deleted.
        claim["metadata"]["finalizers"] = Value::Null;
        eventually("claims of the class can grow", || {
            self.write(Verb::Patch.by(ADMIN), &claim).is_ok()
        });
        self.write(Verb::Delete.by(ADMIN), &claim).ok();
    }
}

fn probe_claim() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": format!("probe-{}", fastrand::u64(..))},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    })
}
