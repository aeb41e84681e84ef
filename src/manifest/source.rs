//! Text files as kubectl reads them: UTF-8, unless a byte-order mark says UTF-16.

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

/// As on a command line, where `-` is standard input.
pub fn read_argument(path: &Path) -> io::Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), MAX_FILE_BYTES + 1);
    let size = if path == Path::new("-") {
        io::stdin().take(limit).read_to_end(&mut bytes)? as u64
    } else {
        let file = File::open(path)?;
        match file.metadata()?.len() {
            size @ ..=MAX_FILE_BYTES => {
                bytes.reserve(usize::try_from(size).unwrap_or_default());
                file.take(limit).read_to_end(&mut bytes)? as u64
            }
            size => size,
        }
    };
    if size < limit {
        Ok(bytes)
    } else {
        Err(io::Error::other(TooLarge))
    }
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
        Ok(Self::decode(&read_argument(path)?)?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Undecodable> {
        let (text, encoding, is_malformed) = UTF_8.decode(bytes);
        if is_malformed {
            let line = text
                .split(char::REPLACEMENT_CHARACTER)
                .next()
                .unwrap_or_default()
                .split('\n')
                .count();
            return Err(Undecodable { line });
        }
        Ok(Self {
            text: text.into_owned(),
            encoding,
            has_byte_order_mark: Encoding::for_bom(bytes).is_some(),
        })
    }

    /// Other text in this file's encoding.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let text = [
            if self.has_byte_order_mark {
                "\u{feff}"
            } else {
                ""
            },
            text,
        ]
        .concat();
        // encoding_rs writes no UTF-16.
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
