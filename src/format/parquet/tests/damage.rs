//! Damaged files, and files that claim too much.

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use parquet::basic::{Compression, Encoding};

use super::crafted::{crafted, data_page, levels, page, with_footer, with_pages};
use super::generate::{Data, RandomTable, column, defaults, longs, plain, schema, write};
use super::properties::for_seeds;
use super::samples::samples;
use super::{
    AMPLE, ENGINES, assert_same_rows, inspect, merged_with, patched, source, try_merge, unfit,
};
use crate::format::FormatKey;
use crate::format::parquet::footer::Footer;
use crate::format::parquet::thrift::{
    BINARY, Fields, LIST, STRUCT, put_binary, put_list_header, put_struct, put_varint,
};
use crate::format::parquet::{limits, verify};
use crate::format::{Engine, MergeError, MergeSettings, SourceError, Unfit};
use crate::plan::SkipReason;

pub fn spoil(file: &Bytes, rng: &mut Rng) -> Bytes {
    let mut bytes = file.to_vec();
    let at = rng.usize(..bytes.len());
    match rng.usize(..10) {
        0 => bytes.truncate(at),
        1 => _ = bytes.drain(at..(at + rng.usize(1..20)).min(file.len())),
        2 => {
            bytes[at..(at + rng.usize(1..6)).min(file.len())].fill([0, 0xff, 0x7f][rng.usize(..3)])
        }
        _ => bytes[at] ^= 1 << rng.u8(..8),
    }
    bytes.into()
}

/// Whatever the damage, the file is either left, or merged into an output that verifies. A panic in
/// our own code would show as an internal error.
pub fn check_damaged(good: &Bytes, damaged: Bytes) {
    let suspect = match inspect(Arc::new(damaged.clone())) {
        Ok(suspect) => suspect,
        Err(fault) => return assert!(matches!(fault, SourceError::Unfit(_))),
    };
    let is_alike = suspect.merge_key == source(good).merge_key;
    assert_eq!(suspect.merge_key.difference(&source(good).merge_key).is_empty(), is_alike);
    let files = if is_alike { vec![damaged, good.clone()] } else { vec![damaged] };
    let sums = ENGINES.map(|engine| {
        let (merged, output) =
            try_merge(&files, &MergeSettings { engine, ..MergeSettings::default() }, AMPLE)
                .unwrap();
        verify(&merged, Arc::new(output.clone()), AMPLE).unwrap();
        assert!(merged.left_out.iter().all(|(index, _)| *index == 0));
        let is_whole = merged.left_out.is_empty();
        let has_copies = merged.sums.iter().any(|sum| !sum.copied_pages.is_empty());
        // The values of copied pages are in no digest, until the other engine reads the output.
        let by_values = MergeSettings { engine: Engine::Values, ..MergeSettings::default() };
        let digested =
            if has_copies { try_merge(&[output], &by_values, AMPLE).unwrap().0 } else { merged };
        is_whole.then_some(digested.sums)
    });
    if let [Some(pages), Some(values)] = sums {
        assert_eq!(pages, values);
    }
}

#[test]
fn damage_to_random_files_never_stops_a_merge() {
    for_seeds(60, |seed| {
        let mut table = RandomTable::new(seed);
        let good = table.file(150);
        (0..25).for_each(|_| check_damaged(&good, spoil(&good, &mut table.rng)));
    });
}

#[test]
#[ignore = "reads ../shared/samples"]
fn damage_to_the_samples_never_stops_a_merge() {
    let samples = samples("parquet");
    for_seeds(20, |seed| {
        let mut rng = Rng::with_seed(seed);
        samples.iter().for_each(|(_, good)| check_damaged(good, spoil(good, &mut rng)));
    });
}

