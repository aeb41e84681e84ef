//! Advice for a refused change that fits the object at hand better than its kind's does.

use std::borrow::Cow;

use crate::gitops::FORCE_KEYS;
use crate::gitops::owner;
use crate::object::text::shell_word;
use crate::object::{Json, Kind, Pair, Quantity};
use crate::policy::Tool;
use crate::rules::{Context, data};

pub fn next_step(context: &Context<'_>, change: &Pair<'_>) -> Option<Cow<'static, str>> {
    match context.write.kind {
        Kind::STATEFUL_SET => resize(context, change).map(Into::into),
        // Their own advice already keeps their data.
        Kind::CLAIM | Kind::VOLUME | Kind::CRD => None,
        _ if data::holds_data(context) => Some(data::REMEDY.into()),
        Kind::JOB => rerun(context),
        _ => None,
    }
}

fn resize(context: &Context<'_>, change: &Pair<'_>) -> Option<String> {
    if !change.path.keys().eq([
        "spec",
        "volumeClaimTemplates",
        "spec",
        "resources",
        "requests",
        "storage",
    ]) || Quantity::of(change.sent)? <= Quantity::of(change.live)?
    {
        return None;
    }
    let [live, sent] = context
        .objects
        .spec
        .map(|spec| spec.get("volumeClaimTemplates"));
    let larger = |(live, sent): (Json<'_>, Json<'_>)| {
        let [was, size] =
            [live, sent].map(|template| template.at("spec.resources.requests.storage"));
        let target = format!(
            "{}={}",
            sent.at("metadata.name").string(),
            size.as_str().unwrap_or(size.text().into())
        );
        (Quantity::of(size) > Quantity::of(was)).then(|| format!(" --to {}", shell_word(&target)))
    };
    let targets: String = live
        .items()
        .zip(sent.items())
        .filter_map(larger)
        .take(8)
        .collect();
    let [namespace, name] = context
        .live_metadata
        .pick(["namespace", "name"])
        .map(|part| shell_word(&part.string()));
    let place = if namespace.is_empty() {
        String::new()
    } else {
        format!(" -n {namespace}")
    };
    Some(format!(
        "Claims do not grow by themselves. Run `gitops-guard resize {name}{place}{targets}`, and sync again"
    ))
}

fn rerun(context: &Context<'_>) -> Option<Cow<'static, str>> {
    const HOOK: &str = "To run the hook on each sync, add `BeforeHookCreation` to its `argocd.argoproj.io/hook-delete-policy`";
    let annotations = context.sent_metadata.get("annotations");
    let is_hook = annotations
        .pick(["argocd.argoproj.io/hook", "helm.sh/hook"])
        .iter()
        .any(|hook| hook.is_present());
    let force = |key| {
        format!("To run the Job again on each change, annotate it in Git with `{key}: enabled`")
            .into()
    };
    let owner = owner(context.sent_metadata).unwrap_or_default();
    match (context.tool?, owner.split(' ').next()?) {
        (Tool::ArgoCd, _) if is_hook => Some(HOOK.into()),
        (_, "Kustomization") => Some(force(FORCE_KEYS[0])),
        (_, "ResourceSet") => Some(force(FORCE_KEYS[1])),
        _ => None,
    }
}
