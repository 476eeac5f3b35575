//! Levels and values on their way from a decoder to the writer.
//!
//! Values travel in Parquet's PLAIN layout, except that a boolean takes a whole byte.

use crate::format::SourceError;
use crate::format::parquet::footer::Column;

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// Values, nulls and empty lists together.
    pub levels: usize,
    /// Empty where the column has no such levels.
    pub reps: &'a [u8],
    pub defs: &'a [u8],
    pub values: Values<'a>,
}

#[derive(Clone, Copy)]
pub enum Values<'a> {
    Plain {
        bytes: &'a [u8],
        count: usize,
    },
    /// Every index is within the entries.
    Indices(&'a [u32], &'a Entries),
}

pub fn count_of(level: u8, levels: &[u8]) -> usize {
    // Each block is counted in a `u8`, which vectorises well. It is too short to overflow that.
    levels
        .chunks(224)
        .map(|block| usize::from(block.iter().map(|other| u8::from(*other == level)).sum::<u8>()))
        .sum()
}

/// The bytes that the first `count` values take, if there are as many.
pub fn plain_len(bytes: &[u8], width: Option<usize>, count: usize) -> Option<usize> {
    let len = match width {
        Some(width) => count.checked_mul(width)?,
        None => (0..count).try_fold(0, |at, _| {
            Some(at + 4 + u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
        })?,
    };
    (len <= bytes.len()).then_some(len)
}

/// Each value, without its length.
pub fn plain_values(mut bytes: &[u8], width: Option<usize>) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        let len = match width {
            Some(width) => width,
            None => u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?) as usize,
        };
        bytes.split_off(..len)
    })
}

impl Values<'_> {
    pub fn count(&self) -> usize {
        match self {
            Self::Plain { count, .. } => *count,
            Self::Indices(indices, _) => indices.len(),
        }
    }
}

impl Batch<'_> {
    /// How many rows start in it.
    pub fn rows(&self) -> usize {
        if self.reps.is_empty() { self.levels } else { count_of(0, self.reps) }
    }

    pub fn starts_a_row(&self) -> bool {
        self.reps.first().is_none_or(|level| *level == 0)
    }

    /// Splits it where a row starts, with `rows` starts in the first part.
    pub fn split_after(self, rows: usize, column: &Column) -> (Self, Self) {
        let mut starts = self.reps.iter().enumerate().filter(|(_, level)| **level == 0);
        let at = match self.reps {
            [] => rows.min(self.levels),
            _ => starts.nth(rows).map_or(self.levels, |(at, _)| at),
        };
        let (first_reps, other_reps) = self.reps.split_at(at.min(self.reps.len()));
        let (first_defs, other_defs) = self.defs.split_at(at.min(self.defs.len()));
        let before = if column.max_def == 0 { at } else { count_of(column.max_def, first_defs) };
        let (first_values, other_values) = match self.values {
            Values::Plain { bytes, count } => {
                let (first, second) =
                    bytes.split_at(plain_len(bytes, column.width, before).unwrap_or(bytes.len()));
                (
                    Values::Plain { bytes: first, count: before },
                    Values::Plain { bytes: second, count: count - before },
                )
            }
            Values::Indices(indices, entries) => (
                Values::Indices(&indices[..before], entries),
                Values::Indices(&indices[before..], entries),
            ),
        };
        (
            Self { levels: at, reps: first_reps, defs: first_defs, values: first_values },
            Self {
                levels: self.levels - at,
                reps: other_reps,
                defs: other_defs,
                values: other_values,
            },
        )
    }
}

/// The values of a dictionary.
#[derive(Clone, Default)]
pub struct Entries {
    width: Option<usize>,
    bytes: Vec<u8>,
    /// For byte arrays: the offset of each one's bytes, past its length. A last offset marks the end.
    starts: Vec<u32>,
    count: usize,
    longest: usize,
}

impl Entries {
    pub fn new(width: Option<usize>) -> Self {
        Self { width, starts: vec![4], ..Self::default() }
    }

    /// Becomes the `count` values at the start of a dictionary page.
    pub fn load(
        &mut self,
        page: &[u8],
        count: usize,
        width: Option<usize>,
    ) -> Result<(), SourceError> {
        let len = plain_len(page, width, count);
        let len = len.ok_or_else(|| {
            SourceError::damaged("a dictionary has fewer values than its header claims")
        })?;
        self.width = width;
        self.count = count;
        self.longest = width.unwrap_or(0);
        page[..len].clone_into(&mut self.bytes);
        self.starts.clear();
        if width.is_none() {
            let mut start = 4;
            self.starts.push(start);
            for value in plain_values(&self.bytes, None) {
                start += 4 + value.len() as u32;
                self.starts.push(start);
                self.longest = self.longest.max(value.len());
            }
        }
        Ok(())
    }

    pub fn push(&mut self, value: &[u8]) {
        if self.width.is_none() {
            self.bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
            self.starts.push((self.bytes.len() + value.len() + 4) as u32);
        }
        self.bytes.extend_from_slice(value);
        self.count += 1;
        self.longest = self.longest.max(value.len());
    }

    /// Appends all the values in `plain`.
    pub fn extend(&mut self, plain: &[u8]) {
        match self.width {
            Some(width) => {
                self.bytes.extend_from_slice(plain);
                self.count += plain.len() / width;
                self.longest = width;
            }
            None => plain_values(plain, None).for_each(|value| self.push(value)),
        }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn longest(&self) -> usize {
        self.longest
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> &[u8] {
        let index = index as usize;
        match self.width {
            Some(width) => &self.bytes[index * width..][..width],
            None => &self.bytes[self.starts[index] as usize..self.starts[index + 1] as usize - 4],
        }
    }

    /// Appends the values that `indices` stand for.
    pub fn expand(&self, indices: &[u32], out: &mut Vec<u8>) {
        fn fixed<const WIDTH: usize>(entries: &[u8], indices: &[u32], out: &mut Vec<u8>) {
            let entries = entries.as_chunks::<WIDTH>().0;
            let start = out.len();
            out.resize(start + indices.len() * WIDTH, 0);
            for (slot, index) in out[start..].as_chunks_mut().0.iter_mut().zip(indices) {
                *slot = entries[*index as usize];
            }
        }
        match self.width {
            Some(4) => fixed::<4>(&self.bytes, indices, out),
            Some(8) => fixed::<8>(&self.bytes, indices, out),
            Some(12) => fixed::<12>(&self.bytes, indices, out),
            Some(_) => indices.iter().for_each(|index| out.extend_from_slice(self.get(*index))),
            None => {
                for index in indices.iter().map(|index| *index as usize) {
                    out.extend_from_slice(
                        &self.bytes
                            [self.starts[index] as usize - 4..self.starts[index + 1] as usize - 4],
                    );
                }
            }
        }
    }
}
