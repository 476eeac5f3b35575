//! Goes through one stored chunk, for the digest and for the check of its claims.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Type;
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;

use super::claims::{Claims, DecodedPage};
use super::dictionary::{StoredDictionary, decoder};
use super::mismatch::{Checked, ensure};
use super::page_index::PageLocation;
use super::stored_chunk::StoredChunk;
use crate::format::VerifyError;
use crate::format::parquet::codec::Codec;
use crate::format::parquet::copied_page::{CopiedPage, StoredBody};
use crate::format::parquet::digest::{ColumnDigest, Sum};
use crate::format::parquet::footer::Column;
use crate::format::parquet::read::{Decoded, LibraryDecoder, is_dictionary_coded};

/// What a column's chunks have shown so far.
pub struct ColumnProgress<'a> {
    digest: ColumnDigest,
    /// Those that are still to come.
    copied_pages: &'a [CopiedPage],
}

impl<'a> ColumnProgress<'a> {
    pub fn new(copied_pages: &'a [CopiedPage]) -> Self {
        Self { digest: ColumnDigest::default(), copied_pages }
    }

    /// What the next data page must be, if it is a copy.
    fn due_copy(&self) -> Option<&'a CopiedPage> {
        self.copied_pages.first().filter(|copy| copy.place == self.digest.levels())
    }

    pub fn finish(self) -> Checked<Sum> {
        ensure(self.copied_pages.is_empty(), "it lacks a page that was copied")?;
        Ok(self.digest.sum())
    }
}

/// Gives the number of rows.
pub fn check_chunk(
    stored: StoredChunk,
    chunk: &ColumnChunkMetaData,
    column: &Column,
    claims: Claims,
    decoded: &mut Decoded,
    progress: &mut ColumnProgress,
) -> Checked<u64> {
    let stored = Arc::new(stored);
    let mut pages = SerializedPageReader::new(stored.clone(), chunk, 0, None)?;
    let mut check = ChunkCheck {
        stored: &stored,
        chunk,
        column,
        claims,
        direct: decoder(column)?,
        dictionary: None,
        rows: 0,
        levels: 0,
    };
    loop {
        if let Some(copy) = progress.due_copy().filter(|_| check.awaits_data_page()) {
            pages.skip_next_page()?;
            check.copied_page(copy)?;
            progress.copied_pages = &progress.copied_pages[1..];
            continue;
        }
        match pages.get_next_page()? {
            Some(Page::DictionaryPage { buf, num_values, .. }) => {
                check.dictionary_page(buf, num_values, decoded)?
            }
            Some(page) => check.data_page(page, decoded, &mut progress.digest)?,
            None => break,
        }
    }
    ensure(check.levels as i64 == chunk.num_values(), "its number of values differs")?;
    check.claims.end_chunk().map(|()| check.rows)
}

struct ChunkCheck<'a> {
    stored: &'a StoredChunk,
    chunk: &'a ColumnChunkMetaData,
    column: &'a Column,
    claims: Claims<'a>,
    /// For the pages that don't use the dictionary.
    direct: LibraryDecoder,
    dictionary: Option<StoredDictionary>,
    /// Of the pages so far.
    rows: u64,
    levels: u64,
}

/// The fingerprint of a number is the number itself, so the claims need no other copy of it.
fn number_width(column: &Column) -> Option<usize> {
    match column.physical {
        Type::INT96 | Type::FIXED_LEN_BYTE_ARRAY => None,
        _ => column.width,
    }
}

impl ChunkCheck<'_> {
    fn awaits_data_page(&self) -> bool {
        let awaits_dictionary =
            self.chunk.dictionary_page_offset().is_some() && self.dictionary.is_none();
        !awaits_dictionary && (self.levels as i64) < self.chunk.num_values()
    }

    fn dictionary_page(&mut self, page: Bytes, count: u32, decoded: &mut Decoded) -> Checked {
        let is_first = self.dictionary.is_none() && self.levels == 0;
        ensure(is_first, "its dictionary is not its first page")?;
        let needs_bytes = number_width(self.column).is_none() && self.claims.concern_values();
        self.dictionary =
            Some(StoredDictionary::decode(page, count, self.column, needs_bytes, decoded)?);
        Ok(())
    }

    /// Counts the levels of the data page that the reader has come to, and says where it lies.
    fn begin_page(&mut self, levels: u64) -> Checked<PageLocation> {
        self.levels += levels;
        ensure(self.levels as i64 <= self.chunk.num_values(), "its number of values differs")?;
        let (offset, header) = self.stored.last_page()?;
        let len = (header.len + header.compressed) as u64;
        Ok(PageLocation { offset, len, first_row: self.rows })
    }

    fn copied_page(&mut self, copy: &CopiedPage) -> Checked {
        let (offset, header) = self.stored.last_page()?;
        let bytes = self.stored.get_bytes(offset + header.len as u64, header.compressed)?;
        let codec = Codec::from_id(self.chunk.compression_codec() as u8);
        let is_as_copied = |codec| copy.is_stored_as(&header, StoredBody { bytes: &bytes, codec });
        ensure(codec.is_ok_and(is_as_copied), "a page that was copied differs")?;
        let location = self.begin_page(copy.levels as u64)?;
        self.rows += copy.levels as u64;
        self.claims.check_copy(copy)?;
        self.claims.end_page(&DecodedPage {
            location,
            encoding: header.encoding,
            starts_a_row: true,
            values: copy.values as u64,
            nulls: (copy.levels - copy.values) as u64,
        })
    }

    fn data_page(
        &mut self,
        page: Page,
        decoded: &mut Decoded,
        digest: &mut ColumnDigest,
    ) -> Checked {
        let counts_in_header = match page {
            Page::DataPageV2 { num_rows, num_nulls, .. } => Some([num_rows, num_nulls]),
            _ => None,
        };
        let levels = u64::from(page.num_values());
        let location = self.begin_page(levels)?;
        let encoding = page.encoding();
        let (decoder, mut entries) = match &mut self.dictionary {
            Some(StoredDictionary { decoder, entries }) if is_dictionary_coded(encoding) => {
                (decoder, entries.as_mut())
            }
            _ => (&mut self.direct, None),
        };
        let mut starts_a_row = None;
        let mut rows = 0;
        let mut values = 0;
        decoder.feed(page);
        while decoder.next(decoded).map_err(VerifyError::Mismatch)? {
            match (&mut entries, number_width(self.column)) {
                (Some(entries), _) => entries.look_up(&mut decoded.fingerprints),
                (None, Some(width)) => self.claims.check_numbers(&decoded.fingerprints, width)?,
                (None, None) => self.claims.check_values(|| decoder.values())?,
            }
            starts_a_row.get_or_insert(decoded.batch().starts_a_row());
            rows += decoded.batch().rows() as u64;
            values += decoded.fingerprints.len() as u64;
            digest.add_decoded(decoded);
        }
        if let Some(entries) = entries {
            entries.end_page(&mut self.claims)?;
        }
        self.rows += rows;
        let nulls = levels - values;
        ensure(
            counts_in_header.is_none_or(|said| said.map(u64::from) == [rows, nulls]),
            "a page's count of rows or nulls is wrong",
        )?;
        let starts_a_row = starts_a_row == Some(true);
        self.claims.end_page(&DecodedPage { location, encoding, starts_a_row, values, nulls })
    }
}
