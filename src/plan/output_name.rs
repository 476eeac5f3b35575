//! The names of the files that a swap makes visible: outputs, sentinels and guards.
//!
//! Each is a source's name with a marker put in where the sources' names differ:
//!
//! ```text
//! part-00007-ab12.c000.snappy.parquet
//! part-00007-ab12~smallfiles-20261225T020000123Z-3fa9c1d2-000004-00.c000.snappy.parquet
//! ```
//!
//! So a pattern that matches all the sources matches it too. The `~` lists it right after that
//! source, and is in no name of Kafka Connect, Iceberg, DuckLake, Hudi or Paimon.
//!
//! Two things go before that. Readers must find the sources' bucket in the name, and no other. And
//! no query may take the file for its own, so the marker goes inside a [query's id](super::query_id).

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::family::shared_slots;
use super::query_id::{claims, disowned, inside_final_id, query_id};

const MARKER: &str = "smallfiles-";
/// With the marker and a role, a name stays under the 255 bytes that file systems take.
const MOST_BYTES_KEPT: usize = 171;

/// HDFS lists names in the order of their bytes taken as signed.
pub fn listing_order(one: &str, other: &str) -> Ordering {
    one.bytes().map(u8::cast_signed).cmp(other.bytes().map(u8::cast_signed))
}

/// Whether a swap of this or an earlier release made the name.
pub fn is_output_name(name: &str) -> bool {
    marker_in(name).is_some()
}

/// A new name for an output of release 0.2 that a query would take for its own; `None` for any other
/// file. Tars find their renamed outputs by this, so its answers must never change.
pub fn safe_name(name: &str) -> Option<String> {
    let marker = marker_in(name)?;
    let is_guard_or_sentinel = name[marker.end..].starts_with('~');
    if is_guard_or_sentinel || !is_claimed(name, name) {
        return None;
    }
    let tag = &name[marker.start + MARKER.len()..marker.end];
    Some(match place_in_bucket_name(&source_like_name(name)) {
        Some((head, tail)) => marked_after(name, &head, tag, &tail),
        None => name_with(tag, &[name]),
    })
}

/// Whether the query that `model` is named after would take `name` for its own.
fn is_claimed(name: &str, model: &str) -> bool {
    query_id(&source_like_name(model)).is_some_and(|id| claims(id, name))
}

/// How often the file's oldest rows have been rewritten, as far as 9.
pub fn generation(name: &str) -> u8 {
    marker_in(name).map_or(0, |marker| field_of(&name[marker], 'g').unwrap_or(1))
}

/// The name of an output that takes `weight` of the target size with `len` bytes. Only the name can
/// tell a later run, without reading the file, that it is finished.
pub fn with_growth(name: &str, len: u64, weight: u64) -> String {
    const MOST_GROWTH: u64 = 999;
    let growth = weight.div_ceil(len.max(1)).min(MOST_GROWTH);
    match marker_in(name) {
        Some(marker) if growth > 1 && is_before_break(&name[marker.end..]) => {
            format!("{}x{growth}{}", &name[..marker.end], &name[marker.end..])
        }
        _ => name.to_owned(),
    }
}

/// How much of the target size a file takes, as far as its name tells. See [`with_growth`].
pub fn weight_by_name(name: &str, len: u64) -> u64 {
    let growth = marker_in(name).and_then(|marker| field_of::<u64>(&name[marker], 'x'));
    len.saturating_mul(growth.unwrap_or(1))
}

/// The length of the `x<growth>` that `text` begins with. A query's id can look so too, but ends
/// its name.
fn growth_field_len(text: &str) -> usize {
    let Some(rest) = text.strip_prefix('x') else { return 0 };
    let digits = leading_digits(rest).len();
    if digits > 0 && is_before_break(&rest[digits..]) { 1 + digits } else { 0 }
}

fn is_before_break(rest: &str) -> bool {
    rest.starts_with(|c: char| !c.is_ascii_alphanumeric())
}

/// For an output, which numbers in its name were the same in all its sources. See [`shared_slots`].
pub(super) fn shared_slots_of(name: &str) -> Option<u8> {
    marker_in(name).map(|marker| field_of(&name[marker], 'k').unwrap_or(0))
}

