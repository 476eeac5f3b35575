//! One column chunk of the output: where its pages end, which have a dictionary, and which are
//! copied from their source.
//!
//! Pages start at rows. Those with a dictionary come first, and wait until it is complete, because
//! it has to be stored before them.

use bytes::Bytes;

use super::dictionary::Dictionary;
use super::metadata::{ChunkLayout, WrittenChunk};
use super::page::{Finished, Original, PageMaker, Pending, Style};
use super::recipe::Recipe;
use super::renumbering::Renumbering;
use super::summary::ChunkSummary;
use crate::format::SourceError;
use crate::format::parquet::codec::Codec;
use crate::format::parquet::error::ChunkError;
use crate::format::parquet::footer::{Column, ONE_LIST_PER_FILE, Order};
use crate::format::parquet::limits;
use crate::format::parquet::memory::COPIES_OF_A_PAGE;
use crate::format::parquet::read::{Batch, Entries, Header, PageKind, Values, is_dictionary_coded};

/// As parquet-java and Arrow have it, so that a page index stays as fine as theirs.
const PAGE_ROWS: usize = 20_000;
/// A page with this many bytes or values gains nothing from being joined to others.
const WELL_MADE_BYTES: usize = 32 << 10;
const WELL_MADE_VALUES: usize = 10_000;
/// A copied page may be this many times as large as one of ours.
const COPY_SLACK: usize = 8;
/// From this many values on, a dictionary is judged by how many of them are distinct.
const TRIAL_VALUES: u64 = 4096;

#[derive(Default)]
pub struct WriteBuffers {
    page: Pending,
    maker: PageMaker,
    renumbering: Renumbering,
    expanded: Vec<u8>,
}

/// How the current source's dictionary relates to ours.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mapping {
    NoDictionary,
    Same,
    Renumbered,
    RenumberedOnUse,
    ByValue,
}

pub struct ChunkWriter<'a> {
    column: &'a Column,
    recipe: &'a Recipe,
    buffers: &'a mut WriteBuffers,
    out: &'a mut dyn FnMut(Bytes) -> Result<(), ChunkError>,
    style: Style,
    /// `Some` while new pages are dictionary-coded.
    dictionary: Option<Dictionary>,
    /// Whether the next page is to do without the dictionary.
    leaving_dictionary: bool,
    /// Whether values were added to the dictionary one by one, and not as a source's whole dictionary.
    took_single_values: bool,
    mapping: Mapping,
    /// The stored dictionary, if the next chunk must continue it.
    categories: Option<Entries>,
    waiting: Vec<Finished>,
    /// The source's page whose values come next, and the one whose values are pending.
    offered: Option<Original>,
    original: Option<Original>,
    values: u64,
    layout: ChunkLayout,
    summary: ChunkSummary<'a>,
}

fn internal(error: impl std::fmt::Display) -> ChunkError {
    ChunkError::Internal(error.to_string())
}

fn mostly_distinct(entries: usize, values: u64) -> bool {
    entries as u64 > values - values / 10
}

impl<'a> ChunkWriter<'a> {
    pub fn new(
        column: &'a Column,
        recipe: &'a Recipe,
        buffers: &'a mut WriteBuffers,
        out: &'a mut dyn FnMut(Bytes) -> Result<(), ChunkError>,
    ) -> Self {
        buffers.page.clear();
        Self {
            style: Style { v2: false, checksums: false, packing: recipe.packing },
            dictionary: recipe.tries_dictionary(column).then(|| Dictionary::new(column.width)),
            leaving_dictionary: false,
            took_single_values: false,
            mapping: Mapping::NoDictionary,
            categories: None,
            waiting: Vec::new(),
            offered: None,
            original: None,
            values: 0,
            layout: ChunkLayout::default(),
            summary: ChunkSummary::new(column, recipe),
            column,
            recipe,
            buffers,
            out,
        }
    }

    /// Starts the dictionary with the previous chunk's `categories`, so that they keep their indices.
    pub fn continue_categories(&mut self, categories: &Entries) {
        if let Some(dictionary) = &mut self.dictionary {
            dictionary.index_all(categories.bytes(), self.column.width, &mut Vec::new());
        }
    }

    pub fn start_source(&mut self) {
        self.mapping = Mapping::NoDictionary;
    }

