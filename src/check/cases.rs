//! The case table, and a function for each operation that makes its case at any size.

use super::{Case, Draw};
use crate::data::{Graph, Polynomials, Recursion};
use crate::kernel::padded;
use crate::ops::{
    Activation, Adam, AdamState, Along, AstgcnAttention, BatchNorm, Chebyshev, Dense, Dropout, Function,
    GraphAttention, LayerNorm, LstmState, MISSING, Neighbours, Order, ScoreWeights, TimeConv,
};

/// Every operation, on odd sizes and on aligned ones that span several tiles.
pub fn table() -> Vec<Case> {
    vec![
        dense(7, 5, 3),
        dense(150, 72, 80),
        normalised_dense([2, 3, 5], 7, 5),
        normalised_dense([2, 13, 35], 16, 24),
        embedding([2, 3, 7], 6),
        dropout(37, 12, 1),
        gate(19, 5),
        gate(133, 32),
        attention([2, 3, 7], 3, 5, true),
        attention([1, 12, 150], 4, 8, false),
        cross_attention([2, 5, 9], 2, 12, false),
        cross_attention([1, 140, 140], 1, 4, true),
        cross_attention([2, 21, 30], 2, 32, true),
        chebyshev([2, 9, 5, 3], 4, Recursion::Matrix, true),
        chebyshev([2, 40, 12, 16], 3, Recursion::Elementwise, true),
        chebyshev([2, 9, 3, 4], 4, Recursion::Signal, true),
        chebyshev([1, 11, 4, 1], 3, Recursion::Matrix, false),
        astgcn_attention([3, 7, 5, 3]),
        astgcn_attention([2, 70, 12, 16]),
        time_conv([2, 5, 6, 7], 3, 5, 2),
        time_conv([1, 13, 12, 16], 4, 64, 1),
        time_conv([1, 3, 3, 4], 1, 70, 3),
        layer_norm(37, 13),
        errors(1500),
        elementwise([3, 5, 7]),
        gather([3, 5, 7, 2]),
        adam(1001, false),
        adam(1000, true),
        graph_attention(9, 3, 5, false),
        graph_attention(150, 2, 8, true),
        lstm(3, 5, 7),
        lstm(2, 40, 16),
        neighbour_attention([3, 5], 3, 9),
        likelihoods(150, 7),
    ]
}

/// Each family at the sizes of a small, a usual and a large network. A `software` adapter gets smaller batches.
pub fn benchmarks(software: bool) -> Vec<Case> {
    let batch = if software { 2 } else { 32 };
    let families: [&dyn Fn(usize) -> Case; 13] = [
        &|nodes| dense(batch * 12 * nodes, 64, 64),
        &|nodes| normalised_dense([batch, 12, nodes], 64, 384),
        &|nodes| gate(batch * 12 * nodes, 64),
        &|nodes| attention([batch, 12, nodes], 8, 8, false),
        &|nodes| cross_attention([batch / 2, nodes, nodes], 4, 64, false),
        &|nodes| astgcn_attention([batch, nodes, 12, 64]),
        &|nodes| chebyshev([batch, nodes, 12, 64], 3, Recursion::Matrix, true),
        &|nodes| time_conv([batch, nodes, 12, 64], 64, 64, 1),
        &|nodes| layer_norm(batch * 12 * nodes, 64),
        &|nodes| graph_attention(batch * nodes, 8, 8, true),
        &|nodes| lstm(4, batch * nodes, 128),
        &|nodes| neighbour_attention([batch, nodes], 64, 256),
        &|nodes| adam(4 * nodes * nodes, false),
    ];
    let small = [
        errors(batch * 12 * 308),
        likelihoods(batch * 308, 7),
        gather([batch, 12, 308, 1]),
        elementwise([batch, 308, 64]),
    ];
    families.into_iter().flat_map(|family| [170, 308, 884].map(family)).chain(small).collect()
}