/// The number after that letter, in the last word of a marker.
fn field_of<N: std::str::FromStr>(marker: &str, letter: char) -> Option<N> {
    let (_, field) = marker.rsplit('-').next()?.split_once(letter)?;
    leading_digits(field).parse().ok()
}

/// `tag`, and what the marker says of the sources.
fn tag_with_fields(tag: &str, sources: &[&str]) -> String {
    let mut tag = tag.to_owned();
    if let Some(before @ 1..) = sources.iter().map(|source| generation(source)).max() {
        tag += &format!("g{}", before.min(8) + 1);
    }
    let plain: Vec<_> = sources.iter().map(|source| source_like_name(source)).collect();
    let known: Vec<_> =
        plain.iter().zip(sources).map(|(plain, it)| (&**plain, shared_slots_of(it))).collect();
    if let slots @ 1.. = shared_slots(&known) {
        tag += &format!("k{slots}");
    }
    tag
}

/// The name without its marker. It is empty for the bare marker of release 0.1, which tells nothing of its
/// sources. Any name that is not ours comes back as it is.
pub fn source_like_name(name: &str) -> Cow<'_, str> {
    let Some(marker) = marker_in(name) else { return name.into() };
    match name[..marker.start].strip_suffix('~') {
        Some(head) => {
            let tail = &name[marker.end..];
            format!("{}{tail}", without_repeated_digits(head.trim_end_matches('~'), tail)).into()
        }
        None => "".into(),
    }
}

/// The output of `log.170` and `log.171` is `log.17~<marker>.171`, so that `log.17*` matches it.
fn without_repeated_digits<'a>(head: &'a str, tail: &str) -> &'a str {
    let Some((before, digits)) = head.rsplit_once('.') else { return head };
    let Some(number) = tail.strip_prefix('.') else { return head };
    let is_number = !number.is_empty() && leading_digits(number) == number;
    if is_number && number.len() > digits.len() && number.starts_with(digits) {
        before
    } else {
        head
    }
}

/// The name of the output of `sources`. `tag` is `<swap>-<slot>`.
///
/// HDFS lists 1,000 names at a time. The output comes after all its sources, so a reader that has
/// missed them finds it. The bare marker of release 0.1 among other sources has no say: every later
/// output would inherit a name that their patterns miss.
pub fn output_name(tag: &str, sources: &[&str]) -> String {
    let telling: Vec<_> =
        sources.iter().copied().filter(|name| !source_like_name(name).is_empty()).collect();
    name_after(tag, if telling.is_empty() { sources } else { &telling })
}

fn name_after(tag: &str, sources: &[&str]) -> String {
    name_with(&tag_with_fields(tag, sources), sources)
}

/// `tag` includes its fields.
fn name_with(tag: &str, sources: &[&str]) -> String {
    let last = sources.iter().copied().max_by(|a, b| listing_order(a, b)).unwrap_or_default();
    let shared_buckets = [hive_bucket, spark_bucket].map(|bucket_of| {
        bucket_of(last).filter(|&bucket| sources.iter().all(|it| bucket_of(it) == Some(bucket)))
    });
    if shared_buckets[0].is_some()
        && let Some((head, tail)) = place_in_bucket_name(&source_like_name(last))
    {
        return marked_after(last, &head, tag, &tail);
    }
    // In the order of their harm. A name must be taken for no bucket that the sources do not share,
    // and for those that they do.
    let faults = |name: &String| {
        let read = [hive_bucket(name), spark_bucket(name)];
        let differs = [0, 1].map(|reader| read[reader] != shared_buckets[reader]);
        let is_false = read.iter().zip(differs).any(|(read, differs)| read.is_some() && differs);
        (is_claimed(name, last), is_false, differs)
    };
    possible_names(last, tag, sources).into_iter().min_by_key(faults).unwrap_or_default()
}

/// The name that most patterns match, and then those with the marker ever further to the front.
fn possible_names(last: &str, tag: &str, sources: &[&str]) -> Vec<String> {
    let (plain, cut) = place_for_marker(last, sources);
    let name = |head: usize, tail: usize| marked_after(last, &plain[..head], tag, &plain[tail..]);
    // `data.parquet` and `data.1.parquet` share their dot both ways.
    let shared_start = if sources.len() > 1 && plain == last { shared_start(sources) } else { 0 };
    let mut names = vec![name(cut.max(shared_start), cut)];
    for at in (0..=cut).rev().filter(|&at| at == 0 || is_break(&plain, at)) {
        names.extend([name(at, at), name(at, cut)]);
    }
    names
}

