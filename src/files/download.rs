//! Downloads that are verified before they appear.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{
    error::{Context, Result, ensure},
    progress::Progress,
};

/// A file on the web.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Download {
    pub url: String,
    /// In hexadecimal.
    pub sha256: String,
    /// A bearer token. It is not passed on in a redirect.
    #[serde(skip)]
    pub token: Option<String>,
}

impl Download {
    fn confirm(&self, hasher: Sha256) -> Result<()> {
        let found: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        ensure!(found == self.sha256, Download, "its SHA-256 is {found}, not {}", self.sha256);
        Ok(())
    }

    fn check(&self, mut file: File, progress: &dyn Progress) -> Result<()> {
        let (mut hasher, mut buffer, mut done) = (Sha256::new(), vec![0; 1 << 16], 0);
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
            done += count;
            progress.advance(done >> 10)?;
        }
        self.confirm(hasher)
    }

    /// Makes sure that the file is at `path`. One that is already there is checked, and never replaced.
    pub fn to(&self, path: &Path, progress: &dyn Progress) -> Result<()> {
        let name = path.file_name().unwrap_or_default().display();
        if let Ok(file) = File::open(path) {
            progress.begin(&format!("checking {name} (KiB)"), (file.metadata()?.len() >> 10) as usize);
            return self
                .check(file, progress)
                .with_context(|| format!("{} is not the expected file; move it away", path.display()));
        }
        let label = format!("downloading {name} (KiB)");
        let fetch = |file: &mut dyn io::Write| self.confirm(transfer(self, &label, file, progress)?);
        super::replace_with(path, fetch).with_context(|| format!("cannot download {}", self.url))
    }
}

#[cfg(not(target_family = "wasm"))]
fn transfer(download: &Download, label: &str, file: &mut dyn io::Write, progress: &dyn Progress) -> Result<Sha256> {
    super::http::Transfer::new(download, label, file, progress).run(super::http::PATIENCE)
}

#[cfg(target_family = "wasm")]
fn transfer(_: &Download, _: &str, _: &mut dyn io::Write, _: &dyn Progress) -> Result<Sha256> {
    crate::error::bail!(Download, "a browser has no files")
}
