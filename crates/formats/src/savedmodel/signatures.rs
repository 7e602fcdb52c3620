//! A MetaGraph's signatures: the names under which it is served.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use smol_str::format_smolstr;

use crate::graphdef::{Reader, Scope};
use tensorscope_core::model::{Attr, Diagnostic, Model, Name, SIGNATURE_DEFAULT, Signature, ValueId};
use tensorscope_core::protobuf::messages::{SignatureEntry, TensorInfo, TensorInfoEntry, TensorProto};
use tensorscope_core::protobuf::tensor;

/// Signatures and their keys are sorted, because a map's order in the file is arbitrary.
pub(super) fn add(reader: &mut Reader, scope: &Scope, entries: &[SignatureEntry]) {
    let mut served: Vec<_> = entries.iter().filter(|entry| !entry.key.starts_with("__saved_model_")).collect();
    served.sort_by_key(|entry| &entry.key);
    let mut defaults: BTreeMap<ValueId, Vec<Option<&TensorProto>>> = BTreeMap::new();
    for entry in served {
        let Some(definition) = &entry.value else { continue };
        let name = match reader.module {
            0 => Name::new(&entry.key),
            module => format_smolstr!("{}:{}", module + 1, entry.key),
        };
        let inputs = values(reader, scope, &name, &definition.inputs);
        let outputs = values(reader, scope, &name, &definition.outputs);
        for info in definition.outputs.iter().filter_map(|entry| entry.value.as_ref()) {
            adopt_shape(reader, scope, info);
        }
        let by_key: BTreeMap<&str, &TensorProto> =
            definition.defaults.iter().filter_map(|entry| Some((&*entry.key, entry.value.as_ref()?))).collect();
        for (key, input) in &inputs {
            defaults.entry(*input).or_default().push(by_key.get(key.as_str()).copied());
        }
        reader.model.signatures.push(Signature { name, graph: scope.graph, inputs, outputs });
    }
    let model = &mut reader.model;
    for (input, given) in defaults {
        if let Err(error) = set_default(model, input, &given, reader.source) {
            let message = format!("the default value of {:?} is not used: {error}", model[input].name);
            model.diagnostics.push(Diagnostic::warning(message));
        }
    }
}

/// Puts the default on the input's placeholder, where a run finds it. `given` has one entry for each signature that
/// takes the input; they must agree, since a run does not know which signature it serves.
fn set_default(
    model: &mut Model,
    input: ValueId,
    given: &[Option<&TensorProto>],
    source: Option<&Bytes>,
) -> Result<()> {
    let Some(&proto) = given.iter().flatten().next() else { return Ok(()) };
    ensure!(given.iter().all(|&other| other == Some(proto)), "the signatures that share the input differ on it");
    let placeholder = model[input].producer().filter(|&node| model[node].op.name.starts_with("Placeholder"));
    let placeholder = placeholder.context("the input is no placeholder")?;
    let (default, ty) = (tensor::constant(proto.clone(), source)?, &model[input].ty);
    let fits = ty.dtype.is_none_or(|dtype| dtype == default.dtype()) && ty.shape.accepts(default.shape());
    ensure!(fits, "it is {default:?}, but the input is {ty}");
    model[placeholder].attrs.push(SIGNATURE_DEFAULT, Attr::Tensor(default));
    Ok(())
}

fn values(reader: &mut Reader, scope: &Scope, signature: &str, entries: &[TensorInfoEntry]) -> Vec<(Name, ValueId)> {
    let mut entries: Vec<_> = entries.iter().filter_map(|entry| Some((&entry.key, entry.value.as_ref()?))).collect();
    entries.sort_by_key(|&(key, _)| key);
    let mut values = Vec::new();
    for (key, name) in entries.into_iter().flat_map(|(key, info)| components(key, info)) {
        match scope.value(&reader.model, name) {
            Some(value) => values.push((key, value)),
            None => {
                let message = format!("signature {signature:?}: {key:?} is the value {name:?}, which is missing");
                reader.model.diagnostics.push(Diagnostic::warning(message));
            }
        }
    }
    values
}

/// The key and the value's name of each tensor: a sparse or ragged one consists of several.
fn components<'a>(key: &str, info: &'a TensorInfo) -> Vec<(Name, &'a str)> {
    if let Some(sparse) = &info.coo_sparse {
        let parts = [
            ("indices", &sparse.indices_tensor_name),
            ("values", &sparse.values_tensor_name),
            ("dense_shape", &sparse.dense_shape_tensor_name),
        ];
        return parts.map(|(part, name)| (format_smolstr!("{key}.{part}"), name.as_str())).into();
    }
    match &info.composite_tensor {
        Some(composite) => {
            let parts = composite.components.iter().enumerate();
            parts.map(|(index, part)| (format_smolstr!("{key}.{index}"), part.name.as_str())).collect()
        }
        None => vec![(key.into(), &info.name)],
    }
}

/// An output whose node says nothing of its shape takes the signature's.
fn adopt_shape(reader: &mut Reader, scope: &Scope, info: &TensorInfo) {
    let (Some(value), Some(shape)) = (scope.value(&reader.model, &info.name), &info.tensor_shape) else { return };
    let ty = reader.model[value].ty.clone();
    // Old exporters leave the shape empty when they do not know it, so an empty one proves nothing.
    if ty.shape.rank().is_none() && !shape.dim.is_empty() {
        reader.model[value].ty = reader.value_type(Some(&ty), Some(tensor::shape(shape)));
        reader.model[value].inferred = true;
    }
}
