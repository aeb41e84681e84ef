//! Parses a file and finds the Kubernetes objects in it. The `repo` module does this once for each file that is read.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::node::Node;
use super::object::{Identity, Manifest};
use super::position::{Excerpt, LineStarts, Position, SourceLine};
use super::source::Source;
use super::yaml::{self, Comment, Documents, YamlError};
use super::{json_stream, unparsed};
use crate::object::Kind;
use crate::object::text::printable;

const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const MAX_PROBLEM_LENGTH: usize = 200;

pub fn has_manifest_extension(path: &std::path::Path) -> bool {
    let Some(extension) = path.extension() else {
        return false;
    };
    MANIFEST_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

/// What a file has turned out to be.
pub enum Contents {
    Parsed(ManifestFile),
    /// The file is a template that has not been rendered.
    Template,
    /// The file should be YAML or JSON, but has a syntax error.
    Broken {
        line: usize,
        column: usize,
        problem: String,
    },
}

/// A file of YAML or JSON documents, any number of which are Kubernetes objects.
pub struct ManifestFile {
    pub source: Source,
    pub(super) documents: Vec<Arc<Node>>,
    pub manifests: Vec<Manifest>,
    /// How many documents are not Kubernetes objects, such as a chart's values.
    pub other_documents: usize,
    /// How many bytes its YAML aliases add when it is turned into values.
    pub aliased_bytes: usize,
    line_starts: OnceLock<LineStarts>,
    may_hold_secret: OnceLock<bool>,
}

pub(super) fn parse_documents(text: &str) -> Result<Documents, YamlError> {
    match json_stream::parse(text) {
        Some(nodes) => Ok(Documents {
            nodes,
            aliased_bytes: 0,
        }),
        None => yaml::parse(text),
    }
}

impl Contents {
    pub fn of(source: Source) -> Self {
        match parse_documents(&source.text) {
            Ok(documents) => Self::of_parsed(ManifestFile::new(source, documents)),
            Err(error) => Self::of_unparsed(source, error),
        }
    }

    fn of_parsed(file: ManifestFile) -> Self {
        if file
            .manifests
            .iter()
            .any(|manifest| manifest.identity.is_templated())
        {
            return Self::Template;
        }
        match file.false_space_in_key() {
            Some(error) => Self::broken(&file.source.text, &error),
            None => Self::Parsed(file),
        }
    }

    fn of_unparsed(source: Source, error: YamlError) -> Self {
        if unparsed::is_template(&source.text, &error) {
            return Self::Template;
        }
        if unparsed::is_other_json_with_comments(&source.text) {
            let mut file = ManifestFile::new(source, Documents::default());
            file.other_documents = 1;
            return Self::Parsed(file);
        }
        let cause = unparsed::false_space_before(&source.text, &error).unwrap_or(error);
        Self::broken(&source.text, &cause)
    }

    fn broken(text: &str, error: &YamlError) -> Self {
        let Position { line, column } = LineStarts::of(text).position(text, error.offset);
        Self::Broken {
            line,
            column,
            problem: printable(&error.problem, MAX_PROBLEM_LENGTH).into_owned(),
        }
    }
}

/// The `apiVersion` and `kind` of an object.
#[derive(Clone, Copy)]
struct TypeMeta<'a> {
    api_version: &'a str,
    kind: &'a str,
}

impl<'a> TypeMeta<'a> {
    fn of(node: &'a Node) -> Option<Self> {
        Some(Self {
            api_version: node.get("apiVersion")?.as_str()?,
            kind: node.get("kind")?.as_str()?,
        })
    }

    /// The type of the items of a typed list, such as a `PodList`. A plain `List` has none.
    fn of_items(self) -> Option<Self> {
        let kind = self.kind.strip_suffix("List")?;
        if kind.is_empty() {
            return None;
        }
        Some(Self { kind, ..self })
    }
}

impl ManifestFile {
    fn new(source: Source, documents: Documents) -> Self {
        let mut file = Self {
            source,
            documents: Vec::new(),
            manifests: Vec::new(),
            other_documents: 0,
            aliased_bytes: documents.aliased_bytes,
            line_starts: OnceLock::new(),
            may_hold_secret: OnceLock::new(),
        };
        file.add_each(&documents.nodes, "", None);
        file.documents = documents.nodes;
        file
    }