#[test]
fn many_damaged_files_cost_one_merge_and_the_rest_keep_their_order() {
    let good: Vec<_> = (0..30)
        .map(|file| longs(file * 10..file * 10 + 10, plain().set_compression(Compression::SNAPPY)))
        .collect();
    let without_page = |file: &Bytes| Bytes::from([&file[..4], &[0xff; 20], &file[24..]].concat());
    let files: Vec<_> = good
        .iter()
        .enumerate()
        .map(|(at, file)| if at % 3 == 0 { without_page(file) } else { file.clone() })
        .collect();
    let (merged, output) = try_merge(
        &files,
        &MergeSettings { row_group_size: 500, ..MergeSettings::default() },
        AMPLE,
    )
    .unwrap();
    assert!(merged.left_out.iter().map(|(index, _)| *index).eq((0..30).step_by(3)));
    assert!(
        merged.left_out.iter().all(|(_, unfit)| unfit.reason == SkipReason::Damaged
            && unfit.detail.starts_with("column id: "))
    );
    verify(&merged, Arc::new(output.clone()), AMPLE).unwrap();
    assert_same_rows(
        &output,
        &good.chunks(3).flat_map(|three| three[1..].to_vec()).collect::<Vec<_>>(),
    );
}

#[test]
fn damage_found_after_rows_were_written_voids_the_output() {
    let file =
        longs(0..3000, plain().set_data_page_row_count_limit(1000).set_write_batch_size(1000));
    let last_page =
        super::metadata(&file).offset_index().unwrap()[0][0].page_locations()[2].offset as usize;
    let damaged = [&file[..last_page], &[0xff], &file[last_page + 1..]].concat().into();
    let outcome = try_merge(
        &[file, damaged],
        &MergeSettings { row_group_size: 5000, ..MergeSettings::default() },
        AMPLE,
    );
    assert!(matches!(outcome, Err(MergeError::Source { index: 1, fault: SourceError::Unfit(_) })));
}

/// Of 6 MB, nearly all in the first column. A merge of three is large enough to be written early.
fn bulky_file(seed: u64) -> Bytes {
    let blob = |row| {
        let mut bytes = vec![0; 60_000];
        Rng::with_seed(seed * 1000 + row).fill(&mut bytes);
        bytes
    };
    let ids = Data::required((0..100).map(i64::to_le_bytes));
    let columns = vec![Data::required((0..100).map(blob)), ids];
    write(&schema("required binary blob; required int64 id;"), &[columns], plain())
}

#[test]
fn writing_early_gives_the_same_file_and_never_the_rows_of_a_damaged_source() {
    let mut files = [1, 2, 3].map(bulky_file);
    let [careful, hasty] = [false, true]
        .map(|expects_no_damage| MergeSettings { expects_no_damage, ..MergeSettings::default() });
    assert!(merged_with(&files, &hasty, AMPLE) == merged_with(&files, &careful, AMPLE));

    let ids = super::metadata(&files[1]).row_group(0).column(1).data_page_offset() as usize;
    files[1] = [&files[1][..ids], &[0xff], &files[1][ids + 1..]].concat().into();
    assert!(matches!(try_merge(&files, &careful, AMPLE).unwrap().0.left_out[..], [(1, _)]));
    // On one thread the first column is written before the second is begun.
    let _alone = crate::util::parallel::Alone::begin();
    let outcome = try_merge(&files, &hasty, AMPLE);
    assert!(matches!(outcome, Err(MergeError::Source { index: 1, fault: SourceError::Unfit(_) })));
}

fn why_left_out(file: Bytes) -> Unfit {
    let [pages, values] = ENGINES.map(|engine| {
        let (mut merged, _) = try_merge(
            std::slice::from_ref(&file),
            &MergeSettings { engine, ..MergeSettings::default() },
            AMPLE,
        )
        .unwrap();
        merged.left_out.pop().expect("the file to be left out").1
    });
    assert_eq!(pages.reason, values.reason);
    pages
}

#[test]
fn pages_that_claim_absurd_sizes_are_refused_unread() {
    let claims = |size, codec| {
        why_left_out(crafted(
            "required int64 id;",
            &page(&[0; 8], size, 1, Encoding::PLAIN, Some(3)),
            codec,
            [1, 1],
        ))
    };
    assert_eq!(claims(i32::MAX as usize, 1).reason, SkipReason::PastLimit);
    for codec in [0, 1, 2, 4, 5, 6, 7] {
        assert_eq!(claims(limits::PAGE_BYTES, codec).reason, SkipReason::Damaged);
    }
    for field in ["required binary name;", "required boolean flag;", "required int32 id;"] {
        let dictionary = page(&[0; 8], 8, i32::MAX as usize, Encoding::PLAIN, None);
        assert!(
            why_left_out(crafted(field, &dictionary, 0, [1, 1]))
                .detail
                .contains("fewer values than its header claims")
        );
    }
}

