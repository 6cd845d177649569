//! The launches that both attentions share: `softmax(mix @ sigmoid(left @ right^T + bias))`, kept on a pattern.

use super::Names;
use crate::kernel::{Footprint, Launch, Operand, Shader, Slice, Variant, padded};
use crate::ops::Pattern;
use crate::ops::product::{Finish, Product, Side};
use crate::ops::sums::Sums;
use crate::tape::Launcher;

const SHADER: Shader =
    Shader { name: "column_softmax.wgsl", source: include_str!("../../../shaders/column_softmax.wgsl") };

pub(super) struct Scores<'a> {
    pub names: &'a Names,
    pub pattern: &'a Pattern,
    /// Both are `[batch, n, depth]`.
    pub left: Slice,
    pub right: Slice,
}

impl Scores<'_> {
    pub fn forward(&self, gpu: &mut Launcher) {
        let (names, [batch, side, _]) = (self.names, self.left.shape.axes());
        let shape = [batch, side, padded(side)];
        let (gates, logits, columns) =
            (gpu.activation(shape), gpu.scratch(shape), gpu.scratch([batch, 2, padded(side)]));
        self.product("gates", Side::batched(self.left), Side::batched(self.right).transposed())
            .addend(gpu.tensor(names.bias))
            .finish(Finish::Sigmoid)
            .store(gpu.save(names.gates, gates), gpu);
        self.product("logits", self.mix(gpu), Side::batched(gates).cut_to(side))
            .store(gpu.save(names.logits, logits), gpu);
        gpu.save(names.columns, columns);
        let (launch, by_sample) = self.softmax("softmax", gpu);
        let results =
            [Operand::write("weights", gpu.tensor(names.weights)), Operand::write("columns", columns).by_quads()];
        gpu.launch(launch.with(results.map(by_sample)));
    }

    /// From the `gradient` of the weights, gives those of `left` and `right`.
    pub fn backward(&self, gradient: Slice, sums: &mut Sums, gpu: &mut Launcher) -> [Slice; 2] {
        let (names, gates, side) = (self.names, gpu.saved(self.names.gates), self.pattern.nodes());
        let (of_logits, of_sums) = (gpu.activation(gates.shape), gpu.activation(gates.shape));
        let (launch, by_sample) = self.softmax("softmax.gradient", gpu);
        let operands = [
            Operand::read("weights", gpu.tensor(names.weights)),
            Operand::read("gradient", gradient),
            Operand::read("columns", gpu.saved(names.columns)).by_quads(),
            Operand::write("of_logits", of_logits).by_quads(),
        ];
        gpu.launch(launch.with(operands.map(by_sample)));

        let of_mix = self.product("mix_gradient", Side::abreast(of_logits), Side::abreast(gates).transposed());
        of_mix.batches(1).reduce(gpu.gradient_of(names.mix), None, sums, gpu);
        self.product("gates_gradient", self.mix(gpu).transposed(), Side::batched(of_logits).cut_to(side))
            .finish(Finish::SigmoidGradient { output: gates })
            .store(of_sums, gpu);
        sums.add(of_sums, gpu.gradient_of(names.bias));
        let of_sums = Side::batched(of_sums).cut_to(side);
        [("left_gradient", of_sums, self.right), ("right_gradient", of_sums.transposed(), self.left)].map(
            |(name, of_sums, other)| {
                let gradient = gpu.scratch(other.shape);
                self.product(name, of_sums, Side::batched(other)).store(gradient, gpu);
                gradient
            },
        )
    }

    fn name(&self, kernel: &str) -> String {
        format!("{}_attention.{kernel}", self.names.weights)
    }

    fn product(&self, kernel: &str, a: Side, b: Side) -> Product {
        Product::new(self.name(kernel), a, b).batches(self.left.shape[0])
    }

    fn mix(&self, gpu: &Launcher) -> Side {
        Side::of(gpu.tensor(self.names.mix)).cut_to(self.pattern.nodes())
    }

    /// A launch over the columns of the logits, and what marks an operand that has one part for each sample.
    fn softmax(&self, kernel: &str, gpu: &mut Launcher) -> (Launch, impl Fn(Operand) -> Operand + use<>) {
        let (logits, side, by_column) =
            (gpu.saved(self.names.logits), self.pattern.nodes(), self.pattern.by_column(gpu));
        let (across, down) = match gpu.variant(&self.name(kernel), &[side]) {
            Variant::Wide => (8, 1),
            Variant::Plain => (8, 8),
            Variant::Fine => (4, 64),
            _ => (8, 32),
        };
        // Drivers cut long loops short, so even a software adapter shares the rows of a large matrix out.
        let (across, down) = (side.div_ceil(4).min(across), down.max(side.div_ceil(2048)).min(side).min(256 / across));
        let (batch, groups) = (logits.shape[0], side.div_ceil(4 * across));
        let by_sample = move |operand: Operand| {
            let part = operand.slice.shape.size() / batch;
            operand.within(Footprint::each(groups, part))
        };
        let launch = Launch::new(self.name(kernel), SHADER, batch * groups, across * down)
            .constants([
                ("NODES", side),
                ("CELLS", self.pattern.size()),
                ("ROW_THREADS", across),
                ("SCRATCH", across * down),
            ])
            .with([by_column, by_sample(Operand::read("logits", logits).by_quads())])
            .flops(4 * logits.shape.size());
        (launch, by_sample)
    }
}
