//! The hash functions that TensorFlow promises never to change: FarmHash, MurmurHash64A and SipHash-2-4.

use std::num::Wrapping;

use anyhow::{Context, Result, ensure};

use tensorscope_core::tensor::{DType, Tensor, alloc};

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);
const MURMUR: Word = Wrapping(0xc6a4_a793_5bd1_e995);

#[derive(Clone, Copy)]
pub enum StringHash {
    /// FarmHash's `Fingerprint64`.
    Fingerprint,
    Murmur,
    Sip([u64; 2]),
}

impl StringHash {
    pub fn of(self, bytes: &[u8]) -> u64 {
        match self {
            StringHash::Fingerprint if bytes.len() <= 16 => fingerprint_short(bytes).0,
            StringHash::Fingerprint if bytes.len() <= 64 => fingerprint_medium(bytes).0,
            StringHash::Fingerprint => fingerprint_long(bytes).0,
            StringHash::Murmur => murmur(bytes).0,
            StringHash::Sip(key) => sip(key, bytes),
        }
    }
}

pub fn hash_buckets(input: &Tensor, hash: StringHash, buckets: u64) -> Result<Tensor> {
    ensure!(buckets > 0, "there are no buckets");
    Tensor::new(input.shape(), input.strings()?.iter().map(|text| (hash.of(text) % buckets) as i64).collect())
}

/// Eight bytes for each row. A row of several strings is hashed as the list of their fingerprints.
pub fn fingerprint_rows(input: &Tensor) -> Result<Tensor> {
    let (&rows, row_shape) = input.shape().split_first().context("a scalar has no rows")?;
    let row_length = row_shape.iter().product::<usize>();
    let hash = |bytes: &[u8]| StringHash::Fingerprint.of(bytes).to_le_bytes();
    let (bytes, row_bytes) = match input.dtype() {
        DType::String => (input.strings()?.iter().flat_map(|text| hash(text)).collect(), row_length * 8),
        dtype => (input.bytes()?.clone(), row_length.saturating_mul(dtype.size())),
    };
    if input.dtype() == DType::String && row_length == 1 {
        return Tensor::from_bytes(DType::U8, &[rows, 8], bytes);
    }
    let hashes = alloc::collect((0..rows).map(|row| hash(&bytes[row * row_bytes..][..row_bytes])))?;
    Tensor::new(&[rows, 8], hashes.into_flattened())
}

/// One fingerprint for an ordered pair of them.
pub(super) fn combine(first: u64, second: u64) -> u64 {
    let mixed = (Wrapping(first) ^ MURMUR ^ (shift_mix(Wrapping(second) * MURMUR) * MURMUR)) * MURMUR;
    shift_mix(shift_mix(mixed) * MURMUR).0
}

