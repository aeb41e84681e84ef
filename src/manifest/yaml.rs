//! Builds nodes from the events of a YAML parser.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle, Tag};
use serde_json::Value;

use super::node::{Entry, Mapping, Node};
use super::scalar;

pub const MAX_DEPTH: usize = 120;
/// How many bytes aliases may add to a file, counting each node as at least `NODE_BYTES`.
const MAX_EXPANSION: usize = 64 << 20;
const NODE_BYTES: usize = 64;

/// It never quotes the file, which may hold a Secret.
#[derive(Debug)]
pub struct YamlError {
    pub offset: usize,
    pub problem: String,
}

#[derive(Clone)]
struct Built {
    node: Arc<Node>,
    span: Range<usize>,
    /// Its size and depth with every alias expanded.
    weight: usize,
    depth: usize,
    is_merge_key: bool,
}

struct Open {
    children: Vec<Built>,
    anchor: usize,
    start: usize,
    is_flow: bool,
}

/// The documents, and how many bytes their aliases stand for.
pub fn parse(text: &str) -> Result<(Vec<Arc<Node>>, usize), YamlError> {
    let (mut documents, mut open, mut anchors) = (
        Vec::new(),
        Vec::<Open>::new(),
        HashMap::<usize, Built>::new(),
    );
    let mut expansion = 0_usize;
    let mut parser =
        Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
    while let Some(next) = parser.next_event() {
        let (event, span) = next.map_err(|error| YamlError {
            offset: error.marker().byte_offset().unwrap_or(0),
            problem: error.info(),
        })?;
        let span = span.byte_range().unwrap_or_default();
        let offset = span.start;
        let fail = |problem: &str| YamlError {
            offset,
            problem: problem.to_owned(),
        };
        let (built, anchor) = match event {
            Event::SequenceStart {
                style, anchor_id, ..
            }
            | Event::MappingStart {
                style, anchor_id, ..
            } => {
                open.push(Open {
                    children: Vec::new(),
                    anchor: anchor_id,
                    start: offset,
                    is_flow: style == StructureStyle::Flow,
                });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let closed = open
                    .pop()
                    .ok_or_else(|| fail("a collection ends that never began"))?;
                let anchor = closed.anchor;
                (
                    closed.close(text, matches!(event, Event::MappingEnd { .. }), span.end)?,
                    anchor,
                )
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let is_blank = value.is_empty() && matches!(style, ScalarStyle::Plain { .. });
                let written = text
                    .get(span.clone())
                    .filter(|_| !is_blank)
                    .unwrap_or_default();
                (
                    leaf(
                        &value,
                        style,
                        tag.as_deref(),
                        offset..offset + written.trim_end().len(),
                    ),
                    anchor_id,
                )
            }
            Event::Alias { anchor_id, .. } => {
                let target = anchors
                    .get(&anchor_id)
                    .ok_or_else(|| fail("an alias names the node that holds it"))?;
                expansion = expansion.saturating_add(target.weight);
                if expansion > MAX_EXPANSION {
                    return Err(fail("its aliases expand to more than 64 MiB"));
                }
                (
                    Built {
                        span,
                        ..target.clone()
                    },
                    0,
                )
            }
            _ => continue,
        };
        if built.depth + open.len() > MAX_DEPTH {
            return Err(fail("it nests deeper than 120 levels"));
        }
        if anchor != 0 {
            anchors.insert(anchor, built.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(built),
            None => documents.push(built.node),
        }
    }
    Ok((documents, expansion))
}

/// Only a parser can tell a comment from a line of a script.
pub fn comments(text: &str) -> Vec<(usize, &str)> {
    let events = Parser::new_from_str(text).map_while(Result::ok);
    let spans = events
        .filter(|(event, _)| matches!(event, Event::Comment { .. }))
        .filter_map(|(_, at)| at.byte_range());
    spans
        .filter_map(|span| Some((span.start, text.get(span)?.strip_prefix('#')?)))
        .collect()
}

fn leaf(text: &str, style: ScalarStyle, tag: Option<&Tag>, span: Range<usize>) -> Built {
    let is_resolved = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => matches!(style, ScalarStyle::Plain { .. }),
    };
    let node = Node::Scalar(if is_resolved {
        scalar::resolve(text)
    } else {
        text.into()
    });
    Built {
        node: node.into(),
        span,
        weight: NODE_BYTES + text.len(),
        depth: 0,
        is_merge_key: is_resolved && text == "<<",
    }
}

impl Open {
    /// The parser ends a block where the next thing starts, which is after any comments.
    fn block_end(&self, text: &str) -> usize {
        let blanks = self
            .children
            .iter()
            .rev()
            .take_while(|child| child.span.is_empty())
            .count();
        let written = self
            .children
            .iter()
            .rev()
            .nth(blanks)
            .map_or(self.start, |child| child.span.end);
        // Of an empty value, only its colon or dash is there.
        (0..blanks).fold(written, |end, _| {
            let rest = text.get(end..).unwrap_or_default().trim_start();
            if rest.starts_with([':', '-']) {
                text.len() - rest.len() + 1
            } else {
                end
            }
        })
    }

    fn close(self, text: &str, is_mapping: bool, closer_end: usize) -> Result<Built, YamlError> {
        let end = if self.is_flow {
            closer_end
        } else {
            self.block_end(text)
        };
        let weight = self
            .children
            .iter()
            .fold(NODE_BYTES, |sum, child| sum.saturating_add(child.weight));
        let depth = self
            .children
            .iter()
            .map(|child| child.depth)
            .max()
            .unwrap_or(0)
            + 1;
        let node = if is_mapping {
            let entries = self
                .children
                .as_chunks()
                .0
                .iter()
                .map(|[key, value]| entry(key, value));
            Node::Mapping(Mapping {
                entries: entries.collect::<Result<_, _>>()?,
                is_flow: self.is_flow,
            })
        } else {
            Node::Sequence(self.children.into_iter().map(|child| child.node).collect())
        };
        Ok(Built {
            node: node.into(),
            span: self.start..end,
            weight,
            depth,
            is_merge_key: false,
        })
    }
}

fn entry(key: &Built, value: &Built) -> Result<Entry, YamlError> {
    let fail = |problem: &str| {
        Err(YamlError {
            offset: key.span.start,
            problem: problem.to_owned(),
        })
    };
    let name = match &*key.node {
        Node::Scalar(Value::String(name)) => name.clone(),
        Node::Scalar(other) => other.to_string(),
        _ => return fail("a key is a list or a mapping"),
    };
    if key.is_merge_key
        && !value
            .node
            .merge_sources()
            .all(|source| matches!(source, Node::Mapping(_)))
    {
        return fail("only mappings can be merged");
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
        span: key.span.start..end,
    })
}
