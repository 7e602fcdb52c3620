//! Small networks, each written twice with the same weights: as TensorFlow has it, and as a converter would leave it.

use std::fmt::Write;

use fastrand::Rng;
use tensorscope_core::model::Model;
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::array;

use crate::testing::read_text;

pub type Network = fn(&mut Writer) -> Value;

/// A convolutional network whose source has its channels first.
pub fn convolutional(writer: &mut Writer) -> Value {
    let picture = writer.picture(8, 3);
    let stem = writer.convolution(&picture, 6, true);
    let pooled = writer.max_pool(&stem);
    let inner = writer.convolution(&pooled, 6, true);
    let branch = writer.convolution(&inner, 6, false);
    let sum = writer.binary("AddV2", "add", &pooled, &branch);
    let active = writer.unary("Tanh", "tanh", &sum);
    let head = writer.convolution(&active, 8, true);
    let features = writer.flatten(&head);
    writer.dense(&features, 12, false)
}

/// One block of a transformer, with two heads and a causal mask.
pub fn attention(writer: &mut Writer) -> Value {
    let tokens = writer.input(&[6, 16]);
    let normal = writer.layer_norm(&tokens);
    let [query, key, value] = [[1, 0, 2], [1, 2, 0], [1, 0, 2]].map(|order| {
        let projected = writer.dense(&normal, 16, false);
        let heads = writer.reshape(&projected, &[6, 2, 8]);
        writer.transpose(&heads, &order)
    });
    let products = writer.matmul(&query, &key);
    let factor = writer.constant(&Tensor::vector(vec![0.35f32]));
    let scores = writer.binary("Mul", "mul", &products, &factor);
    let mask = (0..36).map(|place| if place % 6 > place / 6 { -12f32 } else { 0.0 });
    let mask = writer.constant(&Tensor::new(&[6, 6], mask.collect()).unwrap());
    let masked = writer.binary("AddV2", "add", &scores, &mask);
    let weights = writer.softmax(&masked);
    let mixed = writer.matmul(&weights, &value);
    let by_token = writer.transpose(&mixed, &[1, 0, 2]);
    let joined = writer.reshape(&by_token, &[6, 16]);
    let attended = writer.dense(&joined, 16, false);
    let sum = writer.binary("AddV2", "add", &tokens, &attended);
    let wide = writer.dense(&sum, 24, true);
    writer.dense(&wide, 8, false)
}

/// A gated cell in a loop.
pub fn recurrent(writer: &mut Writer) -> Value {
    let input = writer.input(&[4, 12]);
    let start = writer.dense(&input, 12, false);
    let state = writer.repeat(4, &start, |writer, state| {
        let gate = writer.dense(state, 12, false);
        let gate = writer.unary("Sigmoid", "logistic", &gate);
        let proposal = writer.dense(state, 12, false);
        let proposal = writer.unary("Tanh", "tanh", &proposal);
        let change = writer.binary("Sub", "sub", &proposal, state);
        let step = writer.binary("Mul", "mul", &gate, &change);
        writer.binary("AddV2", "add", state, &step)
    });
    writer.dense(&state, 8, false)
}

pub fn write(network: Network, is_converted: bool) -> Model {
    let mut writer =
        Writer { is_converted, random: Rng::with_seed(7), body: String::new(), count: 0, input: String::new() };
    let result = network(&mut writer);
    let Writer { input, body, .. } = writer;
    let Value { name, ty, .. } = result;
    read_text(&format!("func.func @main(%input: {input}) -> {ty} {{\n{body}return {name} : {ty}\n}}"))
}

#[derive(Clone)]
pub struct Value {
    name: String,
    ty: String,
    shape: Vec<usize>,
}

impl Value {
    fn new(name: String, shape: &[usize], element: &str) -> Value {
        let sizes: String = shape.iter().map(|size| format!("{size}x")).collect();
        Value { name, ty: format!("tensor<{sizes}{element}>"), shape: shape.to_vec() }
    }
}

/// Writes MLIR in the `tf` or the `tfl` dialect.
pub struct Writer {
    is_converted: bool,
    random: Rng,
    body: String,
    count: usize,
    input: String,
}

const NO_ACTIVATION: &str = r#"fused_activation_function = "NONE""#;

impl Writer {
    fn typed_op(&mut self, op: &str, operands: &[&Value], attrs: &str, shape: &[usize], element: &str) -> Value {
        self.count += 1;
        let result = Value::new(format!("%{}", self.count), shape, element);
        let names: Vec<&str> = operands.iter().map(|operand| operand.name.as_str()).collect();
        let types: Vec<&str> = operands.iter().map(|operand| operand.ty.as_str()).collect();
        let dialect = if self.is_converted { "tfl" } else { "tf" };
        let Value { name, ty, .. } = &result;
        writeln!(
            self.body,
            "{name} = \"{dialect}.{op}\"({}) {{{attrs}}} : ({}) -> {ty}",
            names.join(", "),
            types.join(", ")
        )
        .unwrap();
        result
    }

