//! Finds the Kubernetes objects in a file.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::node::Node;
use super::source::Source;
use super::yaml::{self, YamlError};
use super::{json_stream, unparsed};
use crate::object::text::{object_name, printable};
use crate::object::{Kind, Path, Step};

pub fn has_manifest_extension(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    })
}

pub enum Contents {
    Parsed(ManifestFile),
    /// A template that has not been rendered.
    Template,
    Broken {
        line: usize,
        column: usize,
        problem: String,
    },
}

pub struct ManifestFile {
    pub source: Source,
    pub(super) documents: Vec<Arc<Node>>,
    pub manifests: Vec<Manifest>,
    /// How many documents are YAML of some other kind.
    pub other_documents: usize,
    // TRANSITION: use other_documents
    pub others: usize,
    /// What its aliases add when it is turned into values.
    pub aliased_bytes: usize,
    line_starts: OnceLock<Vec<usize>>,
    has_secret: OnceLock<bool>,
}

pub struct Manifest {
    pub(super) node: Arc<Node>,
    /// A JSON pointer to it, from the list of the file's documents.
    pub(super) pointer: String,
    pub api_version: String,
    pub identity: Identity,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    pub group: String,
    pub kind: String,
    /// Empty if the manifest names none.
    pub namespace: String,
    pub name: String,
}

pub(super) fn parse_documents(text: &str) -> Result<(Vec<Arc<Node>>, usize), YamlError> {
    json_stream::parse(text).map_or_else(|| yaml::parse(text), |documents| Ok((documents, 0)))
}

impl Contents {
    pub fn of(source: Source) -> Self {
        let parsed = parse_documents(&source.text);
        let mut file = ManifestFile {
            source,
            documents: Vec::new(),
            manifests: Vec::new(),
            others: 0,
            other_documents: 0,
            aliased_bytes: 0,
            line_starts: OnceLock::new(),
            has_secret: OnceLock::new(),
        };
        let error = match parsed {
            Ok((documents, aliased_bytes)) => {
                for (index, document) in documents.iter().enumerate() {
                    file.collect(document, format!("/{index}"), None);
                }
                let is_templated = |Identity {
                                        kind,
                                        namespace,
                                        name,
                                        ..
                                    }: &Identity| {
                    [kind, namespace, name]
                        .iter()
                        .any(|part| part.contains("{{"))
                };
                if file
                    .manifests
                    .iter()
                    .any(|manifest| is_templated(&manifest.identity))
                {
                    return Self::Template;
                }
                match file.odd_space() {
                    Some(error) => error,
                    None => {
                        return Self::Parsed(ManifestFile {
                            documents,
                            aliased_bytes,
                            ..file
                        });
                    }
                }
            }
            Err(error) if unparsed::is_template(&file.source.text, &error) => {
                return Self::Template;
            }
            Err(_) if unparsed::is_other_json_with_comments(&file.source.text) => {
                return Self::Parsed(ManifestFile {
                    others: 1,
                    other_documents: 1,
                    ..file
                });
            }
            Err(error) => unparsed::odd_space_before(&file.source.text, &error).unwrap_or(error),
        };
        let (line, column) = file.position(error.offset);
        Self::Broken {
            line,
            column,
            problem: printable(&error.problem, 200).into_owned(),
        }
    }
}

impl ManifestFile {
    /// The items of a typed list, such as a `PodList`, may leave their type to it.
    fn collect(&mut self, node: &Arc<Node>, pointer: String, listed: Option<(&str, &str)>) {
        let text = |keys: &[&str]| node.at(keys).and_then(Node::as_str);
        let typed = text(&["apiVersion"]).zip(text(&["kind"])).or(listed);
        let list = typed
            .and_then(|(version, kind)| Some((version, kind.strip_suffix("List")?)))
            .zip(node.get("items"));
        if let Some((item_type, items)) = list {
            let listed = Some(item_type).filter(|(_, kind)| !kind.is_empty());
            for (index, item) in items.items().iter().enumerate() {
                self.collect(item, format!("{pointer}/items/{index}"), listed);
            }
        } else if node
            .items()
            .iter()
            .any(|item| item.get("apiVersion").is_some())
        {
            for (index, item) in node.items().iter().enumerate() {
                self.collect(item, format!("{pointer}/{index}"), None);
            }
        } else if let Some((api_version, kind)) = typed.filter(|_| node.get("metadata").is_some()) {
            let [namespace, name] = ["namespace", "name"]
                .map(|key| text(&["metadata", key]).unwrap_or_default().to_owned());
            let group = Kind::with_version(api_version, kind).0.group.to_owned();
            let identity = Identity {
                group,
                kind: kind.to_owned(),
                namespace,
                name,
            };
            self.manifests.push(Manifest {
                node: node.clone(),
                pointer,
                api_version: api_version.into(),
                identity,
            });
        } else if !matches!(**node, Node::Scalar(Value::Null)) {
            self.others += 1;
            self.other_documents += 1;
        }
    }

