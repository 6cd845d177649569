//! PyTorch checkpoints: state dicts and whole pickled modules, in the zip and the legacy format.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};

use super::element::Element;
use super::pickle::{Id, Pickle, Value};
use super::source::{Archive, Format, damaged, read_with, unpack};
use crate::Result;
use crate::data::limits::{MAX_NAME_BYTES, MAX_NESTING, MAX_VALUES, count_values};
use crate::error::{ensure, invalid};

/// The dicts in which a module keeps what its state dict lists under the module's own name.
const MODULE_FIELDS: [&str; 3] = ["_parameters", "_buffers", "_modules"];

/// How many tensors may share each stored value, on average, as tied weights do.
const MAX_SHARING: usize = 16;

/// The values of each storage, by its key.
type Storages = HashMap<String, Vec<f32>>;

/// Every tensor in a file written by `torch.save`, under its state-dict name. No code in the file is run.
///
/// A pickled module also gives the tensors that it holds as plain attributes, such as GMAN's `SE`. A dict nested in
/// another puts its key before the names, as in `model.fc.weight`.
pub fn read_checkpoint(path: &Path) -> Result<BTreeMap<String, ArrayD<f32>>> {
    read_with(path, |bytes| {
        let (pickle, storages) = match Format::of(&bytes)? {
            Format::Zip => open_zip(&bytes)?,
            Format::Pickle => open_legacy(&bytes)?,
            _ => return Err(not_a_checkpoint()),
        };
        let room = (MAX_SHARING * storages.values().map(Vec::len).sum::<usize>()).min(MAX_VALUES);
        let mut walk = Walk { pickle: &pickle, storages, visited: HashSet::new(), tensors: BTreeMap::new(), room };
        walk.visit(pickle.root, "", 0)?;
        ensure!(!walk.tensors.is_empty(), "the checkpoint holds no tensors; save the model's state_dict()");
        Ok(walk.tensors)
    })
}

fn not_a_checkpoint() -> crate::Error {
    invalid!("this is not a PyTorch checkpoint; give a file written by torch.save")
}

fn open_zip(bytes: &[u8]) -> Result<(Pickle, Storages)> {
    let mut archive = Archive::open(bytes)?;
    let names = archive.names();
    let folder = names.iter().find_map(|name| name.strip_suffix("data.pkl")).ok_or_else(not_a_checkpoint)?;
    let pickle = Pickle::parse(&mut &unpack(archive.member(&format!("{folder}data.pkl"))?)?[..])?;
    let read = |(key, element): (&str, Element)| {
        Ok((key.into(), element.decode(&unpack(archive.member(&format!("{folder}data/{key}"))?)?)?))
    };
    let storages = storage_types(&pickle)?.into_iter().map(read).collect::<Result<_>>()?;
    Ok((pickle, storages))
}

/// Five pickles (magic number, version, system, contents, storage keys), then each storage after its length.
fn open_legacy(mut bytes: &[u8]) -> Result<(Pickle, Storages)> {
    for _ in 0..3 {
        Pickle::parse(&mut bytes).map_err(|_| not_a_checkpoint())?;
    }
    let (pickle, keys) = (Pickle::parse(&mut bytes)?, Pickle::parse(&mut bytes)?);
    let types = storage_types(&pickle)?;
    let read = |&key: &Id| {
        let (key, &element) = types.get_key_value(keys.text(key)?)?;
        let count = usize::try_from(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)).ok()?;
        Some((key.to_string(), element.decode(bytes.split_off(..count.checked_mul(element.size)?)?).ok()?))
    };
    let storages = keys.list(keys.root).and_then(|keys| keys.iter().map(read).collect());
    let storages = storages.ok_or_else(|| damaged("a tensor's values are incomplete"))?;
    Ok((pickle, storages))
}

