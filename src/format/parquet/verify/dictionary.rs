//! The dictionary of a stored chunk, and which of its entries each page uses.

use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::data_type::SliceAsBytes;

use super::claims::Claims;
use super::mismatch::Checked;
use crate::format::VerifyError;
use crate::format::parquet::footer::Column;
use crate::format::parquet::read::{DecodeMode, Decoded, LibraryDecoder};

pub fn decoder(column: &Column) -> Checked<LibraryDecoder> {
    LibraryDecoder::new(column, DecodeMode::Fingerprints).map_err(VerifyError::Mismatch)
}

/// A decoded dictionary. For speed, the crate is given a dictionary of numbers that stand in for the
/// values. Those are the values' fingerprints, or their indices if the claims need the values' bytes.
pub struct StoredDictionary {
    pub decoder: LibraryDecoder,
    pub entries: Option<DecodedEntries>,
}

pub struct DecodedEntries {
    fingerprints: Vec<u64>,
    bytes: Vec<u8>,
    /// The offset of each in `bytes`. A last offset marks the end.
    starts: Vec<u32>,
    /// By the current page.
    is_used: Vec<bool>,
}

impl StoredDictionary {
    pub fn decode(
        page: Bytes,
        count: u32,
        column: &Column,
        keeps_bytes: bool,
        decoded: &mut Decoded,
    ) -> Checked<Self> {
        let mut bytes = Vec::with_capacity(if keeps_bytes { page.len() } else { 0 });
        let mut fingerprints = Vec::new();
        let mut starts = vec![0];
        let mut values = decoder(&Column { max_def: 0, max_rep: 0, ..column.clone() })?;
        values.feed(LibraryDecoder::v1_page(page, count, Encoding::PLAIN));
        while values.next(decoded).map_err(VerifyError::Mismatch)? {
            fingerprints.extend_from_slice(&decoded.fingerprints);
            if keeps_bytes {
                for value in values.values() {
                    bytes.extend_from_slice(value);
                    starts.push(bytes.len() as u32);
                }
            }
        }
        let count = fingerprints.len();
        let places: Vec<u64> = if keeps_bytes { (0..count as u64).collect() } else { Vec::new() };
        let stand_ins = u64::slice_as_bytes(if keeps_bytes { &places } else { &fingerprints });
        let mut decoder =
            decoder(&Column { physical: Type::INT64, width: Some(8), ..column.clone() })?;
        decoder.feed_dictionary(Bytes::copy_from_slice(stand_ins), count);
        let entries = keeps_bytes.then(|| DecodedEntries {
            fingerprints,
            bytes,
            starts,
            is_used: vec![false; count],
        });
        Ok(Self { decoder, entries })
    }
}

impl DecodedEntries {
    /// Turns places into fingerprints, and notes them as used.
    pub fn look_up(&mut self, places: &mut [u64]) {
        let is_used = &mut self.is_used[..];
        let fingerprints = &self.fingerprints[..];
        for slot in places {
            is_used[*slot as usize] = true;
            *slot = fingerprints[*slot as usize];
        }
    }

    pub fn end_page(&mut self, claims: &mut Claims) -> Checked {
        const BLOCK: usize = 64;
        let mut used = Vec::new();
        for (number, flags) in self.is_used.chunks_mut(BLOCK).enumerate() {
            // A page uses few blocks of a large dictionary.
            if flags.iter().fold(false, |any, flag| any | flag) {
                let mut places = [0; BLOCK];
                let mut len = 0;
                for (flag, place) in flags.iter_mut().zip(number * BLOCK..) {
                    // Without a branch, which could not be predicted.
                    places[len] = place;
                    len += usize::from(std::mem::take(flag));
                }
                used.extend_from_slice(&places[..len]);
            }
        }
        let value =
            |at: &usize| &self.bytes[self.starts[*at] as usize..self.starts[at + 1] as usize];
        claims.check_values(|| used.iter().map(value))
    }
}
