//! A quick test that a string lies between two others. Nearly every value of a page lies between the
//! bounds so far, and two full comparisons for each would be a large part of a merge.

/// The bytes of a string that its key holds.
const KEY_BYTES: usize = 7;

pub struct ByteRange<'a> {
    /// What both ends start with, as URLs and paths do.
    prefix: &'a [u8],
    /// Both are included.
    least_key: u64,
    greatest_key: u64,
}

/// Sorts as `value[start..]` does, as far as it goes: its first bytes, above its length up to eight.
#[inline(always)]
fn key(value: &[u8], start: usize) -> u64 {
    let len = (value.len() - start).min(KEY_BYTES + 1);
    let word = match value[..start + len].last_chunk() {
        Some(last) => u64::from_be_bytes(*last),
        None => value.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    word.unbounded_shl(8 * (8 - len as u32)) & !0xff | len as u64
}

impl<'a> ByteRange<'a> {
    pub const EMPTY: Self = Self { prefix: &[], least_key: u64::MAX, greatest_key: 0 };

    pub fn between(min: &'a [u8], max: &[u8]) -> Self {
        let shared = min.iter().zip(max).take_while(|(one, other)| one == other).count();
        // Other strings have such an end's key too, and may lie beyond it.
        let is_cut = |end: &[u8]| u64::from(end.len() - shared > KEY_BYTES);
        Self {
            prefix: &min[..shared],
            least_key: key(min, shared) + is_cut(min),
            greatest_key: key(max, shared) - is_cut(max),
        }
    }

    /// False says nothing.
    #[inline(always)]
    pub fn surely_holds(&self, value: &[u8]) -> bool {
        (self.prefix.is_empty() || value.starts_with(self.prefix))
            && (self.least_key..=self.greatest_key).contains(&key(value, self.prefix.len()))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Of every length around the sizes of words, and alike but for one byte.
    pub fn near_misses() -> Vec<Vec<u8>> {
        let changed = |len: usize, at: usize, byte| {
            (0..len).map(|place| if place == at { byte } else { 7 }).collect()
        };
        let lens = [0, 1, 6, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 64, 65].into_iter();
        let places = lens.flat_map(|len| (0..=len).map(move |at| (len, at)));
        places.flat_map(|(len, at)| [0, 0x80].map(|byte| changed(len, at, byte))).collect()
    }

    #[test]
    fn no_string_beyond_the_ends_is_taken_for_one_between_them() {
        let mut values = near_misses();
        values.retain(|value| value.len() <= 17);
        values.sort();
        values.dedup();
        for (first, min) in values.iter().enumerate() {
            for (last, max) in values.iter().enumerate().skip(first) {
                let range = ByteRange::between(min, max);
                let mut beyond = values[..first].iter().chain(&values[last + 1..]);
                assert_eq!(beyond.find(|it| range.surely_holds(it)), None, "{min:?} {max:?}");
            }
        }
    }

    #[test]
    fn strings_that_differ_soon_after_a_long_prefix_need_no_comparison() {
        let url = |number: u32| format!("https://shop.example/item/{number}").into_bytes();
        let min = url(1);
        let range = ByteRange::between(&min, &url(9999));
        assert!((1..=9999).all(|number| range.surely_holds(&url(number))));
        assert!(!range.surely_holds(&url(99990)) && !ByteRange::EMPTY.surely_holds(&min));
    }
}
