//! Installing modules into `.terraform/modules`, as the peers lay it out.
//!
//! A module's calls are known only once it is here. So the configuration is loaded again and again, and between two
//! loads all that was found missing is fetched at once.

mod gcs;
mod git;
mod oci;
mod package;
mod registry;
mod s3;
mod web;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use plumb_config::module_source::{ModuleSource, RemoteModule};
use plumb_config::version::{Constraints, Version};
use plumb_config::{Manifest, ModuleLocator, ModuleRequest, Record};
use plumb_syntax::Diagnostic;

use crate::http::Http;
use crate::{CliConfig, Error, Event, Report, Result, tree};

use package::ResolvedModule;
pub use package::{SharedDownloads, copy_module, shown_source};

const PARALLEL_DOWNLOADS: usize = 8;

pub struct ModuleInstaller<'a> {
    /// The root module's folder.
    pub root: &'a Path,
    /// Absolute, or relative to `root`.
    pub data_dir: &'a Path,
    pub settings: &'a CliConfig,
    /// Whether to fetch what is installed already.
    pub upgrade: bool,
    pub report: Report<'a>,
}

/// A module source to download, and the calls that need it.
struct PackageRequest {
    source: ModuleSource,
    constraints: Constraints,
    keys: Vec<String>,
}

struct Locator<'a> {
    installer: &'a ModuleInstaller<'a>,
    before: Manifest,
    records: BTreeMap<String, Record>,
    /// How each fetch of this run ended.
    fetched: BTreeMap<String, Result<PathBuf, Diagnostic>>,
    /// The folder of the fetched package that each call is in.
    packages: BTreeMap<String, PathBuf>,
    /// By source and constraints.
    requests: BTreeMap<String, PackageRequest>,
}

impl ModuleInstaller<'_> {
    /// Calls `load` until it finds every module or none is left to fetch, and returns its last result.
    pub fn install<T>(
        &self,
        mut load: impl FnMut(&mut dyn ModuleLocator) -> T,
    ) -> Result<T, Diagnostic> {
        let data_dir = self.root.join(self.data_dir);
        // A damaged list is no loss: everything is fetched again.
        let before = Manifest::read(&data_dir).unwrap_or_default();
        let records =
            before.records.iter().map(|record| (record.key.clone(), record.clone())).collect();
        let (fetched, packages, requests) = Default::default();
        let mut locator = Locator { installer: self, before, records, fetched, packages, requests };
        let failed = |error: Error| error.diagnostic("Failed to install modules");
        let http = Http::new(self.settings).map_err(failed)?;
        loop {
            let loaded = load(&mut locator);
            let requests: Vec<_> = std::mem::take(&mut locator.requests).into_values().collect();
            if requests.is_empty() {
                return locator.save().map(|()| loaded).map_err(failed);
            }
            locator.fetch(&http, &requests).map_err(failed)?;
        }
    }

    /// Relative to the root module, as the manifest has it.
    fn package_dir(&self, key: &str) -> PathBuf {
        self.data_dir.join("modules").join(key)
    }
}

impl ModuleLocator for Locator<'_> {
    fn locate(&mut self, request: &ModuleRequest) -> Result<PathBuf, Diagnostic> {
        let (key, installer) = (request.key, self.installer);
        if let Some(dir) = request.local_dir() {
            return self.local(request, dir);
        }
        self.packages.insert(key.into(), installer.package_dir(key));
        if let Some(outcome) = self.fetched.get(key) {
            return outcome.clone().map_err(|failure| failure.at(request.span));
        }
        if let Some(dir) = self
            .before
            .locate(request)
            .ok()
            .filter(|dir| !installer.upgrade && installer.root.join(dir).is_dir())
        {
            return Ok(dir);
        }
        let (source, constraints) =
            (request.source.clone(), request.version.cloned().unwrap_or_default());
        let entry = self.requests.entry(format!("{source:?} {constraints}"));
        entry
            .or_insert(PackageRequest { source, constraints, keys: Vec::new() })
            .keys
            .push(key.into());
        Err(Diagnostic::error("Module not installed", ""))
    }
}

