//! What a run has to tell besides its results: the text that a model prints, and what the runtime chose for it.

use tensorscope_core::model::NodeId;

/// A `Print` in a loop would otherwise fill the memory.
const MOST_KEPT: usize = 1000;

#[derive(Clone, PartialEq, Debug)]
pub struct Message {
    pub node: NodeId,
    pub text: String,
}

#[derive(Clone, Default, Debug)]
pub struct Messages {
    /// The first ones, in order.
    pub kept: Vec<Message>,
    pub left_out: usize,
}

impl Messages {
    pub fn push(&mut self, node: NodeId, text: String) {
        if self.kept.len() < MOST_KEPT {
            self.kept.push(Message { node, text });
        } else {
            self.left_out += 1;
        }
    }

    /// Like `push`, unless the node has said this already.
    pub fn push_once(&mut self, node: NodeId, text: &str) {
        if !self.kept.iter().any(|message| message.node == node && message.text == text) {
            self.push(node, text.to_owned());
        }
    }
}
