//! Recordings: the named tensors that some other program computed, in an `.npz` or `.safetensors` file or a folder.
//!
//! A recording becomes a model with no nodes, whose outputs are the tensors. Each is decoded when someone looks.

use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Content, Diagnostic, Format, Graph, GraphKind, Model, Origin, Value};
use tensorscope_core::tensor::text::escape_controls;
use tensorscope_core::tensor::{Constant, DType, Shape, Tensor, ValueType, alloc, literal, npy};
use zip::{CompressionMethod, ZipArchive};

use crate::Container;

/// Enough of a file to tell its kind, and for the longest header of a NumPy array.
const HEAD_LENGTH: u64 = 66_000;
/// The slashes in a tensor's name may have become folders. Links to folders are not followed.
const DEEPEST_FOLDER: usize = 12;
const MOST_ENTRIES: usize = 1 << 20;
const RAW_ENDINGS: [&str; 2] = ["bin", "raw"];
const MODEL_ENDINGS: [&str; 8] = ["onnx", "ort", "tflite", "lite", "pb", "pbtxt", "mlir", "mlirbc"];

/// One tensor, or why it cannot be read.
struct Array {
    key: String,
    elements: Result<Constant>,
    /// The file does not say what its bytes stand for.
    is_raw: bool,
}

/// Whether `path` holds tensors, as opposed to a model.
pub fn is_at(path: &Path) -> bool {
    if path.is_dir() {
        return crate::model_file(path).is_err() && files_in(path).is_ok_and(|files| are_recorded(&files));
    }
    // What is read from a pipe is gone.
    path.is_file() && head_of(path).is_ok_and(|head| is_npz(&head) || is_safetensors(&head))
}

fn are_recorded(files: &[PathBuf]) -> bool {
    // Beside a model, raw files are its weights.
    let has_model = files.iter().any(|file| has_ending(file, &MODEL_ENDINGS));
    let has_weights = has_model && files.iter().any(|file| is_raw(file));
    !has_weights && files.iter().any(|file| is_array(file))
}

/// A raw array is a list of bytes, and its value has no type.
pub fn open(path: &Path, job: &Job) -> Result<Model> {
    job.begin_stage("Reading the recording");
    read_path(path, job).with_context(|| path.display().to_string())
}

fn read_path(path: &Path, job: &Job) -> Result<Model> {
    let mut model = Model::new(Format::Recording);
    let named = std::path::absolute(path)?;
    model.name = named.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
    let arrays = if path.is_dir() {
        in_folder(path, job)?
    } else {
        let (container, bytes) = Container::open(path, job)?;
        model.mapped_files = container.into_checks();
        if is_safetensors(&bytes) { in_safetensors(&bytes)? } else { in_npz(&bytes, job)? }
    };
    let graph = model.add_graph(Graph::new("tensors", GraphKind::TopLevel));
    for Array { key, elements, is_raw } in arrays {
        let constant = match elements {
            Ok(constant) => constant,
            Err(error) => {
                model.diagnostics.push(Diagnostic::error(format!("{}: {error:#}", escape_controls(&key))));
                continue;
            }
        };
        let mut ty = ValueType::default();
        if !is_raw {
            ty = ValueType::tensor(constant.dtype(), Shape::fixed(constant.shape()));
        }
        let value = Value::new(graph, key, Origin::Stored, Arc::new(ty));
        let value = model.add_value(Value { content: Content::Constant(constant), ..value });
        model[graph].outputs.push(value);
    }
    if model.values.is_empty() {
        return Err(crate::first_error(&model).unwrap_or_else(|| anyhow!("it holds no tensor")));
    }
    Ok(model)
}

fn head(stream: impl Read) -> Result<Bytes> {
    let mut head = Vec::new();
    stream.take(HEAD_LENGTH).read_to_end(&mut head)?;
    Ok(head.into())
}

fn head_of(path: &Path) -> Result<Bytes> {
    head(File::open(path)?)
}

/// Whether it is a zip archive whose first entry is a NumPy array.
fn is_npz(head: &[u8]) -> bool {
    const NAME_LENGTH_AT: usize = 26;
    const NAME_AT: usize = 30;
    let Some(&[low, high]) = head.get(NAME_LENGTH_AT..NAME_LENGTH_AT + 2) else { return false };
    let name = head.get(NAME_AT..NAME_AT + usize::from(u16::from_le_bytes([low, high])));
    head.starts_with(npy::ARCHIVE_MAGIC) && name.is_some_and(|name| name.ends_with(b".npy"))
}

