//! What takes the pages of a source's chunk as they are decoded.

use super::error::ChunkError;
use super::read::{Batch, Entries, Header};
use super::write::{ChunkWriter, Original};

/// The methods are those of [`ChunkWriter`], where they are described.
pub trait PageSink {
    fn start_source(&mut self) {}

    fn imitate(&mut self, header: &Header, bare_lz4: bool);

    fn use_dictionary(
        &mut self,
        entries: &Entries,
        values: u64,
        original: Option<Original>,
    ) -> Result<(), ChunkError>;

    fn would_copy(&self, _header: &Header) -> bool {
        false
    }

    fn offer(&mut self, _page: Original) {}

    fn push(&mut self, batch: Batch) -> Result<(), ChunkError>;

    fn end_copied_page(&mut self) -> Result<bool, ChunkError> {
        Ok(false)
    }
}

impl PageSink for ChunkWriter<'_> {
    fn start_source(&mut self) {
        self.start_source();
    }

    fn imitate(&mut self, header: &Header, bare_lz4: bool) {
        self.imitate(header, bare_lz4);
    }

    fn use_dictionary(
        &mut self,
        entries: &Entries,
        values: u64,
        original: Option<Original>,
    ) -> Result<(), ChunkError> {
        self.use_dictionary(entries, values, original)
    }

    fn would_copy(&self, header: &Header) -> bool {
        self.would_copy(header)
    }

    fn offer(&mut self, page: Original) {
        self.offer(page);
    }

    fn push(&mut self, batch: Batch) -> Result<(), ChunkError> {
        self.push(batch)
    }

    fn end_copied_page(&mut self) -> Result<bool, ChunkError> {
        self.end_copied_page()
    }
}
