//! Text, slices, statistics and files, held against what NumPy says. `scripts/make_tensor_fixtures.py` asks it.

use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use tensorscope_core::job::Job;
use tensorscope_core::tensor::export::{self, FileKind};
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::*;

const PLAIN: &[u8] = include_bytes!("fixtures/plain.npz");
const AWKWARD: &[u8] = include_bytes!("fixtures/fortran_big_endian_compressed.npz");

#[derive(Deserialize)]
struct Case {
    name: String,
    dtype: String,
    shape: Vec<usize>,
    /// In hexadecimal.
    stored: String,
    /// As NumPy prints each number; a string in hexadecimal.
    texts: Vec<String>,
    statistics: Figures,
}

#[derive(Deserialize)]
struct Figures {
    zeros: usize,
    nans: usize,
    infinities: usize,
    first_nan: Option<usize>,
    argmin: Option<usize>,
    argmax: Option<usize>,
    mean: Option<f64>,
    deviation: Option<f64>,
    histogram: Option<Vec<usize>>,
    channels: Option<Vec<(f64, f64)>>,
}

fn from_hex(text: &str) -> Bytes {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

fn cases() -> Vec<(Case, Tensor)> {
    let read = |line| {
        let case: Case = serde_json::from_str(line).unwrap();
        let tensor = match DType::from_name(&case.dtype).unwrap() {
            DType::String => Tensor::from_strings(&case.shape, case.texts.iter().map(|text| from_hex(text)).collect()),
            dtype => Tensor::from_bytes(dtype, &case.shape, from_hex(&case.stored)),
        };
        (case, tensor.unwrap())
    };
    include_str!("fixtures/cases.jsonl").lines().map(read).collect()
}

fn case(name: &str) -> (Case, Tensor) {
    cases().into_iter().find(|(case, _)| case.name == name).unwrap()
}

fn exported(kind: FileKind, tensor: &Tensor) -> Vec<u8> {
    let mut bytes = Vec::new();
    export::write(&mut bytes, kind, &[("x", tensor)]).unwrap();
    bytes
}

fn assert_close(got: f64, expected: f64, scale: f64, what: &str) {
    assert!((got - expected).abs() <= 1e-14 * scale, "{what}: {got} is not {expected}");
}

fn check_statistics(name: &str, got: &Statistics, expected: &Figures) {
    let places = [&got.min, &got.max].map(|extreme| extreme.as_ref().map(|extreme| extreme.index));
    assert_eq!(places, [expected.argmin, expected.argmax], "{name}");
    let counts = (got.zeros, got.nans, got.infinities, got.first_nan);
    assert_eq!(counts, (expected.zeros, expected.nans, expected.infinities, expected.first_nan), "{name}");
    let Some((min, max)) = got.range() else { return assert!(got.mean.is_nan() && got.deviation.is_nan(), "{name}") };
    let scale = min.abs().max(max.abs());
    assert_close(got.mean, expected.mean.unwrap(), scale, name);
    assert_close(got.deviation, expected.deviation.unwrap(), got.deviation.max(1e-3 * scale), name);
    assert_eq!(got.histogram.counts.iter().sum::<usize>(), got.count - got.nans - got.infinities, "{name}");
    if let Some(counts) = &expected.histogram {
        assert_eq!(&got.histogram.coarse(32), counts, "{name}");
    }
    for (got, expected) in
        got.channels.iter().flat_map(|channels| &channels.ranges).zip(expected.channels.iter().flatten())
    {
        assert_close(got.0, expected.0, scale, name);
        assert_close(got.1, expected.1, scale, name);
    }
}

#[test]
fn there_is_a_case_of_every_element_type() {
    let cases = cases();
    for dtype in DType::ALL.iter().filter(|dtype| !dtype.is_handle()) {
        assert!(cases.iter().any(|(_, tensor)| tensor.dtype() == *dtype), "{dtype}");
    }
}

#[test]
fn each_number_is_written_as_numpy_writes_it() {
    for (case, tensor) in cases().into_iter().filter(|(_, tensor)| tensor.dtype().is_plain()) {
        for (index, theirs) in case.texts.iter().enumerate() {
            let ours = text::element(&tensor, index);
            if tensor.dtype() == DType::BF16 {
                // NumPy knows these only as f32, and so needs more digits.
                let [ours, theirs] =
                    [&ours, theirs].map(|text| (bf16::from_f64(text.parse().unwrap()).to_bits(), text.len()));
                assert!(ours.0 == theirs.0 && ours.1 <= theirs.1, "bf16 {index}");
            } else {
                // Only the spelling of an exponent may differ, so as 64-bit numbers they are equal.
                assert_eq!(literal::parse(&ours).unwrap(), literal::parse(theirs).unwrap(), "{} {index}", case.name);
            }
        }
    }
}

#[test]
fn a_whole_preview_reads_back_as_the_tensor() {
    for (case, tensor) in cases().into_iter().filter(|(_, tensor)| !tensor.is_empty()) {
        let preview = text::preview(&tensor, 10_000);
        let read =
            tensorscope_engine::feeds::from_literal(&preview, &ValueType::tensor(tensor.dtype(), Shape::UNRANKED))
                .unwrap();
        assert_eq!(format!("{read:?}"), format!("{tensor:?}"), "{}", case.name);
        for max_chars in (8..60).filter(|_| tensor.rank() > 0) {
            assert!(text::preview(&tensor, max_chars).chars().count() <= max_chars, "{} in {max_chars}", case.name);
        }
    }
}

#[test]
fn slices_choose_the_elements_that_numpy_chooses() {
    #[derive(Deserialize)]
    struct Slice {
        index: String,
        shape: Vec<usize>,
        places: Vec<usize>,
    }
    let cases = cases();
    for line in include_str!("fixtures/slices.jsonl").lines() {
        let slice: Slice = serde_json::from_str(line).unwrap();
        for (case, tensor) in cases.iter().filter(|(case, _)| case.shape == [2, 3, 4]) {
            let sliced = View::from(tensor.clone()).sliced(&slice.index).unwrap().to_tensor().unwrap();
            assert_eq!(sliced.shape(), slice.shape, "{}[{}]", case.name, slice.index);
            for (position, &place) in slice.places.iter().enumerate() {
                assert_eq!(sliced.flat_slice(position, &[]).unwrap(), tensor.flat_slice(place, &[]).unwrap());
            }
        }
    }
}

#[test]
fn statistics_agree() {
    for (case, tensor) in cases() {
        let statistics = Statistics::of(&tensor, &Job::default()).unwrap();
        assert_eq!(statistics.channels.is_some(), case.statistics.channels.is_some(), "{}", case.name);
        check_statistics(&case.name, &statistics, &case.statistics);
    }
}

#[test]
fn splat_and_sparse_constants_agree_with_their_dense_forms() {
    let model = tensorscope_engine::testing::read_text(
        "func.func @main() {
           %0 = arith.constant dense<0.1> : tensor<4x8xf32>
           %1 = arith.constant sparse<[[0, 1], [3, 6]], [1.5, -2.0]> : tensor<4x8xf32>
           return
         }",
    );
    let constants: Vec<&Constant> = model.values.iter().filter_map(|value| value.constant()).collect();
    let expected = [("splat", "all 0.1"), ("sparse", "[0.0, 1.5, 0.0, …]")];
    assert_eq!(constants.len(), expected.len());
    for (constant, (name, preview)) in constants.into_iter().zip(expected) {
        let ((case, dense), view) = (case(name), View::of_constant(constant).unwrap());
        check_statistics(name, &Statistics::of_view(&view, Some(1), &Job::default()).unwrap(), &case.statistics);
        assert_eq!(text::preview_constant(constant, 20), preview);
        assert_eq!(view.to_tensor().unwrap(), dense);
        let [ours, theirs] = [view, dense.into()].map(|view| view.sliced("::-1, 1::5").unwrap().to_tensor().unwrap());
        assert_eq!(ours, theirs);
    }
}

