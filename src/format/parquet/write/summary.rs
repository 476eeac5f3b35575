//! What readers skip by: a chunk's statistics, column index and bloom filter.

use parquet::basic::Type;
use parquet::bloom_filter::Sbbf;

use super::bounds::{Bounds, is_less};
use super::page::Pending;
use super::recipe::Recipe;
use crate::format::parquet::footer::{Column, Order};
use crate::format::parquet::read::{Entries, plain_values};
use crate::format::parquet::thrift::{
    BINARY, FALSE, Fields, I64, TRUE, put_binary, put_int, put_struct,
};

/// Longer strings are cut to these lengths, in a chunk's statistics and in its column index.
const CHUNK_BOUND: usize = 1024;
const PAGE_BOUND: usize = 64;
const FALSE_POSITIVES: f64 = 0.01;
/// Enough bits for that rate.
const BLOOM_BITS_PER_VALUE: u64 = 11;

/// How the bounds of a column index run, from page to page.
const UNORDERED: i32 = 0;
const ASCENDING: i32 = 1;
const DESCENDING: i32 = 2;

struct PageSummary {
    nulls: u64,
    /// `None` for a page of nulls.
    bounds: Option<Bounds>,
}

pub struct ChunkSummary<'a> {
    column: &'a Column,
    nulls: u64,
    bounds: Option<Bounds>,
    /// Whether some values have no bounds, so that the chunk has none.
    unbounded: bool,
    /// `None` where no column index is made.
    pages: Option<Vec<PageSummary>>,
    bloom_filter: Option<Sbbf>,
    /// By dictionary index, whether the page at hand has it.
    in_page: Vec<bool>,
}

pub struct ChunkStatistics {
    nulls: u64,
    pub(super) bounds: Option<Bounds>,
    exact: [bool; 2],
    /// Whether the fields that old readers use, and compare as signed, would be true.
    fits_old_fields: bool,
}

impl<'a> ChunkSummary<'a> {
    pub fn new(column: &'a Column, recipe: &Recipe) -> Self {
        let mut bloom_filter = None;
        if let Some(values) = recipe.bloom_filter
            && column.physical != Type::BOOLEAN
        {
            let wanted = values.saturating_mul(BLOOM_BITS_PER_VALUE) / 8;
            let bytes = wanted.min(recipe.room.dictionary_bytes as u64 / 2);
            bloom_filter = Some(Sbbf::new_with_num_of_bytes(bytes as usize));
        }
        let pages = (recipe.column_index && column.order != Order::Undefined).then(Vec::new);
        Self {
            column,
            nulls: 0,
            bounds: None,
            unbounded: false,
            pages,
            bloom_filter,
            in_page: Vec::new(),
        }
    }

    pub fn add_page(&mut self, page: &Pending, dictionary: Option<&Entries>) {
        let bounds = match dictionary {
            // Looks at each used entry once. With a far larger dictionary than page, the next arm is quicker.
            Some(entries) if entries.len() <= 16 * page.indices.len() => {
                let mut in_page = std::mem::take(&mut self.in_page);
                in_page.clear();
                in_page.resize(entries.len().next_multiple_of(8), false);
                page.indices.iter().for_each(|index| in_page[*index as usize] = true);
                let used = in_page.as_chunks::<8>().0.iter().zip((0..).step_by(8)).flat_map(
                    |(eight, first)| {
                        let mut flags = u64::from_le_bytes(eight.map(u8::from));
                        std::iter::from_fn(move || {
                            let index = (flags != 0).then(|| first + flags.trailing_zeros() / 8)?;
                            flags &= flags - 1;
                            Some(index)
                        })
                    },
                );
                let bounds = self.add_values(used.map(|index| entries.get(index)));
                self.in_page = in_page;
                bounds
            }
            Some(entries) => self.add_values(page.indices.iter().map(|index| entries.get(*index))),
            None => {
                self.add_to_bloom_filter(plain_values(&page.plain, self.column.width));
                Bounds::of_plain(&page.plain, self.column)
            }
        };
        let nulls = (page.levels - page.values) as u64;
        self.nulls += nulls;
        self.unbounded |= bounds.is_none() && page.values > 0;
        if let Some(pages) = &mut self.pages {
            match bounds.as_ref().and_then(|bounds| bounds.cut(PAGE_BOUND, self.column)) {
                None if page.values > 0 => self.pages = None,
                bounds => pages.push(PageSummary { nulls, bounds }),
            }
        }
        match (&mut self.bounds, bounds) {
            (Some(ours), Some(page)) => ours.widen(page, self.column.order),
            (ours @ None, page) => *ours = page,
            (Some(_), None) => {}
        }
    }

