//! The bytes of one file in a `Tree`. It is parsed when that is first needed, and then only once, however many builds
//! read it.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use memchr::memmem;
use serde_json::Value;

use super::budget::Budget;
use crate::manifest::{Contents, Manifest, ManifestFile, Source};

/// Each value that SOPS has encrypted starts with this.
pub const SOPS_VALUE_PREFIX: &str = "ENC[AES256_GCM,";

/// A list in a document, each item of which makes an object that has the item's `name`.
struct GeneratorList {
    keys: &'static [&'static str],
    makes_kind: &'static str,
}

/// A kustomization has the first two of these lists, and Flux's `ArtifactGenerator` has the third.
const GENERATOR_LISTS: [GeneratorList; 3] = [
    GeneratorList {
        keys: &["configMapGenerator"],
        makes_kind: "ConfigMap",
    },
    GeneratorList {
        keys: &["secretGenerator"],
        makes_kind: "Secret",
    },
    GeneratorList {
        keys: &["spec", "artifacts"],
        makes_kind: "ExternalArtifact",
    },
];

/// The part of an object's identity that a file alone determines. The namespace is often set later, by the build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindAndName<'a> {
    pub kind: &'a str,
    pub name: &'a str,
}

/// A file's bytes, and what has been parsed from them. Two files are equal if their bytes are.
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

    /// A file for kustomize or Helm to read as YAML. It is written as JSON, which every YAML parser reads alike.
    pub fn json(value: &Value) -> Arc<Self> {
        Self::new(value.to_string())
    }

    pub fn contents(&self) -> &Contents {
        self.contents.get_or_init(|| parse(&self.bytes))
    }

    /// The parsed file, or why it does not parse.
    pub fn parsed(&self) -> Result<&ManifestFile, String> {
        match self.contents() {
            Contents::Parsed(file) => Ok(file),
            Contents::Broken { line, problem, .. } => Err(format!("line {line}: {problem}")),
            Contents::Template => Err("it is a template".to_owned()),
        }
    }

    /// The Kubernetes objects in the file. One that does not parse has none.
    pub fn manifests(&self) -> &[Manifest] {
        match self.parsed() {
            Ok(file) => &file.manifests,
            Err(_) => &[],
        }
    }

    /// The file's documents as values. The first call charges the budget for expanding their aliases.
    pub fn documents(&self, budget: &Budget) -> Result<&[Value], String> {
        match self.documents.get_or_init(|| self.expand_documents(budget)) {
            Ok(documents) => Ok(documents),
            Err(problem) => Err(problem.clone()),
        }
    }

    fn expand_documents(&self, budget: &Budget) -> Result<Vec<Value>, String> {
        let file = self.parsed()?;
        budget
            .spend_on_aliases(file.aliased_bytes)
            .map_err(|error| error.to_string())?;
        Ok(file.values().collect())
    }

    /// The objects that the file holds or generates.
    pub fn object_names(&self) -> impl Iterator<Item = KindAndName<'_>> {
        let mut names = Vec::new();
        for Manifest { identity, .. } in self.manifests() {
            names.push(KindAndName {
                kind: &identity.kind,
                name: &identity.name,
            });
        }
        if let Ok(file) = self.parsed() {
            for list in &GENERATOR_LISTS {
                for name in file.names_at(list.keys) {
                    names.push(KindAndName {
                        kind: list.makes_kind,
                        name,
                    });
                }
            }
        }
        names.into_iter()
    }

    /// The bytes in which to search for UTF-8 text. Only a file in UTF-16 has to be decoded for that.
    fn searchable_bytes(&self) -> &[u8] {
        let has_utf16_byte_order_mark = matches!(self.bytes.first(), Some(0xFE | 0xFF));
        if has_utf16_byte_order_mark && let Ok(file) = self.parsed() {
            return file.source.text.as_bytes();
        }
        &self.bytes
    }

    pub fn contains(&self, part: &str) -> bool {
        memmem::find(self.searchable_bytes(), part.as_bytes()).is_some()
    }

    /// Whether the file has `word` by itself, and not just as a part of a longer name.
    pub fn mentions(&self, word: &str) -> bool {
        let bytes = self.searchable_bytes();
        memmem::find_iter(bytes, word).any(|start| {
            let byte_before = bytes[..start].last();
            let byte_after = bytes.get(start + word.len());
            !is_part_of_name(byte_before) && !is_part_of_name(byte_after)
        })
    }

    /// Whether the file may hold a Secret's values unencrypted. This searches the text, since it is called for files
    /// that a program could not parse.
    pub fn may_hold_secret(&self) -> bool {
        // Without its first letter, this matches both `secretGenerator` and the kind `SecretGenerator`.
        if self.contains("ecretGenerator") {
            return true;
        }
        self.mentions("Secret")
            && (self.mentions("data") || self.mentions("stringData"))
            && !self.contains(SOPS_VALUE_PREFIX)
    }
}

fn parse(bytes: &[u8]) -> Contents {
    match Source::decode(bytes) {
        Ok(source) => Contents::of(source),
        Err(error) => Contents::Broken {
            line: error.line,
            column: 1,
            problem: error.to_string(),
        },
    }
}

fn is_part_of_name(byte: Option<&u8>) -> bool {
    byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
}

/// Shows only the size, since the bytes may come from a Secret.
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

/// A hash that is the same for equal values throughout a run. It is not cryptographic.
pub fn digest(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
