//! Node vectors from random walks (Grover and Leskovec, KDD 2016), which is how GMAN sees the graph.
//!
//! word2vec trains in parallel by letting threads race. Here the two tables of skip-gram take turns instead: while one
//! is frozen, each row of the other is a problem of its own, so the result is the same for any number of threads.

use ndarray::{Array2, ArrayView2, ArrayViewMut1, Axis};
use rand::distr::weighted::WeightedIndex;
use rand::{RngExt, SeedableRng};
use rand_distr::weighted::WeightedAliasIndex;
use rand_pcg::Pcg64;
use rayon::prelude::*;

use super::{Edge, Graph};

const WALKS_PER_NODE: usize = 20;
const WALK_LENGTH: usize = 80;
/// `1/p`, for GMAN's `p = 2`. With its `q = 1`, no other move is biased.
const RETURN_CHANCE: f64 = 0.5;
const WINDOW: usize = 10;
const NEGATIVES: usize = 5;
const TURNS: usize = 40;
const PAIRS_PER_TURN: usize = 100;
const LEARNING_RATE: f32 = 0.1;

/// A vector for each node, as `(nodes, dimensions)`, such that nodes close along the graph's edges get similar ones.
///
/// Walks ignore direction: on one-way roads they would never turn back, and would blur near with far.
pub fn node2vec(graph: &Graph, dimensions: usize, seed: u64) -> Array2<f32> {
    let mut rng = Pcg64::seed_from_u64(seed);
    let corpus = Corpus::new(&graph.symmetrised(), rng.random());
    let spread = 1.0 / (dimensions as f32).sqrt();
    let mut random_table =
        || Array2::from_shape_simple_fn((graph.nodes(), dimensions), || rng.random_range(-spread..=spread));
    let (mut frozen, mut learning) = (random_table(), random_table());
    for turn in 0..TURNS {
        std::mem::swap(&mut frozen, &mut learning);
        let (rate, turn_seed) = (LEARNING_RATE * (1.0 - turn as f32 / TURNS as f32), rng.random());
        learning.axis_iter_mut(Axis(0)).into_par_iter().enumerate().for_each(|(node, vector)| {
            corpus.train(node, vector, frozen.view(), rate, &mut stream(turn_seed, node));
        });
    }
    learning
}

fn stream(seed: u64, index: usize) -> Pcg64 {
    Pcg64::seed_from_u64(seed.wrapping_add(index as u64))
}

struct Corpus {
    walks: Vec<Vec<u32>>,
    /// For each node, the walks that visit it, and when.
    visits: Vec<Vec<(u32, u8)>>,
    /// Nodes by their number of visits to the power 3/4.
    noise: Option<WeightedAliasIndex<f64>>,
}

impl Corpus {
    fn new(graph: &Graph, seed: u64) -> Self {
        let exits = |node| {
            let edges = graph.edges_from(node);
            Some((edges, WeightedIndex::new(edges.iter().map(|edge| f64::from(edge.weight))).ok()?))
        };
        let exits: Vec<_> = (0..graph.nodes() as u32).map(exits).collect();
        let from = |index: usize| walk(&exits, (index / WALKS_PER_NODE) as u32, &mut stream(seed, index));
        let walks: Vec<Vec<u32>> = (0..graph.nodes() * WALKS_PER_NODE).into_par_iter().map(from).collect();
        let mut visits = vec![Vec::new(); graph.nodes()];
        for (index, walk) in (0..).zip(&walks) {
            (0..).zip(walk).for_each(|(step, &node)| visits[node as usize].push((index, step)));
        }
        let noise = WeightedAliasIndex::new(visits.iter().map(|visits| (visits.len() as f64).powf(0.75)).collect());
        Self { walks, visits, noise: noise.ok() }
    }

    /// Skip-gram with negative sampling, for one node's vector.
    fn train(&self, node: usize, mut vector: ArrayViewMut1<f32>, others: ArrayView2<f32>, rate: f32, rng: &mut Pcg64) {
        let mut pull = |other: usize, label: f32| {
            let other = others.row(other);
            let chance = 1.0 / (1.0 + (-vector.dot(&other)).exp());
            vector.scaled_add(rate * (label - chance), &other);
        };
        for _ in 0..PAIRS_PER_TURN {
            pull(self.context(node, rng), 1.0);
            self.noise.iter().cycle().take(NEGATIVES).for_each(|noise| pull(rng.sample(noise), 0.0));
        }
    }

    /// A node seen near `node` in some walk; nearer steps are likelier, as in word2vec. A lone node sees itself.
    fn context(&self, node: usize, rng: &mut Pcg64) -> usize {
        let (walk, step) = self.visits[node][rng.random_range(0..self.visits[node].len())];
        let (walk, step, reach) = (&self.walks[walk as usize], usize::from(step), rng.random_range(1..=WINDOW));
        let (first, last) = (step.saturating_sub(reach), (step + reach).min(walk.len() - 1));
        if first == last {
            return node;
        }
        let other = rng.random_range(first..last);
        walk[other + usize::from(other >= step)] as usize
    }
}

/// Follows edges in proportion to their weights, until the walk is long enough or meets a dead end.
fn walk(exits: &[Option<(&[Edge], WeightedIndex<f64>)>], start: u32, rng: &mut Pcg64) -> Vec<u32> {
    let (mut walk, mut previous, mut here) = (vec![start], None, start);
    while walk.len() < WALK_LENGTH
        && let Some((edges, choice)) = &exits[here as usize]
    {
        let next = edges[rng.sample(choice)].to;
        if previous != Some(next) || rng.random_bool(RETURN_CHANCE) {
            walk.push(next);
            (previous, here) = (Some(here), next);
        }
    }
    walk
}