fn is_safetensors(head: &[u8]) -> bool {
    matches!(head, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

fn in_npz(bytes: &Bytes, job: &Job) -> Result<Vec<Array>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes.clone())).context("this is not a whole .npz archive")?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        job.advance(index, archive.len())?;
        let name = archive.by_index_raw(index)?.name()?.into_owned();
        if name.ends_with(".npy") && !name.starts_with("__MACOSX/") {
            arrays.push(Array {
                key: npy::array_name(&name),
                elements: npz_entry(bytes, &archive, index),
                is_raw: false,
            });
        }
    }
    Ok(arrays)
}

fn npz_entry(bytes: &Bytes, archive: &ZipArchive<Cursor<Bytes>>, index: usize) -> Result<Constant> {
    let mut archive = archive.clone();
    let entry = archive.by_index(index)?;
    let size = usize::try_from(entry.size())?;
    if let (CompressionMethod::Stored, Some(start)) = (entry.compression(), entry.data_start()) {
        let stored = part(bytes, usize::try_from(start)?, size)?;
        let (dtype, shape) = npy::describe(&stored)?;
        drop(entry);
        return Ok(Constant::lazy(dtype, &shape, move || {
            copy_checked(archive.clone(), index, &mut io::sink())?;
            npy::read(stored.clone())
        }));
    }
    let (dtype, shape) = npy::describe(&head(entry)?)?;
    Ok(Constant::lazy(dtype, &shape, move || {
        alloc::check(size, 1)?;
        // The vector grows with what is really there, not with what the archive claims.
        let mut contents = Vec::new();
        copy_checked(archive.clone(), index, &mut contents)?;
        npy::read(contents.into())
    }))
}

fn copy_checked(mut archive: ZipArchive<Cursor<Bytes>>, index: usize, out: &mut impl Write) -> Result<()> {
    let entry = archive.by_index(index)?;
    let size = entry.size();
    // The checksum is compared only by a read that finds the entry's end.
    let copied = io::copy(&mut entry.take(size.saturating_add(1)), out).context("the archive is damaged")?;
    ensure!(copied == size, "the archive is damaged: an entry does not have the {size} bytes that it claims");
    Ok(())
}

fn part(bytes: &Bytes, start: usize, length: usize) -> Result<Bytes> {
    let end = start.checked_add(length).filter(|&end| end <= bytes.len());
    Ok(bytes.slice(start..end.with_context(|| format!("{length} bytes from byte {start} lie beyond the file's end"))?))
}

fn in_safetensors(bytes: &Bytes) -> Result<Vec<Array>> {
    let length = bytes.first_chunk().context("the file ends within its header")?;
    let length = usize::try_from(u64::from_le_bytes(*length))?;
    let header = part(bytes, size_of::<u64>(), length).context("the header is cut off")?;
    let data = bytes.slice(size_of::<u64>() + length..);
    let header = literal::parse(&String::from_utf8_lossy(&header)).context("the header is damaged")?;
    let mut arrays = Vec::new();
    for (key, entry) in header.as_object().context("the header is no JSON object")? {
        if key == "__metadata__" {
            continue;
        }
        let sizes = |field: &str| -> Option<Vec<usize>> {
            entry[field].as_array()?.iter().map(|size| size.as_u64()?.try_into().ok()).collect()
        };
        let elements = safetensor(&data, entry["dtype"].as_str(), sizes("shape"), sizes("data_offsets"));
        arrays.push(Array { key: key.clone(), elements, is_raw: false });
    }
    Ok(arrays)
}

