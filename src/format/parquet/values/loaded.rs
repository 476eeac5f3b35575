//! Columns in memory, as Parquet's levels and stored values, from which rows are taken in any order.

use std::ops::Range;

use super::field::Field;
use crate::format::parquet::footer::{Chunk, Column};
use crate::format::parquet::read::{Batch, Entries, Values};
use crate::rows::Value;

/// Of columns that are loaded together, since places in them are numbered in 32 bits.
pub const MOST_MEMORY: u64 = 1 << 30;
/// A slot from here on has no value, and gives its definition level instead.
const NO_VALUE: u32 = u32::MAX - u8::MAX as u32;
const BATCH_LEVELS: usize = 4096;
const BATCH_BYTES: usize = 128 << 10;
/// Rows of a repeated column are looked up so many at a time.
const ROWS_AT_ONCE: usize = 64;
/// A row of up to so many levels is copied in one step.
const SHORT_ROW: usize = 4;

/// About what a chunk takes once it is loaded, with the table by which its entries are renumbered.
pub fn loaded_bytes(chunk: &Chunk, column: &Column) -> u64 {
    let values = match column.width {
        Some(width) => chunk.values.saturating_mul(width as u64),
        None => chunk.uncompressed.saturating_add(4 * chunk.values.min(chunk.uncompressed / 4)),
    };
    let per_level = if column.max_rep > 0 { 12 } else { 8 };
    values.saturating_add(chunk.values.saturating_mul(per_level))
}

#[derive(Clone, Copy, Default)]
pub struct EntryUse {
    pub by_kept_row: bool,
    pub by_dropped_row: bool,
}

pub struct LoadedColumn {
    max_def: u8,
    /// The sources' dictionaries and plain values, as they came.
    pub entries: Entries,
    /// Where the last dictionary lies in `entries`.
    dictionary: Range<u32>,
    /// For each level, its place in `entries`.
    slots: Vec<u32>,
    /// Whether any slot may lack a value.
    has_nulls: bool,
    /// Both are empty unless the column repeats.
    reps: Vec<u8>,
    row_starts: Vec<u32>,
}

impl LoadedColumn {
    pub fn new(column: &Column, rows: usize) -> Self {
        Self {
            max_def: column.max_def,
            entries: Entries::new(column.width),
            dictionary: 0..0,
            slots: Vec::with_capacity(rows),
            has_nulls: false,
            reps: Vec::new(),
            row_starts: Vec::new(),
        }
    }

    pub fn bytes(&self) -> u64 {
        let places = self.slots.len() + self.row_starts.len() + self.entries.len();
        (self.entries.bytes().len() + self.reps.len() + 4 * places) as u64
    }

    pub fn levels(&self) -> usize {
        self.slots.len()
    }

    /// The indices of the next batches point into these entries.
    pub fn add_dictionary(&mut self, entries: &Entries) {
        let start = self.entries.len() as u32;
        self.entries.extend(entries.bytes());
        self.dictionary = start..self.entries.len() as u32;
    }

    pub fn last_dictionary(&self) -> impl Iterator<Item = &[u8]> {
        self.dictionary.clone().map(|index| self.entries.get(index))
    }

    /// For each of [`Self::entries`], given a flag for each row.
    pub fn entry_uses(&self, is_dropped: &[bool]) -> Vec<EntryUse> {
        let mut uses = vec![EntryUse::default(); self.entries.len()];
        for (row, is_dropped) in is_dropped.iter().enumerate() {
            for slot in self.slots[self.levels_of(row)].iter().filter(|slot| **slot < NO_VALUE) {
                let entry = &mut uses[*slot as usize];
                entry.by_dropped_row |= is_dropped;
                entry.by_kept_row |= !is_dropped;
            }
        }
        uses
    }

