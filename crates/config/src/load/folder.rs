//! Finding the configuration files of a folder.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use plumb_lang::functions::clean_path;
use plumb_syntax::{Diagnostic, Diagnostics, MAX_FILE_BYTES, Source};

/// Each extension, with the one that hides it.
pub(crate) type Extensions = [(&'static str, Option<&'static str>)];

pub(super) const CONFIGURATION: &Extensions = &[
    (".tf", Some(".tofu")),
    (".tf.json", Some(".tofu.json")),
    (".tofu", None),
    (".tofu.json", None),
];

fn stem<'a>(name: &'a str, extensions: &Extensions) -> Option<(&'a str, Option<&'static str>)> {
    extensions
        .iter()
        .find_map(|(extension, hidden_by)| Some((name.strip_suffix(extension)?, *hidden_by)))
}

pub(super) fn is_override(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    stem(name, CONFIGURATION)
        .is_some_and(|(stem, _)| stem == "override" || stem.ends_with("_override"))
}

/// The files of one kind among the sorted names of a folder's files.
pub(crate) fn select<'a>(
    names: &'a [String],
    extensions: &Extensions,
) -> impl Iterator<Item = &'a String> {
    names.iter().filter(|name| !name.starts_with('.')).filter(|name| {
        stem(name, extensions).is_some_and(|(stem, hidden_by)| {
            hidden_by.is_none_or(|other| names.binary_search(&format!("{stem}{other}")).is_err())
        })
    })
}

/// The names of what a folder holds, other than folders, sorted.
pub fn file_names(dir: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs_err::read_dir(dir)? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

/// Reads the file at `name` under `base_dir`. Messages call it `name`.
pub fn read_source(base_dir: &Path, name: &str) -> Result<Arc<Source>, Diagnostic> {
    read_named_source(&base_dir.join(name), name)
}

/// Reads the file at `path`. Messages call it `name`.
pub(crate) fn read_named_source(path: &Path, name: &str) -> Result<Arc<Source>, Diagnostic> {
    let mut bytes = Vec::new();
    let length = fs_err::File::open(path).and_then(|file| {
        // A pipe or a device has no length, so the reading is bounded too.
        let length = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
        if length > MAX_FILE_BYTES {
            return Ok(length);
        }
        bytes.reserve_exact(length);
        file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)
    });
    let refuse = |detail| Diagnostic::error("Failed to read file", detail);
    if length.map_err(|error| refuse(format!("{error}.")))? > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(refuse(format!("{name} is larger than the limit of {limit} MiB.")));
    }
    Source::from_bytes(name, bytes)
}

pub(super) fn read(
    base_dir: &Path,
    dir: &str,
    diagnostics: &mut Diagnostics,
) -> io::Result<Vec<Arc<Source>>> {
    let names = file_names(&base_dir.join(dir))?;
    Ok(select(&names, CONFIGURATION)
        .filter_map(|name| diagnostics.check(read_source(base_dir, &join(dir, name))))
        .collect())
}

/// `inner` as seen from where `dir` is seen, in the shortest spelling.
pub(crate) fn join(dir: &str, inner: &str) -> String {
    clean_path(&if inner.starts_with('/') { inner.into() } else { format!("{dir}/{inner}") })
}
