//! One validating pass over JSON text, which indexes its outer levels.
//!
//! `serde_json`'s `RawValue` reads a value again for each level that is opened, and sets no limit on nesting. The
//! `parse` group in `benches/review.rs` measures the two side by side.

#![expect(
    clippy::inline_always,
    reason = "a call for each token would cost more than reading it"
)]

use std::ops::Range;

use smallvec::SmallVec;
use wide::u8x16;

/// The API server forwards objects nested 10,000 deep, and a review wraps them in a few more levels.
const MAX_DEPTH: usize = 10_016;
const REMEMBERED: usize = 8;

/// What to index of a text.
struct Plan {
    /// How many nodes a container at each depth may put in the index. One that is fuller or deeper is read when it is
    /// opened, which bounds the size of the index.
    limits: &'static [usize],
    /// The depth at which to look for repeated containers. Their nodes are copied, so no limit may drop any of those.
    repeats_at: usize,
}

const LONG: Plan = Plan {
    limits: &[1 << 18, 1 << 16, 1 << 14, 1 << 12, 1 << 10, 1 << 8],
    repeats_at: 6,
};
/// Most of a short review is managedFields, which costs less to index than to read twice.
const SHORT: Plan = Plan {
    limits: &[SHORT_BYTES; 12],
    repeats_at: 5,
};
const SHORT_BYTES: usize = 8 << 10;

/// It never quotes the input, which may be a Secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("malformed JSON: expected {expected} at byte {at}")]
    Expected { expected: &'static str, at: usize },
    #[error("JSON nesting is deeper than 10,000 levels")]
    TooDeep,
    #[error("JSON text is larger than 4 GiB")]
    TooLong,
}

/// Boxed, so that a position and a failure both travel in registers.
type Scanned<T = usize> = Result<T, Box<SyntaxError>>;

/// A member or an item. Its places are relative to the start of its parent, and the nodes of its children follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// With its quotes. Empty for an item.
    pub key: [u32; 2],
    pub key_has_escape: bool,
    pub value: [u32; 2],
    pub descendants: u32,
}

#[derive(Clone, Copy)]
pub struct Token {
    /// Zero past the end of the text.
    first: u8,
    pub at: usize,
}

/// Checks that `bytes` hold one JSON value, and gives the nodes of its children.
pub fn index(bytes: &[u8]) -> Result<Vec<Node>, SyntaxError> {
    u32::try_from(bytes.len()).map_err(|_| SyntaxError::TooLong)?;
    let plan = if bytes.len() <= SHORT_BYTES {
        SHORT
    } else {
        LONG
    };
    let mut index = Index {
        plan,
        nodes: Vec::with_capacity((bytes.len() / 16).min(1_024)),
        checked: SmallVec::new(),
    };
    let end = token(
        bytes,
        index
            .value(bytes, token(bytes, 0), 0)
            .map_err(|error| *error)?,
    )
    .at;
    if end == bytes.len() {
        Ok(index.nodes)
    } else {
        Err(*expected("the end of the text", end))
    }
}

