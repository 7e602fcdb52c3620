//! The definition of an operator: how it runs, the shapes that it gives, and its role.

use anyhow::Result;
use tensorscope_core::tensor::DType;

use super::shape::{Inferred, Rule, Site};
use super::{Call, Control, Outputs, Role};

/// Turns a node's attributes and inputs into calls of kernels.
pub type Adapter = fn(&mut Call) -> Result<Outputs>;

/// One family's operators.
pub type OpTable = &'static [Op];

#[derive(Clone, Copy)]
pub struct Op {
    /// The name within its vocabulary.
    pub name: &'static str,
    /// The first version of the vocabulary with this meaning. It holds until a later definition's.
    pub since: u32,
    pub run: Run,
    /// Without one, the shapes follow from the role, or stay unknown.
    pub shape: Option<Rule>,
    /// The element type of the result at a position, where files leave it out and it is not the first operand's.
    pub dtype: Option<fn(&Site, usize) -> Inferred<DType>>,
    pub role: Option<Role>,
    /// Reads the role from a node, where it depends on attributes or operands. If it cannot, `role` holds.
    pub view: Option<fn(&Site) -> Inferred<Role>>,
    /// Whether the operand at a position is a scale or a zero point, and no data.
    pub is_scale: fn(usize) -> bool,
    /// Its first operand is a v1 variable itself, and not that variable's value.
    pub takes_reference: bool,
    /// A call that its users know as one operation, and that a runtime may replace by a kernel of its own.
    pub is_composite: bool,
}

#[derive(Clone, Copy)]
pub enum Run {
    Adapter(Adapter),
    /// Says which other graphs the machine is to run, and how.
    Control(fn(&Site) -> Result<Control>),
    /// The machine acts on the role alone.
    Steering,
}

impl Op {
    const fn with(name: &'static str, run: Run) -> Op {
        Op {
            name,
            since: 0,
            run,
            shape: None,
            dtype: None,
            role: None,
            view: None,
            is_scale: |_| false,
            takes_reference: false,
            is_composite: false,
        }
    }

    pub const fn new(name: &'static str, adapter: Adapter) -> Op {
        Op::with(name, Run::Adapter(adapter))
    }

    /// A call, a branch or a loop.
    pub const fn control(name: &'static str, role: Role, control: fn(&Site) -> Result<Control>) -> Op {
        Op::with(name, Run::Control(control)).role(role)
    }

    /// An operator that computes nothing, such as a constant or a `Switch`.
    pub const fn steering(name: &'static str, role: Role) -> Op {
        Op::with(name, Run::Steering).role(role)
    }

    pub const fn since(self, version: u32) -> Op {
        Op { since: version, ..self }
    }

    pub const fn shape(self, rule: Rule) -> Op {
        Op { shape: Some(rule), ..self }
    }

    pub const fn dtype(self, rule: fn(&Site, usize) -> Inferred<DType>) -> Op {
        Op { dtype: Some(rule), ..self }
    }

    pub const fn scales(self, is_scale: fn(usize) -> bool) -> Op {
        Op { is_scale, ..self }
    }

    pub const fn role(self, role: Role) -> Op {
        Op { role: Some(role), ..self }
    }

    pub const fn view(self, view: fn(&Site) -> Inferred<Role>) -> Op {
        Op { view: Some(view), ..self }
    }

    pub const fn by_reference(self) -> Op {
        Op { takes_reference: true, ..self }
    }

    pub const fn composite(self) -> Op {
        Op { is_composite: true, ..self }
    }

    pub fn adapter(&self) -> Option<Adapter> {
        match self.run {
            Run::Adapter(adapter) => Some(adapter),
            Run::Control(_) | Run::Steering => None,
        }
    }

    pub fn role_at(&self, site: &Site) -> Option<Role> {
        self.view.and_then(|view| view(site).ok()).or(self.role)
    }
}
