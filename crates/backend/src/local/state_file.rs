//! The state file of one local workspace, with the peers' lock and backup.

use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use plumb_files::{self as files, through_links, unless_missing};
use plumb_state::{Error, LockInfo, StateStore};

use super::record_lock;

const MAX_READ_ATTEMPTS: usize = 20;

/// The paths are absolute, and may be symbolic links.
pub(super) struct StateFilePaths {
    /// `output` as the user wrote it, for messages.
    pub location: String,
    pub input: PathBuf,
    pub output: PathBuf,
    pub backup: Option<PathBuf>,
    /// Absent for the default workspace.
    pub workspace_directory: Option<PathBuf>,
}

pub(super) struct StateFile {
    paths: StateFilePaths,
    /// The file to write, with symbolic links resolved.
    path: PathBuf,
    /// The file to read, if it is not `path`.
    source: Option<PathBuf>,
    lock_info_path: PathBuf,
    has_written_backup: bool,
    /// Replaces the contents of the file that was read, in the backup.
    backup_bytes: Option<Vec<u8>>,
    /// The file at `path`, while it is locked.
    locked_file: Option<File>,
    /// No file existed, so an empty one was created to be locked.
    is_created_for_lock: bool,
    /// The version of `path` at the last read or write.
    last_version: Option<FileVersion>,
    /// A temporary file that was at `path` for a moment. See `replace_locked_file`.
    unlinked_file: Option<File>,
}

/// Changes whenever a file is written or replaced.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    inode: u64,
    length: u64,
    modified: (i64, i64),
}

impl FileVersion {
    fn from_metadata(metadata: &std::fs::Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            length: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }

    fn from_path(path: &Path) -> Result<Option<Self>, Error> {
        Ok(unless_missing(fs_err::metadata(path))?.as_ref().map(Self::from_metadata))
    }
}

impl StateFile {
    pub fn new(paths: StateFilePaths) -> Self {
        let (source, path) = (through_links(&paths.input), through_links(&paths.output));
        Self {
            source: (source != path).then_some(source),
            lock_info_path: files::hidden_beside(&paths.output, ".lock.info"),
            paths,
            path,
            has_written_backup: false,
            backup_bytes: None,
            locked_file: None,
            is_created_for_lock: false,
            last_version: None,
            unlinked_file: None,
        }
    }

    fn is_at_path(&self, file: &File) -> Result<bool, Error> {
        Ok(FileVersion::from_path(&self.path)?.map(|version| version.inode)
            == Some(file.metadata()?.ino()))
    }

    /// Fails if the state was truncated: an empty file normally means a locked workspace with no state,
    /// but a peer that is killed during a write also leaves one.
    fn check_not_truncated(&self, file: &File) -> Result<(), Error> {
        let Some(backup) = &self.paths.backup else { return Ok(()) };
        let is_expected = self.is_created_for_lock
            || record_lock::is_held_elsewhere(file)
            || files::with_suffix(&self.path, ".journal").exists();
        if is_expected || FileVersion::from_path(backup)?.is_none_or(|backup| backup.length == 0) {
            return Ok(());
        }
        let reason = format!(
            "the file is empty, but {} is not (to start with an empty state, delete the empty file)",
            backup.display()
        );
        Err(Error::Corrupt { location: self.location(), reason })
    }

    fn write_backup_once(&mut self) -> Result<(), Error> {
        if let Some(backup) = self.paths.backup.as_ref().filter(|_| !self.has_written_backup) {
            let input_path = self.source.as_ref().unwrap_or(&self.path);
            for old in std::iter::once(&self.path).chain(&self.source) {
                if let Some(bytes) = self.backup_bytes.as_ref().filter(|_| old == input_path) {
                    files::write_private(backup, bytes)?;
                    break;
                }
                if self.copy_file(old, backup)? {
                    break;
                }
            }
        }
        self.has_written_backup = true;
        Ok(())
    }

    /// Returns false if `from` is missing or empty.
    fn copy_file(&self, from: &Path, to: &Path) -> Result<bool, Error> {
        if FileVersion::from_path(from)?.is_none_or(|version| version.length == 0) {
            return Ok(false);
        }
        match &self.locked_file {
            // Where the lock belongs to the process, closing another descriptor would release it.
            Some(locked_file) if from == self.path => files::copy_private(to, locked_file.file())?,
            _ => files::copy_private(to, File::open(from)?.file())?,
        }
        Ok(true)
    }

    /// Writes `bytes` so that the file at `path` is complete and locked at every moment.
    ///
    /// A peer that waits for the lock keeps the file open, and would go on with a file that a plain
    /// rename had unlinked. So a temporary file is renamed to `path`, the original is rewritten
    /// through a hard link, and then the original is renamed back.
    fn replace_locked_file(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let [temporary_path, link_path] =
            [".new", ".aside"].map(|suffix| files::hidden_beside(&self.path, suffix));
        for stale in [&temporary_path, &link_path] {
            unless_missing(fs_err::remove_file(stale))?;
        }
        let mut temporary_file = files::private().create_new(true).open(&temporary_path)?;
        if let Err(error) = temporary_file.write_all(bytes).and_then(|()| temporary_file.sync_all())
        {
            fs_err::remove_file(&temporary_path)?;
            return Err(error.into());
        }
        record_lock::try_lock(&temporary_file)?;
        // Some file systems have no hard links.
        let link_result = fs_err::hard_link(&self.path, &link_path);
        fs_err::rename(&temporary_path, &self.path)?;
        let original = self.locked_file.replace(temporary_file);
        files::sync_parent(&self.path)?;

        let Some(original) = original else { return Ok(()) };
        let restore_result = link_result.and_then(|()| {
            original.set_permissions(std::fs::Permissions::from_mode(0o600))?;
            original.write_all_at(bytes, 0)?;
            original.set_len(bytes.len() as u64)?;
            original.sync_all()?;
            fs_err::rename(&link_path, &self.path)
        });
        let unlinked_file = match restore_result {
            Ok(()) => self.locked_file.replace(original),
            Err(error) => {
                tracing::debug!(
                    "failed to restore the original state file, keeping its replacement: {error}"
                );
                unless_missing(fs_err::remove_file(&link_path))?;
                Some(original)
            }
        };
        self.invalidate_unlinked_file(unlinked_file)
    }

