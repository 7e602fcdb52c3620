//! Reads the modules that PyTorch's two ONNX exporters record.
//!
//! The older one names a node `/layer1/layer1.0/conv1/Conv`. The newer one gives it a property `namespace`, such as
//! `: Net/layer1: nn.Sequential/layer1.0: Block/conv2d: aten.conv2d.default`.

use super::litert_torch::Level;
use crate::model::{Model, NODE_METADATA, Node};

/// For a module whose class the file does not tell.
const ANY_CLASS: &str = "Module";

/// What ONNX Runtime's quantizer appends to a value's name, for the node that converts it.
const DERIVATIONS: [(&str, &str); 2] = [("_QuantizeLinear", "quantize"), ("_DequantizeLinear", "dequantize")];

pub fn derivation(node: &Node) -> Option<&'static str> {
    DERIVATIONS.iter().find(|(ending, _)| node.name.ends_with(ending)).map(|&(_, word)| word)
}

/// The modules around `node`, outermost first.
pub fn levels(node: &Node) -> Option<Vec<Level<'_>>> {
    let modules: Vec<(&str, &str)> = match namespace(node) {
        Some(namespace) => {
            namespace.rsplit_once('/')?.0.split('/').filter_map(|level| level.split_once(": ")).collect()
        }
        None => {
            let (path, _) = node.name.strip_prefix('/').map(|path| path.rsplit_once('/').unwrap_or_default())?;
            path.split('/').filter(|module| !module.is_empty()).map(|module| (module, ANY_CLASS)).collect()
        }
    };
    let mut levels = Vec::new();
    if namespace(node).is_none() {
        levels.push(Level { class: "Model", attribute: "" });
    }
    let mut outer = "";
    for (module, class) in modules {
        // A module's name may repeat that of the module around it, and holds those of the lists between them.
        let own = module.strip_prefix(outer).and_then(|rest| rest.strip_prefix('.')).unwrap_or(module);
        let mut attributes = own.split('.');
        let attribute = attributes.next_back()?;
        levels.extend(attributes.map(|attribute| Level { class: ANY_CLASS, attribute }));
        levels.push(Level { class: class.rsplit('.').next()?, attribute });
        outer = module;
    }
    Some(levels)
}

fn namespace(node: &Node) -> Option<&str> {
    node.attrs.get(NODE_METADATA)?.as_dict()?.get("namespace")?.as_str()
}

fn convolution_weights<'a>(model: &'a Model, node: &Node) -> Option<&'a str> {
    let weights = (*node.inputs.get(if node.op.name == "QLinearConv" { 3 } else { 1 })?)?;
    node.op.name.contains("Conv").then_some(&model[weights].name)
}

/// The newer exporter lists a convolution under the normalization that it folded in, and only its weights still name
/// its own module.
pub fn folded_convolution<'a>(model: &'a Model, node: &Node, levels: &[Level<'a>]) -> Option<Vec<Level<'a>>> {
    let (_, outer) = levels.split_last().filter(|(last, _)| last.class.contains("Norm"))?;
    let attribute = convolution_weights(model, node)?.strip_suffix(".weight")?.rsplit('.').next()?;
    Some([outer, &[Level { class: ANY_CLASS, attribute }]].concat())
}

/// Whether the node's result may also hold the work of a later module. The older exporter folds a normalization into
/// new weights, and an optimizer gives a fused node the result of the last that it replaced.
pub fn may_do_more(model: &Model, node: &Node) -> bool {
    if namespace(node).is_some() {
        return node.op.name.contains("Fused");
    }
    let scope = |name: &str| name.rfind('/').map(|end| name[..end].to_owned());
    let result = node.outputs.first().and_then(|&result| scope(&model[result].name));
    result.is_some_and(|result| Some(result) != scope(&node.name))
        || convolution_weights(model, node).is_some_and(|weights| weights.starts_with("onnx::"))
}
