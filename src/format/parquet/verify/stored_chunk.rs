//! One chunk of the stored file, for the parquet crate's page reader.

use std::sync::Arc;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::mismatch::Checked;
use crate::format::parquet::read::{Header, HeldBytes, Window};
use crate::format::{SourceError, VerifyError};
use crate::storage::ReadAt;

pub struct StoredChunk {
    data: Arc<dyn ReadAt>,
    held: Mutex<HeldBytes>,
    last_page: Mutex<Option<(u64, Header)>>,
    end: u64,
    read_ahead: usize,
    largest_page: usize,
}

impl StoredChunk {
    pub fn new(
        data: &Arc<dyn ReadAt>,
        chunk: &ColumnChunkMetaData,
        read_ahead: usize,
        largest_page: usize,
    ) -> Self {
        let (start, len) = chunk.byte_range();
        Self {
            data: data.clone(),
            held: Mutex::default(),
            last_page: Mutex::default(),
            end: start + len,
            read_ahead,
            largest_page,
        }
    }

    /// The offset and the header of the page that the crate has come to.
    pub fn last_page(&self) -> Checked<(u64, Header)> {
        self.last_page.lock().ok_or_else(|| VerifyError::Mismatch("it has no page".into()))
    }

    fn read(
        &self,
        read: impl FnOnce(&mut Window) -> Result<Bytes, SourceError>,
    ) -> Result<Bytes, ParquetError> {
        let mut held = self.held.lock();
        let mut window =
            Window::resume(&*self.data, std::mem::take(&mut held), self.end, self.read_ahead);
        let bytes = read(&mut window);
        *held = window.into_held();
        bytes.map_err(|fault| match fault {
            SourceError::Storage(error) => ParquetError::External(Box::new(error)),
            SourceError::Unfit(unfit) => ParquetError::General(unfit.detail),
        })
    }
}

impl Length for StoredChunk {
    fn len(&self) -> u64 {
        self.end
    }
}

impl ChunkReader for StoredChunk {
    type T = Reader<Bytes>;

    /// The crate reads page headers through this, and allocates whatever they claim.
    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let header = self.read(|window| match Header::read(window, start)? {
            header if header.uncompressed > self.largest_page => {
                Err(SourceError::damaged("a page is larger than any written"))
            }
            header => {
                *self.last_page.lock() = Some((start, header));
                Ok(window.share(start, header.len)?)
            }
        });
        header.map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.read(|window| Ok(window.share(start, length)?))
    }
}
