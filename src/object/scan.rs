//! One validating pass over JSON text, which indexes its outer levels.
//!
//! `serde_json`'s `RawValue` reads a value again for each level that is opened, and sets no limit on nesting. The
//! `parse` group in `benches/review.rs` measures the two side by side.

#![expect(clippy::inline_always, reason = "a call for each token would cost more than reading it")]

/// The API server forwards objects nested 10,000 deep, and a review wraps them in a few more levels.
const MAX_DEPTH: usize = 10_016;
/// How many nodes a container at each depth may put in the index. One that is fuller or deeper is read when it is
/// opened, which bounds the size of the index.
const INDEX_LIMITS: [usize; 6] = [1 << 18, 1 << 16, 1 << 14, 1 << 12, 1 << 10, 1 << 8];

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
#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    /// With its quotes. Empty for an item.
    pub key: [u32; 2],
    pub key_has_escape: bool,
    pub value: [u32; 2],
    pub descendants: u32,
}

/// Checks that `bytes` hold one JSON value, and gives the nodes of its children.
pub fn index(bytes: &[u8]) -> Result<Vec<Node>, SyntaxError> {
    u32::try_from(bytes.len()).map_err(|_| SyntaxError::TooLong)?;
    let mut nodes = Vec::with_capacity((bytes.len() / 16).min(1_024));
    let end = skip_space(bytes, index_value(bytes, skip_space(bytes, 0), 0, &mut nodes).map_err(|error| *error)?);
    if end == bytes.len() { Ok(nodes) } else { Err(*expected("the end of the text", end)) }
}

fn index_value(bytes: &[u8], start: usize, depth: usize, nodes: &mut Vec<Node>) -> Scanned {
    let (Some(&opener @ (b'{' | b'[')), Some(&limit)) = (bytes.get(start), INDEX_LIMITS.get(depth)) else {
        return value_end(bytes, start, depth);
    };
    let (first, mut at) = (nodes.len(), skip_space(bytes, start + 1));
    if bytes.get(at) == Some(&closer_of(opener)) {
        return Ok(at + 1);
    }
    loop {
        let slot = nodes.len();
        if slot - first > limit {
            nodes.truncate(first);
            return value_end(bytes, start, depth);
        }
        let (mut node, value_start) = begin_child(bytes, start, at, opener)?;
        nodes.push(node);
        let end = match bytes.get(value_start) {
            Some(b'"') => string_end(bytes, value_start)?.0,
            _ => index_value(bytes, value_start, depth + 1, nodes)?,
        };
        (node.value[1], node.descendants) = (narrow(end - start), narrow(nodes.len() - slot - 1));
        nodes[slot] = node;
        at = skip_space(bytes, end);
        match bytes.get(at) {
            Some(b',') => at = skip_space(bytes, at + 1),
            Some(&byte) if byte == closer_of(opener) => return Ok(at + 1),
            _ => return Err(expected("a comma or a closing bracket", at)),
        }
    }
}

/// The child that follows the bracket or comma at `before`, in a container that `index` has accepted and left out.
pub fn next_child(container: &[u8], before: usize) -> Option<Node> {
    let at = Some(skip_space(container, skip_space(container, before) + 1)).filter(|at| at + 1 < container.len())?;
    let (mut node, value_start) = begin_child(container, 0, at, *container.first()?).ok()?;
    node.value[1] = narrow(value_end(container, value_start, 0).ok()?);
    Some(node)
}

#[inline(always)]
fn begin_child(bytes: &[u8], parent: usize, at: usize, opener: u8) -> Scanned<(Node, usize)> {
    let (key_end, key_has_escape, value_start) = if opener == b'{' { key(bytes, at)? } else { (at, false, at) };
    let (key, value) = ([narrow(at - parent), narrow(key_end - parent)], [narrow(value_start - parent), 0]);
    Ok((Node { key, key_has_escape, value, descendants: 0 }, value_start))
}

/// Reads a whole value, with no recursion.
fn value_end(bytes: &[u8], mut at: usize, depth: usize) -> Scanned {
    // One bit for each open container, set for an object. The oldest spill over, 64 at a time.
    let (mut open, mut objects, mut spilled) = (0_usize, 0_u64, Vec::new());
    loop {
        at = match bytes.get(at) {
            Some(b'"') => string_end(bytes, at)?.0,
            Some(&opener @ (b'{' | b'[')) => {
                if depth + open >= MAX_DEPTH {
                    return Err(SyntaxError::TooDeep.into());
                }
                at = skip_space(bytes, at + 1);
                if bytes.get(at) != Some(&closer_of(opener)) {
                    if open % 64 == 0 && open > 0 {
                        spilled.push(objects);
                    }
                    (open, objects) = (open + 1, objects << 1 | u64::from(opener == b'{'));
                    at = if opener == b'{' { key(bytes, at)?.2 } else { at };
                    continue;
                }
                at + 1
            }
            _ => literal_end(bytes, at)?,
        };
        loop {
            if open == 0 {
                return Ok(at);
            }
            at = skip_space(bytes, at);
            match (bytes.get(at), objects & 1 == 1) {
                (Some(b','), true) => break at = key(bytes, skip_space(bytes, at + 1))?.2,
                (Some(b','), false) => break at = skip_space(bytes, at + 1),
                (Some(b'}'), true) | (Some(b']'), false) => (at, open) = (at + 1, open - 1),
                _ => return Err(expected("a comma or a closing bracket", at)),
            }
            objects = if open % 64 == 0 { spilled.pop().unwrap_or(0) } else { objects >> 1 };
        }
    }
}

