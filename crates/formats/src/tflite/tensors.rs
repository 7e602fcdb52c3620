//! A subgraph's tensors: names, types, quantization, and constants that stay in the file until someone looks.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::buffers::Buffers;
use super::{payload, schema};
use crate::damage::{Damage, Read};
use crate::flatbuffer::{Buffer, Table, Tables};
use tensorscope_core::model::{Content, Name};
use tensorscope_core::tensor::{Constant, DType, Dims, Granularity, Quantization, Scales, Shape, Tensor, ValueType};

// The slots of a `Tensor`.
const SHAPE: usize = 0;
const TYPE: usize = 1;
const BUFFER: usize = 2;
const NAME: usize = 3;
const QUANTIZATION: usize = 4;
const IS_VARIABLE: usize = 5;
const SPARSITY: usize = 6;
const SHAPE_SIGNATURE: usize = 7;
pub const HAS_RANK: usize = 8;
const EXTERNAL_BUFFER: usize = 10;

// The slots of its `QuantizationParameters`.
const MIN: usize = 0;
const MAX: usize = 1;
const SCALES: usize = 2;
const ZERO_POINTS: usize = 3;
const DETAILS_KIND: usize = 4;
const DETAILS: usize = 5;
const QUANTIZED_AXIS: usize = 6;

// The slots of the details. The last holds a block's shape, or the axes that have scales.
const SCALES_TENSOR: usize = 0;
const ZERO_POINTS_TENSOR: usize = 1;
const BLOCK_SIZE: usize = 2;
const BLOCK_AXES: usize = 3;

// The kinds of details.
const BLOCKWISE: u8 = 2;
const MULTI_AXIS: u8 = 3;

#[derive(Default)]
pub struct TensorInfo {
    pub name: Name,
    pub ty: ValueType,
    pub content: Content,
    /// What is wrong with the tensor, though nothing was lost.
    pub oddity: Option<String>,
    /// The meaning of its elements is unknown, so computing with them could give a wrong result.
    pub is_opaque: bool,
    pub damage: Option<Damage>,
    /// A scale that is given for a type that cannot have one.
    pub stray_quantization: Option<Arc<Quantization>>,
}

/// Reads as much of a tensor as there is. `tensors` are those of its subgraph.
pub fn read(buffers: &Buffers, tensors: Tables, table: Read<Table>) -> TensorInfo {
    let mut info = TensorInfo::default();
    info.damage = table.and_then(|table| info.fill(buffers, tensors, table)).err();
    info
}

impl TensorInfo {
    fn fill(&mut self, buffers: &Buffers, tensors: Tables, table: Table) -> Read<()> {
        self.name = table.string(NAME)?.into();
        let sizes = table.numbers::<i32>(SHAPE)?;
        let signature = table.numbers::<i32>(SHAPE_SIGNATURE)?;
        let declared = if signature.is_empty() { &sizes } else { &signature };
        // An empty shape is a scalar's only where `has_rank` says so.
        if !declared.is_empty() || table.flag(HAS_RANK)? {
            self.ty.shape = Shape::from_signed(declared.iter().map(|&size| size.into()));
        }
        let type_number = table.number::<i8>(TYPE)?;
        let Some(dtype) = schema::dtype(type_number.into()) else {
            self.oddity = Some(format!("its element type, number {type_number}, is unknown"));
            self.is_opaque = true;
            return Ok(());
        };
        self.ty.dtype = Some(dtype);
        if let Some(parameters) = table.table(QUANTIZATION)? {
            self.read_quantization(buffers, tensors, parameters, sizes.len())?;
        }
        let is_variable = table.flag(IS_VARIABLE)?;
        let shape = fixed_shape(&sizes);
        match (self.stored(buffers, table, dtype, shape.as_deref())?, shape) {
            (Some(initial), _) if is_variable => {
                // A variable's state goes by its constant, and two variables may begin with the same bytes.
                let own = Constant::lazy(dtype, initial.clone().shape(), move || initial.load());
                self.content = Content::Variable(own);
            }
            (Some(constant), _) => {
                self.ty.shape = Shape::fixed(constant.shape());
                self.content = Content::Constant(constant);
            }
            (None, Some(shape)) if is_variable => {
                let element = initial_element(&self.ty, dtype);
                self.content = element.map_or(Content::None, |first| Content::Variable(Constant::splat(first, &shape)));
            }
            _ => {}
        }
        Ok(())
    }

