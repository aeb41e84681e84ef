//! `gitops-guard scan`

mod mend;
mod report;

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};
use report::{Affected, Report, State};

use crate::cli::options::{ClusterOptions, PolicyOptions};
use crate::cluster::{Cluster, Detail, Resource};
use crate::model::Release;
use crate::output::{self, Format, Status, counted};
use crate::policy::Policy;
use crate::rules::latent;

const CONCURRENT_FIXES: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    /// Release the ownership and clean the annotations. It changes metadata only, and asks first
    #[arg(long)]
    fix: bool,
    /// Fix without asking
    #[arg(short, long, requires = "fix")]
    yes: bool,
    /// Show the plan, and have the API server check it, without changing anything
    #[arg(long, requires = "fix")]
    dry_run: bool,
    #[arg(short, long, default_value = "human")]
    output: Format,
    #[command(flatten)]
    policy: PolicyOptions,
    #[command(flatten)]
    connection: ClusterOptions,
}

struct Scanner {
    cluster: Cluster,
    policy: Policy,
    release: Release,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let (policy, cluster) = (arguments.policy.load()?, arguments.connection.connect().await?);
    let scanner = Scanner { release: cluster.release().await?, cluster, policy };
    let namespace = arguments.connection.namespace.as_deref();
    let (mut resources, errors) = scanner.cluster.discover().await?;
    // Events are many, and nothing syncs them.
    let is_event = |resource: &Resource| resource.kind_name == "Event" && resource.kind().is_built_in();
    resources.retain(|resource| !is_event(resource) && (resource.namespaced || namespace.is_none()));

    let mut report = Report { errors: errors.iter().map(|error| format!("{error:#}")).collect(), ..Report::default() };
    let progress = output::progress("scanning", resources.len());
    for resource in progress.wrap_iter(resources.iter()) {
        progress.set_message(resource.to_string());
        if let Err(error) = scanner.scan(resource, namespace, &mut report).await {
            report.errors.push(format!("{error:#}"));
        }
    }
    drop(progress);
    report.affected.sort_by(|a, b| (a.owner.is_none(), &a.owner).cmp(&(b.owner.is_none(), &b.owner)));

    let fixable = report.affected.iter().filter(|object| object.is_fixable()).count();
    let fixes = arguments.fix && fixable > 0;
    if arguments.output == Format::Human {
        output::print(&report.findings(fixes)?)?;
    } else if fixes && !arguments.yes && !arguments.dry_run {
        anstream::eprint!("{}", report.findings(fixes)?);
    }
    if fixes && (arguments.yes || arguments.dry_run || confirm(fixable)?) {
        scanner.fix(&mut report, fixable, arguments.dry_run).await;
    }
    match arguments.output {
        Format::Human => output::print(&report.totals()?)?,
        Format::Json => output::json(&report.by_owner())?,
    }
    Ok(report.status())
}

fn confirm(objects: usize) -> Result<bool> {
    ensure!(std::io::stdin().is_terminal(), "--fix asks first, and there is no terminal; pass --yes or --dry-run");
    eprint!("Patch the metadata of {}? [y/N] ", counted(objects, "object"));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

impl Scanner {
    async fn scan<'a>(&self, resource: &'a Resource, namespace: Option<&str>, report: &mut Report<'a>) -> Result<()> {
        let kind = resource.kind();
        let detail = if latent::needs_whole_object(kind) { Detail::Whole } else { Detail::Metadata };
        let visit = |object: crate::object::Json<'_>| {
            let metadata = object.get("metadata");
            let [namespace, name] = metadata.pick(["namespace", "name"]).map(|part| part.string().into_owned());
            report.scanned += 1;
            let findings = latent::check(&self.policy, self.release, kind, object);
            if !findings.is_empty() && !self.policy.excludes(kind, &namespace) {
                let owner = crate::model::owner(metadata);
                report.affected.push(Affected { resource, namespace, name, owner, findings, state: State::Found });
            }
        };
        self.cluster.list(resource, namespace, detail, visit).await
    }

    async fn fix(&self, report: &mut Report<'_>, fixable: usize, dry_run: bool) {
        let progress = output::progress("fixing", fixable);
        let fix = async |object: &mut Affected<'_>| {
            let result = self.mend(object.address(), dry_run).await;
            progress.inc(1);
            if result.is_ok() {
                object.state = if dry_run { State::WouldFix } else { State::Fixed };
            }
            result.err().map(|error| format!("cannot fix {object}: {error:#}"))
        };
        let objects = report.affected.iter_mut().filter(|object| object.is_fixable());
        let errors: Vec<_> = stream::iter(objects).map(fix).buffered(CONCURRENT_FIXES).collect().await;
        report.errors.extend(errors.into_iter().flatten());
    }
}