    /// Overwrites the previously unlinked file, so that a peer that opened it fails instead of writing
    /// to it, and stores `next` in its place. The delay lets readers without a lock finish.
    fn invalidate_unlinked_file(&mut self, next: Option<File>) -> Result<(), Error> {
        if let Some(file) = std::mem::replace(&mut self.unlinked_file, next)
            && file.metadata()?.nlink() == 0
        {
            // Until the renames are durable, a crash could bring this file back.
            files::sync_parent(&self.path)?;
            file.write_all_at(b"replaced by a newer state; run the command again\n", 0)?;
        }
        Ok(())
    }
}

fn read_all(mut file: &File, bytes: &mut Vec<u8>) -> std::io::Result<()> {
    std::io::Seek::rewind(&mut file)?;
    bytes.try_reserve_exact(file.metadata()?.len() as usize)?;
    file.read_to_end(bytes).map(drop)
}

impl StateStore for StateFile {
    fn location(&self) -> String {
        self.paths.location.clone()
    }

    fn read(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let path = self.source.as_ref().unwrap_or(&self.path);
        let mut bytes = Vec::new();
        // Without the lock, a writer can change the file during this read.
        for _ in 0..MAX_READ_ATTEMPTS {
            self.last_version = FileVersion::from_path(&self.path)?;
            let before = FileVersion::from_path(path)?;
            bytes.clear();
            let opened = match &self.locked_file {
                Some(locked_file) if self.source.is_none() && self.is_at_path(locked_file)? => None,
                _ => unless_missing(File::open(path))?,
            };
            let Some(file) =
                opened.as_ref().or(self.locked_file.as_ref().filter(|_| before.is_some()))
            else {
                return Ok(None);
            };
            read_all(file, &mut bytes)?;
            if FileVersion::from_path(path)? == before {
                return if bytes.is_empty() {
                    self.check_not_truncated(file).map(|()| None)
                } else {
                    Ok(Some(bytes))
                };
            }
        }
        Err(Error::Remote(format!("{} keeps changing while it is read.", self.location())))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if let Some(file) = &self.locked_file
            && !self.is_at_path(file)?
        {
            return Err(Error::LockLost { location: self.location() });
        }
        if FileVersion::from_path(&self.path)? != self.last_version {
            return Err(Error::Conflict { location: self.location() });
        }
        if files::is_special(&self.path) {
            return Err(Error::Settings(format!(
                "{} is not a regular file, so it cannot hold a state.",
                self.location()
            )));
        }
        files::create_parent(&self.path)?;
        self.write_backup_once()?;
        if self.locked_file.is_some() {
            self.replace_locked_file(bytes)?
        } else {
            files::write_private(&self.path, bytes)?
        }
        self.last_version = FileVersion::from_path(&self.path)?;
        Ok(())
    }

    fn lock(&mut self, info: &LockInfo) -> Result<(), Error> {
        files::create_parent(&self.path)?;
        let file = loop {
            self.is_created_for_lock = !self.path.exists();
            let file = files::private().create(true).open(&self.path)?;
            if !record_lock::try_lock(&file)? {
                let holder = files::read_if_present(&self.lock_info_path)?
                    .and_then(|bytes| LockInfo::parse(&bytes));
                return Err(Error::Locked { location: self.location(), holder });
            }
            // The last holder may have replaced or removed the file since it was opened.
            if self.is_at_path(&file)? {
                break file;
            }
        };
        self.locked_file = Some(file);
        let info = LockInfo { path: self.location(), ..info.clone() };
        files::private()
            .create(true)
            .truncate(true)
            .open(&self.lock_info_path)?
            .write_all(info.to_json().as_bytes())?;
        Ok(())
    }

    fn unlock(&mut self) -> Result<(), Error> {
        let Some(file) = self.locked_file.take() else { return Ok(()) };
        unless_missing(fs_err::remove_file(&self.lock_info_path))?;
        if self.is_created_for_lock && file.metadata()?.len() == 0 && self.is_at_path(&file)? {
            fs_err::remove_file(&self.path)?;
        }
        self.invalidate_unlinked_file(None)?;
        Ok(record_lock::unlock(&file)?)
    }

    fn force_unlock(&mut self, _: &str) -> Result<(), Error> {
        Err(Error::Unlock("A local state cannot be unlocked by another process: its lock ends with the process that holds it.".into()))
    }

    fn delete(&mut self) -> Result<(), Error> {
        unless_missing(
            self.paths
                .workspace_directory
                .as_ref()
                .map_or_else(|| fs_err::remove_file(&self.path), fs_err::remove_dir_all),
        )?;
        Ok(())
    }

    fn copy_to(&self, path: &Path) -> Result<bool, Error> {
        let unchanged =
            self.locked_file.is_some() && FileVersion::from_path(&self.path)? == self.last_version;
        Ok(unchanged && self.copy_file(&self.path, path)?)
    }

    fn set_backup_contents(&mut self, bytes: Vec<u8>) {
        self.backup_bytes = Some(bytes);
    }

    fn local_path(&self) -> Option<&Path> {
        Some(&self.paths.output)
    }

    fn has_separate_output(&self) -> bool {
        self.source.is_some()
    }
}
