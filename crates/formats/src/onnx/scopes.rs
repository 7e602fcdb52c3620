//! The PyTorch modules that the two exporters record, as a `scope/path/name`.

use tensorscope_core::model::Name;
use tensorscope_core::protobuf::onnx::StringStringEntryProto;

/// None where the node's own name serves as it is.
pub fn scoped_name(name: &str, properties: &[StringStringEntryProto]) -> Option<Name> {
    // The newer exporter writes `: Net/block: Block/block.conv: Conv2d/conv2d: aten.conv2d.default`.
    if let Some(namespace) = properties.iter().find(|entry| entry.key() == "namespace") {
        let (modules, _) = str::from_utf8(namespace.value()).ok()?.rsplit_once('/')?;
        return Some(join(modules.split('/').filter_map(|level| Some(level.split_once(": ")?.0)), name));
    }
    // The older one names the node `/block/block.0/conv/Conv`.
    let path = name.strip_prefix('/')?;
    let (modules, own) = path.rsplit_once('/').unwrap_or(("", path));
    Some(join(modules.split('/'), own))
}

/// A module's name may repeat that of the module around it, and is cut down to what it adds.
fn join<'a>(modules: impl Iterator<Item = &'a str>, own: &'a str) -> Name {
    let mut levels = Vec::new();
    let mut outer = "";
    for module in modules.filter(|module| !module.is_empty()) {
        levels.push(module.strip_prefix(outer).and_then(|rest| rest.strip_prefix('.')).unwrap_or(module));
        outer = module;
    }
    levels.push(own);
    levels.join("/").into()
}
