//! A column's levels and values, boiled down so that neither pages nor encodings show.
//!
//! A fault in the decoder that feeds the writer must not reach the digest too, or verification
//! would pass it. So this file reads plain and dictionary pages by itself, in its own way, and
//! shares no code with `read/native.rs`, `read/hybrid.rs` or `read/batch.rs`. Keep it so.

use parquet::basic::Type;
use parquet::data_type::SliceAsBytes;
use twox_hash::XxHash3_128;
use xxhash_rust::xxh3::Xxh3Default;

use super::copied_page::{CopiedPage, StoredBody};
use super::fingerprint::fingerprint;
use super::footer::Column;
use super::read::{DataPage, Decoded, is_dictionary_coded};
use crate::format::SourceError;

const BLOCK: usize = 1024;

#[derive(Clone, Default)]
pub struct ColumnDigest {
    reps: Xxh3Default,
    defs: Xxh3Default,
    values: XxHash3_128,
    /// How many are in those hashes.
    levels: u64,
    copied_pages: Vec<CopiedPage>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sum {
    pub levels: [u128; 2],
    pub values: u128,
    /// They are in neither hash.
    pub copied_pages: Vec<CopiedPage>,
}

pub struct DigestBuffers {
    dictionary: Vec<u64>,
    levels: Vec<u8>,
    fingerprints: Vec<u64>,
}

impl Default for DigestBuffers {
    fn default() -> Self {
        Self { dictionary: Vec::new(), levels: vec![0; BLOCK], fingerprints: vec![0; BLOCK] }
    }
}

fn unreadable() -> SourceError {
    SourceError::damaged("a page's levels or values can't be decoded")
}

impl DigestBuffers {
    pub fn load_dictionary(
        &mut self,
        mut page: &[u8],
        count: usize,
        column: &Column,
    ) -> Result<(), SourceError> {
        self.dictionary.clear();
        // No value is shorter than a byte.
        if count > page.len() {
            return Err(unreadable());
        }
        self.dictionary.resize(count, 0);
        read_plain(&mut page, column, &mut self.dictionary).ok_or_else(unreadable)
    }
}

impl ColumnDigest {
    pub fn sum(&self) -> Sum {
        Sum {
            levels: [self.reps.digest128(), self.defs.digest128()],
            values: self.values.finish_128(),
            copied_pages: self.copied_pages.clone(),
        }
    }

    pub fn levels(&self) -> u64 {
        self.levels
    }

    /// Adds what the parquet crate has decoded.
    pub fn add_decoded(&mut self, decoded: &Decoded) {
        self.add(&decoded.reps, &decoded.defs, &decoded.fingerprints);
    }

    pub fn add(&mut self, reps: &[u8], defs: &[u8], fingerprints: &[u64]) {
        self.levels += defs.len().max(fingerprints.len()) as u64;
        self.reps.update(reps);
        self.defs.update(defs);
        self.values.write(u64::slice_as_bytes(fingerprints));
    }

    /// Adds a plain or dictionary-coded page.
    pub fn add_page(
        &mut self,
        page: &DataPage,
        column: &Column,
        buffers: &mut DigestBuffers,
    ) -> Result<(), SourceError> {
        self.levels += page.header.values as u64;
        self.try_add_page(page, column, buffers).ok_or_else(unreadable)
    }

    /// Adds a page for which [`CopiedPage::suits`] holds, and which the output has as it is `stored`.
    pub fn add_copied_page(
        &mut self,
        page: &DataPage,
        stored: StoredBody,
        column: &Column,
        buffers: &mut DigestBuffers,
    ) -> Result<(), SourceError> {
        let levels = page.header.values;
        let values = read_levels(page.defs, column.max_def, levels, &mut buffers.levels, |_| {});
        let values = values.ok_or_else(unreadable)?;
        match CopiedPage::note(self.levels, page, values, stored, column) {
            Some(copy) => self.copied_pages.push(copy),
            None => self.add_page(page, column, buffers)?,
        }
        Ok(())
    }