    /// Takes the output's style from a source's page: the version and framing of the first, and
    /// checksums once any has them.
    pub fn imitate(&mut self, header: &Header, bare_lz4: bool) {
        self.style.checksums |= header.checksum.is_some();
        if self.is_empty() {
            self.style.v2 = header.kind == PageKind::V2;
            self.style.packing.bare_lz4 = bare_lz4 && self.recipe.packing.codec == Codec::Lz4;
        }
    }

    fn is_empty(&self) -> bool {
        self.layout.pages.is_empty() && self.buffers.page.levels == 0
    }

    fn is_frozen(&self) -> bool {
        self.layout.dictionary.is_some()
    }

    /// Prepares for indices into `entries`, of which `values` or fewer are to come.
    pub fn use_dictionary(
        &mut self,
        entries: &Entries,
        values: u64,
        original: Option<Original>,
    ) -> Result<(), ChunkError> {
        self.mapping = Mapping::ByValue;
        let Some(dictionary) = &mut self.dictionary else {
            return Ok(());
        };
        if self.recipe.is_one_chunk && dictionary.entries.len() == 0 {
            *dictionary = Dictionary::frozen(entries.clone());
            self.mapping = Mapping::Same;
            return self.store_dictionary(original);
        }
        let mostly_unused_or_distinct =
            entries.len() as u64 >= TRIAL_VALUES && mostly_distinct(entries.len(), values);
        if self.recipe.categories.is_none() && mostly_unused_or_distinct {
            self.leaving_dictionary |= self.values == 0 && entries.len() as u64 <= values;
            return Ok(());
        }
        self.judge_dictionary();
        if self.leaving_dictionary {
            return Ok(());
        }
        let Some(dictionary) = &mut self.dictionary else { return Ok(()) };
        if self.recipe.omits_unused_entries && self.recipe.categories.is_none() {
            self.buffers.renumbering.await_uses(entries);
            self.mapping = Mapping::RenumberedOnUse;
            self.took_single_values = true;
            return Ok(());
        }
        let was_empty = dictionary.entries.len() == 0;
        let is_same = self.buffers.renumbering.add_all(entries, dictionary, self.column.width);
        self.mapping = if is_same { Mapping::Same } else { Mapping::Renumbered };
        let is_exceeded = |most: usize| dictionary.entries.len() > most.max(entries.len());
        if !was_empty && self.recipe.categories.is_some_and(is_exceeded) {
            return Err(ChunkError::TooManyCategories);
        }
        Ok(())
    }

    /// Gives the dictionary up if it is too large or gains little. Call it only once the values that
    /// use its entries are counted in `self.values`.
    fn judge_dictionary(&mut self) {
        let Some(dictionary) = &self.dictionary else { return };
        self.leaving_dictionary |= dictionary.bytes() > self.recipe.room.dictionary_bytes
            || (self.values >= TRIAL_VALUES
                && self.recipe.categories.is_none()
                && mostly_distinct(dictionary.entries.len(), self.values));
    }

    /// Whether this page, compressed as ours are, is worth copying as it is.
    pub fn would_copy(&self, header: &Header) -> bool {
        let most = COPY_SLACK * self.recipe.room.page_bytes;
        let well_made = (header.uncompressed >= WELL_MADE_BYTES
            || header.values >= WELL_MADE_VALUES)
            && header.uncompressed.max(header.values) <= most
            && (header.kind == PageKind::V2) == self.style.v2
            && (header.is_compressed || self.style.packing.codec == Codec::None);
        let keeps_dictionary = self.dictionary.is_some() && !self.leaving_dictionary;
        if !well_made {
            return false;
        }
        if is_dictionary_coded(header.encoding) {
            return keeps_dictionary && self.mapping == Mapping::Same;
        }
        // Its writer gave up a dictionary, or none of the sources' writers kept one.
        let ends_dictionary = self.mapping != Mapping::NoDictionary
            || (self.is_empty() && !self.recipe.encodings.has_dictionary());
        header.encoding == self.recipe.direct && (!keeps_dictionary || ends_dictionary)
    }

    /// Says that the next batches are all of this page, for which [`Self::would_copy`] holds.
    pub fn offer(&mut self, page: Original) {
        self.offered = Some(page);
    }

