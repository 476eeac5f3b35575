//! A restore from tars: find each selected leaf's tars, plan, copy the originals out, and swap.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use camino::{Utf8Path, Utf8PathBuf};
use futures::executor::block_on;
use tokio::sync::Semaphore;

use super::archive::Archive;
use super::manifest::{Content, Manifest, Member, TarFault};
use super::plan::{self, ContentCheck, Obstacle, Original, RestorePlan, Tar};
use super::tar_file::{content_of, copy};
use super::undo::{Request, RestoreError, Restored, Undo, type_of_output};
use crate::scan::{self, Verdict};
use crate::storage::{self, Detail, Entry, ErrorKind, Missing, ReadAt, StorageError};
use crate::swap::{Restoration, Session, SwapError, TarPaths, has_leftovers};
use crate::util::parallel;

const FILES_AT_ONCE: usize = 16;
const LEAVES_AT_ONCE: usize = 4;
/// A local leaf spends most of its time waiting for a quiet moment. Even so, only
/// [`LEAVES_AT_ONCE`] of them copy at a time.
const LOCAL_LEAVES_AT_ONCE: usize = 32;

/// Only reads the archive. A dry run reads all that a real one checks, and writes nothing.
pub fn restore(request: &Request, archive: &Archive) -> Result<Restored, RestoreError> {
    if archive.storage.stat(&archive.dir, Detail::Sizes)?.is_none() {
        return Err(RestoreError::NothingKept {
            table: request.table.url("".into()),
            archive: archive.url(),
        });
    }
    let copying = &Semaphore::new(LEAVES_AT_ONCE);
    Undo::run(request, |undo| TarRestore { request, archive, undo, copying }.restore_leaves())
}

struct TarRestore<'a> {
    request: &'a Request<'a>,
    archive: &'a Archive,
    undo: &'a Undo<'a>,
    /// Bounds the threads, buffers and open files of the leaves that copy their originals out.
    copying: &'a Semaphore,
}

