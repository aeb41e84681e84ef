//! Reads the request of an `AdmissionReview`, and passes it to the engine.

use std::borrow::Cow;

use crate::engine::{Decision, MalformedObject, admit};
use crate::model::{Operation, Phase, Release, Sender, Write};
use crate::object::text::object_name;
use crate::object::{Json, Kind, SyntaxError};
use crate::policy::Policy;
use crate::rules::Facts;

pub(super) const REVIEW_API_VERSION: &str = "admission.k8s.io/v1";
pub(super) const REVIEW_KIND: &str = "AdmissionReview";

/// Why a request body is not a usable `AdmissionReview`.
#[derive(Debug, thiserror::Error)]
pub enum BadReview {
    #[error("the body is empty; expected an AdmissionReview")]
    Empty,
    #[error("the body is not UTF-8")]
    Encoding(#[from] std::str::Utf8Error),
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("the body is not an AdmissionReview of admission.k8s.io/v1")]
    OtherType,
    #[error("the AdmissionReview has no {0}")]
    Missing(&'static str),
}

/// The parts of Kubernetes' `AdmissionRequest` that the guard uses. They borrow from the text of the review.
#[derive(Debug)]
pub struct Request<'a> {
    pub uid: Cow<'a, str>,
    pub group: Cow<'a, str>,
    pub version: Cow<'a, str>,
    pub kind_name: Cow<'a, str>,
    pub resource: Cow<'a, str>,
    pub is_subresource: bool,
    /// The request's namespace. For a Namespace object, the API server sets this to the object's own name.
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub operation: Operation,
    pub dry_run: bool,
    pub sender: Sender<'a>,
    /// The object, or for a delete its `DeleteOptions`.
    pub sent: Json<'a>,
    /// Absent on a create.
    pub live: Json<'a>,
}

impl<'a> Request<'a> {
    pub fn read(review: Json<'a>) -> Result<Self, BadReview> {
        if !is_absent_or(review.get("apiVersion"), REVIEW_API_VERSION)
            || !is_absent_or(review.get("kind"), REVIEW_KIND)
        {
            return Err(BadReview::OtherType);
        }
        let request = review.get("request");
        if !request.is_object() {
            return Err(BadReview::Missing("request"));
        }
        let uid = required(request.get("uid"), "request.uid")?;
        let kind = request.get("kind");
        let kind_name = required(kind.get("kind"), "request.kind")?;
        let operation = match &*required(request.get("operation"), "request.operation")? {
            "CREATE" => Operation::Create,
            "UPDATE" => Operation::Update,
            "DELETE" => Operation::Delete,
            _ => Operation::Other,
        };

        let options = request.get("options");
        let sent = match operation {
            Operation::Delete => options,
            Operation::Create | Operation::Update | Operation::Other => request.get("object"),
        };
        let live = match operation {
            Operation::Update | Operation::Delete => request.get("oldObject"),
            Operation::Create | Operation::Other => Json::ABSENT,
        };
        let mut name = request.get("name");
        // The items of a deletecollection come with no name.
        if operation == Operation::Delete && name.is_blank() {
            name = live.at("metadata.name");
        }

        Ok(Self {
            uid,
            group: kind.get("group").string(),
            version: kind.get("version").string(),
            kind_name,
            resource: request.at("resource.resource").string(),
            is_subresource: !request.get("subResource").is_blank(),
            namespace: request.get("namespace").string(),
            name: name.string(),
            operation,
            dry_run: request.get("dryRun").is_true(),
            sender: read_sender(request.get("userInfo"), options),
            sent,
            live,
        })
    }

    pub fn kind(&self) -> Kind<'_> {
        Kind::new(&self.group, &self.kind_name)
    }

    /// The namespace that the object is in, which is empty for a Namespace as for any cluster-scoped object.
    pub fn object_namespace(&self) -> &str {
        if self.kind() == Kind::NAMESPACE {
            ""
        } else {
            &self.namespace
        }
    }

    /// The object's name for a message, such as `Deployment shop/web`.
    pub fn object_name(&self) -> String {
        object_name(&self.kind_name, self.object_namespace(), &self.name)
    }

    /// The request as the rules see it. `release` is the API server's version, if that is known.
    pub fn as_write(&'a self, release: Option<Release>) -> Write<'a> {
        Write {
            operation: self.operation,
            dry_run: self.dry_run,
            kind: self.kind(),
            // This is not `object_namespace()`. A Namespace keeps its own name here, so that settings which select
            // namespaces, such as `exclude`, also apply to the Namespace object.
            namespace: &self.namespace,
            sender: &self.sender,
            live: self.live,
            sent: self.sent,
            release,
        }
    }

    /// The engine's decision on this request.
    pub fn admit(
        &'a self,
        policy: &'a Policy,
        release: Option<Release>,
        facts: Facts<'a>,
        phase: Phase,
    ) -> Result<Decision<'a>, MalformedObject> {
        let has_rules = match self.operation {
            Operation::Create | Operation::Update => true,
            Operation::Delete => phase == Phase::Validate,
            Operation::Other => false,
        };
        if self.is_subresource || !has_rules {
            return Ok(Decision::untouched(None));
        }
        self.check_objects()?;
        admit(policy, self.as_write(release), facts, phase)
    }

    /// Whether the request is of a sort that can destroy data: any delete, and any write to a volume or its status.
    pub fn may_destroy_data(&self) -> bool {
        self.operation == Operation::Delete || self.kind() == Kind::VOLUME
    }

    /// Checks that the request has the objects that its operation needs. To the rules, a missing or misshapen object
    /// would look like one with nothing to lose.
    pub fn check_objects(&self) -> Result<(), MalformedObject> {
        match self.operation {
            Operation::Create => self.check_object(self.sent, "object"),
            Operation::Update => {
                self.check_object(self.live, "old object")?;
                self.check_object(self.sent, "object")
            }
            // An aggregated API server may send no object with a delete. The rules then see only its kind.
            Operation::Delete if self.live.is_absent() && !self.kind().is_built_in() => Ok(()),
            Operation::Delete => self.check_object(self.live, "old object"),
            Operation::Other => Ok(()),
        }
    }

    fn check_object(&self, object: Json<'_>, name: &'static str) -> Result<(), MalformedObject> {
        if !object.is_object() {
            return Err(MalformedObject::NotAnObject(name));
        }
        // The rules read these parts of a claim or a volume to decide whether data is at risk. A part of the wrong type
        // would read as empty, and so as safe to destroy.
        if self.may_destroy_data() && self.kind().is_claim_or_volume() {
            for key in ["metadata", "spec", "status"] {
                let part = object.get(key);
                if part.is_present() && !part.is_object() {
                    return Err(MalformedObject::NotAnObject(key));
                }
            }
        }
        Ok(())
    }
}

fn is_absent_or(value: Json<'_>, expected: &str) -> bool {
    value.is_absent() || value.is(expected)
}

/// A string that must not be empty. `field` names it in the error.
fn required<'a>(value: Json<'a>, field: &'static str) -> Result<Cow<'a, str>, BadReview> {
    let string = value.string();
    if string.is_empty() {
        return Err(BadReview::Missing(field));
    }
    Ok(string)
}

fn read_sender<'a>(user_info: Json<'a>, options: Json<'a>) -> Sender<'a> {
    let groups = user_info.get("groups").items();
    Sender {
        user: user_info.get("username").string(),
        groups: groups.filter_map(Json::as_str).collect(),
        field_manager: options.get("fieldManager").string(),
    }
}
