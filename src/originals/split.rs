//! A restore without tars: cut each output by its receipt, verify the pieces, and swap.

use std::io::Write;
use std::sync::Arc;

use camino::Utf8Path;
use parking_lot::Mutex;

use super::split_plan::{Hindrance, LeafNames, PlannedSplit};
use super::undo::{Request, RestoreError, Restored, Undo, type_of_output};
use crate::file_type::{FileType, FormatChoice};
use crate::format::{MergeError, PieceStore, SplitPiece, VerifyError, Written};
use crate::plan::is_hidden;
use crate::receipt::Receipt;
use crate::scan::{self, Leaf};
use crate::storage::{
    self, Access, Detail, Entry, EntryKind, ErrorKind, Missing, ReadAt, StorageError,
};
use crate::swap::{Restoration, Session, SwapError};
use crate::table::Table;
use crate::trace::{OUTPUTS_AT_ONCE, OpenedOutput, TraceFault, is_output};
use crate::util::parallel;

const LEAVES_AT_ONCE: usize = 4;
/// For one output. It gets more if its pages or its footer need that, up to the most.
const USUAL_MEMORY: u64 = 256 << 20;
const MOST_MEMORY: u64 = 4 << 30;
/// A smaller output is fetched at once, and not a column at a time.
const READ_WHOLE: u64 = 16 << 20;

/// A dry run reads the receipts, and writes nothing.
pub fn split(request: &Request) -> Result<Restored, RestoreError> {
    Undo::run(request, |undo| {
        let Request { table, selection, session, stop, .. } = request;
        let glance = |_: &Utf8Path, entries: &[Entry]| Glance::at(entries);
        let scan = scan::scan_until(stop, table, selection, u64::MAX, &glance)?;
        check_format(table, &scan.leaves)?;
        let leaves = scan.leaves.iter();
        let leaves = leaves.filter(|it| it.summary.has_outputs && session.scope.holds(&it.path));
        let mut restored = undo.each_leaf(leaves, LEAVES_AT_ONCE, |leaf, restored| {
            LeafSplit { undo, leaf: &leaf.path, restored }.run()
        });
        restored.errors.extend(scan.failures.iter().map(ToString::to_string));
        Ok(restored)
    })
}

/// What the scan keeps of a leaf.
struct Glance {
    has_outputs: bool,
    /// The data file that is most likely to be of a format that can be split.
    specimen: Option<String>,
}

impl Glance {
    fn at(entries: &[Entry]) -> Self {
        let is_data = |it: &&Entry| {
            it.kind == EntryKind::File
                && it.len > 0
                && !is_hidden(&it.name)
                && it.name.contains(|c: char| c.is_ascii_digit())
        };
        let is_default =
            |it: &Entry| FormatChoice::default().type_of(&it.name) == Some(FileType::default());
        let best = entries.iter().filter(is_data).max_by_key(|it| (is_default(it), is_output(it)));
        Self {
            has_outputs: entries.iter().any(is_output),
            specimen: best.map(|entry| entry.name.clone()),
        }
    }
}

/// Refuses a table in which no leaf has a format that can be split. A file that can't be read tells
/// nothing here.
fn check_format(table: &Table, leaves: &[Leaf<Glance>]) -> Result<(), RestoreError> {
    let mut refusal = Ok(());
    for leaf in leaves {
        let Some(name) = &leaf.summary.specimen else { continue };
        let path = leaf.path.join(name);
        let Ok(format) = type_of_output(table, &path).map(FileType::format) else { return Ok(()) };
        if format.splitter().is_some() {
            return Ok(());
        }
        refusal = Err(RestoreError::NotSplittable { url: table.url(&path), format: format.name() });
    }
    refusal
}

struct LeafSplit<'a> {
    undo: &'a Undo<'a>,
    leaf: &'a Utf8Path,
    restored: &'a mut Restored,
}

/// An output on its way through a swap.
struct Cut {
    plan: PlannedSplit,
    memory: u64,
    /// Of the last try.
    hindrance: Option<Hindrance>,
}

