//! What the end of a name says about a file.

use super::FileFormat;

/// These say how a file is compressed, whatever its format.
const CODECS: [&str; 17] = [
    "br",
    "brotli",
    "bz2",
    "deflate",
    "gz",
    "gzip",
    "lz4",
    "lz4_raw",
    "lz4hadoop",
    "lz4raw",
    "lzo",
    "snappy",
    "uncompressed",
    "xz",
    "zlib",
    "zst",
    "zstd",
];

const SELF_DESCRIBING: [(&str, FileFormat); 6] = [
    ("parquet", FileFormat::Parquet),
    ("parq", FileFormat::Parquet),
    ("pq", FileFormat::Parquet),
    ("pqt", FileFormat::Parquet),
    ("orc", FileFormat::Orc),
    ("avro", FileFormat::Avro),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum TextExtension {
    Csv,
    Tsv,
    Psv,
    Json,
    Jsonl,
    Ndjson,
    Txt,
    Log,
}

impl TextExtension {
    pub fn parse(extension: &str) -> Option<Self> {
        const ALL: [(&str, TextExtension); 8] = [
            ("csv", TextExtension::Csv),
            ("tsv", TextExtension::Tsv),
            ("psv", TextExtension::Psv),
            ("json", TextExtension::Json),
            ("jsonl", TextExtension::Jsonl),
            ("ndjson", TextExtension::Ndjson),
            ("txt", TextExtension::Txt),
            ("log", TextExtension::Log),
        ];
        look_up(&ALL, extension)
    }

    /// `None` if it may be either.
    pub fn is_csv(self) -> Option<bool> {
        match self {
            Self::Csv | Self::Tsv | Self::Psv => Some(true),
            Self::Json | Self::Jsonl | Self::Ndjson => Some(false),
            Self::Txt | Self::Log => None,
        }
    }
}

pub(super) fn self_describing_format(extension: &str) -> Option<FileFormat> {
    look_up(&SELF_DESCRIBING, extension)
}

pub(super) fn is_codec(extension: &str) -> bool {
    is_among(&CODECS, extension)
}

/// What comes before the extension of Parquet, ORC or Avro, if the name ends in one.
pub fn without_data_extension(name: &str) -> Option<&str> {
    let (stem, extension) = name.rsplit_once('.')?;
    self_describing_format(extension).map(|_| stem)
}

/// Whether the name ends as those of Parquet or ORC do.
pub fn is_columnar_name(name: &str) -> bool {
    let format = name.rsplit_once('.').and_then(|(_, last)| self_describing_format(last));
    matches!(format, Some(FileFormat::Parquet | FileFormat::Orc))
}

/// Those of a name's extensions that say more than a file does of itself, as in `prices.EUR.gz`.
pub fn telling_extensions(extensions: &str) -> impl Iterator<Item = &str> {
    let is_telling = |it: &&str| self_describing_format(it).is_none() && !is_codec(it);
    extensions.split('.').filter(|it| !it.is_empty()).filter(is_telling)
}

/// The stem, and the extensions with their dots. A number is no extension, nor is Spark's `c000`.
pub fn split_extensions(name: &str) -> (&str, &str) {
    let mut stem = name;
    while let Some((before, _)) = split_off_extension(stem, stem.len() == name.len()) {
        stem = before;
    }
    name.split_at(stem.len())
}

/// What comes before the last dot of `text`, and the extension after it, if that is one.
fn split_off_extension(text: &str, ends_name: bool) -> Option<(&str, &str)> {
    // Extensions are too short for the search that a `char` sets up.
    let dot = text.bytes().rposition(|byte| byte == b'.')?;
    let last = &text[dot + 1..];
    let is_word = last.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_extension = is_word || is_codec(last) || (ends_name && is_like_mp4(last));
    is_extension.then(|| (&text[..dot], last))
}

/// The last extension that is no codec.
pub fn format_extension(name: &str) -> Option<&str> {
    let (mut stem, mut extension) = split_off_extension(name, true)?;
    while extension.is_empty() || is_codec(extension) {
        (stem, extension) = split_off_extension(stem, false)?;
    }
    Some(extension)
}

fn is_like_mp4(text: &str) -> bool {
    let word = text.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_word = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_word && word != "c" && text.len() <= "sha256".len()
}

fn is_among(list: &[&str], extension: &str) -> bool {
    list.iter().any(|listed| listed.eq_ignore_ascii_case(extension))
}

fn look_up<T: Copy>(table: &[(&str, T)], extension: &str) -> Option<T> {
    table.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension)).map(|(_, it)| *it)
}
