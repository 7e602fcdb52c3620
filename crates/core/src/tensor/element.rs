//! The Rust types that hold elements, and the conversions between them.

pub use half::{bf16, f16};
pub use num_complex::{Complex32, Complex64};

use super::DType;

/// A native storage type. Conversions follow Rust's `as`: integers wrap, floats saturate into integers, and a
/// complex number gives its real part.
pub trait Element: bytemuck::Pod + Default + PartialEq + Send + Sync + std::fmt::Debug {
    const DTYPE: DType;

    fn from_i64(value: i64) -> Self;
    fn from_u64(value: u64) -> Self;
    fn from_f32(value: f32) -> Self;
    fn from_f64(value: f64) -> Self;
    fn from_complex(value: Complex64) -> Self {
        Self::from_f64(value.re)
    }

    fn convert<U: Element>(self) -> U;
}

macro_rules! element {
    ($type:ty, $dtype:ident, |$from:ident, $real:ident| $make:expr, |$this:ident| $convert:expr $(, $extra:item)?) => {
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            element!(@from from_i64, i64, $from, $real, $make);
            element!(@from from_u64, u64, $from, $real, $make);
            element!(@from from_f32, f32, $from, $real, $make);
            element!(@from from_f64, f64, $from, $real, $make);
            #[inline(always)]
            fn convert<U: Element>(self) -> U {
                let $this = self;
                $convert
            }
            $($extra)?
        }
    };
    (@from $method:ident, $source:ty, $from:ident, $real:ident, $make:expr) => {
        #[inline(always)]
        fn $method(value: $source) -> Self {
            let $from = value as $real;
            $make
        }
    };
}

element!(i8, I8, |x, i8| x, |x| U::from_i64(x.into()));
element!(i16, I16, |x, i16| x, |x| U::from_i64(x.into()));
element!(i32, I32, |x, i32| x, |x| U::from_i64(x.into()));
element!(i64, I64, |x, i64| x, |x| U::from_i64(x));
element!(u8, U8, |x, u8| x, |x| U::from_u64(x.into()));
element!(u16, U16, |x, u16| x, |x| U::from_u64(x.into()));
element!(u32, U32, |x, u32| x, |x| U::from_u64(x.into()));
element!(u64, U64, |x, u64| x, |x| U::from_u64(x));
element!(f32, F32, |x, f32| x, |x| U::from_f32(x));
element!(f64, F64, |x, f64| x, |x| U::from_f64(x));
element!(f16, F16, |x, f32| f16::from_f32(x), |x| U::from_f32(x.to_f32()));
element!(bf16, BF16, |x, f32| bf16::from_f32(x), |x| U::from_f32(x.to_f32()));
element!(
    Complex32,
    C64,
    |x, f32| Complex32::new(x, 0.0),
    |x| U::from_complex(Complex64::new(x.re.into(), x.im.into())),
    fn from_complex(value: Complex64) -> Self {
        Complex32::new(value.re as f32, value.im as f32)
    }
);
element!(
    Complex64,
    C128,
    |x, f64| Complex64::new(x, 0.0),
    |x| U::from_complex(x),
    fn from_complex(value: Complex64) -> Self {
        value
    }
);

/// Evaluates `$body` with `$T` as the storage type of `$dtype`, or `$other` for strings and handles.
/// The body is compiled fourteen times: keep it to one call.
macro_rules! with_storage {
    ($dtype:expr, $T:ident => $body:expr, _ => $other:expr) => {
        $crate::tensor::with_storage!(@arms $dtype, $T, $body, $other,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64,
            F16 half::f16, BF16 half::bf16, C64 num_complex::Complex32, C128 num_complex::Complex64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $other:expr, $($variant:ident $type:ty),*) => {
        match $dtype.storage() {
            $($crate::tensor::DType::$variant => {
                type $T = $type;
                $body
            })*
            _ => $other,
        }
    };
}
pub(crate) use with_storage;