/// The marker between `head` and `tail`, with as many `~` as list the name after `last`.
fn marked_after(last: &str, head: &str, tag: &str, tail: &str) -> String {
    let (head, tail) = shortened(head, tail);
    // The outputs of the first release have no `~`.
    let is_in_bare_place = source_like_name(last).is_empty()
        && marker_in(last).is_some_and(|marker| marker.start == head.len());
    let fewest = usize::from(!is_in_bare_place);
    let name = |tildes| format!("{head}{}{MARKER}{tag}{tail}", "~".repeat(tildes));
    let mut names = (fewest..8).map(name);
    names.find(|name| listing_order(name, last).is_gt()).unwrap_or_else(|| name(fewest))
}

/// What comes before and after the marker, in the names of buckets that have only one place for it.
fn place_in_bucket_name(name: &str) -> Option<(String, String)> {
    let (stem, extensions) = name.split_at(name.find('.').unwrap_or(name.len()));
    let is_number = |text: &str| !text.is_empty() && leading_digits(text) == text;
    let head = match stem.split('_').collect::<Vec<_>>()[..] {
        // Hive 2 on Tez cuts names at `_copy_`, and numbers the buckets by what is left. With a `~`
        // after it, 9 is listed after every other number.
        [task, attempt] if is_task(task) && is_number(attempt) => format!("{stem}_copy_9"),
        [task, attempt, "copy", copy] if is_task(task) && is_number(attempt) && is_number(copy) => {
            stem.to_owned()
        }
        // Trino reads the bucket only after a whole id, and before one of `-_.`.
        _ if stem.contains("_bucket-") => format!("{}_", disowned(stem).trim_end_matches('_')),
        _ => return None,
    };
    Some((head, extensions.to_owned()))
}

/// Hive pads a task's number to six digits. Eight are a date.
fn is_task(text: &str) -> bool {
    matches!(text.len(), 4..=7) && leading_digits(text) == text
}

/// A name that is listed right after `output`, and that the same patterns match.
pub fn companion_name(output: &str, role: &str) -> String {
    let end = marker_in(output).map_or(output.len(), |marker| marker.end);
    format!("{}~{role}{}", &output[..end], &output[end..])
}

/// Two names that a pattern of all `names` matches: one listed before them all, and one after.
pub fn guard_names(tag: &str, names: &[&str]) -> [String; 2] {
    const ROLE: &str = "swap-in-progress";
    let first = names.iter().copied().min_by(|a, b| listing_order(a, b)).unwrap_or_default();
    let (plain, cut) = place_for_marker(first, names);
    let (head, tail) = shortened(&plain[..cut], &plain[cut..]);
    let name = |len: usize, low: char| format!("{}{low}{MARKER}{tag}~{ROLE}{tail}", &head[..len]);
    // Bytes beyond ASCII are negative, so the second comes even before a space.
    let lens = (0..=head.len()).rev().filter(|&len| head.is_char_boundary(len));
    let mut earlier = lens.flat_map(|len| ['!', '\u{a1}'].map(|low| name(len, low)));
    let before =
        earlier.find(|name| listing_order(name, first).is_lt() && !is_claimed(name, first));
    [before.unwrap_or_else(|| name(0, '\u{a1}')), companion_name(&name_after(tag, names), ROLE)]
}

/// `smallfiles-<time>-<random>-<swap's number>-<slot>`, then `g<generation>` from the second on,
/// `k<bits>` if the sources shared a number, and `x<growth>` for a codec that can't be split.
fn marker_in(name: &str) -> Option<Range<usize>> {
    // Most names have none, and this way of finding that out is many times as quick.
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(MARKER));
    FINDER.find(name.as_bytes())?;
    name.rmatch_indices(MARKER).find_map(|(start, _)| {
        let fields: Vec<_> = name[start + MARKER.len()..].splitn(4, '-').collect();
        let [time, random, number, rest] = fields[..] else { return None };
        let is_time = time.len() == 19 && leading_digits(time).len() == 8 && time.ends_with('Z');
        let slot = leading_digits(rest);
        let is_ours = is_time && random.len() == 8 && leading_digits(number) == number;
        let generation =
            if let [b'g', b'2'..=b'9', ..] = rest.as_bytes()[slot.len()..] { 2 } else { 0 };
        let after = &rest[slot.len() + generation..];
        let shared = after.strip_prefix('k').map_or(0, |bits| 1 + leading_digits(bits).len());
        let growth = growth_field_len(&after[shared..]);
        (is_ours && !slot.is_empty()).then(|| start..name.len() - after.len() + shared + growth)
    })
}