#[test]
fn what_numpy_saves_is_read() {
    for archive in [PLAIN, AWKWARD] {
        let (arrays, cases) = (npy::read_npz(archive.into()).unwrap(), cases());
        assert_eq!(arrays.len(), cases.len());
        for ((name, read), (case, tensor)) in arrays.into_iter().zip(cases) {
            assert_eq!((name, format!("{read:?}")), (case.name, format!("{:?}", tensor.cast(read.dtype()).unwrap())));
        }
    }
}

#[test]
fn npy_files_are_written_as_numpy_writes_them() {
    let split = |file: &[u8]| {
        let (header, data) = file[10..].split_at(u16::from_le_bytes([file[8], file[9]]).into());
        (file[..8].to_vec(), literal::parse(str::from_utf8(header).unwrap()).unwrap(), header.len() % 64, data.to_vec())
    };
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(PLAIN)).unwrap();
    for (case, tensor) in cases() {
        let mut theirs = Vec::new();
        std::io::copy(&mut archive.by_name(&format!("{}.npy", case.name)).unwrap(), &mut theirs).unwrap();
        let ours = exported(FileKind::Npy, &tensor);
        if tensor.dtype().is_small_float() {
            // Widening may give a NaN either sign.
            let [ours, theirs] = [&ours, &theirs].map(|file| format!("{:?}", npy::read(file.clone().into()).unwrap()));
            assert_eq!(ours, theirs, "{}", case.name);
        } else {
            assert_eq!(split(&ours), split(&theirs), "{}", case.name);
        }
        let unpacked = npy::read_npz(exported(FileKind::Npz, &tensor).into()).unwrap();
        assert_eq!(unpacked, [("x".to_owned(), npy::read(ours.into()).unwrap())]);
    }
}

