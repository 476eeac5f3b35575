//! One column of one row group: every piece's pages go to the digest, and then to the writer.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Encoding, Type};

use super::codec::{Codec, Unpacker};
use super::copied_page::{CopiedPage, StoredBody};
use super::digest::{ColumnDigest, DigestBuffers};
use super::error::ChunkError;
use super::footer::{Chunk, Column};
use super::kept_rows::{KeptBuffers, KeptRows};
use super::limits;
use super::memory::{self, BYTES_PER_VALUE_OF_A_ROW};
use super::page_sink::PageSink;
use super::queue::Piece;
use super::read::{
    Batch, Buffers, DataPage, DecodeMode, Decoded, Entries, Header, LibraryDecoder, PageKind,
    Window, check_delta_headers, decode_natively, is_dictionary_coded, is_native,
};
use super::sifted::Sifted;
use super::witness::{KeptWatch, KeptWitness, WatchBuffers};
use super::write::{ChunkWriter, Original, Recipe, WriteBuffers, WrittenChunk};
use crate::format::{Engine, SourceError};

/// About as many loads as a core keeps in flight.
const TOUCHED_AT_ONCE: usize = 16;

/// What a column carries from one row group to the next.
#[derive(Clone, Default)]
pub struct Track {
    pub digest: ColumnDigest,
    /// If a source's row group was cut, the page that has the next row. That page is digested already.
    pub cut: Option<Position>,
    /// The last dictionary, where the next must continue it.
    pub categories: Option<Arc<Entries>>,
    /// In a merge that drops rows.
    pub witness: Option<Box<KeptWitness>>,
}

/// The start of a page, and what lies before it in its chunk.
#[derive(Clone, Copy)]
pub struct Position {
    offset: u64,
    values: u64,
    rows: u64,
}

/// Memory that is used again for chunk after chunk.
#[derive(Default)]
pub struct Scratch {
    read: ReadScratch,
    write: WriteBuffers,
    kept: KeptBuffers,
    watch: WatchBuffers,
}

#[derive(Default)]
pub struct ReadScratch {
    unpacker: Unpacker,
    page: Vec<u8>,
    dictionary: Entries,
    digest: DigestBuffers,
    native: Buffers,
    decoded: Decoded,
}

pub enum ColumnFailure {
    /// Every piece at fault, by its place in the row group.
    Sources(Vec<(usize, SourceError)>),
    /// The row group has to end before this piece.
    TooManyCategories(usize),
    /// A page or a row of the piece at this place takes so many bytes to merge.
    NeedsMemory(usize, u64),
    Refused,
    Internal(String),
}

pub struct ColumnJob<'a> {
    pub number: usize,
    pub column: &'a Column,
    pub recipe: Recipe,
    pub engine: Engine,
}

