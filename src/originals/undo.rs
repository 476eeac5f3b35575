//! What a restore from tars and a split share: the lock, the leaves, the swap and the result.

use camino::{Utf8Path, Utf8PathBuf};

use crate::file_type::FileType;
use crate::format::identify_output;
use crate::scan::{ScanError, Selection};
use crate::storage::{self, Detail, Entry, ErrorKind, StorageError};
use crate::swap::{self, Protocol, Restoration, Session, SessionOptions, SwapError};
use crate::table::Table;
use crate::util::parallel;
use crate::util::stop::Stop;
use crate::writers::{Lookout, OtherWriter};

pub struct Request<'a> {
    pub table: &'a Table,
    pub selection: &'a Selection,
    pub session: &'a SessionOptions,
    pub is_dry_run: bool,
    pub stop: &'a Stop,
}

/// What a restore did, or what a dry run expects.
#[derive(Debug, Default)]
pub struct Restored {
    /// Data files, without their checksum files.
    pub files: u64,
    pub bytes: u64,
    pub removed_files: u64,
    pub tars: u64,
    /// Those of `tars` that bring back rows which `--drop-where` took.
    pub tars_with_dropped_rows: u64,
    pub tars_in_place: u64,
    /// The URL of each tar, or of each output to split, and what stands in its way.
    pub unrestored: Vec<(String, String)>,
    pub errors: Vec<String>,
    /// Relative to the table's root, sorted.
    pub changed_leaves: Vec<Utf8PathBuf>,
    pub recovered_swaps: u64,
    pub is_interrupted: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error(transparent)]
    Scan(#[from] ScanError),
    #[error(transparent)]
    Swap(#[from] SwapError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(
        "no originals of {table} were kept there: {archive} does not exist; name the directory that \
         --keep-originals had, and the table by the path that it had then"
    )]
    NothingKept { table: String, archive: String },
    #[error(
        "{url} is {format}, which --split can't cut into its sources; only a tar of --keep-originals \
         can bring them back, with --from"
    )]
    NotSplittable { url: String, format: &'static str },
}

/// Of the merged file at that relative path. It is opened only if its name does not tell.
pub fn type_of_output(table: &Table, path: &Utf8Path) -> storage::Result<FileType> {
    let name = path.file_name().unwrap_or_default();
    match FileType::shown_by(name) {
        Some(file_type) => Ok(file_type),
        None => identify_output(name, &*table.storage.open(&table.path(path))?),
    }
}

impl Restored {
    pub fn has_failures(&self) -> bool {
        !self.unrestored.is_empty() || !self.errors.is_empty() || self.is_interrupted
    }

    pub fn absorb(&mut self, other: Self) {
        self.files += other.files;
        self.bytes += other.bytes;
        self.removed_files += other.removed_files;
        self.tars += other.tars;
        self.tars_with_dropped_rows += other.tars_with_dropped_rows;
        self.tars_in_place += other.tars_in_place;
        self.unrestored.extend(other.unrestored);
        self.errors.extend(other.errors);
        self.changed_leaves.extend(other.changed_leaves);
        self.is_interrupted |= other.is_interrupted;
    }
}

/// Writes the files to put back, and returns each with the merged file that it replaces. It is
/// called again if the storage refuses one kind of swap and another may work.
pub type Stage<'a> = dyn FnMut(&Restoration) -> storage::Result<Vec<(Entry, Entry)>> + 'a;

pub struct Undo<'a> {
    pub request: &'a Request<'a>,
    /// `None` in a dry run.
    pub session: Option<&'a Session>,
    lookout: Lookout,
}