struct Index<'a> {
    plan: Plan,
    nodes: Vec<Node>,
    /// The first few large containers that may be repeated, each with its nodes.
    checked: SmallVec<[(&'a [u8], Range<usize>); REMEMBERED]>,
}

impl<'a> Index<'a> {
    #[inline(always)]
    fn value(&mut self, bytes: &'a [u8], value: Token, depth: usize) -> Scanned {
        match value.first {
            b'"' => Ok(string_end(bytes, value.at)?.0),
            b'{' | b'[' if bytes.get(value.at + 1) == Some(&closer_of(value)) => Ok(value.at + 2),
            b'{' | b'[' if depth == self.plan.repeats_at => {
                self.repeatable_container(bytes, value, depth)
            }
            b'{' | b'[' => self.container(bytes, value, depth),
            _ => literal_end(bytes, value.at),
        }
    }

    fn container(&mut self, bytes: &'a [u8], opener: Token, depth: usize) -> Scanned {
        let Some(limit) = self.plan.limits.get(depth) else {
            return value_end(bytes, opener, depth);
        };
        let (first, closer, mut next) = (
            self.nodes.len(),
            closer_of(opener),
            token(bytes, opener.at + 1),
        );
        if next.first == closer {
            return Ok(next.at + 1);
        }
        let last = first + limit;
        while self.nodes.len() <= last {
            let (slot, (node, value)) = (self.nodes.len(), begin_child(bytes, opener, next)?);
            self.nodes.push(node);
            let end = self.value(bytes, value, depth + 1)?;
            let descendants = narrow(self.nodes.len() - slot - 1);
            (self.nodes[slot].value[1], self.nodes[slot].descendants) =
                (narrow(end - opener.at), descendants);
            next = match token(bytes, end) {
                Token { first: b',', at } => token(bytes, at + 1),
                Token { first, at } if first == closer => return Ok(at + 1),
                Token { at, .. } => return Err(expected("a comma or a closing bracket", at)),
            };
        }
        self.nodes.truncate(first);
        value_end(bytes, opener, depth)
    }

    /// Most of an update's old object repeats the new one, and comparing text is far cheaper than checking it again.
    #[inline(never)]
    fn repeatable_container(&mut self, bytes: &'a [u8], opener: Token, depth: usize) -> Scanned {
        const WORTHWHILE_BYTES: usize = 192;
        if let Some((twin, nodes)) = self
            .checked
            .iter()
            .find(|(text, _)| bytes[opener.at..].starts_with(text))
        {
            self.nodes.extend_from_within(nodes.clone());
            return Ok(opener.at + twin.len());
        }
        let (first, end) = (self.nodes.len(), self.container(bytes, opener, depth)?);
        if end - opener.at >= WORTHWHILE_BYTES && self.checked.len() < REMEMBERED {
            let nodes = if first == self.nodes.len() {
                0..0
            } else {
                first..self.nodes.len()
            };
            self.checked.push((&bytes[opener.at..end], nodes));
        }
        Ok(end)
    }
}

/// The child that follows the bracket or comma at `before`, in a container that `index` has accepted and left out.
pub fn next_child(container: &[u8], before: usize) -> Option<Node> {
    let next = Some(token(container, token(container, before).at + 1))
        .filter(|next| next.at + 1 < container.len())?;
    let (mut node, value) = begin_child(container, token(container, 0), next).ok()?;
    node.value[1] = narrow(value_end(container, value, 0).ok()?);
    Some(node)
}

/// Gives the node, which lacks its end, and the start of its value.
#[inline(always)]
fn begin_child(bytes: &[u8], parent: Token, start: Token) -> Scanned<(Node, Token)> {
    let (key_end, key_has_escape, value) = if parent.first == b'{' {
        key(bytes, start)?
    } else {
        (start.at, false, start)
    };
    let [key_start, key_end, value_start] =
        [start.at, key_end, value.at].map(|at| narrow(at - parent.at));
    Ok((
        Node {
            key: [key_start, key_end],
            key_has_escape,
            value: [value_start, 0],
            descendants: 0,
        },
        value,
    ))
}

/// Reads a whole value, with no recursion.
fn value_end(bytes: &[u8], mut value: Token, depth: usize) -> Scanned {
    // One bit for each open container, set for an object. The oldest spill over, 64 at a time.
    let (mut open, mut objects, mut spilled) = (0_usize, 0_u64, Vec::new());
    loop {
        let mut end = match value.first {
            b'"' => string_end(bytes, value.at)?.0,
            b'{' | b'[' => {
                if depth + open >= MAX_DEPTH {
                    return Err(SyntaxError::TooDeep.into());
                }
                let (is_object, next) = (value.first == b'{', token(bytes, value.at + 1));
                if next.first != closer_of(value) {
                    if open % 64 == 0 && open > 0 {
                        spilled.push(objects);
                    }
                    (open, objects) = (open + 1, objects << 1 | u64::from(is_object));
                    value = if is_object { key(bytes, next)?.2 } else { next };
                    continue;
                }
                next.at + 1
            }
            _ => literal_end(bytes, value.at)?,
        };
        value = loop {
            if open == 0 {
                return Ok(end);
            }
            let Token { first, at } = token(bytes, end);
            match (first, objects & 1 == 1) {
                (b',', true) => break key(bytes, token(bytes, at + 1))?.2,
                (b',', false) => break token(bytes, at + 1),
                (b'}', true) | (b']', false) => (end, open) = (at + 1, open - 1),
                _ => return Err(expected("a comma or a closing bracket", at)),
            }
            objects = if open % 64 == 0 {
                spilled.pop().unwrap_or(0)
            } else {
                objects >> 1
            };
        };
    }
}

/// Gives where the key ends, whether it has an escape, and the start of its value.
#[inline(always)]
fn key(bytes: &[u8], start: Token) -> Scanned<(usize, bool, Token)> {
    if start.first != b'"' {
        return Err(expected("a key", start.at));
    }
    let (end, has_escape) = string_end(bytes, start.at)?;
    match token(bytes, end) {
        Token { first: b':', at } => Ok((end, has_escape, token(bytes, at + 1))),
        Token { at, .. } => Err(expected("a colon", at)),
    }
}

/// Also tells whether the string has an escape.
#[inline(always)]
fn string_end(bytes: &[u8], start: usize) -> Scanned<(usize, bool)> {
    let at = plain_run_end(bytes, start + 1);
    if bytes.get(at) == Some(&b'"') {
        Ok((at + 1, false))
    } else {
        Ok((escaped_string_end(bytes, at)?, true))
    }
}

#[inline(never)]
fn escaped_string_end(bytes: &[u8], mut at: usize) -> Scanned {
    loop {
        let length = match bytes.get(at..).unwrap_or_default() {
            [b'"', ..] => return Ok(at + 1),
            [
                b'\\',
                b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
                ..,
            ] => 2,
            [b'\\', b'u', a, b, c, d, ..]
                if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) =>
            {
                6
            }
            _ => return Err(expected("a closing quote or a valid escape", at)),
        };
        at = plain_run_end(bytes, at + length);
    }
}