impl ColumnJob<'_> {
    pub fn run(
        &self,
        pieces: &[Piece],
        sifted: Option<&Sifted>,
        mut track: Track,
        scratch: &mut Scratch,
        out: &mut dyn FnMut(Bytes) -> Result<(), ChunkError>,
    ) -> Result<(WrittenChunk, Track), ColumnFailure> {
        let mut writer = Some(ChunkWriter::new(self.column, &self.recipe, &mut scratch.write, out));
        if let Some((writer, categories)) = writer.as_mut().zip(track.categories.as_ref()) {
            writer.continue_categories(categories);
        }
        let mut faults = Vec::new();
        let mut fail = |place, stop| match stop {
            ChunkError::Source(fault) => {
                faults.push((place, fault.within(format_args!("column {}", self.column.name))));
                Ok(())
            }
            ChunkError::TooManyCategories => Err(ColumnFailure::TooManyCategories(place)),
            ChunkError::NeedsMemory(bytes) => Err(ColumnFailure::NeedsMemory(place, bytes)),
            ChunkError::Refused => Err(ColumnFailure::Refused),
            ChunkError::Internal(message) => Err(ColumnFailure::Internal(message)),
        };
        for (place, piece) in pieces.iter().enumerate() {
            if place % TOUCHED_AT_ONCE == 0 {
                pieces[place..].iter().take(TOUCHED_AT_ONCE).for_each(|it| it.touch(self.number));
            }
            let digest = Some(&mut track.digest);
            let read = match (sifted, writer.as_mut()) {
                (Some(sifted), Some(writer)) => {
                    let witness = track.witness.get_or_insert_default();
                    let watch = KeptWatch::new(witness, self.column, &mut scratch.watch);
                    let mut kept = KeptRows::new(
                        writer,
                        self.column,
                        sifted.of_piece(place),
                        sifted.lost_categories.get(&self.number),
                        watch,
                        &mut scratch.kept,
                    );
                    self.read_piece(
                        piece,
                        &mut track.cut,
                        digest,
                        &mut scratch.read,
                        Some(&mut kept),
                    )
                }
                (_, writer) => {
                    self.read_piece(piece, &mut track.cut, digest, &mut scratch.read, writer)
                }
            };
            if let Err(stop) = read {
                // The chunk is void, but one pass should find all that are damaged.
                writer = None;
                fail(place, stop)?;
            }
        }
        match writer.map(ChunkWriter::finish) {
            Some(Ok(mut chunk)) => {
                track.categories = chunk.categories.take().map(Arc::new).or(track.categories);
                return Ok((chunk, track));
            }
            Some(Err(stop)) => fail(pieces.len() - 1, stop)?,
            None => {}
        }
        Err(ColumnFailure::Sources(faults))
    }

    fn check_memory(
        &self,
        header: &Header,
        chunk: &Chunk,
        is_copied: bool,
    ) -> Result<(), ChunkError> {
        let is_native = self.engine == Engine::Pages && is_native(header.encoding, self.column);
        match memory::for_page(header, is_native, is_copied) {
            needed if needed <= self.recipe.room.page_memory => Ok(()),
            _ if header.uncompressed as u64 > chunk.uncompressed => {
                Err(damaged("a page claims more bytes than its whole chunk"))
            }
            needed => Err(ChunkError::NeedsMemory(needed)),
        }
    }

    /// The `offered` body, if the output has it as it is and can be verified by its bytes alone.
    fn end_copy(
        &self,
        header: &Header,
        offered: Option<Bytes>,
        writer: Option<&mut impl PageSink>,
    ) -> Result<Option<Bytes>, ChunkError> {
        // A bloom filter has to be held against each value.
        let suits = CopiedPage::suits(header, self.column) && self.recipe.bloom_filter.is_none();
        match (offered, writer) {
            (Some(body), Some(writer)) if suits => Ok(writer.end_copied_page()?.then_some(body)),
            _ => Ok(None),
        }
    }

    /// `last_cut` is where the piece before ended in this chunk, and becomes where this one does.
    pub fn read_piece(
        &self,
        piece: &Piece,
        last_cut: &mut Option<Position>,
        mut digest: Option<&mut ColumnDigest>,
        scratch: &mut ReadScratch,
        mut writer: Option<&mut impl PageSink>,
    ) -> Result<(), ChunkError> {
        let column = self.column;
        let group = piece.row_group;
        let chunk = &group.chunks[self.number];
        let codec = Codec::from_id(chunk.codec)?;
        let mut window = Window::new(
            &*piece.open.source.data,
            &piece.held.bytes,
            piece.held.offset,
            chunk.start + chunk.len,
            self.recipe.room.read_ahead,
        );
        let may_copy =
            self.engine == Engine::Pages && piece.is_whole() && self.recipe.packing.accepts(codec);
        let cut = last_cut.take();
        let mut at = Position { offset: chunk.start, values: 0, rows: 0 };
        let mut pages = PageDecoder { job: self, scratch, library: None, has_dictionary: false };
        if let Some(writer) = &mut writer {
            writer.start_source();
        }

        while at.values < chunk.values {
            if window.left(at.offset) == 0 {
                return Err(damaged("its pages have fewer values than the footer claims"));
            }
            let header = Header::read(&mut window, at.offset)?;
            let is_data = matches!(header.kind, PageKind::V1 | PageKind::V2);
            if let Some(cut) = cut.filter(|cut| is_data && cut.offset > at.offset) {
                at = cut;
                continue;
            }
            let page_start = at;
            let body_offset = at.offset + header.len as u64;
            at.offset = body_offset + header.compressed as u64;
            if header.kind == PageKind::Index || (is_data && header.values == 0) {
                continue;
            }
            if is_data && header.values as u64 > chunk.values - at.values {
                return Err(damaged("its pages have more values than the footer claims"));
            }
            self.check_memory(&header, chunk, may_copy && self.recipe.is_one_chunk)?;
            let body = &window.at(body_offset, header.compressed).map_err(SourceError::from)?
                [..header.compressed];
            header.unpack(body, codec, &mut pages.scratch.unpacker, &mut pages.scratch.page)?;
            let mut original = || {
                window.share(body_offset, header.compressed).map(|body| Original { header, body })
            };
            if let Some(writer) = &mut writer {
                writer.imitate(&header, codec == Codec::Lz4 && pages.scratch.unpacker.saw_bare_lz4);
            }

            if !is_data {
                if at.values > 0 {
                    return Err(damaged("its dictionary comes after its values"));
                }
                if let Some((entries, writer)) =
                    pages.load_dictionary(&header)?.zip(writer.as_mut())
                {
                    let is_copied = may_copy && self.recipe.is_one_chunk;
                    let original =
                        if is_copied { Some(original().map_err(SourceError::from)?) } else { None };
                    writer.use_dictionary(entries, piece.share(chunk.values), original)?;
                }
                continue;
            }
            let mut offered = None;
            if let Some(writer) =
                writer.as_mut().filter(|writer| may_copy && writer.would_copy(&header))
            {
                let original = original().map_err(SourceError::from)?;
                offered = Some(original.body.clone());
                writer.offer(original);
            }
            at.values += header.values as u64;
            let is_digested = cut.is_some_and(|cut| cut.offset == page_start.offset);
            let mut digest = if is_digested { None } else { digest.as_deref_mut() };
            let is_digest_due = pages.decode(&header, digest.as_deref_mut(), |batch| {
                if at.rows == 0 && !batch.starts_a_row() {
                    return Err(damaged("it starts in the middle of a row"));
                }
                let before = at.rows;
                at.rows += batch.rows() as u64;
                match (&mut writer, within(batch, before, piece, column)) {
                    (Some(writer), Some(batch)) => writer.push(batch),
                    _ => Ok(()),
                }
            })?;
            if let Some(digest) = digest.filter(|_| is_digest_due) {
                let copy = self.end_copy(&header, offered, writer.as_deref_mut())?;
                let stored = copy.as_deref().map(|bytes| StoredBody { bytes, codec });
                pages.digest(&header, stored, digest)?;
            }
            if at.rows > piece.rows.end && piece.rows.end < group.rows {
                *last_cut = Some(page_start);
                return Ok(());
            }
        }
        if at.rows != group.rows {
            return Err(SourceError::damaged(format!(
                "it has {} rows, and the footer claims {}",
                at.rows, group.rows
            ))
            .into());
        }
        Ok(())
    }
}

