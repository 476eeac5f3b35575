//! What a file format must provide: inspect a file, merge files, and verify what was stored.

use std::any::Any;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::compression::Compression;
use super::error::{MergeError, SourceError, Unfit, VerifyError};
use super::merge_key::MergeKey;
use super::safe_swaps::SafeSwaps;
use super::settings::{InspectSettings, MergeSettings};
use crate::plan::SkipReason;
use crate::receipt::{FooterKeys, Receipt, ReceiptFault};
use crate::rows::{ColumnName, Transform};
use crate::storage::ReadAt;
use crate::util::units;

/// A format never sees a path or a directory, and changes nothing: it reads the files that it is
/// given, and writes to the sink that it is given. No input may make it panic.
pub trait Format: Send + Sync {
    /// As users know it, such as `Parquet`.
    fn name(&self) -> &'static str;

    /// The name, with whatever else decides its swaps.
    fn name_for_swaps(&self) -> &'static str {
        self.name()
    }

    /// The swaps during which its readers get every row once or an error. It gets no other.
    fn safe_swaps(&self) -> SafeSwaps;

    fn inspector(&self, settings: &InspectSettings) -> Box<dyn Inspector>;

    /// The memory that merging and verifying such a group can put to use. It must manage with
    /// less, or fail with [`MergeError::NeedsMemory`].
    fn memory_needed(&self, transform: &Transform, source_bytes: u64, files: usize) -> u64;

    /// Writes one file that has the rows of `sources`, in their order, to `sink`.
    ///
    /// There is at least one source. All come from this format's inspector and have one merge key.
    /// They are fetched as they are asked for, so ask for no more than fit into the job's memory.
    /// The upper bound of their `size_hint` is how many may still come.
    ///
    /// A source that turns out unfit goes into [`Written::left_out`], or, once some of its rows are
    /// written, ends the merge with [`MergeError::Source`]. A codec that the format lacks ends it
    /// with [`MergeError::Refused`].
    ///
    /// A format that has room for metadata writes three things there: the sources' keys that
    /// `file_keys.rs` keeps, the key of `own_key.rs`, and the bytes of
    /// [`MergeSettings::seal_receipt`], where no reader takes them for rows. Before that it notes
    /// dropped rows in the settings' ledger. The verifier checks that all is stored as written.
    ///
    /// It is called from a thread outside rayon's pool, and may block on the pool.
    fn merge(
        &self,
        sources: &mut dyn Iterator<Item = Inspected>,
        sink: &mut (dyn Write + Send),
        job: &MergeJob,
    ) -> Result<Written, MergeError>;

    /// `None` if the format can't sort or drop rows. Its merges then get only plain transforms.
    fn row_editor(&self) -> Option<&dyn RowEditor> {
        None
    }

    /// `None` if the format can't cut an output into its sources again.
    fn splitter(&self) -> Option<&dyn Splitter> {
        None
    }
}

/// Inspects files one after another, and may keep what it parsed of one for the next.
pub trait Inspector: Send {
    /// Reads as little of the file as tells its rows, whether it can be merged, and with which
    /// others. Without a footer, that is all of it.
    fn inspect(&mut self, file: Arc<dyn ReadAt>) -> Result<Inspected, SourceError>;
}

/// A file that can be merged, as far as its inspection tells.
pub struct Inspected {
    pub len: u64,
    /// What its rows would take without their codec, or `len` if only a merge would tell.
    pub uncompressed_len: u64,
    /// Exact, since the swap holds the output's rows against the sum of these.
    pub rows: u64,
    pub merge_key: MergeKey,
    /// The table format that the file alone shows itself to belong to.
    pub table_format: Option<TableFormat>,
    /// Table formats number their fields, but so do plain files of Thrift and Protobuf.
    pub has_field_ids: bool,
    /// All its footer keys but ours, also those that the user drops.
    pub keys: FooterKeys,
    /// If it is an output that has one.
    pub(super) stored_receipt: Option<StoredReceipt>,
    /// What its format needs to read its rows.
    pub(super) parsed: Box<dyn Any + Send + Sync>,
}

pub(super) enum StoredReceipt {
    /// At this place of the file.
    At(Range<u64>),
    /// It came with the file's metadata.
    Held(Bytes),
}

impl Inspected {
    /// Reads its receipt, if it has one, from the `file` that was inspected.
    pub fn receipt(&self, file: &dyn ReadAt) -> Result<Option<Receipt>, ReceiptFault> {
        let (holder, place): (&dyn ReadAt, _) = match &self.stored_receipt {
            None => return Ok(None),
            Some(StoredReceipt::At(place)) => (file, place.clone()),
            Some(StoredReceipt::Held(bytes)) => (bytes, 0..bytes.size()),
        };
        Receipt::read(holder, &place, self.rows, &self.keys).map(Some)
    }

    /// Refuses a source that is to lose its codec, and would then take over half of `most_bytes`.
    pub fn check_expansion(
        &self,
        settings: &MergeSettings,
        most_bytes: u64,
    ) -> Result<(), SourceError> {
        let is_too_large = self.uncompressed_len > self.len.max(most_bytes / 2);
        if settings.compression == Some(Compression::None) && is_too_large {
            let detail = format!("it would take {}", units::size(self.uncompressed_len));
            return Err(SourceError::unfit(SkipReason::TooLargeUncompressed, detail));
        }
        Ok(())
    }

