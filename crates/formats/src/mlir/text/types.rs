//! Types. A file repeats a few of them many times, so each spelling is described once.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cursor::{Cursor, Parsed, to_name};
use super::parser::Parser;
use super::quantized;
use tensorscope_core::tensor::{DType, Granularity, Shape, TypeKind, ValueType};

pub type Type = Arc<ValueType>;
pub type TypeList = SmallVec<[Type; 4]>;

const CONTAINERS: &[&str] = &["tensor", "memref", "vector", "complex", "tuple"];

#[derive(Default)]
pub struct Types<'t> {
    by_spelling: FxHashMap<&'t [u8], Type>,
    /// The last few types in angle brackets. An operation mostly repeats its neighbours', which then need no scan.
    recent: [Option<(&'t [u8], Type)>; 4],
    aliases: FxHashMap<&'t str, Type>,
    pub unknown: Type,
}

/// The element type that a builtin scalar's name stands for.
pub fn builtin_dtype(word: &str) -> Option<DType> {
    match word {
        "i1" | "ui1" | "si1" | "bool" => Some(DType::Bool),
        "index" => Some(DType::I64),
        _ if word.starts_with("ui") => DType::from_name(&word.replacen("ui", "u", 1)),
        _ if word.starts_with("si") => DType::from_name(&word[1..]),
        _ => DType::from_name(&word.to_ascii_lowercase()).filter(|dtype| dtype.is_integer() || dtype.is_float()),
    }
}

/// The element type that follows `!tf_type.`, `!tf.` or, in 2018, `tf_`.
fn tensorflow_dtype(name: &str) -> Option<DType> {
    let name = name.strip_suffix("ref").unwrap_or(name);
    Some(match name.strip_prefix('q').unwrap_or(name) {
        "string" => DType::String,
        "resource" => DType::Resource,
        "variant" => DType::Variant,
        "complex64" => DType::C64,
        "complex128" => DType::C128,
        "half" => DType::F16,
        "bfloat16" => DType::BF16,
        other => builtin_dtype(&other.replace("int", "i").replace("float", "f"))?,
    })
}

fn is_scalar_name(word: &str) -> bool {
    let (prefix, bits) = word.split_at(word.find(|letter: char| letter.is_ascii_digit()).unwrap_or(word.len()));
    let is_sized = matches!(prefix, "f" | "i" | "ui" | "si" | "bf" | "tf") && !bits.is_empty();
    is_sized && !word.contains(['.', '_'])
        || matches!(word, "index" | "none" | "tf_string" | "tf_control" | "tf_resource" | "tf_variant")
}

impl Cursor<'_> {
    /// Whether a type starts here. A function type is not looked for.
    #[inline]
    pub fn at_type(self) -> bool {
        match self.peek() {
            b'!' => true,
            b'b' | b'c' | b'f' | b'i' | b'm' | b'n' | b's' | b't' | b'u' | b'v' => self.at_builtin_type(),
            _ => false,
        }
    }

    fn at_builtin_type(mut self) -> bool {
        self.rest().starts_with(b"tensor<")
            || self.word().is_some_and(|word| CONTAINERS.contains(&word) && self.peek() == b'<' || is_scalar_name(word))
    }

    /// The sizes of `1x?x8x`, up to the element type.
    pub fn dimensions(&mut self) -> Parsed<Shape> {
        if self.eat(b'*') {
            self.eat(b'x');
            return Ok(Shape::UNRANKED);
        }
        let mut sizes = Vec::new();
        loop {
            sizes.push(match self.peek() {
                b'0'..=b'9' => Some(self.size()?),
                b'?' => {
                    self.bump();
                    None
                }
                // A scalable size of a vector.
                b'[' => self.skip_group().map(|()| None)?,
                _ => return Ok(Shape::ranked(sizes)),
            });
            if !self.eat(b'x') {
                return Ok(Shape::ranked(sizes));
            }
        }
    }
}

fn scalar(dtype: DType) -> ValueType {
    ValueType::tensor(dtype, Shape::fixed(&[]))
}

/// A scalar of which the file's text says more than its element type.
fn spelled(dtype: DType, text: &[u8]) -> ValueType {
    ValueType { spelling: Some(to_name(text)), ..scalar(dtype) }
}

/// A type that only its text describes.
fn other(text: &[u8]) -> ValueType {
    ValueType { kind: TypeKind::Other, spelling: Some(to_name(text)), ..ValueType::default() }
}

