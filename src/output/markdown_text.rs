//! Escapes text for the `markdown` module. The names and values that it quotes come from an untrusted pull request, and
//! must not turn into links, tags or mentions.

/// Inserted to break up mentions, issue numbers and URLs. A backslash cannot do that, because a forge such as GitHub
/// looks for them after it has removed backslashes.
const ZERO_WIDTH_SPACE: &str = "&#8203;";

/// Escapes plain text, and puts it on one line.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '@' | '#' => {
                safe.push(character);
                safe.push_str(ZERO_WIDTH_SPACE);
            }
            '\\' | '`' | '*' | '_' | '~' | '[' | ']' | '<' | '>' | '&' | '|' | '$' => {
                safe.push('\\');
                safe.push(character);
            }
            '\n' | '\r' => safe.push(' '),
            _ => safe.push(character),
        }
    }
    safe.replace("://", &format!(":{ZERO_WIDTH_SPACE}//"))
        .replace("www.", &format!("www{ZERO_WIDTH_SPACE}."))
}

/// Escapes text that has commands between backticks, and keeps those as code.
pub fn escaped_with_code(text: &str) -> String {
    // Two code spans that touch would be read as one with a longer fence.
    if text.contains("``") {
        return escaped(text);
    }
    let mut safe = String::new();
    for (index, part) in text.split('`').enumerate() {
        let is_between_backticks = index % 2 == 1;
        if is_between_backticks && !part.is_empty() {
            safe.push_str(&code_span(part));
        } else {
            safe.push_str(&escaped(part));
        }
    }
    safe
}

/// Shows text as inline code. The delimiter is longer than any run of backticks in the text.
pub fn code_span(text: &str) -> String {
    let fence = "`".repeat(longest_backtick_run(text) + 1);
    if text.contains('`') {
        // The spaces keep a backtick at either end from joining the fence, and Markdown does not show them.
        format!("{fence} {text} {fence}")
    } else {
        format!("{fence}{text}{fence}")
    }
}

/// The fence of a code block that no line of `text` can close.
pub fn block_fence(text: &str) -> String {
    let length = (longest_backtick_run(text) + 1).max(3);
    "`".repeat(length)
}

/// Shows text as code inside an HTML tag, where Markdown is not parsed. A forge does not look for mentions in code.
pub fn html_code(text: &str) -> String {
    let escaped = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    format!("<code>{escaped}</code>")
}

fn longest_backtick_run(text: &str) -> usize {
    let runs = text.split(|character| character != '`');
    runs.map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(
            escaped("<b>[a](http://x) @b #1 `c`"),
            r"\<b\>\[a\](http:&#8203;//x) @&#8203;b #&#8203;1 \`c\`"
        );
        assert_eq!(code_span("`a``<b>"), "``` `a``<b> ```");
        assert_eq!(
            escaped_with_code("Run `a <b>` on `<c>"),
            "Run `a <b>` on `<c>`"
        );
        assert_eq!(escaped_with_code("`a``<b>`"), r"\`a\`\`\<b\>\`");
    }
}