    pub fn push(&mut self, batch: Batch) {
        self.add_row_starts(batch.reps);
        self.has_nulls |= batch.values.count() < batch.levels;
        self.reps.extend_from_slice(batch.reps);
        match batch.values {
            Values::Plain { bytes, .. } => {
                let first = self.entries.len() as u32;
                self.entries.extend(bytes);
                self.add_slots(batch, |value| first + value as u32);
            }
            Values::Indices(indices, _) => {
                let first = self.dictionary.start;
                self.add_slots(batch, |value| first + indices.get(value).unwrap_or(&0));
            }
        }
    }

    fn add_row_starts(&mut self, reps: &[u8]) {
        let mut rows = self.row_starts.len();
        self.row_starts.resize(rows + reps.len(), 0);
        // Rows start at random, so this is quicker than a branch for each level.
        for (rep, level) in reps.iter().zip(self.slots.len() as u32..) {
            self.row_starts[rows] = level;
            rows += usize::from(*rep == 0);
        }
        self.row_starts.truncate(rows);
    }

    fn add_slots(&mut self, batch: Batch, slot_of: impl Fn(usize) -> u32) {
        if batch.values.count() == batch.levels {
            return self.slots.extend((0..batch.levels).map(slot_of));
        }
        let max_def = self.max_def;
        let mut value = 0;
        self.slots.extend(batch.defs.iter().map(|&def| {
            let slots = [NO_VALUE + u32::from(def), slot_of(value)];
            value += usize::from(def == max_def);
            slots[usize::from(def == max_def)]
        }));
    }

    fn levels_of(&self, row: usize) -> Range<usize> {
        let Some(start) = self.row_starts.get(row) else { return row..row + 1 };
        *start as usize..self.row_starts.get(row + 1).map_or(self.slots.len(), |end| *end as usize)
    }

    /// A column of only these rows, at least one, and of the entries that they use.
    pub fn copy_of(&self, rows: Range<usize>, width: Option<usize>) -> Self {
        let levels = self.levels_of(rows.start).start..self.levels_of(rows.end - 1).end;
        let mut used = Vec::new();
        let mut new_slots = foldhash::HashMap::default();
        let renumber = |&slot: &u32| {
            if slot >= NO_VALUE {
                return slot;
            }
            *new_slots.entry(slot).or_insert_with(|| {
                used.push(slot);
                used.len() as u32 - 1
            })
        };
        let slots = self.slots[levels.clone()].iter().map(renumber).collect();
        let mut plain = Vec::new();
        self.entries.expand(&used, &mut plain);
        let mut entries = Entries::new(width);
        entries.extend(&plain);
        let row_starts = self.row_starts.get(rows).unwrap_or_default();
        Self {
            max_def: self.max_def,
            entries,
            dictionary: 0..0,
            slots,
            has_nulls: self.has_nulls,
            row_starts: row_starts.iter().map(|start| start - levels.start as u32).collect(),
            reps: self.reps.get(levels).unwrap_or_default().to_vec(),
        }
    }

    /// Hands on these rows in batches of whole rows, as indices into [`Self::entries`].
    pub fn gather<E>(
        &self,
        mut rows: &[u32],
        mut take: impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut reps = Vec::new();
        let mut defs = Vec::new();
        let mut slots = Vec::new();
        while !rows.is_empty() {
            self.take_batch(&mut rows, &mut slots, &mut reps);
            let levels = slots.len();
            self.take_out_nulls(&mut slots, &mut defs);
            let values = Values::Indices(&slots, &self.entries);
            take(Batch { levels, reps: &reps, defs: &defs, values })?;
        }
        Ok(())
    }

