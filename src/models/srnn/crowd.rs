//! Scenes of any size, packed into the fixed sizes that a recorded step has.

use ndarray::{Array2, Array3, ArrayView3, s};

use crate::Result;
use crate::error::ensure;
use crate::ops::Neighbours;
use crate::tape::{Tape, Tensor};

/// People's positions, as `(frames, people)`, where they are present.
pub type Scene = Array2<Option<[f32; 2]>>;

/// What the model reads of each person, and forecasts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Motion {
    /// The step since the last frame, which carries over from one place to another.
    #[default]
    Displacements,
    /// It reads that step, and forecasts how the next differs from it, so an output of zero is constant velocity.
    Accelerations,
    /// The position itself, as in the released model.
    Positions,
}

/// The sizes that a step is recorded for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Capacity {
    /// The frames read. A scene has one more, since each frame forecasts the next.
    pub frames: usize,
    /// The people of all scenes together.
    pub people: usize,
    /// The ordered pairs of people who meet.
    pub pairs: usize,
}

impl Capacity {
    /// What some scenes need.
    pub fn of<'a>(scenes: impl IntoIterator<Item = &'a Scene>) -> Self {
        let add = |sum: Self, scene: &Scene| Self {
            frames: sum.frames.max(scene.nrows().saturating_sub(1)),
            people: sum.people + scene.ncols(),
            pairs: sum.pairs + (0..scene.ncols()).map(|person| met(scene, person).count()).sum::<usize>(),
        };
        scenes.into_iter().fold(Self { frames: 0, people: 0, pairs: 0 }, add)
    }

    fn shapes(self) -> [Vec<usize>; 9] {
        let (frames, people, pairs) = (self.frames, self.people.max(1), self.pairs.max(1));
        let [of_people, of_pairs] = [people, pairs].map(|count| [vec![frames, count], vec![frames, count, 2]]);
        let ([by_person, point], [by_pair, gap]) = (of_people, of_pairs);
        [
            point.clone(),
            point.clone(),
            gap,
            by_person.clone(),
            by_person.clone(),
            by_pair,
            vec![people + 1],
            point,
            by_person,
        ]
    }
}

/// The others who share a frame with a person.
fn met(scene: &Scene, person: usize) -> impl Iterator<Item = usize> {
    let meets =
        move |other: usize| scene.rows().into_iter().any(|frame| frame[person].is_some() && frame[other].is_some());
    (0..scene.ncols()).filter(move |&other| other != person && meets(other))
}

/// A [`Crowd`] on a tape.
#[derive(Clone, Copy, Debug)]
pub struct CrowdTensors {
    pub(super) own: Tensor,
    pub(super) steps_back: Tensor,
    pub(super) gaps: Tensor,
    pub(super) present: Tensor,
    pub(super) moving: Tensor,
    pub(super) neighbours: Neighbours,
    /// `[frames, people, 2]`: what each frame's Gaussians are scored on.
    pub targets: Tensor,
    /// `[frames * people]`: the weights that make the mean of the scored losses.
    pub weights: Tensor,
}

impl CrowdTensors {
    /// Tensors that the host fills at each step, with [`Crowd::numbers`].
    pub fn inputs(tape: &mut Tape, capacity: Capacity) -> Self {
        Self::new(capacity.shapes().map(|shape| tape.input(&shape[..])))
    }

    fn new([own, steps_back, gaps, present, moving, scales, starts, targets, weights]: [Tensor; 9]) -> Self {
        let weights = weights.reshape([weights.shape().size()]);
        Self { own, steps_back, gaps, present, moving, neighbours: Neighbours { starts, scales }, targets, weights }
    }
}

/// Several scenes as one batch. Their people follow each other, in order.
pub struct Crowd {
    capacity: Capacity,
    numbers: [Vec<f32>; 9],
}

