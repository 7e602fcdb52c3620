//! The elements and attributes that the user has changed for the next runs. The model and its file stay as they are.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde_json::Value;

use tensorscope_core::model::{Attr, Model, Name, NodeId, ValueId};
use tensorscope_core::tensor::{Constant, Shape, Tensor, ValueType, literal, text, view};
use tensorscope_engine::feeds;

/// A longer attribute is not something to retype.
const MOST_EDITED_ITEMS: usize = 64;

/// What one click undoes.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Changed {
    Value(ValueId),
    Attribute(NodeId, Name),
}

#[derive(Clone)]
pub struct ChangedValue {
    pub original: Constant,
    /// The new scalars, by their flat positions.
    pub elements: IndexMap<usize, Tensor>,
    /// Put together when it is first read, since the original may be large.
    pub result: Constant,
}

#[derive(Clone, Default)]
pub struct Changes {
    pub values: IndexMap<ValueId, ChangedValue>,
    pub attributes: IndexMap<(NodeId, Name), Attr>,
}

impl Changes {
    /// `shown` is what the value holds, should this be its first change.
    pub fn set_element(&mut self, value: ValueId, shown: Constant, position: usize, element: Tensor) {
        let unchanged = ChangedValue { original: shown.clone(), elements: IndexMap::new(), result: shown };
        let changed = self.values.entry(value).or_insert(unchanged);
        changed.elements.insert(position, element);
        let original = changed.original.clone();
        let elements = changed.elements.clone();
        let build = move || with_elements(&original.read()?, &elements);
        changed.result = Constant::lazy(changed.original.dtype(), changed.original.shape(), build);
    }

    pub fn undo(&mut self, changed: Changed) {
        match changed {
            Changed::Value(value) => _ = self.values.shift_remove(&value),
            Changed::Attribute(node, key) => _ = self.attributes.shift_remove(&(node, key)),
        }
    }

    pub fn attribute(&self, node: NodeId, key: &str) -> Option<&Attr> {
        self.attributes.get(&(node, Name::new(key)))
    }

    pub fn list(&self) -> impl Iterator<Item = Changed> {
        let attributes = self.attributes.keys().map(|(node, key)| Changed::Attribute(*node, key.clone()));
        self.values.keys().copied().map(Changed::Value).chain(attributes)
    }

    /// `[0, 3] = 1.5`, `3 elements`, or `stride_h = 2`.
    pub fn describe(&self, changed: &Changed) -> String {
        match changed {
            Changed::Attribute(node, key) => {
                self.attribute(*node, key).map(|attr| format!("{key} = {attr}")).unwrap_or_default()
            }
            Changed::Value(value) => self.values.get(value).map(ChangedValue::describe).unwrap_or_default(),
        }
    }
}

impl Changed {
    /// Whether `node` computes something else for it.
    pub fn touches(&self, model: &Model, node: NodeId) -> bool {
        match self {
            Changed::Value(value) => model[node].outputs.contains(value) || model.consumers(*value).contains(&node),
            Changed::Attribute(own, _) => *own == node,
        }
    }
}

impl ChangedValue {
    fn describe(&self) -> String {
        match self.elements.first() {
            Some((&position, element)) if self.elements.len() == 1 => {
                let place = view::unravel(position, self.original.shape());
                format!("{:?} = {}", &place[..], text::element_within(element, 0, 40))
            }
            _ => format!("{} elements", self.elements.len()),
        }
    }
}

fn with_elements(tensor: &Tensor, elements: &IndexMap<usize, Tensor>) -> Result<Tensor> {
    let fits = elements.iter().all(|(&position, new)| position < tensor.len() && new.dtype() == tensor.dtype());
    ensure!(fits, "a changed element does not fit {}", tensor.summary());
    if let Ok(strings) = tensor.strings() {
        let mut strings = strings.to_vec();
        for (&position, element) in elements {
            strings[position] = element.strings()?[0].clone();
        }
        return Tensor::from_strings(tensor.shape(), strings);
    }
    let size = tensor.dtype().size();
    let mut bytes = tensor.bytes()?.to_vec();
    for (&position, element) in elements {
        bytes[position * size..][..size].copy_from_slice(element.bytes()?);
    }
    Tensor::from_bytes(tensor.dtype(), tensor.shape(), bytes.into())
}

