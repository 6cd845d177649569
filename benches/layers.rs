//! Times an update of each model but ASTGCN and GMAN, and prints the milliseconds as JSON.
//!
//! `benches/layers.py` runs this beside the same models in PyTorch. Its argument is a device, as for `--device`.

use std::sync::Arc;
use std::time::Instant;

use greenwave::data::{Graph, Segments};
use greenwave::device::{Device, Session};
use greenwave::kernel::{Choices, Precision};
use greenwave::models::srnn::{
    Capacity, Crowd, EdgeType, Motion, NodeType, PedestrianSettings, Pedestrians, Scene, StructuralRnn, Structure,
};
use greenwave::models::{Astgcn, AstgcnSettings, Dimensions, GatLayer, GatSettings, Setup, Workload};
use greenwave::nn::{Layout, MultiHeadAttention, Parameters, Pass, Training};
use greenwave::ops::{Adam, Function, GraphAttention};
use greenwave::tape::{Tape, Tensor, Variable};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// The median time of an update that lowers the mean of what `losses` records from a random input.
fn step_ms(
    device: &Device,
    layout: Layout,
    input: &[usize],
    losses: impl Fn(&mut Tape, &Pass, Tensor) -> Tensor,
) -> greenwave::Result<f64> {
    let (parameters, mut session, mut tape) =
        (Parameters::new(layout), Session::new(device), Tape::new(Precision::F32));
    let (input, mut random) = (Variable::new(input), Pcg64::seed_from_u64(0));
    parameters.write(&mut session, &parameters.layout().initial(0))?;
    session.write(&input, &Vec::from_iter((0..input.shape().size()).map(|_| random.random::<f32>())))?;
    let (settings, x) = (tape.input([2]), tape.variable(&input));
    let training = Training { seed: tape.constant([2], &[1.0; 2]), decay: tape.constant([1], &[0.0]) };
    let pass = parameters.pass(&mut tape, Some(training));
    let losses = losses(&mut tape, &pass, x);
    let shares = tape.constant(losses.shape(), &vec![1.0 / losses.shape().size() as f32; losses.shape().size()]);
    tape.backward_from(losses, shares);
    parameters.update(&mut tape, settings);
    let program = session.compile(tape, &Choices::default())?;
    let mut time = |update| {
        let start = Instant::now();
        session.run::<f32>(program, &[Adam::Pytorch.settings(1e-5, update)]).map(|_| start.elapsed())
    };
    let mut times = (1..=6).map(&mut time).collect::<Result<Vec<_>, _>>()?.split_off(1);
    times.sort();
    Ok(times[2].as_secs_f64() * 1e3)
}

fn gat(device: &Device) -> greenwave::Result<f64> {
    let (mut layout, mut random) = (Layout::default(), Pcg64::seed_from_u64(0));
    let graph =
        GraphAttention::new(2708, (0..10_556).map(|_| (random.random_range(0..2708), random.random_range(0..2708))));
    let settings = GatSettings { inputs: 1433, heads: 8, head_size: 8, concatenates: true, dropout: 0.6 };
    let hidden = GatLayer::new(&mut layout, "hidden.", settings);
    let output = GatLayer::new(&mut layout, "output.", GatSettings { inputs: 64, heads: 1, head_size: 7, ..settings });
    step_ms(device, layout, &[2708, 1433], |tape, pass, x| {
        let x = hidden.record(tape, pass, &graph, x, 0);
        let x = tape.apply(Function::Elu, x);
        let (logits, labels) = (output.record(tape, pass, &graph, x, 1), tape.constant([2708], &[3.0; 2708]));
        tape.cross_entropy(logits, labels)
    })
}

fn attention(device: &Device, heads: usize) -> greenwave::Result<f64> {
    let mut layout = Layout::default();
    let layer = MultiHeadAttention::new(&mut layout, "", 256, heads);
    step_ms(device, layout, &[2, 2048, 256], |tape, pass, x| layer.record(tape, pass, [x; 3], false))
}

fn pedestrians(device: &Device) -> greenwave::Result<f64> {
    let mut layout = Layout::default();
    let model = Pedestrians::new(&mut layout, PedestrianSettings::default());
    let scene =
        Scene::from_shape_fn((21, 16), |(frame, person)| Some([0.1 * (frame + person) as f32, (person % 4) as f32]));
    let crowd = Crowd::new(&[&scene], Capacity::of([&scene]), Motion::Displacements, 20)?;
    step_ms(device, layout, &[1], |tape, pass, _| {
        let tensors = crowd.constants(tape);
        let gaussians = model.record(tape, pass, &tensors);
        tape.gaussian_loss(gaussians, tensors.targets)
    })
}

fn structural_rnn(device: &Device) -> greenwave::Result<f64> {
    let structure = Structure {
        node_types: vec![NodeType { name: "joint".into(), features: 12, outputs: 12 }],
        nodes: vec![0; 6],
        edge_types: vec![EdgeType { name: "bone".into(), edges: (0..5).map(|node| [node, node + 1]).collect() }],
        embedding: 256,
        state: 512,
        hidden: [256, 100],
    };
    let mut layout = Layout::default();
    let model = StructuralRnn::new(&mut layout, structure)?;
    step_ms(device, layout, &[6, 25, 16, 12], |tape, pass, x| {
        let outputs = model.record(tape, pass, &Vec::from_iter((0..6).map(|node| x.at(node))));
        tape.stack(&outputs)
    })
}

fn forecaster(device: &Device, settings: AstgcnSettings, history: usize) -> greenwave::Result<f64> {
    let network = Astgcn::new(
        &settings,
        Dimensions { history, ..Dimensions::usual(307) },
        &Graph::road_like(307, 0).symmetrised(),
    )?;
    let workload = Workload { network: Arc::new(network), batch_size: 32, trains: true, setup: Setup::default() };
    Ok(workload.measure(device)?.0.step_ms)
}

fn main() -> greenwave::Result<()> {
    let selector = std::env::args().skip(1).find(|argument| argument != "--bench");
    let device = Device::open(selector.as_deref().unwrap_or("auto").parse()?)?;
    let (usual, segments) = (AstgcnSettings::default(), Some(Segments { recent: 1, days: 1, weeks: 1 }));
    let times = serde_json::json!({
        "gat": gat(&device)?, "attention_8": attention(&device, 32)?, "attention_128": attention(&device, 2)?,
        "pedestrians": pedestrians(&device)?, "structural_rnn": structural_rnn(&device)?,
        "mstgcn": forecaster(&device, AstgcnSettings { attention: false, ..usual }, 12)?,
        "three_components": forecaster(&device, AstgcnSettings { segments, ..usual }, 36)?,
    });
    println!("{times}");
    Ok(())
}
