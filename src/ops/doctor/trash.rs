//! Whether the trash works, shown by two dry runs, and which volumes wait for it.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::policy::Enforced;
use super::report::Check;
use crate::cluster::{Cluster, Detail, Resource, Webhook};
use crate::object::Json;
use crate::policy::Policy;
use crate::rules::data::trash::keeping::{self, HELD};
use crate::rules::data::trash::record::{self, Record};

const NAME: &str = "trash";
const NAMED_VOLUMES: usize = 10;
/// A working guard keeps a volume within this time.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Volumes {
    kept: usize,
    /// Their claims are gone, and they are not yet in the trash.
    waiting: Vec<String>,
    /// They are in the trash, and will not leave it by themselves.
    staying: Vec<String>,
    /// One that is in use, with the patch that would keep it.
    sample: Option<(String, Value)>,
}

pub async fn check(
    cluster: &Cluster,
    webhooks: &[Webhook],
    policy: &Policy,
    enforced: &Enforced,
) -> Vec<Check> {
    if !policy.trash.enabled {
        let detail = "the trash is off, so a deleted volume cannot be brought back";
        return vec![Check::note(
            NAME,
            detail.into(),
            "set the chart's config.trash.enabled to true",
        )];
    }
    if !webhooks
        .iter()
        .any(|webhook| webhook.gets_releases() && webhook.fails_closed())
    {
        let detail =
            "no webhook that fails closed gets the release of a volume, so nothing is kept";
        return vec![Check::fault(
            NAME,
            detail.into(),
            "switch the trash on through the chart's values",
        )];
    }
    let checks = async {
        let mut volumes = Volumes::read(cluster, policy).await?;
        if !volumes.waiting.is_empty() {
            tokio::time::sleep(GRACE).await;
            let earlier =
                std::mem::replace(&mut volumes, Volumes::read(cluster, policy).await?).waiting;
            volumes.waiting.retain(|name| earlier.contains(name));
        }
        let proof = prove(cluster, &volumes, enforced).await?;
        anyhow::Ok([proof].into_iter().chain(volumes.checks()).collect())
    };
    checks
        .await
        .unwrap_or_else(|error| vec![Check::skipped(NAME, format!("{error:#}"))])
}

impl Volumes {
    async fn read(cluster: &Cluster, policy: &Policy) -> Result<Self> {
        let (mut volumes, mut wanted) = (Self::default(), Vec::new());
        let note = |volume: Json<'_>| {
            let name = volume.at("metadata.name").string().into_owned();
            if record::is_kept(volume) {
                volumes.kept += 1;
                match Record::read(volume) {
                    Err(error) => volumes.staying.push(format!("{name} ({error})")),
                    Ok(_) if keeping::is_retained_by_others(volume) => {
                        volumes
                            .staying
                            .push(format!("{name} (someone else has asked for Retain too)"));
                    }
                    Ok(_) => {}
                }
            } else if volume.at("status.phase").is("Bound")
                && let Some(record) = keeping::entry(policy, volume, jiff::Timestamp::now())
            {
                let mut patch = record.keeping(volume);
                patch["metadata"]["resourceVersion"].take();
                wanted.push((name, record.claim, patch));
            }
        };
        let resource = Resource::volumes();
        cluster.list(&resource, None, Detail::Whole, note).await?;
        let (mut existing, mut owned_by_pods) = (HashSet::new(), HashSet::new());
        let note = |claim: Json<'_>| {
            let [uid, owners] = claim.get("metadata").pick(["uid", "ownerReferences"]);
            owned_by_pods.extend(
                owners
                    .items()
                    .any(|it| it.get("kind").is("Pod"))
                    .then(|| uid.string().into_owned()),
            );
            existing.insert(uid.string().into_owned());
        };
        cluster
            .list(&Resource::claims(), None, Detail::Metadata, note)
            .await?;
        for (name, claim, patch) in wanted {
            if !existing.contains(&claim.uid) {
                volumes.waiting.push(format!("{name} (of {claim})"));
            } else if !owned_by_pods.contains(&claim.uid) {
                volumes.sample.get_or_insert((name, patch));
            }
        }
        Ok(volumes)
    }

    fn checks(&self) -> impl Iterator<Item = Check> {
        let waiting = named(&self.waiting).map(|names| {
            let detail = format!("these volumes have lost their claims, and wait for a guard to keep them: {names}");
            Check::fault(
                NAME,
                detail,
                "bring a replica back; without the webhook, or with the trash off, they are destroyed",
            )
        });
        let staying = named(&self.staying).map(|names| {
            let detail = format!("these volumes stay in the trash past their time: {names}");
            Check::note(NAME, detail, "restore them, or destroy them yourself")
        });
        waiting.into_iter().chain(staying)
    }
}

fn named(volumes: &[String]) -> Option<String> {
    let (named, others) = volumes.split_at(volumes.len().min(NAMED_VOLUMES));
    let more = if others.is_empty() {
        String::new()
    } else {
        format!(" and {} more", others.len())
    };
    (!named.is_empty()).then(|| named.join(", ") + &more)
}

async fn prove(cluster: &Cluster, volumes: &Volumes, enforced: &Enforced) -> Result<Check> {
    let Some((name, keep)) = &volumes.sample else {
        return Ok(Check::skipped(
            NAME,
            "the trash is on, and there is no bound volume to try it on".into(),
        ));
    };
    let release = cluster
        .try_on_volume(
            name,
            Some("status"),
            &json!({"status": {"phase": "Released"}}),
            None,
        )
        .await?;
    if release.is_forbidden {
        return Ok(Check::skipped(
            NAME,
            "you may not try the release of a volume in a dry run".into(),
        ));
    }
    if !release
        .error
        .as_ref()
        .is_some_and(|error| error.contains(HELD))
    {
        let answer = release.error.as_deref().unwrap_or("it passed");
        let detail =
            format!("the guard did not hold a dry run of the release of volume {name}: {answer}");
        return Ok(Check::fault(NAME, detail, "mend the faults above"));
    }
    let held = format!("the guard held a dry run of the release of volume {name}");
    let Some(user) = enforced
        .service_account
        .as_deref()
        .filter(|_| enforced.is_confirmed)
    else {
        return Ok(Check::skipped(
            NAME,
            format!("{held}, but not every replica has confirmed the policy"),
        ));
    };
    Ok(
        match cluster
            .try_on_volume(name, None, keep, Some(user))
            .await?
            .error
        {
            None => Check::ok(
                NAME,
                format!("{held}, and may retain it; {} in the trash", volumes.kept),
            ),
            Some(error) if error.contains("cannot impersonate") => Check::skipped(
                NAME,
                format!("{held}, but you may not try its right to retain it"),
            ),
            Some(error) => Check::fault(
                NAME,
                format!("the guard cannot retain volume {name}, so released volumes wait: {error}"),
                "give it the rights of the chart's ClusterRole, and let its patch pass other admission policies",
            ),
        },
    )
}
