//! Cuts a part out of a model, to be saved as a model of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Entry, Format, GraphId, Initializer, Model, Name, NodeId, Severity, ValueId};
use tensorscope_core::tensor::{Tensor, export};
use tensorscope_formats::Part;

use crate::runtime::{self, Request, Session, Settings};
use crate::{ModelSource, load};

/// Where a model is cut.
#[derive(Clone, Debug)]
pub struct Cut {
    pub entry: Entry,
    /// The values at which the part starts, besides the entry's own inputs.
    pub from: Vec<ValueId>,
    pub fetches: Vec<ValueId>,
    /// Whether every value that is computed on the way is an output too.
    pub all_values: bool,
}

impl Cut {
    /// Just `nodes`, which lie in one graph. For a single node, that is the smallest model that shows its fault.
    pub fn around(model: &Model, nodes: &[NodeId]) -> Result<Cut> {
        let graph = model.unwrapped_graph(model[*nodes.first().context("no operation is chosen")?].graph);
        let (from, fetches) = runtime::open_ends(model, nodes);
        Ok(Cut { entry: Entry { graph, signature: None }, from, fetches, all_values: false })
    }
}

pub struct Extracted {
    /// The part, as read back from its own bytes.
    pub model: Arc<Model>,
    bytes: Bytes,
    /// For each input of the part, its name there and the value of the original that it stands for.
    pub inputs: Vec<(String, ValueId)>,
}

pub fn extract(model: &Model, cut: &Cut, job: &Job) -> Result<Extracted> {
    job.begin_stage("Cutting the part out");
    let graph = cut.entry.graph;
    let mut feeds = cut.from.clone();
    let entry = with_signature(model, cut.entry);
    let own_inputs = model.entry_inputs(entry);
    feeds.extend(own_inputs.iter().map(|&(_, value)| value).filter(|value| !cut.from.contains(value)));
    let mut nodes = runtime::needs(model, graph, &feeds, &cut.fetches)?.nodes;
    let mut fetches = cut.fetches.clone();
    if cut.all_values {
        let known: FxHashSet<ValueId> = feeds.iter().chain(&fetches).copied().collect();
        let computed = nodes.iter().flat_map(|&node| &model[node].outputs);
        fetches.extend(computed.filter(|&&value| !known.contains(&value) && is_data(model, value)));
    }
    ensure!(!fetches.is_empty(), "the part has no outputs");
    if nodes.iter().any(|&node| model[node].operands().any(|value| is_handle(model, value))) {
        nodes.extend(initializers(model, graph));
    }
    let inputs = keyed(model, &feeds, &own_inputs, "input");
    let outputs = keyed(model, &fetches, &model.entry_outputs(entry), "output");
    let part = Part::new(model, graph, &nodes, &inputs, &outputs)?;
    let bytes = joined(part.write(model)?);
    model.ensure_unchanged()?;

    let saved = load(ModelSource::Bytes { name: "the part", bytes: bytes.clone() }, job)?;
    if let Some(loss) = saved.diagnostics.iter().find(|found| found.severity == Severity::Error) {
        anyhow::bail!("the part would not be a sound file: {}", loss.message);
    }
    let inputs = input_names(model, &part, &saved)?;
    Ok(Extracted { model: saved, bytes, inputs })
}

/// A graph's inputs and outputs keep the keys that a signature gives them.
fn with_signature(model: &Model, entry: Entry) -> Entry {
    let signature = entry.signature.or_else(|| model.signatures.iter().position(|known| known.graph == entry.graph));
    Entry { signature, ..entry }
}

pub(crate) fn joined(mut pieces: Vec<Bytes>) -> Bytes {
    if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() }
}

fn is_handle(model: &Model, value: ValueId) -> bool {
    model[value].ty.dtype.is_some_and(|dtype| dtype.is_handle())
}

fn is_data(model: &Model, value: ValueId) -> bool {
    !model.is_control(value) && !is_handle(model, value) && model[value].stored().is_none()
}

/// Variables and tables are filled by nodes to which no edge leads.
fn initializers(model: &Model, graph: GraphId) -> impl Iterator<Item = NodeId> {
    model.modules[model[graph].module as usize].initializers.iter().filter_map(|initializer| match initializer {
        Initializer::Node(node) => Some(*node),
        Initializer::Function(_) => None,
    })
}

/// Each value under the key that it has among `known`, or else under its short name.
fn keyed(model: &Model, values: &[ValueId], known: &[(&str, ValueId)], fallback: &str) -> Vec<(Name, ValueId)> {
    let keys: FxHashMap<ValueId, &str> = known.iter().rev().map(|&(key, value)| (value, key)).collect();
    let mut taken: FxHashSet<Name> = known.iter().map(|&(key, _)| key.into()).collect();
    let mut seen = FxHashSet::default();
    let mut ends = Vec::new();
    for &value in values.iter().filter(|&&value| seen.insert(value)) {
        let key = keys.get(&value).map(Name::new).unwrap_or_else(|| {
            let mut key = model.short_name(value).clone();
            while key.is_empty() || !taken.insert(key.clone()) {
                key = format!("{key}_{fallback}").into();
            }
            key
        });
        ends.push((key, value));
    }
    ends
}