    /// Leaves only the slots that have values, and gives the definition levels of all.
    fn take_out_nulls(&self, slots: &mut Vec<u32>, defs: &mut Vec<u8>) {
        defs.clear();
        if !self.has_nulls {
            return defs.resize(if self.max_def > 0 { slots.len() } else { 0 }, self.max_def);
        }
        let def = |slot: &u32| slot.checked_sub(NO_VALUE).unwrap_or(self.max_def.into());
        defs.extend(slots.iter().map(|slot| def(slot) as u8));
        // Nulls come at random, so this is quicker than a branch for each.
        let all = &mut slots[..];
        let mut values = 0;
        for level in 0..all.len() {
            let slot = all[level];
            all[values] = slot;
            values += usize::from(slot < NO_VALUE);
        }
        slots.truncate(values);
    }

    /// Takes a batch's worth from the front of `rows`, and gives their slots and repetition levels.
    fn take_batch(&self, rows: &mut &[u32], slots: &mut Vec<u32>, reps: &mut Vec<u8>) {
        slots.clear();
        reps.clear();
        let has_long_values = self.entries.longest() * BATCH_LEVELS > 4 * BATCH_BYTES;
        if self.reps.is_empty() && !has_long_values {
            let (batch, rest) = rows.split_at(rows.len().min(BATCH_LEVELS));
            slots.extend(batch.iter().map(|row| self.slots[*row as usize]));
            *rows = rest;
            return;
        }
        let mut bytes = 0;
        let mut ranges = Vec::with_capacity(ROWS_AT_ONCE);
        while !rows.is_empty() {
            // In a loop of their own, the cache misses of these lookups overlap.
            ranges.extend(rows.iter().take(ROWS_AT_ONCE).map(|row| self.levels_of(*row as usize)));
            for levels in ranges.drain(..) {
                *rows = &rows[1..];
                append_row(&self.slots, levels.clone(), slots);
                if !self.reps.is_empty() {
                    append_row(&self.reps, levels.clone(), reps);
                }
                if has_long_values {
                    let values = self.slots[levels].iter().filter(|slot| **slot < NO_VALUE);
                    bytes += values.map(|slot| self.entries.get(*slot).len()).sum::<usize>();
                }
                if slots.len() >= BATCH_LEVELS || bytes >= BATCH_BYTES {
                    return;
                }
            }
        }
    }
}

/// A copy of a fixed length needs no branch on the row's own, which could not be predicted.
#[inline(always)]
fn append_row<T: Copy>(all: &[T], levels: Range<usize>, out: &mut Vec<T>) {
    let len = out.len() + levels.len();
    match all[levels.start..].first_chunk::<SHORT_ROW>() {
        Some(short) if levels.len() <= SHORT_ROW => out.extend(*short),
        _ => out.extend_from_slice(&all[levels]),
    }
    out.truncate(len);
}

/// The same batch with its values in `buffer`.
pub fn expanded<'a>(batch: Batch<'a>, buffer: &'a mut Vec<u8>) -> Batch<'a> {
    let Values::Indices(indices, entries) = batch.values else { return batch };
    buffer.clear();
    entries.expand(indices, buffer);
    Batch { values: Values::Plain { bytes: buffer, count: indices.len() }, ..batch }
}

/// The columns that an order or a condition reads, by their numbers.
pub struct LoadedColumns(pub Vec<Option<LoadedColumn>>);

impl LoadedColumns {
    pub fn none_of(columns: &[Column]) -> Self {
        Self(columns.iter().map(|_| None).collect())
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().flatten().map(LoadedColumn::bytes).sum()
    }

    /// `None` for a null.
    #[inline]
    pub fn value(&self, field: &Field, row: usize) -> Option<Value<'_>> {
        let column = self.0[field.number].as_ref()?;
        let slot = column.slots[row];
        if slot < NO_VALUE { Some(field.value(column.entries.get(slot))) } else { None }
    }

    /// The field may also be a struct, a list or a map.
    pub fn is_null(&self, field: &Field, row: usize) -> bool {
        self.0[field.number].as_ref().is_none_or(|column| {
            let def = column.slots[column.levels_of(row).start].checked_sub(NO_VALUE);
            def.is_some_and(|def| def < field.level.into())
        })
    }
}
