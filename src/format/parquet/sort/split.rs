//! One output, cut into the files that it was made of.
//!
//! One thread decodes the output, a slab at a time. Several others take turns at the slab's rows,
//! since writing a small file is mostly waiting. Witnesses show that each row went into one piece.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use parking_lot::{Mutex, MutexGuard};

use super::chunk::WrittenColumn;
use super::output::Output;
use super::slab::{Numbers, Setback, Slab};
use super::sources::{Next, SlabReader, SourcesRead, discrepancy};
use super::style::ColumnStyle;
use crate::format::parquet::footer::{CreatedBy, ParquetKey, keys_of_piece};
use crate::format::parquet::merged::{Merged, OutputFile};
use crate::format::parquet::source::Source;
use crate::format::parquet::values::LoadedColumn;
use crate::format::parquet::write::{FileFacts, Room};
use crate::format::{MergeError, MergeSettings, PieceStore, SourceError, SplitPiece, Written};
use crate::receipt::FooterKeys;
use crate::util::parallel::{self, Alone};

const PIECES_AT_ONCE: usize = 16;
/// The columns of a piece with no more rows are not worth handing to other threads.
const SMALL_PIECE_ROWS: u64 = 10_000;

/// All columns of some rows of the output.
struct DecodedSlab {
    columns: Vec<(LoadedColumn, ColumnStyle)>,
    /// Among the output's.
    rows: Range<u64>,
    sorting: Option<Vec<u8>>,
    /// The next slab is decoded only once this is dropped, so memory holds one at a time.
    _in_use: Sender<()>,
}

/// Rows that go from one slab into one piece, numbered among the output's.
struct Stretch {
    slab: Arc<DecodedSlab>,
    rows: Range<u64>,
}

/// The pieces and the rows that no thread has taken yet.
struct Remainder<'a> {
    pieces: &'a mut (dyn Iterator<Item = (usize, SplitPiece)> + Send),
    /// `None` once a piece has failed.
    slabs: Option<Receiver<DecodedSlab>>,
    slab: Option<Arc<DecodedSlab>>,
    next_row: u64,
}

/// The rows of one piece. No other piece can begin until the last of them are taken.
struct Stretches<'a, 'b> {
    remainder: Option<MutexGuard<'a, Remainder<'b>>>,
    rows_left: u64,
}

struct Split<'a> {
    merge_key: ParquetKey,
    version: i32,
    writer: CreatedBy,
    output_keys: FooterKeys,
    store: &'a dyn PieceStore,
    memory: u64,
    /// Each column's witness, with the sum of the rows of all pieces so far.
    witnessed: Mutex<Vec<WrittenColumn>>,
}

/// As [`crate::format::Splitter::split`].
pub fn split(
    output: Source,
    pieces: &mut (dyn Iterator<Item = SplitPiece> + Send),
    store: &dyn PieceStore,
    memory: u64,
) -> Result<(), MergeError> {
    let split = Split {
        merge_key: output.merge_key.clone(),
        version: output.version,
        writer: output.writer.clone(),
        output_keys: output.all_keys.clone(),
        store,
        // Half for the slab, and half for the pieces' copies of its rows.
        memory: memory / 2,
        witnessed: Mutex::new(vec![WrittenColumn::default(); output.merge_key.columns().len()]),
    };
    let (to_writers, slabs) = mpsc::channel();
    let read = std::thread::scope(|scope| {
        let reading = std::thread::Builder::new()
            .spawn_scoped(scope, || split.decode(output, to_writers))
            .map_err(|error| MergeError::Refused(format!("no thread could be started: {error}")))?;
        let written = split.write_all(pieces, slabs);
        let read = reading.join().map_err(|_| MergeError::Internal("decoding panicked".into()))?;
        // The writers run out of rows when decoding fails, so its error comes first.
        let read = read?;
        written.map(|()| read)
    })?;
    let written = split.witnessed.lock();
    for (number, column) in split.merge_key.columns().iter().enumerate() {
        if let Some(how) = discrepancy(&read.columns[number], &written[number].witness) {
            return Err(MergeError::Internal(format!("column {}: {how}", column.name)));
        }
    }
    Ok(())
}