fn input_names(model: &Model, part: &Part, saved: &Model) -> Result<Vec<(String, ValueId)>> {
    let entry = with_signature(saved, saved.find_entry(None)?);
    let listed = saved.entry_inputs(entry);
    ensure!(
        listed.len() == part.inputs.len(),
        "the part would have {} inputs, not {}",
        listed.len(),
        part.inputs.len()
    );
    // A GraphDef lists its placeholders in the order of the nodes that they stand for.
    let mut originals: Vec<ValueId> = part.inputs.iter().map(|&(_, value)| value).collect();
    if saved.format == Format::GraphDef {
        originals.sort();
    }
    let named = listed.into_iter().zip(originals);
    Ok(named.map(|((name, _), value)| (name.to_owned(), model.unwrapped_value(value))).collect())
}

impl Extracted {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The part's inputs as the original computes them from `feeds`.
    pub fn run_to_inputs(
        &self,
        original: &Arc<Model>,
        graph: GraphId,
        feeds: Vec<(ValueId, Tensor)>,
        settings: Settings,
        job: &Job,
    ) -> Result<Vec<Tensor>> {
        job.begin_stage("Running up to the part");
        let fetches = self.inputs.iter().map(|&(_, value)| value).collect();
        Session::new(original.clone(), settings)?.run(&Request { graph, feeds, fetches }, job)
    }

    /// Where `save` puts the inputs of a part at `path`.
    pub fn inputs_path(path: &Path) -> PathBuf {
        path.with_extension("inputs.npz")
    }

    /// `inputs` has a tensor for each of the part's inputs, if they are known.
    pub fn save(&self, path: &Path, inputs: Option<&[Tensor]>) -> Result<()> {
        export::write_atomically(path, |out| Ok(out.write_all(&self.bytes)?))?;
        let Some(tensors) = inputs else { return Ok(()) };
        let named: Vec<(&str, &Tensor)> = self.inputs.iter().map(|(name, _)| name.as_str()).zip(tensors).collect();
        export::save(&Self::inputs_path(path), &named)
    }
}

#[cfg(test)]
mod tests {
    use tensorscope_core::tensor::DType;
    use tensorscope_formats::samples;

    use super::*;
    use crate::feeds;

    fn open(bytes: impl Into<Bytes>) -> Arc<Model> {
        load(ModelSource::Bytes { name: "test", bytes: bytes.into() }, &Job::default()).unwrap()
    }

    fn run(model: &Arc<Model>, graph: GraphId, feeds: Vec<(ValueId, Tensor)>, fetches: Vec<ValueId>) -> Vec<Tensor> {
        let mut session = Session::new(model.clone(), Settings::default()).unwrap();
        session.run(&Request { graph, feeds, fetches }, &Job::default()).unwrap()
    }

    fn random_feeds(model: &Model, entry: Entry) -> Vec<(ValueId, Tensor)> {
        let inputs = model.entry_inputs(entry).into_iter();
        inputs.map(|(_, value)| (value, feeds::parse("random", &model[value].ty).unwrap())).collect()
    }

    /// The part, fed with the whole's values, gives the whole's value of each fetch among its outputs.
    fn check(model: &Arc<Model>, cut: &Cut) -> Extracted {
        let job = Job::default();
        let graph = cut.entry.graph;
        let part = extract(model, cut, &job).unwrap();
        let feeds = random_feeds(model, cut.entry);
        let inputs = part.run_to_inputs(model, graph, feeds.clone(), Settings::default(), &job).unwrap();
        let entry = part.model.find_entry(None).unwrap();
        let names = part.inputs.iter().map(|(name, _)| part.model.find_feed(entry, name).unwrap());
        let mut outputs: Vec<_> = part.model.entry_outputs(entry).into_iter().map(|(_, value)| value).collect();
        // A GraphDef lists no outputs, but keeps the names.
        if !model[graph].sequential {
            outputs
                .extend(cut.fetches.iter().filter_map(|&value| part.model.find_fetch(entry, &model[value].name).ok()));
        }
        let got = run(&part.model, entry.graph, names.zip(inputs).collect(), outputs);
        for expected in run(model, graph, feeds, cut.fetches.clone()) {
            let is_same = |got: &Tensor| got.shape() == expected.shape() && got.bytes().ok() == expected.bytes().ok();
            assert!(got.iter().any(is_same), "{cut:?}");
        }
        part
    }

    const FUNCTIONS: &str = r#"
        #map = affine_map<(i) -> (i)>
        module {
          func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<2xf32> {
            %c = stablehlo.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
            %0 = stablehlo.add %x, %c : tensor<4xf32>
            %1:2 = call @pair(%0, %y) {note = "%1#1"} : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
            %2 = stablehlo.multiply %1#0, %1#1 : tensor<4xf32>
            %3 = stablehlo.slice %2 [1:3] : (tensor<4xf32>) -> tensor<2xf32>
            return %3 : tensor<2xf32>
          }
          func.func private @pair(%a: tensor<4xf32>, %b: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
            %0 = stablehlo.subtract %a, %b : tensor<4xf32>
            return %0, %a : tensor<4xf32>, tensor<4xf32>
          }
        }"#;

