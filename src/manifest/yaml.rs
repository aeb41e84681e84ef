//! Builds nodes from the events of a YAML parser, for the `file` module. The text may come from an untrusted pull
//! request, so its depth and the expansion of its aliases are both limited.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle, Tag};
use serde_json::Value;

use super::node::{Entry, Mapping, Node};
use super::scalar;

pub const MAX_DEPTH: usize = 120;
/// Aliases may add this many bytes to a file, where each node counts as at least `NODE_BYTES`.
const MAX_ALIASED_BYTES: usize = 64 << 20;
const NODE_BYTES: usize = 64;
/// The parser gives this anchor id to a node that has no anchor.
const NO_ANCHOR: usize = 0;

/// A syntax error. Its text never quotes the file, which may hold a Secret.
#[derive(Debug)]
pub struct YamlError {
    pub offset: usize,
    pub problem: String,
}

impl YamlError {
    fn at(offset: usize, problem: &str) -> Self {
        Self {
            offset,
            problem: problem.to_owned(),
        }
    }
}

/// The documents of one file.
#[derive(Default)]
pub struct Documents {
    pub nodes: Vec<Arc<Node>>,
    /// How many bytes their aliases expand to.
    pub aliased_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Comment<'a> {
    /// The byte offset of the `#`.
    pub offset: usize,
    /// The text after the `#`.
    pub text: &'a str,
}

pub fn parse(text: &str) -> Result<Documents, YamlError> {
    let options = granit_parser::options! { emit_comments: false };
    let mut parser = Parser::new_from_str_with_options(text, options);
    let mut builder = TreeBuilder {
        text,
        documents: Documents::default(),
        open_collections: Vec::new(),
        anchors: HashMap::new(),
    };
    while let Some(next) = parser.next_event() {
        let (event, span) = next.map_err(|error| YamlError {
            offset: error.marker().byte_offset().unwrap_or(0),
            problem: error.info(),
        })?;
        builder.handle(event, span.byte_range().unwrap_or_default())?;
    }
    Ok(builder.documents)
}

/// The comments in a text. Finding them needs a parser, since a `#` may also start a script's line in a block scalar.
pub fn comments(text: &str) -> Vec<Comment<'_>> {
    let mut comments = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if matches!(event, Event::Comment { .. })
            && let Some(range) = span.byte_range()
            && let Some(written) = text.get(range.clone())
            && let Some(after_sign) = written.strip_prefix('#')
        {
            comments.push(Comment {
                offset: range.start,
                text: after_sign,
            });
        }
    }
    comments
}

/// A complete node, with what its parent needs to know of it.
#[derive(Clone)]
struct ParsedNode {
    node: Arc<Node>,
    /// This is empty for a value that is left out, as after `key:`.
    span: Range<usize>,
    /// The size of the node with every alias expanded.
    expanded_bytes: usize,
    /// How many levels the node has below it, with every alias expanded.
    height: usize,
    is_merge_key: bool,
}

/// A mapping or a sequence whose end the parser has not reached yet.
struct OpenCollection {
    kind: CollectionKind,
    /// For a mapping, these are its keys and values in turn.
    children: Vec<ParsedNode>,
    anchor_id: usize,
    start: usize,
    is_flow: bool,
}

#[derive(Clone, Copy)]
enum CollectionKind {
    Mapping,
    Sequence,
}

struct TreeBuilder<'a> {
    text: &'a str,
    documents: Documents,
    /// The outermost collection comes first.
    open_collections: Vec<OpenCollection>,
    anchors: HashMap<usize, ParsedNode>,
}

impl TreeBuilder<'_> {
    fn handle(&mut self, event: Event<'_>, span: Range<usize>) -> Result<(), YamlError> {
        let offset = span.start;
        match event {
            Event::SequenceStart {
                style, anchor_id, ..
            } => {
                self.open(CollectionKind::Sequence, style, anchor_id, offset);
                Ok(())
            }
            Event::MappingStart {
                style, anchor_id, ..
            } => {
                self.open(CollectionKind::Mapping, style, anchor_id, offset);
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(collection) = self.open_collections.pop() else {
                    return Err(YamlError::at(offset, "a collection ends that never began"));
                };
                let anchor_id = collection.anchor_id;
                let parsed = collection.close(self.text, span.end)?;
                self.add(parsed, anchor_id, offset)
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let span = self.scalar_span(&value, style, span);
                let parsed = scalar_node(&value, style, tag.as_deref(), span);
                self.add(parsed, anchor_id, offset)
            }
            Event::Alias { anchor_id, .. } => {
                let parsed = self.expand_alias(anchor_id, span)?;
                self.add(parsed, NO_ANCHOR, offset)
            }
            _ => Ok(()),
        }
    }

    fn open(
        &mut self,
        kind: CollectionKind,
        style: StructureStyle,
        anchor_id: usize,
        start: usize,
    ) {
        self.open_collections.push(OpenCollection {
            kind,
            children: Vec::new(),
            anchor_id,
            start,
            is_flow: style == StructureStyle::Flow,
        });
    }

    /// The parser's span for a scalar, without trailing white space.
    fn scalar_span(&self, value: &str, style: ScalarStyle, span: Range<usize>) -> Range<usize> {
        let start = span.start;
        let is_left_out = value.is_empty() && matches!(style, ScalarStyle::Plain { .. });
        if is_left_out {
            return start..start;
        }
        let written = self.text.get(span).unwrap_or_default();
        start..start + written.trim_end().len()
    }

    fn expand_alias(
        &mut self,
        anchor_id: usize,
        span: Range<usize>,
    ) -> Result<ParsedNode, YamlError> {
        // An anchor is recorded when its node is complete, so it is missing only for an alias inside that node.
        let Some(target) = self.anchors.get(&anchor_id) else {
            return Err(YamlError::at(
                span.start,
                "an alias names the node that holds it",
            ));
        };
        let aliased_bytes = self
            .documents
            .aliased_bytes
            .saturating_add(target.expanded_bytes);
        if aliased_bytes > MAX_ALIASED_BYTES {
            return Err(YamlError::at(
                span.start,
                "its aliases expand to more than 64 MiB",
            ));
        }
        self.documents.aliased_bytes = aliased_bytes;
        Ok(ParsedNode {
            span,
            ..target.clone()
        })
    }

    /// Adds a complete node to the innermost open collection or, if there is none, as a document.
    fn add(
        &mut self,
        parsed: ParsedNode,
        anchor_id: usize,
        offset: usize,
    ) -> Result<(), YamlError> {
        if self.open_collections.len() + parsed.height > MAX_DEPTH {
            return Err(YamlError::at(offset, "it nests deeper than 120 levels"));
        }
        if anchor_id != NO_ANCHOR {
            self.anchors.insert(anchor_id, parsed.clone());
        }
        match self.open_collections.last_mut() {
            Some(parent) => parent.children.push(parsed),
            None => self.documents.nodes.push(parsed.node),
        }
        Ok(())
    }
}

