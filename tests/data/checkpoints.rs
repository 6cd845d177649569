//! PyTorch checkpoints.

use std::fs;
use std::path::Path;

use greenwave::files::read_checkpoint;
use ndarray::{Array2, arr0, array};
use safetensors::{Dtype, SafeTensors};

use crate::support::*;

#[test]
fn state_dicts_equal_the_golden_parameters() {
    let golden = Path::new("kernels-tests/golden");
    for name in ["astgcn_small", "astgcn_small_legacy", "gman_torch_small"] {
        let tensors = read_checkpoint(&golden.join(format!("{name}.params"))).unwrap();
        let bytes = fs::read(golden.join(name.replace("_legacy", "")).with_extension("safetensors")).unwrap();
        let reference = SafeTensors::deserialize(&bytes).unwrap();
        let parameters = reference.iter().filter_map(|(key, tensor)| Some((key.strip_prefix("param.")?, tensor)));
        let parameters: Vec<_> = parameters.filter(|(_, tensor)| tensor.dtype() == Dtype::F32).collect();
        assert!(parameters.len() >= 40);
        for (key, tensor) in parameters {
            let values = tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
            assert_eq!(tensors[key].shape(), tensor.shape(), "{name}: {key}");
            assert!(tensors[key].iter().copied().eq(values), "{name}: {key}");
        }
    }
}

#[test]
fn modules_and_nested_dicts_give_state_dict_names() {
    for (name, prefix, count) in [("module.pt", "", 8), ("module_legacy.pt", "", 8), ("nested.pt", "model.", 7)] {
        let tensors = with_file(fixture(name), read_checkpoint).unwrap();
        let tensor = |key: &str| &tensors[&format!("{prefix}{key}")];
        assert_eq!(tensors.len(), count, "{name}");
        assert_eq!(tensor("0.weight"), array![[2.0, 4.0, 6.0], [3.0, 5.0, 7.0]].into_dyn());
        assert_eq!(tensor("0.bias"), array![0.0, 1.0].into_dyn());
        assert_eq!(tensor("1.num_batches_tracked"), arr0(0.0).into_dyn());
    }
    assert_eq!(with_file(fixture("module.pt"), read_checkpoint).unwrap()["SE"], Array2::<f32>::ones((3, 4)).into_dyn());
}

/// A legacy checkpoint without storages, around the operations of one pickle.
pub fn legacy(contents: &[u8]) -> Vec<u8> {
    [b"\x80\x02N.N.N.", contents, b".]."].concat()
}

#[test]
fn calls_in_a_pickle_are_not_made() {
    let folder = Folder::new();
    let witness = folder.path().join("made");
    let call = format!("cos\nmkdir\n(V{}\ntR", witness.display().to_string().replace('\\', "/"));
    assert_refused(with_file(legacy(call.as_bytes()), read_checkpoint), "no tensors");
    assert!(!witness.exists());
}

#[test]
fn other_files_are_refused() {
    for contents in [WIDE.into(), fixture("channels.npz"), fixture("adj_mx_2.pkl")] {
        assert_refused(with_file(contents, read_checkpoint), "not a PyTorch checkpoint");
    }
}