impl Crowd {
    /// Packs scenes. The last `scored` frames count in the loss, for the people who are present in the next.
    pub fn new(scenes: &[&Scene], capacity: Capacity, motion: Motion, scored: usize) -> Result<Self> {
        let (needed, Capacity { frames, .. }) = (Capacity::of(scenes.iter().copied()), capacity);
        ensure!(scenes.iter().all(|scene| scene.nrows() == frames + 1), "every scene must have {} frames", frames + 1);
        ensure!(
            needed.people <= capacity.people && needed.pairs <= capacity.pairs,
            "the scenes need {needed:?}, more than {capacity:?}"
        );
        let (people, pairs) = (capacity.people.max(1), capacity.pairs.max(1));
        let [mut own, mut steps_back, mut targets, mut gaps] =
            [people, people, people, pairs].map(|count| Array3::zeros((frames, count, 2)));
        let [mut present, mut moving, mut weights, mut scales] =
            [people, people, people, pairs].map(|count| Array2::zeros((frames, count)));
        let set = |array: &mut Array3<f32>, frame: usize, index: usize, point: [f32; 2]| {
            array.slice_mut(s![frame, index, ..]).assign(&ndarray::aview1(&point))
        };
        let minus = |left: Option<[f32; 2]>, right: Option<[f32; 2]>| {
            left.zip(right).map(|(left, right)| [left[0] - right[0], left[1] - right[1]])
        };

        let mut starts = vec![0];
        for (index, (scene, person)) in
            scenes.iter().flat_map(|scene| (0..scene.ncols()).map(move |person| (scene, person))).enumerate()
        {
            let others: Vec<usize> = met(scene, person).collect();
            for frame in 0..frames {
                let (before, now, next) = (
                    frame.checked_sub(1).and_then(|last| scene[(last, person)]),
                    scene[(frame, person)],
                    scene[(frame + 1, person)],
                );
                let (last_step, next_step) = (minus(now, before), minus(next, now));
                let (read, target) = match motion {
                    Motion::Displacements => (last_step, next_step),
                    Motion::Accelerations => (last_step, minus(next_step, last_step.or(Some([0.0; 2])))),
                    Motion::Positions => (now, next),
                };
                set(&mut own, frame, index, read.unwrap_or_default());
                set(&mut steps_back, frame, index, minus(before, now).unwrap_or_default());
                set(&mut targets, frame, index, target.unwrap_or_default());
                present[(frame, index)] = f32::from(now.is_some());
                moving[(frame, index)] = f32::from(now.and(before).is_some());
                weights[(frame, index)] = f32::from(target.is_some() && frame + scored >= frames);
                let near: Vec<_> = (starts[index]..)
                    .zip(&others)
                    .filter_map(|(pair, &other)| Some((pair, minus(now, scene[(frame, other)])?)))
                    .collect();
                for &(pair, gap) in &near {
                    set(&mut gaps, frame, pair, gap);
                    scales[(frame, pair)] = near.len() as f32;
                }
            }
            starts.push(starts[index] + others.len());
        }
        starts.resize(people + 1, needed.pairs);
        weights /= weights.sum().max(1.0);
        let [own, steps_back, gaps, targets] =
            [own, steps_back, gaps, targets].map(|array| array.into_raw_vec_and_offset().0);
        let [present, moving, scales, weights] =
            [present, moving, scales, weights].map(|array| array.into_raw_vec_and_offset().0);
        let starts = starts.into_iter().map(|start| start as f32).collect();
        Ok(Self { capacity, numbers: [own, steps_back, gaps, present, moving, scales, starts, targets, weights] })
    }

    /// What fills [`CrowdTensors::inputs`].
    pub fn numbers(&self) -> &[Vec<f32>] {
        &self.numbers
    }

    /// The numbers of [`CrowdTensors::weights`].
    pub fn weights(&self) -> &[f32] {
        &self.numbers[8]
    }

    /// This crowd as constants on a tape.
    pub fn constants(&self, tape: &mut Tape) -> CrowdTensors {
        let shapes = self.capacity.shapes();
        CrowdTensors::new(std::array::from_fn(|index| tape.constant(&shapes[index][..], &self.numbers[index])))
    }

    /// The model's output for this crowd, as `(frames, people, 5)`.
    pub fn gaussians<'a>(&self, output: &'a [f32]) -> Result<ArrayView3<'a, f32>> {
        ArrayView3::from_shape((self.capacity.frames, self.capacity.people.max(1), 5), output)
            .map_err(|error| crate::Error::Invalid(error.to_string()))
    }
}
