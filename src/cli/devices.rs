//! `greenwave devices`.

use greenwave::Result;
use greenwave::device::{Adapter, Device};
use serde_json::json;

use super::console::{bytes, print, print_json};
use super::table::Table;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON value.
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (adapters, cpu) = (Adapter::all(), Device::cpu());
    let auto = if adapters.first().is_some_and(|best| !best.limits().software) { "0" } else { "cpu" };
    if args.json {
        let describe = |(index, adapter): (usize, &Adapter)| {
            let mut entry = json!(adapter);
            (entry["index"], entry["limits"]) = (index.into(), json!(adapter.limits()));
            entry
        };
        let adapters: Vec<_> = adapters.iter().enumerate().map(describe).collect();
        return print_json(&json!({"adapters": adapters, "cpu": cpu.to_string(), "auto": auto}));
    }
    let mut table = Table::new(7);
    table.row(["Device", "Name", "Kind", "Back end", "Driver", "Binding", "Features"]);
    for (index, adapter @ Adapter { name, kind, backend, driver, .. }) in adapters.iter().enumerate() {
        let limits = adapter.limits();
        let features = [
            ("f16", limits.half),
            ("subgroups", limits.subgroup.is_some()),
            ("matrices", limits.matrix_tile.is_some()),
        ];
        let features: Vec<&str> = features.into_iter().filter_map(|(name, has)| has.then_some(name)).collect();
        table.row([
            &index.to_string(),
            name,
            *kind,
            backend,
            driver,
            &bytes(limits.binding_bytes as u64).to_string(),
            &features.join(", "),
        ]);
    }
    table.row(["cpu", &cpu.to_string()]);
    let remedy = if adapters.is_empty() { " No adapter was found; for a GPU, install its Vulkan driver." } else { "" };
    print(format_args!("{table}\n\n--device auto takes {auto}.{remedy}"))
}
