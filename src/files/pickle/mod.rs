//! Python pickles as inert data. Nothing is imported or called: a call is only recorded, as an [`Value::Object`].

mod machine;

use ndarray::{ArrayD, IxDyn, ShapeBuilder};

use super::element::Element;
use crate::data::limits::{MAX_NAME_BYTES, MAX_NESTING, count_values};

/// A value's place in its pickle. Values refer to each other by place, so sharing and cycles cost nothing.
pub type Id = usize;

#[derive(Clone, Debug)]
pub enum Value {
    /// `None`, a float or an integer beyond 64 bits: nothing that is read needs their value.
    Other,
    Int(i64),
    /// Bytes, or a Python 2 string.
    Bytes(Vec<u8>),
    Text(String),
    /// A list, tuple or set.
    List(Vec<Id>),
    /// A class or function, as `module.name`.
    Global(String),
    /// A reference to data outside the pickle.
    Persistent(Id),
    Object(Object),
}

/// A dict, or the result of a call.
#[derive(Clone, Debug, Default)]
pub struct Object {
    /// The callable and its arguments; `None` for a dict.
    pub call: Option<(Id, Id)>,
    pub state: Option<Id>,
    pub items: Vec<(Id, Id)>,
}

#[derive(Debug)]
pub struct Pickle {
    pub values: Vec<Value>,
    pub root: Id,
}

impl Pickle {
    pub fn int(&self, id: Id) -> Option<i64> {
        if let Value::Int(value) = self.values[id] { Some(value) } else { None }
    }

    /// A short string. Values can be shared, so a long one could be made to cost its length many times over.
    pub fn text(&self, id: Id) -> Option<&str> {
        match &self.values[id] {
            Value::Text(text) | Value::Global(text) if text.len() <= MAX_NAME_BYTES => Some(text),
            Value::Bytes(bytes) if bytes.len() <= MAX_NAME_BYTES => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// A string or an integer, as text.
    pub fn label(&self, id: Id) -> Option<String> {
        self.text(id).map(String::from).or_else(|| Some(self.int(id)?.to_string()))
    }

    pub fn list(&self, id: Id) -> Option<&[Id]> {
        if let Value::List(items) = &self.values[id] { Some(items) } else { None }
    }

    pub fn labels(&self, id: Id) -> Option<Vec<String>> {
        self.list(id)?.iter().map(|&item| self.label(item)).collect()
    }

    pub fn sizes(&self, id: Id) -> Option<Vec<usize>> {
        self.list(id)
            .filter(|axes| axes.len() <= MAX_NESTING)?
            .iter()
            .map(|&item| self.int(item)?.try_into().ok())
            .collect()
    }

    pub fn object(&self, id: Id) -> Option<&Object> {
        if let Value::Object(object) = &self.values[id] { Some(object) } else { None }
    }

    /// The callable's name without its module, and the arguments.
    pub fn call(&self, id: Id) -> Option<(&str, &[Id])> {
        let (callable, arguments) = self.object(id)?.call?;
        Some((self.text(callable)?.rsplit('.').next()?, self.list(arguments)?))
    }

    /// A NumPy array of numbers.
    pub fn array(&self, id: Id) -> Option<ArrayD<f32>> {
        let (data, dtype, shape, fortran) = match self.call(id)? {
            ("_frombuffer", &[data, dtype, shape, order]) => (data, dtype, shape, self.text(order)? == "F"),
            ("_reconstruct", _) => {
                let &[_, shape, dtype, fortran, data] = self.list(self.object(id)?.state?)? else { return None };
                (data, dtype, shape, self.int(fortran)? != 0)
            }
            _ => return None,
        };
        let byte_order = self.text(*self.list(self.object(dtype)?.state?)?.get(1)?)?;
        let element =
            Element::from_numpy(&format!("{byte_order}{}", self.text(*self.call(dtype)?.1.first()?)?)).ok()?;
        let values = match (&self.values[data], self.call(data)) {
            (Value::Bytes(bytes), _) => element.decode(bytes),
            // Before protocol 3, Python 3 writes bytes as Latin-1 text to be encoded.
            (_, Some(("encode", &[text, _]))) => {
                let Value::Text(text) = &self.values[text] else { return None };
                element.decode(&text.chars().map(|letter| letter as u8).collect::<Vec<_>>())
            }
            _ => return None,
        };
        let shape = self.sizes(shape).filter(|shape| count_values(shape).is_ok())?;
        ArrayD::from_shape_vec(IxDyn(&shape).set_f(fortran), values.ok()?).ok()
    }
}