    fn try_add_page(
        &mut self,
        page: &DataPage,
        column: &Column,
        buffers: &mut DigestBuffers,
    ) -> Option<()> {
        let DigestBuffers { dictionary, levels, fingerprints } = buffers;
        let all = page.header.values;
        read_levels(page.reps, column.max_rep, all, levels, |block| self.reps.update(block))?;
        let count =
            read_levels(page.defs, column.max_def, all, levels, |block| self.defs.update(block))?;
        let mut add = |block: &[u64]| self.values.write(u64::slice_as_bytes(block));
        if count == 0 {
            Some(())
        } else if is_dictionary_coded(page.header.encoding) {
            let (width, indices) = page.values.split_first()?;
            read_runs(
                indices,
                (*width).into(),
                count,
                fingerprints,
                |index| dictionary.get(index as usize).copied(),
                add,
            )
        } else if matches!(column.physical, Type::INT64 | Type::DOUBLE) {
            page.values.get(..count * 8).map(|bytes| self.values.write(bytes))
        } else if column.physical == Type::BOOLEAN {
            for (number, bytes) in
                page.values.get(..count.div_ceil(8))?.chunks(BLOCK / 8).enumerate()
            {
                for (eight, byte) in fingerprints.as_chunks_mut::<8>().0.iter_mut().zip(bytes) {
                    *eight = std::array::from_fn(|bit| u64::from(byte >> bit & 1));
                }
                add(&fingerprints[..BLOCK.min(count - number * BLOCK)]);
            }
            Some(())
        } else {
            let mut rest = page.values;
            (0..count).step_by(BLOCK).try_for_each(|done| {
                let block = &mut fingerprints[..BLOCK.min(count - done)];
                read_plain(&mut rest, column, block).map(|()| add(block))
            })
        }
    }
}

/// Gives the number of levels that are at the maximum.
fn read_levels(
    stream: &[u8],
    max: u8,
    count: usize,
    buffer: &mut [u8],
    mut hand_on: impl FnMut(&[u8]),
) -> Option<usize> {
    let Some(highest_bit) = max.checked_ilog2() else {
        return Some(count);
    };
    let mut at_max = 0;
    read_runs(
        stream,
        highest_bit as usize + 1,
        count,
        buffer,
        |level| Some(level as u8),
        |block| {
            at_max += usize::from(block.iter().map(|level| u16::from(*level == max)).sum::<u16>());
            hand_on(block);
        },
    )?;
    Some(at_max)
}

fn read_plain(rest: &mut &[u8], column: &Column, out: &mut [u64]) -> Option<()> {
    fn numbers<const WIDTH: usize>(rest: &mut &[u8], out: &mut [u64]) -> Option<()> {
        let values = rest.split_off(..out.len() * WIDTH)?.as_chunks::<WIDTH>().0;
        out.iter_mut().zip(values).for_each(|(slot, value)| *slot = fingerprint(value, true));
        Some(())
    }
    match column.physical {
        Type::INT32 | Type::FLOAT => numbers::<4>(rest, out),
        Type::INT64 | Type::DOUBLE => numbers::<8>(rest, out),
        Type::INT96 => numbers::<12>(rest, out),
        _ => out.iter_mut().try_for_each(|slot| {
            let len = column.width.or_else(|| {
                Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) as usize)
            })?;
            rest.split_off(..len).map(|value| *slot = fingerprint(value, false))
        }),
    }
}

/// Reads `count` numbers of `width` bits from a stream of runs, and hands on what they stand for, a
/// buffer at a time.
#[inline(always)]
pub(super) fn read_runs<T: Copy>(
    stream: &[u8],
    width: usize,
    count: usize,
    buffer: &mut [T],
    meaning: impl Fn(u32) -> Option<T>,
    mut hand_on: impl FnMut(&[T]),
) -> Option<()> {
    // The 57 or more bits from that one on, with zeros past the end.
    let bits_from = |bit: usize| {
        let word = match stream.get(bit / 8..bit / 8 + 8) {
            Some(word) => u64::from_le_bytes(word.try_into().unwrap_or_default()),
            None => stream
                .iter()
                .skip(bit / 8)
                .zip((0..64).step_by(8))
                .map(|(byte, at)| u64::from(*byte) << at)
                .sum(),
        };
        word >> (bit % 8)
    };
    if width > 32 {
        return None;
    }
    let mask = (1u64 << width) - 1;
    let per_word = 56 / width.max(1);
    let mut bit = 0;
    let mut left = count;
    let mut filled = 0;
    while left > 0 {
        let word = bits_from(bit);
        let header_bytes = (!word & 0x80_8080_8080).trailing_zeros() as usize / 8 + 1;
        if header_bytes > 5 {
            return None;
        }
        let header: u64 = (0..header_bytes).map(|at| (word >> (8 * at) & 0x7f) << (7 * at)).sum();
        u32::try_from(header).ok()?;
        bit += 8 * header_bytes;
        let is_packed = header % 2 == 1;
        let claimed = (header / 2 * if is_packed { 8 } else { 1 }) as usize;
        let mut run = claimed.min(left);
        let run_bits = if is_packed { run * width } else { width.next_multiple_of(8) };
        if run == 0 || bit + run_bits > stream.len() * 8 {
            return None;
        }
        left -= run;
        let next_run = bit + run_bits;
        while run > 0 {
            let part = run.min(buffer.len() - filled);
            let slots = &mut buffer[filled..filled + part];
            if is_packed {
                for slots in slots.chunks_mut(per_word) {
                    let mut word = bits_from(bit);
                    bit += slots.len() * width;
                    for slot in slots {
                        *slot = meaning((word & mask) as u32)?;
                        word >>= width;
                    }
                }
            } else {
                slots.fill(meaning((bits_from(bit) & ((1 << run_bits) - 1)) as u32)?);
            }
            run -= part;
            filled += part;
            if filled == buffer.len() {
                hand_on(buffer);
                filled = 0;
            }
        }
        bit = next_run;
    }
    hand_on(&buffer[..filled]);
    Some(())
}
