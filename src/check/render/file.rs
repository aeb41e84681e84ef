//! The contents of a file, with what is worked out from them once.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use foldhash::quality::FixedState;
use serde_json::Value;

use crate::check::values::{items, text};
use crate::manifest::{Contents, ManifestFile, Source};

#[derive(Debug)]
pub struct File {
    pub bytes: Vec<u8>,
    digest: u64,
    documents: OnceLock<Result<Vec<Value>, String>>,
    names: OnceLock<Vec<(String, String)>>,
}

impl File {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Arc<Self> {
        let bytes = bytes.into();
        Arc::new(Self { digest: digest(&bytes), bytes, documents: OnceLock::new(), names: OnceLock::new() })
    }

    /// JSON is YAML that every parser reads alike.
    pub fn json(value: &Value) -> Arc<Self> {
        Self::new(value.to_string())
    }

    pub fn source(&self) -> Result<Source, String> {
        Source::read_from(&self.bytes[..]).map_err(|error| error.to_string())
    }

    pub fn parse(&self) -> Result<ManifestFile, String> {
        parse(self.source()?)
    }

    pub fn documents(&self) -> Result<&[Value], &str> {
        self.documents.get_or_init(|| self.parse().map(ManifestFile::into_values)).as_deref().map_err(String::as_str)
    }

    /// The kind and name of each object that it holds or, as a kustomization, generates.
    pub fn names(&self) -> &[(String, String)] {
        self.names.get_or_init(|| {
            let Ok(file) = self.parse() else { return Vec::new() };
            let mut names: Vec<_> =
                file.manifests.iter().map(|held| (held.identity.kind.clone(), held.identity.name.clone())).collect();
            for (kind, key) in [("ConfigMap", "configMapGenerator"), ("Secret", "secretGenerator")] {
                let documents = if self.contains(key) { self.documents().unwrap_or_default() } else { &[] };
                let generators = documents.iter().flat_map(|document| items(&document[key]));
                names.extend(generators.map(|generator| (kind.to_owned(), text(&generator["name"]).to_owned())));
            }
            names
        })
    }

    pub fn contains(&self, part: &str) -> bool {
        memchr::memmem::find(&self.bytes, part.as_bytes()).is_some()
    }

    /// Whether it has `word` as more than a part of a longer name.
    pub fn mentions(&self, word: &str) -> bool {
        let ends = |at: Option<usize>| {
            at.and_then(|at| self.bytes.get(at))
                .is_none_or(|byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte))
        };
        memchr::memmem::find_iter(&self.bytes, word).any(|at| ends(at.checked_sub(1)) && ends(Some(at + word.len())))
    }

    /// It goes by the text, since it is asked of files that a program could not parse.
    pub fn may_hold_secret(&self) -> bool {
        let has_data = || self.mentions("data") || self.mentions("stringData");
        self.contains("ecretGenerator") || (self.mentions("Secret") && has_data() && !self.contains(ENCRYPTED))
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

/// How SOPS begins a value.
pub const ENCRYPTED: &str = "ENC[AES256_GCM,";

pub fn parse(source: Source) -> Result<ManifestFile, String> {
    match Contents::of(source) {
        Contents::Parsed(file) => Ok(file),
        Contents::Broken { line, problem, .. } => Err(format!("line {line}: {problem}")),
        Contents::Template => Err("it is a template".to_owned()),
    }
}

pub fn digest(value: &impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
