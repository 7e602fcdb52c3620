//! Small models for the tests of the layout and the canvas.

use std::sync::Arc;

use super::{Diagram, Request, Scene, Style};
use crate::job::Job;
use crate::model::Model;

/// A GraphDef from one `name Op input input...` a line. A `Const` holds the float after it; `^name` is a control input.
pub fn graph(lines: &str) -> Arc<Model> {
    let node = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let body = match words[1..] {
            ["Const", value] => {
                format!("attr {{ key: 'value' value {{ tensor {{ dtype: DT_FLOAT float_val: {value} }} }} }}")
            }
            ["Placeholder"] => "attr { key: 'dtype' value { type: DT_FLOAT } } \
                attr { key: 'shape' value { shape { dim { size: 1 } dim { size: 112 } } } }"
                .to_owned(),
            _ => words[2..].iter().map(|input| format!("input: '{input}' ")).collect(),
        };
        format!("node {{ name: '{}' op: '{}' {body} }}\n", words[0], words[1])
    };
    text(&lines.lines().filter(|line| !line.trim().is_empty()).map(node).collect::<String>())
}

/// A model in any text format, with its shapes inferred.
pub fn text(text: &str) -> Arc<Model> {
    let mut model = crate::testing::read_text(text);
    crate::runtime::infer_shapes(&mut model, &Job::default()).unwrap();
    Arc::new(model)
}

/// Residual blocks `layer_N/{dense,norm}` that all read one mask.
pub fn blocks(count: usize) -> Arc<Model> {
    let mut lines = "layer_0/in Placeholder\nmask Placeholder\n".to_owned();
    for (layer, next) in (0..count).zip(1..) {
        let (at, end) = (format!("layer_{layer}"), format!("layer_{next}/in"));
        lines += &format!(
            "{at}/dense/w Const 0.5\n{at}/dense/mul Mul {at}/in {at}/dense/w\n{at}/dense/act Tanh {at}/dense/mul\n\
             {at}/dense/masked AddV2 {at}/dense/act mask\n\
             {at}/norm/square Square {at}/dense/masked\n{at}/norm/root Sqrt {at}/norm/square\n\
             {at}/norm/div RealDiv {at}/dense/masked {at}/norm/root\n\
             {at}/sum AddV2 {at}/in {at}/norm/div\n{end} Identity {at}/sum\n"
        );
    }
    graph(&lines)
}

pub fn diagram(model: &Arc<Model>, folds: bool) -> Arc<Diagram> {
    Arc::new(Diagram::new(model.clone(), model.main_graph().unwrap(), folds, &Job::default()).unwrap())
}

/// With every group open.
pub fn scene(model: &Arc<Model>) -> Scene {
    let diagram = diagram(model, true);
    let request = Request { style: Style::default(), open: vec![true; diagram.groups.all.len()], only: None };
    Scene::new(diagram, &request, &Job::default()).unwrap()
}
