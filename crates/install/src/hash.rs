//! Package checksums: `h1:` for a directory and `zh:` for a zip file.

use std::fs::Metadata;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::Engine;
use sha2::{Digest, Sha256};

use crate::tree::write_atomically;

/// Below this size, hashing costs no more than looking the hash up.
const MIN_CACHED_FILE_BYTES: u64 = 256 << 10;

/// Hashes files, and caches the hash of each large one by its size, inode, mtime and ctime.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hasher {
    records: Option<PathBuf>,
}

impl Hasher {
    pub fn new(cache_dir: Option<&Path>) -> Self {
        Self { records: cache_dir.map(|dir| dir.join("hashes")) }
    }

    /// The hash of a listing of every file's SHA-256 and path, as for Go modules.
    pub fn h1(&self, dir: &Path) -> io::Result<String> {
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(dir).min_depth(1) {
            let entry = entry?;
            if !entry.file_type().is_dir() {
                files.push(entry.into_path());
            }
        }
        files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        let mut listing = Sha256::new();
        for file in &files {
            listing.update(self.sha256(file)?);
            listing.update(b"  ");
            listing
                .update(file.strip_prefix(dir).map_err(io::Error::other)?.as_os_str().as_bytes());
            listing.update(b"\n");
        }
        Ok(format!("h1:{}", base64::engine::general_purpose::STANDARD.encode(listing.finalize())))
    }

    /// Returns the checksum of the zip file `archive`.
    pub fn zh(&self, archive: &Path) -> io::Result<String> {
        Ok(format!("zh:{}", self.sha256(archive)?))
    }

    /// In hexadecimal.
    pub fn sha256(&self, path: &Path) -> io::Result<String> {
        let file = fs_err::File::open(path)?;
        let Some(record) = self.lock_record(&file)? else { return hex_digest::<Sha256>(file) };
        let metadata = file.metadata()?;
        if let Some(hash) = record.read_hash(&metadata) {
            return Ok(hash);
        }
        let is_settled = has_settled(&metadata);
        let hash = hex_digest::<Sha256>(&file)?;
        if is_settled {
            record.write_hash(&metadata, &hash);
        }
        Ok(hash)
    }

    /// Creates the hard link `to`, and keeps the cached hash of `from` valid although its ctime changes.
    pub fn link_file(&self, from: &Path, to: &Path) -> io::Result<()> {
        let file = fs_err::File::open(from)?;
        let (record, before) = (self.lock_record(&file)?, file.metadata()?);
        fs_err::hard_link(from, to)?;
        let after = file.metadata()?;
        if let Some(record) = record
            && let Some(hash) = record.read_hash(&before)
            && (before.len(), before.modified()?) == (after.len(), after.modified()?)
        {
            record.write_hash(&after, &hash);
        }
        Ok(())
    }

    /// Returns the record of `file`, or `None` if its hash is not cached. `file` stays locked until it
    /// is closed, so that all threads and processes that share it read it only once.
    fn lock_record(&self, file: &fs_err::File) -> io::Result<Option<HashRecord>> {
        let metadata = file.metadata()?;
        let records = self.records.as_ref().filter(|_| metadata.len() >= MIN_CACHED_FILE_BYTES);
        let Some(records) = records else { return Ok(None) };
        if let Err(error) = file.file().lock() {
            tracing::debug!("hashing {} without a lock: {error}", file.path().display());
        }
        Ok(Some(HashRecord(records.join(format!("{}-{}", metadata.dev(), metadata.ino())))))
    }
}

/// The cache file for one inode: its size, mtime and ctime, and then its hash.
struct HashRecord(PathBuf);

impl HashRecord {
    /// Returns `None` unless the hash was recorded for a file with this `metadata`.
    fn read_hash(&self, metadata: &Metadata) -> Option<String> {
        let text = fs_err::read_to_string(&self.0).ok()?;
        text.strip_prefix(&format_version(metadata)).map(String::from)
    }

    fn write_hash(&self, metadata: &Metadata, hash: &str) {
        if let Err(error) = write_atomically(&self.0, (format_version(metadata) + hash).as_bytes())
        {
            tracing::debug!("failed to cache a hash: {error}");
        }
    }
}