#[test]
fn json_and_csv_hold_every_value() {
    for (case, tensor) in cases() {
        let json: Value = serde_json::from_slice(&exported(FileKind::Json, &tensor)).unwrap();
        assert_eq!(format!("{:?}", json::from_json(&json["x"]).unwrap()), format!("{tensor:?}"), "{}", case.name);
        if tensor.dtype().is_plain() && tensor.rank() == 3 && !tensor.is_empty() {
            let csv = String::from_utf8(exported(FileKind::Csv, &tensor)).unwrap();
            let rows: Vec<String> = csv.lines().map(|line| format!("[{line}]")).collect();
            let read = tensorscope_engine::feeds::from_literal(
                &rows.join(","),
                &ValueType::tensor(tensor.dtype(), Shape::UNRANKED),
            );
            assert_eq!(
                format!("{:?}", read.unwrap()),
                format!("{:?}", tensor.reshaped(&[6, 4]).unwrap()),
                "{}",
                case.name
            );
        }
    }
    let csv = |name| String::from_utf8(exported(FileKind::Csv, &case(name).1)).unwrap();
    assert!(csv("text").starts_with("\"\",\" \",\"naïve\",\"東京\"\n\"a\\x00b\",\"😀\",\"'=1+1\",\"two\nlines\"\n"));
    assert!(csv("bytes").starts_with(r#""\xff\xfe","","ok\x80","\xff\xfe""#));
    assert_eq!([csv("scalar"), csv("empty")], ["0.1\n", ""]);
}

#[test]
fn a_pickle_and_damaged_files_are_refused() {
    let pickled = npy::read(Bytes::from_static(include_bytes!("fixtures/pickled.npy"))).unwrap_err();
    assert!(pickled.to_string().contains("pickled"), "{pickled}");
    let file = Bytes::from(exported(FileKind::Npy, &case("text").1));
    for length in 0..file.len() {
        assert!(npy::read(file.slice(..length)).is_err(), "cut to {length}");
    }
    let many_axes = "1,".repeat(65);
    let claims = [
        ("<f4", "4611686018427387904, 4"),
        ("<f4", "1000000000000,"),
        ("|S0", "100000000,"),
        ("<f4", "-1,"),
        ("|u1", &many_axes),
    ];
    for (code, shape) in claims {
        let header = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape})}}");
        let file = [npy::MAGIC, &[1, 0, header.len() as u8, 0], header.as_bytes(), &[0; 4]].concat();
        assert!(npy::read(file.into()).is_err(), "{header}");
    }
}

