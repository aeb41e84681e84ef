//! The grammar of JSON, as a cursor that moves over text and checks it. The `scan` module builds its index with this.

/// The deepest nesting that is accepted. The API server forwards objects nested 10,000 deep, and a review wraps them in
/// a few more levels.
pub const MAX_DEPTH: usize = 10_016;

/// Why a text is not accepted as JSON. The message never quotes the input, which may be a Secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("malformed JSON: expected {expected} at byte {at}")]
    Expected { expected: &'static str, at: usize },
    #[error("JSON nesting is deeper than 10,000 levels")]
    TooDeep,
    #[error("JSON text is larger than 4 GiB")]
    TooLong,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    Object,
    Array,
}

impl Container {
    pub fn opened_by(byte: u8) -> Option<Self> {
        match byte {
            b'{' => Some(Self::Object),
            b'[' => Some(Self::Array),
            _ => None,
        }
    }

    fn closing_bracket(self) -> u8 {
        match self {
            Self::Object => b'}',
            Self::Array => b']',
        }
    }
}

/// Where a string is in the text, with its quotes.
pub struct QuotedString {
    pub start: usize,
    pub end: usize,
    pub has_escape: bool,
}

/// A position in JSON text.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            bytes: text.as_bytes(),
            position: 0,
        }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// Moves past white space, and returns the new position.
    pub fn start_of_next_token(&mut self) -> usize {
        self.skip_while(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t'));
        self.position
    }

    /// Moves past white space, and returns the first byte of the next token.
    pub fn peek(&mut self) -> Option<u8> {
        let start = self.start_of_next_token();
        self.bytes.get(start).copied()
    }

    pub fn expect_end(&mut self) -> Result<(), SyntaxError> {
        match self.peek() {
            None => Ok(()),
            Some(_) => Err(self.expected("the end of the text")),
        }
    }

    /// Moves past the opening bracket that the cursor is at, and returns whether a child follows. If none does, the
    /// cursor moves past the closing bracket too.
    pub fn open(&mut self, container: Container) -> bool {
        self.position += 1;
        let is_empty = self.skip_token(container.closing_bracket());
        !is_empty
    }

    /// Moves past the comma or the closing bracket that follows a child, and returns whether another child follows.
    pub fn continue_or_close(&mut self, container: Container) -> Result<bool, SyntaxError> {
        if self.skip_token(b',') {
            Ok(true)
        } else if self.skip_token(container.closing_bracket()) {
            Ok(false)
        } else {
            Err(self.expected("a comma or a closing bracket"))
        }
    }

    /// Moves past a key and its colon.
    pub fn read_key(&mut self) -> Result<QuotedString, SyntaxError> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key"));
        }
        let key = self.read_string()?;
        if !self.skip_token(b':') {
            return Err(self.expected("a colon"));
        }
        Ok(key)
    }

    /// Moves past a whole value, which is inside `depth` containers. This is a loop, because a recursion as deep as
    /// the API server allows would overflow the stack.
    pub fn skip_value(&mut self, depth: usize) -> Result<(), SyntaxError> {
        let mut open_containers = Vec::new();
        loop {
            if let Some(container) = self.peek().and_then(Container::opened_by) {
                if depth + open_containers.len() >= MAX_DEPTH {
                    return Err(SyntaxError::TooDeep);
                }
                if self.open(container) {
                    open_containers.push(container);
                } else {
                    self.close_finished(&mut open_containers)?;
                }
            } else {
                self.skip_scalar()?;
                self.close_finished(&mut open_containers)?;
            }

            // The cursor is now before the next child of the innermost container, if any is still open.
            match open_containers.last() {
                None => return Ok(()),
                Some(Container::Array) => {}
                Some(Container::Object) => {
                    self.read_key()?;
                }
            }
        }
    }

    /// After a value, closes containers from the inside out, until one of them goes on with another child.
    fn close_finished(&mut self, open_containers: &mut Vec<Container>) -> Result<(), SyntaxError> {
        while let Some(&innermost) = open_containers.last() {
            if self.continue_or_close(innermost)? {
                break;
            }
            open_containers.pop();
        }
        Ok(())
    }

    fn skip_scalar(&mut self) -> Result<(), SyntaxError> {
        match self.peek() {
            Some(b'"') => self.read_string().map(drop),
            Some(b'-' | b'0'..=b'9') => self.skip_number(),
            Some(b't') => self.skip_word("true"),
            Some(b'f') => self.skip_word("false"),
            Some(b'n') => self.skip_word("null"),
            _ => Err(self.expected("a value")),
        }
    }

    /// Moves past the string whose opening quote the cursor is at.
    fn read_string(&mut self) -> Result<QuotedString, SyntaxError> {
        let start = self.position;
        let mut has_escape = false;
        self.position += 1;
        loop {
            self.skip_while(|byte| byte >= b' ' && byte != b'"' && byte != b'\\');
            if self.skip_one_of(b"\"") {
                return Ok(QuotedString {
                    start,
                    end: self.position,
                    has_escape,
                });
            }
            self.skip_escape()?;
            has_escape = true;
        }
    }

    fn skip_escape(&mut self) -> Result<(), SyntaxError> {
        let length = match self.rest() {
            [b'\\', letter, ..] if br#""\/bfnrt"#.contains(letter) => 2,
            [b'\\', b'u', digits @ ..] if starts_with_four_hex_digits(digits) => 6,
            _ => return Err(self.expected("a closing quote or a valid escape")),
        };
        self.position += length;
        Ok(())
    }

    fn skip_number(&mut self) -> Result<(), SyntaxError> {
        self.skip_one_of(b"-");
        // JSON allows no digit after a leading zero.
        if !self.skip_one_of(b"0") {
            self.skip_digits()?;
        }
        if self.skip_one_of(b".") {
            self.skip_digits()?;
        }
        if self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
            self.skip_digits()?;
        }
        Ok(())
    }

    /// Moves past one or more digits.
    fn skip_digits(&mut self) -> Result<(), SyntaxError> {
        if !self.rest().first().is_some_and(u8::is_ascii_digit) {
            return Err(self.expected("a digit"));
        }
        self.skip_while(|byte| byte.is_ascii_digit());
        Ok(())
    }

    fn skip_word(&mut self, word: &'static str) -> Result<(), SyntaxError> {
        if !self.rest().starts_with(word.as_bytes()) {
            return Err(self.expected(word));
        }
        self.position += word.len();
        Ok(())
    }

    /// Moves past white space, and past `token` if that comes next. Returns whether it did.
    fn skip_token(&mut self, token: u8) -> bool {
        self.start_of_next_token();
        self.skip_one_of(&[token])
    }

    /// Moves past the next byte if it is one of `wanted`, and returns whether it was.
    fn skip_one_of(&mut self, wanted: &[u8]) -> bool {
        let is_wanted = self
            .rest()
            .first()
            .is_some_and(|byte| wanted.contains(byte));
        if is_wanted {
            self.position += 1;
        }
        is_wanted
    }

    fn skip_while(&mut self, is_skipped: impl Fn(u8) -> bool) {
        while self.position < self.bytes.len() && is_skipped(self.bytes[self.position]) {
            self.position += 1;
        }
    }

    fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    fn expected(&self, expected: &'static str) -> SyntaxError {
        let at = self.position;
        SyntaxError::Expected { expected, at }
    }
}

fn starts_with_four_hex_digits(bytes: &[u8]) -> bool {
    bytes.len() >= 4 && bytes[..4].iter().all(u8::is_ascii_hexdigit)
}
