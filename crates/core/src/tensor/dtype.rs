//! The element types of all supported formats.

use std::fmt;

macro_rules! dtypes {
    ($($variant:ident $name:literal $bits:literal $storage:ident,)*) => {
        /// An element type. A quantized tensor has its storage type here and its scales in `Quantization`.
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        pub enum DType { $($variant,)* }

        impl DType {
            pub const ALL: &[DType] = &[$(DType::$variant,)*];

            /// The spelling used on screen and in JSON.
            pub fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* }
            }

            /// Significant bits of one element; 0 for strings and handles.
            pub fn bits(self) -> usize {
                match self { $(DType::$variant => $bits,)* }
            }

            /// The native type that holds one element in memory. Narrow types take a whole byte each:
            /// booleans as 0 or 1, integers sign-extended, small floats as their bit pattern.
            pub fn storage(self) -> DType {
                match self { $(DType::$variant => DType::$storage,)* }
            }
        }
    };
}

dtypes! {
    Bool "bool" 1 U8,
    I2 "i2" 2 I8,
    I4 "i4" 4 I8,
    I8 "i8" 8 I8,
    I16 "i16" 16 I16,
    I32 "i32" 32 I32,
    I64 "i64" 64 I64,
    U2 "u2" 2 U8,
    U4 "u4" 4 U8,
    U8 "u8" 8 U8,
    U16 "u16" 16 U16,
    U32 "u32" 32 U32,
    U64 "u64" 64 U64,
    F16 "f16" 16 F16,
    BF16 "bf16" 16 BF16,
    F32 "f32" 32 F32,
    F64 "f64" 64 F64,
    F8E4M3FN "f8e4m3fn" 8 U8,
    F8E5M2 "f8e5m2" 8 U8,
    F8E4M3 "f8e4m3" 8 U8,
    F8E3M4 "f8e3m4" 8 U8,
    F8E4M3FNUZ "f8e4m3fnuz" 8 U8,
    F8E5M2FNUZ "f8e5m2fnuz" 8 U8,
    F8E4M3B11FNUZ "f8e4m3b11fnuz" 8 U8,
    F8E8M0FNU "f8e8m0fnu" 8 U8,
    F6E2M3FN "f6e2m3fn" 6 U8,
    F6E3M2FN "f6e3m2fn" 6 U8,
    F4E2M1FN "f4e2m1fn" 4 U8,
    C64 "c64" 64 C64,
    C128 "c128" 128 C128,
    String "string" 0 String,
    Resource "resource" 0 Resource,
    Variant "variant" 0 Variant,
}

impl DType {
    pub fn from_name(name: &str) -> Option<DType> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// Bytes that one element takes in memory, not counting what a string or handle points to.
    pub fn size(self) -> usize {
        match self {
            DType::String => size_of::<bytes::Bytes>(),
            DType::Resource | DType::Variant => size_of::<super::Handle>(),
            _ => self.bits().div_ceil(8),
        }
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, DType::I2 | DType::I4 | DType::I8 | DType::I16 | DType::I32 | DType::I64)
    }

    pub fn is_unsigned_integer(self) -> bool {
        matches!(self, DType::U2 | DType::U4 | DType::U8 | DType::U16 | DType::U32 | DType::U64)
    }

    pub fn is_integer(self) -> bool {
        self.is_signed_integer() || self.is_unsigned_integer()
    }

    /// A float of eight bits or fewer.
    pub fn is_small_float(self) -> bool {
        super::small_float::SmallFloat::of(self).is_some()
    }

    /// A real floating-point type of any width.
    pub fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64) || self.is_small_float()
    }

    pub fn is_complex(self) -> bool {
        matches!(self, DType::C64 | DType::C128)
    }

    pub fn is_handle(self) -> bool {
        matches!(self, DType::Resource | DType::Variant)
    }

    /// Stored as fixed-size bytes: a number or a boolean.
    pub fn is_plain(self) -> bool {
        self.bits() > 0
    }

    /// The least and the greatest value of an integer type.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        let bits = self.bits();
        if self.is_signed_integer() {
            Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1))
        } else if self.is_unsigned_integer() {
            Some((0, (1 << bits) - 1))
        } else {
            None
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
