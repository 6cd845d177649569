//! The general Structural-RNN, and what restrains an update.

use greenwave::device::{Device, Session};
use greenwave::kernel::{Choices, Precision};
use greenwave::models::srnn::{EdgeType, NodeType, StructuralRnn, Structure};
use greenwave::nn::{Init, Layout, Parameters, Restraints, Training};
use greenwave::ops::Adam;
use greenwave::tape::Tape;

use crate::gpu;

/// A torso, node 0, with two arms and a head that is joined to nothing.
fn body() -> Structure {
    let kind = |name: &str, features, outputs| NodeType { name: name.into(), features, outputs };
    Structure {
        node_types: vec![kind("torso", 3, 3), kind("limb", 2, 1)],
        nodes: vec![0, 1, 1, 1],
        edge_types: vec![
            EdgeType { name: "shoulder".into(), edges: vec![[0, 1], [0, 2]] },
            EdgeType { name: "arms".into(), edges: vec![[1, 2]] },
        ],
        embedding: 8,
        state: 4,
        hidden: [8, 8],
    }
}

#[test]
fn nodes_of_a_type_share_a_network_and_hear_only_their_edges() {
    let mut layout = Layout::default();
    let model = StructuralRnn::new(&mut layout, body()).unwrap();
    let (parameters, mut session, mut tape) =
        (Parameters::new(layout), Session::new(&Device::cpu()), Tape::new(Precision::F32));
    parameters.write(&mut session, &parameters.layout().initial(0)).unwrap();
    let (pass, features) = (parameters.pass(&mut tape, None), [3, 2, 2, 2].map(|width| tape.input([3, 2, width])));
    model.record(&mut tape, &pass, &features).into_iter().for_each(|output| tape.output(output));
    let program = session.compile(tape, &Choices::default()).unwrap();
    let wave = |length: usize, phase: f32| (0..length).map(|at| (at as f32 + phase).sin()).collect::<Vec<_>>();
    let mut run = |left: f32, right: f32| {
        session.run::<f32>(program, &[wave(18, 0.0), wave(12, left), wave(12, right), wave(12, 3.0)]).unwrap()
    };

    let (usual, mirrored, moved) = (run(1.0, 2.0), run(2.0, 1.0), run(1.0, 5.0));
    assert!(usual[1] != usual[2] && usual[1] == mirrored[2] && usual[0] == mirrored[0]);
    assert!((0..3).all(|node| usual[node] != moved[node]) && usual[3] == moved[3]);
}

#[test]
fn edges_of_one_type_must_join_the_same_kinds_of_node() {
    let mut structure = body();
    structure.edge_types[0].edges.push([1, 2]);
    assert!(StructuralRnn::new(&mut Layout::default(), structure).err().unwrap().to_string().contains("shoulder"));
}

#[test]
fn weight_decay_and_clipping_reach_the_optimiser() {
    // The loss has the gradient (1, 2), and the decay adds (2, 2). The sum has the norm 5.
    for (device, gradient_norm, expected) in [(&gpu(), 1.0, [0.6, 0.8]), (&Device::cpu(), 10.0, [3.0, 4.0])] {
        let (mut layout, mut tape, mut session) = (Layout::default(), Tape::new(Precision::F32), Session::new(device));
        let weight = layout.add("w", [2], Init::Constant(4.0));
        let parameters = Parameters::new(layout);
        parameters.write(&mut session, &parameters.layout().initial(0)).unwrap();
        let (settings, slopes) = (tape.input([2]), tape.constant([2], &[1.0, 2.0]));
        let pass = parameters.pass(&mut tape, Some(Training { decay: slopes.narrow(0..1), seed: slopes }));
        tape.backward_from(pass.get(weight), slopes);
        parameters.update_restrained(
            &mut tape,
            settings,
            Restraints { weight_decay: 0.5, gradient_norm: Some(gradient_norm) },
        );
        let program = session.compile(tape, &Choices::default()).unwrap();
        session.run::<f32>(program, &[Adam::Pytorch.settings(1e-3, 1)]).unwrap();
        let means = &parameters.read_optimiser(&mut session).unwrap().moments[0]["w"];
        means
            .iter()
            .zip(expected)
            .for_each(|(mean, gradient)| assert!((mean - 0.1 * gradient).abs() < 1e-6, "{means}"));
    }
}
