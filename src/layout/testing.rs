//! Small models for the tests of the layout and the canvas.

use std::sync::Arc;

use super::{Diagram, Request, Scene, Style};
use tensorscope_core::job::Job;
use tensorscope_core::model::Model;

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
    let mut model = tensorscope_engine::testing::read_text(text);
    tensorscope_engine::runtime::infer_shapes(&mut model, &Job::default()).unwrap();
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

/// A model named as litert-torch names it: `count` layers that share a mask which the first one makes, then a pooling.
pub fn torch_layers(count: usize) -> Arc<Model> {
    let mut lines = vec![("Neg", "Encoder_encoder/Layer_0/Attention_attention".to_owned(), "%x".to_owned())];
    let mut input = "%x".to_owned();
    for layer in 0..count {
        let at = lines.len();
        let path = format!("Encoder_encoder/Layer_{layer}");
        lines.extend([
            ("MatMul", format!("{path}/Attention_attention/Linear_query"), format!("{input}, %w{layer}")),
            ("AddV2", format!("{path}/Attention_attention"), format!("%{at}, %0")),
            ("Softmax", format!("{path}/Attention_attention"), format!("%{}", at + 1)),
            ("AddV2", path.clone(), format!("%{}, {input}", at + 2)),
            ("Square", format!("{path}/Norm_norm"), format!("%{}", at + 3)),
            ("Sqrt", format!("{path}/Norm_norm"), format!("%{}", at + 4)),
            ("RealDiv", format!("{path}/Norm_norm"), format!("%{}, %{}", at + 3, at + 5)),
        ]);
        input = format!("%{}", at + 6);
    }
    for operator in ["Abs", "Sqrt", "Tanh"] {
        lines.push((operator, String::new(), format!("%{}", lines.len() - 1)));
    }
    let mut body = String::new();
    for layer in 0..count {
        body +=
            &format!("%w{layer} = \"tf.Const\"() {{value = dense<0.5> : tensor<4x4xf32>}} : () -> tensor<4x4xf32>\n");
    }
    for (index, (operator, path, operands)) in lines.iter().enumerate() {
        let types = vec!["tensor<4x4xf32>"; operands.split(',').count()].join(", ");
        let name: String = path.split_terminator('/').map(|level| format!("/nn.{level}")).collect();
        body += &format!(
            "%{index} = \"tf.{operator}\"({operands}) : ({types}) -> tensor<4x4xf32> loc(\"net.Net{name};\")\n"
        );
    }
    let last = lines.len() - 1;
    text(&format!(
        "func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {{\n{body}return %{last} : tensor<4x4xf32>\n}}"
    ))
}

/// A pass dump in which CSE removes a repeated `negate`, a pass on one function does nothing, and then one replaces
/// an `add` by a `multiply`. MLIR numbers the values anew each time.
pub const PASS_DUMP: &str = r"
// -----// IR Dump After Inliner (inline) ('builtin.module' operation) //----- //
module {
  func.func @main(%x: tensor<f32>) -> tensor<f32> {
    %0 = stablehlo.negate %x : tensor<f32>
    %1 = stablehlo.negate %x : tensor<f32>
    %2 = stablehlo.add %0, %1 : tensor<f32>
    %3 = stablehlo.tanh %2 : tensor<f32>
    return %3 : tensor<f32>
  }
  func.func @other(%x: tensor<f32>) -> tensor<f32> {
    %0 = stablehlo.abs %x : tensor<f32>
    return %0 : tensor<f32>
  }
}
// -----// IR Dump After CSEPass: cse ('func.func' operation: @main) //----- //
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.negate %x : tensor<f32>
  %1 = stablehlo.add %0, %0 : tensor<f32>
  %2 = stablehlo.tanh %1 : tensor<f32>
  return %2 : tensor<f32>
}
// -----// IR Dump After CSEPass: cse ('func.func' operation: @other) //----- //
func.func @other(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.abs %x : tensor<f32>
  return %0 : tensor<f32>
}
// -----// IR Dump After Simplify: simplify{depth=2} ('builtin.module' operation) //----- //
module {
  func.func @main(%x: tensor<f32>) -> tensor<f32> {
    %two = stablehlo.constant dense<2.0> : tensor<f32>
    %0 = stablehlo.negate %x : tensor<f32>
    %1 = stablehlo.multiply %0, %two : tensor<f32>
    %2 = stablehlo.tanh %1 : tensor<f32>
    return %2 : tensor<f32>
  }
}";

/// `serve` hands the variables `w` and `b` to `layer` through `wrapper`; `twice` is given each of them in turn.
pub const VARIABLES_IN_CALLS: &str = r#"
!w = tensor<!tf_type.resource<tensor<2x2xf32>>>
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "w", type = tensor<2x2xf32>, value = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>} : () -> ()
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "b", type = tensor<2x2xf32>, value = dense<0.5> : tensor<2x2xf32>} : () -> ()
  func.func @serve(%w: !w {tf_saved_model.bound_input = @w}, %b: !w {tf_saved_model.bound_input = @b}) -> tensor<2x2xf32>
      attributes {tf_saved_model.exported_names = ["serve"]} {
    %0 = func.call @wrapper(%w, %b) : (!w, !w) -> tensor<2x2xf32>
    %1 = func.call @twice(%w) : (!w) -> tensor<2x2xf32>
    %2 = func.call @twice(%b) : (!w) -> tensor<2x2xf32>
    return %0 : tensor<2x2xf32>
  }
  func.func private @wrapper(%w: !w, %b: !w) -> tensor<2x2xf32> {
    %copy = "tf.Identity"(%b) : (!w) -> !w
    %0 = func.call @layer(%w, %copy) : (!w, !w) -> tensor<2x2xf32>
    return %0 : tensor<2x2xf32>
  }
  func.func private @layer(%w: !w, %b: !w) -> tensor<2x2xf32> {
    %kernel = "tf.ReadVariableOp"(%w) : (!w) -> tensor<2x2xf32>
    %bias = "tf.ReadVariableOp"(%b) : (!w) -> tensor<2x2xf32>
    %negated = "tf.Neg"(%kernel) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %sum = "tf.AddV2"(%negated, %bias) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    return %sum : tensor<2x2xf32>
  }
  func.func private @twice(%v: !w) -> tensor<2x2xf32> {
    %0 = "tf.ReadVariableOp"(%v) : (!w) -> tensor<2x2xf32>
    return %0 : tensor<2x2xf32>
  }
}"#;

pub fn diagram(model: &Arc<Model>, folds: bool) -> Arc<Diagram> {
    Arc::new(Diagram::new(model.clone(), model.main_graph().unwrap(), folds, &Job::default()).unwrap())
}

/// With every group open.
pub fn scene(model: &Arc<Model>) -> Scene {
    let diagram = diagram(model, true);
    let request = Request { style: Style::default(), open: vec![true; diagram.groups.all.len()], only: None };
    Scene::new(diagram, &request, &Job::default()).unwrap()
}
