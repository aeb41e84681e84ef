//! The contents of a file, with what is worked out from them once.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use foldhash::quality::FixedState;
use serde_json::Value;

use super::budget::Budget;
use crate::manifest::{Contents, Manifest, ManifestFile, Source};

/// How SOPS begins a value.
pub const SOPS_VALUE_PREFIX: &str = "ENC[AES256_GCM,";

pub struct File {
    pub bytes: Vec<u8>,
    digest: u64,
    contents: OnceLock<Contents>,
    documents: OnceLock<Result<Vec<Value>, String>>,
}

impl File {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Arc<Self> {
        let bytes = bytes.into();
        Arc::new(Self {
            digest: digest(&bytes),
            bytes,
            contents: OnceLock::new(),
            documents: OnceLock::new(),
        })
    }

    /// JSON is YAML that every parser reads alike.
    pub fn json(value: &Value) -> Arc<Self> {
        Self::new(value.to_string())
    }

    pub fn contents(&self) -> &Contents {
        self.contents
            .get_or_init(|| match Source::decode(&self.bytes) {
                Ok(source) => Contents::of(source),
                Err(error) => Contents::Broken {
                    line: error.line,
                    column: 1,
                    problem: error.to_string(),
                },
            })
    }

    pub fn parsed(&self) -> Result<&ManifestFile, String> {
        match self.contents() {
            Contents::Parsed(file) => Ok(file),
            Contents::Broken { line, problem, .. } => Err(format!("line {line}: {problem}")),
            Contents::Template => Err("it is a template".to_owned()),
        }
    }

    /// None if it does not parse.
    pub fn manifests(&self) -> &[Manifest] {
        self.parsed().map_or(&[], |file| &file.manifests)
    }

    pub fn documents(&self, budget: &Budget) -> Result<&[Value], String> {
        let expand = || {
            let file = self.parsed()?;
            budget
                .spend(file.aliased_bytes, 0)
                .map_err(|error| error.to_string())?;
            Ok(file.values().collect())
        };
        self.documents
            .get_or_init(expand)
            .as_deref()
            .map_err(Clone::clone)
    }

    /// The kind and name of each object that it holds or generates.
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        const GENERATED: [(&str, &[&str]); 3] = [
            ("ConfigMap", &["configMapGenerator"]),
            ("Secret", &["secretGenerator"]),
            ("ExternalArtifact", &["spec", "artifacts"]),
        ];
        self.parsed().into_iter().flat_map(|file| {
            let held = file
                .manifests
                .iter()
                .map(|held| (&*held.identity.kind, &*held.identity.name));
            held.chain(
                GENERATED
                    .into_iter()
                    .flat_map(|(kind, keys)| file.names_at(keys).map(move |name| (kind, name))),
            )
        })
    }

    /// The bytes in which to look for a word. Those of UTF-16 will not do.
    fn searchable(&self) -> &[u8] {
        let decoded = matches!(self.bytes.first(), Some(0xFE | 0xFF))
            .then(|| self.parsed().ok())
            .flatten();
        decoded.map_or(&self.bytes, |file| file.source.text.as_bytes())
    }

    pub fn contains(&self, part: &str) -> bool {
        memchr::memmem::find(self.searchable(), part.as_bytes()).is_some()
    }

    /// Whether it has `word` as more than a part of a longer name.
    pub fn mentions(&self, word: &str) -> bool {
        let bytes = self.searchable();
        let ends = |at: Option<usize>| {
            at.and_then(|at| bytes.get(at))
                .is_none_or(|byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte))
        };
        memchr::memmem::find_iter(bytes, word)
            .any(|at| ends(at.checked_sub(1)) && ends(Some(at + word.len())))
    }

    /// It goes by the text, since it is asked of files that a program could not parse.
    pub fn may_hold_secret(&self) -> bool {
        let has_data = || self.mentions("data") || self.mentions("stringData");
        self.contains("ecretGenerator")
            || (self.mentions("Secret") && has_data() && !self.contains(SOPS_VALUE_PREFIX))
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.bytes.len())
    }
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && self.bytes == other.bytes
    }
}

impl Eq for File {}

impl Hash for File {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest);
    }
}

pub fn digest(value: &impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
