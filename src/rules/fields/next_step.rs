//! Advice for a refused change that fits the object at hand better than the table's advice for its
//! kind does. The rule for immutable fields puts it in its message.

use crate::gitops::{
    KUSTOMIZATION_FORCE_KEY, RESOURCE_SET_FORCE_KEY, SyncKind, SyncName, USUAL_ARGO_NAMESPACE,
    claim_template_advice, synced_by,
};
use crate::object::text::shell_word;
use crate::object::{Json, Kind, Pair, Quantity};
use crate::policy::Tool;
use crate::rules::{Context, data};

/// These keys lead to the size of a `StatefulSet`'s claim template, with the list's item passed over.
const TEMPLATE_SIZE_KEYS: [&str; 6] = [
    "spec",
    "volumeClaimTemplates",
    "spec",
    "resources",
    "requests",
    "storage",
];
/// A message has to fit on a line, so a command names no more templates than this.
const MAX_RESIZED_TEMPLATES: usize = 8;
const RERUN_HOOK: &str = "To run the hook on each sync, add `BeforeHookCreation` to its `argocd.argoproj.io/hook-delete-policy`";

/// The table's advice has this phrase where it sends the user to `mend`, since the table knows no object's sync.
const FIND_MEND_COMMAND: &str = "`gitops-guard stuck` for the `mend` command that";

/// The advice for a refused change. `table_advice` is that for the object's kind in general.
pub fn next_step(context: &Context<'_>, change: &Pair<'_>, table_advice: &str) -> String {
    if let Some(advice) = advice_for_object(context, change) {
        return advice;
    }
    match mend_command(context) {
        Some(command) => table_advice.replace(FIND_MEND_COMMAND, &format!("{command}, which")),
        None => table_advice.to_owned(),
    }
}

/// The command that mends the object's sync, in backticks, if the object's labels or annotations name its sync.
fn mend_command(context: &Context<'_>) -> Option<String> {
    // Argo CD's controller runs in the namespace that its Applications are in by default.
    let account = context
        .write
        .sender
        .user
        .strip_prefix("system:serviceaccount:");
    let argo_namespace = match account.and_then(|account| account.split_once(':')) {
        Some((namespace, name)) if name.ends_with("application-controller") => namespace,
        _ => USUAL_ARGO_NAMESPACE,
    };
    let sync = SyncName::of_object(context.live_metadata, argo_namespace)?;
    let command = sync.mend_command();
    Some(match sync.kind {
        SyncKind::Release => format!("`{command}` with your `helm upgrade` command after `--`"),
        _ => format!("`{command}`"),
    })
}

fn advice_for_object(context: &Context<'_>, change: &Pair<'_>) -> Option<String> {
    match context.write.kind {
        Kind::STATEFUL_SET if grows_claim_template(change) => Some(advice_to_resize(context)),
        Kind::STATEFUL_SET => claim_template_advice(&change.path.to_string()).map(str::to_owned),
        // The table's advice for these kinds already keeps their data.
        Kind::CLAIM | Kind::VOLUME | Kind::CRD => None,
        _ if data::holds_data(context) => Some(data::REMEDY.to_owned()),
        Kind::JOB => advice_to_rerun(context),
        _ => None,
    }
}

fn grows_claim_template(change: &Pair<'_>) -> bool {
    if !change.path.keys().eq(TEMPLATE_SIZE_KEYS) {
        return false;
    }
    match (Quantity::of(change.live), Quantity::of(change.sent)) {
        (Some(live), Some(sent)) => sent > live,
        _ => false,
    }
}

fn advice_to_resize(context: &Context<'_>) -> String {
    if let Some(command) = mend_command(context) {
        return format!(
            "Existing PVCs do not grow with their template. Run {command}, which grows them"
        );
    }
    let name = context.live_metadata.get("name").string();
    let mut arguments = vec![shell_word(&name)];
    let namespace = context.live_metadata.get("namespace").string();
    if !namespace.is_empty() {
        arguments.push(format!("-n {}", shell_word(&namespace)));
    }

    let templates = context.write.pair("spec.volumeClaimTemplates");
    let template_pairs = templates.live.items().zip(templates.sent.items());
    let targets = template_pairs.filter_map(|(live, sent)| resize_target(live, sent));
    for target in targets.take(MAX_RESIZED_TEMPLATES) {
        arguments.push(format!("--to {}", shell_word(&target)));
    }
    format!(
        "Existing PVCs do not grow with their template. Run `gitops-guard resize {}`, and sync again",
        arguments.join(" ")
    )
}

/// The template's name and new size, as in `data=2Gi`, if it grows.
fn resize_target(live_template: Json<'_>, sent_template: Json<'_>) -> Option<String> {
    let live_size = live_template.at("spec.resources.requests.storage");
    let sent_size = sent_template.at("spec.resources.requests.storage");
    if Quantity::of(sent_size) <= Quantity::of(live_size) {
        return None;
    }
    let name = sent_template.at("metadata.name").string();
    // A size can also be a plain number.
    let size = sent_size.as_str().unwrap_or(sent_size.text().into());
    Some(format!("{name}={size}"))
}

/// How to have the Job's tool create it anew, if that tool can.
fn advice_to_rerun(context: &Context<'_>) -> Option<String> {
    let tool = context.tool?;
    let annotations = context.sent_metadata.get("annotations");
    let is_hook = annotations.get("argocd.argoproj.io/hook").is_present()
        || annotations.get("helm.sh/hook").is_present();
    if tool == Tool::ArgoCd && is_hook {
        return Some(RERUN_HOOK.to_owned());
    }

    let owner = synced_by(context.sent_metadata)?;
    let force_key = if owner.starts_with("Kustomization ") {
        KUSTOMIZATION_FORCE_KEY
    } else if owner.starts_with("ResourceSet ") {
        RESOURCE_SET_FORCE_KEY
    } else {
        return None;
    };
    let advice = format!(
        "To run the Job again on each change, annotate it in Git with `{force_key}: enabled`"
    );
    Some(match mend_command(context) {
        Some(command) => format!("{advice}. To run it again just once, run {command}"),
        None => advice,
    })
}
