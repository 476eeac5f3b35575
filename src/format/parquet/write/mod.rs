//! From levels and values to pages, chunks and a footer.
//!
//! `recipe.rs` says how a chunk is to be encoded, and `chunk.rs` follows that, page by page.
//! `summary.rs` keeps the statistics, and `file.rs` lays out the chunks, indexes and footer. Where a
//! row group ends, and which rows it gets, is decided outside this folder.

mod bounds;
mod byte_range;
mod chunk;
mod dictionary;
mod direct;
mod file;
mod hybrid;
mod metadata;
mod page;
mod recipe;
mod renumbering;
mod summary;

#[cfg(test)]
pub use byte_range::tests::near_misses;
pub use chunk::{ChunkWriter, WriteBuffers};
pub use dictionary::Dictionary;
pub use file::{FileWriter, Span};
#[cfg(test)]
pub use hybrid::encode_hybrid;
pub use metadata::{FOOTER_BYTES_PER_CHUNK, FileFacts, OutputMark, WrittenChunk};
pub use page::Original;
pub use recipe::{Recipe, Room};
pub use renumbering::Renumbering;
