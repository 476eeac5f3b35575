//! The live jobs that stage in one directory above leaves. All those leaves ask, and the directory
//! may have a hundred thousand partitions, so an answer is used again for a time.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use camino::Utf8Path;

use super::staging::{StagingDir, StagingJob, list_if_allowed};
use crate::storage::{self, Storage};

/// An answer lasts in proportion to what it took. So asking costs a directory at most 50 listings
/// or 5,000 entries a second, however many leaves commit.
const LASTS_PER_LISTING: Duration = Duration::from_millis(20);
const LASTS_PER_ENTRY: Duration = Duration::from_micros(200);
/// One that would last less is so cheap that each commit gets its own.
const CHEAP: Duration = Duration::from_millis(50);
/// A plan may go by an old answer, since its commit asks again.
const LASTS_FOR_PLANS: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Plan,
    Commit,
}

#[derive(Default)]
pub struct JobsAbove {
    live: Vec<StagingJob>,
    /// They are read once in a run.
    dead: HashSet<StagingDir>,
    /// When the last listing began and ended.
    listed: Option<Range<Instant>>,
    lasts: Duration,
}

impl JobsAbove {
    /// Leaves that have waited for their turn since `asked_at` share the next listing.
    pub fn live_in(
        &mut self,
        storage: &dyn Storage,
        dir: &Utf8Path,
        occasion: Occasion,
        asked_at: Instant,
    ) -> storage::Result<&[StagingJob]> {
        let lasts = match occasion {
            Occasion::Plan => self.lasts.max(LASTS_FOR_PLANS),
            Occasion::Commit if self.lasts < CHEAP => Duration::ZERO,
            Occasion::Commit => self.lasts,
        };
        let is_fresh = |it: &Range<Instant>| it.start > asked_at || it.end.elapsed() < lasts;
        if !self.listed.as_ref().is_some_and(is_fresh) {
            self.list(storage, dir)?;
        }
        Ok(&self.live)
    }

    fn list(&mut self, storage: &dyn Storage, dir: &Utf8Path) -> storage::Result<()> {
        let began = Instant::now();
        let entries = list_if_allowed(storage, dir)?.unwrap_or_default();
        let mut lasts = lasting(1, entries.len());
        let mut live = Vec::new();
        for staging in StagingDir::among(storage, dir, entries.iter())? {
            if self.dead.contains(&staging) {
                continue;
            }
            let job = StagingJob::read(storage, &staging)?;
            if job.is_live(storage.now()?) {
                lasts += lasting(job.listed_dirs, job.listed_entries);
                live.push(job);
            } else {
                self.dead.insert(staging);
            }
        }
        self.live = live;
        self.lasts = lasts;
        self.listed = Some(began..Instant::now());
        Ok(())
    }
}

fn lasting(listings: u32, entries: usize) -> Duration {
    LASTS_PER_LISTING * listings + LASTS_PER_ENTRY.mul_f64(entries as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::NewFile;
    use crate::storage::testing::{Backend, Memory};

    #[test]
    fn a_commit_goes_by_another_leafs_listing_only_if_that_began_after_it_asked() {
        let storage = Memory::new(Backend::Hdfs);
        let dir = Utf8Path::new("/table");
        crate::swap::make_dirs(&storage, dir).unwrap();
        let mut jobs = JobsAbove::default();
        let mut count_live =
            |asked_at| jobs.live_in(&storage, dir, Occasion::Commit, asked_at).unwrap().len();
        let before_the_listing = Instant::now() - Duration::from_millis(1);
        assert_eq!(count_live(before_the_listing), 0);

        let staging = dir.join(".hive-staging_hive_1/-ext-10000/day=1");
        crate::swap::make_dirs(&storage, &staging).unwrap();
        storage.write_file(&staging.join("part-0.parquet"), NewFile::default(), b"rows").unwrap();
        assert_eq!(count_live(before_the_listing), 0);
        assert_eq!(count_live(Instant::now()), 1);
    }
}
