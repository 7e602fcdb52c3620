//! The operators that parse `tf.Example` and `tf.SequenceExample`.
//!
//! They differ only in where they take their keys from. Types come from the node's outputs, which have them in every
//! format, while the `tf` dialect lacks the attributes.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::runtime::ops::tf::operands::{by_part, index_vector, scalar_string};
use crate::runtime::shape::{Dim, Inferred, Site};
use crate::runtime::{Call, Op, OpTable, Outputs};
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::{DType, Shape, Tensor};
use tensorscope_kernels::array::{self, Ragged};
use tensorscope_kernels::text::example::Batch;

pub const OPS: OpTable = &[
    Op::new("ParseExample", parse_example)
        .shape(|site| parse_example_shapes(site, "Nsparse", &site.dims_of_rank(0, 1)?)),
    Op::new("ParseExampleV2", parse_example_v2).shape(|site| parse_example_shapes(site, "num_sparse", site.dims(0)?)),
    Op::new("ParseSequenceExample", parse_sequence),
    Op::new("ParseSequenceExampleV2", parse_sequence_v2),
    Op::new("ParseSingleExample", parse_single_example).shape(|site| parse_example_shapes(site, "num_sparse", &[])),
    Op::new("ParseSingleSequenceExample", parse_single_sequence),
];

/// The features that are wanted, by the form of their results.
#[derive(Default)]
struct Keys {
    sparse: Vec<Bytes>,
    dense: Vec<Bytes>,
    ragged: Vec<Bytes>,
}

impl Keys {
    /// From the three vectors among the inputs that begin at `first`.
    fn of_vectors(call: &Call, first: usize) -> Result<Keys> {
        let list = |index| anyhow::Ok(call.input(first + index)?.strings()?.to_vec());
        Ok(Keys { sparse: list(0)?, dense: list(1)?, ragged: list(2)? })
    }

    /// From one scalar input for each key.
    fn of_scalars(call: &Call, first: usize, sparse: usize, dense: usize) -> Result<Keys> {
        let list = |first: usize, count| {
            (0..count).map(|index| scalar_string(call.input(first + index)?).cloned()).collect::<Result<_>>()
        };
        Ok(Keys { sparse: list(first, sparse)?, dense: list(first + sparse, dense)?, ragged: Vec::new() })
    }

    fn of_attrs(call: &Call, prefix: &str) -> Result<Keys> {
        let list = |kind| string_list(call, &format!("{prefix}{kind}_keys"));
        Ok(Keys { sparse: list("sparse")?, dense: list("dense")?, ragged: Vec::new() })
    }
}

fn list_attr<T>(call: &Call, key: &str, read: fn(&Attr) -> Option<T>) -> Result<Vec<T>> {
    let items = call.attr_or::<&[Attr]>(key, &[])?.iter().map(read).collect::<Option<_>>();
    items.with_context(|| format!("the attribute {key} holds something unexpected"))
}

fn string_list(call: &Call, key: &str) -> Result<Vec<Bytes>> {
    list_attr(call, key, |attr| attr.as_bytes().map(Bytes::copy_from_slice))
}

fn shapes(call: &Call, key: &str) -> Result<Vec<Shape>> {
    list_attr(call, key, Attr::as_shape)
}

/// Gathers the outputs in the order that all these operators share.
struct Parser<'a, 'b> {
    call: &'b Call<'a>,
    batch: Batch,
    /// The input is a scalar, so results have no batch axis.
    single: bool,
    outputs: Outputs,
}

impl<'a, 'b> Parser<'a, 'b> {
    fn new(call: &'b Call<'a>, decode: fn(&Tensor) -> Result<Batch>) -> Result<Self> {
        let serialized = call.input(0)?;
        Ok(Parser { call, batch: decode(serialized)?, single: serialized.rank() == 0, outputs: Outputs::new() })
    }

    /// The element type of the output that comes `ahead` after the next.
    fn dtype(&self, ahead: usize) -> Result<DType> {
        self.call.output_dtype(self.outputs.len() + ahead)
    }

