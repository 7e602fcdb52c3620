//! Each decomposition multiplied back, and each transform against its defining sum.

use fastrand::Rng;

use super::matrix::Matrix;
use super::*;
use crate::array::{Band, matrix_diag};
use tensorscope_core::tensor::{Complex64, DType, Tensor};
use tensorscope_core::testing::assert_close;

fn random(rng: &mut Rng, shape: &[usize]) -> Tensor {
    let elements = (0..shape.iter().product()).map(|_| Complex64::new(rng.f64() - 0.5, rng.f64() - 0.5));
    Tensor::new(shape, elements.collect()).unwrap()
}

fn matrix(input: &Tensor) -> Matrix {
    let [rows, columns] = input.dims().unwrap();
    Matrix { rows, columns, elements: input.values().unwrap().into_owned() }
}

fn tensor(matrix: Matrix) -> Tensor {
    Tensor::new(&[matrix.rows, matrix.columns], matrix.elements).unwrap()
}

fn product(factors: &[&Tensor]) -> Tensor {
    tensor(factors.iter().map(|factor| matrix(factor)).reduce(|left, right| left.times(&right).unwrap()).unwrap())
}

fn adjoint(input: &Tensor) -> Tensor {
    tensor(matrix(input).adjoint().unwrap())
}

fn diagonal(values: &Tensor) -> Tensor {
    matrix_diag(values, Band::default(), [None; 2], None).unwrap()
}

#[track_caller]
fn assert_orthonormal(columns: &Tensor) {
    let size = columns.shape()[1];
    assert_close(&product(&[&adjoint(columns), columns]), &tensor(Matrix::identity(size, size).unwrap()), 1e-12);
}

#[test]
fn orthogonal_factors_multiply_back_even_without_full_rank() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..30 {
        let [rows, rank, columns] = std::array::from_fn(|_| rng.usize(1..7));
        let input = product(&[&random(&mut rng, &[rows, rank]), &random(&mut rng, &[rank, columns])]);
        let [q, r] = qr(&input, rng.bool()).unwrap().try_into().unwrap();
        assert_close(&product(&[&q, &r]), &input, 1e-12);
        let [s, u, v] = svd(&input, false).unwrap().try_into().unwrap();
        assert_close(&product(&[&u, &diagonal(&s), &adjoint(&v)]), &input, 1e-12);
        let hermitian = product(&[&input, &adjoint(&input)]);
        let [values, vectors] = eigh(&hermitian).unwrap().try_into().unwrap();
        assert_close(&product(&[&vectors, &diagonal(&values), &adjoint(&vectors)]), &hermitian, 1e-12);
        for columns in [q, u, v, vectors] {
            assert_orthonormal(&columns);
        }
    }
}

/// Small whole numbers give what the QR algorithm finds hard: repeated eigenvalues, cycles and rows of zeros.
#[test]
fn eigenvectors_and_schur_forms_multiply_back() {
    let mut rng = Rng::with_seed(4);
    for round in 0..600 {
        let size = rng.usize(1..7);
        let whole = (0..size * size).map(|_| f64::from(rng.choice([0, 0, 0, 1, -1]).unwrap())).collect();
        let input =
            if round % 3 == 0 { random(&mut rng, &[size, size]) } else { Tensor::new(&[size, size], whole).unwrap() };
        let input = input.cast(if rng.bool() { DType::F64 } else { DType::C128 }).unwrap();
        let [form, vectors, _] = schur(&input).unwrap().try_into().unwrap();
        assert_orthonormal(&vectors);
        assert_close(&product(&[&vectors, &form, &adjoint(&vectors)]), &tensor(matrix(&input)), 1e-12);
        let [values, left, right] = eig(&input).unwrap().try_into().unwrap();
        assert!((matrix(&right).norm().powi(2) - size as f64).abs() < 1e-9, "{input:?}");
        assert_close(&product(&[&input, &right]), &product(&[&right, &diagonal(&values)]), 1e-9);
        assert_close(&product(&[&adjoint(&left), &input]), &product(&[&diagonal(&values), &adjoint(&left)]), 1e-9);
    }
}

#[test]
fn solutions_satisfy_their_systems() {
    let mut rng = Rng::with_seed(2);
    for size in 1..7 {
        let input = random(&mut rng, &[size, size]);
        let right = random(&mut rng, &[size, 2]);
        assert_close(&product(&[&input, &solve(&input, &right, false).unwrap()]), &right, 1e-10);
        assert_close(&product(&[&input, &least_squares(&input, &right, 0.0).unwrap()]), &right, 1e-10);
        let positive = product(&[&input, &adjoint(&input)]);
        let factor = cholesky(&positive).unwrap();
        assert_close(&product(&[&factor, &adjoint(&factor)]), &positive, 1e-12);
        let solved = triangular_solve(&factor, &right, Triangle { lower: true, adjoint: true, unit_diagonal: false });
        assert_close(&product(&[&adjoint(&factor), &solved.unwrap()]), &right, 1e-10);
    }
}

#[test]
fn transforms_match_the_defining_sum_and_invert() {
    let mut rng = Rng::with_seed(3);
    for length in [1, 2, 3, 8, 12, 17, 64] {
        let root =
            |row: usize, column: usize| Complex64::cis(-std::f64::consts::TAU * (row * column) as f64 / length as f64);
        let signals = random(&mut rng, &[3, length]);
        let spectra = fft(&signals, &[length], false).unwrap();
        assert_close(&spectra, &product(&[&signals, &tensor(Matrix::from_fn(length, length, &root).unwrap())]), 1e-11);
        assert_close(&fft(&spectra, &[length], true).unwrap(), &signals, 1e-12);
        let real = signals.cast(DType::F64).unwrap();
        assert_close(&irfft(&rfft(&real, &[3, length]).unwrap(), &[3, length]).unwrap(), &real, 1e-12);
    }
}
