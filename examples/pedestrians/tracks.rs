//! Recordings of people, cut into scenes.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use greenwave::models::srnn::Scene;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

pub const OBSERVED: usize = 8;
pub const FRAMES: usize = 20;

/// Pairs grow with the square of a crowd, so a larger one is split into groups of neighbours.
pub const GROUP: usize = 8;

/// The frames of the files are numbered in steps of this.
const FRAME_STEP: i64 = 10;

/// Each frame's people, by id.
pub type Recording = BTreeMap<i64, BTreeMap<i64, [f32; 2]>>;

/// Reads rows of `frame id x y`.
pub fn read(path: &Path) -> Result<Recording, Box<dyn Error>> {
    let mut recording = Recording::new();
    for line in std::fs::read_to_string(path)?.lines().filter(|line| !line.trim().is_empty()) {
        let numbers = line.split_whitespace().map(str::parse).collect::<Result<Vec<f32>, _>>();
        let Ok(&[frame, id, x, y]) = numbers.as_deref() else {
            return Err(format!("{}: `{line}` is not frame, id, x and y", path.display()).into());
        };
        recording.entry(frame as i64).or_default().insert(id as i64, [x, y]);
    }
    Ok(recording)
}

/// People who walk along gentle curves.
pub fn generated(seed: u64) -> Recording {
    let (mut recording, mut random) = (Recording::new(), Pcg64::seed_from_u64(seed));
    for id in 0..20 {
        let [mut x, mut y, mut heading, turn] =
            [9.0, 9.0, 3.0, 0.05].map(|bound: f32| random.random_range(-bound..bound));
        for frame in 6 * id..6 * id + 26 {
            recording.entry(frame * FRAME_STEP).or_default().insert(id, [x, y]);
            (x, y, heading) = (x + 0.5 * heading.cos(), y + 0.5 * heading.sin(), heading + turn);
        }
    }
    recording
}

/// For every window, the people present in its last observed frame. A group needs one who is there throughout.
pub fn scenes(recording: &Recording) -> Vec<Scene> {
    let mut scenes = Vec::new();
    for (&now, people) in recording {
        let mut left: Vec<_> = people.iter().map(|(&id, &position)| (id, position)).collect();
        while let Some(&(_, centre)) = left.first() {
            left.sort_by(|one, other| distance(one.1, centre).total_cmp(&distance(other.1, centre)));
            let group: Vec<_> = left.drain(..left.len().min(GROUP)).collect();
            let frame = |index: usize| recording.get(&(now + (index as i64 + 1 - OBSERVED as i64) * FRAME_STEP));
            scenes.push(Scene::from_shape_fn((FRAMES, group.len()), |(index, person)| {
                frame(index)?.get(&group[person].0).copied()
            }));
        }
    }
    scenes.retain(|scene| scored(scene).next().is_some());
    scenes
}

/// The people who are present in every frame.
pub fn scored(scene: &Scene) -> impl Iterator<Item = usize> {
    (0..scene.ncols()).filter(|&person| scene.column(person).iter().all(Option::is_some))
}

pub fn distance(one: [f32; 2], other: [f32; 2]) -> f32 {
    (one[0] - other[0]).hypot(one[1] - other[1])
}
