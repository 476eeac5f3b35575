//! The question itself, and what the leaves of one run share to answer it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::jobs_above::{JobsAbove, Occasion};
use super::other_writer::OtherWriter;
use super::queries::{MinAge, running_query};
use super::staging::{StagingDir, StagingJob};
use crate::plan::{Rules, is_hidden};
use crate::storage::{self, Entry, EntryKind};
use crate::table::Table;

pub struct Lookout {
    table: Table,
    min_age: Option<MinAge>,
    /// By absolute directory. One leaf lists a directory while the others wait for its answer.
    jobs_above: Mutex<HashMap<Utf8PathBuf, Arc<Mutex<JobsAbove>>>>,
    /// By leaf, as it was first listed.
    head_counts: Mutex<HashMap<Utf8PathBuf, HeadCount>>,
}

/// Shows that files have gone from a leaf, without the memory for the names of a whole table.
#[derive(Clone, Copy)]
struct HeadCount {
    files: usize,
    newest: Timestamp,
}

impl Lookout {
    /// `rules` have their ages reckoned.
    pub fn new(table: &Table, rules: &Rules) -> Self {
        let min_age = rules.modified_before.map(|limit| MinAge { age: rules.min_age, limit });
        Self { min_age, ..Self::at_any_age(table) }
    }

    /// For a command without `--min-age`. Only an open file shows it that a query runs.
    pub fn at_any_age(table: &Table) -> Self {
        Self {
            table: table.clone(),
            min_age: None,
            jobs_above: Mutex::default(),
            head_counts: Mutex::default(),
        }
    }

    /// Who is at work in `leaf`, of which `entries` are a fresh listing.
    pub fn who_is_at_work(
        &self,
        leaf: &Utf8Path,
        entries: &[Entry],
    ) -> storage::Result<Option<OtherWriter>> {
        if self.has_lost_files(leaf, entries) {
            return Ok(Some(OtherWriter::Deleter { file: None }));
        }
        self.query_or_job(leaf, entries.iter(), Timestamp::MIN, Occasion::Plan)
    }

    /// Whether the file may be open, so that a change of it replaces nothing.
    pub(super) fn may_grow(&self, file: &Entry) -> bool {
        file.len == 0 || self.min_age.is_some_and(|min_age| file.modified > min_age.limit)
    }

    fn has_lost_files(&self, leaf: &Utf8Path, entries: &[Entry]) -> bool {
        let settled = entries.iter().filter(|it| is_visible_file(it) && !self.may_grow(it));
        let times = settled.map(|file| file.modified);
        let count = HeadCount {
            files: times.clone().count(),
            newest: times.clone().max().unwrap_or(Timestamp::MIN),
        };
        let first = *self.head_counts.lock().entry(leaf.to_owned()).or_insert(count);
        times.filter(|&time| time <= first.newest).count() < first.files
    }

    pub(super) fn query_or_job<'e>(
        &self,
        leaf: &Utf8Path,
        entries: impl Iterator<Item = &'e Entry> + Clone,
        closed_before: Timestamp,
        occasion: Occasion,
    ) -> storage::Result<Option<OtherWriter>> {
        let storage = &*self.table.storage;
        let dir = self.table.path(leaf);
        let query = running_query(storage, &dir, entries.clone(), self.min_age, closed_before)?;
        if query.is_some() {
            return Ok(query);
        }
        for staging in StagingDir::among(storage, &dir, entries)? {
            let job = StagingJob::read(storage, &staging)?;
            if job.is_live(storage.now()?) {
                return Ok(Some(OtherWriter::Job { staging_dir: storage.url(&job.dir) }));
            }
        }
        let asked_at = Instant::now();
        for above in leaf.ancestors().skip(1) {
            if let Some(job) = self.job_above(leaf, above, occasion, asked_at)? {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    fn job_above(
        &self,
        leaf: &Utf8Path,
        above: &Utf8Path,
        occasion: Occasion,
        asked_at: Instant,
    ) -> storage::Result<Option<OtherWriter>> {
        let storage = &*self.table.storage;
        let dir = self.table.path(above);
        let jobs = self.jobs_above.lock().entry(dir.clone()).or_default().clone();
        for job in jobs.lock().live_in(storage, &dir, occasion, asked_at)? {
            let staging_dir = storage.url(&job.dir);
            if self.stages_for(job, above, leaf) {
                return Ok(Some(OtherWriter::Job { staging_dir }));
            }
            if job.is_unreadable {
                return Ok(Some(OtherWriter::UnreadableJob { staging_dir }));
            }
        }
        Ok(None)
    }

    /// A job goes by the partition's name, wherever the metastore says that it lies.
    fn stages_for(&self, job: &StagingJob, above: &Utf8Path, leaf: &Utf8Path) -> bool {
        let usual_path = self.table.partition_path(&self.table.path(leaf));
        [leaf, &usual_path].into_iter().any(|path| {
            let partition = partition_of(path);
            match partition.strip_prefix(above) {
                Ok(below) if below != "" => job.has_dir_for(below),
                _ => above.starts_with(partition),
            }
        })
    }
}

/// An overwrite of `day=1` also takes `day=1/HIVE_UNION_SUBDIR_1`.
fn partition_of(leaf: &Utf8Path) -> &Utf8Path {
    let is_partition = |dir: &&Utf8Path| dir.file_name().is_some_and(|name| name.contains('='));
    leaf.ancestors().find(is_partition).unwrap_or(leaf)
}

pub(super) fn is_visible_file(entry: &Entry) -> bool {
    entry.kind == EntryKind::File && !is_hidden(&entry.name)
}
