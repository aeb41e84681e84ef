//! Makes text that a client chose safe to show.

use std::borrow::Cow;

/// At most `limit` bytes of `text`, with every character that could break a line or steer a terminal escaped.
pub fn printable(text: &str, limit: usize) -> Cow<'_, str> {
    // With no early exit, this compiles to vector instructions.
    if text.len() <= limit
        && text
            .bytes()
            .fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'))
    {
        return Cow::Borrowed(text);
    }
    let kept = &text[..text.floor_char_boundary(limit)];
    let mut shown = String::with_capacity(kept.len() + 3);
    for character in kept.chars() {
        match character {
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                shown.extend(character.escape_unicode())
            }
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    if kept.len() < text.len() {
        shown.push_str("...");
    }
    Cow::Owned(shown)
}

/// Whether `key` has only letters, digits, dashes and underscores, which no notation needs to escape.
#[inline]
pub fn is_plain_key(key: &str) -> bool {
    const PLAIN: [bool; 256] = {
        let (mut plain, mut byte) = ([false; 256], 0_u8);
        while byte.is_ascii() {
            plain[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
            byte += 1;
        }
        plain
    };
    key.bytes().all(|byte| PLAIN[usize::from(byte)])
}

/// Appends each part. Unlike `write!` and `extend`, this copies a literal with no call.
macro_rules! push_all {
    ($text:expr, $($part:expr),+) => {{ $($text.push_str($part);)+ }};
}
pub(crate) use push_all;

/// Appends `text` as it goes between the quotes of a JSON string.
pub fn push_escaped(json: &mut String, mut text: &str) {
    loop {
        let (plain, rest) = text.split_at(super::scan::plain_run_end(text.as_bytes(), 0));
        json.push_str(plain);
        match rest.as_bytes().first() {
            None => return,
            Some(b'"') => json.push_str("\\\""),
            Some(b'\\') => json.push_str("\\\\"),
            Some(control) => json.extend(["\\u", &format!("{control:04x}")]),
        }
        text = &rest[1..];
    }
}

/// As in `Deployment shop/web`. The namespace is empty for a cluster-scoped object.
pub fn object_name(kind: &str, namespace: &str, name: &str) -> String {
    let [kind, namespace, name] = [kind, namespace, name].map(|part| printable(part, 253));
    [
        &*kind,
        " ",
        &namespace,
        if namespace.is_empty() { "" } else { "/" },
        &name,
    ]
    .concat()
}

/// `word` as one argument of a command that the reader may paste into a shell.
pub fn shell_word(word: &str) -> String {
    let is_plain = word
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-.:_=".contains(&byte));
    let word = printable(word, 320);
    if is_plain {
        word.into_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// For one segment of a URL's path.
pub fn percent_encoded(segment: &str) -> String {
    let encode = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    segment.bytes().map(encode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_as_json_does() {
        let (text, mut json) = ("plain enough é \"\\\n\u{1}", String::new());
        push_escaped(&mut json, text);
        assert_eq!(
            serde_json::from_str::<String>(&format!("\"{json}\"")).unwrap(),
            text
        );
    }

    #[test]
    fn a_name_stays_one_word_of_the_command() {
        assert_eq!(
            ["a.b-c", "a; rm 'b'"].map(shell_word),
            ["a.b-c", r"'a; rm '\''b'\'''"]
        );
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