fn safetensor(
    data: &Bytes,
    code: Option<&str>,
    shape: Option<Vec<usize>>,
    offsets: Option<Vec<usize>>,
) -> Result<Constant> {
    let code = code.context("it has no dtype")?;
    let dtype = match code {
        "F8_E4M3" => Some(DType::F8E4M3FN),
        _ => DType::from_name(&code.to_lowercase().replace('_', "")).filter(|dtype| dtype.is_plain()),
    };
    let dtype = dtype.with_context(|| format!("the type {code:?} is not supported"))?;
    let shape = shape.context("it has no valid shape")?;
    let [start, end] = offsets.and_then(|offsets| offsets.try_into().ok()).context("it has no valid offsets")?;
    let stored = part(data, start, end.saturating_sub(start))?;
    Ok(Constant::lazy(dtype, &shape.clone(), move || Tensor::from_bytes(dtype, &shape, stored.clone())))
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

fn is_raw(path: &Path) -> bool {
    has_ending(path, &RAW_ENDINGS)
}

fn is_array(path: &Path) -> bool {
    is_raw(path) || path.extension().is_some_and(|ending| ending == "npy")
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut pending = vec![(folder.to_owned(), 0)];
    let mut seen = 0;
    while let Some((folder, depth)) = pending.pop() {
        for entry in folder.read_dir()? {
            seen += 1;
            ensure!(seen <= MOST_ENTRIES, "the folder holds more than {MOST_ENTRIES} files");
            let entry = entry?;
            let path = entry.path();
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            if entry.file_type()?.is_dir() && depth < DEEPEST_FOLDER {
                pending.push((path, depth + 1));
            } else if path.is_file() {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

fn in_folder(folder: &Path, job: &Job) -> Result<Vec<Array>> {
    let mut files = files_in(folder)?;
    files.retain(|file| is_array(file));
    let mut arrays = Vec::new();
    for (index, path) in files.iter().enumerate() {
        job.advance(index, files.len())?;
        let stem = path.strip_prefix(folder)?.with_extension("");
        let levels: Vec<_> = stem.iter().map(|level| level.to_string_lossy()).collect();
        arrays.push(Array { key: levels.join("/"), elements: array_file(path.clone()), is_raw: is_raw(path) });
    }
    Ok(arrays)
}

fn array_file(path: PathBuf) -> Result<Constant> {
    let is_raw = is_raw(&path);
    let length = usize::try_from(path.metadata()?.len())?;
    let (dtype, shape) = if is_raw { (DType::U8, vec![length]) } else { npy::describe(&head_of(&path)?)? };
    Ok(Constant::lazy(dtype, &shape, move || {
        alloc::check(length, 1)?;
        let bytes = Bytes::from(std::fs::read(&path).with_context(|| path.display().to_string())?);
        if is_raw { Tensor::from_bytes(DType::U8, &[bytes.len()], bytes) } else { npy::read(bytes) }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tensors(path: &Path) -> Vec<(String, Tensor)> {
        assert!(is_at(path));
        let model = open(path, &Job::default()).unwrap();
        model.values.iter().map(|value| (value.name.to_string(), value.constant().unwrap().read().unwrap())).collect()
    }

    fn matrix() -> Tensor {
        Tensor::new(&[2, 2], vec![1f32, 2.0, 3.0, 4.0]).unwrap()
    }

    fn safetensors(header: &str) -> Vec<u8> {
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), matrix().bytes().unwrap()].concat()
    }

    #[test]
    fn each_container_gives_its_tensors_by_key() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let mut array = Vec::new();
        npy::write(&mut array, &matrix()).unwrap();

        npy::write_npz(&mut File::create(path("stored")).unwrap(), &[("a/b", &matrix())]).unwrap();
        let mut packed = zip::ZipWriter::new(File::create(path("packed")).unwrap());
        let deflated = zip::write::SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        packed.start_file("a/b.npy", deflated).unwrap();
        packed.write_all(&array).unwrap();
        packed.finish().unwrap();
        let header = r#"{"__metadata__": {}, "a/b": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]}}"#;
        std::fs::write(path("safe"), safetensors(header)).unwrap();
        std::fs::create_dir_all(path("dump/a")).unwrap();
        std::fs::write(path("dump/a/b.npy"), array).unwrap();

        for name in ["stored", "packed", "safe", "dump"] {
            assert_eq!(tensors(&path(name)), [("a/b".to_owned(), matrix())], "{name}");
        }
    }

    #[test]
    fn a_name_that_an_archive_escapes_is_restored() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        npy::write_npz(&mut file, &[("/stem/Conv", &matrix())]).unwrap();
        assert_eq!(tensors(file.path()), [("/stem/Conv".to_owned(), matrix())]);
    }

    #[test]
    fn an_entry_with_a_wrong_checksum_is_refused() {
        const CHECKSUM_IN_DIRECTORY: usize = 16;
        let longer_than_the_head = Tensor::vector(vec![0u8; 2 * HEAD_LENGTH as usize]);
        for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
            let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
            archive.start_file("x.npy", zip::write::SimpleFileOptions::default().compression_method(method)).unwrap();
            npy::write(&mut archive, &longer_than_the_head).unwrap();
            let mut bytes = archive.finish().unwrap().into_inner();
            let directory = memchr::memmem::rfind(&bytes, b"PK\x01\x02").unwrap();
            bytes[directory + CHECKSUM_IN_DIRECTORY] ^= 1;
            let array = in_npz(&bytes.into(), &Job::default()).unwrap().remove(0);
            let error = array.elements.unwrap().read().unwrap_err();
            assert!(format!("{error:#}").contains("the archive is damaged"), "{error:#}");
        }
    }

    #[test]
    fn a_model_with_its_weights_is_no_recording() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("weights.bin"), [0]).unwrap();
        assert!(is_at(folder.path()));
        std::fs::write(folder.path().join("model.onnx"), [0]).unwrap();
        assert!(!is_at(folder.path()));
    }

    #[test]
    fn a_tensor_beyond_the_end_of_the_file_is_named() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, safetensors(r#"{"x": {"dtype": "F32", "shape": [8], "data_offsets": [0, 32]}}"#))
            .unwrap();
        let error = open(file.path(), &Job::default()).err().unwrap();
        assert!(format!("{error:#}").ends_with("x: 32 bytes from byte 0 lie beyond the file's end"), "{error:#}");
    }
}
