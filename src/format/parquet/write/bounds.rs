//! The least and greatest of a column's values, in the order that its type gives them.

use std::cmp::Ordering;

use super::byte_range::ByteRange;
use crate::format::parquet::footer::{Column, Order};
use crate::format::parquet::read::plain_values;

const SIGN: u64 = 1 << 63;
/// Arrow's reader ignores longer bounds, and parquet-java writes none.
const LONGEST_UNCUT: usize = 4096;

/// The least value and the greatest, as statistics hold them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub min: Vec<u8>,
    pub max: Vec<u8>,
}

fn is_number(order: Order) -> bool {
    matches!(order, Order::Signed | Order::Unsigned | Order::Float)
}

/// A little-endian number of up to 8 bytes, moved to the top of a word.
#[inline(always)]
fn aligned(value: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[8 - value.len()..].copy_from_slice(value);
    u64::from_le_bytes(word)
}

/// Turns an aligned number into one that sorts as a signed integer, and back again.
#[inline(always)]
fn flip(word: u64, order: Order) -> u64 {
    let always = if order == Order::Unsigned { SIGN } else { 0 };
    let if_negative = if order == Order::Float { !SIGN } else { 0 };
    word ^ always ^ ((word as i64 >> 63) as u64 & if_negative)
}

fn compare_decimals(one: &[u8], other: &[u8]) -> Ordering {
    let sign_byte = |value: &[u8]| if value.first() >= Some(&0x80) { 0xff } else { 0u8 };
    let len = one.len().max(other.len());
    let [one_extended, other_extended] = [one, other].map(|value| {
        std::iter::repeat_n(sign_byte(value), len - value.len()).chain(value.iter().copied())
    });
    sign_byte(other).cmp(&sign_byte(one)).then_with(|| one_extended.cmp(other_extended))
}

#[inline(always)]
pub fn is_less(order: Order, one: &[u8], other: &[u8]) -> bool {
    match order {
        Order::Decimal => compare_decimals(one, other).is_lt(),
        _ if is_number(order) => {
            (flip(aligned(one), order) as i64) < (flip(aligned(other), order) as i64)
        }
        _ => one < other,
    }
}

/// Shortens a very long value, to spare memory. What is left is still longer than [`LONGEST_UNCUT`],
/// so it is never taken for an exact bound.
fn start_of(value: &[u8]) -> &[u8] {
    let is_inside_a_character = |at: &usize| value[*at] & 0xc0 == 0x80;
    let end = (LONGEST_UNCUT + 1..value.len()).take(4).find(|at| !is_inside_a_character(at));
    &value[..end.unwrap_or(value.len().min(LONGEST_UNCUT + 4))]
}

impl Bounds {
    /// `None` for no values, for a type without an order, and if there is a NaN: readers that take
    /// NaN for the greatest number would skip it.
    pub fn of<'a>(mut values: impl Iterator<Item = &'a [u8]>, column: &Column) -> Option<Self> {
        match (column.order, column.width) {
            (Order::Undefined, _) => None,
            (order, Some(width)) if is_number(order) => {
                Self::of_numbers(values.map(aligned), order, width)
            }
            (order, _) => {
                let first = values.next()?;
                let (mut min, mut max) = (first, first);
                let mut known = ByteRange::EMPTY;
                for value in values {
                    if known.surely_holds(value) {
                        continue;
                    }
                    if is_less(order, value, min) {
                        min = value;
                    } else if is_less(order, max, value) {
                        max = value;
                    } else {
                        continue;
                    }
                    if order == Order::Bytes {
                        known = ByteRange::between(min, max);
                    }
                }
                // The start of a decimal does not sort as the whole does.
                if order == Order::Decimal && min.len().max(max.len()) > LONGEST_UNCUT {
                    return None;
                }
                Some(Self { min: start_of(min).to_vec(), max: start_of(max).to_vec() })
            }
        }
    }

    pub fn of_plain(plain: &[u8], column: &Column) -> Option<Self> {
        fn numbers<const WIDTH: usize>(plain: &[u8], order: Order) -> Option<Bounds> {
            Bounds::of_numbers(
                plain.as_chunks::<WIDTH>().0.iter().map(|value| aligned(value)),
                order,
                WIDTH,
            )
        }
        let number_width = if is_number(column.order) { column.width } else { None };
        match number_width {
            Some(1) => Some(Self {
                min: vec![plain.iter().copied().min()?],
                max: vec![plain.iter().copied().max()?],
            }),
            Some(4) => numbers::<4>(plain, column.order),
            Some(8) => numbers::<8>(plain, column.order),
            _ => Self::of(plain_values(plain, column.width), column),
        }
    }

    fn of_numbers(words: impl Iterator<Item = u64>, order: Order, width: usize) -> Option<Self> {
        let keys = words.map(|word| flip(word, order) as i64);
        let (least, greatest) = keys.fold((i64::MAX, i64::MIN), |(least, greatest), key| {
            (least.min(key), greatest.max(key))
        });
        if least > greatest {
            return None;
        }
        let [mut min, mut max] = [least, greatest].map(|key| flip(key as u64, order));
        if order == Order::Float {
            let infinity = match width {
                2 => 0x7c00 << 48,
                4 => u64::from(f32::INFINITY.to_bits()) << 32,
                _ => f64::INFINITY.to_bits(),
            };
            if (min & !SIGN).max(max & !SIGN) > infinity {
                return None;
            }
            // A bound of zero has to cover both zeros.
            min = if min == 0 { SIGN } else { min };
            max = if max == SIGN { 0 } else { max };
        }
        let [min, max] = [min, max].map(|word| word.to_le_bytes()[8 - width..].to_vec());
        Some(Self { min, max })
    }

    pub fn widen(&mut self, other: Self, order: Order) {
        if is_less(order, &other.min, &self.min) {
            self.min = other.min;
        }
        if is_less(order, &self.max, &other.max) {
            self.max = other.max;
        }
    }

    /// Bounds that are still true, of about `len` bytes where the type lets them be cut.
    pub fn cut(&self, len: usize, column: &Column) -> Option<Self> {
        let can_be_cut =
            column.width.is_none() && column.order != Order::Decimal && !column.is_document;
        let cut = |value: &[u8],
                   as_text: fn(&str) -> Option<Vec<u8>>,
                   as_bytes: fn(&[u8]) -> Option<Vec<u8>>| {
            let start = (can_be_cut && value.len() > len).then(|| match str::from_utf8(value) {
                // Hive and Impala read bare bytes as text, so bounds of text stay UTF-8.
                Ok(text) => as_text(&text[..text.floor_char_boundary(len)]),
                _ => as_bytes(&value[..len]),
            });
            start.flatten().or_else(|| (value.len() <= LONGEST_UNCUT).then(|| value.to_vec()))
        };
        Some(Self {
            min: cut(&self.min, |start| Some(start.into()), |start| Some(start.into()))?,
            max: cut(&self.max, text_above, bytes_above)?,
        })
    }
}

/// A short text that is greater than every text that starts so.
fn text_above(start: &str) -> Option<Vec<u8>> {
    let (at, next) =
        start.char_indices().rev().find_map(|(at, last)| Some((at, (last..=char::MAX).nth(1)?)))?;
    Some(format!("{}{next}", &start[..at]).into_bytes())
}

fn bytes_above(start: &[u8]) -> Option<Vec<u8>> {
    let at = start.iter().rposition(|byte| *byte < 0xff)?;
    Some([&start[..at], &[start[at] + 1]].concat())
}
