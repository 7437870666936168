//! What an output may replace: nothing, or an earlier output of its own kind.

use std::{
    fs::File,
    io::{ErrorKind::NotFound, Read},
    path::Path,
};

use super::{Kind, container, temporary_beside};
use crate::error::{Context, Result, bail, ensure};

/// A kind of file that gvae writes.
#[derive(Clone, Copy, Debug)]
pub enum Output {
    Model(Kind),
    Onnx,
    Html,
    Svg,
    Json,
    Png,
}

impl Output {
    /// Fails now if `path` could not or should not be written later, before the work that leads up to it.
    pub fn check(self, path: &Path) -> Result<()> {
        self.check_place(path)?;
        temporary_beside(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Writes a file in one step, unless something else is there.
    pub fn write(self, path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
        self.check_place(path)?;
        super::replace(path, contents)
    }

    fn check_place(self, path: &Path) -> Result<()> {
        let attempt = || {
            let ends_as_folder =
                path.as_os_str().as_encoded_bytes().last().is_none_or(|&last| std::path::is_separator(last.into()));
            ensure!(
                !ends_as_folder && !path.is_dir() && path.file_name().is_some(),
                Data,
                "it is a folder; name a file in it"
            );
            let about = match path.metadata() {
                Err(error) if error.kind() == NotFound => return Ok(()),
                about => about?,
            };
            ensure!(about.is_file(), Data, "it is no ordinary file");
            if about.len() > 0 && !self.is_at(path)? {
                let there = match container::kind_of(path) {
                    Ok(kind) => kind.to_string(),
                    Err(_) if container::is_ours(path) => String::from("a gvae model"),
                    Err(_) => String::from("another kind of file"),
                };
                bail!(Data, "it is {there}, and this would replace it");
            }
            Ok(())
        };
        attempt().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Whether a file is of this kind, by its first bytes.
    fn is_at(self, path: &Path) -> Result<bool> {
        let mut start = Vec::new();
        File::open(path)?.take(512).read_to_end(&mut start)?;
        Ok(match self {
            Self::Model(kind) => container::kind_of(path).is_ok_and(|found| found == kind),
            // The version of the format, and then the producer's name.
            Self::Onnx => start.get(2..8) == Some(b"\x12\x04gvae"),
            Self::Html => String::from_utf8_lossy(&start).contains("<title>gvae: "),
            Self::Svg => start.starts_with(b"<svg"),
            Self::Json => start.starts_with(b"{"),
            Self::Png => start.starts_with(b"\x89PNG"),
        })
    }
}
