//! `gitops-guard scan`

mod at_risk;
mod mend;
mod report;
mod scanner;

use anyhow::Result;

use super::consent::Consent;
use crate::cluster::Cluster;
use crate::output::{self, Format, Status, counted};
use crate::policy::Policy;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub policy: &'a Policy,
    pub namespace: Option<&'a str>,
    pub fix: Option<Consent>,
    pub format: Format,
}

pub async fn run(cluster: &Cluster, options: Options<'_>) -> Result<Status> {
    let Options { policy, namespace, fix, format } = options;
    let scanner = scanner::Scanner { cluster, policy, namespace, release: cluster.release().await? };
    let mut report = scanner.scan().await?;

    let fixable = report.fixable().count();
    let fix = fix.filter(|_| fixable > 0);
    if format == Format::Human {
        output::print(&(report.data_at_risk()? + &report.findings(fix.is_some())?))?;
    } else if fix == Some(Consent::Ask) {
        anstream::eprint!("{}", report.findings(true)?);
    }
    if let Some(consent) = fix
        && consent.goes_on("--fix", &format!("Patch the metadata of {}?", counted(fixable, "object")))?
    {
        mend::mend_all(&scanner, &mut report, consent == Consent::DryRun).await;
    }
    match format {
        Format::Human => output::print(&report.totals()?)?,
        Format::Json => output::json(&report.by_owner())?,
    }
    Ok(report.status())
}