impl LeafSplit<'_> {
    fn run(&mut self) -> Result<(), SwapError> {
        let table = self.undo.request.table;
        let listing = table.storage.list(&table.path(self.leaf), Detail::Access);
        let listing = listing.unless_missing()?.unwrap_or_default();
        let mut splits = self.plan(&listing);
        if let Some(session) = self.undo.session {
            splits = self.swap(session, &listing, splits)?;
        }
        if !splits.is_empty() {
            let files = || splits.iter().flat_map(|split| &split.files);
            self.restored.files = files().count() as u64;
            self.restored.bytes = files().map(|file| file.len).fold(0, u64::saturating_add);
            self.restored.removed_files = splits.len() as u64;
            self.restored.changed_leaves.push(self.leaf.to_owned());
        }
        Ok(())
    }

    fn plan(&mut self, listing: &[Entry]) -> Vec<PlannedSplit> {
        let mut outputs: Vec<_> = listing.iter().filter(|entry| is_output(entry)).collect();
        // Of two sources with one name, the older keeps it.
        outputs.sort_by_key(|output| (output.modified, &output.name));
        let planned = parallel::map(&outputs, OUTPUTS_AT_ONCE, |output| self.plan_output(output));
        let mut names = LeafNames::of(listing);
        let mut splits = Vec::new();
        for (output, split) in outputs.into_iter().zip(planned) {
            match split.and_then(|split| names.check(&split).map(|()| split)) {
                Ok(split) => splits.push(split),
                Err(hindrance) => self.leave(output, &hindrance),
            }
        }
        names.make_unique(&mut splits);
        splits
    }

    fn plan_output(&self, listed: &Entry) -> Result<PlannedSplit, Hindrance> {
        let table = self.undo.request.table;
        let path = table.path(&self.leaf.join(&listed.name));
        let opened = OpenedOutput::open(&*table.storage, &path)?;
        let mut output = listed.clone();
        if let Some(namenode) = table.storage.as_attribute_lookup() {
            let attributes = namenode.attributes(&path).map_err(TraceFault::Storage)?;
            output.access = Arc::new(Access { attributes, ..(*listed.access).clone() });
        }
        PlannedSplit::of(output, &opened)
    }

    fn leave(&mut self, output: &Entry, hindrance: &Hindrance) {
        let url = self.undo.request.table.url(&self.leaf.join(&output.name));
        self.restored.unrestored.push((url, hindrance.to_string()));
    }

    /// Returns those that are split. An output that fails only once it is read whole costs the
    /// others one more try.
    fn swap(
        &mut self,
        session: &Session,
        listing: &[Entry],
        splits: Vec<PlannedSplit>,
    ) -> Result<Vec<PlannedSplit>, SwapError> {
        let cut = |plan| Cut { plan, memory: USUAL_MEMORY, hindrance: None };
        let mut cuts: Vec<_> = splits.into_iter().map(cut).collect();
        while let Some(file_type) = cuts.first().map(|cut| cut.plan.file_type) {
            let mut stage = |swap: &Restoration| self.stage_all(swap, &mut cuts);
            self.undo.swap(session, self.leaf, listing, file_type, &mut stage)?;
            if cuts.iter().all(|cut| cut.hindrance.is_none()) {
                break;
            }
            cuts.retain_mut(|cut| match cut.hindrance.take() {
                None => true,
                Some(Hindrance::Failed(MergeError::NeedsMemory(bytes)))
                    if cut.memory < MOST_MEMORY =>
                {
                    cut.memory = bytes.max(cut.memory).saturating_mul(2).min(MOST_MEMORY);
                    true
                }
                Some(hindrance) => {
                    self.leave(&cut.plan.output, &hindrance);
                    false
                }
            });
        }
        Ok(cuts.into_iter().map(|cut| cut.plan).collect())
    }

    /// The files to commit, each with its output. There are none if any output met a hindrance.
    fn stage_all(
        &self,
        swap: &Restoration,
        cuts: &mut [Cut],
    ) -> storage::Result<Vec<(Entry, Entry)>> {
        let mut first_slot = 0;
        for cut in cuts.iter_mut() {
            cut.hindrance = match self.stage(swap, first_slot, cut) {
                Ok(()) => None,
                Err(Hindrance::Failed(MergeError::Write(error))) => return Err(error),
                Err(hindrance) => Some(hindrance),
            };
            first_slot += cut.plan.files.len();
        }
        let mut files = Vec::new();
        if cuts.iter().all(|cut| cut.hindrance.is_none()) {
            for Cut { plan, .. } in cuts.iter() {
                files.extend(plan.files.iter().map(|file| (file.clone(), plan.output.clone())));
            }
        }
        Ok(files)
    }

    /// Writes and verifies the files of one output, and notes their lengths.
    fn stage(&self, swap: &Restoration, first_slot: usize, cut: &mut Cut) -> Result<(), Hindrance> {
        let output = &cut.plan.output;
        let OpenedOutput { file_type, inspected, receipt } =
            OpenedOutput::of(&output.name, self.open(output)?)?;
        let inspected = inspected.ok_or(Hindrance::Changed)?;
        let has_planned_lines = |receipt: &Receipt| receipt.lines.len() == cut.plan.files.len();
        let receipt = receipt.filter(has_planned_lines).ok_or(Hindrance::Changed)?;
        let store = StagedPieces {
            request: self.undo.request,
            swap,
            first_slot,
            receipt: &receipt,
            files: Mutex::new(&mut cut.plan.files),
            memory: cut.memory / 4,
        };
        let mut pieces =
            receipt.with_keys().map(|(line, keys)| SplitPiece { rows: line.rows, keys });
        let format = file_type.format();
        let splitter = format.splitter().ok_or(Hindrance::NoSplitter)?;
        splitter.split(inspected, &mut pieces, &store, cut.memory).map_err(|error| match error {
            MergeError::Source { fault, .. } => TraceFault::from(fault).into(),
            other => Hindrance::Failed(other),
        })
    }

    fn open(&self, output: &Entry) -> Result<Arc<dyn ReadAt>, Hindrance> {
        let table = self.undo.request.table;
        let path = table.path(&self.leaf.join(&output.name));
        let unreadable = |error| Hindrance::from(TraceFault::Storage(error));
        let is_being_written = table.storage.is_being_written(&path).map_err(unreadable)?;
        let file = table.storage.open(&path).map_err(unreadable)?;
        if is_being_written || file.size() != output.len {
            return Err(Hindrance::Changed);
        }
        if output.len > READ_WHOLE {
            return Ok(file);
        }
        Ok(Arc::new(file.read_at(0, output.len as usize).map_err(unreadable)?))
    }
}

