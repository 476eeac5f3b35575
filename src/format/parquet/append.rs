//! The step that writes rows in the order in which they come, each portion as one row group.

use super::codec::{Codec, Packing};
use super::column::Track;
use super::feed::{Outcome, Portion, Step};
use super::footer::{Chunk, Column, ParquetKey, category_limits};
use super::growth::{GrowthLimit, source_bytes};
use super::memory::ALWAYS_ALLOWED;
use super::merged::{FinishedColumn, OutputFile};
use super::queue::Bound;
use super::row_group::{RowGroupJob, RowGroupOutcome};
use super::row_limits::row_group_bytes;
use super::witness::READINGS_DIFFER;
use crate::format::{MergeError, MergeSettings};

pub struct Append<'a, 'f> {
    file: &'a mut OutputFile<'f>,
    columns: &'a [Column],
    categories: Vec<Option<usize>>,
    settings: &'a MergeSettings,
    packing: Option<Packing>,
    /// Empty until there are rows, as a table may be too wide for the memory.
    tracks: Vec<Track>,
    growth: GrowthLimit,
    /// The output's bytes for each unit of the sources' weight, as last seen.
    ratio: f64,
    /// Whether the last try was. The next is then written whatever its size.
    was_too_large: bool,
}

impl<'a, 'f> Append<'a, 'f> {
    pub fn new(
        file: &'a mut OutputFile<'f>,
        merge_key: &'a ParquetKey,
        settings: &'a MergeSettings,
    ) -> Self {
        Self {
            file,
            columns: merge_key.columns(),
            categories: category_limits(merge_key),
            settings,
            packing: settings.compression.map(Packing::chosen),
            tracks: Vec::new(),
            growth: GrowthLimit::new(),
            ratio: 1.0,
            was_too_large: false,
        }
    }

    pub fn finish(mut self) -> Vec<FinishedColumn> {
        self.tracks.resize_with(self.columns.len(), Track::default);
        let finished = |track: &Track| {
            let read = track.digest.sum();
            let witness = track.witness.as_deref();
            let is_misread = witness.is_some_and(|witness| witness.all_rows.sum() != read);
            FinishedColumn {
                sum: witness.map_or(read, |witness| witness.kept_rows.sum()),
                categories: track.categories.as_ref().map(|categories| categories.len()),
                discrepancy: is_misread.then_some(READINGS_DIFFER),
            }
        };
        self.tracks.iter().map(finished).collect()
    }

    fn row_group_bytes(&self) -> u64 {
        row_group_bytes(self.settings.row_group_size, self.file.writer.row_groups())
    }

    fn weigh(&self) -> fn(&Chunk) -> u64 {
        match self.packing {
            Some(Packing { codec: Codec::None, .. }) => {
                |chunk| chunk.uncompressed.clamp(chunk.len, chunk.len.saturating_mul(1024))
            }
            _ => |chunk| chunk.len,
        }
    }

    fn note_written(&mut self, portion: &Portion, bytes: u64, source_bytes: u64) {
        let plan = portion.plan;
        let dropped_rows = portion.sifted.map_or(0, |sifted| sifted.dropped_rows);
        let kept_share = 1.0 - dropped_rows as f64 / plan.rows() as f64;
        // A few rows that are left say little about the next portion.
        if kept_share >= 0.5 {
            let kept_weight = plan.weight.max(1) as f64 * kept_share;
            self.ratio = (bytes as f64 / kept_weight).clamp(0.02, 1000.0);
        }
        self.was_too_large = false;
        let pieces = plan.pieces.len();
        self.growth.note_written(pieces, pieces > 1 && bytes <= source_bytes);
        if bytes > 0 {
            self.file.budget.note_row_group(plan.is_cut_short);
        }
    }
}

impl Step for Append<'_, '_> {
    fn bound(&self) -> Bound {
        let memory = self.file.budget.rest();
        Bound {
            weight: ((self.row_group_bytes() as f64 / self.ratio) as u64).max(1),
            weigh: self.weigh(),
            held: memory / 8 * 3,
            pieces: self.growth.most_pieces,
            row_groups: Some(self.file.writer.row_groups()),
            page_memory: memory.max(ALWAYS_ALLOWED),
        }
    }

    fn take(&mut self, portion: &Portion) -> Result<Outcome, MergeError> {
        let plan = portion.plan;
        self.file.check_room(plan.pulled_bytes, portion.scale_of_all)?;
        self.tracks.resize_with(self.columns.len(), Track::default);
        let size = self.row_group_bytes();
        let pieces = plan.pieces.len();
        let source_bytes = source_bytes(&plan.pieces, self.packing);
        let memory = self.file.budget.rest();
        let held = plan.held + portion.sifted.map_or(0, |sifted| sifted.is_dropped.len() as u64);
        let job = RowGroupJob {
            pieces: &plan.pieces,
            sifted: portion.sifted,
            columns: self.columns,
            categories: &self.categories,
            tracks: &self.tracks,
            packing: self.packing,
            settings: self.settings,
            weigh: self.weigh(),
            ratio: self.ratio,
            most_bytes: if self.was_too_large { u64::MAX } else { size + size / 2 },
            most_grown_bytes: self.growth.most_bytes(pieces, source_bytes),
            may_grow: pieces > 1 && !self.growth.has_shrunk(),
            memory: memory - held.min(memory / 2),
            granted: self.file.budget.granted(),
        };
        let start = self.file.writer.position();
        match job.write(&mut self.file.writer)? {
            RowGroupOutcome::Written(advanced) => {
                self.tracks = advanced;
                self.note_written(portion, self.file.writer.position() - start, source_bytes);
                return Ok(Outcome::Taken);
            }
            RowGroupOutcome::Damaged(faults) => return Ok(Outcome::Damaged(faults)),
            RowGroupOutcome::TooLarge(bytes) => {
                self.ratio = bytes as f64 / plan.weight.max(1) as f64;
                self.was_too_large = true;
            }
            RowGroupOutcome::Grown(bytes) => {
                self.growth.note_refused(pieces, bytes as f64 / source_bytes.max(1) as f64)
            }
            RowGroupOutcome::EndBefore(piece) => self.growth.most_pieces = piece,
        }
        Ok(Outcome::PlanAnew)
    }
}
