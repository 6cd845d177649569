//! Config files.

use greenwave::data::{Recursion, Segments, Zeros};
use greenwave::forecast::{Architecture, Blueprint, Recipe, Run};
use greenwave::models::{AstgcnInit, AstgcnSettings};
use greenwave::ops::Loss;

use crate::support::*;

const CONF: &str = "\
[Data]\r
adj_filename = ./roads.csv\r
graph_signal_matrix_filename = ./flow.csv\r
num_of_vertices = 4\r
points_per_hour = 1\r
num_for_predict = 1\r
\r
[Training]\r
# The device\r
ctx = gpu-2\r
K = 2\r
batch_size = 64\r
epochs: 1\r
learning_rate = 0.002\r
num_of_hours = 3\r
";

fn trained(desk: &Desk, flags: &str) -> (Blueprint, AstgcnSettings, String) {
    let notes = desk.ok(&format!("train {flags} --out run")).err;
    let blueprint = Run::open(desk.path("run")).unwrap().blueprint().clone();
    let Architecture::Astgcn(astgcn) = blueprint.settings.architecture.clone() else { panic!("it is not ASTGCN") };
    (blueprint, astgcn, notes)
}

#[test]
fn a_flag_overrides_the_file_which_overrides_the_recipe() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("configs")).unwrap();
    let keys = "series = '../flow.csv'\nepochs = 9\nbatch-size = 64\ntime_filters = 4\ngraph_filters = 4\nhorizon = 2\n\
                segments = [2, 1, 0]\nsplit = [0.5, 0.25, 0.25]\nembeddings = true\nmissing = -9\nstart = 2024-03-04T00:00:00\n";
    desk.write("configs/small.toml", format!("\u{feff}{keys}"));
    let (Blueprint { settings, preparation, .. }, astgcn, _) =
        trained(&desk, "--config configs/small.toml --epochs 1 --embeddings=false");
    assert_eq!((settings.epochs, settings.batch_size, settings.learning_rate), (1, 64, 3e-3));
    assert_eq!((astgcn.embedding, astgcn.segments), (0, Some(Segments { recent: 2, days: 1, weeks: 0 })));
    assert_eq!(preparation.protocol.split.shares().train, 0.5);
}

#[test]
fn a_pytorch_conf_trains_as_the_authors_code_does() {
    let desk = Desk::new();
    desk.write(
        "a.conf",
        format!("{CONF}model_name = astgcn_r\nnb_chev_filter = 4\nnb_time_filter = 4\nloss_function = mse"),
    );
    let (Blueprint { settings, preparation, .. }, astgcn, notes) = trained(&desk, "--config a.conf");
    assert_eq!((settings.recipe, settings.loss, preparation.cleaning.zeros), (Recipe::Authors, Loss::Mae, Zeros::Real));
    assert_eq!((astgcn.chebyshev, astgcn.terms, astgcn.stride, astgcn.segments), (Recursion::Elementwise, 2, 3, None));
    assert_says(&notes, "trains with MAE");
}

#[test]
fn an_mxnet_conf_fuses_three_components() {
    let desk = Desk::new();
    desk.write(
        "a.conf",
        format!("{CONF}model_name = MSTGCN\noptimizer = adam\nmerge = 0\nnum_of_days = 1\nnum_of_weeks = 1"),
    );
    let (Blueprint { settings, .. }, astgcn, _) = trained(&desk, "--config a.conf");
    assert_eq!((settings.loss, astgcn.attention, astgcn.init), (Loss::Mse, false, AstgcnInit::Mxnet));
    assert_eq!(astgcn.segments, Some(Segments { recent: 3, days: 1, weeks: 1 }));
}

#[test]
fn a_mistake_is_named() {
    let desk = Desk::new();
    let cases = [
        ("a.toml", "epoch = 3".into(), "no key `epoch`"),
        ("a.toml", "epochs = 'many'".into(), "`epochs`"),
        ("a.toml", "model = 'lstm'".into(), "`astgcn`"),
        ("a.toml", "epochs 3".into(), "line 1"),
        ("a.conf", format!("{CONF}nb_blocks = 2"), "no key nb_blocks"),
        ("a.conf", CONF.replace("K = 2", "K = two"), "`k` cannot be"),
        ("a.conf", CONF.replace("vertices = 4", "vertices = 307"), "307 sensors"),
        ("a.conf", CONF.replace("predict = 1", "predict = 2"), "targets into the input"),
    ];
    for (name, text, words) in cases {
        desk.write(name, text);
        desk.refuses(&format!("train --config {name} --out run"), words);
    }
}

#[test]
fn capitals_quotes_and_old_line_ends_change_nothing() {
    let desk = Desk::new();
    desk.write("typed.toml", "Model = 'MSTGCN'\rtime_filters = '4'\rgraph_filters = 4\repochs = 1\r");
    let (blueprint, astgcn, _) = trained(&desk, &format!("{FILES} --config typed.toml --loss MSE"));
    assert!(!astgcn.attention && astgcn.time_filters == 4 && blueprint.settings.loss == Loss::Mse);
}
