//! `doctor`'s check that the trash can copy deleted Secrets. The guard copies nothing in a dry run, so this checks the
//! two things that a copy depends on: the webhook entry, and the guard's right to write one.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use super::check::Check;
use super::policy::Enforced;
use crate::cluster::objects::ObjectPath;
use crate::cluster::{
    ApiErrorKind, Cluster, FIELD_MANAGER, Verb, WebhookConfiguration, WriteOptions,
};
use crate::policy::Policy;

const NAME: &str = "secrets";
/// The chart sets this annotation if the guard knows the API server by its client certificate, and so needs no path.
const CLIENT_CA: &str = "gitops-guard.io/client-ca";

/// Returns `None` if the trash is off, which its own check reports.
pub async fn check(
    cluster: &Cluster,
    configuration: &WebhookConfiguration,
    policy: &Policy,
    enforced: &Enforced,
) -> Option<Check> {
    if !policy.trash.enabled {
        return None;
    }
    let Some(secrets_in) = policy.trash.secrets_in() else {
        return Some(Check::note(
            NAME,
            "deleted Secrets are not kept, so a restored volume may lack its password",
            "set the chart's config.trash.secretsIn to the guard's namespace",
        ));
    };
    let Some(entry) = configuration.entry_for_secrets() else {
        return Some(Check::fault(
            NAME,
            "no webhook entry is sent the deletes of Secrets, so none is kept",
            "`helm upgrade` puts the chart's webhook entries back",
        ));
    };
    if entry.secret_path().is_none() && configuration.annotation(CLIENT_CA).is_none() {
        return Some(Check::fault(
            NAME,
            format!(
                "the guard has not set the path of the webhook entry {}, so no Secret is kept",
                entry.name
            ),
            "give the guard the right to patch its ValidatingWebhookConfiguration, and take out whatever sets the path back",
        ));
    }
    let tried = try_to_write_a_copy(cluster, secrets_in, enforced).await;
    Some(tried.unwrap_or_else(|error| Check::skipped(NAME, format!("{error:#}"))))
}

async fn try_to_write_a_copy(
    cluster: &Cluster,
    secrets_in: &str,
    enforced: &Enforced,
) -> Result<Check> {
    let is_set = format!("deleted Secrets are set to be copied to the namespace {secrets_in}");
    let Some(guard_user) = enforced
        .service_account
        .as_deref()
        .filter(|_| enforced.is_confirmed)
    else {
        let detail = format!("{is_set}, but not every replica has confirmed the configuration");
        return Ok(Check::skipped(NAME, detail));
    };
    let path = ObjectPath::new::<Secret>(secrets_in, "");
    let empty_secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"generateName": "trash-"}});
    let options = WriteOptions {
        verb: Verb::Create,
        field_manager: FIELD_MANAGER,
        user: Some(guard_user),
    };
    let check = match cluster
        .dry_run(path.address(), &empty_secret, options)
        .await?
    {
        Ok(_) => Check::ok(
            NAME,
            format!("{is_set}, and the guard may create a Secret there"),
        ),
        Err(refusal) if refusal.kind == ApiErrorKind::ImpersonationDenied => Check::skipped(
            NAME,
            format!("{is_set}, but you may not try the guard's right to do so"),
        ),
        Err(refusal) => Check::fault(
            NAME,
            format!(
                "the guard cannot create a Secret in the namespace {secrets_in}, so none is kept: {refusal}"
            ),
            "give it the rights of the chart's Role there, and let its Secrets pass quotas and admission policies",
        ),
    };
    Ok(check)
}