fn format_version(metadata: &Metadata) -> String {
    let [modified, changed] =
        [(metadata.mtime(), metadata.mtime_nsec()), (metadata.ctime(), metadata.ctime_nsec())]
            .map(|(seconds, nanoseconds)| format!("{seconds}.{nanoseconds}"));
    format!("{} {modified} {changed} ", metadata.len())
}

/// Whether any later write must change the file's ctime. File clocks tick coarsely, so a write in the same tick as
/// the last would go unseen. A short tick is waited out.
fn has_settled(meta: &Metadata) -> bool {
    let changed =
        Duration::new(meta.ctime().unsigned_abs(), meta.ctime_nsec().unsigned_abs() as u32);
    let Ok(age) = (SystemTime::UNIX_EPOCH + changed).elapsed() else { return false };
    if meta.ctime_nsec() == 0 {
        return age > Duration::from_secs(2);
    }
    std::thread::sleep(Duration::from_millis(12).saturating_sub(age));
    true
}

pub(crate) fn hex_digest<D: Digest>(mut reader: impl Read) -> io::Result<String> {
    let mut digest = D::new();
    let mut buffer = vec![0; 256 << 10];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hex::encode(digest.finalize())),
            count => digest.update(&buffer[..count]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE_BYTES: usize = 300 << 10;

    /// Returns a hasher and a file in `directory` for which it has cached the hash "cached".
    fn create_cached_file(directory: &Path) -> (Hasher, PathBuf) {
        let (hasher, path) = (Hasher::new(Some(directory)), directory.join("provider"));
        std::fs::write(&path, vec![1; FILE_BYTES]).unwrap();
        let hash = hasher.sha256(&path).unwrap();
        let mut records = std::fs::read_dir(directory.join("hashes")).unwrap();
        let record = records.next().unwrap().unwrap().path();
        let text = std::fs::read_to_string(&record).unwrap();
        std::fs::write(&record, text.replace(&hash, "cached")).unwrap();
        (hasher, path)
    }

    fn overwrite_with_equal_size_and_mtime(path: &Path) {
        let modified = path.metadata().unwrap().modified().unwrap();
        std::fs::write(path, vec![2; FILE_BYTES]).unwrap();
        std::fs::File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
    }

    #[test]
    fn a_cached_hash_is_used_until_the_file_changes_even_at_equal_size_and_mtime() {
        let directory = tempfile::tempdir().unwrap();
        let (hasher, path) = create_cached_file(directory.path());
        assert_eq!(hasher.sha256(&path).unwrap(), "cached");
        overwrite_with_equal_size_and_mtime(&path);
        assert_eq!(hasher.sha256(&path).unwrap(), Hasher::default().sha256(&path).unwrap());
    }

    #[test]
    fn linking_keeps_a_valid_cached_hash() {
        let directory = tempfile::tempdir().unwrap();
        let ((hasher, path), link) =
            (create_cached_file(directory.path()), directory.path().join("link"));
        hasher.link_file(&path, &link).unwrap();
        assert_eq!([&path, &link].map(|path| hasher.sha256(path).unwrap()), ["cached"; 2]);
    }

    #[test]
    fn linking_does_not_revive_a_stale_cached_hash() {
        let directory = tempfile::tempdir().unwrap();
        let ((hasher, path), link) =
            (create_cached_file(directory.path()), directory.path().join("link"));
        overwrite_with_equal_size_and_mtime(&path);
        hasher.link_file(&path, &link).unwrap();
        assert_eq!(hasher.sha256(&link).unwrap(), Hasher::default().sha256(&path).unwrap());
    }

    #[test]
    fn a_file_is_locked_while_its_record_is_in_use() {
        let directory = tempfile::tempdir().unwrap();
        let (hasher, path) = create_cached_file(directory.path());
        let file = fs_err::File::open(&path).unwrap();
        assert!(hasher.lock_record(&file).unwrap().is_some());
        assert!(std::fs::File::open(&path).unwrap().try_lock().is_err());
    }
}
