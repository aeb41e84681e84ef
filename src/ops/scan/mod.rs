//! `gitops-guard scan` finds what will fail a later sync in a live cluster, and the data that a GitOps tool could
//! delete.
//!
//! The `scanner` module reads every kind and fills a `ScanReport`. With `--fix`, the `fix` module then patches the
//! affected objects' metadata.

mod affected;
mod at_risk;
mod fix;
pub(super) mod inventory;
mod policy;
mod released;
mod report;
mod scanner;

use anyhow::Result;

use self::policy::ScanPolicy;
use self::report::Remedies;
use self::scanner::Scanner;
use super::consent::Consent;
use crate::cluster::{Cluster, WriteMode};
use crate::output::{self, Format, Status, counted};
use crate::policy::Policy;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// The policy of `--config`, which takes the place of the installed one.
    pub policy: Option<&'a Policy>,
    pub namespace: Option<&'a str>,
    /// It is `None` without `--fix`.
    pub fix: Option<Consent>,
    pub format: Format,
}

pub async fn run(cluster: &Cluster, options: Options<'_>) -> Result<Status> {
    let release = cluster.release().await?;
    let scan_policy = ScanPolicy::find(cluster, options.policy).await;
    let scanner = Scanner {
        cluster,
        scan_policy: &scan_policy,
        namespace: options.namespace,
        release,
    };
    let mut report = scanner.scan().await?;

    let fixable = report
        .affected
        .iter()
        .filter(|object| object.is_fixable())
        .count();
    let consent = if fixable > 0 { options.fix } else { None };
    let remedies = if consent.is_some() {
        Remedies::Planned
    } else {
        Remedies::Offered
    };
    if options.format == Format::Human {
        output::print(&report.data_text(&scan_policy.explanation)?)?;
        output::print(&report.findings_text(remedies)?)?;
    } else if consent == Some(Consent::Ask) {
        // The plan goes to standard error. Standard output is reserved for the JSON, but the user must see the plan
        // before answering.
        anstream::eprint!("{}", report.findings_text(remedies)?);
    }

    if let Some(consent) = consent {
        let question = format!("Patch the metadata of {}?", counted(fixable, "object"));
        if consent.confirm("--fix", &question)? {
            let mode = if consent == Consent::DryRun {
                WriteMode::DryRun
            } else {
                WriteMode::Real
            };
            fix::fix_all(&scanner, &mut report, mode).await;
        }
    }

    match options.format {
        Format::Human => output::print(&report.totals_text()?)?,
        Format::Json => output::print_json(&report.as_json())?,
    }
    Ok(report.status())
}
