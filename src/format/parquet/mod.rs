//! Parquet, merged at its physical level.
//!
//! `source.rs` reads footers, `merge.rs` joins files of one key column by column under their schema's
//! own bytes, and `verify/` has the parquet crate decode the stored result and compares its digests
//! with the sources'. Large plain pages that were copied are compared by a hash of their bytes
//! instead. `adapter.rs` puts those behind the trait.
//!
//! Every merge goes through the loop in `feed.rs`. There `sieve.rs` finds the rows to drop, and
//! `append.rs` or `sort/` writes the others. `witness.rs` and `proof.rs` verify what those two add.

mod adapter;
mod append;
mod binding;
mod codec;
mod column;
mod copied_page;
mod decoded_size;
mod digest;
mod error;
mod feed;
mod fingerprint;
mod footer;
mod growth;
mod kept_rows;
mod key_search;
mod limits;
mod magic;
mod memory;
mod merge;
mod merged;
mod page_sink;
mod probe;
mod proof;
mod queue;
mod rank;
mod read;
mod row_group;
mod row_limits;
mod scan;
mod sieve;
mod sifted;
mod sort;
mod source;
#[cfg(test)]
pub mod tests;
mod thrift;
mod values;
mod verify;
mod witness;
mod write;

pub use adapter::Parquet;
pub use footer::parse_droppable_key;
#[cfg(test)]
pub use tests::planted::{Planted, Spoiled};
#[cfg(test)]
use {source::FooterReader, source::Source, verify::verify};
