//! `gitops-guard scan`

mod at_risk;
mod mend;
mod released;
mod report;
mod scanner;

use anyhow::Result;

use super::consent::Consent;
use crate::cluster::{Cluster, Installation, Webhook};
use crate::output::{self, Format, Status, counted};
use crate::policy::Policy;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// In place of the installed one.
    pub policy: Option<&'a Policy>,
    pub namespace: Option<&'a str>,
    pub fix: Option<Consent>,
    pub format: Format,
}

/// What the verdicts on deletes rest on.
struct Basis {
    policy: Policy,
    skipped_namespaces: Vec<String>,
    said: String,
}

impl Basis {
    async fn find(cluster: &Cluster, given: Option<&Policy>) -> Self {
        let of = |policy, said| Self {
            policy,
            skipped_namespaces: Vec::new(),
            said,
        };
        if let Some(policy) = given {
            return of(
                policy.clone(),
                "Deletes are judged by --config, whatever the cluster enforces.".into(),
            );
        }
        let cause = match cluster.installation().await {
            Ok(Some(Installation {
                webhooks,
                source,
                policy: Ok(policy),
                ..
            })) => {
                let deletes = webhooks.iter().filter(|webhook| webhook.gets_deletes());
                let skipped_namespaces = deletes
                    .flat_map(Webhook::skipped_namespaces)
                    .cloned()
                    .collect();
                let said = format!(
                    "Deletes are judged by {source}. `gitops-guard doctor` shows whether it is in force."
                );
                return Self {
                    policy,
                    skipped_namespaces,
                    said,
                };
            }
            Ok(Some(Installation {
                source,
                policy: Err(error),
                ..
            })) => format!("{source} is invalid: {error}"),
            Ok(None) => "no guard is installed".into(),
            Err(error) => format!("{error:#}"),
        };
        of(
            Policy::default(),
            format!("Deletes are judged by the default settings: {cause}."),
        )
    }
}

pub async fn run(cluster: &Cluster, options: Options<'_>) -> Result<Status> {
    let Options {
        policy,
        namespace,
        fix,
        format,
    } = options;
    let release = cluster.release().await?;
    let Basis {
        policy,
        skipped_namespaces,
        said,
    } = &Basis::find(cluster, policy).await;
    let scanner = scanner::Scanner {
        cluster,
        policy,
        skipped_namespaces,
        namespace,
        release,
    };
    let mut report = scanner.scan().await?;

    let fixable = report.fixable().count();
    let fix = fix.filter(|_| fixable > 0);
    if format == Format::Human {
        output::print(&(report.data_at_risk(said)? + &report.findings(fix.is_some())?))?;
    } else if fix == Some(Consent::Ask) {
        anstream::eprint!("{}", report.findings(true)?);
    }
    if let Some(consent) = fix
        && consent.goes_on(
            "--fix",
            &format!("Patch the metadata of {}?", counted(fixable, "object")),
        )?
    {
        mend::mend_all(&scanner, &mut report, consent == Consent::DryRun).await;
    }
    match format {
        Format::Human => output::print(&report.totals()?)?,
        Format::Json => output::json(&report.by_owner())?,
    }
    Ok(report.status())
}
