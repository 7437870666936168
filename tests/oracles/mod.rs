//! Runs the Python scripts in this folder, which check our results against other people's libraries.

use std::process::Command;

/// Passes `data` to a script as a JSON file, and fails if the script does. `scripts/test --oracles` sets `GVAE_PYTHON`.
pub fn confirm(script: &str, data: &serde_json::Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, data.to_string()).unwrap();
    let python = std::env::var_os("GVAE_PYTHON").unwrap_or("python3".into());
    let script = format!("{}/tests/oracles/{script}.py", env!("CARGO_MANIFEST_DIR"));
    let output = Command::new(python).args(["-B", &script]).arg(file.path()).output().unwrap();
    print!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
