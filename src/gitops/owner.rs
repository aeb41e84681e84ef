use crate::object::Json;
use crate::object::text::printable;

/// What syncs an object, as in `Kustomization flux-system/apps`, from the marks that GitOps tools leave on it.
pub fn synced_by(metadata: Json<'_>) -> Option<String> {
    let [labels, annotations] = metadata.pick(["labels", "annotations"]);
    let namespaced = |kind: &str, marks: Json<'_>, prefix: &str| {
        let mark = |ending| {
            marks
                .members()
                .find(|(key, _)| key.strip_prefix(prefix) == Some(ending))
        };
        let name = mark("name")?.1.as_str()?;
        Some(
            [
                kind,
                " ",
                &mark("namespace").unwrap_or_default().1.string(),
                "/",
                &name,
            ]
            .concat(),
        )
    };
    let named = |kind: &str, mark: Json<'_>| Some([kind, " ", &mark.as_str()?].concat());
    let application = || {
        let id = annotations.get("argocd.argoproj.io/tracking-id").as_str()?;
        // Argo CD joins an application's namespace and name with an underscore.
        Some(["Application ", &id.split(':').next()?.replace('_', "/")].concat())
    };
    let owner = namespaced("HelmRelease", labels, "helm.toolkit.fluxcd.io/")
        .or_else(|| namespaced("Kustomization", labels, "kustomize.toolkit.fluxcd.io/"))
        .or_else(|| namespaced("ResourceSet", labels, "resourceset.fluxcd.controlplane.io/"))
        .or_else(application)
        .or_else(|| named("Application", labels.get("argocd.argoproj.io/instance")))
        .or_else(|| {
            named(
                "Fleet bundle",
                annotations.get("objectset.rio.cattle.io/id"),
            )
        })
        .or_else(|| named("Config Sync", annotations.get("configsync.gke.io/manager")))
        .or_else(|| namespaced("Helm release", annotations, "meta.helm.sh/release-"))
        .or_else(|| named("kapp app", labels.get("kapp.k14s.io/app")))?;
    Some(printable(&owner, 200).into_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    #[test]
    fn names_the_nearest_owner() {
        let release =
            json!({"meta.helm.sh/release-name": "db", "meta.helm.sh/release-namespace": "shop"});
        let flux =
            json!({"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": "ops"});
        let argo = json!({"argocd.argoproj.io/tracking-id": "team_shop:apps/Deployment:shop/web"});
        assert_eq!(
            synced_by(parse(json!({"annotations": release}))).unwrap(),
            "Helm release shop/db"
        );
        assert_eq!(
            synced_by(parse(json!({"annotations": release, "labels": flux}))).unwrap(),
            "HelmRelease ops/db"
        );
        assert_eq!(
            synced_by(parse(json!({"annotations": argo}))).unwrap(),
            "Application team/shop"
        );
        assert_eq!(synced_by(parse("{}")), None);
    }
}
