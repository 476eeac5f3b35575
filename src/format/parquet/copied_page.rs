//! A plain page that goes into the output as it is. The same bytes hold the same values, so the
//! verification compares those, and spares itself a second decompression.
//!
//! What the output's statistics have to agree with is noted here while the source's page is at hand.
//! That shares the page's decompression and its division into levels and values with the writer,
//! and no code that reads or compares a value.

use parquet::basic::{Encoding, Type};
use twox_hash::XxHash3_128;

use super::codec::Codec;
use super::footer::{Column, Order};
use super::rank::{OwnedRank, Rank};
use super::read::{DataPage, Header, PageKind};

/// With these two, a note takes at most about 2 % of the size of its page, and mostly far less.
const LEAST_STORED_BYTES: usize = 16 << 10;
const STORED_BYTES_PER_BYTE_OF_AN_EXTREME: usize = 256;

/// A page's body as a file holds it.
#[derive(Clone, Copy)]
pub struct StoredBody<'a> {
    pub bytes: &'a [u8],
    pub codec: Codec,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopiedPage {
    /// How many levels of its column are in the digest before it.
    pub place: u64,
    hash: u128,
    codec: Codec,
    uncompressed: usize,
    pub levels: usize,
    /// Without the nulls.
    pub values: usize,
    /// `None` for a type without an order.
    extremes: Option<[OwnedRank; 2]>,
}

impl CopiedPage {
    /// Whether a page with this header is of the kind that is noted.
    pub fn suits(header: &Header, column: &Column) -> bool {
        header.kind == PageKind::V1
            && header.encoding == Encoding::PLAIN
            && header.compressed >= LEAST_STORED_BYTES
            && column.max_rep == 0
            && column.physical != Type::BOOLEAN
    }

    /// `None` if the page is better digested, which also finds what is wrong with it.
    pub fn note(
        place: u64,
        page: &DataPage,
        values: usize,
        stored: StoredBody,
        column: &Column,
    ) -> Option<Self> {
        let extremes = match column.order {
            Order::Undefined => None,
            _ => {
                let [least, greatest] = extremes(page.values, values, column)?;
                let longest = stored.bytes.len() / STORED_BYTES_PER_BYTE_OF_AN_EXTREME;
                Some([least.owned(longest)?, greatest.owned(longest)?])
            }
        };
        Some(Self {
            place,
            hash: XxHash3_128::oneshot(stored.bytes),
            codec: stored.codec,
            uncompressed: page.header.uncompressed,
            levels: page.header.values,
            values,
            extremes,
        })
    }

    /// Whether a reader makes the same of this page as of the source's.
    pub fn is_stored_as(&self, header: &Header, stored: StoredBody) -> bool {
        header.kind == PageKind::V1
            && header.encoding == Encoding::PLAIN
            && header.levels == [Encoding::RLE as usize; 2]
            && header.values == self.levels
            && header.uncompressed == self.uncompressed
            && header.checksum.is_none_or(|checksum| checksum == crc32fast::hash(stored.bytes))
            && stored.codec == self.codec
            && XxHash3_128::oneshot(stored.bytes) == self.hash
    }

    pub fn extremes(&self) -> Option<[Rank<'_>; 2]> {
        self.extremes.as_ref().map(|both| both.each_ref().map(OwnedRank::borrowed))
    }
}

/// Of the first `count` values in `plain`.
fn extremes<'a>(mut plain: &'a [u8], count: usize, column: &Column) -> Option<[Rank<'a>; 2]> {
    let order = column.order;
    match column.physical {
        Type::INT32 | Type::FLOAT => {
            let numbers = plain.as_chunks().0.get(..count)?.iter();
            Rank::extremes_of_numbers(numbers.map(|it| u32::from_le_bytes(*it).into()), 4, order)
        }
        Type::INT64 | Type::DOUBLE => {
            let numbers = plain.as_chunks().0.get(..count)?.iter();
            Rank::extremes_of_numbers(numbers.map(|it| u64::from_le_bytes(*it)), 8, order)
        }
        _ => {
            let mut found = 0;
            let values = (0..count).map_while(|_| {
                let len = match column.width {
                    Some(width) => width,
                    None => u32::from_le_bytes(plain.split_off(..4)?.try_into().ok()?) as usize,
                };
                plain.split_off(..len).inspect(|_| found += 1)
            });
            Rank::extremes(values, order).filter(|_| found == count)
        }
    }
}
