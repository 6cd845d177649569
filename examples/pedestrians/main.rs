//! Trains the pedestrian Structural-RNN on ETH/UCY, holding out each scene in turn, and draws its forecasts:
//! `cargo run --release --example pedestrians -- FOLDER [SCENE...]`.
//!
//! The folder holds files of `frame id x y`, which are in `datasets/raw/all_data/` of
//! <https://github.com/abduallahmohamed/Social-STGCNN>. Without one, it trains briefly on generated walks.

mod tracks;

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Instant;

use greenwave::device::{Device, Program, Selector, Session};
use greenwave::kernel::{Choices, Precision};
use greenwave::models::srnn::{Capacity, Crowd, CrowdTensors, Motion, PedestrianSettings, Pedestrians, Scene};
use greenwave::nn::{Layout, Parameters, Restraints, Training};
use greenwave::ops::Adam;
use greenwave::tape::Tape;
use ndarray::s;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tracks::{FRAMES, GROUP, OBSERVED, distance, scored};

/// Each test scene, and what the names of its files contain.
const HELD_OUT: [(&str, &str); 5] =
    [("eth", "_eth"), ("hotel", "hotel"), ("univ", "students"), ("zara1", "zara01"), ("zara2", "zara02")];

/// A quarter of the authors' sizes and less, which two cores train in a minute.
const SETTINGS: PedestrianSettings =
    PedestrianSettings { node_state: 32, edge_state: 16, node_embedding: 32, edge_embedding: 16, attention: 16 };
const CAPACITY: Capacity = Capacity { frames: FRAMES - 1, people: 4 * GROUP, pairs: 3 * GROUP * (GROUP - 1) };
const UPDATES: u64 = 2500;

struct Model {
    session: Session,
    forecast: Program,
}

/// Takes scenes for as long as they fit one batch.
fn fill(scenes: &mut std::iter::Peekable<impl Iterator<Item = Scene>>) -> Vec<Scene> {
    let mut batch = Vec::new();
    while let Some(scene) = scenes.next_if(|next| {
        let needed = Capacity::of(batch.iter().chain([next]));
        needed.people <= CAPACITY.people && needed.pairs <= CAPACITY.pairs
    }) {
        batch.push(scene);
    }
    batch
}

fn crowd(batch: &[Scene]) -> greenwave::Result<Crowd> {
    Crowd::new(&Vec::from_iter(batch), CAPACITY, Motion::Accelerations, FRAMES - OBSERVED)
}

impl Model {
    fn train(device: &Device, scenes: &[Scene], updates: u64) -> greenwave::Result<Self> {
        let mut layout = Layout::default();
        let network = Pedestrians::new(&mut layout, SETTINGS);
        let (parameters, mut session) = (Parameters::new(layout), Session::new(device));
        parameters.write(&mut session, &parameters.layout().initial(0))?;

        let mut tape = Tape::new(Precision::F32);
        let (inputs, adam, unused) =
            (CrowdTensors::inputs(&mut tape, CAPACITY), tape.input([2]), tape.constant([2], &[0.0; 2]));
        let pass = parameters.pass(&mut tape, Some(Training { seed: unused, decay: unused.narrow(0..1) }));
        let gaussians = network.record(&mut tape, &pass, &inputs);
        let losses = tape.gaussian_loss(gaussians, inputs.targets);
        tape.backward_from(losses, inputs.weights);
        parameters.update_restrained(&mut tape, adam, Restraints { weight_decay: 0.0, gradient_norm: Some(10.0) });
        let update = session.compile(tape, &Choices::default())?;

        // Turning each scene at random keeps the model from learning which way one street runs.
        let mut random = Pcg64::seed_from_u64(0);
        let mut turned = std::iter::from_fn(|| {
            let (scene, (sin, cos)) =
                (scenes.choose(&mut random)?, random.random_range(0.0..std::f32::consts::TAU).sin_cos());
            Some(scene.mapv(|position| position.map(|[x, y]| [cos * x - sin * y, sin * x + cos * y])))
        })
        .peekable();
        for number in 1..=updates {
            let rate = 5e-3 * (1.0 - number as f64 / updates as f64);
            let numbers =
                [crowd(&fill(&mut turned))?.numbers(), &[Adam::Pytorch.settings(rate, number).into()]].concat();
            session.run::<f32>(update, &numbers)?;
        }

        let mut tape = Tape::new(Precision::F32);
        let (inputs, pass) = (CrowdTensors::inputs(&mut tape, CAPACITY), parameters.pass(&mut tape, None));
        let gaussians = network.record(&mut tape, &pass, &inputs);
        tape.output(gaussians);
        Ok(Self { forecast: session.compile(tape, &Choices::default())?, session })
    }

    /// Hides the frames after the observed ones, and fills them one by one with the forecast's mean.
    fn forecast(&mut self, scenes: &[Scene]) -> greenwave::Result<Vec<Scene>> {
        let hide = |mut scene: Scene| {
            scene.slice_mut(s![OBSERVED.., ..]).fill(None);
            scene
        };
        let (mut hidden, mut forecasts) = (scenes.iter().cloned().map(hide).peekable(), Vec::new());
        while hidden.peek().is_some() {
            let mut batch = fill(&mut hidden);
            for frame in OBSERVED - 1..FRAMES - 1 {
                let crowd = crowd(&batch)?;
                let output = self.session.run::<f32>(self.forecast, crowd.numbers())?.remove(0);
                let tracks = batch.iter_mut().flat_map(|scene| scene.columns_mut());
                for (mut track, change) in tracks.zip(crowd.gaussians(&output)?.slice(s![frame, .., ..]).rows()) {
                    let last_two = track[frame].zip(track[frame - 1].or(track[frame]));
                    track[frame + 1] =
                        last_two.map(|(now, before)| [0, 1].map(|axis| 2.0 * now[axis] - before[axis] + change[axis]));
                }
            }
            forecasts.extend(batch);
        }
        Ok(forecasts)
    }
}

