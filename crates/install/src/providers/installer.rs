//! The provider half of `init`, `providers lock` and `providers mirror`.

use std::collections::BTreeSet;
use std::path::Path;

use plumb_config::addr::ProviderAddr;
use plumb_config::version::Constraints;
use plumb_syntax::{Diagnostic, Diagnostics};

use super::choose::Sources;
use super::fetch::{Fetched, Fetcher};
use super::store::Store;
use super::{Release, network_mirror};
use crate::{
    CliConfig, Error, Event, LOCK_FILE, Lock, LockFile, Platform, Report, Requirements, Result,
    is_built_in, tree,
};

const PARALLEL_DOWNLOADS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// Keep the locked versions, and add what is missing.
    Keep,
    /// Choose the newest allowed versions.
    Upgrade,
    /// Never write the lock file; a provider that it lacks is an error.
    ReadOnly,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub lock_file_changed: bool,
    /// Providers newly locked with a checksum for this platform alone.
    pub locked_for_one_platform: Vec<ProviderAddr>,
}

pub struct ProviderInstaller<'a> {
    /// The root module's folder.
    pub root: &'a Path,
    pub data_dir: &'a Path,
    pub settings: &'a CliConfig,
    pub report: Report<'a>,
}

impl ProviderInstaller<'_> {
    /// Installs into the data folder. The lock file is written only if every provider could be.
    pub fn install(
        &self,
        requirements: &Requirements,
        mode: LockMode,
    ) -> Result<Outcome, Diagnostics> {
        let before = LockFile::read(self.root)?;
        let fetcher = self.create_fetcher()?;
        let overridden = |addr: &ProviderAddr| self.settings.dev_overrides.contains_key(addr);
        let wanted = requirements.iter().filter(|(addr, _)| !overridden(addr));
        let locks = for_each_provider(wanted, |addr, constraints| {
            let mut lock = self.choose(&fetcher, &before, addr, constraints, mode)?;
            let hashes = self.put_in_place(&fetcher, &lock)?;
            lock.hashes.extend(hashes);
            Ok(lock)
        })?;
        if mode == LockMode::ReadOnly {
            return Ok(Outcome::default());
        }
        let is_new =
            |lock: &Lock| before.entries_of(&lock.addr).all(|old| old.version != lock.version);
        let alone = locks
            .iter()
            .filter(|lock| lock.hashes.len() == 1 && is_new(lock))
            .map(|lock| lock.addr.clone())
            .collect();
        let mut after = before.clone();
        after.retain(|lock| requirements.contains_key(&lock.addr));
        Ok(Outcome {
            lock_file_changed: self.record(&before, after, locks)?,
            locked_for_one_platform: alone,
        })
    }

    /// Adds the checksums of `platforms` to the lock file, and says whether it changed. Installs nothing.
    pub fn lock(
        &self,
        requirements: &Requirements,
        platforms: &[Platform],
    ) -> Result<bool, Diagnostics> {
        let before = LockFile::read(self.root)?;
        let fetcher = self.create_fetcher()?;
        let locks = for_each_provider(requirements.iter(), |addr, constraints| {
            let mut lock = self.choose(&fetcher, &before, addr, constraints, LockMode::Keep)?;
            for platform in platforms {
                let release = Release { platform: platform.clone(), ..lock.release() };
                // The lock file cannot vouch for a platform that it is only now being given.
                lock.hashes.extend(
                    self.reported(&release, || fetcher.fetch(&release, &BTreeSet::new(), None))?
                        .hashes,
                );
            }
            Ok(lock)
        })?;
        self.record(&before, before.clone(), locks)
    }

    /// Saves the archives under `target`, which then serves as a filesystem mirror or a network mirror.
    pub fn mirror(
        &self,
        requirements: &Requirements,
        platforms: &[Platform],
        target: &Path,
        mode: LockMode,
    ) -> Result<(), Diagnostics> {
        let locks = LockFile::read(self.root)?;
        let fetcher = self.create_fetcher()?;
        let saved = for_each_provider(requirements.iter(), |addr, constraints| {
            let lock = self.choose(&fetcher, &locks, addr, constraints, mode)?;
            // Only `zh:` checksums are recorded for every platform.
            let covers_all = lock.hashes.iter().any(|hash| hash.starts_with("zh:"));
            let locked = if covers_all { lock.hashes.clone() } else { BTreeSet::new() };
            for platform in platforms {
                let release = Release { platform: platform.clone(), ..lock.release() };
                let archive = target.join(release.addr.to_string()).join(release.archive_name());
                let fetched =
                    self.reported(&release, || fetcher.fetch(&release, &locked, Some(&archive)))?;
                network_mirror::add_to_index(
                    target,
                    &release,
                    BTreeSet::from([fetched.package.h1]),
                )?;
            }
            Ok(())
        });
        saved.map(drop)
    }

    fn create_fetcher(&self) -> Result<Fetcher<'_>> {
        let store = Store::new(self.settings, &self.root.join(self.data_dir));
        Ok(Fetcher { sources: Sources::new(self.settings, self.root)?, store, report: self.report })
    }

    /// The entry to install by: the existing one if its version stays, and otherwise one with no checksums yet.
    fn choose(
        &self,
        fetcher: &Fetcher,
        locks: &LockFile,
        addr: &ProviderAddr,
        constraints: &Constraints,
        mode: LockMode,
    ) -> Result<Lock> {
        let locked = locks.entry_in_use(addr, &self.root.join(self.data_dir));
        let to_query_error = |error| Error::VersionQuery(Box::new(error));
        let (addr, version) = match (locked, mode) {
            (None, LockMode::ReadOnly) => {
                return Err(Error::Unavailable(format!(
                    "{LOCK_FILE} has no entry for {}, and -lockfile=readonly forbids adding one",
                    addr.short()
                )));
            }
            (None, _) => {
                fetcher.sources.find_newest(addr, false, constraints).map_err(to_query_error)?
            }
            (Some(lock), LockMode::Upgrade) => fetcher
                .sources
                .find_newest(&lock.addr, true, constraints)
                .map_err(to_query_error)?,
            (Some(lock), _) if lock.is_allowed_by(constraints) => {
                (lock.addr.clone(), lock.version.clone())
            }
            (Some(lock), _) => return Err(to_query_error(lock.refusal(constraints))),
        };
        let hashes = locked
            .filter(|lock| lock.version == version)
            .map(|lock| lock.hashes.clone())
            .unwrap_or_default();
        Ok(Lock { addr, version, constraints: constraints.to_string(), hashes })
    }

    /// Returns the checksums to record.
    fn put_in_place(&self, fetcher: &Fetcher, lock: &Lock) -> Result<BTreeSet<String>> {
        let (release, data_dir) = (lock.release(), self.root.join(self.data_dir));
        let target = release.installed_in(&data_dir);
        let intact = || {
            let h1 = Some(&target)
                .filter(|dir| !lock.hashes.is_empty() && dir.is_dir())
                .and_then(|dir| fetcher.store.hasher.h1(dir).ok());
            h1.filter(|h1| fetcher.store.is_among(&release, h1, &lock.hashes))
        };
        if let Some(h1) = intact() {
            (self.report)(Event::ProviderReused(&release));
            return Ok(BTreeSet::from([h1]));
        }
        let fetched =
            self.reported(&release, || fetcher.cached_or_fetched(&release, &lock.hashes))?;
        let _only_writer = tree::lock(&data_dir)?;
        // The folder may be a mirror itself, or another run may have got here first.
        if target.is_dir()
            && fetcher.store.hasher.h1(&target).is_ok_and(|h1| h1 == fetched.package.h1)
        {
            return Ok(fetched.hashes);
        }
        let staging = tree::staging_in(&data_dir)?;
        let staged = staging.path().join("package");
        if fetched.in_mirror {
            fs_err::os::unix::fs::symlink(&fetched.package.dir, &staged)?;
        } else {
            // Hard links cost no space, and the folder still works when it is moved or the cache is emptied.
            tree::copy(&fetched.package.dir, &staged, |from, to| {
                fetcher.store.hasher.link_file(from, to).or_else(|_| tree::copy_file(from, to))
            })?;
        }
        tree::replace(&staged, &target)?;
        Ok(fetched.hashes)
    }

    fn reported(
        &self,
        release: &Release,
        fetch: impl FnOnce() -> Result<Fetched>,
    ) -> Result<Fetched> {
        (self.report)(Event::ProviderFetching(release));
        fetch().inspect(|fetched| (self.report)(Event::ProviderFetched(release, &fetched.trust)))
    }

    fn record(
        &self,
        before: &LockFile,
        mut after: LockFile,
        locks: Vec<Lock>,
    ) -> Result<bool, Diagnostics> {
        locks.into_iter().for_each(|lock| after.set(lock));
        let changed = !after.chooses_as(before);
        if changed {
            after.write(self.root).map_err(|error| {
                Diagnostic::error("Failed to write the lock file", error.to_string())
            })?;
        }
        Ok(changed)
    }
}

