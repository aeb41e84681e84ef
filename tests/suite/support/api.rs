//! Plain REST calls to an API server, so that a test controls the verb, the user and the field manager exactly.
//!
//! `Cluster` and the real pods' `Throwaway` both dereference to an [`Api`].

use std::collections::HashMap;
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{ADMIN, Actor, FLUX, Reply, assert_has, eventually, items, yaml};

const JSON: &str = "application/json";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    Create,
    Put,
    /// A server-side apply that forces conflicts, as the GitOps tools send it.
    Apply,
    /// A JSON merge patch.
    Patch,
    JsonPatch,
    Delete,
    /// A client-side apply. Only the scenarios send it, with the real kubectl.
    KubectlApply,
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

    fn method(self) -> &'static str {
        match self {
            Self::Create => "POST",
            Self::Put => "PUT",
            Self::Apply | Self::Patch | Self::JsonPatch => "PATCH",
            Self::Delete => "DELETE",
            Self::KubectlApply => panic!("kubectl-apply is no single call"),
        }
    }

    fn content_type(self) -> &'static str {
        match self {
            Self::Apply => "application/apply-patch+yaml",
            Self::Patch => "application/merge-patch+json",
            Self::JsonPatch => "application/json-patch+json",
            _ => JSON,
        }
    }
}

/// How an object is written, as in `Verb::Apply.by(FLUX).dry()`.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub verb: Verb,
    pub actor: Actor<'a>,
    pub dry_run: bool,
    /// This is empty for a write to the object itself.
    pub subresource: &'a str,
    /// This is sent in place of the object. For a delete, it holds the `DeleteOptions`.
    pub body: Option<&'a Value>,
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

    fn query(&self) -> String {
        let mut options = Vec::new();
        // The API server refuses an apply that names no field manager.
        if self.actor.names_manager || self.verb == Verb::Apply {
            options.push(format!("fieldManager={}", self.actor.manager));
        }
        if self.verb == Verb::Apply {
            options.push("force=true".to_owned());
        }
        if self.dry_run {
            options.push("dryRun=All".to_owned());
        }
        options.join("&")
    }
}

/// What the API server answered to one call.
#[derive(Debug)]
pub struct Answer {
    /// The HTTP status, or 0 if the API server could not be reached.
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Answer {
    fn from_response(response: ureq::http::Response<ureq::Body>) -> Self {
        let mut warnings = Vec::new();
        for header in response.headers().get_all("Warning") {
            let quoted = String::from_utf8_lossy(header.as_bytes());
            warnings.push(quoted.replace("\\\"", "\""));
        }
        let code = response.status().as_u16();
        let text = Reply::read(response).map_or_else(|_| String::new(), |reply| reply.body);
        let body = serde_json::from_str(&text).unwrap_or_else(|_| json!({"message": text}));
        Self {
            code,
            body,
            warnings,
        }
    }

    fn unreachable(error: &ureq::Error) -> Self {
        Self {
            code: 0,
            body: json!({"message": error.to_string()}),
            warnings: Vec::new(),
        }
    }

    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// The text of the error, which is empty if the call succeeded.
    pub fn message(&self) -> &str {
        if self.is_ok() {
            return "";
        }
        self.body["message"].as_str().unwrap_or_default()
    }

    /// The warnings that came from the guard, one to a line.
    pub fn guard_warnings(&self) -> String {
        let from_guard: Vec<&str> = self
            .warnings
            .iter()
            .map(String::as_str)
            .filter(|warning| warning.contains("gitops-guard"))
            .collect();
        from_guard.join("\n")
    }

    /// Asserts that the call succeeded, and returns the body.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{} {}", self.code, self.message());
        self.body
    }

    /// Asserts that the call failed with this code and reason, and that its message has each of `parts`.
    #[track_caller]
    pub fn refused(&self, code: u16, reason: &str, parts: &[&str]) {
        assert_eq!(self.code, code, "{}", self.body);
        assert_eq!(self.body["reason"], reason, "{}", self.body);
        assert_has(self.message(), parts);
    }
}

/// What discovery says of a kind.
#[derive(Clone)]
struct Resource {
    plural: String,
    is_namespaced: bool,
}

