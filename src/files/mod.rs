//! Files that are either whole or absent, and the container that every model and checkpoint is kept in.

mod container;
mod download;
#[cfg(not(target_family = "wasm"))]
mod http;
mod output;
mod table;

use std::{
    fs,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    time::Duration,
};

pub use container::{Kind, checksum, inconsistent, kind_of, load, parse, save};
pub use download::Download;
pub use output::Output;
pub use table::{path_field, starts_formula, write_row};

use crate::error::{Context, ErrorKind, Result, WithKind, ensure, error};

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn temporary_beside(path: &Path) -> Result<tempfile::NamedTempFile> {
    ensure!(!path.is_dir(), Data, "it is a folder");
    fs::create_dir_all(folder_of(path))?;
    // Opened as any new file is, so that it gets the user's usual permissions and not a temporary file's.
    Ok(tempfile::Builder::new().prefix(".gvae-").make_in(folder_of(path), |path| fs::File::create_new(path))?)
}

/// Puts a file in another's place. On Windows a virus scanner may have either open for a moment.
fn persist(mut temporary: tempfile::NamedTempFile, path: &Path) -> std::io::Result<()> {
    for wait in (0..9).map(|attempt| Duration::from_millis(10 << attempt)).filter(|_| cfg!(windows)) {
        match temporary.persist(path) {
            Ok(_) => return Ok(()),
            Err(failure) => temporary = failure.file,
        }
        std::thread::sleep(wait);
    }
    temporary.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Replaces `path` with what `write` produces, in one step. A failure or a crash leaves the old file as it was.
pub fn replace_with(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        let temporary = temporary_beside(path)?;
        let mut writer = BufWriter::new(temporary.as_file());
        write(&mut writer)?;
        writer.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        Ok(persist(temporary, path)?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// [`replace_with`] for contents that are at hand.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace_with(path, |file| Ok(file.write_all(contents.as_ref())?))
}

/// [`replace`] with JSON that people can read.
pub fn replace_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    replace(path, serde_json::to_vec_pretty(value).map_err(std::io::Error::from)?)
}

/// Reads a file of JSON.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let attempt = || serde_json::from_slice(&fs::read(path)?).with_kind(ErrorKind::Data);
    attempt().with_context(|| format!("cannot read {}", path.display()))
}

/// `path` with `suffix` added to its name.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Where gvae keeps downloads and tunings: `GVAE_CACHE`, or else the user's cache folder.
pub fn cache_folder() -> Result<PathBuf> {
    let chosen = std::env::var_os("GVAE_CACHE").map(PathBuf::from);
    chosen
        .or_else(|| Some(dirs::cache_dir()?.join("gvae")))
        .ok_or_else(|| error!(Data, "there is no cache folder; set GVAE_CACHE to one"))
}

/// The file in the cache for something that was found out about an adapter. Another driver or version of gvae has another.
pub(crate) fn adapter_file(what: &str, adapter: &str) -> Result<PathBuf> {
    // Metal names no driver: its compiler comes with the system.
    let macos = fs::read_to_string("/System/Library/CoreServices/SystemVersion.plist").unwrap_or_default();
    let identity = blake3::hash(format!("{adapter} {macos} {}", env!("CARGO_PKG_VERSION")).as_bytes());
    Ok(cache_folder()?.join(format!("{what}-{}.json", &identity.to_hex()[..16])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_halfway_leaves_the_old_file_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("m");
        fs::write(&path, "old").unwrap();
        let written = replace_with(&path, |file| {
            file.write_all(&[0; 100_000])?;
            Err(std::io::Error::from(std::io::ErrorKind::StorageFull).into())
        });
        assert_eq!(written.unwrap_err().kind(), ErrorKind::Io(std::io::ErrorKind::StorageFull));
        assert!(fs::read(&path).unwrap() == b"old" && fs::read_dir(&folder).unwrap().count() == 1);
    }
}
