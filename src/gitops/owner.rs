//! Names what syncs a live object, from the labels and annotations that GitOps tools leave on it. Messages and
//! reports use the name to tell people where in Git to look.

use crate::object::Json;
use crate::object::text::printable;

const MAX_NAME_LENGTH: usize = 200;

/// What syncs the object with this metadata, as in `Kustomization flux-system/apps`.
///
/// An object can have the labels of several tools, as when Flux installs a Helm release. The result names the one that
/// people would edit in Git.
pub fn synced_by(metadata: Json<'_>) -> Option<String> {
    let labels = metadata.get("labels");
    let annotations = metadata.get("annotations");
    let owner = namespaced("HelmRelease", labels, "helm.toolkit.fluxcd.io/")
        .or_else(|| namespaced("Kustomization", labels, "kustomize.toolkit.fluxcd.io/"))
        .or_else(|| namespaced("ResourceSet", labels, "resourceset.fluxcd.controlplane.io/"))
        .or_else(|| tracking_application(annotations))
        .or_else(|| named("Application", labels, "argocd.argoproj.io/instance"))
        .or_else(|| named("Fleet bundle", annotations, "objectset.rio.cattle.io/id"))
        .or_else(|| named("Config Sync", annotations, "configsync.gke.io/manager"))
        .or_else(|| namespaced("Helm release", annotations, "meta.helm.sh/release-"))
        .or_else(|| named("kapp app", labels, "kapp.k14s.io/app"))?;
    Some(printable(&owner, MAX_NAME_LENGTH).into_owned())
}

/// Describes an owner that `map` names in two keys: `prefix` followed by `name`, and by `namespace`.
fn namespaced(kind: &str, map: Json<'_>, prefix: &str) -> Option<String> {
    let name = map.get(&format!("{prefix}name")).as_str()?;
    let namespace = map.get(&format!("{prefix}namespace")).string();
    Some(format!("{kind} {namespace}/{name}"))
}

/// Describes an owner that `map` names in one key.
fn named(kind: &str, map: Json<'_>, key: &str) -> Option<String> {
    let name = map.get(key).as_str()?;
    Some(format!("{kind} {name}"))
}

/// Describes the Application in Argo CD's tracking id, which reads `APPLICATION:GROUP/KIND:NAMESPACE/NAME`.
fn tracking_application(annotations: Json<'_>) -> Option<String> {
    let tracking_id = annotations.get("argocd.argoproj.io/tracking-id").as_str()?;
    let application = tracking_id.split(':').next()?;
    // Argo CD joins an Application's namespace and name with an underscore.
    Some(format!("Application {}", application.replace('_', "/")))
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
