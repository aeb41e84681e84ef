use std::borrow::Cow;

use crate::engine::{Decision, MalformedObject, admit};
use crate::model::{Operation, Phase, Release, Sender, Write};
use crate::object::text::object_name;
use crate::object::{Json, Kind, SyntaxError};
use crate::policy::Policy;
use crate::rules::Facts;

#[derive(Debug, thiserror::Error)]
pub enum BadReview {
    #[error("the body is empty; expected an AdmissionReview")]
    Empty,
    #[error("the body is not UTF-8")]
    Encoding(#[from] simdutf8::basic::Utf8Error),
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("the body is not an AdmissionReview of admission.k8s.io/v1")]
    OtherType,
    #[error("the AdmissionReview has no {0}")]
    Missing(&'static str),
}

#[derive(Debug)]
pub struct Request<'a> {
    pub uid: Cow<'a, str>,
    pub group: Cow<'a, str>,
    pub version: Cow<'a, str>,
    pub kind_name: Cow<'a, str>,
    pub resource: Cow<'a, str>,
    pub is_subresource: bool,
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub operation: Operation,
    pub dry_run: bool,
    pub sender: Sender<'a>,
    /// The object, or for a delete its options.
    pub sent: Json<'a>,
    pub live: Json<'a>,
}

impl<'a> Request<'a> {
    pub fn read(review: Json<'a>) -> Result<Self, BadReview> {
        let [api_version, review_kind, request] = review.pick(["apiVersion", "kind", "request"]);
        let is_other = |sent: Json<'_>, expected| sent.is_present() && !sent.is(expected);
        if is_other(api_version, "admission.k8s.io/v1") || is_other(review_kind, "AdmissionReview")
        {
            return Err(BadReview::OtherType);
        }
        if !request.is_object() {
            return Err(BadReview::Missing("request"));
        }
        #[rustfmt::skip]
        let [uid, kind, resource, subresource, namespace, name, operation, dry_run, user, options, sent, live] =
            request.pick([
                "uid", "kind", "resource", "subResource", "namespace", "name", "operation", "dryRun", "userInfo",
                "options", "object", "oldObject",
            ]);
        let [group, version, kind_name] = kind.pick(["group", "version", "kind"]).map(Json::string);
        let [user, groups] = user.pick(["username", "groups"]);
        let operation = match &*operation.string() {
            "CREATE" => Operation::Create,
            "UPDATE" => Operation::Update,
            "DELETE" => Operation::Delete,
            _ => Operation::Other,
        };
        let is_delete = operation == Operation::Delete;
        // The items of a deletecollection come with no name.
        let name = if is_delete && name.is_blank() {
            live.at("metadata.name")
        } else {
            name
        };
        Ok(Self {
            uid: uid
                .as_str()
                .filter(|uid| !uid.is_empty())
                .ok_or(BadReview::Missing("request.uid"))?,
            group,
            version,
            kind_name,
            resource: resource.get("resource").string(),
            is_subresource: !subresource.is_blank(),
            namespace: namespace.string(),
            name: name.string(),
            operation,
            dry_run: dry_run.is_true(),
            sender: Sender {
                user: user.string(),
                groups: groups.items().filter_map(Json::as_str).collect(),
                field_manager: options.get("fieldManager").string(),
            },
            sent: if is_delete { options } else { sent },
            live: if operation == Operation::Update || is_delete {
                live
            } else {
                Json::ABSENT
            },
        })
    }

    pub fn kind(&self) -> Kind<'_> {
        Kind::new(&self.group, &self.kind_name)
    }

    pub fn admit(
        &'a self,
        policy: &'a Policy,
        release: Option<Release>,
        facts: Facts<'a>,
        phase: Phase,
    ) -> Result<Decision<'a>, MalformedObject> {
        // An aggregated API server may send no object with a delete.
        let is_idle_delete = self.operation == Operation::Delete
            && (phase == Phase::Mutate || self.live.is_absent());
        if self.is_subresource || self.operation == Operation::Other || is_idle_delete {
            return Ok(Decision::untouched(None));
        }
        if self.operation == Operation::Update && self.live.is_absent() {
            return Err(MalformedObject::NotAnObject("old object"));
        }
        let Self {
            operation,
            dry_run,
            live,
            sent,
            ..
        } = *self;
        let write = Write {
            operation,
            dry_run,
            kind: self.kind(),
            namespace: &self.namespace,
            sender: &self.sender,
            live,
            sent,
            release,
        };
        admit(policy, write, facts, phase)
    }

    /// The namespace that the object is in. A review of a Namespace gives its name as both.
    pub fn home(&self) -> &str {
        if self.kind() == Kind::NAMESPACE {
            ""
        } else {
            &self.namespace
        }
    }

    pub fn object(&self) -> String {
        object_name(&self.kind_name, self.home(), &self.name)
    }
}
