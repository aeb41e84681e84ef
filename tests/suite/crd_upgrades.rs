//! Small CRDs in the shapes that real operators' upgrades have, from the release that drops a version to `migrate`.

use serde_json::{Value, json};

use crate::check::report;
use crate::support::{
    Actor, Answer, Cluster, FLUX, Outcome, Verb, assert_has, eventually, run, yaml,
};

struct Crd<'a> {
    cluster: &'a Cluster,
    plural: String,
}

/// `more` is merged into the version, and `fields` into the properties of its spec.
fn version(name: &str, fields: &str, more: &str) -> Value {
    let mut properties = json!({"size": {"type": "string"}});
    json_patch::merge(&mut properties, &yaml(fields));
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    let mut version = json!({"name": name, "served": true, "schema": {"openAPIV3Schema": schema}});
    json_patch::merge(&mut version, &yaml(more));
    version
}

const TIER: &str = "{tier: {type: string}}";

impl<'a> Crd<'a> {
    fn new(cluster: &'a Cluster, plural: &str) -> Self {
        Self {
            cluster,
            plural: plural.to_owned(),
        }
    }

    fn name(&self) -> String {
        format!("{}.example.com", self.plural)
    }

    /// The last version is the storage version.
    fn manifest(&self, versions: &[&Value]) -> Value {
        let mut versions = Value::from_iter(versions.iter().copied().cloned());
        let all = versions.as_array_mut().unwrap();
        all.iter_mut()
            .rev()
            .enumerate()
            .for_each(|(place, version)| version["storage"] = json!(place == 0));
        let names = json!({"plural": self.plural, "kind": self.plural.to_uppercase(), "singular": "one".to_owned() + &self.plural});
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": self.name()},
               "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions}})
    }

    fn release(&self, versions: &[&Value]) -> Answer {
        let answer = self
            .cluster
            .write(Verb::Apply.by(FLUX), &self.manifest(versions));
        self.cluster.settle(&self.manifest(versions));
        answer
    }

    fn apply(&self, version: &str, spec: &str) -> Answer {
        let object = json!({"apiVersion": format!("example.com/{version}"), "kind": self.plural.to_uppercase(),
                            "metadata": {"name": "a"}, "spec": yaml(spec)});
        self.cluster.write(Verb::Apply.by(FLUX), &object)
    }

    fn read(&self, version: &str) -> Value {
        let (path, mut object) = (
            format!(
                "/apis/example.com/{version}/namespaces/default/{}/a",
                self.plural
            ),
            None,
        );
        eventually("the object is served", || {
            object.insert(self.cluster.get(&path)).is_ok()
        });
        object.unwrap().ok()
    }

    fn migrate(&self, flags: &[&str]) -> Outcome {
        run(
            self.cluster
                .program()
                .args(["migrate", &self.name()])
                .args(flags),
            "",
        )
    }
}

#[test]
#[ignore = "needs a control plane"]
fn an_upgrade_that_drops_a_stored_version_goes_through_in_every_shape() {
    let cluster = Cluster::start();
    let _guard = cluster.guard("");
    let status = "{subresources: {status: {}}}";
    let columns = "{additionalPrinterColumns: [{name: Size, type: string, jsonPath: .spec.size}]}";
    let selectable = if cluster.minor >= 32 {
        "{selectableFields: [{jsonPath: .spec.size}]}"
    } else {
        "{}"
    };
    let deprecated = "{deprecated: true, deprecationWarning: use v1}";
    let default = "{tier: {type: string, default: basic}}";
    // What the dropped version had, the fields and the rest of the last, and another version that stays.
    let shapes = [
        ("{}", "{}", "{}", None),
        (deprecated, TIER, "{}", None),
        ("{}", default, status, None),
        (status, TIER, "{}", None),
        (columns, TIER, selectable, None),
        (
            selectable,
            TIER,
            columns,
            Some(version("v1beta1", TIER, columns)),
        ),
        (
            columns,
            TIER,
            status,
            Some(version("v1beta1", "{}", status)),
        ),
        (
            status,
            default,
            columns,
            Some(version("v1beta1", TIER, "{served: false}")),
        ),
    ];
    let upgrade = |number: usize, (old, fields, new, other): &(&str, &str, &str, Option<Value>)| {
        let (crd, old, new) = (
            Crd::new(&cluster, &format!("shape{number}s")),
            version("v1alpha1", "{}", old),
            version("v1", fields, new),
        );
        let last = Vec::from_iter(other.iter().chain([&new]));
        crd.release(&[&old]).ok();
        crd.apply("v1alpha1", "{size: s}").ok();
        crd.release(&[&[&old], &last[..]].concat()).ok();
        let repaired = crd.release(&last);
        assert_has(
            &repaired.guard_warnings(),
            &["drops v1alpha1", &format!("migrate {}", crd.name())],
        );
        assert_eq!(
            repaired.ok()["spec"]["versions"][last.len()]["served"],
            false
        );
        assert_eq!(crd.read("v1")["spec"]["size"], "s");

        crd.migrate(&[]).ok();
        assert_eq!(
            crd.release(&last).ok()["spec"]["versions"]
                .as_array()
                .unwrap()
                .len(),
            last.len()
        );
        let migrated = crd.read("v1");
        assert_eq!(migrated["spec"]["size"], "s");
        assert_eq!(
            migrated["metadata"]["managedFields"][0]["manager"],
            FLUX.manager
        );
        crd.apply("v1", "{size: m}").ok();
    };
    std::thread::scope(|scope| {
        shapes
            .iter()
            .enumerate()
            .for_each(|(number, shape)| drop(scope.spawn(move || upgrade(number, shape))));
    });
}

