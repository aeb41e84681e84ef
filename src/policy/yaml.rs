//! Reads the YAML of a configuration file, with errors that name the line and the cause.

use serde::de::DeserializeOwned;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{0}")]
    Invalid(String),
    #[error("it holds {0} YAML documents, and a configuration is one")]
    SeveralDocuments(usize),
}

/// Parses the one YAML document in `text`. A file with no document gives the default.
pub(super) fn read_document<T: DeserializeOwned + Default>(text: &str) -> Result<T, ConfigError> {
    let options = serde_saphyr::options! { with_snippet: false };
    let mut documents: Vec<T> = match serde_saphyr::from_multiple_with_options(text, options) {
        Ok(documents) => documents,
        Err(error) => {
            let hint = hint_about_spaces(text).unwrap_or_default();
            return Err(ConfigError::Invalid(format!("{error}{hint}")));
        }
    };
    if documents.len() > 1 {
        return Err(ConfigError::SeveralDocuments(documents.len()));
    }
    Ok(documents.pop().unwrap_or_default())
}

/// A hint for an error message, if a line has an unusual space. Text that is pasted from a web page can have characters
/// that look like spaces, but that YAML does not treat as spaces.
fn hint_about_spaces(text: &str) -> Option<String> {
    for (index, line) in text.lines().enumerate() {
        let before_comment = line.split('#').next().unwrap_or_default();
        let Some(space) = before_comment.chars().find(|c| is_unusual_space(*c)) else {
            continue;
        };
        let name = match space {
            '\u{a0}' => "a no-break space",
            _ => "an unusual space",
        };
        let line_number = index + 1;
        let code_point = u32::from(space);
        return Some(format!(
            "; line {line_number} has {name} (U+{code_point:04X}), so type a plain one there"
        ));
    }
    None
}

fn is_unusual_space(character: char) -> bool {
    const ZERO_WIDTH_SPACE: char = '\u{200b}';
    (character.is_whitespace() && !character.is_ascii()) || character == ZERO_WIDTH_SPACE
}