#[test]
fn delta_headers_that_claim_absurd_counts_are_refused_unread() {
    let stream = |count| {
        let mut stream = Vec::new();
        [128, 4, count, 0].into_iter().for_each(|number| put_varint(&mut stream, number));
        stream
    };
    for (body, encoding) in [
        (stream(1 << 40), Encoding::DELTA_LENGTH_BYTE_ARRAY),
        ([stream(1), stream(1 << 40)].concat(), Encoding::DELTA_BYTE_ARRAY),
    ] {
        let file = crafted("required binary name;", &data_page(&body, 1, encoding), 0, [1, 1]);
        assert!(why_left_out(file).detail.contains("differ in their number of values"));
    }
    let file = crafted(
        "required binary name;",
        &data_page(&stream(1 << 30), 1 << 30, Encoding::DELTA_LENGTH_BYTE_ARRAY),
        0,
        [1 << 30; 2],
    );
    assert_eq!(why_left_out(file).reason, SkipReason::PastLimit);
}

#[test]
fn an_endless_row_is_past_the_limit() {
    const COUNT: u64 = 1 << 30;
    let body = [levels(&[(1, 0), (COUNT - 1, 1)]), levels(&[(COUNT, 0)])].concat();
    let file = crafted(
        "repeated int32 id;",
        &data_page(&body, COUNT as usize, Encoding::PLAIN),
        0,
        [1, COUNT],
    );
    assert_eq!(why_left_out(file).reason, SkipReason::PastLimit);
}

#[test]
fn levels_that_break_the_rules_are_damage() {
    let repeated = |reps, defs, rows| {
        let body = [levels(reps), levels(defs), vec![0; 8]].concat();
        why_left_out(crafted(
            "repeated int32 id;",
            &data_page(&body, 2, Encoding::PLAIN),
            0,
            [rows, 2],
        ))
        .detail
    };
    assert!(repeated(&[(1, 1), (1, 0)], &[(2, 1)], 1).contains("starts in the middle of a row"));
    assert!(repeated(&[(2, 0)], &[(2, 1)], 1).contains("has 2 rows, and the footer claims 1"));
    assert!(repeated(&[(2, 0)], &[(2, 3)], 2).contains("a level that the schema does not allow"));
    assert!(repeated(&[(2, 0)], &[(1, 1)], 2).contains("fewer levels"));
}

#[test]
fn what_we_cannot_read_for_sure_is_left_as_unsupported() {
    let bit_packed = crafted(
        "optional int32 id;",
        &page(&[0x80, 1, 0, 0, 0], 5, 1, Encoding::PLAIN, Some(4)),
        0,
        [1, 1],
    );
    assert_eq!(why_left_out(bit_packed).reason, SkipReason::Unsupported);
    assert!(unfit(crafted("required int32 id;", &[0; 9], 3, [1, 1])).detail.contains("LZO"));
}

#[test]
fn an_encoding_that_is_newer_than_we_are_is_no_damage() {
    let file = crafted("required double x;", &data_page(&[0; 8], 1, Encoding::PLAIN), 0, [1, 1]);
    // In the chunk's list of encodings, PLAIN (0) becomes ALP (10).
    let alp = patched(&file, b"\x19\x15\x00", b"\x19\x15\x14");
    assert_eq!(unfit(alp).reason, SkipReason::Unsupported);
}