impl Locator<'_> {
    fn local(&mut self, request: &ModuleRequest, dir: PathBuf) -> Result<PathBuf, Diagnostic> {
        if let Some(package) =
            request.key.rsplit_once('.').and_then(|(parent, _)| self.packages.get(parent)).cloned()
        {
            let real = |dir: &Path| self.installer.root.join(dir).canonicalize();
            if let (Ok(module), Ok(package)) = (real(&dir), real(&package))
                && !module.starts_with(package)
            {
                let detail = "A local source in a fetched module must stay inside the package that it came in.";
                return Err(Diagnostic::error("Local module path escapes module package", detail)
                    .at(request.span));
            }
            self.packages.insert(request.key.into(), package);
        }
        self.record(request.key, request.source, None, &dir);
        Ok(dir)
    }

    fn record(&mut self, key: &str, source: &ModuleSource, version: Option<&Version>, dir: &Path) {
        let (source, version) = (source.to_string(), version.map(Version::to_string));
        let record = Record { key: key.into(), source, version, dir: dir.to_string_lossy().into() };
        if self.records.insert(key.into(), record.clone()) != Some(record) {
            (self.installer.report)(Event::ModuleInstalled { key, dir });
        }
    }

    fn fetch(&mut self, http: &Http, requests: &[PackageRequest]) -> Result<()> {
        let installer = self.installer;
        let failure = |error: Error| error.diagnostic("Failed to download module");
        let resolved = plumb_parallel::map_concurrently(requests, PARALLEL_DOWNLOADS, |request| {
            let module = package::resolve_source(http, &request.source, &request.constraints)
                .map_err(|error| error.diagnostic(select_summary(&request.source, &error)))?;
            let source = shown_source(&request.source)
                + &module.version.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
            request
                .keys
                .iter()
                .for_each(|key| (installer.report)(Event::ModuleFetching { key, source: &source }));
            Ok::<_, Diagnostic>(module)
        });

        // Calls of several modules in one package share a download.
        let address = |remote: &RemoteModule| {
            RemoteModule { subdir: String::new(), ..remote.clone() }.to_string()
        };
        let packages: BTreeMap<_, _> =
            resolved.iter().flatten().map(|module| (address(&module.remote), module)).collect();
        let data_dir = installer.root.join(installer.data_dir);
        let shared = installer.settings.module_downloads.clone().unwrap_or_default();
        // A shared download outlives this installation, so it is outside the data directory.
        let context = &installer.settings.context;
        let scratch_directory = match installer.settings.module_downloads {
            Some(_) => context.resolve_path(context.environment().get("TMPDIR").unwrap_or("/tmp")),
            None => data_dir.clone(),
        };
        let downloads =
            plumb_parallel::map_concurrently(&packages, PARALLEL_DOWNLOADS, |(address, module)| {
                let download = || package::Download::start(http, module, &scratch_directory);
                shared.get_or_download(address, download).map_err(failure)
            });
        let downloads: BTreeMap<_, _> = packages.keys().zip(downloads).collect();

        let _only_writer = tree::lock(&data_dir)?;
        let mut ready = Vec::new();
        for (request, resolved) in requests.iter().zip(&resolved) {
            let found = resolved.as_ref().map_err(Clone::clone).and_then(
                |ResolvedModule { remote, version, .. }| {
                    let download = downloads[&address(remote)].as_ref().map_err(Clone::clone)?;
                    Ok((
                        download,
                        download.module_in(&remote.subdir).map_err(failure)?,
                        version.as_ref(),
                    ))
                },
            );
            for key in &request.keys {
                match &found {
                    Ok(found) => ready.push((key, &request.source, found.clone())),
                    Err(failure) => _ = self.fetched.insert(key.clone(), Err(failure.clone())),
                }
            }
        }
        // Should this be cut short, no record describes a folder that holds something else.
        ready.iter().for_each(|(key, ..)| _ = self.records.remove(*key));
        self.save()?;
        for (key, source, (download, subdir, version)) in ready {
            let package = installer.package_dir(key);
            download.copy_to(&installer.root.join(&package))?;
            let dir: PathBuf = package.join(subdir).components().collect();
            self.record(key, source, version, &dir);
            self.fetched.insert(key.clone(), Ok(dir));
        }
        self.save()
    }

    fn save(&self) -> Result<()> {
        let root =
            Record { key: String::new(), source: String::new(), version: None, dir: ".".into() };
        let calls = self.records.values().filter(|record| !record.key.is_empty()).cloned();
        let manifest = Manifest { records: [root].into_iter().chain(calls).collect() };
        let data_dir = self.installer.root.join(self.installer.data_dir);
        let on_disk = Manifest::read(&data_dir);
        if on_disk.is_ok_and(|old| {
            old == manifest || (old.records.is_empty() && manifest.records.len() == 1)
        }) {
            return Ok(());
        }
        plumb_files::create_dir_all(data_dir.join("modules"))?;
        // A source may hold a password.
        Ok(plumb_files::write_private(
            &Manifest::path(&data_dir),
            &serde_json::to_vec(&manifest).map_err(std::io::Error::from)?,
        )?)
    }
}

/// Returns the peers' summary for a failure to resolve `source`.
fn select_summary(source: &ModuleSource, error: &Error) -> &'static str {
    match error {
        Error::ModuleNotFound { .. } => "Module not found",
        Error::NoModuleVersion { .. } => "Unresolvable module version constraint",
        _ if source.is_registry() => "Error accessing remote module registry",
        _ => "Failed to download module",
    }
}