/// The first quote, backslash or control character from `at` on, found sixteen bytes at a time.
#[inline(always)]
pub fn plain_run_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(chunk) = bytes.get(at..at + 16).and_then(<[u8]>::first_chunk) {
        match stops_in(chunk) {
            0 => at += 16,
            stops => return at + stops.trailing_zeros() as usize,
        }
    }
    short_run_end(bytes, at)
}

/// Fewer than sixteen bytes are left.
#[inline(never)]
fn short_run_end(bytes: &[u8], at: usize) -> usize {
    let rest = bytes.get(at..).unwrap_or_default();
    at + match bytes.last_chunk() {
        Some(last) => ((stops_in(last) | 1 << 16) >> (16 - rest.len())).trailing_zeros() as usize,
        None => rest
            .iter()
            .take_while(|&&byte| byte >= b' ' && byte != b'"' && byte != b'\\')
            .count(),
    }
}

/// One bit for each byte.
#[inline(always)]
fn stops_in(chunk: &[u8; 16]) -> u32 {
    let chunk = u8x16::from_array(*chunk);
    // Flipping this bit puts the quote just above the control characters, and the space above the quote.
    let flipped = chunk ^ u8x16::splat(2);
    (flipped.min(u8x16::splat(0x20)).simd_eq(flipped) | chunk.simd_eq(u8x16::splat(b'\\')))
        .to_bitmask()
}

fn literal_end(bytes: &[u8], start: usize) -> Scanned {
    let past = |at: usize, any_of: &[u8]| {
        bytes
            .get(at)
            .is_some_and(|byte| any_of.contains(byte))
            .then_some(at + 1)
    };
    let digits = |at: usize| match bytes[at..]
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count()
    {
        0 => Err(expected("a digit", at)),
        count => Ok(at + count),
    };
    let word = match bytes.get(start) {
        Some(b't') => "true",
        Some(b'f') => "false",
        Some(b'n') => "null",
        Some(b'-' | b'0'..=b'9') => {
            let at = past(start, b"-").unwrap_or(start);
            let at = past(at, b"0").map_or_else(|| digits(at), Ok)?;
            let at = past(at, b".").map_or(Ok(at), digits)?;
            return past(at, b"eE").map_or(Ok(at), |at| digits(past(at, b"+-").unwrap_or(at)));
        }
        _ => return Err(expected("a value", start)),
    };
    if bytes[start..].starts_with(word.as_bytes()) {
        Ok(start + word.len())
    } else {
        Err(expected(word, start))
    }
}

