//! Downloads that are verified before they appear.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{
    error::{Context, ErrorKind, Result, WithKind, ensure},
    progress::Progress,
};

/// A file on the web.
#[derive(Clone, Debug, Deserialize)]
pub struct Download {
    /// Where it is.
    pub url: String,
    /// Its SHA-256, in hexadecimal.
    pub sha256: String,
}

impl Download {
    /// Copies `source` to `sink`, and fails if it is not this file.
    fn pass(&self, mut source: impl Read, sink: &mut dyn Write, progress: &dyn Progress) -> Result<()> {
        let (mut hasher, mut buffer, mut done) = (Sha256::new(), vec![0; 1 << 16], 0);
        while let count @ 1.. = source.read(&mut buffer).with_kind(ErrorKind::Download)? {
            hasher.update(&buffer[..count]);
            sink.write_all(&buffer[..count])?;
            done += count;
            progress.advance(done >> 10)?;
        }
        let found: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        ensure!(found == self.sha256, Download, "its SHA-256 is {found}, not {}", self.sha256);
        Ok(())
    }

    /// Makes sure that the file is at `path`. One that is already there is checked, and never replaced.
    pub fn to(&self, path: &Path, progress: &dyn Progress) -> Result<()> {
        let name = path.file_name().unwrap_or_default().display();
        if let Ok(file) = File::open(path) {
            progress.begin(&format!("checking {name} (KiB)"), (file.metadata()?.len() >> 10) as usize);
            return self
                .pass(file, &mut io::sink(), progress)
                .with_context(|| format!("{} is not the expected file; move it away", path.display()));
        }
        self.fetch(path, progress).with_context(|| format!("cannot download {}", self.url))
    }

    #[cfg(not(target_family = "wasm"))]
    fn fetch(&self, path: &Path, progress: &dyn Progress) -> Result<()> {
        use ureq::tls::{RootCerts, TlsConfig};
        // The system's certificates, so that a company's proxy works.
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let patience = Some(std::time::Duration::from_secs(30));
        let agent = ureq::config::Config::builder().tls_config(tls).timeout_connect(patience).build().new_agent();
        let body = agent.get(&self.url).call().with_kind(ErrorKind::Download)?.into_body();
        let name = path.file_name().unwrap_or_default().display();
        progress.begin(&format!("downloading {name} (KiB)"), (body.content_length().unwrap_or(0) >> 10) as usize);
        super::replace_with(path, |file| self.pass(body.into_reader(), file, progress))
    }

    #[cfg(target_family = "wasm")]
    fn fetch(&self, _: &Path, _: &dyn Progress) -> Result<()> {
        crate::error::bail!(Download, "a browser has no files")
    }
}