fn damaged(how: &str) -> ChunkError {
    SourceError::damaged(how).into()
}

/// The part of a batch that belongs to the piece's rows, given how many rows started before it.
fn within<'a>(
    mut batch: Batch<'a>,
    mut before: u64,
    piece: &Piece,
    column: &Column,
) -> Option<Batch<'a>> {
    if piece.is_whole() {
        return Some(batch);
    }
    if before <= piece.rows.start {
        batch = batch.split_after((piece.rows.start - before) as usize, column).1;
        before = piece.rows.start;
    }
    Some(batch.split_after(piece.rows.end.checked_sub(before)? as usize, column).0)
}

/// Decodes the pages of one source's chunk, each from `scratch.page`.
struct PageDecoder<'a> {
    job: &'a ColumnJob<'a>,
    scratch: &'a mut ReadScratch,
    library: Option<LibraryDecoder>,
    has_dictionary: bool,
}

impl PageDecoder<'_> {
    fn library<'l>(
        slot: &'l mut Option<LibraryDecoder>,
        column: &Column,
    ) -> Result<&'l mut LibraryDecoder, ChunkError> {
        Ok(match slot {
            Some(library) => library,
            none => none.insert(
                LibraryDecoder::new(column, DecodeMode::FingerprintsAndValues)
                    .map_err(ChunkError::Internal)?,
            ),
        })
    }

    /// Gives the entries if batches will point into them.
    fn load_dictionary(&mut self, header: &Header) -> Result<Option<&Entries>, ChunkError> {
        let column = self.job.column;
        let page = &self.scratch.page[..header.uncompressed];
        if std::mem::replace(&mut self.has_dictionary, true) {
            return Err(damaged("it has two dictionaries"));
        }
        if header.encoding != Encoding::PLAIN && !is_dictionary_coded(header.encoding) {
            return Err(SourceError::damaged(format!(
                "its dictionary has the encoding {}",
                header.encoding
            ))
            .into());
        }
        if column.physical != Type::BOOLEAN {
            self.scratch.dictionary.load(page, header.values, column.width)?;
        } else if header.values > 8 * page.len() {
            return Err(damaged("a dictionary has fewer values than its header claims"));
        }
        if self.job.engine == Engine::Pages && is_native(Encoding::RLE_DICTIONARY, column) {
            self.scratch.digest.load_dictionary(page, header.values, column)?;
            return Ok(Some(&self.scratch.dictionary));
        }
        Self::library(&mut self.library, column)?
            .feed_dictionary(Bytes::copy_from_slice(page), header.values);
        Ok(None)
    }

    /// The parquet crate's decoding goes into the `digest`. Ours must not: it gives true, for
    /// [`Self::digest`] to read the page again.
    fn decode(
        &mut self,
        header: &Header,
        mut digest: Option<&mut ColumnDigest>,
        mut take: impl FnMut(Batch) -> Result<(), ChunkError>,
    ) -> Result<bool, ChunkError> {
        let column = self.job.column;
        let scratch = &mut *self.scratch;
        let page = DataPage::split(header, &scratch.page[..header.uncompressed], column)?;
        let page_memory = self.job.recipe.room.page_memory;
        let most_values = (page_memory / BYTES_PER_VALUE_OF_A_ROW) as usize;
        if column.max_rep > 0 && header.values > most_values.min(limits::VALUES_AT_ONCE) {
            let longest = page.longest_row(column)?;
            if longest > most_values {
                return Err(ChunkError::NeedsMemory(BYTES_PER_VALUE_OF_A_ROW * longest as u64));
            }
        }
        let lacks_its_dictionary = is_dictionary_coded(header.encoding) && !self.has_dictionary;
        if lacks_its_dictionary
            || (self.job.engine == Engine::Pages && is_native(header.encoding, column))
        {
            // A page of nulls needs no dictionary. With an empty one, any index is found to be damage.
            let dictionary = if lacks_its_dictionary {
                &Entries::new(column.width)
            } else {
                &scratch.dictionary
            };
            decode_natively(&page, column, dictionary, &mut scratch.native, take)?;
            return Ok(true);
        }
        check_delta_headers(&page)?;
        let library = Self::library(&mut self.library, column)?;
        library.feed_data(&page);
        while library
            .next(&mut scratch.decoded)
            .map_err(|cause| SourceError::damaged(format!("a page can't be decoded: {cause}")))?
        {
            if let Some(digest) = &mut digest {
                digest.add_decoded(&scratch.decoded);
            }
            take(scratch.decoded.batch())?;
        }
        Ok(false)
    }

    /// `copy` is the page's body, if the output has that.
    fn digest(
        &mut self,
        header: &Header,
        copy: Option<StoredBody>,
        digest: &mut ColumnDigest,
    ) -> Result<(), SourceError> {
        let column = self.job.column;
        let ReadScratch { page, digest: buffers, .. } = &mut *self.scratch;
        let page = DataPage::split(header, &page[..header.uncompressed], column)?;
        match copy {
            Some(stored) => digest.add_copied_page(&page, stored, column, buffers),
            None => digest.add_page(&page, column, buffers),
        }
    }
}