    fn stored(
        &mut self,
        buffers: &Buffers,
        table: Table,
        dtype: DType,
        shape: Option<&[usize]>,
    ) -> Read<Option<Constant>> {
        let bytes = buffers.bytes(table.number(BUFFER)?)?;
        let external = table.number::<u32>(EXTERNAL_BUFFER)?;
        let sparsity = table.table(SPARSITY)?;
        if bytes.is_empty() && external == 0 && (sparsity.is_none() || table.number::<u32>(BUFFER)? == 0) {
            return Ok(None);
        }
        let shape = shape.ok_or_else(|| Damage::new(table.position, "a constant has a negative size"))?;

        let bytes = match external {
            0 => Ok(bytes),
            id => buffers.external(id),
        };
        let bytes = match bytes {
            Ok(bytes) => bytes,
            Err(error) => {
                let reason = format!("{error:#}");
                self.oddity = Some(reason.clone());
                return Ok(Some(Constant::lazy(dtype, shape, move || Err(anyhow!("{reason}. It can be fed instead")))));
            }
        };
        if let Some(position) = sparsity.map(|sparsity| sparsity.position) {
            self.ty.spelling = Some(format!("sparse {dtype}").into());
            let whole = table.buffer.bytes().clone();
            let dims = Dims::from_slice(shape);
            return Ok(Some(Constant::lazy_at(&bytes.clone(), dtype, shape, move || {
                payload::sparse(dtype, &dims, &bytes, Buffer::new(whole.clone()).table(position)?)
            })));
        }
        let length = bytes.len();
        let constant = buffers.constant(bytes, dtype, shape);
        if let Some(needed) = payload::stored_size(dtype, constant.element_count()).filter(|&needed| needed > length) {
            self.oddity = Some(format!("{constant:?} takes {needed} bytes, but its buffer has {length}"));
        }
        Ok(Some(constant))
    }

    fn read_quantization(&mut self, buffers: &Buffers, tensors: Tables, parameters: Table, rank: usize) -> Read<()> {
        if let (kind @ 1.., Some(details)) = (parameters.number::<u8>(DETAILS_KIND)?, parameters.table(DETAILS)?) {
            match block_quantization(buffers, tensors, kind, details, rank) {
                Ok(quantization) => self.ty.quantization = Some(Arc::new(quantization)),
                Err(error) => match error.downcast::<Damage>() {
                    Ok(damage) => return Err(damage),
                    Err(error) => {
                        self.oddity = Some(format!("its quantization cannot be used: {error:#}"));
                        self.is_opaque = true;
                    }
                },
            }
            return Ok(());
        }
        let scales: Vec<f64> = parameters.numbers::<f32>(SCALES)?.into_iter().map(f64::from).collect();
        if scales.is_empty() || scales == [0.0] {
            if let ([min], [max]) = (&parameters.numbers::<f32>(MIN)?[..], &parameters.numbers::<f32>(MAX)?[..]) {
                self.ty.spelling = Some(format!("calibrated from {min} to {max}").into());
            }
            return Ok(());
        }
        let mut zero_points = parameters.numbers::<i64>(ZERO_POINTS)?;
        if zero_points.is_empty() {
            zero_points.push(0);
        }
        let is_vector = |sizes: &[Option<usize>]| sizes.iter().rev().skip(1).all(|&size| size == Some(1));
        let granularity = match scales.len() {
            1 => Granularity::Tensor,
            // Converters may give a bias the quantized dimension of its filter, also where it is `[1, 1, 1, n]`.
            _ if rank > 0 && self.ty.shape.dims().is_some_and(is_vector) => Granularity::Axis(rank - 1),
            _ => Granularity::Axis(parameters.number::<u32>(QUANTIZED_AXIS)? as usize),
        };
        let is_integer = self.ty.dtype.is_some_and(DType::is_integer);
        let place = if is_integer { &mut self.ty.quantization } else { &mut self.stray_quantization };
        *place = Some(Arc::new(Quantization { scales: scales.into(), zero_points, granularity, storage_range: None }));
        Ok(())
    }
}

