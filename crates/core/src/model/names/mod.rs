//! The names that people read and type: the PyTorch modules behind a converter's names, short names, and look-up.

mod find;
mod hierarchy;
mod litert_torch;
mod results;
mod short;
#[cfg(test)]
mod tests;
mod torch_onnx;

pub use find::Entry;
pub use hierarchy::{Hierarchy, Scope, ScopeId};

use super::{Model, Name, NodeId, ValueId};

/// All that is worked out from a model's names.
pub(super) struct Names {
    hierarchy: Hierarchy,
    exits: results::Exits,
    short: short::ShortNames,
}

/// A node or a value.
pub trait Named: Copy {
    fn short_name(self, model: &Model) -> &Name;
}

impl Named for NodeId {
    fn short_name(self, model: &Model) -> &Name {
        model.names().short.nodes.get(&self).unwrap_or(model[self].scoped_name())
    }
}

impl Named for ValueId {
    fn short_name(self, model: &Model) -> &Name {
        model.names().short.values.get(&self).unwrap_or(&model[self].name)
    }
}

impl Model {
    /// Worked out on first use, so only for a finished model.
    fn names(&self) -> &Names {
        self.names.get_or_init(|| {
            let hierarchy = Hierarchy::new(self);
            let exits = results::find_exits(self, &hierarchy);
            let short = short::ShortNames::new(self, &hierarchy, &exits);
            Names { hierarchy, exits, short }
        })
    }

    pub fn hierarchy(&self) -> &Hierarchy {
        &self.names().hierarchy
    }

    /// What to call a node or a value wherever a person reads it. Look-up accepts it.
    ///
    /// A node is named after the module whose work it does, and a value after the module whose result it is: a fused
    /// convolution is `layer1.0.conv1`, and gives `layer1.0.act1`. A name that lists no modules and no fused
    /// operations stays as it is.
    pub fn short_name(&self, id: impl Named) -> &Name {
        id.short_name(self)
    }
}
