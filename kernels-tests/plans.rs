//! What the models' steps cost by their plans, which needs no adapter.

use std::sync::Arc;

use greenwave::Error;
use greenwave::check::Counts;
use greenwave::data::Graph;
use greenwave::kernel::{Limits, Precision};
use greenwave::models::{Astgcn, AstgcnSettings, Dimensions, Gman, GmanSettings, Network, Setup, Workload};

const GB: u64 = 1_000_000_000;

pub fn astgcn(nodes: usize) -> Arc<dyn Network> {
    let graph = Graph::road_like(nodes, 0).symmetrised();
    Arc::new(Astgcn::new(&AstgcnSettings::default(), Dimensions::usual(nodes), &graph).unwrap())
}

pub fn gman(nodes: usize) -> Arc<dyn Network> {
    Arc::new(Gman::new(&GmanSettings { layers: 3, ..GmanSettings::default() }, Dimensions::usual(nodes)).unwrap())
}

pub fn update(network: Arc<dyn Network>, setup: Setup) -> Workload {
    Workload { network, batch_size: 32, trains: true, setup }
}

fn counts(network: Arc<dyn Network>, precision: Precision) -> Counts {
    Counts::from(&update(network, Setup { precision, ..Setup::default() }).plan(Limits::HARDWARE).unwrap().1)
}

#[test]
fn steps_keep_within_their_budgets() {
    let budgets = [(astgcn(307), 100, 48 * GB, 24 * GB / 10, GB / 2), (gman(325), 480, 650 * GB, 31 * GB, 4 * GB)];
    for (network, dispatches, flops, bytes_moved, peak_bytes) in budgets {
        let (single, half) = (counts(network.clone(), Precision::F32), counts(network, Precision::F16));
        assert!(single.dispatches <= dispatches && single.flops <= flops, "{single:?}");
        assert!(single.bytes_moved <= bytes_moved && single.peak_bytes <= peak_bytes, "{single:?}");
        assert!(100 * half.bytes_moved <= 62 * single.bytes_moved, "{half:?}");
    }
}

#[test]
fn the_memory_of_gman_is_linear_in_the_nodes() {
    assert!(counts(gman(3250), Precision::F32).peak_bytes <= 11 * counts(gman(325), Precision::F32).peak_bytes);
}

#[test]
fn the_largest_networks_fit_by_micro_batches_and_recomputation() {
    let fit =
        |network, memory| update(network, Setup { memory: Some(memory), ..Setup::default() }).plan(Limits::HARDWARE);
    let (memory, plan) = fit(astgcn(8600), 16 * GB).unwrap();
    assert!(memory.micro_batch < 32 && plan.peak_bytes() <= 16 * GB);
    let (memory, plan) = fit(gman(8600), 24 * GB).unwrap();
    assert!(memory.micro_batch == 32 && memory.recomputes && plan.peak_bytes() <= 24 * GB);
    assert!(matches!(fit(gman(8600), GB), Err(Error::TooLarge(_))));
}

#[test]
fn the_models_plan_within_the_default_limits_of_webgpu() {
    for network in [astgcn(883), gman(325)] {
        let plan = update(network, Setup::default()).plan(Limits::WEBGPU).unwrap().1;
        assert!(plan.dispatches.iter().all(|dispatch| dispatch.groups <= 65_535));
    }
}