fn fixed_shape(sizes: &[i32]) -> Option<Dims> {
    sizes.iter().map(|&size| usize::try_from(size).ok()).collect()
}

/// The interpreter starts an `i8` variable at its zero point, and any other at zero.
fn initial_element(ty: &ValueType, dtype: DType) -> Option<Tensor> {
    match ty.quantization.as_ref().and_then(|quantization| quantization.zero_points.first()) {
        Some(&zero_point) if dtype == DType::I8 => Some(Tensor::scalar(zero_point as i8)),
        _ => Tensor::zeros(dtype, &[]).ok(),
    }
}

/// Quantization whose scales and zero points are other tensors of the subgraph.
fn block_quantization(
    buffers: &Buffers,
    tensors: Tables,
    kind: u8,
    details: Table,
    rank: usize,
) -> Result<Quantization> {
    ensure!(kind == BLOCKWISE || kind == MULTI_AXIS, "it is of a custom kind");
    let block_size = details.number::<u32>(BLOCK_SIZE)? as usize;
    let list = details.numbers::<u32>(BLOCK_AXES)?;
    let block: Vec<usize> = match kind {
        BLOCKWISE if list.is_empty() => (1..=rank).map(|axis| if axis == rank { block_size } else { 1 }).collect(),
        BLOCKWISE => list.iter().map(|&size| size as usize).collect(),
        _ if block_size <= 1 && list.is_sorted() => {
            (0..rank as u32).map(|axis| usize::from(list.binary_search(&axis).is_ok())).collect()
        }
        _ => bail!("it has blocks of {block_size} over the axes {list:?}"),
    };
    let scales = parameter_tensor(buffers, tensors, details, SCALES_TENSOR)?;
    let scales = Scales::stored(&scales.context("it has no scales")?)?;
    let zero_points = match parameter_tensor(buffers, tensors, details, ZERO_POINTS_TENSOR)? {
        Some(zero_points) if !zero_points.is_empty() => zero_points.values()?.into_owned(),
        _ => vec![0],
    };
    Ok(Quantization { scales, zero_points, granularity: Granularity::Blocks(block), storage_range: None })
}

/// The elements of the tensor whose index the field `slot` of `details` holds.
fn parameter_tensor(buffers: &Buffers, tensors: Tables, details: Table, slot: usize) -> Result<Option<Tensor>> {
    let Ok(index) = usize::try_from(details.number::<i32>(slot)?) else { return Ok(None) };
    let table = tensors.get(index)?;
    let dtype = schema::dtype(table.number::<i8>(TYPE)?.into()).context("an element type is unknown")?;
    let shape = fixed_shape(&table.numbers(SHAPE)?).context("a size is negative")?;
    let bytes = match table.number(EXTERNAL_BUFFER)? {
        0 => buffers.bytes(table.number(BUFFER)?)?,
        id => buffers.external(id)?,
    };
    // A writer that has no zero points may leave the field out, which then names the first tensor.
    if bytes.is_empty() && details.field(slot).is_none() {
        return Ok(None);
    }
    table.buffer.charge(table.position, bytes.len())?;
    payload::dense(dtype, &shape, &bytes).map(Some)
}
