//! Which value a `%name` means. A name may be used before its definition, anywhere within one region.

use rustc_hash::FxHashMap;
use smol_str::format_smolstr;

use super::types::Type;
use tensorscope_core::model::{Diagnostic, Model, Name, NodeId, Origin, Value, ValueId};

const NUMBERS_ADDED_AT_ONCE: usize = 256;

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

#[derive(Clone, Copy)]
enum Key<'t> {
    Number(usize),
    Name(&'t str),
}

impl<'t> Bindings<'t> {
    #[inline(always)]
    fn key<'n>(&self, name: &'n str) -> Key<'n> {
        const MOST_DIGITS: usize = 9;
        let digits = name.as_bytes().get(1..).unwrap_or_default();
        if !matches!(digits, [_] | [b'1'..=b'9', ..]) || digits.len() > MOST_DIGITS {
            return Key::Name(name);
        }
        let mut number = 0;
        for digit in digits.iter().map(|byte| byte.wrapping_sub(b'0')) {
            if digit > 9 {
                return Key::Name(name);
            }
            number = number * 10 + usize::from(digit);
        }
        if number < self.number_limit { Key::Number(number) } else { Key::Name(name) }
    }

    #[inline(always)]
    fn get(&self, name: &str) -> Option<Binding> {
        match self.key(name) {
            Key::Number(number) => *self.numbered.get(number)?,
            Key::Name(name) => self.named.get(name).copied(),
        }
    }

    /// Binds or frees a name, and gives what it meant before.
    #[inline(always)]
    fn replace(&mut self, key: Key<'t>, binding: Option<Binding>) -> Option<Binding> {
        match (key, binding) {
            (Key::Number(number), _) => {
                if number >= self.numbered.len() {
                    self.numbered.resize((number + 1).next_multiple_of(NUMBERS_ADDED_AT_ONCE), None);
                }
                std::mem::replace(&mut self.numbered[number], binding)
            }
            (Key::Name(name), Some(binding)) => self.named.insert(name, binding),
            (Key::Name(name), None) => self.named.remove(name),
        }
    }
}

#[derive(Default)]
pub struct Scope<'t> {
    bindings: Bindings<'t>,
    defined: Vec<Key<'t>>,
    /// The bindings that definitions hide, each with its hider's position in `defined`.
    hidden: Vec<(usize, Binding)>,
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
            if let Some(value) = self.find(&used) {
                model[node].inputs[position] = Some(value);
            } else if self.horizon == self.depth {
                // No region further out can define it.
                let ghost = missing.entry((used.name, used.index)).or_insert_with(|| add_missing(model, node, used));
                model[node].inputs[position] = Some(*ghost);
            } else {
                self.waiting.push((node, position, used));
            }
        }
        for (position, &key) in self.defined.iter().enumerate().skip(outer.defined).rev() {
            let hidden = self.hidden.pop_if(|(hider, _)| *hider == position);
            self.bindings.replace(key, hidden.map(|(_, binding)| binding));
        }
        self.defined.truncate(outer.defined);
        self.depth -= 1;
        self.horizon = outer.horizon;
    }

    /// Names `count` values from `first` on. Tells whether the name was free in this region.
    pub fn define(&mut self, name: &'t str, first: ValueId, count: usize) -> bool {
        let key = self.bindings.key(name);
        let hidden = self.bindings.replace(key, Some(Binding { first, count: count as u32, depth: self.depth }));
        if let Some(hidden) = hidden {
            self.hidden.push((self.defined.len(), hidden));
        }
        self.defined.push(key);
        hidden.is_none_or(|binding| binding.depth < self.depth)
    }

    pub fn find(&self, used: &Use) -> Option<ValueId> {
        let binding = self.bindings.get(used.name)?;
        if binding.depth < self.horizon || used.index >= binding.count {
            return None;
        }
        Some(ValueId::from_index(binding.first.index() + used.index as usize))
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
