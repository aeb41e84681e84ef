//! The step of `migrate` that rewrites the objects of a CRD.

use std::cell::OnceCell;

use anyhow::{Context, Result, ensure};
use futures_util::future::LocalBoxFuture;
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::cluster::{Cluster, Detail, WriteMode};
use crate::object::text::object_name;
use crate::object::{Document, Json};
use crate::ops::procedure::Task;
use crate::ops::rewrite::Rewriter;
use crate::output;
use crate::rules::crd::{Definition, Route, Version, age_order};

const CONCURRENT_WRITES: usize = 8;

pub struct Options {
    pub namespace: Option<String>,
    pub allow_pruning: bool,
    pub is_dry_run: bool,
}

pub struct RewriteAll {
    crd_text: String,
    options: Options,
    objects: Vec<ObjectKey>,
    /// It is set once the task has run.
    tally: OnceCell<Tally>,
}

struct ObjectKey {
    namespace: String,
    name: String,
}

#[derive(Default)]
struct Tally {
    rewritten: usize,
    errors: Vec<String>,
}

impl RewriteAll {
    /// Finds the objects that may be stored as another version, or whose managedFields name one. All names are listed
    /// before any write, since a list that is continued for minutes expires.
    pub async fn list(cluster: &Cluster, crd_text: String, options: Options) -> Result<Self> {
        let objects = list_outdated_objects(cluster, &crd_text, &options).await?;
        Ok(Self {
            crd_text,
            options,
            objects,
            tally: OnceCell::new(),
        })
    }

    pub fn object_count(&self) -> usize {
        self.objects.len()
    }

    pub fn is_pending(&self) -> bool {
        !self.objects.is_empty() && self.tally.get().is_none()
    }

    pub fn rewritten(&self) -> usize {
        self.tally.get().map_or(0, |tally| tally.rewritten)
    }

    /// One for each object that could not be rewritten.
    pub fn errors(&self) -> &[String] {
        self.tally.get().map_or(&[], |tally| &tally.errors)
    }

    async fn rewrite_all(&self, cluster: &Cluster, mode: WriteMode) -> Result<()> {
        // The procedure's preliminary dry run is skipped unless the user passed `--dry-run`, since each real write is
        // preceded by its own dry run anyway.
        if mode.is_dry_run() && !self.options.is_dry_run {
            return Ok(());
        }
        let document = Document::parse(&self.crd_text)?;
        let crd = Definition(document.root());
        let Some(rewriter) = rewriter(cluster, crd, &self.options, mode) else {
            return Ok(());
        };

        let progress = output::progress("rewriting", self.objects.len());
        let mut tally = Tally::default();
        let mut results = stream::iter(&self.objects)
            .map(|object| rewrite(&rewriter, object))
            .buffer_unordered(CONCURRENT_WRITES);
        while let Some(result) = results.next().await {
            progress.inc(1);
            match result {
                Ok(true) => tally.rewritten += 1,
                Ok(false) => {}
                Err(error) => tally.errors.push(format!("{error:#}")),
            }
        }
        self.tally.get_or_init(|| tally);
        Ok(())
    }
}

impl Task for RewriteAll {
    fn run<'a>(&'a self, cluster: &'a Cluster, mode: WriteMode) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self.rewrite_all(cluster, mode))
    }
}

/// Returns false if the object is gone.
async fn rewrite(rewriter: &Rewriter<'_>, object: &ObjectKey) -> Result<bool> {
    let ObjectKey { namespace, name } = object;
    let no_changes = |_live: &str| Ok(Some(json!({})));
    let result = rewriter.edit_metadata(namespace, name, no_changes).await;
    result.with_context(|| {
        let object = object_name(&rewriter.resource.kind_name, namespace, name);
        format!("cannot rewrite {object}")
    })
}

/// `None` if the CRD serves no version.
fn rewriter<'a>(
    cluster: &'a Cluster,
    crd: Definition<'_>,
    options: &Options,
    mode: WriteMode,
) -> Option<Rewriter<'a>> {
    let route = Route::of(crd)?;
    let will_remain = |version: Version<'_>| is_upcoming(crd, version);
    let mut rewriter = Rewriter::for_crd(cluster, crd, &route, will_remain, mode);
    rewriter.allow_pruning = options.allow_pruning;
    Some(rewriter)
}

/// Whether the version is one that the CRD is moving towards, and so is not about to be dropped.
fn is_upcoming(crd: Definition<'_>, version: Version<'_>) -> bool {
    let is_newer = age_order(&version.name()) > age_order(&crd.storage().name());
    is_newer && version.is_served() && !crd.has_stored(version)
}

async fn list_outdated_objects(
    cluster: &Cluster,
    crd_text: &str,
    options: &Options,
) -> Result<Vec<ObjectKey>> {
    let document = Document::parse(crd_text)?;
    let crd = Definition(document.root());
    let has_old_versions = crd.stored_names().any(|name| name != crd.storage().name());
    let Some(rewriter) = rewriter(cluster, crd, options, WriteMode::DryRun) else {
        ensure!(!has_old_versions, "the CRD serves no version");
        return Ok(Vec::new());
    };

    let mut objects = Vec::new();
    let note_if_outdated = |object: Json<'_>| {
        let metadata = object.get("metadata");
        if has_old_versions || names_other_version(metadata, &rewriter.lasting_versions) {
            objects.push(ObjectKey {
                namespace: metadata.get("namespace").string().into_owned(),
                name: metadata.get("name").string().into_owned(),
            });
        }
    };
    let namespace = options.namespace.as_deref();
    cluster
        .list(
            &rewriter.resource,
            namespace,
            Detail::Metadata,
            note_if_outdated,
        )
        .await?;
    Ok(objects)
}

/// Whether an entry of managedFields names an API version that is none of these.
fn names_other_version(metadata: Json<'_>, api_versions: &[String]) -> bool {
    metadata.get("managedFields").items().any(|entry| {
        let named = entry.get("apiVersion");
        !api_versions.iter().any(|version| named.is(version))
    })
}