impl TarRestore<'_> {
    fn restore_leaves(&self) -> Result<Restored, RestoreError> {
        let Request { table, selection, session, stop, .. } = self.request;
        // It also refuses a table whose files have come to be named by a log.
        let scan = scan::scan_until(stop, table, selection, u64::MAX, &|_, entries| {
            has_leftovers(entries)
        })?;
        if let Some(session) = self.undo.session {
            let with_leftovers = scan.leaves.iter().filter(|leaf| leaf.summary);
            session
                .end_leftovers(&with_leftovers.map(|leaf| leaf.path.clone()).collect::<Vec<_>>());
        }
        let found: HashSet<&Utf8Path> = scan.leaves.iter().map(|leaf| &*leaf.path).collect();
        let mut restored = Restored::default();
        restored.errors.extend(scan.failures.iter().map(ToString::to_string));
        let is_selected = |leaf: &Utf8Path| {
            leaf.starts_with(&table.start)
                && selection.filter.judge_in(table, &table.path(leaf)) == Verdict::Selected
        };
        let leaves = self.tars_by_leaf(&mut restored)?.into_iter().filter(|(leaf, _)| {
            session.scope.holds(leaf) && (found.contains(&**leaf) || is_selected(leaf))
        });
        let is_remote = table.storage.is_remote() || self.archive.storage.is_remote();
        let at_once = if is_remote { LEAVES_AT_ONCE } else { LOCAL_LEAVES_AT_ONCE };
        restored.absorb(self.undo.each_leaf(leaves, at_once, |(leaf, paths), restored| {
            self.restore_leaf(&leaf, found.contains(&*leaf), paths, restored)
        }));
        Ok(restored)
    }

    /// The names of a leaf's tars end alike, so one manifest for each leaf is enough here.
    fn tars_by_leaf(
        &self,
        restored: &mut Restored,
    ) -> storage::Result<BTreeMap<Utf8PathBuf, Vec<Utf8PathBuf>>> {
        let mut alike = BTreeMap::<String, Vec<Utf8PathBuf>>::new();
        for path in self.archive.tars()? {
            let part = path.file_name().and_then(TarPaths::leaf_part);
            alike.entry(part.unwrap_or(path.as_str()).into()).or_default().push(path);
        }
        let with_leaf = parallel::map(alike.into_values(), FILES_AT_ONCE, |mut paths| {
            let mut refused = Vec::new();
            while let Some(path) = paths.last() {
                match self.read(path, None) {
                    Ok(tar) => return (Some((tar.manifest.leaf, paths)), refused),
                    Err(obstacle) => refused.push(self.refusal(path, &obstacle)),
                }
                paths.pop();
            }
            (None, refused)
        });
        let mut by_leaf = BTreeMap::<_, Vec<_>>::new();
        for (found, refused) in with_leaf {
            restored.unrestored.extend(refused);
            if let Some((leaf, paths)) = found {
                by_leaf.entry(leaf).or_default().extend(paths);
            }
        }
        Ok(by_leaf)
    }

    fn read(&self, path: &Utf8Path, leaf: Option<&Utf8Path>) -> Result<Tar, Obstacle> {
        let manifest = Manifest::read(&*self.archive.storage.open(path)?)?;
        if manifest.table != self.request.table.root
            || leaf.is_some_and(|leaf| leaf != manifest.leaf)
        {
            return Err(Obstacle::OtherPlace(manifest.table.join(manifest.leaf)));
        }
        Ok(Tar { path: path.to_owned(), manifest })
    }

    fn refusal(&self, path: &Utf8Path, cause: &dyn ToString) -> (String, String) {
        (self.archive.storage.url(path), cause.to_string())
    }

    fn restore_leaf(
        &self,
        leaf: &Utf8Path,
        was_found: bool,
        mut paths: Vec<Utf8PathBuf>,
        restored: &mut Restored,
    ) -> Result<(), SwapError> {
        let table = self.request.table;
        paths.sort_by(|one, other| one.file_name().cmp(&other.file_name()));
        let mut tars = Vec::new();
        let read = parallel::map(&paths, FILES_AT_ONCE, |path| self.read(path, Some(leaf)));
        for (path, tar) in paths.iter().zip(read) {
            match tar {
                Ok(tar) => tars.push(tar),
                Err(obstacle) => restored.unrestored.push(self.refusal(path, &obstacle)),
            }
        }
        let dir = table.path(leaf);
        // What the walk did not reach, such as a link to a directory, is no part of the table.
        let listing = if was_found {
            table.storage.list(&dir, Detail::Identity).unless_missing()?.unwrap_or_default()
        } else {
            Vec::new()
        };
        let plan = plan::plan(&tars, &listing, &StoredContent { run: self, dir: &dir });
        for (place, obstacle) in &plan.obstacles {
            let cause = format!("in {}, {obstacle}", table.url(leaf));
            let Tar { path, manifest } = &tars[*place];
            if matches!(obstacle, Obstacle::OutputMissing(_))
                && manifest.is_of_another_cluster(table)
            {
                let url = self.archive.storage.url(path);
                let namenodes = manifest.namenodes.join(", ");
                tracing::warn!("{url} is passed over: it was stored by the cluster at {namenodes}");
                continue;
            }
            restored.unrestored.push(self.refusal(path, &cause));
        }
        restored.tars_in_place = plan.in_place as u64;
        if plan.undone == 0 {
            return Ok(());
        }
        if let Some(session) = self.undo.session {
            if plan.undone_drops > 0 {
                session.expect_row_change(leaf);
            }
            self.swap_each_type(session, leaf, &listing, &tars, &plan)?;
        }
        let is_data = |member: &&Member| !crate::plan::is_hidden(&member.name);
        let data = plan.originals.iter().map(|it| it.member).filter(is_data);
        restored.bytes = data.map(|member| member.content.len).sum();
        restored.files = (plan.originals.len() - plan.sidecars) as u64;
        restored.removed_files = plan.merged.len() as u64;
        restored.tars = plan.undone as u64;
        restored.tars_with_dropped_rows = plan.undone_drops as u64;
        restored.changed_leaves.push(leaf.to_owned());
        Ok(())
    }

    /// A swap has one format, so a leaf with several takes a swap for each.
    fn swap_each_type(
        &self,
        session: &Session,
        leaf: &Utf8Path,
        listing: &[Entry],
        tars: &[Tar],
        plan: &RestorePlan,
    ) -> Result<(), SwapError> {
        let table = self.request.table;
        let types =
            plan.merged.iter().map(|output| type_of_output(table, &leaf.join(&output.name)));
        let types = types.collect::<storage::Result<Vec<_>>>()?;
        let mut listing = Cow::Borrowed(listing);
        for (number, &file_type) in BTreeSet::from_iter(&types).into_iter().enumerate() {
            if number > 0 {
                listing = table.storage.list(&table.path(leaf), Detail::Identity)?.into();
            }
            let originals: Vec<_> =
                plan.originals.iter().filter(|it| types[it.merged] == file_type).collect();
            let mut stage = |swap: &Restoration| self.stage(swap, tars, plan, &originals);
            self.undo.swap(session, leaf, &listing, file_type, &mut stage)?;
        }
        Ok(())
    }

    fn stage(
        &self,
        swap: &Restoration,
        tars: &[Tar],
        plan: &RestorePlan,
        originals: &[&Original],
    ) -> storage::Result<Vec<(Entry, Entry)>> {
        let file = |original: &Original| {
            let as_kept = tars[original.tar].manifest.entry(original.member);
            let merged = plan.merged[original.merged].clone();
            (Entry { name: original.name.to_string(), ..as_kept }, merged)
        };
        let files: Vec<_> = originals.iter().copied().map(file).collect();
        let storage = &*self.archive.storage;
        let _turn = block_on(self.copying.acquire());
        let mut slots = 0..;
        for of_one_tar in originals.chunk_by(|one, other| one.tar == other.tar) {
            let path = &tars[of_one_tar[0].tar].path;
            let url = storage.url(path);
            let tar = storage.open(path)?;
            let members = of_one_tar.iter().copied().zip(&mut slots);
            let staged =
                parallel::map(members, FILES_AT_ONCE, |(Original { member, .. }, slot)| {
                    if self.request.stop.is_requested() {
                        return Err(StorageError::new(ErrorKind::Other, &url, "interrupted"));
                    }
                    let (_, mut sink) = swap.stage(slot, &files[slot].0)?;
                    let range = member.offset..member.offset + member.content.len;
                    let copied = copy(&*tar, range, &mut sink)
                        .map_err(|error| StorageError::from_io(&url, error))?;
                    if copied != member.content {
                        let fault = TarFault::Damaged(format!("{} fails its hash", member.name));
                        return Err(StorageError::new(ErrorKind::Changed, &url, fault));
                    }
                    sink.finish()
                });
            staged.into_iter().collect::<storage::Result<()>>()?;
        }
        Ok(files)
    }
}

struct StoredContent<'a> {
    run: &'a TarRestore<'a>,
    /// The leaf, absolute.
    dir: &'a Utf8Path,
}

impl ContentCheck for StoredContent<'_> {
    fn content(&self, in_leaf: &Entry) -> storage::Result<Content> {
        let storage = &*self.run.request.table.storage;
        let path = self.dir.join(&in_leaf.name);
        if storage.is_being_written(&path)? {
            let cause = "it is open for writing";
            return Err(StorageError::new(ErrorKind::BeingWritten, storage.url(&path), cause));
        }
        let file = storage.open(&path)?;
        content_of(&*file, 0..file.size())
    }

    fn check(&self, tar: &Tar) -> Result<(), TarFault> {
        let file: &dyn ReadAt = &*self.run.archive.storage.open(&tar.path)?;
        if content_of(file, 0..tar.manifest.members.len)? == tar.manifest.members {
            Ok(())
        } else {
            Err(TarFault::Damaged("its members fail their hash".into()))
        }
    }
}