/// `model` without a marker, and where the new one goes: in the old one's place, so that names do
/// not grow, or else before the ending that all `names` share.
fn place_for_marker<'a>(model: &'a str, names: &[&str]) -> (Cow<'a, str>, usize) {
    if let Some(marker) = marker_in(model) {
        let head = model[..marker.start].trim_end_matches('~');
        let tail = &model[marker.end..];
        // A marker inside this id would be listed before the old one, so the id loses its end.
        let tail = &tail[..inside_final_id(tail).unwrap_or(tail.len())];
        return ([head, tail].concat().into(), head.len());
    }
    if let Some(cut) = inside_final_id(model) {
        return (model.into(), cut);
    }
    let shared = |name: &&str| {
        name.bytes().rev().zip(model.bytes().rev()).take_while(|(a, b)| a == b).count()
    };
    let cut = match names.iter().filter(|name| **name != model).map(shared).min() {
        Some(len) => (model.len() - len..model.len()).find(|&at| at > 0 && is_break(model, at)),
        None => model.match_indices('.').map(|(at, _)| at).find(|&at| at > 0),
    };
    let extension = model.rfind('.').filter(|&at| at > 0);
    (model.into(), cut.or(extension).unwrap_or(model.len()))
}

/// How many bytes all `names` begin with.
fn shared_start(names: &[&str]) -> usize {
    let shared = |name: &&str| {
        let same = name.chars().zip(names[0].chars()).take_while(|(a, b)| a == b);
        same.map(|(c, _)| c.len_utf8()).sum()
    };
    names.iter().map(shared).min().unwrap_or(0)
}

/// Whether a word of the name ends before that byte.
fn is_break(name: &str, at: usize) -> bool {
    name.as_bytes().get(at).is_none_or(|&byte| byte < b'~' && !byte.is_ascii_alphanumeric())
}

/// Drops from the middle what does not fit.
fn shortened<'a>(head: &'a str, tail: &'a str) -> (&'a str, &'a str) {
    let for_tail = MOST_BYTES_KEPT - head.len().min(MOST_BYTES_KEPT / 2);
    let from = (tail.len().saturating_sub(for_tail)..tail.len()).find(|&at| is_break(tail, at));
    let tail = &tail[from.unwrap_or(tail.len())..];
    (&head[..head.floor_char_boundary(MOST_BYTES_KEPT - tail.len())], tail)
}

fn leading_digits(text: &str) -> &str {
    &text[..text.bytes().take_while(u8::is_ascii_digit).count()]
}

/// The bucket that Hive and Trino read in `000003_0`, and Trino in `<query>_bucket-00003`.
pub(super) fn hive_bucket(name: &str) -> Option<&str> {
    let number = leading_digits(name);
    let rest = name[number.len()..].strip_prefix('_')?;
    if number.is_empty() || leading_digits(rest).is_empty() {
        return None;
    }
    let Some((query, bucket)) = rest.split_once("_bucket-") else { return Some(number) };
    let ending = &bucket[leading_digits(bucket).len()..];
    let is_whole =
        !query.contains('~') && (ending.is_empty() || ending.starts_with(['-', '_', '.']));
    is_whole.then(|| leading_digits(bucket))
}

/// The bucket that Spark reads in `<anything>_00003` and `<anything>_00003.<anything>`.
pub(super) fn spark_bucket(name: &str) -> Option<&str> {
    name.rmatch_indices('_').find_map(|(at, _)| {
        let number = name[at + 1..].split('.').next()?;
        (!number.is_empty() && leading_digits(number) == number).then_some(number)
    })
}

#[cfg(test)]
mod tests;
