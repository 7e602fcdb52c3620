//! What a reader or an analysis has to say about a file.

use super::NodeId;

/// More than this many of one severity are counted but not kept.
const MOST_KEPT: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Severity {
    /// Part of the file was lost.
    Error,
    /// Something is odd, but nothing was lost.
    Warning,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Severity::Error => "error",
            Severity::Warning => "warning",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// A byte offset into the model's source text, or into a binary file.
    pub offset: Option<usize>,
    pub node: Option<NodeId>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Error, message: message.into(), offset: None, node: None }
    }

    pub fn warning(message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(message) }
    }

    pub fn at(self, offset: usize) -> Diagnostic {
        Diagnostic { offset: Some(offset), ..self }
    }

    pub fn on(self, node: NodeId) -> Diagnostic {
        Diagnostic { node: Some(node), ..self }
    }
}

#[derive(Clone, Default, Debug)]
pub struct Diagnostics {
    kept: Vec<Diagnostic>,
    counts: [usize; 2],
}

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        let count = &mut self.counts[diagnostic.severity as usize];
        *count += 1;
        if *count <= MOST_KEPT {
            self.kept.push(diagnostic);
        }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Diagnostic> {
        self.kept.iter()
    }

    /// How many were reported, kept or not.
    pub fn count(&self, severity: Severity) -> usize {
        self.counts[severity as usize]
    }

    /// How many of either severity were reported.
    pub fn total(&self) -> usize {
        self.counts.iter().sum()
    }

    pub fn has_errors(&self) -> bool {
        self.count(Severity::Error) > 0
    }
}
