//! The examples that end each command's `--help`. A test in `reference` checks that the program accepts each of them.

pub const CHECK: &str = "Examples:
  # Find fields in these manifests that only the cluster should set.
  gitops-guard check apps/
  # Render this branch, and find what merging it would break or delete.
  gitops-guard check . --render --git-base origin/main --only-new";

pub const SCAN: &str = "Examples:
  # Scan all namespaces.
  gitops-guard scan
  # Scan one namespace, and fix what is found.
  gitops-guard scan -n shop --fix";

pub const STUCK: &str = "Examples:
  # List the stuck syncs of all namespaces.
  gitops-guard stuck
  # List those of one namespace, including any that have been waiting for two minutes.
  gitops-guard stuck -n flux-system --older-than 2m";

pub const MIGRATE: &str = "Examples:
  # See what would be rewritten.
  gitops-guard migrate widgets.example.com --dry-run
  # Rewrite the objects. This does not ask for confirmation.
  gitops-guard migrate widgets.example.com";

pub const MEND: &str = "Examples:
  # Get a Flux HelmRelease going.
  gitops-guard mend helmrelease/db -n shop
  # See what it would take for an Argo CD Application.
  gitops-guard mend application/shop -n argocd --dry-run
  # Nothing retries a release of the Helm CLI, so pass the command that failed.
  gitops-guard mend release/db -n shop -- helm upgrade db ./chart -n shop";

pub const RESIZE: &str = "Examples:
  # Grow the PVCs that come from the volumeClaimTemplate called data.
  gitops-guard resize sts/db -n shop --to data=20Gi";

pub const TRASH: &str = "Examples:
  # List the kept volumes of all namespaces.
  gitops-guard trash
  # Destroy one of them, and its data, now.
  gitops-guard trash --empty pvc-81f2";

pub const RESTORE: &str = "Examples:
  # Give the PVC db the volume that it had before it was deleted.
  gitops-guard restore db -n shop
  # Choose the volume, if the trash has several of that PVC.
  gitops-guard restore db -n shop --volume pvc-81f2
  # Bring back all the PVCs of a deleted namespace.
  gitops-guard restore --all -n shop";

pub const MOVE: &str = "Examples:
  # After the PVC db has been renamed to orders in Git, give orders its data.
  gitops-guard move db -n shop --to orders
  # Move the data to another namespace.
  gitops-guard move db -n shop --to store/db";

pub const DISABLE: &str = "Examples:
  # See which volumes would be retained, and which webhooks would be removed.
  gitops-guard disable --dry-run";

pub const REVIEW: &str = "Examples:
  # Review an update by Flux.
  gitops-guard review old.yaml new.yaml
  # Try a configuration on a delete before you roll it out.
  gitops-guard review pvc.yaml --delete --config config.yaml";

pub const DOCTOR: &str = "Examples:
  # Check the installation. One check is the dry run of a write in the namespace default.
  gitops-guard doctor
  # Send that dry run to another namespace.
  gitops-guard doctor -n shop";

pub const RULES: &str = "Examples:
  # List the immutable fields of a PVC.
  gitops-guard rules pvc
  # List every rule.
  gitops-guard rules --list";