/// Gives where the key ends, whether it has an escape, and where its value starts.
#[inline(always)]
fn key(bytes: &[u8], start: usize) -> Scanned<(usize, bool, usize)> {
    if bytes.get(start) != Some(&b'"') {
        return Err(expected("a key", start));
    }
    let (end, has_escape) = string_end(bytes, start)?;
    let colon = skip_space(bytes, end);
    if bytes.get(colon) != Some(&b':') {
        return Err(expected("a colon", colon));
    }
    Ok((end, has_escape, skip_space(bytes, colon + 1)))
}

/// Also tells whether the string has an escape.
#[inline(always)]
fn string_end(bytes: &[u8], start: usize) -> Scanned<(usize, bool)> {
    let at = plain_run_end(bytes, start + 1);
    if bytes.get(at) == Some(&b'"') { Ok((at + 1, false)) } else { Ok((escaped_string_end(bytes, at)?, true)) }
}

fn escaped_string_end(bytes: &[u8], mut at: usize) -> Scanned {
    loop {
        let length = match bytes.get(at..).unwrap_or_default() {
            [b'"', ..] => return Ok(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return Err(expected("a closing quote or a valid escape", at)),
        };
        at = plain_run_end(bytes, at + length);
    }
}

/// The first quote, backslash or control character from `at` on, found eight bytes at a time.
#[inline(always)]
pub fn plain_run_end(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit));
    while let Some(chunk) = bytes.get(at..at + 8).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        // Flipping this bit puts the quote just above the control characters, and the space above the quote.
        let hits = (below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * u64::from(b'\\')), 1)) & !word & (ONES << 7);
        if hits != 0 {
            return at + hits.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|&byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        at += 1;
    }
    at
}

fn literal_end(bytes: &[u8], start: usize) -> Scanned {
    let past = |at: usize, any_of: &[u8]| bytes.get(at).is_some_and(|byte| any_of.contains(byte)).then_some(at + 1);
    let digits = |at: usize| match bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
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
    if bytes[start..].starts_with(word.as_bytes()) { Ok(start + word.len()) } else { Err(expected(word, start)) }
}

#[inline(always)]
pub fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while bytes.get(at).is_some_and(|&byte| byte <= b' ' && matches!(byte, b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}

fn closer_of(opener: u8) -> u8 {
    if opener == b'{' { b'}' } else { b']' }
}

#[expect(clippy::cast_possible_truncation, reason = "`index` refuses text whose offsets do not fit")]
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
        assert_eq!(index(br#"{"a" 1}"#).unwrap_err().to_string(), "malformed JSON: expected a colon at byte 5");
        assert_eq!(index(b"[1]]").unwrap_err(), SyntaxError::Expected { expected: "the end of the text", at: 3 });
        assert_eq!(index(b"").unwrap_err(), SyntaxError::Expected { expected: "a value", at: 0 });
    }

    #[test]
    fn matches_brackets_at_any_depth() {
        let (open, close) = (r#"[{"a":[ "#.repeat(50), "]}]".repeat(50));
        assert!(index(format!("{open}{close}").as_bytes()).is_ok());
        for at in 0..close.len() {
            let swapped =
                format!("{open}{}{}{}", &close[..at], if &close[at..=at] == "]" { "}" } else { "]" }, &close[at + 1..]);
            assert_eq!(
                index(swapped.as_bytes()).unwrap_err(),
                *expected(if at == 0 { "a value" } else { "a comma or a closing bracket" }, open.len() + at)
            );
        }
    }

    #[test]
    fn stops_a_string_at_exactly_the_bytes_that_need_a_look() {
        for (byte, position) in (0..=u8::MAX).flat_map(|byte| (0..9).map(move |position| (byte, position))) {
            let mut text = [b' '; 12];
            text[position] = byte;
            let stops = byte < b' ' || byte == b'"' || byte == b'\\';
            assert_eq!(plain_run_end(&text, 0), if stops { position } else { 12 });
        }
    }

    #[test]
    fn limits_nesting() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(index(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert_eq!(index(nested(MAX_DEPTH + 1).as_bytes()).unwrap_err(), SyntaxError::TooDeep);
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
