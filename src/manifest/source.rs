//! Text files in the encodings that editors and shells produce.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than 64 MiB")]
    TooLarge,
    #[error("line {line} is neither UTF-8 nor UTF-16")]
    Encoding { line: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

/// A file's text, and what it takes to write it back in the same form.
#[derive(Debug)]
pub struct Source {
    pub text: String,
    encoding: Encoding,
    has_byte_order_mark: bool,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, SourceError> {
        let file = File::open(path)?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            return Err(SourceError::TooLarge);
        }
        Self::read_from(file)
    }

    /// As on a command line, where `-` is standard input.
    pub fn read_argument(path: &Path) -> Result<Self, SourceError> {
        if path == Path::new("-") { Self::read_from(io::stdin()) } else { Self::read(path) }
    }

    pub fn read_from(reader: impl Read) -> Result<Self, SourceError> {
        let mut bytes = Vec::with_capacity(8 << 10);
        if reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
            return Err(SourceError::TooLarge);
        }
        let encoding = match bytes[..] {
            [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => Encoding::Utf16Le,
            [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => Encoding::Utf16Be,
            _ => Encoding::Utf8,
        };
        let mut text = match encoding {
            Encoding::Utf8 => String::from_utf8(bytes)
                .map_err(|error| undecodable(&error.as_bytes()[..error.utf8_error().valid_up_to()]))?,
            Encoding::Utf16Le => decode_utf16(&bytes, u16::from_le_bytes)?,
            Encoding::Utf16Be => decode_utf16(&bytes, u16::from_be_bytes)?,
        };
        let has_byte_order_mark = text.starts_with('\u{feff}');
        if has_byte_order_mark {
            text.remove(0);
        }
        Ok(Self { text, encoding, has_byte_order_mark })
    }

    /// Other text in this file's encoding.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let text = [if self.has_byte_order_mark { "\u{feff}" } else { "" }, text].concat();
        match self.encoding {
            Encoding::Utf8 => text.into_bytes(),
            Encoding::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Encoding::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, SourceError> {
    let (units, rest) = bytes.as_chunks();
    let mut text = String::with_capacity(units.len());
    for character in char::decode_utf16(units.iter().copied().map(unit)) {
        text.push(character.map_err(|_| undecodable(text.as_bytes()))?);
    }
    if rest.is_empty() { Ok(text) } else { Err(undecodable(text.as_bytes())) }
}

fn undecodable(before: &[u8]) -> SourceError {
    SourceError::Encoding { line: memchr::memchr_iter(b'\n', before).count() + 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_back_the_bytes_that_it_read() {
        for bytes in
            [&b"a\xC3\xA9"[..], b"\xEF\xBB\xBFa\xC3\xA9", b"\xFF\xFEa\0\xE9\0", b"\xFE\xFF\0a\0\xE9", b"a\0\xE9\0"]
        {
            let source = Source::read_from(bytes).unwrap();
            assert_eq!(source.text, "aé");
            assert_eq!(source.encode(&source.text), bytes);
        }
    }

    #[test]
    fn names_the_line_that_it_cannot_decode() {
        assert_eq!(Source::read_from(&b"a\n\xE9\n"[..]).unwrap_err().to_string(), "line 2 is neither UTF-8 nor UTF-16");
    }
}