    fn add_values<'v>(&mut self, values: impl Iterator<Item = &'v [u8]> + Clone) -> Option<Bounds> {
        self.add_to_bloom_filter(values.clone());
        Bounds::of(values, self.column)
    }

    fn add_to_bloom_filter<'v>(&mut self, values: impl Iterator<Item = &'v [u8]>) {
        if let Some(filter) = &mut self.bloom_filter {
            values.for_each(|value| filter.insert(value));
        }
    }

    pub fn statistics(&self) -> ChunkStatistics {
        let exact = if self.unbounded { None } else { self.bounds.as_ref() };
        let bounds = exact.and_then(|bounds| bounds.cut(CHUNK_BOUND, self.column));
        let both = exact.zip(bounds.as_ref());
        ChunkStatistics {
            nulls: self.nulls,
            exact: both
                .map_or([false; 2], |(exact, cut)| [exact.min == cut.min, exact.max == cut.max]),
            fits_old_fields: both.is_some_and(|(_, cut)| cut.min == cut.max)
                || self.column.order == Order::Signed
                || matches!(self.column.physical, Type::BOOLEAN | Type::FLOAT | Type::DOUBLE),
            bounds,
        }
    }

    pub fn column_index(&self) -> Option<Vec<u8>> {
        let pages = self.pages.as_ref()?;
        let bounded = pages.iter().filter_map(|page| page.bounds.as_ref());
        let rises = |one: &Bounds, next: &Bounds| {
            !is_less(self.column.order, &next.min, &one.min)
                && !is_less(self.column.order, &next.max, &one.max)
        };
        let boundary_order = if bounded.clone().is_sorted_by(|one, next| rises(one, next)) {
            ASCENDING
        } else if bounded.is_sorted_by(|one, next| rises(next, one)) {
            DESCENDING
        } else {
            UNORDERED
        };
        let mut index = Vec::new();
        put_struct(&mut index, |fields| {
            fields.list(1, TRUE, pages, |out, page| {
                out.push(if page.bounds.is_none() { TRUE } else { FALSE })
            });
            fields.list(2, BINARY, pages, |out, page| {
                put_binary(out, page.bounds.as_ref().map_or(&[], |bounds| &bounds.min))
            });
            fields.list(3, BINARY, pages, |out, page| {
                put_binary(out, page.bounds.as_ref().map_or(&[], |bounds| &bounds.max))
            });
            fields.i32(4, boundary_order);
            fields.list(5, I64, pages, |out, page| put_int(out, page.nulls as i64));
        });
        Some(index)
    }

    /// With its header.
    pub fn into_bloom_filter(self) -> parquet::errors::Result<Option<Vec<u8>>> {
        let Some(mut filter) = self.bloom_filter else {
            return Ok(None);
        };
        filter.fold_to_target_fpp(FALSE_POSITIVES);
        let mut bytes = Vec::new();
        filter.write(&mut bytes).map(|()| Some(bytes))
    }
}

impl ChunkStatistics {
    /// What its bounds take in a footer.
    pub fn bytes(&self) -> usize {
        let once = self.bounds.as_ref().map_or(0, |bounds| bounds.min.len() + bounds.max.len());
        if self.fits_old_fields { 2 * once } else { once }
    }

    pub fn write(&self, fields: &mut Fields) {
        if self.fits_old_fields
            && let Some(bounds) = &self.bounds
        {
            fields.binary(1, &bounds.max);
            fields.binary(2, &bounds.min);
        }
        fields.i64(3, self.nulls);
        if let Some(bounds) = &self.bounds {
            fields.binary(5, &bounds.max);
            fields.binary(6, &bounds.min);
            fields.bool(7, self.exact[1]);
            fields.bool(8, self.exact[0]);
        }
    }
}