    fn op(&mut self, op: &str, operands: &[&Value], attrs: &str, shape: &[usize]) -> Value {
        self.typed_op(op, operands, attrs, shape, "f32")
    }

    fn either<'a>(&self, source: &'a str, converted: &'a str) -> &'a str {
        if self.is_converted { converted } else { source }
    }

    fn constant(&mut self, tensor: &Tensor) -> Value {
        let hex: String = tensor.bytes().unwrap().iter().map(|byte| format!("{byte:02X}")).collect();
        let element = tensor.dtype().name();
        let attrs = format!("value = dense<\"0x{hex}\"> : {}", Value::new(String::new(), tensor.shape(), element).ty);
        self.typed_op(self.either("Const", "pseudo_const"), &[], &attrs, tensor.shape(), element)
    }

    fn integers(&mut self, values: &[usize]) -> Value {
        self.constant(&Tensor::vector(values.iter().map(|&value| value as i32).collect()))
    }

    fn weights(&mut self, shape: &[usize], size: f32) -> Tensor {
        let values = (0..shape.iter().product()).map(|_| (self.random.f32() * 2.0 - 1.0) * size);
        Tensor::new(shape, values.collect()).unwrap()
    }

    fn input(&mut self, shape: &[usize]) -> Value {
        let input = Value::new("%input".into(), shape, "f32");
        self.input = input.ty.clone();
        input
    }

    fn picture_shape(&self, side: usize, channels: usize) -> [usize; 4] {
        if self.is_converted { [1, side, side, channels] } else { [1, channels, side, side] }
    }

    fn channels(&self, picture: &Value) -> usize {
        picture.shape[if self.is_converted { 3 } else { 1 }]
    }

    fn picture(&mut self, side: usize, channels: usize) -> Value {
        self.input(&self.picture_shape(side, channels))
    }

    fn unary(&mut self, source: &str, converted: &str, input: &Value) -> Value {
        self.op(self.either(source, converted), &[input], "", &input.shape)
    }

    fn binary(&mut self, source: &str, converted: &str, left: &Value, right: &Value) -> Value {
        self.op(self.either(source, converted), &[left, right], self.either("", NO_ACTIVATION), &left.shape)
    }

    fn softmax(&mut self, input: &Value) -> Value {
        self.op(self.either("Softmax", "softmax"), &[input], self.either("", "beta = 1.0 : f32"), &input.shape)
    }

    fn reshape(&mut self, input: &Value, shape: &[usize]) -> Value {
        let sizes = self.integers(shape);
        self.op(self.either("Reshape", "reshape"), &[input, &sizes], "", shape)
    }

    fn transpose(&mut self, input: &Value, order: &[usize]) -> Value {
        let axes = self.integers(order);
        let shape: Vec<usize> = order.iter().map(|&axis| input.shape[axis]).collect();
        self.op(self.either("Transpose", "transpose"), &[input, &axes], "", &shape)
    }

    fn flatten(&mut self, picture: &Value) -> Value {
        let channels_first = if self.is_converted { self.transpose(picture, &[0, 3, 1, 2]) } else { picture.clone() };
        self.reshape(&channels_first, &[1, picture.shape.iter().product()])
    }

    fn matmul(&mut self, left: &Value, right: &Value) -> Value {
        let shape = [left.shape[0], left.shape[1], right.shape[2]];
        self.op(self.either("BatchMatMulV2", "batch_matmul"), &[left, right], "adj_x = false, adj_y = false", &shape)
    }

    fn dense(&mut self, input: &Value, outputs: usize, rectifies: bool) -> Value {
        let inputs = input.shape[1];
        let weights = self.weights(&[inputs, outputs], (4.0 / inputs as f32).sqrt());
        let bias = self.weights(&[outputs], 0.5);
        let bias = self.constant(&bias);
        let shape = [input.shape[0], outputs];
        if self.is_converted {
            let weights = self.constant(&array::transpose(&weights, &[1, 0]).unwrap());
            return self.op("fully_connected", &[input, &weights, &bias], &activation(rectifies), &shape);
        }
        let weights = self.constant(&weights);
        let product = self.op("MatMul", &[input, &weights], "", &shape);
        let sum = self.op("BiasAdd", &[&product, &bias], "", &shape);
        if rectifies { self.op("Relu", &[&sum], "", &shape) } else { sum }
    }