/// A tensor with batch norm still to be applied.
fn activation(draw: &mut Draw, names: [&'static str; 2], shape: &[usize]) -> Activation {
    let width = shape[shape.len() - 1];
    // The shift is set a little off the grid of the other numbers, so that no ReLU input is exactly zero.
    let affine =
        draw.shaped(names[1], [3, width], |at, random| random + f64::from(at >= 2 * width) / f64::from(1 << 22));
    Activation { raw: draw.input(names[0], shape), affine: Some(affine) }
}

fn batch_norm(draw: &mut Draw, width: usize, trains: bool) -> BatchNorm {
    let moving = draw.fixed([2, width], |_, random| random.abs());
    let decay = trains.then(|| draw.constant([1], &[0.75]));
    BatchNorm { gamma: draw.weight("gamma", [width]), beta: draw.weight("beta", [width]), moving, decay }
}

fn norm(draw: &mut Draw, width: usize) -> LayerNorm {
    LayerNorm { gain: draw.weight("gain", [width]), offset: draw.weight("offset", [width]) }
}

fn road_terms(nodes: usize, terms: usize, recursion: Recursion, directed: bool) -> Chebyshev {
    let graph = Graph::road_like(nodes, 1);
    let polynomials = Polynomials::new(&if directed { graph } else { graph.symmetrised() }, terms, recursion);
    Chebyshev::new(&polynomials.expect("a road has few neighbours"))
}

/// A product with a bias and a residual.
pub fn dense(rows: usize, inputs: usize, outputs: usize) -> Case {
    Case::new(format!("dense {rows}x{inputs}x{outputs}"), move |draw| {
        let dense = Dense::new(draw.input("x", [rows, inputs]), draw.weight("weight", [inputs, outputs]));
        vec![dense.bias(draw.weight("bias", [outputs])).residual(draw.input("residual", [rows, outputs])).record(draw)]
    })
}

/// A product with tables, between two batch norms.
pub fn normalised_dense([batch, steps, nodes]: [usize; 3], inputs: usize, outputs: usize) -> Case {
    Case::new(format!("normalised dense {batch}x{steps}x{nodes}x{inputs}x{outputs}"), move |draw| {
        let x = activation(draw, ["x", "affine"], &[batch, steps, nodes, inputs]);
        let dense = Dense::new(x, draw.weight("weight", [inputs, outputs])).bias(draw.weight("bias", [outputs]));
        let dense = dense.tables(draw.weight("nodes", [nodes, outputs]), draw.weight("steps", [batch, steps, outputs]));
        let norm = batch_norm(draw, outputs, true);
        let y = dense.record_normalised(draw, norm);
        [y.raw, norm.moving].into_iter().chain(y.affine).collect()
    })
}

/// Tables alone, with batch norm as in evaluation.
pub fn embedding([batch, steps, nodes]: [usize; 3], width: usize) -> Case {
    Case::new(format!("embedding {batch}x{steps}x{nodes}x{width}"), move |draw| {
        let dense =
            Dense::default().tables(draw.weight("nodes", [nodes, width]), draw.weight("steps", [batch, steps, width]));
        let norm = batch_norm(draw, width, false);
        let y = dense.record_normalised(draw, norm);
        [y.raw].into_iter().chain(y.affine).collect()
    })
}

/// A product whose input is normalised and then dropped.
pub fn dropout(rows: usize, inputs: usize, outputs: usize) -> Case {
    Case::new(format!("dropout {rows}x{inputs}x{outputs}"), move |draw| {
        let mask = (Dropout { rate: 0.3, salt: 5 }, draw.constant([2], &Dropout::seed(0x1234_5678_9abc)));
        let dense =
            Dense::new(activation(draw, ["x", "affine"], &[rows, inputs]), draw.weight("weight", [inputs, outputs]));
        vec![dense.dropout(Some(mask)).exact().record(draw)]
    })
}

/// GMAN's gate.
pub fn gate(rows: usize, width: usize) -> Case {
    Case::new(format!("gate {rows}x{width}"), move |draw| {
        let (left, right) = (draw.input("left", [rows, width]), draw.input("right", [rows, width]));
        let (weight, bias) = (draw.weight("weight", [2 * width, width]), draw.weight("bias", [width]));
        vec![draw.gate(left, right, weight, bias)]
    })
}

/// The two attentions of a GMAN block.
pub fn attention([batch, steps, nodes]: [usize; 3], heads: usize, size: usize, causal: bool) -> Case {
    let mask = if causal { " causal" } else { "" };
    Case::new(format!("attention {batch}x{steps}x{nodes}, {heads} heads of {size}{mask}"), move |draw| {
        let projections = activation(draw, ["projections", "affine"], &[batch, steps, nodes, 6 * heads * size]);
        draw.self_attention(projections, heads, [Along::axis(2), Along { axis: 1, causal }]).into()
    })
}

/// Attention between two sequences, with only the keys normalised.
pub fn cross_attention([batch, queries, keys]: [usize; 3], heads: usize, size: usize, causal: bool) -> Case {
    let mask = if causal { " causal" } else { "" };
    Case::new(format!("cross attention {batch}x{queries}x{keys}, {heads} heads of {size}{mask}"), move |draw| {
        let parts = [
            draw.input("queries", [batch, queries, heads * size]).into(),
            activation(draw, ["keys", "affine"], &[batch, keys, heads * size]),
            draw.input("values", [batch, keys, heads * size]).into(),
        ];
        vec![draw.attention(parts, heads, Along { axis: 1, causal })]
    })
}

/// A graph convolution on a road-like graph, which is directed if the node count is odd.
pub fn chebyshev(
    shape @ [batch, nodes, steps, channels]: [usize; 4],
    terms: usize,
    recursion: Recursion,
    attends: bool,
) -> Case {
    let (graph, attended) =
        (road_terms(nodes, terms, recursion, nodes % 2 == 1), if attends { " attended" } else { "" });
    let name = format!("chebyshev {batch}x{nodes}x{steps}x{channels}, {terms} {recursion:?} terms{attended}");
    Case::new(name.to_lowercase(), move |draw| {
        let (x, theta) = (draw.input("x", shape), draw.weight("theta", [terms * channels, channels.max(5)]));
        let attention = attends.then(|| draw.weight("attention", [batch, graph.pattern().size()]));
        vec![graph.convolve(draw, x, attention, theta)]
    })
}

/// ASTGCN's temporal and spatial attention.
pub fn astgcn_attention(shape @ [batch, nodes, steps, channels]: [usize; 4]) -> Case {
    let graph = road_terms(nodes, 3, Recursion::Matrix, nodes % 2 == 1);
    Case::new(format!("astgcn attention {batch}x{nodes}x{steps}x{channels}"), move |draw| {
        // The scale keeps the sigmoids from saturating, where every gradient would be zero.
        let mut matrix = |name, [rows, columns]: [usize; 2], scale: f64| {
            draw.shaped(name, [rows, padded(columns)], |at, random| {
                if at % padded(columns) < columns { random * scale } else { 0.0 }
            })
        };
        let [temporal, spatial] = [(["be", "Ve"], steps), (["bs", "Vs"], nodes)].map(|([bias, mix], side)| {
            ScoreWeights { bias: matrix(bias, [side; 2], 1.0), mix: matrix(mix, [side; 2], 2.0) }
        });
        let readout = matrix("readout", [channels, steps + 2], 3.0 / (channels as f64).sqrt());
        let u1 = draw.shaped("U1", [nodes], |_, random| 2.0 * random / (nodes as f64).sqrt());
        let u2 = draw.shaped("U2", [nodes, channels], |_, random| 3.0 * random / ((nodes * channels) as f64).sqrt());
        let (w1, x) = (draw.weight("W1", [steps]), draw.input("x", shape));
        let (spatial, temporal) =
            AstgcnAttention { readout, u1, u2, w1, temporal, spatial }.record(draw, x, graph.pattern());
        // Weights shrink with the node count, and would soon be too small to compare.
        let count = draw.constant([1], &[(nodes as f32).sqrt()]);
        vec![draw.multiply(spatial, count), temporal]
    })
}

/// A time convolution with its shortcut and layer norm.
pub fn time_conv(
    shape @ [batch, nodes, steps, width]: [usize; 4],
    channels: usize,
    filters: usize,
    stride: usize,
) -> Case {
    Case::new(
        format!("time conv {batch}x{nodes}x{steps}x{width}+{channels} to {filters}, stride {stride}"),
        move |draw| {
            let (signal, x) = (draw.input("signal", shape), draw.input("x", [batch, nodes, steps, channels]));
            let (weight, biases) =
                (draw.weight("weight", [3 * width + channels, filters]), draw.weight("biases", [2, filters]));
            vec![TimeConv { weight, biases, norm: norm(draw, filters), stride }.record(draw, signal, x)]
        },
    )
}

/// Layer norm alone.
pub fn layer_norm(rows: usize, width: usize) -> Case {
    Case::new(format!("layer norm {rows}x{width}"), move |draw| {
        let x = draw.input("x", [rows, width]);
        vec![norm(draw, width).record(draw, x)]
    })
}

/// The sums of errors, on targets of which some are missing and some zero.
pub fn errors(size: usize) -> Case {
    Case::new(format!("errors {size}"), move |draw| {
        let output = draw.weight("output", [size]);
        let targets =
            draw.fixed([size], |at, random| [MISSING.into(), 0.0].get(at % 7).copied().unwrap_or(random + 2.0));
        vec![draw.errors(output, targets, 1.5, 2.0)]
    })
}

/// Each element-wise operation, a swap of axes, a stack and a sum.
pub fn elementwise(shape @ [batch, rows, width]: [usize; 3]) -> Case {
    Case::new(format!("elementwise {batch}x{rows}x{width}"), move |draw| {
        let (x, y, row) = (draw.input("x", shape), draw.input("y", shape), draw.weight("row", [width]));
        let functions = [Function::Relu, Function::Elu, Function::Sigmoid, Function::Tanh, Function::Exp];
        let mut results = functions.map(|function| draw.apply(function, x)).to_vec();
        let (positive, stacked) = (results[4], draw.stack(&[x, y, x]));
        results.extend([draw.apply(Function::InverseSqrt, positive), draw.maximum(x, positive), draw.sum(stacked)]);
        results.extend([
            draw.add(x, row),
            draw.subtract(x, y),
            draw.multiply(x, x),
            draw.multiply(y, row),
            draw.swap_axes(y, 0),
        ]);
        results
    })
}

/// Gathering a batch in both orders, and one-hot rows.
pub fn gather([batch, steps, nodes, channels]: [usize; 4]) -> Case {
    Case::new(format!("gather {batch}x{steps}x{nodes}x{channels}"), move |draw| {
        let table = draw.fixed([2 * steps, nodes, channels], |_, random| random);
        let rows = draw.fixed([batch, steps], |_, random| (random.abs() * (2 * steps + 1) as f64).floor());
        vec![
            draw.gather(table, rows, Order::NodesFirst),
            draw.gather(table, rows, Order::StepsFirst),
            draw.one_hot(rows, 2 * steps + 1),
        ]
    })
}

/// An Adam update; if `scaled`, it decays the weights, and one that is skipped for its overflow follows.
pub fn adam(size: usize, scaled: bool) -> Case {
    Case::new(format!("adam {size}{}", if scaled { " with loss scaling" } else { "" }), move |draw| {
        let [values, first, gradients] = [(); 3].map(|()| draw.fixed([size], |_, random| random));
        let second = draw.fixed([size], |_, random| random * random + 0.1);
        let scaling = scaled.then(|| draw.fixed([3], |at, _| [4.0, 499.0, 0.0][at]));
        let state = AdamState { values, moments: [first, second], scaling };
        let settings = Vec::from_iter(Adam::Pytorch.settings(0.5, 3).into_iter().chain(scaled.then_some(0.75)));
        let settings = draw.constant([settings.len()], &settings);
        draw.adam(state, gradients, settings);
        let mut results = vec![values, first, second];
        if let Some(scaling) = scaling {
            results.push(draw.copy(scaling));
            let overflowed = draw.fixed([size], |at, random| if at == size / 2 { f64::INFINITY } else { random });
            draw.adam(state, overflowed, settings);
            results.push(scaling);
        }
        results
    })
}

/// Graph attention on a road-like graph, in which one node is also linked to all the others, both ways.
pub fn graph_attention(nodes: usize, heads: usize, size: usize, drops: bool) -> Case {
    let road = Graph::road_like(nodes, 1).symmetrised();
    let spokes = (0..nodes as u32).flat_map(|node| [(node, 1), (1, node)]);
    let graph = GraphAttention::new(nodes, road.edges().iter().map(|edge| (edge.from, edge.to)).chain(spokes));
    Case::new(format!("graph attention {nodes}, {heads} heads of {size}"), move |draw| {
        let (values, sources) = (draw.input("values", [nodes, heads * size]), draw.input("sources", [nodes, heads]));
        // The shift keeps a sum of two scores off the leaky ReLU's corner.
        let targets = draw.shaped("targets", [nodes, heads], |_, random| random + 1.0 / 1024.0);
        let mask = drops.then(|| (Dropout { rate: 0.4, salt: 1 }, draw.constant([2], &Dropout::seed(7))));
        vec![graph.record(draw, values, [sources, targets], mask)]
    })
}

/// Steps of an LSTM cell, in which some rows rest.
pub fn lstm(steps: usize, rows: usize, size: usize) -> Case {
    Case::new(format!("lstm {steps}x{rows}x{size}"), move |draw| {
        let (gates, active) = (
            draw.input("gates", [steps, rows, 4 * size]),
            draw.fixed([steps, rows], |_, random| f64::from(random > -0.5)),
        );
        let given = LstmState { hidden: draw.input("hidden", [rows, size]), cell: draw.weight("cell", [rows, size]) };
        let last =
            (0..steps).fold(given, |state, step| draw.lstm_cell(gates.at(step), Some(state), Some(active.at(step))));
        vec![last.hidden, last.cell, draw.lstm_cell(gates.at(0), None, None).hidden]
    })
}

/// Attention over runs of edges, of which node `i` has `i` up to a dozen. Some are absent, and the last are padding.
pub fn neighbour_attention([frames, nodes]: [usize; 2], size: usize, width: usize) -> Case {
    Case::new(format!("neighbour attention {frames}x{nodes}, {size} and {width} wide"), move |draw| {
        let starts: Vec<f32> =
            (0..=nodes).map(|node| (0..node).map(|earlier| earlier % 13).sum::<usize>() as f32).collect();
        let edges = starts[nodes] as usize + 2;
        let parts = [("queries", nodes, size), ("keys", edges, size), ("values", edges, width)]
            .map(|(name, rows, width)| draw.input(name, [frames, rows, width]));
        let neighbours = Neighbours {
            starts: draw.constant([nodes + 1], &starts),
            scales: draw.fixed([frames, edges], |_, random| (random + 0.5).max(0.0)),
        };
        vec![draw.neighbour_attention(parts, neighbours)]
    })
}

/// Cross entropy, and the loss of Gaussians of which some are far from their points.
pub fn likelihoods(rows: usize, classes: usize) -> Case {
    Case::new(format!("likelihoods {rows}x{classes}"), move |draw| {
        let (logits, labels) = (
            draw.input("logits", [rows, classes]),
            draw.fixed([rows], |_, random| (random.abs() * classes as f64).floor()),
        );
        let (gaussians, points) = (
            draw.input("gaussians", [rows, 5]),
            draw.fixed([rows, 2], |at, random| if at % 31 == 0 { 99.0 } else { random }),
        );
        vec![draw.cross_entropy(logits, labels), draw.gaussian_loss(gaussians, points)]
    })
}