    fn push_batched(&mut self, tensor: Tensor) -> Result<()> {
        self.outputs.push(if self.single { tensor.reshaped(&tensor.shape()[1..])? } else { tensor });
        Ok(())
    }

    fn sparse(&mut self, keys: &[Bytes], read: fn(&Batch, &[u8], DType) -> Result<Ragged>) -> Result<()> {
        let mut parts = Vec::new();
        for (index, key) in keys.iter().enumerate() {
            let ragged = read(&self.batch, key, self.dtype(keys.len() + index)?)?;
            let [indices, values, shape] = ragged.to_sparse()?;
            if self.single {
                let indices = array::slice_signed(&indices, &[0, 1], &[-1, -1])?;
                parts.push([indices, values, array::slice_signed(&shape, &[1], &[-1])?]);
            } else {
                parts.push([indices, values, shape]);
            }
        }
        self.outputs.extend(by_part(&parts));
        Ok(())
    }

    /// All values, then all splits of each level.
    fn ragged(
        &mut self,
        keys: &[Bytes],
        levels: usize,
        read: fn(&Batch, &[u8], DType) -> Result<Ragged>,
    ) -> Result<()> {
        let mut all = Vec::new();
        for key in keys {
            let ragged = read(&self.batch, key, self.dtype(0)?)?;
            self.outputs.push(ragged.values.clone());
            all.push(ragged);
        }
        // Without a batch axis the outermost splits divide nothing. TensorFlow then leaves them empty for an Example,
        // and a scalar that it never sets for a sequence.
        let unused_shape: &[usize] = if self.batch.holds_sequences() { &[] } else { &[0] };
        for level in 0..levels {
            for ragged in &all {
                let dtype = self.dtype(0)?;
                let is_unused = self.single && level == 0;
                let splits = if is_unused {
                    Tensor::zeros(dtype, unused_shape)
                } else {
                    index_vector(&ragged.splits[level], dtype)
                };
                self.outputs.push(splits?);
            }
        }
        Ok(())
    }

    /// An Example's features, or a sequence's context. The defaults are the inputs from `first_default` on.
    fn features(&mut self, keys: &Keys, shapes_key: &str, first_default: usize) -> Result<()> {
        let shapes = shapes(self.call, shapes_key)?;
        ensure!(
            shapes.len() == keys.dense.len(),
            "there are {} dense keys, but {} shapes",
            keys.dense.len(),
            shapes.len()
        );
        self.sparse(&keys.sparse, Batch::ragged)?;
        for (index, (key, shape)) in keys.dense.iter().zip(&shapes).enumerate() {
            self.push_batched(self.batch.dense(key, shape, self.call.input(first_default + index)?)?)?;
        }
        self.ragged(&keys.ragged, 1, Batch::ragged)
    }

    /// A sequence's feature lists. `is_optional` tells by its position whether a dense one may be missing.
    fn lists(&mut self, keys: &Keys, is_optional: &dyn Fn(usize) -> bool, with_lengths: bool) -> Result<()> {
        let shapes = shapes(self.call, "feature_list_dense_shapes")?;
        ensure!(
            shapes.len() == keys.dense.len(),
            "there are {} dense lists, but {} shapes",
            keys.dense.len(),
            shapes.len()
        );
        self.sparse(&keys.sparse, Batch::ragged_list)?;
        let mut all_lengths = Vec::new();
        for (index, (key, shape)) in keys.dense.iter().zip(&shapes).enumerate() {
            let shape = shape
                .to_fixed()
                .with_context(|| format!("the shape [{shape}] of a feature list is not fully known"))?;
            let [values, lengths] = self.batch.dense_list(key, self.dtype(0)?, &shape, is_optional(index))?;
            self.push_batched(values)?;
            if with_lengths {
                all_lengths.push(lengths);
            }
        }
        for lengths in all_lengths {
            self.push_batched(lengths)?;
        }
        self.ragged(&keys.ragged, 2, Batch::ragged_list)
    }

