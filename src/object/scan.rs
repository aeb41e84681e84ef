//! One validating pass over JSON text, which notes where its large values end.
//!
//! `serde_json`'s `RawValue` reads a value again for each level that is opened, and sets no limit on nesting. The
//! `parse` group in `benches/review.rs` measures the two side by side.

/// The API server forwards objects nested 10,000 deep, and a review wraps them in a few more levels.
const MAX_DEPTH: usize = 10_016;
/// Values that are smaller or deeper than this are skipped by reading them, which bounds the size of the index.
const INDEXED_BYTES: usize = 96;
const INDEXED_DEPTH: usize = 9;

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

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

/// Checks that `bytes` hold one JSON value, and returns the spans of its large values in order of their start.
pub fn index(bytes: &[u8]) -> Result<Vec<Span>, SyntaxError> {
    u32::try_from(bytes.len()).map_err(|_| SyntaxError::TooLong)?;
    let mut scanner = Scanner { bytes, at: 0, spans: Vec::with_capacity(64), open: Vec::with_capacity(32) };
    while scanner.descend()? || scanner.ascend()? {}
    match scanner.peek() {
        None => Ok(scanner.spans),
        Some(_) => Err(scanner.expected("the end of the text")),
    }
}

struct Open {
    closer: u8,
    slot: Option<usize>,
}

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    spans: Vec<Span>,
    open: Vec<Open>,
}

impl Scanner<'_> {
    /// Reads the start of a value. Returns whether that left a container open, with its first value next.
    #[inline]
    fn descend(&mut self) -> Result<bool, SyntaxError> {
        match self.peek() {
            Some(b'"') => {
                let start = self.at;
                self.string()?;
                if self.at - start >= INDEXED_BYTES && self.open.len() < INDEXED_DEPTH {
                    self.spans.push(span(start, self.at));
                }
            }
            Some(b'{') => return self.enter(b'}'),
            Some(b'[') => return self.enter(b']'),
            Some(b't') => self.word("true")?,
            Some(b'f') => self.word("false")?,
            Some(b'n') => self.word("null")?,
            Some(b'-' | b'0'..=b'9') => self.number()?,
            _ => return Err(self.expected("a value")),
        }
        Ok(false)
    }

    #[inline]
    fn enter(&mut self, closer: u8) -> Result<bool, SyntaxError> {
        if self.open.len() >= MAX_DEPTH {
            return Err(SyntaxError::TooDeep);
        }
        let start = self.at;
        self.at += 1;
        if self.peek() == Some(closer) {
            self.at += 1;
            return Ok(false);
        }
        let slot = (self.open.len() < INDEXED_DEPTH).then(|| {
            self.spans.push(span(start, start));
            self.spans.len() - 1
        });
        self.open.push(Open { closer, slot });
        if closer == b'}' {
            self.key()?;
        }
        Ok(true)
    }

    /// Closes the containers that end here. Returns whether another value follows.
    #[inline]
    fn ascend(&mut self) -> Result<bool, SyntaxError> {
        while let Some(&Open { closer, slot }) = self.open.last() {
            match self.peek() {
                Some(b',') => {
                    self.at += 1;
                    if closer == b'}' {
                        self.key()?;
                    }
                    return Ok(true);
                }
                Some(byte) if byte == closer => self.at += 1,
                _ => return Err(self.expected("a comma or a closing bracket")),
            }
            self.open.pop();
            if let Some(slot) = slot {
                let start = self.spans[slot].start as usize;
                if self.at - start < INDEXED_BYTES {
                    self.spans.truncate(slot);
                } else {
                    self.spans[slot] = span(start, self.at);
                }
            }
        }
        Ok(false)
    }

    #[inline]
    fn key(&mut self) -> Result<(), SyntaxError> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key"));
        }
        self.string()?;
        if self.peek() != Some(b':') {
            return Err(self.expected("a colon"));
        }
        self.at += 1;
        Ok(())
    }

    #[inline]
    fn string(&mut self) -> Result<(), SyntaxError> {
        self.at += 1;
        loop {
            self.at = plain_run_end(self.bytes, self.at);
            self.at += match self.bytes[self.at..] {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(());
                }
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return Err(self.expected("a closing quote or a valid escape")),
            };
        }
    }

    fn number(&mut self) -> Result<(), SyntaxError> {
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits()?;
        }
        if self.eat(b".") {
            self.digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), SyntaxError> {
        let count = self.bytes[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.expected("a digit")) } else { Ok(()) }
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.bytes.get(self.at).is_some_and(|byte| any_of.contains(byte));
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn word(&mut self, word: &'static str) -> Result<(), SyntaxError> {
        if !self.bytes[self.at..].starts_with(word.as_bytes()) {
            return Err(self.expected(word));
        }
        self.at += word.len();
        Ok(())
    }

    #[inline]
    fn peek(&mut self) -> Option<u8> {
        self.at = skip_space(self.bytes, self.at);
        self.bytes.get(self.at).copied()
    }

    #[cold]
    fn expected(&self, expected: &'static str) -> SyntaxError {
        SyntaxError::Expected { expected, at: self.at }
    }
}

#[expect(clippy::cast_possible_truncation, reason = "`index` refuses text whose offsets do not fit")]
fn span(start: usize, end: usize) -> Span {
    Span { start: start as u32, end: end as u32 }
}

#[inline]
pub fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}

/// The first quote, backslash or control character from `at` on, found eight bytes at a time.
#[inline]
fn plain_run_end(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        let hits = (equal(word, b'"') | equal(word, b'\\') | below(word, b' ')) & (ONES << 7);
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

/// Where the string that starts at `start` ends, in text that `index` has accepted.
#[inline]
pub fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = plain_run_end(bytes, start + 1);
    while bytes.get(at) == Some(&b'\\') {
        at = plain_run_end(bytes, at + 2);
    }
    at + 1
}

/// Where the value that starts at `start` ends, in text that `index` has accepted.
pub fn value_end(bytes: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' if depth == 0 => return string_end(bytes, at),
            b'"' => at = string_end(bytes, at) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' | b',' | b' ' | b'\n' | b'\r' | b'\t' if depth == 0 => break,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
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