    /// `None` if another format inspected it.
    pub(super) fn into_parsed<T: Any>(self) -> Option<T> {
        self.parsed.downcast().ok().map(|parsed| *parsed)
    }
}

/// A kind of table whose files are on record elsewhere, and so must keep their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableFormat {
    Iceberg,
    Hudi,
    Paimon,
    /// Its `_common_metadata` lists the files.
    Petastorm,
    HiveAcid,
}

impl TableFormat {
    /// Only keys that no plain writer makes count.
    pub(super) fn marked_by(key_name: &[u8]) -> Option<Self> {
        Some(match key_name {
            b"iceberg.schema" | b"delete-field-ids" => Self::Iceberg,
            b"org.apache.hudi.bloomfilter"
            | b"com.uber.hoodie.bloomfilter"
            | b"hoodie_bloom_filter_type_code"
            | b"hoodie_min_record_key"
            | b"hoodie_max_record_key" => Self::Hudi,
            b"dataset-toolkit.num_row_groups_per_file.v1"
            | b"dataset-toolkit.rowgroups_index.v1" => Self::Petastorm,
            _ if key_name.starts_with(b"hive.acid.") => Self::HiveAcid,
            _ => return None,
        })
    }
}

pub struct MergeJob<'a> {
    pub settings: &'a MergeSettings,
    pub transform: &'a Transform,
    /// In bytes, for the sources that it holds and its buffers.
    pub memory: u64,
}

/// An output that has been written and not yet verified.
pub struct Written {
    pub len: u64,
    /// Sources, by their place, that were found unfit before any of their rows was written.
    pub left_out: Vec<(usize, Unfit)>,
    pub verifier: Box<dyn Verifier>,
}

/// Remembers what the sources of one output held.
pub trait Verifier: Send {
    /// Reads the output as it is `stored`, within `memory` bytes. It compares every value with the
    /// sources', and whatever readers skip rows by with the values. Where the merge encodes
    /// values anew, it decodes with other code than the merge did, to find the merge's own faults.
    /// Where the merge keeps the bytes of pages, records or lines, it may compare those.
    fn verify(&self, stored: Arc<dyn ReadAt>, memory: u64) -> Result<Verified, VerifyError>;
}

/// Proof that a stored file holds its sources' rows. Only a format can make one, and the swap takes
/// nothing else.
#[derive(Clone, Debug)]
pub struct Verified {
    pub(super) len: u64,
    pub(super) rows: u64,
    pub(super) dropped_rows: u64,
    pub(super) tail: Bytes,
    pub(super) endings: Vec<&'static [u8]>,
}

impl Verified {
    pub fn size(&self) -> u64 {
        self.len
    }

    /// Those that were read back.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Those of the sources that the transform's condition took.
    pub fn dropped_rows(&self) -> u64 {
        self.dropped_rows
    }

    /// The last bytes of the stored file, from which readers find its rows. Empty for a format that
    /// is read from its start.
    pub fn tail(&self) -> &Bytes {
        &self.tail
    }

    /// For each source, the bytes that the merge has added after it. Empty unless the format joins
    /// files as they are.
    pub fn endings(&self) -> &[&'static [u8]] {
        &self.endings
    }
}

/// What a run that sorts or drops rows asks about one file, before any merge. `source` is what the
/// inspector made of `file`.
pub trait RowEditor {
    /// Those of [`Transform::columns`] that the file has, or why the transform can't be applied to it.
    fn check(&self, transform: &Transform, source: Inspected) -> Result<Vec<ColumnName>, String>;

    /// Whether the file has to be rewritten even if no merge takes it. It is false for the file that
    /// the rewrite makes.
    fn has_work_in(
        &self,
        file: &dyn ReadAt,
        source: Inspected,
        job: &MergeJob,
    ) -> Result<bool, MergeError>;

    /// How many rows the transform's condition is true for.
    fn count_rows_to_drop(
        &self,
        file: &dyn ReadAt,
        source: Inspected,
        job: &MergeJob,
    ) -> Result<u64, MergeError>;
}

/// Cuts an output of its format into pieces.
pub trait Splitter: Sync {
    /// Writes one file for each of `pieces`, which together take all rows of `output` in their
    /// order. It may write several at once. The files are of use only if the whole call succeeds.
    fn split(
        &self,
        output: Inspected,
        pieces: &mut (dyn Iterator<Item = SplitPiece> + Send),
        store: &dyn PieceStore,
        memory: u64,
    ) -> Result<(), MergeError>;
}

pub struct SplitPiece {
    pub rows: u64,
    /// `None` takes the output's.
    pub keys: Option<FooterKeys>,
}

/// Where the pieces go. They are numbered from 0.
pub trait PieceStore: Sync {
    /// Creates the piece's file, has `write` fill it, and then closes and verifies it.
    fn store(
        &self,
        number: usize,
        write: &mut dyn FnMut(&mut (dyn Write + Send)) -> Result<Written, MergeError>,
    ) -> Result<(), MergeError>;
}
