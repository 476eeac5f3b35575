//! The output of a merge: its memory while it is written, its footer, and what its verification needs.

use std::io::Write;

use bytes::Bytes;

use super::digest::Sum;
use super::footer::{CreatedBy, Key, ParquetKey, SharedKeys, keys_for_receipt};
use super::memory::FooterBudget;
use super::source::Source;
use super::write::{FileFacts, FileWriter, OutputMark, Span};
use crate::format::own_key::Treatment;
use crate::format::{MergeError, MergeSettings, Unfit};

/// A merged file that has been written and not yet verified.
pub struct Merged {
    pub len: u64,
    pub rows: u64,
    /// The footer, its length and the magic.
    pub tail: Bytes,
    /// Sources, by their place, that were found unfit before any of their rows was written.
    pub left_out: Vec<(usize, Unfit)>,
    pub(super) merge_key: ParquetKey,
    /// What each column must hold.
    pub(super) sums: Vec<Sum>,
    pub(super) spans: Vec<Span>,
    pub(super) largest_page: usize,
}

/// A file that is being written, with the memory of its merge.
pub struct OutputFile<'a> {
    pub writer: FileWriter<'a>,
    pub budget: FooterBudget,
}

impl<'a> OutputFile<'a> {
    pub fn new(
        sink: &'a mut (dyn Write + Send),
        columns: usize,
        memory: u64,
    ) -> Result<Self, MergeError> {
        let budget = FooterBudget::new(columns, memory);
        Ok(Self { writer: FileWriter::new(sink, (budget.rest() / 16) as usize)?, budget })
    }

    /// Whether its footer has room for another row group. If not, the error has enough memory for
    /// all sources, which are `scale` times those so far. These took `source_bytes`.
    pub fn check_room(&self, source_bytes: u64, scale: f64) -> Result<(), MergeError> {
        let held = self.writer.footer_memory();
        if self.budget.allows_more(self.writer.position(), held) {
            return Ok(());
        }
        Err(MergeError::NeedsMemory(self.budget.needed(held, source_bytes, scale)))
    }
}

/// A column of which all rows are written.
pub struct FinishedColumn {
    /// What the stored file must hold.
    pub sum: Sum,
    /// How many categories it has, where pandas' key has to say so anew.
    pub categories: Option<usize>,
    /// How its witnesses disagree, if they do.
    pub discrepancy: Option<&'static str>,
}

/// What the footer says for all sources that were merged.
pub struct Common {
    rows: u64,
    /// That the rows were put in.
    pub order: Option<String>,
    /// False also where the files have none of that order's columns.
    pub is_sorted: bool,
    version: i32,
    writer: CreatedBy,
    keys: SharedKeys,
}

impl Common {
    fn of(source: &Source) -> Self {
        Self {
            rows: source.rows(),
            order: None,
            is_sorted: false,
            version: source.version,
            writer: source.writer.clone(),
            keys: source.keys.clone(),
        }
    }

    pub fn without_rows(source: &Source) -> Self {
        Self { rows: 0, ..Self::of(source) }
    }

    pub fn add(common: &mut Option<Self>, source: &Source) {
        let Some(common) = common else {
            *common = Some(Self::of(source));
            return;
        };
        common.rows += source.rows();
        common.version = common.version.max(source.version);
        common.keys.join(&source.keys);
        if source.writer.is_newer_than(&common.writer) {
            common.writer = source.writer.clone();
        }
    }

    pub fn remove_rows(&mut self, dropped_rows: u64) {
        if dropped_rows > 0 {
            self.rows -= dropped_rows;
            self.keys.forget_dropped_rows();
        }
    }

    /// Writes the footer. `left_out` ascends.
    pub fn finish(
        self,
        file: FileWriter,
        merge_key: ParquetKey,
        settings: &MergeSettings,
        columns: &[FinishedColumn],
        left_out: Vec<(usize, Unfit)>,
    ) -> Result<Merged, MergeError> {
        let Self { rows, order, is_sorted, version, writer, keys } = self;
        let category_count = |name: &str| {
            let place = merge_key.columns().iter().position(|column| column.name == name)?;
            columns[place].categories
        };
        let keys = keys.for_output(merge_key.keys(), category_count);
        let receipt_keys = keys_for_receipt(keys.iter().map(Key::raw));
        let receipt = settings.seal_receipt(&left_out, is_sorted, rows, &receipt_keys)?;
        let treatment = Treatment { order, compression: settings.compression_name() };
        let written = file.finish(&FileFacts {
            merge_key: &merge_key,
            version,
            created_by: writer.for_output(),
            keys: &keys,
            mark: Some(OutputMark { treatment, receipt }),
        })?;
        Ok(Merged {
            len: written.len,
            rows,
            tail: written.tail,
            left_out,
            sums: columns.iter().map(|column| column.sum.clone()).collect(),
            merge_key,
            spans: written.spans,
            largest_page: written.largest_page,
        })
    }
}