    pub fn push(&mut self, mut batch: Batch) -> Result<(), ChunkError> {
        if batch.levels == 0 {
            return Ok(());
        }
        if let Some(offered) = self.offered.take()
            && batch.starts_a_row()
        {
            self.leaving_dictionary |= !is_dictionary_coded(offered.header.encoding);
            self.end_page()?;
            self.original = Some(offered);
            return self.append(batch);
        }
        self.leaving_dictionary |=
            self.is_frozen() && matches!(batch.values, Values::Plain { count: 1.., .. });
        if self.page_is_due() {
            let rest_of_row;
            (rest_of_row, batch) = batch.split_after(0, self.column);
            self.append(rest_of_row)?;
            if batch.levels == 0 {
                return Ok(());
            }
            self.end_page()?;
        }
        self.append(batch)
    }

    /// Ends the page that was offered and pushed, and with it a row. True if it is stored as it was.
    pub fn end_copied_page(&mut self) -> Result<bool, ChunkError> {
        Ok(self.original.is_some() && self.end_page()?)
    }

    fn page_is_due(&self) -> bool {
        let page = &self.buffers.page;
        let page_bytes = self.recipe.room.page_bytes;
        match &self.original {
            Some(original) => {
                page.levels >= original.header.values || page.bytes() > 2 * COPY_SLACK * page_bytes
            }
            None => {
                page.rows >= PAGE_ROWS
                    || page.bytes() >= page_bytes
                    || (self.leaving_dictionary && self.dictionary.is_some())
            }
        }
    }

    fn append(&mut self, batch: Batch) -> Result<(), ChunkError> {
        self.check_memory(&batch)?;
        let is_frozen = self.is_frozen();
        let WriteBuffers { page, renumbering, expanded, .. } = &mut *self.buffers;
        page.levels += batch.levels;
        page.rows += batch.rows();
        page.values += batch.values.count();
        page.reps.extend_from_slice(batch.reps);
        page.defs.extend_from_slice(batch.defs);
        self.values += batch.values.count() as u64;
        let mut may_have_grown = false;
        match (batch.values, &mut self.dictionary, self.mapping) {
            (values, ..) if values.count() == 0 => {}
            (Values::Plain { bytes, .. }, None, _) => page.plain.extend_from_slice(bytes),
            (Values::Indices(indices, entries), None, _) => {
                entries.expand(indices, &mut page.plain)
            }
            (Values::Indices(indices, _), Some(_), Mapping::Same) => {
                page.indices.extend_from_slice(indices)
            }
            (Values::Indices(indices, _), Some(_), Mapping::Renumbered) => {
                renumbering.apply(indices, &mut page.indices)
            }
            (Values::Indices(indices, entries), Some(dictionary), Mapping::RenumberedOnUse) => {
                renumbering.add_used(indices, entries, dictionary, self.column.width);
                renumbering.apply(indices, &mut page.indices);
                self.leaving_dictionary |= dictionary.bytes() > self.recipe.room.dictionary_bytes;
            }
            // The source left its dictionary in the middle of a row, where our page can't end.
            (Values::Plain { bytes, .. }, Some(dictionary), _) if is_frozen => {
                dictionary.entries.expand(&std::mem::take(&mut page.indices), &mut page.plain);
                page.plain.extend_from_slice(bytes);
                self.dictionary = None;
            }
            (Values::Plain { bytes, .. }, Some(dictionary), _) => {
                dictionary.index_all(bytes, self.column.width, &mut page.indices);
                may_have_grown = true;
                self.took_single_values = true;
            }
            (Values::Indices(indices, entries), Some(dictionary), _) => {
                expanded.clear();
                entries.expand(indices, expanded);
                dictionary.index_all(expanded, self.column.width, &mut page.indices);
                may_have_grown = true;
            }
        }
        if page.bytes() > limits::PAGE_BYTES {
            let fault = SourceError::past_limit("the size of one row's values", limits::PAGE_BYTES);
            return Err(fault.into());
        }
        if may_have_grown {
            self.judge_dictionary();
        }
        Ok(())
    }

    /// A page can't end within a row, so one huge row can need more memory than there is.
    fn check_memory(&self, batch: &Batch) -> Result<(), ChunkError> {
        let room = self.recipe.room;
        let coming = if let Values::Plain { bytes, .. } = batch.values { bytes.len() } else { 0 };
        let bytes = self.buffers.page.bytes() + coming;
        let needed = COPIES_OF_A_PAGE * bytes as u64;
        if bytes > 3 * COPY_SLACK * room.page_bytes && needed > room.page_memory {
            return Err(ChunkError::NeedsMemory(needed));
        }
        Ok(())
    }