pub struct Api {
    pub(super) url: String,
    /// The administrator's token. Every other actor is impersonated.
    pub(super) token: String,
    client: ureq::Agent,
    /// The kinds that have been discovered, by API version and kind.
    resources: Mutex<HashMap<String, Resource>>,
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
        self.apply(&yaml(
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: testers},
              roleRef: {kind: ClusterRole, name: cluster-admin},
              subjects: [{kind: Group, name: testers}, {kind: Group, name: unguarded}]}",
        ));
        eventually("the actors are authorized", || {
            let nodes = self.call(FLUX, "GET", "/api/v1/nodes", "", &Value::Null);
            nodes.is_ok()
        });
    }

    /// Sends a dry run that passes with or without a guard. A guard warns of it, which shows that it was called.
    pub fn probe(&self, actor: Actor) -> Answer {
        let probe = yaml(
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: probe, resourceVersion: '1'}}",
        );
        self.write(Verb::Create.by(actor).dry(), &probe)
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call(ADMIN, "GET", path, JSON, &Value::Null)
    }

    /// Gets the live object that has the kind, namespace and name of `object`.
    pub fn read(&self, object: &Value) -> Answer {
        self.get(&self.path(object))
    }

    pub fn write(&self, write: Write, object: &Value) -> Answer {
        if write.verb == Verb::Delete {
            return self.delete(write, object);
        }
        let mut path = if write.verb == Verb::Create {
            self.collection(object)
        } else {
            self.path(object)
        };
        if !write.subresource.is_empty() {
            path = format!("{path}/{}", write.subresource);
        }
        self.call(
            write.actor,
            write.verb.method(),
            &format!("{path}?{}", write.query()),
            write.verb.content_type(),
            write.body.unwrap_or(object),
        )
    }

    fn delete(&self, write: Write, object: &Value) -> Answer {
        // The dry-run option goes in the body, since the API server ignores the query of a delete that has a body.
        let mut options = write.body.cloned().unwrap_or_else(|| json!({}));
        options["dryRun"] = if write.dry_run {
            json!(["All"])
        } else {
            Value::Null
        };
        self.call(write.actor, "DELETE", &self.path(object), JSON, &options)
    }

    /// Applies `object` as the administrator, and returns it as stored.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.write(Verb::Apply.by(ADMIN), object).ok()
    }

    /// Creates a namespace, unless it exists.
    pub fn namespace(&self, name: &str) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }

    /// The URL path of `object`.
    pub fn path(&self, object: &Value) -> String {
        let name = object["metadata"]["name"].as_str().unwrap();
        format!("{}/{name}", self.collection(object))
    }

    /// The URL path of the list that `object` is in. This waits for the kind, since its CRD may be new.
    pub fn collection(&self, object: &Value) -> String {
        eventually(&format!("{} is served", object["kind"]), || {
            self.serves(object)
        });
        let resource = self.discover(object).unwrap();
        let prefix = group_version_path(object);
        if !resource.is_namespaced {
            return format!("{prefix}/{}", resource.plural);
        }
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default");
        format!("{prefix}/namespaces/{namespace}/{}", resource.plural)
    }

    pub fn serves(&self, object: &Value) -> bool {
        self.discover(object).is_some()
    }

    fn discover(&self, object: &Value) -> Option<Resource> {
        let prefix = group_version_path(object);
        let key = format!("{prefix}/{}", object["kind"]);
        if let Some(known) = self.resources.lock().unwrap().get(&key) {
            return Some(known.clone());
        }

        let discovery = self.get(&prefix).body;
        let listed = items(&discovery["resources"]).iter().find(|listed| {
            let is_subresource = listed["name"].as_str().unwrap().contains('/');
            listed["kind"] == object["kind"] && !is_subresource
        })?;
        let resource = Resource {
            plural: listed["name"].as_str()?.to_owned(),
            is_namespaced: listed["namespaced"] == true,
        };
        self.resources.lock().unwrap().insert(key, resource.clone());
        Some(resource)
    }

    /// Sends any request. A null `body` sends none.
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
        match self.client.run(request.body(body).unwrap()) {
            Ok(response) => Answer::from_response(response),
            Err(error) => Answer::unreachable(&error),
        }
    }
}

/// Where the API version of `object` is served, as in `/api/v1` or `/apis/apps/v1`.
fn group_version_path(object: &Value) -> String {
    let api_version = object["apiVersion"].as_str().unwrap();
    if api_version.contains('/') {
        format!("/apis/{api_version}")
    } else {
        format!("/api/{api_version}")
    }
}