/// The class and key of a storage.
fn storage(pickle: &Pickle, id: Id) -> Option<(&str, &str)> {
    let Value::Persistent(reference) = pickle.values[id] else { return None };
    let &[kind, class, key, ..] = pickle.list(reference)? else { return None };
    (pickle.text(kind)? == "storage").then_some((pickle.text(class)?, pickle.text(key)?))
}

fn storage_types(pickle: &Pickle) -> Result<BTreeMap<&str, Element>> {
    let typed = |(class, key)| {
        let numpy_name = match class {
            "torch.FloatStorage" => "f4",
            "torch.DoubleStorage" => "f8",
            "torch.HalfStorage" => "f2",
            "torch.LongStorage" => "i8",
            "torch.IntStorage" => "i4",
            "torch.ShortStorage" => "i2",
            "torch.CharStorage" => "i1",
            "torch.ByteStorage" | "torch.BoolStorage" => "u1",
            _ => return Err(invalid!("tensors of {class} are not read; call .float() on the model before saving it")),
        };
        Ok((key, Element::from_numpy(numpy_name)?))
    };
    (0..pickle.values.len()).filter_map(|id| storage(pickle, id)).map(typed).collect()
}

struct Walk<'a> {
    pickle: &'a Pickle,
    storages: Storages,
    visited: HashSet<Id>,
    tensors: BTreeMap<String, ArrayD<f32>>,
    /// Values that may still be copied. Tensors can share a storage, so the file's size does not bound them.
    room: usize,
}

impl Walk<'_> {
    fn visit(&mut self, id: Id, name: &str, depth: usize) -> Result<()> {
        ensure!(depth <= MAX_NESTING, "the checkpoint is nested more than {MAX_NESTING} deep; save the state_dict()");
        ensure!(name.len() <= MAX_NAME_BYTES, "the name {name:.40}... is over {MAX_NAME_BYTES} bytes long; shorten it");
        let pickle = self.pickle;
        match pickle.call(id) {
            Some(("_rebuild_parameter" | "_rebuild_parameter_with_state", &[tensor, ..])) => {
                self.visit(tensor, name, depth + 1)
            }
            Some(("_rebuild_tensor" | "_rebuild_tensor_v2", arguments)) => {
                let view = view(pickle, &self.storages, arguments)
                    .ok_or_else(|| damaged(format!("{name} does not fit its storage")))?;
                ensure!(view.len() <= self.room, "the tensors pass the limit on values; save the state_dict() alone");
                self.room -= view.len();
                self.tensors.insert(name.into(), view.as_standard_layout().into_owned());
                Ok(())
            }
            _ => {
                let Some(object) = pickle.object(id).filter(|_| self.visited.insert(id)) else { return Ok(()) };
                let state = object.state.filter(|&state| self.visited.insert(state));
                let attributes = state.and_then(|state| pickle.object(state)).map_or(&[][..], |state| &state.items);
                for &(key, value) in object.items.iter().chain(attributes) {
                    let name = match pickle.label(key) {
                        Some(key) if MODULE_FIELDS.contains(&key.as_str()) => name.into(),
                        Some(key) if name.is_empty() => key,
                        Some(key) => format!("{name}.{key}"),
                        None => continue,
                    };
                    self.visit(value, &name, depth + 1)?;
                }
                Ok(())
            }
        }
    }
}

fn view<'a>(pickle: &Pickle, storages: &'a Storages, arguments: &[Id]) -> Option<ArrayViewD<'a, f32>> {
    let &[source, offset, shape, strides, ..] = arguments else { return None };
    let values = storages.get(storage(pickle, source)?.1)?.get(usize::try_from(pickle.int(offset)?).ok()?..)?;
    let (shape, strides) = (pickle.sizes(shape)?, pickle.sizes(strides)?);
    let fits = shape.len() == strides.len() && count_values(&shape).ok()? <= values.len();
    ArrayViewD::from_shape(IxDyn(&shape).strides(IxDyn(fits.then_some(&strides)?)), values).ok()
}
