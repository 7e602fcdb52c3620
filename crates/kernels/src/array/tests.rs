//! The fast copies against element-by-element twins, on random shapes.

use fastrand::Rng;

use super::*;
use tensorscope_core::tensor::{DType, Tensor};

fn counting(shape: &[usize]) -> Tensor {
    Tensor::new(shape, (0..shape.iter().product::<usize>() as i32).collect()).unwrap()
}

/// Small enough to be quick, yet now and then large enough for tiles, blocks and several parts.
fn random_shape(rng: &mut Rng) -> Vec<usize> {
    let rank = rng.usize(0..=4);
    let largest = rng.choice([3, [1, 3000, 200, 40, 14][rank]]).unwrap();
    (0..rank).map(|_| rng.usize(1..=largest)).collect()
}

/// Asserts that each element is `expected` of its position.
#[track_caller]
fn check(got: &Tensor, expected: impl Fn(&[usize]) -> i32) {
    let steps = strides(got.shape());
    let mut position = vec![0; got.rank()];
    for (flat, &element) in got.elements::<i32>().unwrap().iter().enumerate() {
        for axis in 0..got.rank() {
            position[axis] = flat / steps[axis] % got.shape()[axis];
        }
        assert_eq!(element, expected(&position), "{position:?} of {}", got.summary());
    }
}

fn flat_index(shape: &[usize], coordinate: impl Fn(usize) -> usize) -> i32 {
    (0..shape.len()).fold(0, |flat, axis| flat * shape[axis] + coordinate(axis)) as i32
}

#[test]
fn transposes_match_their_definition() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..40 {
        let shape = random_shape(&mut rng);
        let mut order: Vec<usize> = (0..shape.len()).collect();
        rng.shuffle(&mut order);
        let place = |axis| order.iter().position(|&source| source == axis).unwrap();
        check(&transpose(&counting(&shape), &order).unwrap(), |at| flat_index(&shape, |axis| at[place(axis)]));
    }
}

#[test]
fn zipped_operands_broadcast() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..40 {
        let whole = random_shape(&mut rng);
        let [left, right] = [(); 2].map(|()| {
            let kept = &whole[rng.usize(0..=whole.len() / 2)..];
            counting(&kept.iter().map(|&size| if rng.u8(..3) == 0 { 1 } else { size }).collect::<Vec<_>>())
        });
        let shape = broadcast_shapes(left.shape(), right.shape()).unwrap();
        let operands = [&left, &right].map(|side| (side.elements::<i32>().unwrap(), side.shape()));
        let sums =
            zip(operands, &shape, 1, &|xs, ys, out| _ = out.extend(xs.iter().zip(ys).map(|(x, y)| x * 7919 + y)));
        check(&Tensor::new(&shape, sums.unwrap()).unwrap(), |at| {
            let read = |own: &[usize]| flat_index(own, |axis| at[at.len() - own.len() + axis] % own[axis]);
            read(left.shape()) * 7919 + read(right.shape())
        });
    }
}

#[test]
fn padding_adds_crops_and_spreads() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..100 {
        let shape: Vec<usize> = (0..rng.usize(0..=3)).map(|_| rng.usize(2..5)).collect();
        let mut random_padding = |_| {
            if rng.bool() {
                Padding::default()
            } else {
                Padding { low: rng.i64(-1..3), high: rng.i64(-1..3), interior: rng.usize(0..3) }
            }
        };
        let paddings: Vec<Padding> = shape.iter().map(&mut random_padding).collect();
        check(&pad(&counting(&shape), Some(&Tensor::scalar(-1)), &paddings).unwrap(), |at| {
            let lands = |axis: usize, index: usize| paddings[axis].low + (index * (paddings[axis].interior + 1)) as i64;
            let source = |axis: usize| (0..shape[axis]).find(|&index| lands(axis, index) == at[axis] as i64);
            (0..shape.len())
                .map(source)
                .collect::<Option<Vec<_>>>()
                .map_or(-1, |from| flat_index(&shape, |axis| from[axis]))
        });
    }
}

#[test]
fn an_updated_slice_reads_back() {
    let base = Tensor::zeros(DType::I32, &[4, 5, 3]).unwrap();
    let update = counting(&[2, 3, 3]);
    let updated = update_slice(&base, &update, &[1, 2, 0]).unwrap();
    assert_eq!(slice(&updated, &[1, 2, 0], update.shape()).unwrap(), update);
    assert_eq!(updated.elements::<i32>().unwrap().iter().sum::<i32>(), 153);
    assert!(update_slice(&base, &update, &[3, 0, 0]).is_err());
}

#[test]
fn absurd_sizes_are_refused_before_allocating() {
    let one = counting(&[1, 1]);
    let huge = 1usize << 40;
    assert!(tile(&one, &[huge, huge]).is_err());
    assert!(broadcast_to(&one, &[huge, 1]).is_err());
    assert!(pad(&one, None, &[[huge, 0].into(), [0, 0].into()]).is_err());
    assert!(iota(DType::I32, &[huge], 0).is_err());
    assert!(unstack(&counting(&[huge, 0]), 0).is_err());
    assert_eq!(tile(&counting(&[0, 1]), &[1, huge]).unwrap().shape(), [0, huge]);
}
