//! One golden file.

use std::collections::BTreeMap;
use std::path::Path;

use bytemuck::pod_collect_to_vec as numbers;
use greenwave::check::relative_error;
use greenwave::nn::Weights;
use greenwave::tape::{Tape, Tensor};
use ndarray::{Array, ArrayD, Dimension, IxDyn};
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

pub struct Golden {
    pub config: Value,
    tensors: BTreeMap<String, ArrayD<f64>>,
}

impl Golden {
    pub fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap();
        let metadata = SafeTensors::read_metadata(&bytes).unwrap().1.metadata().clone().unwrap();
        let widen = |(name, tensor): (String, safetensors::tensor::TensorView)| {
            let values = match tensor.dtype() {
                Dtype::U8 => tensor.data().iter().map(|&value| value.into()).collect(),
                Dtype::I32 => numbers::<u8, i32>(tensor.data()).into_iter().map(f64::from).collect(),
                Dtype::I64 => numbers::<u8, i64>(tensor.data()).into_iter().map(|value| value as f64).collect(),
                Dtype::F32 => numbers::<u8, f32>(tensor.data()).into_iter().map(f64::from).collect(),
                Dtype::F64 => numbers(tensor.data()),
                other => panic!("{name} has the type {other:?}"),
            };
            (name, ArrayD::from_shape_vec(tensor.shape(), values).unwrap())
        };
        let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter().map(widen).collect();
        Self { config: serde_json::from_str(&metadata["config"]).unwrap(), tensors }
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub fn size(&self, key: &str) -> usize {
        self.config[key].as_u64().unwrap_or_else(|| panic!("the config lacks {key}")) as usize
    }

    pub fn tensor(&self, name: &str) -> &ArrayD<f64> {
        self.tensors.get(name).unwrap_or_else(|| panic!("the file lacks {name}"))
    }

    pub fn input<D: Dimension>(&self, name: &str) -> Array<f32, D> {
        self.tensor(name).mapv(|value| value as f32).into_dimensionality().unwrap()
    }

    /// `input.<name>` on a tape, with its gradient tracked.
    pub fn tracked(&self, tape: &mut Tape, name: &str) -> Tensor {
        let array = self.input::<IxDyn>(&format!("input.{name}"));
        let tensor = tape.constant(array.shape(), array.as_slice().unwrap());
        tape.track(tensor);
        tensor
    }

    /// The names that start with a prefix, without it.
    pub fn names<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.tensors.keys().filter_map(move |name| name.strip_prefix(prefix))
    }

    pub fn weights(&self) -> Weights {
        self.names("param.").map(|name| (name.to_owned(), self.input(&format!("param.{name}")))).collect()
    }

    /// Panics unless `max|got - want| / max|want|` is within the limit.
    #[track_caller]
    pub fn compare<T: Into<f64>>(&self, name: &str, got: impl IntoIterator<Item = T>, limit: f64) {
        let got: Vec<f64> = got.into_iter().map(Into::into).collect();
        let error = relative_error(&got, self.tensor(name).as_slice().unwrap(), f64::MIN_POSITIVE);
        assert!(error <= limit, "{name} is off by {error:e}, of {limit:e} allowed");
    }

    /// Panics unless `max|got - want|` is within the limit.
    #[track_caller]
    pub fn compare_absolutely(&self, name: &str, got: &ArrayD<f32>, limit: f64) {
        assert_eq!(got.shape(), self.tensor(name).shape(), "the shape of {name}");
        for (&got, &want) in got.iter().zip(self.tensor(name)) {
            assert!((f64::from(got) - want).abs() <= limit, "{name} holds {got}, not {want}");
        }
    }
}