    const ISLANDS: &str = r#"
        func.func @main(%x: tensor<3xf32>) -> tensor<*xf32> {
          %r = tf_executor.graph {
            %a, %ca = tf_executor.island wraps "tf.Neg"(%x) : (tensor<3xf32>) -> tensor<*xf32>
            %b, %cb = tf_executor.island wraps "tf.Exp"(%a) : (tensor<*xf32>) -> tensor<*xf32>
            %c, %cc = tf_executor.island wraps "tf.AddV2"(%a, %b) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
            tf_executor.fetch %c : tensor<*xf32>
          }
          return %r : tensor<*xf32>
        }"#;

    const NODES: &str = r#"
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "shape" value { shape { dim { size: 2 } dim { size: 3 } } } } }
        node { name: "rows" op: "Unpack" input: "x" attr { key: "T" value { type: DT_FLOAT } } attr { key: "num" value { i: 2 } } }
        node { name: "exp" op: "Exp" input: "rows:1" attr { key: "T" value { type: DT_FLOAT } }
               attr { key: "_class" value { list { s: "loc:@x" } } } }
        node { name: "sum" op: "AddV2" input: "rows" input: "exp" attr { key: "T" value { type: DT_FLOAT } } }"#;

    #[test]
    fn random_parts_give_the_values_of_the_whole() {
        let mut random = fastrand::Rng::with_seed(7);
        let files =
            ["shapes", "shapes-float", "shapes-int8", "shapes-onnx"].map(|name| samples::find(name).unwrap().bytes);
        for bytes in files.into_iter().chain([FUNCTIONS, ISLANDS, NODES].map(str::as_bytes)) {
            let model = open(bytes);
            let entry = model.find_entry(None).unwrap();
            let [inputs, outputs] = [model.entry_inputs(entry), model.entry_outputs(entry)]
                .map(|ends| ends.into_iter().map(|(_, value)| value).collect::<Vec<_>>());
            let mut nodes = runtime::needs(&model, entry.graph, &inputs, &outputs).unwrap().nodes;
            nodes.retain(|&node| model[node].outputs.iter().any(|&value| is_data(&model, value)));
            for _ in 0..8 {
                let start = random.usize(..nodes.len());
                check(&model, &Cut::around(&model, &nodes[start..=random.usize(start..nodes.len())]).unwrap());
            }
        }
    }

    #[test]
    fn an_onnx_part_lists_its_inputs_in_the_order_of_the_cut() {
        let model = open(samples::find("shapes-onnx").unwrap().bytes);
        let entry = model.find_entry(None).unwrap();
        let [later, earlier, sum] =
            ["block4.pointwise", "block3", "block4"].map(|path| model.find_fetch(entry, path).unwrap());
        let part = check(&model, &Cut { entry, from: vec![later, earlier], fetches: vec![sum], all_values: false });
        assert!(part.inputs.iter().all(|(name, value)| model[*value].name == *name), "{:?}", part.inputs);
        assert_eq!((part.model.nodes.len(), part.model.values.len()), (1, 3));
    }

    #[test]
    fn all_values_become_outputs_and_keep_their_indices() {
        let model = open(samples::find("transformer-int8").unwrap().bytes);
        let entry = model.find_entry(None).unwrap();
        let fetches = model[entry.graph].outputs.clone();
        let part = check(&model, &Cut { entry, from: Vec::new(), fetches, all_values: true });
        let names = |model: &Model| model.values.iter().map(|value| value.name.clone()).collect::<Vec<_>>();
        assert_eq!(names(&part.model), names(&model));
        assert_eq!(part.model.signatures[0].name, "serving_default");
        assert_eq!(part.model.signatures[0].inputs[0].0, model.signatures[0].inputs[0].0);
        assert_eq!(part.model.signatures[0].outputs.len(), model.nodes.len());
    }

    #[test]
    fn one_operation_takes_only_its_own_weights() {
        let model = open(samples::find("shapes-float").unwrap().bytes);
        let layer = model.node_ids().find(|&node| model[node].op.name == "CONV_2D").unwrap();
        let part = check(&model, &Cut::around(&model, &[layer]).unwrap());
        assert_eq!((part.model.nodes.len(), part.model.values.len()), (1, 4));
        assert!(part.model.values.iter().all(|value| value.ty.dtype == Some(DType::F32)));
        assert!(part.size() < model.file_bytes as usize / 4);
    }

    #[test]
    fn a_cut_through_the_results_of_one_operation_is_refused() {
        let model = open(NODES);
        let entry = model.find_entry(None).unwrap();
        let from = vec![model.find_feed(entry, "rows:1").unwrap()];
        let cut = Cut { entry, from, fetches: model[entry.graph].outputs.clone(), all_values: false };
        let error = extract(&model, &cut, &Job::default()).err().unwrap().to_string();
        assert!(error.contains("\"rows:1\" cannot be an input"), "{error}");
    }
}
