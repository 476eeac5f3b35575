//! What ties an output that lacks rows, or has them in another order, to its sources.
//!
//! A witness makes a [`ColumnDigest`] of all that the merge's decoder hands on. That has to equal
//! the digest of the sources' pages, which shares no code with the decoder.
//!
//! Where rows only go, a [`KeptWitness`] also digests those that stay. It picks them by itself, and
//! shares no code with `kept_rows.rs`. The stored file must have that digest.
//!
//! Where rows move, they are numbered as the sources have them, and carry that number through the
//! sort. A [`Witness`] adds up a hash of each level and value with its row's number. If every
//! column's sum is the same for the sources' kept rows and for the output, each kept row is there
//! once and whole. So the permutation is checked, not trusted. The stored file must have the digest
//! of the output's witness.

use std::hint::select_unpredictable;

use parquet::basic::Type;

use super::digest::ColumnDigest;
use super::fingerprint::fingerprint;
use super::footer::Column;
use super::read::{Batch, Entries, Values, plain_values};

pub const READINGS_DIFFER: &str = "two readings of its sources differ";

/// The fingerprints of a dictionary, and of the batch at hand.
#[derive(Default)]
struct Fingerprints {
    dictionary: Vec<u64>,
    batch: Vec<u64>,
}

fn fingerprint_all(plain: &[u8], column: &Column, out: &mut Vec<u64>) {
    fn fixed<const WIDTH: usize>(plain: &[u8], is_number: bool, out: &mut Vec<u64>) {
        out.extend(plain.as_chunks::<WIDTH>().0.iter().map(|it| fingerprint(it, is_number)));
    }
    let is_number = !matches!(column.physical, Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY);
    out.clear();
    match column.width {
        Some(1) => fixed::<1>(plain, is_number, out),
        Some(4) => fixed::<4>(plain, is_number, out),
        Some(8) => fixed::<8>(plain, is_number, out),
        Some(12) => fixed::<12>(plain, is_number, out),
        width => out.extend(plain_values(plain, width).map(|it| fingerprint(it, is_number))),
    }
}

impl Fingerprints {
    /// Adds the batch to the digest. Gives its values' fingerprints and one more, which nulls at the
    /// end can read and make nothing of.
    fn digest(&mut self, batch: Batch, column: &Column, digest: &mut ColumnDigest) -> &mut [u64] {
        match batch.values {
            Values::Plain { bytes, .. } => fingerprint_all(bytes, column, &mut self.batch),
            Values::Indices(indices, _) => {
                self.batch.clear();
                self.batch.extend(indices.iter().map(|index| self.dictionary[*index as usize]));
            }
        }
        digest.add(batch.reps, batch.defs, &self.batch);
        self.batch.push(0);
        &mut self.batch
    }
}

#[derive(Clone, Default)]
pub struct KeptWitness {
    pub all_rows: ColumnDigest,
    pub kept_rows: ColumnDigest,
}

/// Memory that is used again for piece after piece.
#[derive(Default)]
pub struct WatchBuffers {
    fingerprints: Fingerprints,
    reps: Vec<u8>,
    defs: Vec<u8>,
}

/// Shows a [`KeptWitness`] the batches of one column of one piece.
pub struct KeptWatch<'a> {
    witness: &'a mut KeptWitness,
    column: &'a Column,
    buffers: &'a mut WatchBuffers,
    /// How many rows have started.
    rows: usize,
}

impl<'a> KeptWatch<'a> {
    pub fn new(
        witness: &'a mut KeptWitness,
        column: &'a Column,
        buffers: &'a mut WatchBuffers,
    ) -> Self {
        Self { witness, column, buffers, rows: 0 }
    }

    /// The indices of the next batches point into these entries.
    pub fn use_dictionary(&mut self, entries: &Entries) {
        fingerprint_all(entries.bytes(), self.column, &mut self.buffers.fingerprints.dictionary);
    }