fn at_constant_velocity(scene: &Scene) -> Scene {
    Scene::from_shape_fn(scene.dim(), |(frame, person)| {
        let (last, before) = (scene[(OBSERVED - 1, person)]?, scene[(OBSERVED - 2, person)]?);
        Some([0, 1].map(|axis| last[axis] + (last[axis] - before[axis]) * (frame as f32 + 1.0 - OBSERVED as f32)))
    })
}

/// The mean distance over the forecast frames, and that in the last, for the people who are present throughout.
fn ade_and_fde(truth: &[Scene], forecasts: &[Scene]) -> [f32; 2] {
    [OBSERVED, FRAMES - 1].map(|first| {
        let cells = truth.iter().zip(forecasts).flat_map(|pair| {
            scored(pair.0).flat_map(move |person| (first..FRAMES).map(move |frame| (pair, (frame, person))))
        });
        let errors: Vec<f32> =
            cells.filter_map(|((truth, forecast), cell)| Some(distance(truth[cell]?, forecast[cell]?))).collect();
        errors.iter().sum::<f32>() / errors.len() as f32
    })
}

/// Six scenes: what was observed in black, what followed in grey, and the forecast in green.
fn drawing(truth: &[Scene], forecasts: &[Scene]) -> Result<String, std::fmt::Error> {
    let mut svg =
        String::from(r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 60 40" fill="none" stroke-width="0.1">"#);
    for (panel, (truth, forecast)) in truth.iter().zip(forecasts).step_by(truth.len().div_ceil(6)).enumerate() {
        let [left, top] = truth[(OBSERVED - 1, 0)].unwrap_or_default().map(|centre| centre - 12.0);
        write!(
            svg,
            r#"<svg x="{}" y="{}" width="20" height="20" viewBox="{left} {top} 24 24">"#,
            panel % 3 * 20,
            panel / 3 * 20
        )?;
        write!(svg, r#"<rect x="{left}" y="{top}" width="24" height="24" fill="white" stroke="silver"/>"#)?;
        for (scene, frames, colour) in [
            (truth, 0..FRAMES, "darkgrey"),
            (truth, 0..OBSERVED, "black"),
            (forecast, OBSERVED - 1..FRAMES, "seagreen"),
        ] {
            for track in scene.slice(s![frames, ..]).columns() {
                let points: String = track.iter().flatten().map(|[x, y]| format!("{x:.2},{y:.2} ")).collect();
                write!(svg, r#"<polyline points="{points}" stroke="{colour}"/>"#)?;
            }
        }
        svg += "</svg>";
    }
    Ok(svg + "</svg>")
}

fn main() -> Result<(), Box<dyn Error>> {
    let (mut arguments, mut recordings) = (std::env::args().skip(1), Vec::new());
    let folder = arguments.next().map(PathBuf::from);
    for entry in folder.iter().map(std::fs::read_dir).collect::<Result<Vec<_>, _>>()?.into_iter().flatten() {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "txt") {
            recordings.push((
                path.file_name().unwrap_or_default().display().to_string(),
                tracks::scenes(&tracks::read(&path)?),
            ));
        }
    }
    recordings.sort_by(|one, other| one.0.cmp(&other.0));
    let (chosen, mut held_out, mut updates) = (Vec::from_iter(arguments), HELD_OUT.to_vec(), UPDATES);
    held_out.retain(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name));
    if folder.is_none() {
        recordings = ["training", "generated"]
            .into_iter()
            .zip(0..)
            .map(|(name, seed)| (name.into(), tracks::scenes(&tracks::generated(seed))))
            .collect();
        (held_out, updates) = (vec![("generated", "generated")], 60);
    }

    let device = Device::open(Selector::Auto)?;
    std::fs::create_dir_all("runs")?;
    for (name, marker) in held_out {
        let part = |is_test: bool| -> Vec<Scene> {
            recordings
                .iter()
                .filter(|(file, _)| file.contains(marker) == is_test)
                .flat_map(|(_, scenes)| scenes.clone())
                .collect()
        };
        let (training, test, start) = (part(false), part(true), Instant::now());
        if training.is_empty() || test.is_empty() {
            return Err(format!("{name} needs a file whose name contains `{marker}`, and another to train on").into());
        }
        let mut model = Model::train(&device, &training, updates)?;
        let (ms, forecasts) = (start.elapsed().as_secs_f64() * 1e3 / updates as f64, model.forecast(&test)?);
        let ([ade, fde], [steady_ade, steady_fde]) = (
            ade_and_fde(&test, &forecasts),
            ade_and_fde(&test, &Vec::from_iter(test.iter().map(at_constant_velocity))),
        );
        let picture = format!("runs/pedestrians-{name}.svg");
        std::fs::write(&picture, drawing(&test, &forecasts)?)?;
        println!(
            "{name}: ADE {ade:.3} m, FDE {fde:.3} m; at constant velocity {steady_ade:.3} and {steady_fde:.3}; {ms:.1} ms an update; {picture}"
        );
    }
    Ok(())
}
