//! Entry points for this repository's benchmarks, fuzz targets and differential test. They may change in any release.

use std::cmp::Ordering;
use std::hint::black_box;

use crate::admission::{Request, Response};
use crate::engine::{Decision, Knowledge, read_policy};
use crate::manifest::{self, Contents, Source};
use crate::model::{Phase, Release};
use crate::object::{Document, Objects, Pattern, Quantity};
use crate::policy::Policy;
use crate::rules::fields::table::{Section, TABLE, sections_for};

/// The webhook's `/mutate`, with no server, no cluster and no reports.
pub struct Reviewer {
    policy: Policy,
    knowledge: Knowledge,
}

impl Reviewer {
    /// Returns `None` if `config` is no valid configuration.
    #[must_use]
    pub fn new(config: &str) -> Option<Self> {
        Some(Self {
            policy: read_policy(config).ok()?,
            knowledge: Knowledge::empty(),
        })
    }

    /// The answer to a review, or `None` for a body that the webhook answers with a 400.
    #[must_use]
    pub fn mutate(&self, body: &str) -> Option<Vec<u8>> {
        let document = Document::parse(body).ok()?;
        let request = Request::read(document.root()).ok()?;
        let response = match self.decide(&request) {
            Some(decision) => Response::with_findings(&request, &decision),
            None => Response::unjudged(&request),
        };
        response.to_json().ok()
    }

    /// Parses a review once, and hands `run` a function that decides on it and counts the findings.
    pub fn with_decision(&self, body: &str, run: impl FnOnce(&dyn Fn() -> usize)) -> Option<()> {
        let document = Document::parse(body).ok()?;
        let request = Request::read(document.root()).ok()?;
        let count_findings = || match self.decide(&request) {
            Some(decision) => decision.outcomes.len(),
            None => 0,
        };
        run(&count_findings);
        Some(())
    }

    fn decide<'a>(&'a self, request: &'a Request<'a>) -> Option<Decision<'a>> {
        let facts = self
            .knowledge
            .facts(request.kind(), &request.version, &request.namespace);
        let release = Some(Release::NEWEST_KNOWN);
        let decision = request.admit(&self.policy, release, facts, Phase::Mutate);
        decision.ok()
    }
}

/// A row of the table of immutable fields.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    /// `None` if the row holds for every kind.
    pub kind: Option<&'static str>,
    /// The position among the rows of its kind, which tells two rows about one field apart.
    position: usize,
    pub field: String,
}

impl Row {
    fn new(section: &Section, position: usize) -> Self {
        Self {
            kind: section.kind.map(|kind| kind.name),
            position,
            field: section.rows[position].paths[0].to_string(),
        }
    }

    /// The rows that hold in Kubernetes 1.`minor`.
    #[must_use]
    pub fn all(minor: u16) -> Vec<Self> {
        let mut rows = Vec::new();
        for section in TABLE.iter() {
            for (position, row) in section.rows.iter().enumerate() {
                if row.releases.contain(Some(Release(minor))) {
                    rows.push(Self::new(section, position));
                }
            }
        }
        rows
    }

    /// The rows that the write in `review` violates in Kubernetes 1.`minor`, or `None` if that is no review.
    #[must_use]
    pub fn broken_by(review: &str, minor: u16) -> Option<Vec<Self>> {
        let document = Document::parse(review).ok()?;
        let request = Request::read(document.root()).ok()?;
        let write = request.as_write(Some(Release(minor)));
        let objects = Objects::new(write.live, write.sent);
        let mut broken = Vec::new();
        for section in sections_for(write.kind) {
            for (position, row) in section.rows.iter().enumerate() {
                if !row.violations(&write, &objects).is_empty() {
                    broken.push(Self::new(section, position));
                }
            }
        }
        Some(broken)
    }
}

/// The size of the value at keys that are joined by dots, or `None` if the text is not JSON.
#[must_use]
pub fn size_at(json: &str, keys: &str) -> Option<usize> {
    let document = Document::parse(json).ok()?;
    Some(document.root().at(keys).text().len())
}

/// Parses a pattern and prints it again.
#[must_use]
pub fn reprint_pattern(text: &str) -> Option<String> {
    let pattern: Pattern = text.parse().ok()?;
    Some(pattern.to_string())
}

#[must_use]
pub fn compare_quantities(a: &str, b: &str) -> Option<Ordering> {
    Some(Quantity::parse(a)?.cmp(&Quantity::parse(b)?))
}

/// What `check --fix` would write for a file. It also locates the first findings, as showing them would.
#[must_use]
pub fn fix_manifests(bytes: &[u8]) -> Option<Vec<u8>> {
    let source = Source::decode(bytes).ok()?;
    let Contents::Parsed(file) = Contents::of(source) else {
        return None;
    };
    let fields: Vec<_> = file
        .manifests
        .iter()
        .flat_map(manifest::exported_fields)
        .collect();
    for manifest in &file.manifests {
        for field in fields.iter().take(16) {
            let offset = manifest.offset_of(&field.finding.path);
            black_box(file.position_of(offset));
            black_box(file.excerpt_at(offset));
        }
    }
    let fixed = manifest::text_without_fields(&file, &fields)?;
    Some(file.source.encode(&fixed))
}