/// Whether `parse_attribute` can make another of its kind.
pub fn is_editable(attr: &Attr) -> bool {
    match attr {
        Attr::Bool(_) | Attr::Int(_) | Attr::Float(_) | Attr::Double(_) | Attr::Enum(_) => true,
        Attr::String(bytes) => str::from_utf8(bytes).is_ok(),
        Attr::List(items) => items.len() <= MOST_EDITED_ITEMS && items.iter().all(is_editable),
        Attr::Tensor(constant) => constant.dtype().is_plain() && constant.element_count() <= MOST_EDITED_ITEMS,
        Attr::Unit | Attr::Type(_) | Attr::Shape(_) | Attr::Function(_) | Attr::Dict(_) | Attr::Opaque(_) => false,
    }
}

/// Reads `text` as an attribute of the same kind as `old`. A string needs no quotes.
pub fn parse_attribute(text: &str, old: &Attr) -> Result<Attr> {
    match old {
        Attr::Enum(_) => Ok(Attr::Enum(text.trim().into())),
        Attr::String(_) if !literal::starts_with_string(text) => Ok(Attr::string(text)),
        Attr::Tensor(constant) => {
            let ty = ValueType::tensor(constant.dtype(), Shape::fixed(constant.shape()));
            Ok(Attr::Tensor(feeds::from_literal(text, &ty)?.into()))
        }
        _ => attribute_like(&literal::parse(text)?, old),
    }
}

fn attribute_like(value: &Value, old: &Attr) -> Result<Attr> {
    Ok(match old {
        Attr::Bool(_) => Attr::Bool(value.as_bool().context("write true or false")?),
        Attr::Int(_) => Attr::Int(value.as_i64().context("write a whole number")?),
        Attr::Float(_) => Attr::Float(value.as_f64().context("write a number")? as f32),
        Attr::Double(_) => Attr::Double(value.as_f64().context("write a number")?),
        Attr::String(_) => Attr::string(value.as_str().context("write a string in quotes")?),
        Attr::Enum(_) => Attr::Enum(value.as_str().context("write a name in quotes")?.into()),
        Attr::List(old_items) => {
            let items = value.as_array().context("write a list, such as [1, 2]")?;
            let model = old_items.first().unwrap_or(&Attr::Int(0));
            Attr::List(items.iter().map(|item| attribute_like(item, model)).collect::<Result<_>>()?)
        }
        _ => bail!("an attribute of this kind cannot be changed"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use tensorscope_core::tensor::DType;

    #[test]
    fn a_new_attribute_keeps_the_kind_of_the_old() {
        let cases = [
            (Attr::ints([1, 1]), "[2, 3]", Some("[2, 3]")),
            (Attr::ints([1, 1]), "2", None),
            (Attr::Int(1), "1.5", None),
            (Attr::Float(0.1), "2", Some("2.0")),
            (Attr::Bool(false), "True", Some("true")),
            (Attr::string("SAME"), "VALID", Some("\"VALID\"")),
            (Attr::string("SAME"), "\" \"", Some("\" \"")),
            (Attr::Enum("RELU".into()), " NONE", Some("NONE")),
        ];
        for (old, text, expected) in cases {
            assert_eq!(parse_attribute(text, &old).ok().map(|new| new.to_string()).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn one_element_of_packed_weights_changes_alone() {
        let weights = Tensor::from_packed(DType::I4, &[4], vec![0x21, 0x43].into()).unwrap();
        let elements = IndexMap::from([(2, Tensor::scalar(-7i8).cast(DType::I4).unwrap())]);
        assert_eq!(*with_elements(&weights, &elements).unwrap().values::<i64>().unwrap(), [1, 2, -7, 4]);
    }
}
