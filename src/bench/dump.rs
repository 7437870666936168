//! A program's shaders as files.

use std::{fs, path::Path};

use crate::{
    error::{Result, ensure},
    files,
    gpu::Program,
};

/// A file's first line, by which a later dump knows that nobody has edited the rest.
fn mark(rest: &str) -> String {
    format!("// Written by gvae bench --dump, with the hash {}.", &blake3::hash(rest.as_bytes()).to_hex()[..12])
}

fn is_unedited(path: &Path) -> bool {
    fs::read_to_string(path).is_ok_and(|text| text.split_once('\n').is_some_and(|(first, rest)| first == mark(rest)))
}

/// Writes each dispatch's WGSL as `NN-name.wgsl`, numbered as the program prints them.
/// The other files of an earlier dump there are removed. One that was edited is never removed or replaced.
pub fn dump(program: &Program, folder: &Path) -> Result<()> {
    let digits = program.dispatches.len().to_string().len().max(2);
    let mut written = Vec::new();
    for (number, dispatch) in (1..).zip(&program.dispatches) {
        let first_kernel = dispatch.label.split(' ').next().unwrap_or_default();
        let path = folder.join(format!("{number:0digits$}-{first_kernel}.wgsl"));
        let rest = format!("// Grid {:?}.\n{}", dispatch.grid, dispatch.source);
        ensure!(!path.exists() || is_unedited(&path), Data, "{} was edited, and this would replace it", path.display());
        files::replace(&path, format!("{}\n{rest}", mark(&rest)))?;
        written.push(path);
    }
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let shader = path.extension().is_some_and(|extension| extension == "wgsl");
        if shader && !written.contains(&path) && is_unedited(&path) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
