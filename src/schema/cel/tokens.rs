//! Splits a CEL rule into tokens, for the parser in the `syntax` module.

const TWO_CHARACTER_OPERATORS: [&str; 4] = ["==", "!=", "&&", "||"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// An identifier, a keyword or a number.
    Word(&'a str),
    /// A string literal, without its quotes.
    Text(&'a str),
    /// An operator, a bracket or any other punctuation.
    Symbol(&'a str),
}

impl Token<'_> {
    /// How many bytes of the rule the token takes up.
    fn written_length(self) -> usize {
        match self {
            Self::Word(text) | Self::Symbol(text) => text.len(),
            Self::Text(text) => text.len() + "''".len(),
        }
    }
}

/// Splits a rule into tokens. Returns `None` for a rule with escapes, triple quotes or backticks, where this simple
/// tokenizer could mistake part of a string for an operator.
pub fn tokenize(rule: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = rule.trim_start();
    while !rest.is_empty() {
        if rest.starts_with("//") {
            let comment_length = rest.find('\n').unwrap_or(rest.len());
            rest = rest[comment_length..].trim_start();
            continue;
        }
        let token = first_token(rest)?;
        tokens.push(token);
        rest = rest[token.written_length()..].trim_start();
    }
    Some(tokens)
}

fn first_token(text: &str) -> Option<Token<'_>> {
    let first = text.chars().next()?;
    if first == '`' {
        return None;
    }
    if first == '"' || first == '\'' {
        return string_literal(&text[1..], first);
    }
    if is_word_character(first) {
        let length = text.find(|character| !is_word_character(character));
        return Some(Token::Word(&text[..length.unwrap_or(text.len())]));
    }
    for operator in TWO_CHARACTER_OPERATORS {
        if text.starts_with(operator) {
            return Some(Token::Symbol(operator));
        }
    }
    Some(Token::Symbol(&text[..first.len_utf8()]))
}

fn string_literal(after_opening_quote: &str, quote: char) -> Option<Token<'_>> {
    let (contents, after_closing_quote) = after_opening_quote.split_once(quote)?;
    let has_escape = contents.contains('\\');
    let is_triple_quoted = after_closing_quote.starts_with(quote);
    if has_escape || is_triple_quoted {
        return None;
    }
    Some(Token::Text(contents))
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
