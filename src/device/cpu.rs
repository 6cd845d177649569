//! The CPU device: walks a tape through each operation's reference.

use std::collections::{HashMap, VecDeque};
use std::mem::take;

use super::session::converted;
use crate::Result;
use crate::tape::{Arrays, Home, Host, Node, Real, Spares, Tape, Variable};

#[derive(Default)]
pub(super) struct Walker<F> {
    variables: HashMap<Variable, Vec<F>>,
    programs: Vec<Walk>,
    spares: Spares<F>,
    finished: VecDeque<Vec<Vec<F>>>,
}

struct Walk {
    tape: Tape,
    live: Vec<usize>,
    /// For each value, the last node that uses it.
    last_use: Vec<usize>,
    is_differentiated: Vec<bool>,
}

impl<F: Real> Walker<F> {
    pub fn write<T: Real>(&mut self, variable: &Variable, numbers: &[T]) -> Result<()> {
        self.variables.insert(*variable, converted(numbers));
        Ok(())
    }

    pub fn read<T: Real>(&mut self, variable: &Variable) -> Result<Vec<T>> {
        Ok(self
            .variables
            .get(variable)
            .map_or_else(|| vec![T::zero(); variable.shape().size()], |known| converted(known)))
    }

    pub fn compile(&mut self, tape: Tape) {
        let live = tape.live_nodes();
        let mut last_use = vec![0; tape.values.len()];
        for &index in &live {
            tape.nodes[index].ports.iter().for_each(|port| last_use[port.tensor.value] = index);
        }
        tape.outputs.iter().for_each(|output| last_use[output.value] = usize::MAX);
        self.programs.push(Walk { is_differentiated: tape.differentiated_nodes(&live), tape, live, last_use });
    }

    pub fn submit(&mut self, program: usize, inputs: &[&[f32]]) -> Result<()> {
        let Walk { tape, live, last_use, is_differentiated } = &self.programs[program];
        let mut values: Vec<Vec<F>> = Vec::new();
        for value in &tape.values {
            values.push(match &value.home {
                Home::Variable(variable) => {
                    self.variables.remove(variable).unwrap_or_else(|| vec![F::zero(); value.size])
                }
                Home::Constant(bits) => converted::<f32, F>(bytemuck::cast_slice(bits)),
                Home::Step | Home::Input => Vec::new(),
            });
        }
        tape.inputs.iter().zip(inputs).for_each(|(input, numbers)| values[input.value] = converted(numbers));

        let mut saved: HashMap<usize, Arrays<F>> = HashMap::new();
        for &index in live {
            let node = &tape.nodes[index];
            for value in node.ports.iter().map(|port| port.tensor.value) {
                if values[value].is_empty() {
                    values[value] = self.spares.take(tape.values[value].size);
                }
            }
            let restored = node.forward.and_then(|forward| saved.remove(&forward)).unwrap_or_default();
            let ends_here = |value: usize| last_use[value] == index && tape.values[value].home == Home::Step;
            let unread = node.ports.iter().filter(|port| port.role.writes() && ends_here(port.tensor.value));
            let unread = unread.map(|port| port.name).collect();
            let mut saving = run(node, &mut values, unread, &restored, &mut self.spares);
            if is_differentiated[index] {
                saved.insert(index, take(&mut saving));
            }
            restored
                .into_values()
                .chain(saving.into_values())
                .for_each(|array| self.spares.give(array.into_raw_vec_and_offset().0));
            for port in node.ports.iter().filter(|port| ends_here(port.tensor.value)) {
                self.spares.give(take(&mut values[port.tensor.value]));
            }
        }

        self.finished
            .push_back(tape.outputs.iter().map(|output| values[output.value][output.span()].to_vec()).collect());
        for (numbers, value) in values.into_iter().zip(&tape.values) {
            match value.home {
                Home::Variable(variable) => drop(self.variables.insert(variable, numbers)),
                Home::Step => self.spares.give(numbers),
                Home::Input | Home::Constant(_) => {}
            }
        }
        Ok(())
    }

    pub fn receive<T: Real>(&mut self) -> Result<Option<Vec<Vec<T>>>> {
        Ok(self.finished.pop_front().map(|outputs| outputs.iter().map(|numbers| converted(numbers)).collect()))
    }
}

/// Runs one node, and returns what it saves.
fn run<F: Real>(
    node: &Node,
    values: &mut [Vec<F>],
    unread: Vec<&'static str>,
    saved: &Arrays<F>,
    spares: &mut Spares<F>,
) -> Arrays<F> {
    let mut host = Host { reads: Vec::new(), writes: Vec::new(), unread, saved, saving: Arrays::new(), spares };
    for (index, numbers) in values.iter_mut().enumerate() {
        let mut ports: Vec<_> = node.ports.iter().filter(|port| port.tensor.value == index).copied().collect();
        if !ports.iter().any(|port| port.role.writes()) {
            let numbers: &[F] = numbers;
            host.reads.extend(ports.into_iter().map(|port| (port, &numbers[port.tensor.span()])));
            continue;
        }
        // Several gradients may be parts of one value, as those of the parameters are.
        ports.sort_by_key(|port| port.tensor.offset);
        let (mut rest, mut start) = (numbers.as_mut_slice(), 0);
        for port in ports {
            let span = port.tensor.span();
            assert!(start <= span.start, "an operation writes {}, which overlaps another of its tensors", port.name);
            let (part, after) = rest[span.start - start..].split_at_mut(span.len());
            (rest, start) = (after, span.end);
            if port.role.writes() { host.writes.push((port, part)) } else { host.reads.push((port, part)) }
        }
    }
    F::run(node, &mut host);
    host.saving
}