#[test]
fn long_tensors_are_merged_across_chunks_and_threads() {
    // Each row holds its index plus 0, 1000 and 2000, so every figure is known in closed form.
    let rows = 360_000;
    let mut values: Vec<f32> = (0..3 * rows).map(|index| (index / 3 + 1000 * (index % 3)) as f32).collect();
    values.extend([f32::NAN, f32::INFINITY, f32::NAN]);
    let view = View::from(Tensor::new(&[rows + 1, 3], values).unwrap());
    let (statistics, last) = (Statistics::of_view(&view, Some(1), &Job::default()).unwrap(), rows as f64 - 1.0);
    assert_eq!(statistics.channels.unwrap().ranges, [0.0, 1e3, 2e3].map(|offset| (offset, last + offset)));
    assert_eq!(
        (statistics.max.unwrap().index, statistics.first_nan, statistics.nans),
        (3 * rows - 1, Some(3 * rows), 2)
    );
    assert_close(statistics.mean, last / 2.0 + 1e3, last, "mean");
    assert_close(statistics.deviation, (((rows * rows - 1) as f64) / 12.0 + 2e6 / 3.0).sqrt(), last, "deviation");

    let cancelled = Job::default();
    cancelled.cancel();
    assert!(Statistics::of_view(&view, None, &cancelled).is_err());
}

#[test]
fn the_largest_floats_do_not_overflow() {
    let statistics = Statistics::of(&Tensor::vector(vec![f64::MAX, -f64::MAX]), &Job::default()).unwrap();
    assert_eq!((statistics.mean, statistics.deviation, statistics.histogram.coarse(2)), (0.0, f64::MAX, vec![1, 1]));
}

#[test]
fn a_slice_of_a_quantized_tensor_keeps_each_channel_its_scale() {
    let (scales, zero_points) = (vec![0.5, 2.0].into(), vec![0, -1]);
    let quantization = Quantization { scales, zero_points, granularity: Granularity::Axis(0), storage_range: None };
    let stored = View::from(Tensor::new(&[2, 3], vec![-128i8, 2, 127, 127, 4, 5]).unwrap());
    let real = stored.dequantized(Arc::new(quantization)).unwrap();
    assert_eq!(real.sliced("::-1, 1").unwrap().to_tensor().unwrap(), Tensor::vector(vec![10f32, 1.0]));
    let statistics = Statistics::of_view(&real, Some(0), &Job::default()).unwrap();
    assert_eq!(statistics.channels.unwrap().ranges, [(-64.0, 63.5), (10.0, 256.0)]);
    assert_eq!(Statistics::of_view(&stored, None, &Job::default()).unwrap().at_limits(None), Some((1, 2)));
}

#[test]
fn symmetric_integers_end_one_above_the_least_unless_they_reach_it() {
    let cases = [([-127i8, 5], 0, -127), ([-128, 5], 0, -128), ([-127, 5], 3, -128)];
    for (stored, zero_point, least) in cases {
        let statistics = Statistics::of(&Tensor::vector(stored.to_vec()), &Job::default()).unwrap();
        assert_eq!(statistics.storage_limits(&Quantization::per_tensor(0.5, zero_point)), Some((least, 127)));
    }
}

#[test]
fn dequantizing_by_runs_agrees_with_dequantizing_each_element() {
    let stored = Tensor::new(&[2, 3, 4], (-12..12i8).collect()).unwrap();
    let blocks = |sizes: [usize; 3]| Granularity::Blocks(sizes.into());
    let layouts = [
        (Granularity::Tensor, 1),
        (Granularity::Axis(1), 3),
        (Granularity::Axis(2), 4),
        (blocks([1, 2, 2]), 8),
        (blocks([0, 1, 3]), 6),
    ];
    for (granularity, count) in layouts {
        let (scales, zero_points) = ((1..=count).map(|scale| scale as f64).collect(), (0..count).collect());
        let quantization = Quantization { scales, zero_points, granularity, storage_range: None };
        let expected = View::from(quantization.dequantize(&stored).unwrap());
        let real = View::from(stored.clone()).dequantized(Arc::new(quantization)).unwrap();
        for slice in ["", "1, 1:", "0, 2, 1:", "..., ::-1"] {
            let [got, expected] = [&real, &expected].map(|view| view.sliced(slice).unwrap().to_tensor().unwrap());
            assert_eq!(got, expected, "{slice}");
        }
    }
}

#[test]
fn bits_are_split_into_sign_exponent_and_mantissa() {
    let bits = |dtype| text::bits(&Tensor::scalar(-1.5f32).cast(dtype).unwrap());
    let expected = ["1 01111 1000000000", "1 0111 100", "1 01 1"].map(|bits| Some(bits.to_owned()));
    assert_eq!([DType::F16, DType::F8E4M3FN, DType::F4E2M1FN].map(bits), expected);
    assert_eq!(bits(DType::I8), None);
}