#[test]
fn a_row_that_spans_pages_empty_pages_and_a_dictionary_left_mid_row_are_merged() {
    let row_part = |reps, values: &[u8], encoding| {
        data_page(&[&levels(reps), &levels(&[(2, 1)]), values].concat(), 2, encoding)
    };
    let pages = [
        page(&[7, 0, 0, 0], 4, 1, Encoding::PLAIN, None),
        row_part(&[(2, 0)], &[0, 4], Encoding::RLE_DICTIONARY),
        data_page(&[], 0, Encoding::PLAIN),
        row_part(&[(1, 1), (1, 0)], &[8, 0, 0, 0, 9, 0, 0, 0], Encoding::PLAIN),
    ];
    let file = crafted("repeated int32 id;", &pages.concat(), 0, [3, 4]);
    let same = Data {
        reps: vec![0, 0, 1, 0],
        defs: vec![1; 4],
        ..Data::required([7i32, 7, 8, 9].map(i32::to_le_bytes))
    };
    let same = column("repeated int32 id;", same, defaults());
    for (copies, row_group_size) in [(1, AMPLE), (2, AMPLE), (2, 1)] {
        let output = super::merged_with(
            &vec![file.clone(); copies],
            &MergeSettings { row_group_size, ..MergeSettings::default() },
            AMPLE,
        );
        assert_same_rows(&output, &vec![same.clone(); copies]);
    }
}

#[test]
fn a_chunk_whose_length_old_parquet_mr_understated_is_merged() {
    let like = longs([7, 7], defaults());
    let pages = [
        page(&7i64.to_le_bytes(), 8, 1, Encoding::PLAIN, None),
        data_page(&[1, 4, 0], 2, Encoding::PLAIN_DICTIONARY),
    ]
    .concat();
    let by = |writer| with_pages(&like, &pages, 0, [2, 2], writer, pages.len() - 13);
    assert_same_rows(&super::merged(&[by("parquet-mr")]), std::slice::from_ref(&like));
    assert_eq!(
        why_left_out(by("parquet-mr version 1.8.0 (build 0fda)")).reason,
        SkipReason::Damaged
    );
}

fn with_schema(elements: usize, mut element: impl FnMut(&mut Fields, usize)) -> Bytes {
    let mut footer = Vec::new();
    put_struct(&mut footer, |fields| {
        fields.i32(1, 1);
        fields.structures(2, 0..elements, &mut element);
        fields.i64(3, 0);
        fields.list(4, BINARY, [&b""[..]; 0], put_binary);
    });
    with_footer(&[], &footer)
}

#[test]
fn a_schema_is_taken_up_to_the_limit_on_nesting_and_no_further() {
    let nested = |depth| {
        with_schema(depth + 1, |fields, at| {
            if at == depth {
                fields.i32(1, 1);
            }
            fields.i32(3, 2);
            fields.binary(4, b"x");
            fields.i32(5, (at < depth).into());
        })
    };
    assert_eq!(
        source(&super::merged(&[nested(limits::SCHEMA_DEPTH)])).merge_key.columns()[0].max_rep,
        128
    );
    assert_eq!(unfit(nested(limits::SCHEMA_DEPTH + 1)).reason, SkipReason::PastLimit);
    assert_eq!(unfit(nested(100_000)).reason, SkipReason::PastLimit);
}

#[test]
fn footers_that_claim_absurd_sizes_or_nesting_are_refused_unread() {
    assert_eq!(unfit(with_footer(&[], &[0x10 | STRUCT; 100_000])).reason, SkipReason::PastLimit);
    let mut endless_list = vec![0x40 | LIST];
    put_list_header(&mut endless_list, STRUCT, i32::MAX as usize);
    assert!(Footer::parse(&endless_list).is_err());
    let many_children = with_schema(1, |fields, _| {
        fields.binary(4, b"x");
        fields.i32(5, i32::MAX);
    });
    assert_eq!(unfit(many_children).reason, SkipReason::Damaged);

    let file = with_footer(&[0; 100], &[0x77; 0x77]);
    assert!(
        unfit(patched(&file, b"\x77\0\0\0PAR1", b"\xff\xff\xff\x7fPAR1"))
            .detail
            .contains("more than the file has")
    );
    let mut huge = vec![0; limits::FOOTER_BYTES + 13];
    huge[..4].copy_from_slice(b"PAR1");
    huge[limits::FOOTER_BYTES + 5..]
        .copy_from_slice(&[&(limits::FOOTER_BYTES as u32 + 1).to_le_bytes()[..], b"PAR1"].concat());
    assert_eq!(unfit(huge).reason, SkipReason::PastLimit);
}