    /// True if the page is stored as its source had it.
    fn end_page(&mut self) -> Result<bool, ChunkError> {
        if self.leaving_dictionary {
            self.drop_dictionary_if_useless();
        }
        let is_copied = self.store_page()?;
        if self.leaving_dictionary && self.dictionary.is_some() {
            self.store_dictionary(None)?;
            self.dictionary = None;
        }
        Ok(is_copied)
    }

    /// Makes the pending page plain, if it is the dictionary's only one and no larger for it.
    fn drop_dictionary_if_useless(&mut self) {
        let page = &mut self.buffers.page;
        let Some(Dictionary { entries, .. }) = &self.dictionary else { return };
        let is_needed = !self.layout.pages.is_empty() || self.layout.dictionary.is_some();
        if is_needed || (self.recipe.categories.is_some() && entries.len() > 0) {
            return;
        }
        let framing = if self.column.width.is_none() { 4 } else { 0 };
        let plain: usize =
            page.indices.iter().map(|index| framing + entries.get(*index).len()).sum();
        if plain <= entries.bytes().len() + entries.bytes().len() / 8 {
            entries.expand(&page.indices, &mut page.plain);
            page.indices.clear();
            self.dictionary = None;
            self.original = None;
        }
    }

    fn store_page(&mut self) -> Result<bool, ChunkError> {
        let entries = self.dictionary.as_ref().map(|dictionary| &dictionary.entries);
        let encoding = match entries {
            Some(_) => self.recipe.index_encoding(self.style.v2),
            None => self.recipe.direct,
        };
        let WriteBuffers { page, maker, .. } = &mut *self.buffers;
        if page.levels == 0 {
            return Ok(false);
        }
        let original = self.original.take().filter(|original| {
            let is_whole = original.header.values == page.levels && page.values > 0;
            is_whole && is_dictionary_coded(original.header.encoding) == entries.is_some()
        });
        let is_copied = original.is_some();
        let size = entries.map_or(0, Entries::len);
        let finished = maker
            .data(page, self.column, encoding, size, original, self.style)
            .map_err(internal)?;
        self.summary.add_page(page, entries);
        self.layout.add_page(&finished, page, encoding);
        page.clear();
        if self.dictionary.is_some() && !self.is_frozen() {
            self.waiting.push(finished);
            self.leaving_dictionary |= self.layout.len > self.recipe.room.waiting_bytes as u64;
        } else {
            self.send(finished)?;
        }
        Ok(is_copied)
    }

    fn store_dictionary(&mut self, original: Option<Original>) -> Result<(), ChunkError> {
        if self.is_frozen() {
            return Ok(());
        }
        let Some(dictionary) = &mut self.dictionary else { return Ok(()) };
        let encoding = self.recipe.dictionary_page_encoding(self.style.v2);
        let is_float = self.column.order == Order::Float && self.recipe.categories.is_none();
        if is_float
            && self.took_single_values
            && let Some(width) = self.column.width
        {
            dictionary.pair_zeros(width);
        }
        let entries = &dictionary.entries;
        self.categories =
            (self.recipe.categories == Some(ONE_LIST_PER_FILE)).then(|| entries.clone());
        let page = self
            .buffers
            .maker
            .dictionary(entries, encoding, original, self.style)
            .map_err(internal)?;
        self.layout.add_dictionary(&page, encoding);
        self.send(page)?;
        std::mem::take(&mut self.waiting).into_iter().try_for_each(|page| self.send(page))
    }

    fn send(&mut self, page: Finished) -> Result<(), ChunkError> {
        (self.out)(page.header)?;
        (self.out)(page.body)
    }

    pub fn finish(mut self) -> Result<WrittenChunk, ChunkError> {
        self.leaving_dictionary = true;
        self.end_page()?;
        Ok(WrittenChunk {
            layout: self.layout,
            codec: self.style.packing.codec,
            v2: self.style.v2,
            statistics: self.summary.statistics(),
            column_index: self.summary.column_index(),
            has_offset_index: self.recipe.offset_index,
            bloom_filter: self.summary.into_bloom_filter().map_err(internal)?,
            keys: self.recipe.keys.clone(),
            categories: self.categories,
            geo: self.recipe.geo.clone().map(Box::new),
        })
    }
}