    fn finish(self) -> Result<Outputs> {
        let made = self.outputs.len();
        let declared = self.call.output_count();
        ensure!(made == declared, "the keys call for {made} outputs, but the node has {declared}");
        Ok(self.outputs)
    }
}

fn examples(call: &Call, keys: &Keys, first_default: usize) -> Result<Outputs> {
    let mut parser = Parser::new(call, Batch::of_examples)?;
    parser.features(keys, "dense_shapes", first_default)?;
    parser.finish()
}

fn parse_example(call: &mut Call) -> Result<Outputs> {
    call.input(0)?.dims::<1>()?;
    let dense = shapes(call, "dense_shapes")?.len();
    let sparse = call.output_count().saturating_sub(dense) / 3;
    examples(call, &Keys::of_scalars(call, 2, sparse, dense)?, 2 + sparse + dense)
}

fn parse_example_v2(call: &mut Call) -> Result<Outputs> {
    examples(call, &Keys::of_vectors(call, 2)?, 5)
}

fn parse_single_example(call: &mut Call) -> Result<Outputs> {
    scalar_string(call.input(0)?)?;
    examples(call, &Keys::of_attrs(call, "")?, 1)
}

fn parse_sequence(call: &mut Call) -> Result<Outputs> {
    call.input(0)?.dims::<1>()?;
    let lists = Keys::of_attrs(call, "feature_list_")?;
    let optional = string_list(call, "feature_list_dense_missing_assumed_empty")?;
    let mut parser = Parser::new(call, Batch::of_sequences)?;
    parser.features(&Keys::of_attrs(call, "context_")?, "context_dense_shapes", 2)?;
    parser.lists(&lists, &|index| optional.contains(&lists.dense[index]), true)?;
    parser.finish()
}

fn parse_sequence_v2(call: &mut Call) -> Result<Outputs> {
    let lists = Keys::of_vectors(call, 5)?;
    let optional = call.input(8)?.elements::<u8>()?;
    ensure!(
        optional.len() == lists.dense.len(),
        "each dense feature list needs a flag that says whether it may be missing"
    );
    let mut parser = Parser::new(call, Batch::of_sequences)?;
    parser.features(&Keys::of_vectors(call, 2)?, "context_dense_shapes", 9)?;
    parser.lists(&lists, &|index| optional[index] != 0, true)?;
    parser.finish()
}

fn parse_single_sequence(call: &mut Call) -> Result<Outputs> {
    scalar_string(call.input(0)?)?;
    let count = |key| call.attr_or(key, 0usize);
    let context = Keys::of_scalars(call, 2, count("Ncontext_sparse")?, count("Ncontext_dense")?)?;
    let first_list = 2 + context.sparse.len() + context.dense.len();
    let lists = Keys::of_scalars(call, first_list, count("Nfeature_list_sparse")?, count("Nfeature_list_dense")?)?;
    let optional = call.input(1)?.strings()?;
    let mut parser = Parser::new(call, Batch::of_sequences)?;
    parser.features(&context, "context_dense_shapes", first_list + lists.sparse.len() + lists.dense.len())?;
    parser.lists(&lists, &|index| optional.contains(&lists.dense[index]), false)?;
    parser.finish()
}

fn parse_example_shapes(site: &Site, sparse_count_key: &str, batch: &[Dim]) -> Inferred {
    let sparse = site.attr::<usize>(sparse_count_key)?.min(site.output_count());
    let rank = Some(batch.len() + 1);
    let sparse_parts = [Shape::ranked([None, rank]), Shape::ranked([None]), Shape::ranked([rank])];
    let dense = site.attr::<&[Attr]>("dense_shapes")?.iter().map(|shape| {
        shape.as_shape().and_then(|shape| Some(Shape::ranked([batch, shape.dims()?].concat()))).unwrap_or_default()
    });
    Ok(sparse_parts.into_iter().flat_map(|shape| std::iter::repeat_n(shape, sparse)).chain(dense).collect())
}