/// Works on the providers that are not built in, several at once, and reports every failure.
fn for_each_provider<'a, T: Send>(
    requirements: impl Iterator<Item = (&'a ProviderAddr, &'a Constraints)>,
    work: impl Fn(&ProviderAddr, &Constraints) -> Result<T> + Sync,
) -> Result<Vec<T>, Diagnostics> {
    let wanted: Vec<_> = requirements.filter(|(addr, _)| !is_built_in(addr)).collect();
    let results =
        plumb_parallel::map_concurrently(&wanted, PARALLEL_DOWNLOADS, |(addr, constraints)| {
            let result = match addr.is_builtin() {
                true => Err(Error::Unavailable(format!(
                    "There is no built-in provider named {:?}",
                    addr.name()
                ))),
                false => work(addr, constraints),
            };
            result.map_err(|error| {
                let summary = match error {
                    Error::VersionQuery(_) => "Failed to query available provider packages",
                    _ => "Failed to install provider",
                };
                let mut diagnostic = error.diagnostic(summary);
                diagnostic.detail.insert_str(0, &format!("Provider {}: ", addr.short()));
                diagnostic
            })
        });
    let mut diagnostics = Diagnostics::new();
    let done = results.into_iter().filter_map(|result| diagnostics.check(result)).collect();
    diagnostics.into_result(done)
}
