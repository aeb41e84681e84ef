//! Entry points for this repository's benchmarks, fuzz targets and differential test. They may change in any release.

use crate::admission::{Request, answer};
use crate::engine::{Knowledge, read_policy};
use crate::manifest::{self, Contents, Source};
use crate::model::{Phase, Release, Write};
use crate::object::{Document, Objects, Pattern, Quantity};
use crate::policy::Policy;
use crate::rules::fields::table::{Section, TABLE, sections_for};

const RELEASE: Option<Release> = Some(Release::NEWEST_KNOWN);

pub struct Reviewer(Policy, Knowledge);

impl Reviewer {
    #[must_use]
    pub fn new(config: &str) -> Option<Self> {
        read_policy(config)
            .ok()
            .map(|policy| Self(policy, Knowledge::empty()))
    }

    /// The answer to a review at `/mutate`, or `None` for a 400.
    #[must_use]
    pub fn mutate(&self, body: &str) -> Option<Vec<u8>> {
        let document = Document::parse(body).ok()?;
        let request = Request::read(document.root()).ok()?;
        Some(answer(
            &request,
            request
                .admit(
                    &self.0,
                    RELEASE,
                    self.1
                        .facts(request.kind(), &request.version, &request.namespace),
                    Phase::Mutate,
                )
                .as_ref()
                .ok(),
        ))
    }

    /// Parses a review once, and hands `run` a function that decides on it and counts the findings.
    pub fn with_decision(&self, body: &str, run: impl FnOnce(&dyn Fn() -> usize)) -> Option<()> {
        let document = Document::parse(body).ok()?;
        let request = Request::read(document.root()).ok()?;
        run(&|| {
            request
                .admit(
                    &self.0,
                    RELEASE,
                    self.1
                        .facts(request.kind(), &request.version, &request.namespace),
                    Phase::Mutate,
                )
                .map_or(0, |decision| decision.outcomes.len())
        });
        Some(())
    }
}

/// A row of the table of immutable fields.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    /// `None` if it holds for every kind.
    pub kind: Option<&'static str>,
    place: usize,
    pub field: String,
}

impl Row {
    fn new(section: &Section, place: usize) -> Self {
        Self {
            kind: section.kind.map(|kind| kind.name),
            place,
            field: section.rows[place].paths[0].to_string(),
        }
    }

    #[must_use]
    pub fn all(minor: u16) -> Vec<Self> {
        let rows = TABLE
            .iter()
            .flat_map(|section| (0..section.rows.len()).map(move |place| (section, place)));
        rows.filter(|(section, place)| section.rows[*place].releases.contain(Some(Release(minor))))
            .map(|(section, place)| Self::new(section, place))
            .collect()
    }

    #[must_use]
    pub fn broken_by(review: &str, minor: u16) -> Option<Vec<Self>> {
        let document = Document::parse(review).ok()?;
        let request = Request::read(document.root()).ok()?;
        let Request {
            operation,
            dry_run,
            ref namespace,
            ref sender,
            live,
            sent,
            ..
        } = request;
        let (kind, release) = (request.kind(), Some(Release(minor)));
        let write = Write {
            operation,
            dry_run,
            kind,
            namespace,
            sender,
            live,
            sent,
            release,
        };
        let rows = sections_for(kind)
            .flat_map(|section| (0..section.rows.len()).map(move |place| (section, place)));
        let broken = rows.filter(|(section, place)| {
            !section.rows[*place]
                .violations(&write, &Objects::new(live, sent))
                .is_empty()
        });
        Some(
            broken
                .map(|(section, place)| Self::new(section, place))
                .collect(),
        )
    }
}

/// The size of the value at keys that are joined by dots, or `None` if the text is not JSON.
#[must_use]
pub fn size_at(json: &str, keys: &str) -> Option<usize> {
    Some(Document::parse(json).ok()?.root().at(keys).text().len())
}

#[must_use]
pub fn reprint_pattern(text: &str) -> Option<String> {
    text.parse::<Pattern>()
        .ok()
        .map(|pattern| pattern.to_string())
}

#[must_use]
pub fn compare_quantities(a: &str, b: &str) -> Option<std::cmp::Ordering> {
    Some(Quantity::parse(a)?.cmp(&Quantity::parse(b)?))
}

/// What `check --fix` would write, after doing all that showing the findings takes.
#[must_use]
pub fn fix_manifests(bytes: &[u8]) -> Option<Vec<u8>> {
    let Contents::Parsed(file) = Contents::of(Source::decode(bytes).ok()?) else {
        return None;
    };
    let fields: Vec<_> = file
        .manifests
        .iter()
        .flat_map(manifest::exported_fields)
        .collect();
    for manifest in &file.manifests {
        for offset in fields
            .iter()
            .take(16)
            .map(|field| manifest.offset_of(&field.finding.path))
        {
            std::hint::black_box((file.position(offset), file.excerpt(offset)));
        }
    }
    manifest::without(&file, &fields).map(|text| file.source.encode(&text))
}
