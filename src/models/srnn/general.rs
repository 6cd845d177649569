//! Structural-RNN over typed nodes and edges. Each type has one network, which all its members share.

use crate::Result;
use crate::error::ensure;
use crate::nn::{Layout, Linear, Lstm, Pass};
use crate::ops::Function;
use crate::tape::{Tape, Tensor};

/// A kind of node.
#[derive(Clone, Debug)]
pub struct NodeType {
    /// What its parameters are named after.
    pub name: String,
    /// The features of such a node at each step.
    pub features: usize,
    /// Its outputs at each step.
    pub outputs: usize,
}

/// A kind of edge, with its members. An edge's feature is its two nodes' features side by side.
#[derive(Clone, Debug)]
pub struct EdgeType {
    /// What its parameters are named after.
    pub name: String,
    /// Pairs of nodes. All first nodes are of one type, and so are all second ones.
    pub edges: Vec<[usize; 2]>,
}

/// A spatio-temporal graph, and the sizes of its networks.
#[derive(Clone, Debug)]
pub struct Structure {
    /// The kinds of node.
    pub node_types: Vec<NodeType>,
    /// For each node, the index of its type.
    pub nodes: Vec<usize>,
    /// The kinds of edge.
    pub edge_types: Vec<EdgeType>,
    /// The width of the embeddings; 256 in the authors' model of human motion.
    pub embedding: usize,
    /// The size of the LSTMs; 512 there.
    pub state: usize,
    /// The two hidden layers before a node's outputs; 256 and 100 there.
    pub hidden: [usize; 2],
}

/// At each step, a node adds up the features of its edges of each type and passes the sum through that type's network.
/// Its own type's network reads those results beside its embedded features. The LSTMs have no peepholes.
pub struct StructuralRnn {
    structure: Structure,
    edge_networks: Vec<(Embedding, Lstm)>,
    node_networks: Vec<(Embedding, Lstm, [Linear; 3])>,
}

/// `dense(relu(dense(x)))`.
struct Embedding([Linear; 2]);

impl Embedding {
    fn new(layout: &mut Layout, name: &str, inputs: usize, width: usize) -> Self {
        Self(
            [(0, inputs), (1, width)]
                .map(|(layer, inputs)| Linear::pytorch(layout, &format!("{name}.embed.{layer}"), inputs, width)),
        )
    }

    fn record(&self, tape: &mut Tape, pass: &Pass, inputs: &[Tensor]) -> Tensor {
        through(&self.0, tape, pass, inputs)
    }
}

/// Dense layers with ReLUs between them.
fn through(layers: &[Linear], tape: &mut Tape, pass: &Pass, inputs: &[Tensor]) -> Tensor {
    let first = layers[0].on_joined(tape, pass, inputs);
    layers[1..].iter().fold(first, |x, layer| layer.on(pass, tape.apply(Function::Relu, x)).record(tape))
}

/// Puts several `[steps, batch, width]` together as one batch, so that a shared network runs once.
fn batched(tape: &mut Tape, members: &[Tensor]) -> Tensor {
    let ([steps, batch, width], stacked) = (members[0].shape().axes(), tape.stack(members));
    tape.swap_axes(stacked, 0).reshape([steps, members.len() * batch, width])
}

/// The reverse of [`batched`].
fn apart(tape: &mut Tape, joint: Tensor, members: usize) -> Vec<Tensor> {
    let [steps, rows, width] = joint.shape().axes();
    let stacked = tape.swap_axes(joint.reshape([steps, members, rows / members, width]), 0);
    (0..members).map(|member| stacked.at(member)).collect()
}

impl Structure {
    /// The node types at the two ends of an edge type.
    fn ends(&self, edge_type: &EdgeType) -> [usize; 2] {
        edge_type.edges[0].map(|node| self.nodes[node])
    }

    /// The nodes of some types.
    fn members(&self, types: &[usize]) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&node| types.contains(&self.nodes[node])).collect()
    }

    fn check(&self) -> Result<()> {
        ensure!(self.nodes.iter().all(|&kind| kind < self.node_types.len()), "a node is of a type that is not listed");
        for (kind, NodeType { name, features, outputs }) in self.node_types.iter().enumerate() {
            ensure!(
                self.nodes.contains(&kind) && *features > 0 && *outputs > 0,
                "the node type {name} needs a node, a feature and an output"
            );
        }
        for edge_type @ EdgeType { name, edges } in &self.edge_types {
            ensure!(
                !edges.is_empty() && edges.iter().flatten().all(|&node| node < self.nodes.len()),
                "the edges of {name} must join listed nodes"
            );
            let is_alike = |edge: &[usize; 2]| edge.map(|node| self.nodes[node]) == self.ends(edge_type);
            ensure!(
                edges.iter().all(is_alike),
                "the edges of {name} must all join the same two types of node, in the same order"
            );
        }
        ensure!(![self.embedding, self.state, self.hidden[0], self.hidden[1]].contains(&0), "no layer can be empty");
        Ok(())
    }
}

