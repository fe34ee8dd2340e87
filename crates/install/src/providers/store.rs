//! The cache of unpacked packages that all folders share.
//!
//! A package's folder is named by its `h1:` checksum and appears by a rename, so it is whole or absent. Beside it, a
//! file named by the archive's `zh:` checksum says what that archive unpacks to.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Release;
use crate::archive::{self, Format};
use crate::hash::Hasher;
use crate::{CliConfig, Result, tree};

pub(crate) struct Store {
    root: PathBuf,
    /// Used when `root` cannot be written, as in a container with no home.
    spare: PathBuf,
    /// The peers' cache, which is only read.
    peers: Option<PathBuf>,
    pub hasher: Hasher,
}

/// The cache's folder for one release, held against every other thread and process.
pub(super) struct Shelf<'a> {
    dir: PathBuf,
    release: &'a Release,
    store: &'a Store,
    _lock: fs_err::File,
}

/// A package's folder and its checksum.
pub(super) struct Unpacked {
    pub dir: PathBuf,
    pub h1: String,
}

impl Store {
    pub fn new(settings: &CliConfig, data_dir: &Path) -> Self {
        let (peers, spare) = (settings.plugin_cache_dir.clone(), data_dir.join("plumb-packages"));
        let root = (peers.as_ref().map(|dir| dir.join(".plumb")))
            .or_else(|| Some(settings.cache_dir.as_ref()?.join("providers")));
        Self {
            root: root.unwrap_or_else(|| spare.clone()),
            spare,
            peers,
            hasher: Hasher::new(settings.cache_dir.as_deref()),
        }
    }

    /// Whether `hashes` allow the package with this `h1`: there are none, or they name it or its archive.
    pub fn is_among(&self, release: &Release, h1: &str, hashes: &BTreeSet<String>) -> bool {
        let unpacks_to_it =
            |root| hashes.iter().any(|hash| h1_of(&release.unpacked_in(root), hash) == h1);
        hashes.is_empty()
            || hashes.contains(h1)
            || unpacks_to_it(&self.root)
            || unpacks_to_it(&self.spare)
    }

    pub(super) fn shelf<'a>(&'a self, release: &'a Release) -> Result<Shelf<'a>> {
        let open = |root| {
            let dir = release.unpacked_in(root);
            tree::lock(&dir).map(|lock| Shelf { dir, release, store: self, _lock: lock })
        };
        let shelf = open(&self.root).or_else(|_| open(&self.spare))?;
        tree::remove_staging_in(&shelf.dir)?;
        Ok(shelf)
    }
}

/// Checksums come from outside, so they are not used as names as they are.
fn file_name(hash: &str) -> String {
    hex::encode(
        hash.strip_prefix("zh:")
            .and_then(|sum| hex::decode(sum).ok())
            .unwrap_or_else(|| hash.into()),
    )
}

/// What the archive with this checksum is known to unpack to, or else the checksum itself.
fn h1_of(dir: &Path, hash: &str) -> String {
    fs_err::read_to_string(dir.join(file_name(hash))).unwrap_or_else(|_| hash.into())
}

impl Shelf<'_> {
    /// An intact package that one of `hashes` names.
    pub fn find(&self, hashes: &BTreeSet<String>) -> Option<Unpacked> {
        let wanted: BTreeSet<_> = hashes.iter().map(|hash| h1_of(&self.dir, hash)).collect();
        let peers = self
            .store
            .peers
            .iter()
            .filter(|_| !wanted.is_empty())
            .map(|root| self.release.unpacked_in(root));
        let mut dirs = wanted
            .iter()
            .map(|h1| self.dir.join(file_name(h1)))
            .chain(peers)
            .filter(|dir| dir.is_dir());
        dirs.find_map(|dir| {
            Some(Unpacked {
                h1: self.store.hasher.h1(&dir).ok().filter(|h1| wanted.contains(h1))?,
                dir,
            })
        })
    }

    pub fn staging(&self) -> Result<tempfile::TempDir> {
        Ok(tree::staging_in(&self.dir)?)
    }

    /// Unpacks an archive whose checksum is `zh`, and keeps it if `check` accepts its `h1`.
    pub fn add(
        &self,
        zip: &Path,
        zh: &str,
        check: impl Fn(&str) -> Result<()>,
    ) -> Result<Unpacked> {
        let staging = self.staging()?;
        let staged = staging.path().join("package");
        archive::unpack(zip, Format::Zip, &staged)?;
        // An archive made on Windows has no modes. Setting them later would outdate the cached hash.
        let program = crate::installed::provider_program(&staged, &self.release.addr)?;
        fs_err::set_permissions(program, std::fs::Permissions::from_mode(0o755))?;
        let h1 = self.store.hasher.h1(&staged)?;
        check(&h1)?;
        let dir = self.dir.join(file_name(&h1));
        tree::replace(&staged, &dir)?;
        tree::write_atomically(&self.dir.join(file_name(zh)), h1.as_bytes())?;
        Ok(Unpacked { dir, h1 })
    }
}