    /// `is_dropped` has a flag for each row of the piece.
    pub fn add(&mut self, batch: Batch, is_dropped: &[bool]) {
        let WatchBuffers { fingerprints, reps, defs } = &mut *self.buffers;
        let values = fingerprints.digest(batch, self.column, &mut self.witness.all_rows);
        let mut kept_values = 0;
        if batch.reps.is_empty() && batch.values.count() == batch.levels {
            for (value, is_dropped) in is_dropped[self.rows..][..batch.levels].iter().enumerate() {
                values[kept_values] = values[value];
                kept_values += usize::from(!is_dropped);
            }
            self.rows += batch.levels;
            // Without a null, all levels are the same.
            let defs = batch.defs.get(..kept_values).unwrap_or_default();
            return self.witness.kept_rows.add(&[], defs, &values[..kept_values]);
        }

        reps.resize(batch.levels, 0);
        defs.resize(batch.levels, 0);
        let mut rows = self.rows;
        let mut value = 0;
        let mut kept_levels = 0;
        for (level, &def) in batch.defs.iter().enumerate() {
            let rep = *batch.reps.get(level).unwrap_or(&0);
            rows += usize::from(rep == 0);
            let is_kept = !is_dropped[rows - 1];
            let has_value = def == self.column.max_def;
            reps[kept_levels] = rep;
            defs[kept_levels] = def;
            kept_levels += usize::from(is_kept);
            values[kept_values] = values[value];
            kept_values += usize::from(is_kept & has_value);
            value += usize::from(has_value);
        }
        self.rows = rows;
        let reps = &reps[..kept_levels.min(batch.reps.len())];
        self.witness.kept_rows.add(reps, &defs[..kept_levels], &values[..kept_values]);
    }
}

#[derive(Clone, Default)]
pub struct Witness {
    pub digest: ColumnDigest,
    pub rows_sum: u64,
}

/// Shows a [`Witness`] the batches of a column.
pub struct Watch<'a> {
    witness: &'a mut Witness,
    column: &'a Column,
    fingerprints: Fingerprints,
    /// How many rows have started.
    rows: usize,
    /// How many levels the last of them has had.
    levels_of_row: u64,
}

/// SplitMix64's finalizer: no two inputs give the same output.
#[inline(always)]
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Of a value, with the number of its row, its place in that, and its levels.
#[inline(always)]
fn hash_of_level(row: Option<u64>, place: u64, [rep, def]: [u8; 2], value: u64) -> u64 {
    // Large odd factors keep the numbers that data tends to hold from making up for each other.
    let of_row = row.unwrap_or(0).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let levels = place << 16 | u64::from(rep) << 8 | u64::from(def);
    let key = of_row.wrapping_add(levels.wrapping_mul(0xd1b5_4a32_d192_ed03));
    select_unpredictable(row.is_some(), mix(key ^ value), 0)
}

impl<'a> Watch<'a> {
    pub fn new(witness: &'a mut Witness, column: &'a Column) -> Self {
        Self { witness, column, fingerprints: Fingerprints::default(), rows: 0, levels_of_row: 0 }
    }

    /// The indices of the next batches point into these entries.
    pub fn use_dictionary(&mut self, entries: &Entries) {
        fingerprint_all(entries.bytes(), self.column, &mut self.fingerprints.dictionary);
    }

    /// `number_of` gives the number of the n-th row that it is shown, unless that is dropped.
    pub fn add(&mut self, batch: Batch, number_of: impl Fn(usize) -> Option<u64>) {
        let fingerprints = self.fingerprints.digest(batch, self.column, &mut self.witness.digest);
        let max_def = self.column.max_def;
        // In locals, they stay in registers.
        let mut rows = self.rows;
        let mut sum = self.witness.rows_sum;
        if batch.reps.is_empty() && batch.values.count() == batch.levels {
            for value in &fingerprints[..batch.levels] {
                sum = sum.wrapping_add(hash_of_level(number_of(rows), 0, [0, max_def], *value));
                rows += 1;
            }
        } else {
            let mut place = self.levels_of_row;
            let mut values = 0;
            // Rows and nulls come at random, so this is quicker than a branch for each.
            for (level, &def) in batch.defs.iter().enumerate() {
                let rep = *batch.reps.get(level).unwrap_or(&0);
                rows += usize::from(rep == 0);
                place = select_unpredictable(rep == 0, 0, place);
                let value = select_unpredictable(def == max_def, fingerprints[values], 0);
                values += usize::from(def == max_def);
                let row = number_of(rows.wrapping_sub(1));
                sum = sum.wrapping_add(hash_of_level(row, place, [rep, def], value));
                place += 1;
            }
            self.levels_of_row = place;
        }
        self.rows = rows;
        self.witness.rows_sum = sum;
    }
}
