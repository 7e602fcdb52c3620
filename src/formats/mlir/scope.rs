//! Which value a `%name` means. A name may be used before its definition, anywhere within one region.

use rustc_hash::FxHashMap;
use smol_str::format_smolstr;

use super::types::Type;
use crate::model::{Diagnostic, Model, Name, NodeId, Origin, Value, ValueId};

/// `%name` or `%name#index`, as an operand.
#[derive(Clone)]
pub struct Use<'t> {
    pub name: &'t str,
    pub index: u32,
    pub offset: usize,
    /// The type written beside it, if any.
    pub ty: Option<Type>,
    /// It is written like the definition of a block's argument: `%i = 0`, `as %x`.
    pub declares: bool,
}

/// A run of values that share a name.
#[derive(Clone, Copy)]
struct Binding {
    first: ValueId,
    count: u32,
    depth: u32,
}

/// Printers number most values in order, and a list finds those without a cache miss for each.
#[derive(Default)]
struct Bindings<'t> {
    numbered: Vec<Option<Binding>>,
    named: FxHashMap<&'t str, Binding>,
    /// Numbers from this one on go by name, so that the list stays in proportion to the file.
    number_limit: usize,
}

impl<'t> Bindings<'t> {
    fn number(&self, name: &str) -> Option<usize> {
        let digits = name.get(1..).filter(|digits| digits.len() == 1 || !digits.starts_with('0'))?;
        digits.parse().ok().filter(|&number| number < self.number_limit)
    }

    fn get(&self, name: &str) -> Option<Binding> {
        self.number(name).map_or_else(|| self.named.get(name).copied(), |number| *self.numbered.get(number)?)
    }

    /// Binds or frees a name, and gives what it meant before.
    fn replace(&mut self, name: &'t str, binding: Option<Binding>) -> Option<Binding> {
        match (self.number(name), binding) {
            (Some(number), _) => {
                self.numbered.resize(self.numbered.len().max(number + 1), None);
                std::mem::replace(&mut self.numbered[number], binding)
            }
            (None, Some(binding)) => self.named.insert(name, binding),
            (None, None) => self.named.remove(name),
        }
    }
}

#[derive(Default)]
pub struct Scope<'t> {
    bindings: Bindings<'t>,
    /// Each definition, with the one that it hides.
    defined: Vec<(&'t str, Option<Binding>)>,
    /// Operands that wait for a definition, by node and position.
    waiting: Vec<(NodeId, usize, Use<'t>)>,
    depth: u32,
    /// Names defined above this depth are out of sight.
    horizon: u32,
}

/// What `close` needs to return to the enclosing region.
pub struct Outer {
    defined: usize,
    waiting: usize,
    horizon: u32,
}

impl<'t> Scope<'t> {
    pub fn for_file(length: usize) -> Scope<'t> {
        Scope { bindings: Bindings { number_limit: length / 16, ..Bindings::default() }, ..Scope::default() }
    }

    /// Enters a region. An isolated one, such as a function's body, sees no value from outside.
    pub fn open(&mut self, is_isolated: bool) -> Outer {
        let outer = Outer { defined: self.defined.len(), waiting: self.waiting.len(), horizon: self.horizon };
        self.depth += 1;
        if is_isolated {
            self.horizon = self.depth;
        }
        outer
    }

    pub fn close(&mut self, outer: Outer, model: &mut Model) {
        let mut missing = FxHashMap::default();
        for (node, position, used) in self.waiting.split_off(outer.waiting) {
            model[node].inputs[position] = match self.find(&used) {
                Some(value) => Some(value),
                None if self.horizon == self.depth => {
                    Some(*missing.entry((used.name, used.index)).or_insert_with(|| add_missing(model, node, used)))
                }
                None => {
                    self.waiting.push((node, position, used));
                    None
                }
            };
        }
        for (name, hidden) in self.defined.drain(outer.defined..).rev() {
            self.bindings.replace(name, hidden);
        }
        (self.depth, self.horizon) = (self.depth - 1, outer.horizon);
    }

    /// Names `count` values from `first` on. Tells whether the name was free in this region.
    pub fn define(&mut self, name: &'t str, first: ValueId, count: usize) -> bool {
        let hidden = self.bindings.replace(name, Some(Binding { first, count: count as u32, depth: self.depth }));
        self.defined.push((name, hidden));
        hidden.is_none_or(|binding| binding.depth < self.depth)
    }

    pub fn find(&self, used: &Use) -> Option<ValueId> {
        let binding = self.bindings.get(used.name)?;
        (binding.depth >= self.horizon && used.index < binding.count)
            .then(|| ValueId::from_index(binding.first.index() + used.index as usize))
    }

    /// Gives `node` one more operand, now or when its region closes.
    pub fn connect(&mut self, model: &mut Model, node: NodeId, used: Use<'t>) {
        let value = self.find(&used);
        if value.is_none() {
            self.waiting.push((node, model[node].inputs.len(), used));
        }
        model[node].inputs.push(value);
    }
}

fn add_missing(model: &mut Model, reader: NodeId, used: Use) -> ValueId {
    let name = if used.index == 0 { Name::new(used.name) } else { format_smolstr!("{}#{}", used.name, used.index) };
    model.diagnostics.push(Diagnostic::warning(format!("nothing defines {name}")).at(used.offset).on(reader));
    model.add_value(Value::new(model[reader].graph, name, Origin::Missing, used.ty.unwrap_or_default()))
}