    /// The line and the column, from 1, of a byte offset.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let text = &self.source.text;
        let starts = self.line_starts.get_or_init(|| {
            let ends_line =
                |(at, end): &(usize, &str)| *end == "\n" || !text[at + 1..].starts_with('\n');
            std::iter::once(0)
                .chain(
                    text.match_indices(['\n', '\r'])
                        .filter(ends_line)
                        .map(|(at, _)| at + 1),
                )
                .collect()
        });
        let line = starts.partition_point(|start| *start <= offset);
        (
            line,
            text.get(starts[line - 1]..offset)
                .map_or(0, |before| before.chars().count())
                + 1,
        )
    }

    /// The part of the line around `offset` that is fit to show, split there. Where a secret may be near, that is only
    /// the key, since data can share a line, or be shared through an alias.
    pub fn excerpt(&self, offset: usize) -> (String, String) {
        const CONTEXT: usize = 80;
        let text = &self.source.text;
        let before = &text[text.ceil_char_boundary(offset.saturating_sub(CONTEXT))..offset];
        let before = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        let after = &text[offset..text.floor_char_boundary(offset + 2 * CONTEXT)];
        let after = after.split(['\n', '\r']).next().unwrap_or_default();
        let shown = |part: &str| printable(&part.replace('\t', " "), CONTEXT).into_owned();
        // By the text, since a Secret need not be a whole manifest.
        let has_secret = *self
            .has_secret
            .get_or_init(|| text.contains("Secret") || text.contains("stringData"));
        let line = [before, after].concat().to_lowercase();
        if !has_secret
            && !["password", "secret", "token"]
                .iter()
                .any(|word| line.contains(word))
        {
            return (shown(before), shown(after));
        }
        let (key, value) = after.split_once(':').unwrap_or_default();
        let is_stamp = matches!(key, "resourceVersion" | "uid") && !value.contains([',', '#', '}']);
        (
            " ".repeat(before.chars().count()),
            shown(&if is_stamp {
                after.to_owned()
            } else {
                format!("{key}: ...")
            }),
        )
    }

    fn odd_space(&self) -> Option<YamlError> {
        let text = Some(&self.source.text).filter(|text| !text.is_ascii())?;
        self.manifests
            .iter()
            .find_map(|manifest| unparsed::odd_space_in_key(text, &manifest.node))
    }

    /// Whether SOPS has sealed it with a MAC, which any edit by another tool breaks.
    pub fn has_sops_mac(&self) -> bool {
        self.documents
            .iter()
            .any(|document| document.at(&["sops", "mac"]).is_some())
    }

    /// Each comment after its `#`, with the offset of that sign.
    pub fn comments(&self) -> Vec<(usize, &str)> {
        yaml::comments(&self.source.text)
    }

    /// Its documents, whether they are manifests or not.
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
        lists
            .flat_map(Node::items)
            .filter_map(|item| item.get("name")?.as_str())
    }
}

impl Manifest {
    pub fn to_value(&self) -> Value {
        let mut value = self.node.to_value();
        value["apiVersion"] = self.api_version.as_str().into();
        value["kind"] = self.identity.kind.as_str().into();
        value
    }

    pub fn text_at(&self, keys: &[&str]) -> Option<&str> {
        self.node.at(keys)?.as_str()
    }

    /// Where the field is written or, if it is not, the nearest of its parents.
    pub fn offset_of(&self, path: &Path) -> usize {
        let start = |node: &Node| {
            if let Node::Mapping(mapping) = node {
                mapping.entries.first().map(|entry| entry.span.start)
            } else {
                None
            }
        };
        let (mut node, mut offset) = (&*self.node, start(&self.node).unwrap_or(0));
        for step in &path.0 {
            let next = match step {
                Step::Key(key) => node
                    .find(key)
                    .map(|written| (&*written.entry.value, written.entry.span.start)),
                Step::Item { sent, .. } => node
                    .items()
                    .get(*sent)
                    .map(|item| (&**item, start(item).unwrap_or(offset))),
            };
            let Some(next) = next else { break };
            (node, offset) = next;
        }
        offset
    }
}

impl Identity {
    pub fn kind(&self) -> Kind<'_> {
        Kind::new(&self.group, &self.kind)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&object_name(&self.kind, &self.namespace, &self.name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}
#[derive(Clone, Debug)]
pub struct Excerpt {
    pub before: String,
    pub after: String,
}
#[derive(Clone, Copy, Debug)]
pub struct Comment<'a> {
    pub offset: usize,
    pub text: &'a str,
}
impl ManifestFile {
    pub fn position_of(&self, offset: usize) -> Position {
        let (line, column) = self.position(offset);
        Position { line, column }
    }
    pub fn excerpt_at(&self, offset: usize) -> Excerpt {
        let (before, after) = self.excerpt(offset);
        Excerpt { before, after }
    }
    pub fn yaml_comments(&self) -> Vec<Comment<'_>> {
        self.comments()
            .into_iter()
            .map(|(offset, text)| Comment { offset, text })
            .collect()
    }
    // TRANSITION: use has_sops_mac
    pub fn is_sealed(&self) -> bool {
        self.has_sops_mac()
    }
}
