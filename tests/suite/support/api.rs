//! Plain REST calls, so that a test controls the verb, the user and the field manager exactly.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::{Value, json};

use super::eventually;

#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub user: &'a str,
    pub manager: &'a str,
    /// Whether the manager is sent as an option, or only as the user agent.
    pub names_manager: bool,
    pub group: &'a str,
}

const fn actor(user: &'static str, manager: &'static str, names_manager: bool) -> Actor<'static> {
    Actor {
        user,
        manager,
        names_manager,
        group: "testers",
    }
}

pub const ADMIN: Actor = actor("admin", "setup", true);
pub const HUMAN: Actor = actor("jane@example.com", "kubectl-edit", true);
pub const CONTROLLER: Actor = actor(
    "system:kube-controller-manager",
    "kube-controller-manager",
    false,
);
pub const FLUX: Actor = actor(
    "system:serviceaccount:flux-system:kustomize-controller",
    "kustomize-controller",
    true,
);
pub const ARGO: Actor = actor(
    "system:serviceaccount:argocd:argocd-application-controller",
    "argocd-controller",
    true,
);

impl Actor<'_> {
    pub fn named(name: &str) -> Self {
        match name {
            "admin" => ADMIN,
            "human" => HUMAN,
            "controller" => CONTROLLER,
            "flux" => FLUX,
            "argo" => ARGO,
            "operator" => actor(
                "system:serviceaccount:operators:widget-operator",
                "manager",
                false,
            ),
            "flux1" => actor(
                "system:serviceaccount:flux:flux",
                "kubectl-client-side-apply",
                true,
            ),
            "flux-tenant" => actor(
                "system:serviceaccount:team-a:reconciler",
                "kustomize-controller",
                true,
            ),
            "flux-helm" => actor(
                "system:serviceaccount:flux-system:helm-controller",
                "helm-controller",
                true,
            ),
            "argo-tenant" => actor(
                "system:serviceaccount:team-b:deployer",
                "argocd-controller",
                true,
            ),
            "fleet" => actor(
                "system:serviceaccount:cattle-fleet-system:fleet-agent",
                "fleetagent",
                true,
            ),
            "collector" => actor(
                "system:serviceaccount:kube-system:generic-garbage-collector",
                "kube-controller-manager",
                false,
            ),
            "shell-operator" => actor(
                "system:serviceaccount:hooks:shell-operator",
                "shell-operator",
                false,
            ),
            other => panic!("no actor is called {other}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    Create,
    Put,
    Apply,
    Patch,
    JsonPatch,
    Delete,
    KubectlApply,
}

#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub verb: Verb,
    pub actor: Actor<'a>,
    pub dry_run: bool,
    pub subresource: &'a str,
    /// Sent in place of the object. For a delete, its `DeleteOptions`.
    pub body: Option<&'a Value>,
}

impl Verb {
    pub fn by(self, actor: Actor<'_>) -> Write<'_> {
        Write {
            verb: self,
            actor,
            dry_run: false,
            subresource: "",
            body: None,
        }
    }
}

impl Write<'_> {
    pub fn dry(self) -> Self {
        Self {
            dry_run: true,
            ..self
        }
    }

    pub fn status(self) -> Self {
        Self {
            subresource: "status",
            ..self
        }
    }
}

#[derive(Debug)]
pub struct Answer {
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Answer {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub fn message(&self) -> &str {
        self.body["message"]
            .as_str()
            .filter(|_| !self.is_ok())
            .unwrap_or_default()
    }

    pub fn guard_warnings(&self) -> String {
        Vec::from_iter(
            self.warnings
                .iter()
                .filter(|warning| warning.contains("gitops-guard"))
                .cloned(),
        )
        .join("\n")
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{} {}", self.code, self.message());
        self.body
    }

    #[track_caller]
    pub fn refused(&self, code: u16, reason: &str, parts: &[&str]) {
        assert_eq!(
            (self.code, &self.body["reason"]),
            (code, &json!(reason)),
            "{}",
            self.body
        );
        super::assert_has(self.message(), parts);
    }
}

pub struct Api {
    pub(super) url: String,
    pub(super) token: String,
    client: ureq::Agent,
    resources: Mutex<HashMap<String, (String, bool)>>,
}

impl Api {
    pub fn new(url: String, token: String, client: ureq::Agent) -> Self {
        Self {
            url,
            token,
            client,
            resources: Mutex::default(),
        }
    }

    /// Lets every `Actor` do anything.
    pub fn authorize_actors(&self) {
        self.apply(&super::yaml(
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: testers},
              roleRef: {kind: ClusterRole, name: cluster-admin},
              subjects: [{kind: Group, name: testers}, {kind: Group, name: unguarded}]}",
        ));
        eventually("the actors are authorized", || {
            self.call(FLUX, "GET", "/api/v1/nodes", "", &Value::Null)
                .is_ok()
        });
    }

    /// A dry run that passes with or without a guard, and that a guard warns of.
    pub fn probe(&self, actor: Actor) -> Answer {
        let probe = super::yaml(
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: probe, resourceVersion: '1'}}",
        );
        self.write(Verb::Create.by(actor).dry(), &probe)
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call(ADMIN, "GET", path, "application/json", &Value::Null)
    }

    pub fn read(&self, object: &Value) -> Answer {
        self.get(&self.path(object))
    }

    pub fn write(&self, write: Write, object: &Value) -> Answer {
        let (method, content_type) = match write.verb {
            Verb::Create => ("POST", "application/json"),
            Verb::Put => ("PUT", "application/json"),
            Verb::Apply => ("PATCH", "application/apply-patch+yaml"),
            Verb::Patch => ("PATCH", "application/merge-patch+json"),
            Verb::JsonPatch => ("PATCH", "application/json-patch+json"),
            Verb::Delete => {
                // With a body, the API server reads no option from the query.
                let mut options = write.body.cloned().unwrap_or_else(|| json!({}));
                options["dryRun"] = json!(write.dry_run.then_some(["All"]));
                return self.call(
                    write.actor,
                    "DELETE",
                    &self.path(object),
                    "application/json",
                    &options,
                );
            }
            Verb::KubectlApply => panic!("kubectl-apply is no single call"),
        };
        let path = if write.verb == Verb::Create {
            self.collection(object)
        } else {
            self.path(object)
        };
        let query = [
            (write.actor.names_manager || write.verb == Verb::Apply)
                .then(|| format!("fieldManager={}", write.actor.manager)),
            (write.verb == Verb::Apply).then(|| "force=true".to_owned()),
            write.dry_run.then(|| "dryRun=All".to_owned()),
        ];
        let slash = if write.subresource.is_empty() {
            ""
        } else {
            "/"
        };
        let path = format!(
            "{path}{slash}{}?{}",
            write.subresource,
            Vec::from_iter(query.into_iter().flatten()).join("&")
        );
        self.call(
            write.actor,
            method,
            &path,
            content_type,
            write.body.unwrap_or(object),
        )
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.write(Verb::Apply.by(ADMIN), object).ok()
    }

    pub fn namespace(&self, name: &str) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }

    pub fn path(&self, object: &Value) -> String {
        format!(
            "{}/{}",
            self.collection(object),
            object["metadata"]["name"].as_str().unwrap()
        )
    }

    /// Waits for a CRD that was just created.
    pub fn collection(&self, object: &Value) -> String {
        eventually(&format!("{} is served", object["kind"]), || {
            self.serves(object)
        });
        let (resource, namespaced) = self.resource(object).unwrap();
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default");
        let scope = if namespaced {
            format!("/namespaces/{namespace}")
        } else {
            String::new()
        };
        format!("{}{scope}/{resource}", root(object))
    }

    pub fn serves(&self, object: &Value) -> bool {
        self.resource(object).is_some()
    }

    fn resource(&self, object: &Value) -> Option<(String, bool)> {
        let key = format!("{}/{}", root(object), object["kind"]);
        if let Some(known) = self.resources.lock().unwrap().get(&key) {
            return Some(known.clone());
        }
        let discovered = self.get(&root(object)).body;
        let is_wanted =
            |r: &&Value| r["kind"] == object["kind"] && !r["name"].as_str().unwrap().contains('/');
        let found = discovered["resources"].as_array()?.iter().find(is_wanted)?;
        let found = (
            found["name"].as_str()?.to_owned(),
            found["namespaced"] == true,
        );
        self.resources.lock().unwrap().insert(key, found.clone());
        Some(found)
    }

    /// Code 0 means that the API server could not be reached.
    pub fn call(
        &self,
        actor: Actor,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Answer {
        let mut request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", content_type)
            .header("User-Agent", format!("{}/v0", actor.manager));
        if actor.user != ADMIN.user {
            request = request
                .header("Impersonate-User", actor.user)
                .header("Impersonate-Group", actor.group);
        }
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let mut response = match self.client.run(request.body(body).unwrap()) {
            Ok(response) => response,
            Err(error) => {
                return Answer {
                    code: 0,
                    body: json!({"message": error.to_string()}),
                    warnings: vec![],
                };
            }
        };
        let warnings = response.headers().get_all("Warning").iter();
        let warnings = warnings
            .map(|warning| String::from_utf8_lossy(warning.as_bytes()).replace("\\\"", "\""))
            .collect();
        let text = response
            .body_mut()
            .with_config()
            .limit(1 << 30)
            .read_to_string()
            .unwrap_or_default();
        let body = serde_json::from_str(&text).unwrap_or_else(|_| json!({"message": text}));
        Answer {
            code: response.status().as_u16(),
            body,
            warnings,
        }
    }
}

fn root(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    format!(
        "/{}/{version}",
        if version.contains('/') { "apis" } else { "api" }
    )
}
