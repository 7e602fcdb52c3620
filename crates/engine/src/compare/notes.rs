//! What the user should know besides the verdict, each thing once.

use super::record::Runs;

#[derive(Default)]
pub struct Notes {
    pub all: Vec<String>,
    /// The first note that keeps some output from being compared.
    pub obstacle: Option<String>,
}

impl Notes {
    pub fn add_obstacle(&mut self, note: String) {
        self.obstacle.get_or_insert_with(|| note.clone());
        self.add(note);
    }

    pub fn add(&mut self, note: String) {
        const MOST: usize = 40;
        if self.all.len() < MOST && !self.all.contains(&note) {
            self.all.push(note);
        }
    }

    pub fn remark_on(&mut self, runs: &Runs) {
        for (side, trace, other) in [("A", &runs.a, &runs.b), ("B", &runs.b, &runs.a)] {
            if let Some(shortfall) = &trace.shortfall {
                self.add_obstacle(format!(
                    "{side} ({}) could not run to its end: {}",
                    trace.model.name, shortfall.reason
                ));
            } else if trace.is_abridged {
                self.add("A long loop was looked into for its first iterations, and then compared as a whole.".into());
            }
            if trace.keeps_state && !other.keeps_state {
                self.add(format!(
                    "{side} keeps state from one run to the next, and the other model does not. Each sample was run \
                     from the state in the file; a second run without a reset would differ."
                ));
            }
        }
    }

    /// The first few items, and how many more there are.
    pub fn list(items: &[String]) -> String {
        const MOST: usize = 8;
        match items.split_at_checked(MOST) {
            Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
            _ => items.join(", "),
        }
    }
}
