//! NumPy's `.npy` and `.npz` files.

use std::io::{Cursor, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::text::{escape_controls, is_control, quote_within};
use super::{DType, Tensor, View, alloc, literal};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// How an `.npz` file, which is a zip archive, begins.
pub const ARCHIVE_MAGIC: &[u8] = b"PK";

/// NumPy's own limit on the number of axes.
const HIGHEST_RANK: usize = 64;
/// Only a structured array, which is refused anyway, has a longer header.
const LONGEST_HEADER: usize = u16::MAX as usize;

const TYPE_CODES: [(&str, DType); 14] = [
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::C64),
    ("c16", DType::C128),
];

struct Header {
    /// NumPy's type code, without its byte order.
    code: String,
    big_endian: bool,
    fortran_order: bool,
    shape: Vec<usize>,
}

/// The header, and the bytes that follow it.
fn read_header(bytes: &Bytes) -> Result<(Header, Bytes)> {
    let (start, length): (usize, usize) = match bytes.strip_prefix(MAGIC).context("this is not a NumPy file")? {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([*a, *b]).into()),
        [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([*a, *b, *c, *d]) as usize),
        [version @ (0 | 4..), ..] => bail!("version {version} of the NumPy format is not known"),
        _ => bail!("the file ends within its header"),
    };
    ensure!(length <= LONGEST_HEADER, "the header claims {length} bytes, and the limit is {LONGEST_HEADER}");
    let text = bytes[start..].get(..length).context("the file ends within its header")?;
    let fields = literal::parse(&String::from_utf8_lossy(text)).context("the header is damaged")?;
    let description = match fields.get("descr").context("the header gives no type")? {
        Value::String(description) => description,
        _ => bail!("a structured array is not a tensor; save each field on its own"),
    };
    let sizes = fields["shape"].as_array().and_then(|sizes| {
        sizes.iter().map(|size| usize::try_from(size.as_u64()?).ok()).collect::<Option<Vec<usize>>>()
    });
    let header = Header {
        code: description.trim_start_matches(['<', '>', '|', '=']).into(),
        big_endian: description.starts_with('>'),
        fortran_order: fields["fortran_order"].as_bool().context("the header gives no fortran_order")?,
        shape: sizes.context("the header gives no valid shape")?,
    };
    ensure!(header.shape.len() <= HIGHEST_RANK, "it has {} axes, and the limit is {HIGHEST_RANK}", header.shape.len());
    Ok((header, bytes.slice(start + length..)))
}

/// The type and shape of an array, from the first bytes of its file.
pub fn describe(head: &Bytes) -> Result<(DType, Vec<usize>)> {
    let (header, _) = read_header(head)?;
    match TYPE_CODES.iter().find(|(code, _)| *code == header.code) {
        Some(&(_, dtype)) => Ok((dtype, header.shape)),
        None if header.code.starts_with(['S', 'a', 'U']) => Ok((DType::String, header.shape)),
        None => bail!("the NumPy type {} is not supported", quote_within(header.code.as_bytes(), 30)),
    }
}

/// Reads one array. Little-endian numbers in C order share `bytes`.
pub fn read(bytes: Bytes) -> Result<Tensor> {
    let (mut header, data) = read_header(&bytes)?;
    if !header.fortran_order {
        return read_elements(&header, data);
    }
    header.shape.reverse();
    View::from(read_elements(&header, data)?).permuted((0..header.shape.len()).rev()).to_tensor()
}

/// The bytes of all items, with each of their words in little-endian order.
fn little_endian_items(header: &Header, data: Bytes, item_size: usize, word_size: usize) -> Result<Bytes> {
    let needed = alloc::element_count(&header.shape)? as u128 * item_size as u128;
    ensure!(needed <= data.len() as u128, "the array takes {needed} bytes, but the file holds {}", data.len());
    let data = data.slice(..needed as usize);
    if !header.big_endian {
        return Ok(data);
    }
    Ok(data.chunks(word_size).flat_map(|word| word.iter().rev().copied()).collect())
}

