//! What a chunk's statistics, page index and bloom filter claim, held against its values.
//! Readers skip rows by these claims, and answer MIN, MAX and COUNT from them.

use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ColumnChunkMetaData;

use super::mismatch::{Checked, ensure};
use super::page_index::{ASCENDING, DESCENDING, PageEntry, PageIndexes, PageLocation};
use crate::format::VerifyError;
use crate::format::parquet::copied_page::CopiedPage;
use crate::format::parquet::footer::Column;
use crate::format::parquet::rank::Rank;
use crate::storage::ReadAt;

const WRONG_BOUND: &str = "a bound in its statistics is wrong";
const WRONG_ENTRY: &str = "an entry of its column index is wrong";
const WRONG_LOCATION: &str = "an entry of its offset index is wrong";

/// What decoding a data page, or the source of a copied one, has shown.
pub struct DecodedPage {
    pub location: PageLocation,
    pub encoding: Encoding,
    pub starts_a_row: bool,
    pub values: u64,
    pub nulls: u64,
}

pub struct Claims<'a> {
    chunk: &'a ColumnChunkMetaData,
    column: &'a Column,
    bounds: Option<[Rank<'a>; 2]>,
    /// For each bound, whether it is said to be exact and no value has equalled it yet.
    awaited: [bool; 2],
    entries: Option<Vec<IndexEntry<'a>>>,
    locations: Option<Vec<PageLocation>>,
    bloom_filter: Option<Sbbf>,
    /// Of the pages that have ended.
    pages: usize,
    nulls: u64,
}

struct IndexEntry<'a> {
    /// `None` for a page of nulls.
    bounds: Option<[Rank<'a>; 2]>,
    nulls: u64,
}

fn ranks<'a>(bounds: [&'a [u8]; 2], column: &Column, otherwise: &str) -> Checked<[Rank<'a>; 2]> {
    Rank::of_bounds(bounds, column).ok_or_else(|| VerifyError::Mismatch(otherwise.into()))
}

fn index_entries<'a>(
    pages: &[PageEntry<'a>],
    boundary_order: i64,
    column: &Column,
) -> Checked<Vec<IndexEntry<'a>>> {
    let entry = |page: &PageEntry<'a>| {
        let bounds = (!page.is_all_null).then(|| ranks(page.bounds, column, WRONG_ENTRY));
        Ok(IndexEntry { bounds: bounds.transpose()?, nulls: page.nulls })
    };
    let entries: Vec<_> = pages.iter().map(entry).collect::<Checked<_>>()?;
    let bounds = entries.iter().filter_map(|entry| entry.bounds);
    let is_in_order = bounds.is_sorted_by(|one, next| match boundary_order {
        ASCENDING => one[0] <= next[0] && one[1] <= next[1],
        DESCENDING => one[0] >= next[0] && one[1] >= next[1],
        _ => true,
    });
    ensure(is_in_order, "its column index is not in the order that it claims").map(|()| entries)
}

impl<'a> Claims<'a> {
    pub fn of(
        chunk: &'a ColumnChunkMetaData,
        column: &'a Column,
        indexes: &'a PageIndexes,
        stored: &dyn ReadAt,
    ) -> Checked<Self> {
        let statistics = chunk.statistics();
        let bounds = statistics.and_then(|it| Some([it.min_bytes_opt()?, it.max_bytes_opt()?]));
        let (index, locations) = indexes.of(chunk)?;
        let entries = index.map(|index| index_entries(&index.pages, index.boundary_order, column));
        let bloom_filter = match chunk.bloom_filter_offset().zip(chunk.bloom_filter_length()) {
            Some((at, len)) => Some(Sbbf::from_bytes(&stored.read_at(at as u64, len as usize)?)?),
            None => None,
        };
        Ok(Self {
            chunk,
            column,
            bounds: bounds.map(|bounds| ranks(bounds, column, WRONG_BOUND)).transpose()?,
            awaited: statistics.map_or([false; 2], |it| [it.min_is_exact(), it.max_is_exact()]),
            entries: entries.transpose()?,
            locations,
            bloom_filter,
            pages: 0,
            nulls: 0,
        })
    }

