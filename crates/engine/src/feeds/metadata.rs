//! What a tflite file's metadata says about preparing its inputs.

use tensorscope_core::model::{Attr, Model, ValueId};

use super::Normalization;

/// How pictures are to be normalized for `input`. Plain integers take a picture's own numbers, whatever is declared.
pub fn declared_normalization(model: &Model, input: ValueId) -> Option<Normalization> {
    let subgraphs = model.metadata.get("TFLITE_METADATA")?.as_dict()?.get("subgraph_metadata")?.as_list()?;
    let value = &model[input];
    if value.ty.quantization.is_none() && !value.ty.dtype?.is_float() {
        return None;
    }
    let position = model[value.graph].inputs.iter().position(|&own| own == input)?;
    let inputs = subgraphs.get(value.graph.index())?.as_dict()?.get("input_tensor_metadata")?.as_list()?;
    let units = inputs.get(position)?.as_dict()?.get("process_units")?.as_list()?;
    let options = units.iter().find_map(|unit| unit.as_dict()?.get("options")?.as_dict()?.get("Normalization"))?;
    let mean = per_channel(options.as_dict()?.get("mean")?)?;
    let deviation = per_channel(options.as_dict()?.get("std")?)?;
    let is_usable = mean.iter().all(|mean| mean.is_finite()) && deviation.iter().all(|deviation| deviation.is_normal());
    is_usable.then_some(Normalization::Standardized { mean, deviation })
}

/// One number stands for all three channels.
fn per_channel(attr: &Attr) -> Option<[f32; 3]> {
    match attr.as_floats()?[..] {
        [all] => Some([all as f32; 3]),
        [red, green, blue] => Some([red as f32, green as f32, blue as f32]),
        _ => None,
    }
}
