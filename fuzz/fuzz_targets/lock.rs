//! Any bytes are a lock file or are refused, and one that was read survives being written.
#![no_main]

use plumb_install::LockFile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = LockFile::parse(bytes.to_vec()) else { return };
    let again = LockFile::parse(file.to_string().into_bytes()).unwrap();
    assert!(again.chooses_as(&file), "{file}\n{again}");
});
