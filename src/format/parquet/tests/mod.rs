//! Merges in memory, judged by the parquet crate's Arrow reader and its writer's statistics.

mod codecs;
mod copies;
mod crafted;
mod damage;
mod decoders;
mod dropping;
mod footers;
mod generate;
mod layout;
pub mod planted;
mod properties;
mod row_groups;
mod samples;
mod sorting;
pub mod specimens;
mod splitting;
mod statistics;
mod verification;

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};

use super::merged::Merged;
use super::{FooterReader, Source, verify};
use crate::format::{Engine, MergeError, MergeJob, MergeSettings, SourceError, Unfit};
use crate::rows::Transform;
use crate::storage::ReadAt;

const AMPLE: u64 = 256 << 20;
const ENGINES: [Engine; 2] = [Engine::Pages, Engine::Values];

/// The parquet crate's codec, as a user would ask for it.
fn as_chosen(codec: parquet::basic::Compression) -> crate::format::Compression {
    use crate::format::Compression as Chosen;
    use parquet::basic::Compression::*;
    match codec {
        UNCOMPRESSED => Chosen::None,
        SNAPPY => Chosen::Snappy,
        LZ4 => Chosen::Lz4,
        LZ4_RAW => Chosen::Lz4Raw,
        GZIP(level) => Chosen::Gzip(level.compression_level() as u8),
        BROTLI(level) => Chosen::Brotli(level.compression_level() as u8),
        ZSTD(level) => Chosen::Zstd(level.compression_level() as u8),
        LZO => panic!("LZO can't be written"),
    }
}

fn inspect(data: Arc<dyn ReadAt>) -> Result<Source, SourceError> {
    FooterReader::default().inspect(data)
}

fn source(file: &Bytes) -> Source {
    inspect(Arc::new(file.clone())).unwrap()
}

fn unfit(file: impl Into<Bytes>) -> Unfit {
    match inspect(Arc::new(file.into())) {
        Err(SourceError::Unfit(unfit)) => unfit,
        Err(SourceError::Storage(error)) => panic!("{error}"),
        Ok(_) => panic!("the file was taken as a source"),
    }
}

/// One that neither sorts nor drops.
fn merge(
    sources: &mut dyn Iterator<Item = Source>,
    sink: &mut (dyn std::io::Write + Send),
    settings: &MergeSettings,
    memory: u64,
) -> Result<Merged, MergeError> {
    let job = MergeJob { settings, transform: &Transform::default(), memory };
    super::merge::merge(sources, sink, &job).map(|rewritten| rewritten.merged)
}

fn try_merge(
    files: &[Bytes],
    settings: &MergeSettings,
    memory: u64,
) -> Result<(Merged, Bytes), MergeError> {
    let mut output = Vec::new();
    let merged = merge(&mut files.iter().map(source), &mut output, settings, memory)?;
    Ok((merged, output.into()))
}

/// The verified merge of all the files.
fn merged_with(files: &[Bytes], settings: &MergeSettings, memory: u64) -> Bytes {
    let (merged, output) = try_merge(files, settings, memory).unwrap();
    assert!(merged.left_out.is_empty(), "{:?}", merged.left_out);
    let verified = verify(&merged, Arc::new(output.clone()), memory).unwrap();
    assert!(verified.size() == output.len() as u64 && output.ends_with(verified.tail()));
    output
}

fn merged(files: &[Bytes]) -> Bytes {
    merged_with(files, &MergeSettings::default(), AMPLE)
}

fn metadata(file: &Bytes) -> ParquetMetaData {
    ParquetMetaDataReader::new()
        .with_page_index_policy(PageIndexPolicy::Optional)
        .parse_and_finish(file)
        .unwrap()
}

fn rows(files: &[Bytes], by_offset_index: PageIndexPolicy) -> RecordBatch {
    let options = ArrowReaderOptions::new().with_page_index_policy(by_offset_index);
    let open = |file: &Bytes| {
        ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options.clone())
    };
    let readers: Vec<_> = files.iter().map(|file| open(file).unwrap().build().unwrap()).collect();
    let fields = readers[0].schema().fields().clone();
    let batches: Vec<_> = readers.into_iter().flatten().map(Result::unwrap).collect();
    arrow_select::concat::concat_batches(&Arc::new(arrow_schema::Schema::new(fields)), &batches)
        .unwrap()
}

#[track_caller]
fn assert_same_rows(output: &Bytes, sources: &[Bytes]) {
    let found = rows(std::slice::from_ref(output), PageIndexPolicy::Optional);
    assert!(found == rows(sources, PageIndexPolicy::Skip), "the rows differ");
}

/// The file with the first occurrence of some bytes replaced by as many others.
fn patched(file: &Bytes, old: &[u8], new: &[u8]) -> Bytes {
    let at =
        file.windows(old.len()).position(|window| window == old).expect("the bytes to replace");
    let mut bytes = file.to_vec();
    bytes[at..at + old.len()].copy_from_slice(new);
    bytes.into()
}
