//! Makes text that a client or a file chose safe to put in a message, a command, a URL or JSON.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// The longest name that Kubernetes gives an object.
pub const MAX_NAME_BYTES: usize = 253;

/// At most `limit` bytes of `text`, with every character escaped that could break a line or control a terminal.
/// Truncated text ends in three dots.
pub fn printable(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit && !text.contains(needs_escape) {
        return Cow::Borrowed(text);
    }
    let kept = &text[..text.floor_char_boundary(limit)];
    let mut shown = String::new();
    for character in kept.chars() {
        if needs_escape(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    if kept.len() < text.len() {
        shown.push_str("...");
    }
    Cow::Owned(shown)
}

fn needs_escape(character: char) -> bool {
    // These ranges hold Unicode's line and paragraph separators, and the marks that change the direction of text.
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` as a JSON string, with its quotes.
pub fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Names an object in a message, as in `Deployment shop/web`. The namespace is empty for a cluster-scoped object.
pub fn object_name(kind: &str, namespace: &str, name: &str) -> String {
    let kind = printable(kind, MAX_NAME_BYTES);
    let namespace = printable(namespace, MAX_NAME_BYTES);
    let name = printable(name, MAX_NAME_BYTES);
    if namespace.is_empty() {
        format!("{kind} {name}")
    } else {
        format!("{kind} {namespace}/{name}")
    }
}

/// `word` as one argument of a command that the reader may paste into a shell.
pub fn shell_word(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-.:_=".contains(&byte);
    let shown = printable(word, 320);
    if word.bytes().all(is_plain) {
        shown.into_owned()
    } else {
        format!("'{}'", shown.replace('\'', r"'\''"))
    }
}

/// `segment` as one segment of a URL's path.
pub fn percent_encoded(segment: &str) -> String {
    segment.bytes().map(percent_encoded_byte).collect()
}

fn percent_encoded_byte(byte: u8) -> String {
    if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
        char::from(byte).to_string()
    } else {
        format!("%{byte:02X}")
    }
}

/// Whether an object of most kinds can have this name, which must be a DNS subdomain.
pub fn is_object_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && text.split('.').all(is_dns_label)
}

pub fn is_namespace_name(text: &str) -> bool {
    const MAX_NAMESPACE_BYTES: usize = 63;
    text.len() <= MAX_NAMESPACE_BYTES && is_dns_label(text)
}

fn is_dns_label(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let has_dash_at_an_end = text.starts_with('-') || text.ends_with('-');
    !text.is_empty() && !has_dash_at_an_end && text.bytes().all(is_allowed)
}

/// The bytes in lower-case hex.
pub fn hex(bytes: &[u8]) -> String {
    let pairs: Vec<String> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    pairs.concat()
}

/// The SHA-256 in lower-case hex, as Helm's `sha256sum` gives it.
pub fn sha256_hex(text: &str) -> String {
    hex(&Sha256::digest(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_as_json_does() {
        let text = "plain enough é \"\\\n\u{1}";
        let read_back: String = serde_json::from_str(&json_string(text)).unwrap();
        assert_eq!(read_back, text);
    }

    #[test]
    fn a_name_stays_one_word_of_the_command() {
        assert_eq!(shell_word("a.b-c"), "a.b-c");
        assert_eq!(shell_word("a; rm 'b'"), r"'a; rm '\''b'\'''");
    }

    #[test]
    fn escapes_and_cuts() {
        assert_eq!(
            printable("a\nb\t\u{1b}[31m\u{2028}é", 99),
            r"a\nb\t\u{1b}[31m\u{2028}é"
        );
        assert_eq!(printable("aéé", 4), "aé...");
    }
}
