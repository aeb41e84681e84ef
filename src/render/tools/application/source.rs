//! One source of an Application, with what planning it needs to know of the Application itself.

use crate::gitops::{argo, read_lenient};

pub struct ApplicationSource<'a> {
    pub application_name: &'a str,
    pub application: &'a argo::Application,
    pub spec: argo::Source,
}

impl ApplicationSource<'_> {
    /// Whether the source gives no objects, and is only there for other sources to take values files from.
    pub fn only_provides_values(&self) -> bool {
        !self.spec.r#ref.is_empty() && self.spec.path.is_empty() && self.spec.chart.is_empty()
    }

    /// The source of the same Application whose `ref` is `name`.
    pub fn sibling_with_ref(&self, name: &str) -> Option<argo::Source> {
        let mut siblings = self
            .application
            .sources()
            .iter()
            .map(read_lenient::<argo::Source>);
        siblings.find(|sibling| sibling.r#ref == name)
    }

    /// Fills in the variables of Argo CD's build environment. The revision differs at each commit, so it stays a
    /// variable.
    pub fn expand_environment(&self, text: &str) -> String {
        // `NAMESPACE` has to come before `NAME`, which is a prefix of it.
        let environment = [
            (
                "ARGOCD_APP_NAMESPACE",
                self.application.destination.namespace.as_str(),
            ),
            ("ARGOCD_APP_NAME", self.application_name),
            ("ARGOCD_APP_PROJECT_NAME", &self.application.project),
            ("ARGOCD_APP_SOURCE_PATH", &self.spec.path),
            ("ARGOCD_APP_SOURCE_REPO_URL", &self.spec.repo_url),
            (
                "ARGOCD_APP_SOURCE_TARGET_REVISION",
                &self.spec.target_revision,
            ),
        ];
        let mut expanded = text.to_owned();
        for (name, value) in environment {
            expanded = expanded.replace(&format!("${{{name}}}"), value);
            expanded = expanded.replace(&format!("${name}"), value);
        }
        expanded
    }
}
