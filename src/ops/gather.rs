//! Building a batch on the device from a few indices.

use ndarray::{Axis, Ix2, Ix3, Ix4};

use crate::kernel::{Footprint, Launch, Operand, Shader};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const SHADER: Shader = Shader { name: "gather.wgsl", source: include_str!("../../shaders/gather.wgsl") };

/// The order of the two middle axes of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// `[batch, nodes, steps, channels]`, as ASTGCN has it.
    NodesFirst,
    /// `[batch, steps, nodes, channels]`, as GMAN has it.
    StepsFirst,
}

impl Tape {
    /// The `rows` `[batch, steps]` of a `table` `[_, nodes, channels]`. A row past the end stands for the last.
    #[track_caller]
    pub fn gather(&mut self, table: Tensor, rows: Tensor, order: Order) -> Tensor {
        let ([_, nodes, channels], [batch, steps]) = (table.shape().axes(), rows.shape().axes());
        let shape =
            if order == Order::NodesFirst { [batch, nodes, steps, channels] } else { [batch, steps, nodes, channels] };
        self.record(Gather(order), Call::new().fixed("table", table).fixed("rows", rows).output("y", shape))[0]
    }

    /// Turns each row of indices into one of `width` zeros, with a one at each index.
    pub fn one_hot(&mut self, indices: Tensor, width: usize) -> Tensor {
        self.record(OneHot, Call::new().fixed("indices", indices).output("y", indices.shape().with_width(width)))[0]
    }
}

struct Gather(Order);

impl Op for Gather {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let (table, mut y) = (host.input::<Ix3>("table"), host.output::<Ix4>("y"));
        let steps = Axis(usize::from(self.0 == Order::NodesFirst));
        for ((sample, step), row) in host.input::<Ix2>("rows").indexed_iter() {
            let row = table.index_axis(Axis(0), row.index().min(table.dim().0 - 1));
            y.index_axis_mut(Axis(0), sample).index_axis_mut(steps, step).assign(&row);
        }
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let (table, rows, y) = (gpu.tensor("table"), gpu.tensor("rows"), gpu.tensor("y"));
        let launch = Launch::per_item("gather", SHADER, y.shape.size())
            .constants([("NODES", table.shape[1]), ("CHANNELS", table.shape[2]), ("STEPS", rows.shape[1])])
            .size("last_row", table.shape[0] - 1)
            .option("nodes_first", self.0 == Order::NodesFirst)
            .with([Operand::read("table", table).touching(y.shape.size()), Operand::read("rows", rows)])
            .with(Operand::write("y", y).within(Footprint::each(1, Launch::ITEMS_PER_GROUP)));
        gpu.launch(launch);
    }
}

struct OneHot;

impl Op for OneHot {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let indices = host.input::<Ix2>("indices");
        for ((row, column), y) in host.output::<Ix2>("y").indexed_iter_mut() {
            *y = F::of(indices.row(row).iter().any(|index| index.index() == column).into());
        }
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let (indices, y) = (gpu.tensor("indices"), gpu.tensor("y"));
        let launch = Launch::per_item("one_hot", SHADER, y.shape.size())
            .constants([("WIDTH", y.shape.width()), ("INDICES", indices.shape.width())])
            .with([
                Operand::read("indices", indices),
                Operand::write("y", y).within(Footprint::each(1, Launch::ITEMS_PER_GROUP)),
            ]);
        gpu.launch(launch);
    }
}