fn read_elements(header: &Header, data: Bytes) -> Result<Tensor> {
    let count = alloc::element_count(&header.shape)?;
    if let Some(&(_, dtype)) = TYPE_CODES.iter().find(|(code, _)| *code == header.code) {
        let word_size = if dtype.is_complex() { dtype.size() / 2 } else { dtype.size() };
        return Tensor::from_bytes(dtype, &header.shape, little_endian_items(header, data, dtype.size(), word_size)?);
    }
    let (unit, width) = match header.code.split_at_checked(1).map(|(kind, width)| (kind, width.parse::<u32>())) {
        Some(("S" | "a", Ok(width))) => (1, width as usize),
        Some(("U", Ok(width))) => (4, (width as usize).saturating_mul(4)),
        Some(("O", _)) => bail!("a pickled object array is not read; save it with .astype(str) or .astype(bytes)"),
        Some(("V", _)) => bail!("the file does not say what its raw elements are; save it with .astype('float32')"),
        _ => bail!("the NumPy type {} is not supported", quote_within(header.code.as_bytes(), 30)),
    };
    // NumPy gives even empty strings a width of one. With none, a few bytes could claim any number of them.
    ensure!(width > 0 || count == 0, "the strings have a width of zero");
    let data = little_endian_items(header, data, width, unit)?;
    let mut strings = alloc::with_capacity(count)?;
    for index in 0..count {
        let padded = data.slice(index * width..(index + 1) * width);
        let length = padded.iter().rposition(|&byte| byte != 0).map_or(0, |last| (last / unit + 1) * unit);
        let string = padded.slice(..length);
        strings.push(if unit == 1 {
            string
        } else {
            from_utf32(&string).with_context(|| format!("string {index}"))?
        });
    }
    Tensor::from_strings(&header.shape, strings)
}

fn from_utf32(bytes: &[u8]) -> Result<Bytes> {
    let characters = bytes.as_chunks().0.iter().map(|&unit| char::from_u32(u32::from_le_bytes(unit)));
    Ok(characters.collect::<Option<String>>().context("it is not valid Unicode")?.into())
}

/// Reads every array of an archive, compressed or not, in the archive's order.
pub fn read_npz(bytes: Bytes) -> Result<Vec<(String, Tensor)>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).context("this is not a whole .npz archive")?;
    let mut arrays = Vec::new();
    let mut total = 0usize;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = entry.name()?.into_owned();
        if entry.is_dir() || name.starts_with("__MACOSX/") {
            continue;
        }
        let size = entry.size();
        total = total.saturating_add(size as usize);
        let tensor = alloc::check(total, 1).and_then(|()| read_member(entry, size));
        arrays.push((array_name(&name), tensor.with_context(|| escape_controls(&name).into_owned())?));
    }
    Ok(arrays)
}

fn read_member(member: impl Read, claimed_size: u64) -> Result<Tensor> {
    // The vector grows with what is really there, not with what the archive claims.
    let mut contents = Vec::new();
    member.take(claimed_size.saturating_add(1)).read_to_end(&mut contents)?;
    read(contents.into())
}

/// The name of the archive's member for an array. Names come from models, so whatever could lead out of the folder
/// that the archive is unpacked in, or act on a terminal, becomes a character reference such as `&#47;`.
fn member_name(name: &str) -> String {
    let mut folders = name.split('/').rev().skip(1);
    let leads_out = folders.any(|folder| folder.trim_matches(['.', ' ']).is_empty() || folder.ends_with(':'));
    let mut member = String::new();
    for (at, character) in name.char_indices() {
        let looks_escaped = name[at..].starts_with("&#");
        if looks_escaped || character == '\\' || is_control(character) || character == '/' && leads_out {
            member += &format!("&#{};", u32::from(character));
        } else {
            member.push(character);
        }
    }
    member + ".npy"
}

