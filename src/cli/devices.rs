use clap::Args;

use super::terminal::{print, print_json};
use crate::{error::Result, gpu::adapters};

/// Lists the adapters, the preferred one first, and the fast paths that each has.
#[derive(Args)]
pub struct Devices {
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub fn run(self) -> Result<()> {
        let adapters = adapters()?;
        if self.json {
            return print_json(&adapters);
        }
        adapters.iter().try_for_each(|adapter| {
            let has = adapter.capabilities;
            let paths = [
                (!has.software).then(|| format!("{} processors", has.processors)),
                has.subgroup_sizes.map(|(least, most)| format!("subgroups of {least} to {most}")),
                has.matrix_tile.map(|side| format!("{side} x {side} f16 cooperative matrices")),
                has.timestamps.then(|| String::from("timestamps")),
                Some(format!("{} MiB bindings", has.limits.page_words >> 18)),
            ];
            print(format_args!(
                "{}: {adapter}\n   {}",
                adapter.index,
                paths.into_iter().flatten().collect::<Vec<_>>().join(", ")
            ))
        })
    }
}
