//! Large plain pages, which are copied and then verified by their bytes.

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use parquet::basic::Compression;
use parquet::file::properties::WriterPropertiesBuilder;

use super::generate::{Data, column, defaults, plain};
use super::{AMPLE, assert_same_rows, metadata, patched, try_merge};
use crate::format::MergeSettings;
use crate::format::parquet::merged::Merged;
use crate::format::parquet::verify;

const ROWS: usize = 12_000;

/// Random values of `len` lower-case letters. In an optional column, every tenth row is null.
fn file(field: &str, len: usize, rows: usize, properties: WriterPropertiesBuilder) -> Bytes {
    let mut rng = Rng::with_seed(rows as u64);
    let is_optional = field.starts_with("optional");
    let defs: Vec<i16> = (0..rows).map(|row| (!is_optional || row % 10 > 0).into()).collect();
    let value = |_| (0..len).map(|_| rng.lowercase() as u8).collect();
    let values = defs.iter().filter(|def| **def == 1).map(value).collect();
    let defs = if is_optional { defs } else { Vec::new() };
    column(field, Data { defs, values, ..Data::default() }, properties)
}

fn merge(sources: &[Bytes]) -> (Merged, Bytes) {
    try_merge(sources, &MergeSettings::default(), AMPLE).unwrap()
}

fn verdict(merged: &Merged, stored: impl Into<Bytes>) -> String {
    let verified = verify(merged, Arc::new(stored.into()), AMPLE);
    verified.map_or_else(|error| error.to_string(), |_| "accepted".into())
}

#[test]
fn copied_pages_of_each_physical_type_verify_between_pages_that_are_made_anew() {
    let types = [
        ("int32", 4),
        ("float", 4),
        ("int64", 8),
        ("double", 8),
        ("int96", 12),
        ("binary", 9),
        ("fixed_len_byte_array(5)", 5),
    ];
    let codecs = [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::LZ4_RAW];
    for ((physical, len), codec) in types.into_iter().zip(codecs.into_iter().cycle()) {
        for repetition in ["required", "optional"] {
            let field = format!("{repetition} {physical} value;");
            let sources = [ROWS, 5, ROWS + 1, ROWS + 2, 7]
                .map(|rows| file(&field, len, rows, plain().set_compression(codec)));
            let (merged, output) = merge(&sources);
            assert_eq!(merged.sums[0].copied_pages.len(), 3, "{field}");
            assert_eq!(verdict(&merged, output.clone()), "accepted", "{field}");
            assert_same_rows(&output, &sources);
        }
    }
}

#[test]
fn copied_pages_verify_after_a_dictionary_and_at_the_start_of_a_row_group() {
    let properties = defaults().set_dictionary_page_size_limit(1000);
    let sources = [3 * ROWS, 3 * ROWS + 1]
        .map(|rows| file("optional int64 value;", 8, rows, properties.clone()));
    let settings = MergeSettings { row_group_size: sources[0].len() as u64, ..Default::default() };
    let (merged, output) = try_merge(&sources, &settings, AMPLE).unwrap();
    assert_eq!(metadata(&output).num_row_groups(), 2);
    assert!(merged.sums[0].copied_pages.len() >= 2);
    assert_eq!(verdict(&merged, output.clone()), "accepted");
    assert_same_rows(&output, &sources);
}

#[test]
fn pages_with_long_values_or_a_bloom_filter_are_verified_value_by_value() {
    let long_values = file("required binary value;", 300, 200, plain());
    let filtered = file("required int64 value;", 8, ROWS, plain().set_bloom_filter_enabled(true));
    for source in [long_values, filtered] {
        let (merged, output) = merge(&[source.clone(), source]);
        assert_eq!(merged.sums[0].copied_pages, []);
        assert_eq!(verdict(&merged, output), "accepted");
    }
}

#[test]
fn no_flipped_bit_in_a_copied_page_or_its_header_changes_a_row_unnoticed() {
    let sources = [file("optional int64 value;", 8, ROWS, plain())];
    let (merged, output) = merge(&sources);
    assert_eq!(merged.sums[0].copied_pages.len(), 1);
    let (start, len) = metadata(&output).row_group(0).column(0).byte_range();
    let [start, end] = [start, start + len].map(|offset| 8 * offset as usize);
    for bit in (start..start + 8 * 40).chain((start..end).step_by(9973)).chain([end - 1]) {
        let mut stored = output.to_vec();
        stored[bit / 8] ^= 1 << (bit % 8);
        if verdict(&merged, stored.clone()) == "accepted" {
            // Thrift has bits to spare in the byte that ends a structure.
            assert!(bit < start + 8 * 24 && output[bit / 8] == 0, "bit {}", bit - start);
            assert_same_rows(&stored.into(), &sources);
        }
    }
}

#[test]
fn copied_pages_that_are_exchanged_moved_or_doubled_are_refused() {
    let [one, other, short] =
        [ROWS, ROWS + 1, 1].map(|rows| file("required int64 value;", 8, rows, plain()));
    let (expected, _) = merge(&[&one, &other, &short].map(Bytes::clone));
    for written in [[&other, &one, &short], [&one, &short, &other], [&one, &one, &short]] {
        let (actual, output) = merge(&written.map(Bytes::clone));
        let merged = Merged { sums: expected.sums.clone(), ..actual };
        assert!(verdict(&merged, output).contains("copied"));
    }
}

#[test]
fn a_bound_that_a_copied_page_passes_fails_the_verification() {
    for physical in ["int64", "double", "binary", "fixed_len_byte_array(8)"] {
        let (merged, output) = merge(&[file(&format!("required {physical} v;"), 8, ROWS, plain())]);
        assert_eq!(merged.sums[0].copied_pages.len(), 1);
        let metadata = metadata(&output);
        let chunk = metadata.row_group(0).column(0);
        let statistics = chunk.statistics().unwrap();
        let [min, max] = [statistics.min_bytes_opt(), statistics.max_bytes_opt()];
        // The first place after the page that has the maximum is the column index.
        let end_of_page = chunk.column_index_offset().unwrap() as usize;
        let rest = patched(&output.slice(end_of_page..), max.unwrap(), min.unwrap());
        let stored = [&output[..end_of_page], &rest].concat();
        let said = verdict(&Merged { spans: Vec::new(), ..merged }, stored);
        assert!(said.ends_with("an entry of its column index is wrong"), "{physical}: {said}");
    }
}
