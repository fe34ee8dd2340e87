//! Getting one package, verified against its source and the lock file.

use std::collections::BTreeSet;
use std::path::Path;

use super::choose::Sources;
use super::store::{Shelf, Store, Unpacked};
use super::{Location, Package, Release, Trust};
use crate::hash::Hasher;
use crate::{Error, Event, Report, Result};

pub(super) struct Fetcher<'a> {
    pub sources: Sources<'a>,
    pub store: Store,
    pub report: Report<'a>,
}

pub(super) struct Fetched {
    pub package: Unpacked,
    /// Whether the folder belongs to a mirror and not to a cache.
    pub in_mirror: bool,
    /// The checksums that the lock file may record.
    pub hashes: BTreeSet<String>,
    pub trust: Trust,
}

impl Fetcher<'_> {
    /// A package that `locked` names comes from the cache, if it is there, with no request.
    pub fn cached_or_fetched(
        &self,
        release: &Release,
        locked: &BTreeSet<String>,
    ) -> Result<Fetched> {
        let cached = if locked.is_empty() { None } else { self.store.shelf(release)?.find(locked) };
        let Some(package) = cached else { return self.fetch(release, locked, None) };
        Ok(Fetched {
            hashes: BTreeSet::from([package.h1.clone()]),
            package,
            in_mirror: false,
            trust: Trust::Checksum,
        })
    }

    /// Unless `locked` is empty, the package must match one of it. The archive is saved as `keep_as`, if given.
    pub fn fetch(
        &self,
        release: &Release,
        locked: &BTreeSet<String>,
        keep_as: Option<&Path>,
    ) -> Result<Fetched> {
        let Package { location, expected, published, claimed, trust } =
            self.sources.package(release)?;
        let check = |h1: Option<&str>, zh: Option<&str>| {
            // Until the archive is unpacked, a list with an `h1:` in it may yet match.
            let allows = |hashes: &BTreeSet<String>| match h1 {
                _ if hashes.is_empty() || zh.is_some_and(|zh| hashes.contains(zh)) => true,
                Some(h1) => self.store.is_among(release, h1, hashes),
                None => hashes.iter().any(|hash| hash.starts_with("h1:")),
            };
            let is_as_claimed = h1.is_none_or(|h1| claimed.iter().all(|hash| hash == h1));
            match (is_as_claimed && allows(&expected), allows(locked)) {
                (false, _) => Err(Error::Checksum("its source")),
                (_, false) => Err(Error::NotTheLockedPackage {
                    addr: release.addr.clone(),
                    version: release.version.clone(),
                }),
                _ => Ok(()),
            }
        };
        let package = if let Location::Folder(dir) = &location {
            crate::installed::provider_program(dir, &release.addr)?;
            Unpacked { h1: self.store.hasher.h1(dir)?, dir: std::path::absolute(dir)? }
        } else {
            let shelf = self.store.shelf(release)?;
            match shelf.find(&expected).filter(|_| keep_as.is_none()) {
                Some(package) => package,
                None => self.unpack(&shelf, release, &location, keep_as, check)?,
            }
        };
        check(Some(&package.h1), None)?;
        Ok(Fetched {
            hashes: published.into_iter().chain([package.h1.clone()]).collect(),
            package,
            in_mirror: matches!(location, Location::Folder(_)),
            trust: if trust == Trust::Nothing && !locked.is_empty() {
                Trust::Checksum
            } else {
                trust
            },
        })
    }

    fn unpack(
        &self,
        shelf: &Shelf,
        release: &Release,
        location: &Location,
        keep_as: Option<&Path>,
        check: impl Fn(Option<&str>, Option<&str>) -> Result<()>,
    ) -> Result<Unpacked> {
        let staging = shelf.staging()?;
        let (zh, zip) = match location {
            Location::Folder(path) | Location::Archive(path) => {
                (self.store.hasher.zh(path)?, path.clone())
            }
            Location::Download(url, auth) => {
                let zip = staging.path().join("package.zip");
                let progress =
                    |bytes, total| (self.report)(Event::ProviderProgress { release, bytes, total });
                self.sources.http.download(url, auth, &zip, &progress)?;
                (Hasher::default().zh(&zip)?, zip)
            }
        };
        check(None, Some(&zh))?;
        let package = match shelf.find(&BTreeSet::from([zh.clone()])) {
            Some(package) => check(Some(&package.h1), Some(&zh)).map(|()| package)?,
            None => shelf.add(&zip, &zh, |h1| check(Some(h1), Some(&zh)))?,
        };
        if let Some(target) = keep_as {
            let beside = crate::tree::staging_in(target.parent().unwrap_or(target))?;
            crate::tree::copy_file(&zip, &beside.path().join("package.zip"))?;
            fs_err::rename(beside.path().join("package.zip"), target)?;
        }
        Ok(package)
    }
}
