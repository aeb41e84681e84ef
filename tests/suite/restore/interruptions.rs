//! `restore` and `move`, killed or overtaken after each of their writes, with no guard to catch a volume.

use std::sync::Arc;

use serde_json::Value;

use super::shop::Shop;
use crate::relay::run_until;
use crate::support::{ADMIN, Cluster, Verb, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Killed,
    /// A sync creates the target as soon as it is missing, while the command goes on.
    Overtaken,
    /// A sync creates the target while the command is dead.
    Both,
}

#[derive(Clone, Copy)]
struct Story {
    command: &'static str,
    has_target: bool,
    mishap: Mishap,
}

#[test]
#[ignore = "needs a control plane"]
fn killed_or_overtaken_after_any_write_they_finish_and_destroy_no_volume() {
    let cluster = Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    let mishaps = [Mishap::Killed, Mishap::Overtaken, Mishap::Both];
    let kinds = ["restore", "move"]
        .into_iter()
        .flat_map(|command| [(command, true), (command, false)]);
    let stories = kinds.flat_map(|(command, has_target)| {
        mishaps.map(|mishap| Story {
            command,
            has_target,
            mishap,
        })
    });
    let shops: Vec<_> = std::thread::scope(|scope| {
        let cluster = &cluster;
        let threads =
            Vec::from_iter(stories.map(|story| scope.spawn(move || story.play_all(cluster))));
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });

    // The binder has had its chance once it has destroyed a volume that was released after all of those.
    let mut control = Shop::open(&cluster, "control");
    let volume = control.provide("data");
    cluster
        .write(Verb::Delete.by(ADMIN), &control.manifest("data"))
        .ok();
    eventually("the binder destroys a volume", || {
        !control.has_data(&volume)
    });
    assert_eq!(Vec::from_iter(shops.iter().flat_map(Shop::lost)), [""; 0]);
    println!("{} runs", shops.len());
}

impl Story {
    fn play_all(self, cluster: &Arc<Cluster>) -> Vec<Shop<'_>> {
        let mut shops = Vec::new();
        loop {
            let Self {
                command,
                has_target,
                mishap,
            } = self;
            let name =
                format!("{command}-{has_target}-{mishap:?}-{}", shops.len() + 1).to_lowercase();
            let mut shop = Shop::open(cluster, &name);
            let was_killed = self.play(&mut shop, shops.len() + 1);
            shops.push(shop);
            if !was_killed {
                let fewest = if has_target { 8 } else { 2 };
                assert!(
                    mishap == Mishap::Overtaken || shops.len() > fewest,
                    "{name}"
                );
                return shops;
            }
        }
    }

    fn play(self, shop: &mut Shop<'_>, writes: usize) -> bool {
        let (wanted, target) = (
            shop.provide("data"),
            if self.command == "move" {
                "rows"
            } else {
                "data"
            },
        );
        if self.command == "move" {
            shop.put_to_use("data");
        } else {
            shop.prune_into_trash("data", &wanted);
        }
        let displaced = self.has_target.then(|| shop.provide(target));
        let pod = self.has_target.then(|| shop.put_to_use(target));
        let identity = self.has_target.then(|| shop.identity(target));

        let (cluster, namespace) = (shop.cluster, shop.namespace.clone());
        let arguments = format!("{} data --to {target} --yes", self.command);
        let was_killed = run_until(cluster, &namespace, &arguments, |seen| {
            if self.mishap == Mishap::Overtaken {
                overtake(shop, target, &wanted);
            }
            self.mishap != Mishap::Overtaken && seen == writes
        });
        if self.mishap == Mishap::Both {
            overtake(shop, target, &wanted);
        }
        shop.guard(&arguments).ok();

        if !self.has_target {
            shop.sync(target);
        }
        shop.await_binding(target, &wanted);
        assert_eq!(shop.policy(&wanted), "Delete", "{namespace}");
        assert!(
            self.command != "move" || shop.claim("data")["code"] == 404,
            "{namespace}"
        );
        if let (Some(displaced), Some(pod), Some(identity)) = (displaced, pod, identity) {
            eventually("the displaced volume is released", || {
                shop.phase(&displaced) == "Released"
            });
            assert_eq!(
                (shop.policy(&displaced), cluster.read(&pod).code),
                (Value::from("Retain"), 404),
                "{namespace}"
            );
            assert_eq!(shop.identity(target), identity, "{namespace}");
            assert_eq!(
                shop.sync(target)["spec"]["volumeName"],
                wanted,
                "{namespace}"
            );
        }
        was_killed
    }
}

/// Creates the target if it is missing, or about to be. Unless the wanted volume waits for it, it gets a new one.
fn overtake(shop: &mut Shop<'_>, target: &str, wanted: &str) {
    let is_unused = shop
        .cluster
        .get(&format!(
            "/api/v1/namespaces/{}/pods/{target}",
            shop.namespace
        ))
        .code
        == 404;
    if is_unused && shop.claim(target)["metadata"]["deletionTimestamp"].is_string() {
        eventually("the claim is gone", || shop.claim(target)["code"] == 404);
    }
    if shop.claim(target)["code"] != 404 {
        return;
    }
    let held = shop.volume(wanted)["spec"]["claimRef"].take();
    if held["name"] == target && held["uid"].is_null() {
        shop.sync(target);
    } else {
        shop.provide(target);
    }
}
