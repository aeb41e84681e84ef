//! Reads a user's file as text, in the way that kubectl does: as UTF-8, unless a byte-order mark says UTF-16. The
//! encoding is remembered, so that `check --fix` writes the file back in the same form.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

pub const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
#[error("it is larger than 64 MiB")]
pub struct TooLarge;

#[derive(Debug, thiserror::Error)]
#[error("line {line} is neither UTF-8 nor UTF-16")]
pub struct Undecodable {
    pub line: usize,
}

/// Reads the file that a command-line argument names, where `-` is standard input.
pub fn read_argument(path: &Path) -> io::Result<Vec<u8>> {
    if path == Path::new("-") {
        return read_within_limit(io::stdin(), 0);
    }
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_FILE_BYTES {
        return Err(io::Error::other(TooLarge));
    }
    read_within_limit(file, size)
}

/// Reads to the end, and fails beyond [`MAX_FILE_BYTES`]. The size of a pipe or a device cannot be checked in advance.
fn read_within_limit(reader: impl Read, expected_size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(usize::try_from(expected_size).unwrap_or_default());
    let size = reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if size as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(TooLarge));
    }
    Ok(bytes)
}

/// A file's text, and what it takes to write it back in the same form.
#[derive(Clone, Debug)]
pub struct Source {
    pub text: String,
    encoding: &'static Encoding,
    has_byte_order_mark: bool,
}

impl From<String> for Source {
    fn from(text: String) -> Self {
        Self {
            text,
            encoding: UTF_8,
            has_byte_order_mark: false,
        }
    }
}

impl Source {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let bytes = read_argument(path)?;
        Ok(Self::decode(&bytes)?)
    }

    /// Decodes the bytes as UTF-8, or as UTF-16 if they start with its byte-order mark.
    pub fn decode(bytes: &[u8]) -> Result<Self, Undecodable> {
        // `UTF_8` is only the fallback. `decode` switches to the encoding that a byte-order mark names, and strips it.
        let (text, encoding, is_malformed) = UTF_8.decode(bytes);
        if is_malformed {
            // The decoder has put a replacement character where the first bad byte was.
            let mut valid_parts = text.split(char::REPLACEMENT_CHARACTER);
            let before_fault = valid_parts.next().unwrap_or_default();
            let line = before_fault.split('\n').count();
            return Err(Undecodable { line });
        }
        Ok(Self {
            text: text.into_owned(),
            encoding,
            has_byte_order_mark: Encoding::for_bom(bytes).is_some(),
        })
    }

    /// Encodes another text in the way that this file is encoded.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let byte_order_mark = if self.has_byte_order_mark {
            "\u{feff}"
        } else {
            ""
        };
        let text = format!("{byte_order_mark}{text}");
        // encoding_rs can decode UTF-16, but cannot encode it.
        if self.encoding == UTF_16LE {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if self.encoding == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.into_bytes()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_back_the_bytes_that_it_read() {
        for bytes in [
            &b"a\xC3\xA9"[..],
            b"\xEF\xBB\xBFa\xC3\xA9",
            b"\xFF\xFEa\0\xE9\0",
            b"\xFE\xFF\0a\0\xE9",
        ] {
            let source = Source::decode(bytes).unwrap();
            assert_eq!(source.text, "aé");
            assert_eq!(source.encode(&source.text), bytes);
        }
    }

    #[test]
    fn names_the_line_that_it_cannot_decode() {
        assert_eq!(
            Source::decode(&b"a\n\xE9\n"[..]).unwrap_err().to_string(),
            "line 2 is neither UTF-8 nor UTF-16"
        );
    }
}
