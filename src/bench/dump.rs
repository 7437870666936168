//! A program's shaders as files.

use std::{fs, path::Path};

use anyhow::Result;

use crate::{files, gpu::Program};

/// The first line of each file, which marks it as one that a later dump may remove.
const MARK: &str = "// Written by gvae bench --dump.";

/// Writes each dispatch's WGSL as `NN-name.wgsl`, numbered as the program prints them, in place of any earlier dump there.
pub fn dump(program: &Program, folder: &Path) -> Result<()> {
    let digits = program.dispatches.len().to_string().len().max(2);
    let mut written = Vec::new();
    for (number, dispatch) in (1..).zip(&program.dispatches) {
        let first_kernel = dispatch.label.split(' ').next().unwrap_or_default();
        let path = folder.join(format!("{number:0digits$}-{first_kernel}.wgsl"));
        let grid = format!("// Grid {:?}.", dispatch.grid);
        files::replace(&path, [MARK, &grid, &dispatch.source].join("\n"))?;
        written.push(path);
    }
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let shader = path.extension().is_some_and(|extension| extension == "wgsl");
        if shader && !written.contains(&path) && fs::read_to_string(&path).is_ok_and(|text| text.starts_with(MARK)) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
