//! Validates JSON text in one pass, and builds an index of where the values in its outer levels are. The `json` module
//! uses that index to find a member or an item without scanning the text again.
//!
//! `serde_json`'s `RawValue` would read a value again for each level that is opened, and sets no limit on nesting. The
//! `parse` group in `benches/review.rs` measures the two side by side.

use super::syntax::{Container, Cursor, SyntaxError};

/// For each depth, the most nodes that one container may add to the index, descendants included. The children of a
/// larger or deeper container are not indexed, and are scanned again on each access. That bounds the index's memory.
const NODE_LIMITS: &[usize] = &[1 << 18, 1 << 16, 1 << 14, 1 << 12, 1 << 10, 1 << 8];

/// The largest text that counts as short. A short text cannot make a large index, so it is indexed more deeply.
const SHORT_TEXT_BYTES: usize = 8 << 10;
/// The node limits for a short text: 12 levels, which reach into managedFields, with no limit on the size of any.
const SHORT_TEXT_NODE_LIMITS: &[usize] = &[usize::MAX; 12];

/// A range of bytes, counted from the opening bracket of a container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    fn new(container_start: usize, start: usize, end: usize) -> Self {
        Self {
            start: narrow(start - container_start),
            end: narrow(end - container_start),
        }
    }

    pub fn within(self, container: &str) -> &str {
        &container[self.start as usize..self.end as usize]
    }
}

/// A member of an object, or an item of an array. In the index, the nodes of its descendants come right after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// The key, with its quotes. It is empty for an item.
    pub key: Span,
    pub key_has_escape: bool,
    pub value: Span,
    descendants: u32,
}

impl Node {
    /// How many of the nodes that follow this one are inside its value. The count is 0 for a scalar or an empty
    /// container, and also for a container whose children were not indexed. [`UnindexedChildren`] reads those.
    pub fn descendants(&self) -> usize {
        self.descendants as usize
    }
}

/// Converts an offset or a count to the 32 bits that nodes store, which halves the memory of the index.
#[expect(
    clippy::cast_possible_truncation,
    reason = "`index` refuses text whose offsets do not fit"
)]
fn narrow(number: usize) -> u32 {
    number as u32
}

/// Checks that `text` is one JSON value, and returns the index nodes of that value's descendants.
pub fn index(text: &str) -> Result<Vec<Node>, SyntaxError> {
    if u32::try_from(text.len()).is_err() {
        return Err(SyntaxError::TooLong);
    }
    let node_limits = if text.len() <= SHORT_TEXT_BYTES {
        SHORT_TEXT_NODE_LIMITS
    } else {
        NODE_LIMITS
    };
    let mut indexer = Indexer {
        cursor: Cursor::new(text),
        node_limits,
        nodes: Vec::new(),
    };
    indexer.index_value(0)?;
    indexer.cursor.expect_end()?;
    Ok(indexer.nodes)
}

struct Indexer<'a> {
    cursor: Cursor<'a>,
    node_limits: &'static [usize],
    nodes: Vec<Node>,
}

impl Indexer<'_> {
    /// Reads the next value, which is inside `depth` containers. The recursion is only as deep as the node limits go.
    fn index_value(&mut self, depth: usize) -> Result<(), SyntaxError> {
        let container = self.cursor.peek().and_then(Container::opened_by);
        match (container, self.node_limits.get(depth)) {
            (Some(container), Some(&node_limit)) => {
                self.index_container(container, depth, node_limit)
            }
            _ => self.cursor.skip_value(depth),
        }
    }

    fn index_container(
        &mut self,
        container: Container,
        depth: usize,
        node_limit: usize,
    ) -> Result<(), SyntaxError> {
        let at_opening_bracket = self.cursor;
        let container_start = self.cursor.position();
        let first_node = self.nodes.len();

        let mut has_child = self.cursor.open(container);
        while has_child {
            if self.nodes.len() - first_node > node_limit {
                // The container has too many nodes. Its children are dropped from the index, and only validated.
                self.nodes.truncate(first_node);
                self.cursor = at_opening_bracket;
                return self.cursor.skip_value(depth);
            }
            self.index_child(container, container_start, depth + 1)?;
            has_child = self.cursor.continue_or_close(container)?;
        }
        Ok(())
    }

    fn index_child(
        &mut self,
        container: Container,
        container_start: usize,
        depth: usize,
    ) -> Result<(), SyntaxError> {
        let mut node = read_key(&mut self.cursor, container, container_start)?;
        // The node's place is reserved first, because it goes before those of its descendants.
        let place = self.nodes.len();
        self.nodes.push(node);

        let value_start = self.cursor.start_of_next_token();
        self.index_value(depth)?;
        node.value = Span::new(container_start, value_start, self.cursor.position());
        node.descendants = narrow(self.nodes.len() - place - 1);
        self.nodes[place] = node;
        Ok(())
    }
}