impl StructuralRnn {
    /// Declares a network for each type.
    pub fn new(layout: &mut Layout, structure: Structure) -> Result<Self> {
        structure.check()?;
        let Structure { embedding, state, hidden, .. } = structure;
        let mut edge_networks = Vec::new();
        for edge_type in &structure.edge_types {
            let (name, features) = (
                format!("edge.{}", edge_type.name),
                structure.ends(edge_type).map(|end| structure.node_types[end].features),
            );
            let lstm = Lstm::new(layout, &format!("{name}.lstm."), embedding, state);
            edge_networks.push((Embedding::new(layout, &name, features[0] + features[1], embedding), lstm));
        }
        let mut node_networks = Vec::new();
        for (kind, node_type) in structure.node_types.iter().enumerate() {
            let touching =
                structure.edge_types.iter().filter(|edge_type| structure.ends(edge_type).contains(&kind)).count();
            let (name, inputs) = (format!("node.{}", node_type.name), embedding + touching * (state + embedding));
            let (widths, lstm) = (
                [state + inputs, hidden[0], hidden[1], node_type.outputs],
                Lstm::new(layout, &format!("{name}.lstm."), inputs, state),
            );
            let head = [0, 1, 2]
                .map(|layer| Linear::pytorch(layout, &format!("{name}.out.{layer}"), widths[layer], widths[layer + 1]));
            node_networks.push((Embedding::new(layout, &name, node_type.features, embedding), lstm, head));
        }
        Ok(Self { structure, edge_networks, node_networks })
    }

    /// From each node's `[steps, batch, features]`, records its `[steps, batch, outputs]`.
    #[track_caller]
    pub fn record(&self, tape: &mut Tape, pass: &Pass, features: &[Tensor]) -> Vec<Tensor> {
        let structure = &self.structure;
        assert_eq!(features.len(), structure.nodes.len(), "each node has a tensor of features");
        let mut messages: Vec<Vec<Tensor>> = vec![Vec::new(); features.len()];
        for (edge_type, (embedding, lstm)) in structure.edge_types.iter().zip(&self.edge_networks) {
            let members = structure.members(&structure.ends(edge_type));
            let ends = [0, 1].map(|end| {
                let sums: Vec<Tensor> =
                    members.iter().map(|&node| self.summed(tape, features, edge_type, node, end)).collect();
                batched(tape, &sums)
            });
            let embedded = embedding.record(tape, pass, &ends);
            for result in [lstm.record(tape, pass, &[embedded], None, None).0, embedded] {
                members
                    .iter()
                    .zip(apart(tape, result, members.len()))
                    .for_each(|(&node, message)| messages[node].push(message));
            }
        }
        let mut outputs = features.to_vec();
        for (kind, (embedding, lstm, head)) in self.node_networks.iter().enumerate() {
            let members = structure.members(&[kind]);
            let mut of_members = |pick: &dyn Fn(usize) -> Tensor| {
                batched(tape, &members.iter().map(|&node| pick(node)).collect::<Vec<_>>())
            };
            let mut inputs: Vec<Tensor> =
                (0..messages[members[0]].len()).map(|index| of_members(&|node| messages[node][index])).collect();
            let own = of_members(&|node| features[node]);
            inputs.push(embedding.record(tape, pass, &[own]));
            inputs.insert(0, lstm.record(tape, pass, &inputs, None, None).0);
            let joint = through(head, tape, pass, &inputs);
            members.iter().zip(apart(tape, joint, members.len())).for_each(|(&node, output)| outputs[node] = output);
        }
        outputs
    }

    /// One end of the features of a node's edges, added up. Between nodes of one type, the node's own come first.
    fn summed(&self, tape: &mut Tape, features: &[Tensor], edge_type: &EdgeType, node: usize, end: usize) -> Tensor {
        let [first_type, second_type] = self.structure.ends(edge_type);
        let ordered = |&[first, second]: &[usize; 2]| {
            if first_type == second_type && second == node { [second, first] } else { [first, second] }
        };
        let mut terms =
            edge_type.edges.iter().filter(|edge| edge.contains(&node)).map(|edge| features[ordered(edge)[end]]);
        let shape = features[edge_type.edges[0][end]].shape();
        let first = terms.next().unwrap_or_else(|| tape.constant(shape, &vec![0.0; shape.size()]));
        terms.fold(first, |sum, term| tape.add(sum, term))
    }
}