fn scalar_node(
    text: &str,
    style: ScalarStyle,
    tag: Option<&Tag>,
    span: Range<usize>,
) -> ParsedNode {
    let may_be_other_than_string = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => matches!(style, ScalarStyle::Plain { .. }),
    };
    let value = if may_be_other_than_string {
        scalar::resolve(text)
    } else {
        Value::from(text)
    };
    ParsedNode {
        node: Arc::new(Node::Scalar(value)),
        span,
        expanded_bytes: NODE_BYTES + text.len(),
        height: 0,
        is_merge_key: may_be_other_than_string && text == "<<",
    }
}

impl OpenCollection {
    /// Turns the collection into a complete node. `event_end` is the end offset of the parser's closing event.
    fn close(self, text: &str, event_end: usize) -> Result<ParsedNode, YamlError> {
        let end = if self.is_flow {
            event_end
        } else {
            self.block_end(text)
        };
        let mut expanded_bytes = NODE_BYTES;
        let mut tallest_child = 0;
        for child in &self.children {
            expanded_bytes = expanded_bytes.saturating_add(child.expanded_bytes);
            tallest_child = tallest_child.max(child.height);
        }
        let span = self.start..end;
        Ok(ParsedNode {
            node: Arc::new(self.into_node()?),
            span,
            expanded_bytes,
            height: tallest_child + 1,
            is_merge_key: false,
        })
    }

    fn into_node(self) -> Result<Node, YamlError> {
        match self.kind {
            CollectionKind::Sequence => {
                let items = self.children.into_iter().map(|child| child.node);
                Ok(Node::Sequence(items.collect()))
            }
            CollectionKind::Mapping => {
                let (pairs, _) = self.children.as_chunks();
                let mut entries = Vec::new();
                for [key, value] in pairs {
                    entries.push(mapping_entry(key, value)?);
                }
                Ok(Node::Mapping(Mapping {
                    entries,
                    is_flow: self.is_flow,
                }))
            }
        }
    }

    /// Where the text of a block collection ends. The parser ends it where the next node starts, which is after any
    /// comments, and `--fix` must not cut those.
    fn block_end(&self, text: &str) -> usize {
        let mut end = self.start;
        for child in &self.children {
            if child.span.is_empty() {
                end = end_of_indicator(text, end);
            } else {
                end = child.span.end;
            }
        }
        end
    }
}

/// The end of the colon or dash that comes next after `offset`, or `offset` itself if neither does. That indicator is
/// the only text that an omitted value has.
fn end_of_indicator(text: &str, offset: usize) -> usize {
    let rest = text.get(offset..).unwrap_or_default().trim_start();
    match rest.strip_prefix([':', '-']) {
        Some(after_indicator) => text.len() - after_indicator.len(),
        None => offset,
    }
}

fn mapping_entry(key: &ParsedNode, value: &ParsedNode) -> Result<Entry, YamlError> {
    let start = key.span.start;
    let name = match &*key.node {
        Node::Scalar(Value::String(name)) => name.clone(),
        Node::Scalar(other) => other.to_string(),
        _ => return Err(YamlError::at(start, "a key is a list or a mapping")),
    };
    if key.is_merge_key {
        let sources = value.node.merge_sources();
        if !sources
            .iter()
            .all(|source| matches!(source, Node::Mapping(_)))
        {
            return Err(YamlError::at(start, "only mappings can be merged"));
        }
    }
    let end = if value.span.is_empty() {
        key.span.end
    } else {
        value.span.end
    };
    Ok(Entry {
        key: name,
        is_merge: key.is_merge_key,
        value: value.node.clone(),
        span: start..end,
    })
}
