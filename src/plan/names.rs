//! What a name says about a file or directory.

use super::query_id::set_aside_partition;

/// Endings of files that some tool is still writing.
const UNFINISHED: [&str; 3] = ["._COPYING_", ".tmp", ".inprogress"];
/// In `part-00000-<uuid>`.
const DASHES_OF_SPARK: usize = 6;

/// Whether a file is somebody's marker or scratch file: never read, moved or deleted.
pub fn is_hidden(file_name: &str) -> bool {
    file_name.starts_with(['.', '_']) || UNFINISHED.iter().any(|ending| file_name.ends_with(ending))
}

/// Whether a directory is out of the table's sight. `_c=1` and `name=a.tmp` are partitions, and
/// `+tmp` holds what Kafka Connect has not committed.
pub fn is_hidden_dir(name: &str) -> bool {
    if name.contains('=') {
        return name.starts_with('.') || set_aside_partition(name).is_some();
    }
    name == "+tmp" || is_hidden(name)
}

/// The `topic+partition` and the first offset in Kafka Connect's `topic+partition+first[+last].ext`.
pub fn kafka_offset(file_name: &str) -> Option<(&str, u64)> {
    let (topic, rest) = file_name.split_once('+')?;
    let mut numbers = rest.split('.').next()?.split('+');
    let partition = numbers.next()?;
    let first = numbers.next()?.parse().ok()?;
    let is_whole = numbers.chain([partition]).all(|number| number.parse::<u64>().is_ok());
    is_whole.then(|| (&file_name[..topic.len() + 1 + partition.len()], first))
}

/// A name that tells readers which bucket a file's rows belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BucketName {
    /// Spark's `part-00000-<uuid>_00003.c000.snappy.parquet`, which had no `c000` before 2.2, and
    /// the `<query>_bucket-00003` of Presto and Athena.
    Certain,
    /// `000003_0` or `000003_0_copy_1`, which is also how Hive names unbucketed files.
    Hive,
}

pub fn bucket_name(file_name: &str) -> Option<BucketName> {
    // Every form has one, and most other names can so be passed over quickly.
    memchr::memchr(b'_', file_name.as_bytes())?;
    let digits =
        |text: &str, least| text.len() >= least && text.bytes().all(|c| c.is_ascii_digit());
    let (stem, extensions) = file_name.split_once('.').unwrap_or((file_name, ""));
    let file_counter = extensions.split('.').next().and_then(|first| first.strip_prefix('c'));
    let is_sparks = file_counter.is_some_and(|number| digits(number, 3))
        || (stem.starts_with("part-") && stem.matches('-').count() >= DASHES_OF_SPARK);
    let mut parts = stem.split('_');
    let first = parts.next()?;
    let second = parts.next()?;
    let is_prestos = digits(first, 8)
        && parts.any(|part| part.strip_prefix("bucket-").is_some_and(|rest| !rest.is_empty()));
    if is_prestos || (is_sparks && stem.rsplit('_').next().is_some_and(|last| digits(last, 5))) {
        return Some(BucketName::Certain);
    }
    // Hive pads a task's number to six digits. Eight are a date, as in Trino's names.
    let is_task = digits(first, 4) && (first.starts_with('0') || matches!(first.len(), 5 | 6));
    (is_task && digits(second, 1)).then_some(BucketName::Hive)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_and_unfinished_files_are_hidden() {
        for name in ["_SUCCESS", ".a.crc", "a.parquet._COPYING_", "a.tmp", "a.inprogress"] {
            assert!(is_hidden(name), "{name}");
        }
        assert!(!is_hidden("000000_0") && !is_hidden("a.tmp.parquet"));
    }

    #[test]
    fn a_partition_that_starts_with_an_underscore_is_not_hidden() {
        assert!(!is_hidden_dir("_c=1") && !is_hidden_dir("name=a.tmp") && !is_hidden_dir("2024"));
        assert!(is_hidden_dir("_temporary") && is_hidden_dir(".hive-staging_x=1"));
    }

    #[test]
    fn a_partition_that_an_overwrite_has_set_aside_is_hidden() {
        assert!(is_hidden_dir("_temp_day=1_20241201_010000_00077_abcde"));
        assert!(is_hidden_dir("_temp_day=1_deadbeef-cafe-4bad-beef-0123456789ab"));
        assert!(is_hidden_dir("_temp_c24a7f10d2e3f4a5-9e2f0b7e41c2aa01_day=1"));
        assert!(!is_hidden_dir("_temp_celsius=21"));
    }

    #[test]
    fn bucket_names_are_told_from_plain_ones() {
        for (name, expected) in [
            ("part-00000-ab12_00003.c000.snappy.parquet", Some(BucketName::Certain)),
            ("part-00000-ab12.c000.snappy.parquet", None),
            ("part-00000-ab12-c000.snappy.parquet", None),
            ("000003_0", Some(BucketName::Hive)),
            ("000003_0_copy_1", Some(BucketName::Hive)),
            ("000003_0.parquet", Some(BucketName::Hive)),
            ("events_20241201.parquet", None),
            ("0_0.parquet", None),
            ("part-r-00000-a-b-c-d-e_00003.snappy.parquet", Some(BucketName::Certain)),
            ("part-0_20241201.parquet", None),
            ("20190526_072952_00009_fn7s5_bucket-00234", Some(BucketName::Certain)),
            ("20190526_072952_00009_fn7s5_0b7e-41c2", None),
            ("20241201_001.parquet", None),
            ("c24a7f10d2-9e2f00000000_1234567890_data.0.parq", None),
        ] {
            assert_eq!(bucket_name(name), expected, "{name}");
        }
    }
}