/// Starts the node of the next child. In an object, that reads its key and the colon.
fn read_key(
    cursor: &mut Cursor<'_>,
    container: Container,
    container_start: usize,
) -> Result<Node, SyntaxError> {
    if container == Container::Array {
        return Ok(Node::default());
    }
    let key = cursor.read_key()?;
    Ok(Node {
        key: Span::new(container_start, key.start, key.end),
        key_has_escape: key.has_escape,
        ..Node::default()
    })
}

/// Reads the children of a container that [`index`] has validated but not indexed.
pub struct UnindexedChildren<'a> {
    cursor: Cursor<'a>,
    container: Container,
    has_child: bool,
}

impl<'a> UnindexedChildren<'a> {
    /// `text` is that of the container, from bracket to bracket.
    pub fn of(container: Container, text: &'a str) -> Self {
        let mut cursor = Cursor::new(text);
        let has_child = cursor.open(container);
        Self {
            cursor,
            container,
            has_child,
        }
    }

    fn read_child(&mut self) -> Result<Node, SyntaxError> {
        let mut node = read_key(&mut self.cursor, self.container, 0)?;
        let value_start = self.cursor.start_of_next_token();
        self.cursor.skip_value(0)?;
        node.value = Span::new(0, value_start, self.cursor.position());
        self.has_child = self.cursor.continue_or_close(self.container)?;
        Ok(node)
    }
}

impl Iterator for UnindexedChildren<'_> {
    type Item = Node;

    fn next(&mut self) -> Option<Node> {
        if !self.has_child {
            return None;
        }
        // The text has been checked already, so there is no error to pass on.
        self.read_child().ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::de::IgnoredAny;

    use super::*;
    use crate::object::syntax::MAX_DEPTH;
    use crate::testing::seeded;

    fn expected(expected: &'static str, at: usize) -> Result<Vec<Node>, SyntaxError> {
        Err(SyntaxError::Expected { expected, at })
    }

    #[test]
    fn names_the_fault_and_its_place() {
        assert_eq!(
            index(r#"{"a" 1}"#).unwrap_err().to_string(),
            "malformed JSON: expected a colon at byte 5"
        );
        assert_eq!(index("[1]]"), expected("the end of the text", 3));
        assert_eq!(index(""), expected("a value", 0));
    }

    #[test]
    fn matches_brackets_at_any_depth() {
        let opening = r#"[{"a":[ "#.repeat(50);
        let closing = "]}]".repeat(50);
        assert!(index(&format!("{opening}{closing}")).is_ok());

        for (position, bracket) in closing.char_indices() {
            let mut text = format!("{opening}{closing}");
            let at = opening.len() + position;
            text.replace_range(at..=at, if bracket == ']' { "}" } else { "]" });
            let wanted = match position {
                0 => "a value",
                _ => "a comma or a closing bracket",
            };
            assert_eq!(index(&text), expected(wanted, at));
        }
    }

    #[test]
    fn a_string_holds_any_character_but_a_quote_a_backslash_and_a_control_character() {
        for character in '\0'..='\u{ff}' {
            let needs_escape = character < ' ' || character == '"' || character == '\\';
            let scanned = index(&format!("\"a{character}a\""));
            assert_eq!(scanned.is_err(), needs_escape, "{character:?}");
        }
    }

    #[test]
    fn limits_nesting() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(index(&nested(MAX_DEPTH)).is_ok());
        assert_eq!(index(&nested(MAX_DEPTH + 1)), Err(SyntaxError::TooDeep));
    }

    /// Up to eight tokens of JSON, or of something close to it.
    const TOKENS: &str =
        r#"([\[\]{},: \n]|"[a\\nu0\x01é]{0,9}"|"k":|-?[01][.e]?[+]?1?|true|nul+){0,8}"#;

    proptest! {
        #![proptest_config(seeded(20_000))]

        #[test]
        fn accepts_what_serde_json_accepts(text in TOKENS) {
            let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok();
            prop_assert_eq!(index(&text).is_ok(), is_json);
            // Text that is too deep for the index is checked by another loop.
            let deep = format!("{}{text}{}", "[".repeat(20), "]".repeat(20));
            let is_json = serde_json::from_str::<IgnoredAny>(&deep).is_ok();
            prop_assert_eq!(index(&deep).is_ok(), is_json);
        }
    }
}
