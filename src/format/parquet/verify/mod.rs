//! Reads a merged file back with the parquet crate. Its values are compared with its sources'
//! digests, and what readers skip rows by is compared with its values. A copied page is compared
//! with what `copied_page.rs` noted of it instead.
//!
//! It takes nothing from `write/` but what was recorded as written. The further checks of a sorted
//! or filtered file are left to `proof.rs`.

mod chunk;
mod claims;
mod dictionary;
mod mismatch;
mod page_index;
mod stored_chunk;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};
use parquet::schema::types::{SchemaDescriptor, Type as SchemaType};
use xxhash_rust::xxh3::Xxh3Default;

use self::chunk::{ColumnProgress, check_chunk};
use self::claims::Claims;
use self::mismatch::{Checked, ensure};
use self::page_index::PageIndexes;
use self::stored_chunk::StoredChunk;
use super::footer::{Column, Footer};
use super::merged::Merged;
use super::read::{Decoded, LibraryDecoder, Window};
use super::thrift;
use crate::format::error::catch_panic;
use crate::format::{Verified, VerifyError};
use crate::storage::ReadAt;
use crate::util::parallel;

const READ_AHEAD: u64 = 4 << 20;
/// What decoding one column takes, as a multiple of the largest page.
const PAGES_PER_WORKER: u64 = 4;
/// Chunks smaller than this, on average, are not worth a read each.
const SMALL_CHUNK: u64 = 512 << 10;

/// Like a merge, it blocks on rayon's pool.
pub fn verify(
    merged: &Merged,
    stored: Arc<dyn ReadAt>,
    memory: u64,
) -> Result<Verified, VerifyError> {
    VerifyError::check_len(stored.size(), merged.len)?;
    let footer = &merged.tail[..merged.tail.len() - 8];
    let columns = merged.merge_key.columns();
    let metadata =
        catch_panic(|| read_footer(footer, columns)).map_err(VerifyError::Mismatch)??;
    let rows: i64 = metadata.row_groups().iter().map(|group| group.num_rows()).sum();
    ensure(
        [rows, metadata.file_metadata().num_rows()] == [merged.rows as i64; 2],
        "its number of rows differs",
    )?;
    ensure(
        Footer::parse(footer).is_ok_and(|footer| footer.schema == merged.merge_key.schema()),
        "its schema differs",
    )?;

    let chunks = (columns.len() * metadata.num_row_groups()).max(1) as u64;
    let at_once = merged.len <= memory / 2 && merged.len / chunks < SMALL_CHUNK;
    let stored: Arc<dyn ReadAt> =
        if at_once { Arc::new(stored.read_at(0, merged.len as usize)?) } else { stored };
    let per_worker = PAGES_PER_WORKER * merged.largest_page as u64 + (1 << 20);
    let column_workers = (memory / 2 / per_worker).clamp(1, rayon::current_num_threads() as u64);
    let read_ahead = READ_AHEAD.min(memory / 4 / column_workers) as usize;
    check_outside_pages(merged, &*stored, read_ahead)?;
    let indexes = PageIndexes::read(&metadata, &*stored)?;

    let mut numbers: Vec<usize> = (0..columns.len()).collect();
    let size = |number| {
        metadata
            .row_groups()
            .iter()
            .map(|group| group.column(number).uncompressed_size())
            .sum::<i64>()
    };
    numbers.sort_by_cached_key(|number| Reverse(size(*number)));
    let check_column = |decoded: &mut Decoded, number: usize| {
        let check = || {
            let expected = &merged.sums[number];
            let mut progress = ColumnProgress::new(&expected.copied_pages);
            for group in metadata.row_groups() {
                let chunk = group.column(number);
                let column = &columns[number];
                let pages = StoredChunk::new(&stored, chunk, read_ahead, merged.largest_page);
                let claims = Claims::of(chunk, column, &indexes, &*stored)?;
                let rows = check_chunk(pages, chunk, column, claims, decoded, &mut progress)?;
                ensure(rows as i64 == group.num_rows(), "its number of rows differs")?;
            }
            let found = progress.finish()?;
            ensure(found.levels == expected.levels, "its nulls or lists differ")?;
            ensure(found.values == expected.values, "its values differ")
        };
        catch_panic(check).map_err(VerifyError::Mismatch)?
    };
    let mut outcomes = BTreeMap::new();
    parallel::compute_each(&numbers, column_workers as usize, check_column, |number, outcome| {
        outcomes.insert(number, outcome);
    });
    for (number, outcome) in outcomes {
        outcome.map_err(|error| match error {
            VerifyError::Mismatch(how) => {
                VerifyError::Mismatch(format!("column {}: {how}", columns[number].name))
            }
            storage => storage,
        })?;
    }
    Ok(Verified {
        len: merged.len,
        rows: rows as u64,
        dropped_rows: 0,
        tail: merged.tail.clone(),
        endings: Vec::new(),
    })
}

fn read_footer(footer: &[u8], columns: &[Column]) -> Checked<ParquetMetaData> {
    if let Ok(metadata) = ParquetMetaDataReader::decode_metadata(footer) {
        let theirs = metadata.file_metadata().schema_descr().columns().iter();
        let theirs = theirs
            .map(|column| (column.physical_type(), column.max_rep_level(), column.max_def_level()));
        let ours = columns
            .iter()
            .map(|column| (column.physical, column.max_rep.into(), column.max_def.into()));
        return ensure(theirs.eq(ours), "its columns' types or nesting differ").map(|()| metadata);
    }
    // The crate refuses annotations and binary keys that other readers take, and needs neither.
    const KEYS: i16 = 5;
    let mut without_keys = Vec::new();
    let mut copied = Ok(());
    thrift::put_struct(&mut without_keys, |fields| {
        copied = thrift::Reader::new(footer).fields(|reader, id, wire_type| {
            let value = reader.raw(wire_type)?;
            if id != KEYS {
                fields.raw(id, wire_type, value);
            }
            Ok(())
        });
    });
    ensure(copied.is_ok(), "its footer is garbled")?;
    let leaves = columns.iter().map(LibraryDecoder::bare_type).collect::<Result<_, _>>()?;
    let schema = SchemaDescriptor::new(Arc::new(
        SchemaType::group_type_builder("bare").with_fields(leaves).build()?,
    ));
    let options = ParquetMetaDataOptions::new().with_schema(Arc::new(schema));
    Ok(ParquetMetaDataReader::decode_metadata_with_options(&without_keys, Some(&options))?)
}

/// The footer, the indexes and the bloom filters must be stored as they were written.
fn check_outside_pages(merged: &Merged, stored: &dyn ReadAt, step: usize) -> Checked {
    let nothing = Bytes::new();
    let mut window = Window::new(stored, &nothing, 0, merged.len, 0);
    let step = step.max(64 << 10);
    for span in &merged.spans {
        let mut hash = Xxh3Default::new();
        for done in (0..span.len).step_by(step) {
            hash.update(&window.share(span.offset + done as u64, step.min(span.len - done))?);
        }
        ensure(
            hash.digest128() == span.hash.digest128(),
            "its indexes or bloom filters are not as written",
        )?;
    }
    let tail = window.share(merged.len - merged.tail.len() as u64, merged.tail.len())?;
    ensure(tail == merged.tail, "its footer is not as written")
}