impl Split<'_> {
    /// It stops early if nobody takes the slabs.
    fn decode(
        &self,
        output: Source,
        to_writers: Sender<DecodedSlab>,
    ) -> Result<SourcesRead, MergeError> {
        let reader = SlabReader {
            merge_key: &self.merge_key,
            key_columns: Vec::new(),
            settings: &MergeSettings::default(),
            memory: self.memory,
        };
        let mut read = reader.read(&mut [output].into_iter(), None, |slab, extent| {
            let (in_use, released) = mpsc::channel();
            let first_row = slab.number(0);
            let decoded = DecodedSlab {
                columns: load_all(&slab)?,
                rows: first_row..first_row + slab.rows.len() as u64,
                sorting: extent.sorting.cloned(),
                _in_use: in_use,
            };
            if to_writers.send(decoded).is_err() {
                return Ok(Next::Stop);
            }
            // Nothing is ever sent: this returns when the slab is dropped.
            let _ = released.recv();
            Ok(Next::Continue)
        })?;
        match read.fed.left_out.pop() {
            Some((index, unfit)) => {
                Err(MergeError::Source { index, fault: SourceError::Unfit(unfit) })
            }
            None => Ok(read),
        }
    }

    fn write_all(
        &self,
        pieces: &mut (dyn Iterator<Item = SplitPiece> + Send),
        slabs: Receiver<DecodedSlab>,
    ) -> Result<(), MergeError> {
        let writers = pieces.size_hint().1.unwrap_or(usize::MAX).clamp(1, PIECES_AT_ONCE);
        let pieces = &mut pieces.enumerate();
        let remainder =
            Mutex::new(Remainder { pieces, slabs: Some(slabs), slab: None, next_row: 0 });
        let first_error = Mutex::new(None);
        parallel::map(0..writers, writers, |_| {
            if let Err(error) = self.write_in_turn(&remainder) {
                first_error.lock().get_or_insert(error);
                remainder.lock().slabs = None;
            }
        });
        first_error.into_inner().map_or(Ok(()), Err)
    }

    /// Takes piece after piece, until none is left or one has failed.
    fn write_in_turn(&self, remainder: &Mutex<Remainder>) -> Result<(), MergeError> {
        loop {
            let mut remainder = remainder.lock();
            if remainder.slabs.is_none() {
                return Ok(());
            }
            let Some((number, piece)) = remainder.pieces.next() else { return Ok(()) };
            let mut stretches = Stretches { remainder: Some(remainder), rows_left: piece.rows };
            // Most pieces have one stretch, and so let the others go on before a file is created.
            let first = stretches.next();
            let mut stretches = first.into_iter().chain(stretches);
            let _alone = (piece.rows <= SMALL_PIECE_ROWS).then(Alone::begin);
            self.store.store(number, &mut |sink| self.write(&piece, &mut stretches, sink))?;
        }
    }

    fn write(
        &self,
        piece: &SplitPiece,
        stretches: &mut dyn Iterator<Item = Stretch>,
        sink: &mut (dyn Write + Send),
    ) -> Result<Written, MergeError> {
        let columns = self.merge_key.columns();
        let mut file = OutputFile::new(sink, columns.len(), self.memory)?;
        let mut output = Output::new(&mut file, columns, &MergeSettings::default(), false);
        for stretch in stretches {
            self.write_stretch(&mut output, &stretch)?;
        }
        let written_columns = output.into_columns();
        for (all, own) in self.witnessed.lock().iter_mut().zip(&written_columns) {
            all.witness.rows_sum = all.witness.rows_sum.wrapping_add(own.witness.rows_sum);
        }
        let category_count = |name: &str| {
            let place = columns.iter().position(|column| column.name == name)?;
            written_columns[place].categories.as_ref().map(|categories| categories.len())
        };
        let written = file.writer.finish(&FileFacts {
            merge_key: &self.merge_key,
            version: self.version,
            created_by: self.writer.for_output(),
            keys: &keys_of_piece(piece.keys.as_deref(), &self.output_keys, category_count),
            mark: None,
        })?;
        let merged = Merged {
            len: written.len,
            rows: piece.rows,
            tail: written.tail,
            left_out: Vec::new(),
            merge_key: self.merge_key.clone(),
            sums: written_columns.iter().map(|column| column.witness.digest.sum()).collect(),
            spans: written.spans,
            largest_page: written.largest_page,
        };
        Ok(Written { len: written.len, left_out: Vec::new(), verifier: Box::new(merged) })
    }

    fn write_stretch(&self, output: &mut Output, stretch: &Stretch) -> Result<(), MergeError> {
        let Stretch { slab, rows } = stretch;
        let in_slab =
            (rows.start - slab.rows.start) as usize..(rows.end - slab.rows.start) as usize;
        let load = |number: usize, _| {
            let (column, style) = &slab.columns[number];
            let width = self.merge_key.columns()[number].width;
            Ok((column.copy_of(in_slab.clone(), width), style.clone()))
        };
        let own = Slab {
            columns: self.merge_key.columns(),
            rows: (0..in_slab.len() as u32).collect(),
            numbers: Numbers::From(rows.start),
            load: &load,
            memory: self.memory,
            widest: slab.columns.iter().map(|(column, _)| column.bytes()).max().unwrap_or(0),
            room: Room::within(self.memory),
        };
        output.write(own, slab.sorting.as_ref()).map_err(|setback| match setback {
            Setback::Failed(error) => error,
            _ => MergeError::Internal("rows that are in memory could not be loaded".into()),
        })
    }
}

/// Fails with [`Setback::TooLarge`] if they don't fit together. The slab is then made smaller.
fn load_all(slab: &Slab) -> Result<Vec<(LoadedColumn, ColumnStyle)>, Setback> {
    let mut columns = Vec::new();
    let mut memory_left = slab.memory;
    for number in 0..slab.columns.len() {
        let (column, style) = (slab.load)(number, memory_left)?;
        memory_left = memory_left.saturating_sub(column.bytes());
        columns.push((column, style));
    }
    Ok(columns)
}

impl Remainder<'_> {
    /// Up to `most` rows. `None` if decoding has ended.
    fn take_rows(&mut self, most: u64) -> Option<Stretch> {
        let slab = match self.slab.take() {
            Some(slab) => slab,
            None => Arc::new(self.slabs.as_ref()?.recv().ok()?),
        };
        let rows = self.next_row..slab.rows.end.min(self.next_row.saturating_add(most));
        self.next_row = rows.end;
        if rows.end < slab.rows.end {
            self.slab = Some(slab.clone());
        }
        Some(Stretch { slab, rows })
    }
}

impl Iterator for Stretches<'_, '_> {
    type Item = Stretch;

    fn next(&mut self) -> Option<Stretch> {
        let mut remainder = self.remainder.take()?;
        if self.rows_left == 0 {
            return None;
        }
        let stretch = remainder.take_rows(self.rows_left)?;
        self.rows_left -= stretch.rows.end - stretch.rows.start;
        if self.rows_left > 0 {
            self.remainder = Some(remainder);
        }
        Some(stretch)
    }
}