/// The next token from `at` on. The API server sends no white space, so that is the slow way.
#[inline(always)]
pub fn token(bytes: &[u8], at: usize) -> Token {
    match bytes.get(at) {
        Some(&first) if first > b' ' => Token { first, at },
        _ => token_after_space(bytes, at),
    }
}

#[cold]
fn token_after_space(bytes: &[u8], mut at: usize) -> Token {
    while matches!(bytes.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    Token {
        first: bytes.get(at).copied().unwrap_or(0),
        at,
    }
}

/// In ASCII each closing bracket comes two after its opening one.
fn closer_of(opener: Token) -> u8 {
    opener.first + 2
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "`index` refuses text whose offsets do not fit"
)]
fn narrow(offset: usize) -> u32 {
    offset as u32
}

#[cold]
#[expect(clippy::unnecessary_box_returns, reason = "see `Scanned`")]
fn expected(expected: &'static str, at: usize) -> Box<SyntaxError> {
    SyntaxError::Expected { expected, at }.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_the_fault_and_its_place() {
        assert_eq!(
            index(br#"{"a" 1}"#).unwrap_err().to_string(),
            "malformed JSON: expected a colon at byte 5"
        );
        assert_eq!(
            index(b"[1]]").unwrap_err(),
            SyntaxError::Expected {
                expected: "the end of the text",
                at: 3
            }
        );
        assert_eq!(
            index(b"").unwrap_err(),
            SyntaxError::Expected {
                expected: "a value",
                at: 0
            }
        );
    }

    #[test]
    fn matches_brackets_at_any_depth() {
        let (open, close) = (r#"[{"a":[ "#.repeat(50), "]}]".repeat(50));
        assert!(index(format!("{open}{close}").as_bytes()).is_ok());
        for at in 0..close.len() {
            let swapped = format!(
                "{open}{}{}{}",
                &close[..at],
                if &close[at..=at] == "]" { "}" } else { "]" },
                &close[at + 1..]
            );
            assert_eq!(
                index(swapped.as_bytes()).unwrap_err(),
                *expected(
                    if at == 0 {
                        "a value"
                    } else {
                        "a comma or a closing bracket"
                    },
                    open.len() + at
                )
            );
        }
    }

    #[test]
    fn stops_a_string_at_exactly_the_bytes_that_need_a_look() {
        for (byte, length) in
            (0..=u8::MAX).flat_map(|byte| [12, 16, 40].map(|length| (byte, length)))
        {
            let stops = byte < b' ' || byte == b'"' || byte == b'\\';
            for position in 0..length {
                let mut text = vec![b' '; length];
                text[position] = byte;
                assert_eq!(
                    plain_run_end(&text, 0),
                    if stops { position } else { length }
                );
                assert_eq!(plain_run_end(&text, position + 1), length);
            }
        }
    }

    #[test]
    fn a_repeated_container_is_taken_on_trust_only_if_every_byte_is_the_same() {
        for (depth, length) in [(SHORT.repeats_at, 300), (LONG.repeats_at, SHORT_BYTES)] {
            let container = format!(r#"{{"a":["{}"],"c":1}}"#, "b".repeat(length));
            let after = |second: &str| {
                index(
                    format!(
                        "{}{container},{second}{}",
                        "[".repeat(depth),
                        "]".repeat(depth)
                    )
                    .as_bytes(),
                )
            };
            assert_eq!(
                after(&container).unwrap(),
                after(&container.replace('1', "2")).unwrap()
            );
            assert_eq!(
                after(&container.replace('}', "]")),
                Err(*expected(
                    "a comma or a closing bracket",
                    2 * container.len() + depth
                ))
            );
        }
    }

    #[test]
    fn limits_nesting() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(index(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert_eq!(
            index(nested(MAX_DEPTH + 1).as_bytes()).unwrap_err(),
            SyntaxError::TooDeep
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(20_000))]

        #[test]
        fn accepts_what_serde_json_accepts(text in r#"([\[\]{},: \n]|"[a\\nu0\x01é]{0,9}"|"k":|-?[01][.e]?[+]?1?|true|nul+){0,8}"#) {
            let expected = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            prop_assert_eq!(index(text.as_bytes()).is_ok(), expected);
        }
    }
}
