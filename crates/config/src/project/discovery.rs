//! Finds the `plumb.hcl` files of a directory.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use plumb_syntax::{Diagnostic, Diagnostics, Source};

use super::FILE_NAME;
use crate::load::folder::{join, read_named_source};

/// Returns the files from the top of the repository down to `directory`, whose own name is
/// `directory_name`. Outside a repository, the search ends at the root of the file system.
pub(super) fn read_files(
    directory: &Path,
    directory_name: &str,
    diagnostics: &mut Diagnostics,
) -> Vec<Arc<Source>> {
    let mut sources = Vec::new();
    for (depth, ancestor) in directory.ancestors().enumerate() {
        let name = join(directory_name, &format!("{}{FILE_NAME}", "../".repeat(depth)));
        if diagnostics.check(has_trusted_file(ancestor)) == Some(true) {
            sources.extend(diagnostics.check(read_named_source(&ancestor.join(FILE_NAME), &name)));
        }
        if ancestor.join(".git").exists() {
            break;
        }
    }
    sources.reverse();
    sources
}

/// A broken link counts as a file, so that its rules are not dropped silently.
fn has_trusted_file(directory: &Path) -> Result<bool, Diagnostic> {
    let path = directory.join(FILE_NAME);
    match fs_err::symlink_metadata(&path).and_then(|_| fs_err::metadata(directory)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(Diagnostic::error("Failed to read file", format!("{error}."))),
        Ok(metadata) if metadata.permissions().mode() & 0o002 == 0 => Ok(true),
        Ok(_) => {
            let detail = format!(
                "Any user could have written {}, because its directory is world-writable. Remove the file, or run chmod o-w on the directory.",
                path.display()
            );
            Err(Diagnostic::error("Untrusted plumb.hcl", detail))
        }
    }
}