    /// Whether anything is claimed of the values themselves.
    pub fn concern_values(&self) -> bool {
        self.has_bounds() || self.bloom_filter.is_some()
    }

    fn has_bounds(&self) -> bool {
        self.bounds.is_some() || self.entries.is_some()
    }

    /// Takes values of the current page. `values` gives the same ones each time.
    pub fn check_values<'v, I: Iterator<Item = &'v [u8]>>(
        &mut self,
        values: impl Fn() -> I,
    ) -> Checked {
        self.check_bloom_filter(|filter| values().all(|value| filter.check(value)))?;
        let order = self.column.order;
        self.check_extremes(|| Rank::extremes(values(), order))
    }

    /// The same for numbers of `width` bytes, given by their bits.
    pub fn check_numbers(&mut self, bits: &[u64], width: usize) -> Checked {
        self.check_bloom_filter(|filter| {
            bits.iter().all(|bits| filter.check(&bits.to_le_bytes()[..width]))
        })?;
        let order = self.column.order;
        self.check_extremes(|| Rank::extremes_of_numbers(bits.iter().copied(), width, order))
    }

    /// The same for all values of a copied page, of which only the extremes are known.
    pub fn check_copy(&mut self, copy: &CopiedPage) -> Checked {
        ensure(self.bloom_filter.is_none(), "its bloom filter can't be checked")?;
        self.check_extremes(|| copy.extremes())
    }

    fn check_bloom_filter(&self, has_all: impl FnOnce(&Sbbf) -> bool) -> Checked {
        ensure(self.bloom_filter.as_ref().is_none_or(has_all), "its bloom filter lacks a value")
    }

    fn check_extremes<'v>(&mut self, find: impl FnOnce() -> Option<[Rank<'v>; 2]>) -> Checked {
        if !self.has_bounds() {
            return Ok(());
        }
        let Some([least, greatest]) = find() else { return Ok(()) };
        if let Some([min, max]) = self.bounds {
            ensure(min <= least && greatest <= max, WRONG_BOUND)?;
            self.awaited = [self.awaited[0] && min != least, self.awaited[1] && max != greatest];
        }
        let holds = |entries: &Vec<IndexEntry>| {
            let bounds = entries.get(self.pages).and_then(|entry| entry.bounds);
            bounds.is_some_and(|[min, max]| min <= least && greatest <= max)
        };
        ensure(self.entries.as_ref().is_none_or(holds), WRONG_ENTRY)
    }

    pub fn end_page(&mut self, page: &DecodedPage) -> Checked {
        if let Some(entries) = &self.entries {
            let is_true = |entry: &IndexEntry| {
                entry.nulls == page.nulls && entry.bounds.is_some() == (page.values > 0)
            };
            ensure(entries.get(self.pages).is_some_and(is_true), WRONG_ENTRY)?;
        }
        if let Some(locations) = &self.locations {
            let is_there = locations.get(self.pages) == Some(&page.location);
            ensure(is_there && page.starts_a_row, WRONG_LOCATION)?;
        }
        // Readers skip a chunk by its dictionary if these name no other encoding.
        let counted = self.chunk.page_encoding_stats_mask();
        ensure(
            self.chunk.encodings_mask().is_set(page.encoding)
                && counted.is_none_or(|counted| counted.is_set(page.encoding)),
            "its footer leaves out the encoding of a page",
        )?;
        ensure(
            self.pages > 0 || page.location.offset as i64 == self.chunk.data_page_offset(),
            "its first page is not where its footer says",
        )?;
        self.pages += 1;
        self.nulls += page.nulls;
        Ok(())
    }

    pub fn end_chunk(self) -> Checked {
        ensure(self.awaited == [false; 2], WRONG_BOUND)?;
        ensure(self.entries.is_none_or(|entries| entries.len() == self.pages), WRONG_ENTRY)?;
        ensure(self.locations.is_none_or(|pages| pages.len() == self.pages), WRONG_LOCATION)?;
        let nulls = self.chunk.statistics().and_then(|statistics| statistics.null_count_opt());
        ensure(nulls.is_none_or(|nulls| nulls == self.nulls), "its count of nulls is wrong")
    }
}