impl<'t> Types<'t> {
    pub fn forget_aliases(&mut self) {
        if !self.aliases.is_empty() {
            *self = Types::default();
        }
    }

    pub fn spellings(&self) -> impl Iterator<Item = (&'t [u8], &Type)> {
        self.by_spelling.iter().map(|(text, ty)| (*text, ty))
    }

    /// The type with this spelling, which is known to be well formed.
    pub fn spelled(&mut self, text: &'static str) -> Type {
        self.described(text.as_bytes(), Cursor::new(text.as_bytes(), 0)).unwrap_or_default()
    }

    fn described(&mut self, text: &'t [u8], cursor: Cursor) -> Parsed<Type> {
        if let Some(ty) = self.by_spelling.get(text) {
            return Ok(ty.clone());
        }
        let ty = Arc::new(self.describe(text, cursor)?);
        self.by_spelling.insert(text, ty.clone());
        Ok(ty)
    }

    fn describe(&self, text: &[u8], mut cursor: Cursor) -> Parsed<ValueType> {
        let mut start = cursor;
        let head = cursor.prefixed(b'!').or_else(|| cursor.word()).unwrap_or_default();
        let (shape, element) = match head {
            "tensor" | "memref" | "vector" | "!vhlo.tensor_v1" if cursor.eat(b'<') => {
                (cursor.dimensions()?, self.element(&mut cursor)?)
            }
            "!vhlo.unranked_tensor_v1" if cursor.eat(b'<') => (Shape::UNRANKED, self.element(&mut cursor)?),
            "!torch.vtensor" | "!torch.tensor" => return Ok(torch_tensor(cursor).unwrap_or_else(|_| other(text))),
            _ => return self.element(&mut start),
        };
        if !b",>".contains(&cursor.peek()) {
            return Err(cursor.fault("expected `>`"));
        }
        let is_plain = head.contains("tensor") && element.spelling.is_none() && cursor.peek() == b'>';
        let mut ty = ValueType {
            kind: TypeKind::Tensor,
            // A tensor of vectors has no element type of ours.
            dtype: if element.shape.rank() == Some(0) { element.dtype } else { None },
            spelling: (!is_plain).then(|| to_name(text)),
            quantization: element.quantization,
            shape,
            size_names: None,
        };
        if let (Some(quantization), Some(rank)) = (&mut ty.quantization, ty.shape.rank())
            && matches!(quantization.granularity, Granularity::Blocks(_))
            && let Granularity::Blocks(sizes) = &mut Arc::make_mut(quantization).granularity
        {
            sizes.resize(rank.max(sizes.len()), 0);
        }
        Ok(ty)
    }

    /// A type without dimensions of its own, unless it is an alias.
    fn element(&self, cursor: &mut Cursor) -> Parsed<ValueType> {
        let start = cursor.position;
        let head = cursor.prefixed(b'!').or_else(|| cursor.word()).ok_or_else(|| cursor.fault("expected a type"))?;
        let mut body = *cursor;
        if body.eat(b'<') {
            cursor.skip_group()?;
        } else if let Some(aliased) = self.aliases.get(head) {
            return Ok(ValueType::clone(aliased));
        }
        let text = cursor.since(start);

        let tensorflow = ["!tf_type.", "!tf.", "tf_"].iter().find_map(|prefix| head.strip_prefix(prefix));
        let described = match (head, tensorflow) {
            ("!tf_executor.control" | "!tf_executor.token" | "!_tf.control" | "!tfl.control", _)
            | (_, Some("control")) => Some(ValueType { kind: TypeKind::Control, ..other(text) }),
            (_, Some("string")) => Some(scalar(DType::String)),
            (_, Some(name)) => tensorflow_dtype(name).map(|dtype| spelled(dtype, text)),
            ("complex" | "!vhlo.complex_v1", _) => match scalar_dtype(&mut body) {
                Some(DType::F32) => Some(scalar(DType::C64)),
                Some(DType::F64) => Some(scalar(DType::C128)),
                _ => None,
            },
            ("!quant.uniform", _) => quantized::uniform(body)
                .ok()
                .map(|(dtype, quantization)| ValueType { quantization: Some(Arc::new(quantization)), ..scalar(dtype) }),
            ("!vhlo.quant_v1" | "!vhlo.quant_per_axis_v1", _) => quantized::versioned(body, head.contains("per_axis"))
                .ok()
                .map(|(dtype, quantization)| ValueType { quantization: Some(Arc::new(quantization)), ..scalar(dtype) }),
            ("!vhlo.index_v1", _) => Some(spelled(DType::I64, text)),
            ("!quant.calibrated", _) => scalar_dtype(&mut body).map(|dtype| spelled(dtype, text)),
            ("index" | "!torch.int", _) => Some(spelled(DType::I64, text)),
            ("!torch.float", _) => Some(spelled(DType::F64, text)),
            ("!torch.bool", _) => Some(spelled(DType::Bool, text)),
            ("!torch.str", _) => Some(spelled(DType::String, text)),
            _ => scalar_dtype(&mut Cursor::new(text, 0)).map(scalar),
        };
        Ok(described.unwrap_or_else(|| other(text)))
    }
}