    fn convolution(&mut self, input: &Value, outputs: usize, rectifies: bool) -> Value {
        let inputs = self.channels(input);
        let weights = self.weights(&[3, 3, inputs, outputs], (0.6 / inputs as f32).sqrt());
        let bias = self.weights(&[outputs], 0.5);
        let bias = self.constant(&bias);
        let shape = self.picture_shape(input.shape[2], outputs);
        if self.is_converted {
            let weights = self.constant(&array::transpose(&weights, &[3, 0, 1, 2]).unwrap());
            let attrs = format!(r#"{}, padding = "SAME", stride_h = 1, stride_w = 1"#, activation(rectifies));
            return self.op("conv_2d", &[input, &weights, &bias], &attrs, &shape);
        }
        let weights = self.constant(&weights);
        let attrs = r#"data_format = "NCHW", padding = "SAME", strides = [1, 1, 1, 1]"#;
        let product = self.op("Conv2D", &[input, &weights], attrs, &shape);
        let sum = self.op("BiasAdd", &[&product, &bias], r#"data_format = "NCHW""#, &shape);
        if rectifies { self.op("Relu", &[&sum], "", &shape) } else { sum }
    }

    fn max_pool(&mut self, input: &Value) -> Value {
        let shape = self.picture_shape(input.shape[2] / 2, self.channels(input));
        let source = r#"data_format = "NCHW", padding = "VALID", ksize = [1, 1, 2, 2], strides = [1, 1, 2, 2]"#;
        let converted = format!(
            r#"{NO_ACTIVATION}, padding = "VALID", filter_height = 2, filter_width = 2, stride_h = 2, stride_w = 2"#
        );
        self.op(self.either("MaxPool", "max_pool_2d"), &[input], self.either(source, &converted), &shape)
    }

    fn row_means(&mut self, input: &Value) -> Value {
        let axes = self.integers(&[1]);
        self.op(self.either("Mean", "mean"), &[input, &axes], "keep_dims = true", &[input.shape[0], 1])
    }

    /// The converted form scales before it centres, so that some of its values have no partner.
    fn layer_norm(&mut self, input: &Value) -> Value {
        let mean = self.row_means(input);
        let squares =
            self.op(self.either("SquaredDifference", "squared_difference"), &[input, &mean], "", &input.shape);
        let variance = self.row_means(&squares);
        let epsilon = self.constant(&Tensor::vector(vec![0.01f32]));
        let guarded = self.binary("AddV2", "add", &variance, &epsilon);
        let factor = self.unary("Rsqrt", "rsqrt", &guarded);
        if self.is_converted {
            let scaled = self.binary("Mul", "mul", input, &factor);
            let shift = self.binary("Mul", "mul", &mean, &factor);
            return self.binary("Sub", "sub", &scaled, &shift);
        }
        let centred = self.binary("Sub", "sub", input, &mean);
        self.binary("Mul", "mul", &centred, &factor)
    }

    fn repeat(&mut self, times: i32, start: &Value, body: fn(&mut Writer, &Value) -> Value) -> Value {
        let zero = self.constant(&Tensor::scalar(0i32));
        let counter = Value::new("%counter".into(), &[], "i32");
        let state = Value { name: "%state".into(), ..start.clone() };
        let types = format!("{}, {}", counter.ty, state.ty);
        let block = format!("^bb0(%counter: {}, %state: {}):", counter.ty, state.ty);
        let (repeat, yields) =
            if self.is_converted { ("tfl.while", "tfl.yield") } else { ("tf.WhileRegion", "tf.Yield") };
        writeln!(self.body, "%loop:2 = \"{repeat}\"({}, {}) ({{\n{block}", zero.name, start.name).unwrap();
        let limit = self.constant(&Tensor::scalar(times));
        let goes_on = self.typed_op(self.either("Less", "less"), &[&counter, &limit], "", &[], "i1");
        writeln!(self.body, "\"{yields}\"({}) : ({}) -> ()\n}}, {{\n{block}", goes_on.name, goes_on.ty).unwrap();
        let one = self.constant(&Tensor::scalar(1i32));
        let next =
            self.typed_op(self.either("AddV2", "add"), &[&counter, &one], self.either("", NO_ACTIVATION), &[], "i32");
        let result = body(self, &state);
        writeln!(self.body, "\"{yields}\"({}, {}) : ({types}) -> ()", next.name, result.name).unwrap();
        writeln!(self.body, "}}) {{is_stateless = true}} : ({types}) -> ({types})").unwrap();
        Value { name: "%loop#1".into(), ..state }
    }
}

fn activation(rectifies: bool) -> String {
    NO_ACTIVATION.replace("NONE", if rectifies { "RELU" } else { "NONE" })
}