/// The name of the array that a member of an archive holds. It undoes `member_name`.
pub fn array_name(member: &str) -> String {
    let mut pieces = member.strip_suffix(".npy").unwrap_or(member).split("&#");
    let mut name = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let reference =
            piece.split_once(';').and_then(|(code, rest)| Some((char::from_u32(code.parse().ok()?)?, rest)));
        match reference {
            Some((character, rest)) => name += &format!("{character}{rest}"),
            None => name += &format!("&#{piece}"),
        }
    }
    name
}

/// Writes one array. A type that NumPy lacks is widened exactly: `bf16` and small floats to `f32`, `i4` to `i8`.
pub fn write(out: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    let dtype = match tensor.dtype() {
        DType::String => return write_strings(out, tensor),
        dtype if dtype == DType::BF16 || dtype.is_small_float() => DType::F32,
        dtype if dtype.is_integer() => dtype.storage(),
        dtype => dtype,
    };
    let code = TYPE_CODES.iter().find(|(_, known)| *known == dtype);
    let (code, _) = code.with_context(|| format!("a {dtype} has no values to save"))?;
    write_header(out, &format!("{}{code}", if dtype.size() == 1 { '|' } else { '<' }), tensor.shape())?;
    // Copied in pieces, since the system fails a write straight from a mapped file that has shrunk.
    for piece in tensor.cast(dtype)?.bytes()?.chunks(1 << 12) {
        out.write_all(piece)?;
    }
    Ok(())
}

/// As Unicode if all are UTF-8, else as bytes; either way padded with zeros to one width.
fn write_strings(out: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    let strings = tensor.strings()?;
    if let Some(index) = strings.iter().position(|string| string.ends_with(&[0])) {
        bail!("string {index} ends in a zero byte, which NumPy would drop; save it as .json");
    }
    let texts: Option<Vec<&str>> = strings.iter().map(|string| str::from_utf8(string).ok()).collect();
    let (kind, unit, longest) = match &texts {
        Some(texts) => ("<U", 4, texts.iter().map(|text| text.chars().count()).max()),
        None => ("|S", 1, strings.iter().map(Bytes::len).max()),
    };
    let width = longest.unwrap_or(0).max(1);
    alloc::check(strings.len(), width * unit).context("NumPy pads all strings to the longest; save them as .json")?;
    write_header(out, &format!("{kind}{width}"), tensor.shape())?;
    for (index, string) in strings.iter().enumerate() {
        let mut padded: Vec<u8> = match &texts {
            Some(texts) => texts[index].chars().flat_map(|character| u32::from(character).to_le_bytes()).collect(),
            None => string.to_vec(),
        };
        padded.resize(width * unit, 0);
        out.write_all(&padded)?;
    }
    Ok(())
}

fn write_header(out: &mut dyn Write, description: &str, shape: &[usize]) -> Result<()> {
    ensure!(shape.len() <= HIGHEST_RANK, "NumPy allows {HIGHEST_RANK} axes, not {}; save it as .json", shape.len());
    let sizes: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let fields = format!("{{'descr': '{description}', 'fortran_order': False, 'shape': ({sizes}), }}");
    // The version and the length take two bytes each, and the elements begin at a multiple of 64.
    let preamble = MAGIC.len() + 4;
    let length = (preamble + fields.len() + 1).next_multiple_of(64) - preamble;
    out.write_all(MAGIC)?;
    out.write_all(&[1, 0])?;
    out.write_all(&u16::try_from(length)?.to_le_bytes())?;
    Ok(writeln!(out, "{fields:width$}", width = length - 1)?)
}

/// Writes an uncompressed archive, as `numpy.savez` does.
pub fn write_npz(out: &mut dyn Write, tensors: &[(&str, &Tensor)]) -> Result<()> {
    let mut archive = ZipWriter::new_stream(out);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in tensors {
        archive.start_file(member_name(name), options).with_context(|| escape_controls(name).into_owned())?;
        write(&mut archive, tensor).with_context(|| escape_controls(name).into_owned())?;
    }
    archive.finish()?;
    Ok(())
}