#[test]
#[ignore = "needs a control plane"]
fn what_cannot_be_kept_is_a_403() {
    let cluster = Cluster::start();
    let _guard = cluster.guard("");
    let (crd, old, new) = (
        Crd::new(&cluster, "gears"),
        version("v1beta1", "{}", "{}"),
        version("v1", TIER, "{}"),
    );
    crd.release(&[&old]).ok();
    crd.release(&[&new]).refused(
        403,
        "Forbidden",
        &["first sync a CRD that has both versions"],
    );
    crd.release(&[&old, &new]).ok();
    crd.release(&[&old])
        .refused(403, "Forbidden", &["older than the CRD in the cluster"]);
    let mut converted = crd.manifest(&[&new]);
    converted["spec"]["conversion"] = yaml(
        "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1/'}}}",
    );
    cluster.write(Verb::Apply.by(FLUX), &converted).refused(
        403,
        "Forbidden",
        &["the conversion webhook"],
    );

    converted["spec"]["versions"] = crd.manifest(&[&old, &new])["spec"]["versions"].take();
    converted["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] = json!("Cg==");
    let answer = |group| cluster.write(Verb::Apply.by(Actor { group, ..FLUX }).dry(), &converted);
    if cluster.minor >= 31 {
        answer("unguarded").refused(422, "Invalid", &["unable to load root certificates"]);
        answer(FLUX.group).refused(403, "Forbidden", &["caBundle holds no certificate"]);
    } else {
        answer(FLUX.group).ok();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn migrate_drops_nothing_that_a_client_could_read() {
    let cluster = Cluster::start();
    let (crd, small) = (Crd::new(&cluster, "racks"), version("v1beta1", "{}", "{}"));
    let (large, hidden) = (
        version("v1", TIER, "{}"),
        version("v1", TIER, "{served: false}"),
    );
    crd.release(&[&small]).ok();
    crd.release(&[&small, &large]).ok();
    eventually("v1 is what is stored", || {
        crd.apply("v1", "{size: s, tier: gold}").ok()["spec"]["tier"] == "gold"
    });
    crd.release(&[&small, &hidden]).ok();
    assert_has(
        &crd.migrate(&[]).exits(2).stderr,
        &["may have spec.tier, which v1beta1 lacks", "--allow-pruning"],
    );
    crd.release(&[&small, &large]).ok();
    assert_eq!(crd.read("v1")["spec"]["tier"], "gold");
}

#[test]
#[ignore = "needs a control plane"]
fn scan_cures_managed_fields_that_name_a_removed_version() {
    let cluster = Cluster::start();
    let (crd, old, new) = (
        Crd::new(&cluster, "cogs"),
        version("v1beta1", "{}", "{}"),
        version("v1", TIER, "{}"),
    );
    crd.release(&[&old, &new]).ok();
    crd.apply("v1beta1", "{size: s}").ok();
    crd.release(&[&new]).ok();
    eventually("an apply fails", || {
        crd.apply("v1", "{size: s}").code == 500
    });
    let scan = |flags: &[&str]| run(cluster.program().arg("scan").args(flags), "");
    assert_eq!(
        report(scan(&["-o=json"]), 1)["owners"][0]["findings"][0]["rule"],
        "removed-version"
    );
    assert_has(&scan(&["--fix", "--yes"]).ok(), &["1 fixed"]);
    assert_eq!(
        crd.apply("v1", "{tier: gold}").ok()["spec"],
        json!({"tier": "gold"}),
        "Flux still owns the size"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn after_a_repair_migrate_still_stops_before_it_drops_a_field_of_the_old_version() {
    let cluster = Cluster::start();
    let _guard = cluster.guard("");
    let crd = Crd::new(&cluster, "bolts");
    let old = version("v1beta1", TIER, "{}");
    let new = version("v1", "{}", "{}");
    crd.release(&[&old]).ok();
    crd.apply("v1beta1", "{size: s, tier: gold}").ok();
    crd.release(&[&old, &new]).ok();
    assert_has(
        &crd.migrate(&[]).exits(2).stderr,
        &["spec.tier", "--allow-pruning"],
    );

    // The second sync is repaired from a CRD whose kept version has lost its own schema already.
    for _sync in 0..2 {
        assert_has(&crd.release(&[&new]).guard_warnings(), &["drops v1beta1"]);
        assert_has(
            &crd.migrate(&[]).exits(2).stderr,
            &["may have spec.tier, which v1 lacks", "--allow-pruning"],
        );
    }
    crd.release(&[&old, &new]).ok();
    eventually("the revert shows the field again", || {
        crd.read("v1beta1")["spec"]["tier"] == "gold"
    });

    crd.release(&[&new]).ok();
    assert_has(
        &crd.migrate(&["--allow-pruning"]).ok(),
        &["status.storedVersions is [v1]"],
    );
    assert_eq!(crd.read("v1")["spec"], json!({"size": "s"}));
}