/// The hidden files that the pieces of one output are written to.
struct StagedPieces<'a> {
    request: &'a Request<'a>,
    swap: &'a Restoration<'a>,
    first_slot: usize,
    receipt: &'a Receipt,
    files: Mutex<&'a mut Vec<Entry>>,
    /// For verifying one piece.
    memory: u64,
}

impl PieceStore for StagedPieces<'_> {
    fn store(
        &self,
        number: usize,
        write: &mut dyn FnMut(&mut (dyn Write + Send)) -> Result<Written, MergeError>,
    ) -> Result<(), MergeError> {
        if self.request.stop.is_requested() {
            let url = self.request.table.url("".into());
            return Err(MergeError::Write(StorageError::new(ErrorKind::Other, url, "interrupted")));
        }
        let file = self.files.lock()[number].clone();
        let (staged, mut sink) =
            self.swap.stage(self.first_slot + number, &file).map_err(MergeError::Write)?;
        let written = write(&mut sink)?;
        sink.finish().map_err(MergeError::Write)?;
        let check = |stored| written.verifier.verify(stored, self.memory);
        match self.swap.verify(staged, self.receipt.lines[number].rows, check) {
            Ok(len) => self.files.lock()[number].len = len,
            Err(VerifyError::Storage(error)) => return Err(MergeError::Write(error)),
            Err(VerifyError::Mismatch(how)) => {
                let name = file.name;
                return Err(MergeError::Internal(format!("{name} failed its verification: {how}")));
            }
        }
        Ok(())
    }
}