/// `f32`, or its versioned form `!vhlo.f32_v1`.
pub fn scalar_dtype(cursor: &mut Cursor) -> Option<DType> {
    let versioned = cursor.prefixed(b'!').and_then(|name| name.strip_prefix("!vhlo.")?.strip_suffix("_v1"));
    builtin_dtype(versioned.or_else(|| cursor.word())?)
}

/// `<[1,?],f32>`
fn torch_tensor(mut cursor: Cursor) -> Parsed<ValueType> {
    cursor.expect(b'<')?;
    let mut shape = Shape::UNRANKED;
    if !cursor.eat(b'*') {
        let mut sizes = Vec::new();
        cursor.expect(b'[')?;
        cursor.list(b']', |cursor| {
            sizes.push(if cursor.eat(b'?') { None } else { Some(cursor.size()?) });
            Ok(())
        })?;
        shape = Shape::ranked(sizes);
    }
    cursor.expect(b',')?;
    Ok(ValueType { dtype: scalar_dtype(&mut cursor), shape, ..ValueType::default() })
}

impl<'t> Parser<'t> {
    pub fn value_type(&mut self) -> Parsed<Type> {
        let start = self.cursor;
        let mut end = start;
        if let Some((text, ty)) = self.types.recent.iter().flatten().find(|(text, _)| start.rest().starts_with(text)) {
            self.cursor.move_to(start.position + text.len());
            return Ok(ty.clone());
        }
        if start.peek() == b'(' {
            self.nested(Self::function_type)?;
            return Ok(Arc::new(other(self.cursor.since(start.position))));
        }
        let head = end.word().or_else(|| end.prefixed(b'!')).ok_or_else(|| start.fault("expected a type"))?;
        if end.peek() == b'<' && (end.is_attached() || CONTAINERS.contains(&head)) {
            end.skip_group()?;
        } else if !start.at_type() {
            return Err(start.fault("expected a type"));
        }
        let ty = self.types.described(end.since(start.position), start.until(end.last_end))?;
        if end.previous() == b'>' {
            self.types.recent.rotate_right(1);
            self.types.recent[0] = Some((end.since(start.position), ty.clone()));
        }
        self.cursor = end;
        Ok(ty)
    }

    /// `(a, b) -> c`, as the operands' and the results' types.
    pub fn function_type(&mut self) -> Parsed<(TypeList, TypeList)> {
        let operands = self.parenthesized_types()?;
        if !self.cursor.eat_text("->") {
            return Err(self.cursor.fault("expected `->`"));
        }
        let is_list = self.cursor.peek() == b'(';
        Ok((operands, if is_list { self.parenthesized_types()? } else { TypeList::from_iter([self.value_type()?]) }))
    }

    pub fn parenthesized_types(&mut self) -> Parsed<TypeList> {
        let mut types = TypeList::new();
        self.list(b'(', b')', |parser| parser.value_type().map(|ty| types.push(ty)))?;
        Ok(types)
    }

    /// One type, and those that follow it after commas.
    pub fn bare_types(&mut self) -> Parsed<TypeList> {
        let mut types = TypeList::new();
        loop {
            types.push(self.value_type()?);
            let mut next = self.cursor;
            if !(next.eat(b',') && next.at_type()) {
                return Ok(types);
            }
            self.cursor = next;
        }
    }

    /// `!name = type`
    pub fn type_alias(&mut self) -> Parsed<()> {
        let name = self.cursor.prefixed(b'!').ok_or_else(|| self.cursor.fault("expected the name of an alias"))?;
        self.cursor.expect(b'=')?;
        self.cursor.eat_word("type");
        let ty = self.value_type()?;

        self.types.by_spelling.remove(name.as_bytes());
        self.types.aliases.insert(name, ty);
        Ok(())
    }
}