/// Up to eight bytes as a little-endian number.
fn load(bytes: &[u8]) -> Word {
    Wrapping(bytes.iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
}

fn word(number: usize) -> Word {
    Wrapping(number as u64)
}

fn rotate(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

fn shift_mix(word: Word) -> Word {
    word ^ (word >> 47)
}

fn mix_pair(u: Word, v: Word, factor: Word) -> Word {
    shift_mix((v ^ shift_mix((u ^ v) * factor)) * factor) * factor
}

fn fingerprint_short(bytes: &[u8]) -> Word {
    let length = bytes.len();
    let factor = K2 + word(length * 2);
    match length {
        0 => K2,
        1..4 => {
            let byte = |at: usize| word(bytes[at].into());
            shift_mix(((byte(0) + (byte(length / 2) << 8)) * K2) ^ ((word(length) + (byte(length - 1) << 2)) * K0)) * K2
        }
        4..8 => mix_pair(word(length) + (load(&bytes[..4]) << 3), load(&bytes[length - 4..]), factor),
        _ => {
            let a = load(bytes) + K2;
            let b = load(&bytes[length - 8..]);
            mix_pair(rotate(b, 37) * factor + a, (rotate(a, 25) + b) * factor, factor)
        }
    }
}

fn fingerprint_medium(bytes: &[u8]) -> Word {
    let length = bytes.len();
    let at = |offset: usize| load(&bytes[offset..]);
    let factor = K2 + word(length * 2);
    let a = at(0) * if length <= 32 { K1 } else { K2 };
    let b = at(8);
    let c = at(length - 8) * factor;
    let d = at(length - 16) * K2;
    let y = rotate(a + b, 43) + rotate(c, 30) + d;
    let z = mix_pair(y, a + rotate(b + K2, 18) + c, factor);
    if length <= 32 {
        return z;
    }
    let e = at(16) * factor;
    let f = at(24);
    let g = (y + at(length - 32)) * factor;
    let h = (z + at(length - 24)) * factor;
    mix_pair(rotate(e + f, 43) + rotate(g, 30) + h, e + rotate(f + a, 18) + g, factor)
}

struct FarmState {
    x: Word,
    y: Word,
    z: Word,
    v: [Word; 2],
    w: [Word; 2],
}

impl FarmState {
    fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let at = |offset: usize| load(&block[offset..]);
        let half = |offset: usize, a: Word, b: Word| {
            let first = a + at(offset);
            let last = at(offset + 24);
            let sum = first + at(offset + 8) + at(offset + 16);
            [sum + last, rotate(b + first + last, 21) + rotate(sum, 44) + first]
        };
        let FarmState { x, y, z, v, w } = *self;
        let x = (rotate(x + y + v[0] + at(8), 37) * factor) ^ (w[1] * weight);
        let y = rotate(y + v[1] + at(48), 42) * factor + v[0] * weight + at(40);
        let z = rotate(z + w[0], 33) * factor;
        *self = FarmState { x: z, y, z: x, v: half(0, v[1] * factor, x + w[0]), w: half(32, z + w[1], y + at(16)) };
    }
}

fn fingerprint_long(bytes: &[u8]) -> Word {
    let seed = word(81);
    let length = bytes.len();
    let y = seed * K1 + word(113);
    let z = shift_mix(y * K2 + word(113)) * K2;
    let mut state = FarmState { x: seed * K2 + load(bytes), y, z, v: [word(0); 2], w: [word(0); 2] };
    // The last 64 bytes are the final block, even where they make a whole one.
    for block in bytes[..length - 1].chunks_exact(64) {
        state.absorb(block, K1, word(1));
    }
    let factor = K1 + ((state.z & word(0xff)) << 1);
    state.w[0] += word((length - 1) % 64);
    state.v[0] += state.w[0];
    state.w[0] += state.v[0];
    state.absorb(&bytes[length - 64..], factor, word(9));
    let FarmState { x, y, z, v, w } = state;
    mix_pair(mix_pair(v[0], w[0], factor) + shift_mix(y) * K0 + z, mix_pair(v[1], w[1], factor) + x, factor)
}

fn murmur(bytes: &[u8]) -> Word {
    const SEED: Word = Wrapping(0xde_cafc_affe);
    let mut hash = SEED ^ (word(bytes.len()) * MURMUR);
    for chunk in bytes.chunks(8) {
        hash ^= if chunk.len() == 8 { shift_mix(load(chunk) * MURMUR) * MURMUR } else { load(chunk) };
        hash *= MURMUR;
    }
    shift_mix(shift_mix(hash) * MURMUR)
}

fn sip(key: [u64; 2], bytes: &[u8]) -> u64 {
    fn round(state: &mut [u64; 4]) {
        for (sum, other, bits, turn) in [(0, 1, 13, 32), (2, 3, 16, 0), (0, 3, 21, 0), (2, 1, 17, 32)] {
            state[sum] = state[sum].wrapping_add(state[other]);
            state[other] = state[other].rotate_left(bits) ^ state[sum];
            state[sum] = state[sum].rotate_left(turn);
        }
    }
    let constants = [b"somepseu", b"dorandom", b"lygenera", b"tedbytes"];
    let mut state: [u64; 4] = std::array::from_fn(|index| key[index % 2] ^ u64::from_be_bytes(*constants[index]));
    let chunks = bytes.chunks_exact(8);
    let last = load(chunks.remainder()) | word(bytes.len()) << 56;
    for Wrapping(message) in chunks.map(load).chain([last]) {
        state[3] ^= message;
        for _ in 0..2 {
            round(&mut state);
        }
        state[0] ^= message;
    }
    state[2] ^= 0xff;
    for _ in 0..4 {
        round(&mut state);
    }
    state.iter().fold(0, |hash, part| hash ^ part)
}