impl Undo<'_> {
    /// Runs `work` under the table's lock, once what a dead run left is recovered.
    pub fn run(
        request: &Request,
        work: impl FnOnce(&Undo) -> Result<Restored, RestoreError>,
    ) -> Result<Restored, RestoreError> {
        let table = request.table;
        let is_held = swap::has_outstanding_work(table, request.session.work_dir.as_deref())?;
        if !is_held && table.storage.stat(&table.root, Detail::Sizes)?.is_none() {
            let cause = "there is no such directory; check the table's path";
            return Err(StorageError::new(ErrorKind::NotFound, table.url("".into()), cause).into());
        }
        let lookout = Lookout::at_any_age(table);
        if request.is_dry_run {
            if is_held {
                let url = table.url("".into());
                tracing::warn!(
                    "another run holds {url}, or left work to recover, so this forecast may be off"
                );
            }
            return work(&Undo { request, session: None, lookout });
        }
        let session = Session::open(table, request.session.clone(), request.stop)?;
        let restored = work(&Undo { request, session: Some(&session), lookout });
        let closed = session.close();
        let problems = closed.problems.iter().map(ToString::to_string);
        match restored {
            Ok(mut restored) => {
                restored.recovered_swaps = closed.recovered_swaps;
                restored.errors.extend(problems);
                restored.errors.sort();
                restored.errors.dedup();
                Ok(restored)
            }
            Err(error) => {
                problems.for_each(|problem| tracing::error!("{problem}"));
                Err(error)
            }
        }
    }

    /// Sums up what `work` does in each leaf. An error ends only its own leaf.
    pub fn each_leaf<L: Send>(
        &self,
        leaves: impl Iterator<Item = L>,
        at_once: usize,
        work: impl Fn(L, &mut Restored) -> Result<(), SwapError> + Sync,
    ) -> Restored {
        let stop = self.request.stop;
        let results = parallel::map(leaves, at_once, |leaf| {
            let mut restored = Restored::default();
            if stop.is_requested() {
                restored.is_interrupted = true;
                return restored;
            }
            match work(leaf, &mut restored) {
                Ok(()) => {}
                Err(_) if stop.is_requested() => restored.is_interrupted = true,
                Err(error) => restored.errors.push(error.to_string()),
            }
            restored
        });
        let mut all = Restored::default();
        results.into_iter().for_each(|of_leaf| all.absorb(of_leaf));
        all
    }

    /// Swaps in the files that `stage` has written, for the merged files that they come with.
    pub fn swap(
        &self,
        session: &Session,
        leaf: &Utf8Path,
        listing: &[Entry],
        file_type: FileType,
        stage: &mut Stage,
    ) -> Result<(), SwapError> {
        let table = self.request.table;
        let not_restored = |cause: &str| {
            SwapError::NeedsAttention(format!("{} is not restored: {cause}", table.url(leaf)))
        };
        if let Some(inner) = session.inner_table_in_use(leaf)? {
            let url = table.storage.url(&inner);
            return Err(not_restored(&format!(
                "{url} is locked by another smallfiles run; wait for it"
            )));
        }
        let unfinished =
            || not_restored("an earlier swap is unfinished; run `smallfiles recover` first");
        if swap::has_leftovers(listing) {
            return Err(unfinished());
        }
        let waits_for = |writer: &OtherWriter| not_restored(&format!("it {writer}; run again"));
        if let Some(writer) = self.lookout.who_is_at_work(leaf, listing)? {
            return Err(waits_for(&writer));
        }
        let mut vigil = self.lookout.vigil(leaf, listing);
        let format = file_type.format();
        let protocols = Protocol::for_restore(&*table.storage, listing);
        if protocols.iter().all(|protocol| protocol.for_format(&*format).is_none()) {
            return Err(not_restored(&format!(
                "no swap is safe for {} on this storage",
                format.name_for_swaps()
            )));
        }
        let mut is_committed = Ok(false);
        for protocol in protocols {
            let Some(safe_swap) = protocol.for_format(&*format) else { continue };
            if let Some((reason, cause)) =
                protocol.check_leaf(&*table.storage, &table.path(leaf))?
            {
                return Err(not_restored(&format!("it lies {} ({cause})", reason.meaning())));
            }
            let swap = session.restoration(leaf, safe_swap).ok_or_else(unfinished)?;
            is_committed = match stage(&swap) {
                Ok(files) => swap.commit(&files, &mut vigil),
                Err(error) => swap.commit(&[], &mut vigil).and(Err(error.into())),
            };
            // NFS has no exchange, and only its owner can make a directory's like.
            let next_may_work = [ErrorKind::Unsupported, ErrorKind::OwnerNotSettable];
            if !matches!(&is_committed, Err(SwapError::Storage(it)) if next_may_work.contains(&it.kind))
            {
                break;
            }
        }
        session.sweep_due();
        match is_committed {
            Ok(true) => Ok(()),
            Ok(false) if let Some(writer) = vigil.found() => Err(waits_for(writer)),
            Ok(false) => {
                Err(not_restored("another program changed it or kept using it; run again"))
            }
            Err(SwapError::Storage(error)) if error.kind == ErrorKind::OwnerNotSettable => {
                let way_out = "run as the files' owner, or pass --allow-owner-change";
                Err(not_restored(&format!("{}; {way_out}", error.cause)))
            }
            Err(SwapError::Storage(error)) => Err(not_restored(&error.to_string())),
            Err(other) => Err(other),
        }
    }
}
