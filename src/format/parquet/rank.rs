//! The order of a column's values, written apart from the writer's so that they share no bug.

use std::cmp::Ordering;

use super::footer::{Column, Order};

const SIGN: u64 = 1 << 63;

/// Sorts as the value that it stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rank<'a>(i64, &'a [u8]);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedRank(i64, Box<[u8]>);

impl OwnedRank {
    pub fn borrowed(&self) -> Rank<'_> {
        Rank(self.0, &self.1)
    }
}

impl Ord for Rank<'_> {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let shared = self.1.len().min(other.1.len());
        // Most URLs and ids fit in two blocks of 16 bytes, which compare without a call of `memcmp`.
        let key = |Self(number, bytes): &Self| {
            if shared > 32 {
                return None;
            }
            let start = bytes.get(..shared)?;
            let blocks = [start.first_chunk()?, start.last_chunk()?];
            Some((
                *number,
                u128::from_be_bytes(*blocks[0]),
                u128::from_be_bytes(*blocks[1]),
                bytes.len(),
            ))
        };
        match key(self).zip(key(other)) {
            Some((ours, theirs)) => ours.cmp(&theirs),
            None => (self.0, self.1).cmp(&(other.0, other.1)),
        }
    }
}

impl PartialOrd for Rank<'_> {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// `word` has a number's bits at its top. The two zeros are equal, and a NaN lies beyond infinity.
#[inline(always)]
fn number(word: u64, order: Order) -> i64 {
    match order {
        Order::Unsigned => (word ^ SIGN) as i64,
        Order::Float if word >= SIGN => -((word - SIGN) as i64),
        _ => word as i64,
    }
}

impl<'a> Rank<'a> {
    pub fn of(value: &'a [u8], order: Order) -> Self {
        match order {
            Order::Bytes | Order::Undefined => Self(0, value),
            Order::Decimal => {
                let padding =
                    if value.first().is_some_and(|byte| *byte >= 0x80) { 0xff } else { 0 };
                let digits = &value[value.iter().take_while(|byte| **byte == padding).count()..];
                let len = digits.len() as i64;
                Self(if padding == 0 { len } else { -1 - len }, digits)
            }
            Order::Signed | Order::Unsigned | Order::Float => {
                let word = value.iter().fold(0, |word, byte| word >> 8 | u64::from(*byte) << 56);
                Self(number(word, order), &[])
            }
        }
    }

    /// `None` if it would hold more than `most_bytes`.
    pub fn owned(self, most_bytes: usize) -> Option<OwnedRank> {
        (self.1.len() <= most_bytes).then(|| OwnedRank(self.0, self.1.into()))
    }

    /// `None` unless they are a lower and an upper bound that the format allows for the column.
    pub fn of_bounds([min, max]: [&'a [u8]; 2], column: &Column) -> Option<[Self; 2]> {
        let ranks = [min, max].map(|bound| Self::of(bound, column.order));
        let has_width = column.width.is_none_or(|width| [min.len(), max.len()] == [width; 2]);
        let is_allowed = match column.order {
            Order::Undefined => false,
            Order::Float => {
                let infinity = match min.len() {
                    2 => 0x7c00 << 48,
                    4 => 0x7f80 << 48,
                    _ => 0x7ff0 << 48,
                };
                // Some readers take -0.0 for less than 0.0, so a bound of zero must cover both.
                let is_zero = |bound: &[u8], sign| {
                    Rank::of(bound, Order::Float).0 == 0 && bound.last() == Some(&sign)
                };
                ranks.iter().all(|rank| rank.0.abs() <= infinity)
                    && !is_zero(min, 0)
                    && !is_zero(max, 0x80)
            }
            _ => true,
        };
        (has_width && is_allowed).then_some(ranks)
    }

    /// The least and the greatest of some values.
    pub fn extremes(values: impl Iterator<Item = &'a [u8]>, order: Order) -> Option<[Self; 2]> {
        let mut ranks = values.map(|value| Self::of(value, order));
        let first = ranks.next()?;
        Some(ranks.fold([first; 2], |[min, max], rank| match rank {
            _ if rank < min => [rank, max],
            _ if rank > max => [min, rank],
            _ => [min, max],
        }))
    }

    /// The same for numbers of `width` bytes, given by their bits.
    pub fn extremes_of_numbers(
        bits: impl Iterator<Item = u64>,
        width: usize,
        order: Order,
    ) -> Option<[Self; 2]> {
        #[inline(always)]
        fn extremes(bits: impl Iterator<Item = u64>, shift: usize, order: Order) -> [i64; 2] {
            let numbers = bits.map(|bits| number(bits << shift, order));
            numbers.fold([i64::MAX, i64::MIN], |[min, max], it| [min.min(it), max.max(it)])
        }
        let shift = 64 - 8 * width;
        // Each arm is a loop without a branch.
        let found = match order {
            Order::Unsigned => extremes(bits, shift, Order::Unsigned),
            Order::Float => extremes(bits, shift, Order::Float),
            _ => extremes(bits, shift, Order::Signed),
        };
        (found[0] <= found[1]).then(|| found.map(|number| Self(number, &[])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_rank_as_slices_do() {
        let values = crate::format::parquet::write::near_misses();
        for (one, other) in values.iter().flat_map(|one| values.iter().map(move |it| (one, it))) {
            assert_eq!(Rank(0, one).cmp(&Rank(0, other)), one.cmp(other));
        }
    }
}