    /// Adds the objects in each of `nodes`, which are the items of the list at `list_pointer`.
    fn add_each(
        &mut self,
        nodes: &[Arc<Node>],
        list_pointer: &str,
        item_type: Option<TypeMeta<'_>>,
    ) {
        for (index, node) in nodes.iter().enumerate() {
            self.add(node, format!("{list_pointer}/{index}"), item_type);
        }
    }

    /// Adds the object that `node` is, or the objects that it lists. An item of a typed list may leave its type out,
    /// and then has `default_type`.
    fn add(&mut self, node: &Arc<Node>, pointer: String, default_type: Option<TypeMeta<'_>>) {
        let type_meta = TypeMeta::of(node).or(default_type);
        let is_array_of_objects = node
            .items()
            .iter()
            .any(|item| item.get("apiVersion").is_some());

        if let Some(list_type) = type_meta
            && list_type.kind.ends_with("List")
            && let Some(items) = node.get("items")
        {
            self.add_each(
                items.items(),
                &format!("{pointer}/items"),
                list_type.of_items(),
            );
        } else if is_array_of_objects {
            self.add_each(node.items(), &pointer, None);
        } else if let Some(type_meta) = type_meta
            && let Some(metadata) = node.get("metadata")
        {
            self.manifests.push(Manifest {
                node: node.clone(),
                pointer,
                api_version: type_meta.api_version.to_owned(),
                identity: identity_of(type_meta, metadata),
            });
        } else if !node.is_null() {
            self.other_documents += 1;
        }
    }

    pub fn position_of(&self, offset: usize) -> Position {
        let text = &self.source.text;
        let line_starts = self.line_starts.get_or_init(|| LineStarts::of(text));
        line_starts.position(text, offset)
    }

    /// The part of the line around `offset` that is safe to print. If a secret may be near, that is only the key,
    /// since a Secret's data can share a line with another field, or be shared through an alias.
    pub fn excerpt_at(&self, offset: usize) -> Excerpt {
        let line = SourceLine::around(&self.source.text, offset);
        if self.may_hold_secret() || line.may_hold_credential() {
            line.key_only()
        } else {
            line.in_full()
        }
    }

    /// Whether the file may contain a Secret. This searches the text, since a Secret need not be a whole manifest. It
    /// may be a patch or a chart's value.
    fn may_hold_secret(&self) -> bool {
        let text = &self.source.text;
        *self
            .may_hold_secret
            .get_or_init(|| text.contains("Secret") || text.contains("stringData"))
    }

    fn false_space_in_key(&self) -> Option<YamlError> {
        let text = &self.source.text;
        if text.is_ascii() {
            return None;
        }
        self.manifests
            .iter()
            .find_map(|manifest| unparsed::false_space_in_key(text, &manifest.node))
    }

    /// Whether SOPS has signed the file with a MAC, which an edit by any other tool breaks.
    pub fn has_sops_mac(&self) -> bool {
        self.documents
            .iter()
            .any(|document| document.at(&["sops", "mac"]).is_some())
    }

    pub fn yaml_comments(&self) -> Vec<Comment<'_>> {
        yaml::comments(&self.source.text)
    }

    /// The documents that are not empty, whether they are manifests or not.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.documents
            .iter()
            .map(|document| document.to_value())
            .filter(|value| !value.is_null())
    }

    /// The `name` of each item of the list at `keys`, in any document.
    pub fn names_at<'a>(&'a self, keys: &'a [&str]) -> impl Iterator<Item = &'a str> {
        let lists = self
            .documents
            .iter()
            .filter_map(|document| document.at(keys));
        let items = lists.flat_map(Node::items);
        items.filter_map(|item| item.get("name")?.as_str())
    }
}

fn identity_of(type_meta: TypeMeta<'_>, metadata: &Node) -> Identity {
    let text_of = |key| metadata.get(key).and_then(Node::as_str).unwrap_or_default();
    let (kind, _version) = Kind::with_version(type_meta.api_version, type_meta.kind);
    Identity {
        group: kind.group.to_owned(),
        kind: type_meta.kind.to_owned(),
        namespace: text_of("namespace").to_owned(),
        name: text_of("name").to_owned(),
    }
}
