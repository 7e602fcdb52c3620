//! MediaPipe's `.task` bundle: a zip archive of models, their side files, and other such bundles.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use smol_str::format_smolstr;

use super::Bundle;
use crate::container::zip;
use crate::{Container, tflite};
use tensorscope_core::model::{Attachment, Diagnostic};

/// Bundles within bundles, in all. One that holds itself would have no end.
const MOST_INNER_BUNDLES: usize = 16;
/// The model that generates text, in the bundle of a language model.
const MAIN_MODEL: &str = "TF_LITE_PREFILL_DECODE";

/// Whether it is an archive with a model or another bundle in it. Any other is refused without being unpacked.
pub fn looks_like(bytes: &[u8]) -> bool {
    zip::begins(bytes) && zip::any_member_begins(bytes, |head| tflite::looks_like(head) || zip::begins(head))
}

pub fn open(bytes: &Bytes) -> Result<Bundle> {
    let mut bundle = Bundle::default();
    let mut archives = vec![(String::new(), bytes.clone())];
    let mut allowance = zip::MOST_EXPANDED;
    let mut next = 0;
    while let Some((folder, archive)) = archives.get(next).cloned() {
        ensure!(next <= MOST_INNER_BUNDLES, "the bundle holds more than {MOST_INNER_BUNDLES} other bundles");
        next += 1;
        let mut members = Vec::new();
        if let Err(error) = zip::read(&archive, &mut members, &mut allowance).context("its parts cannot be read") {
            bundle.losses.push(Diagnostic::error(format!("{folder}{error:#}")));
        }
        let members: Rc<[Attachment]> = members.into();
        for member in members.iter() {
            let part = Attachment { name: format_smolstr!("{folder}{}", member.name), bytes: member.bytes.clone() };
            if tflite::looks_like(&part.bytes) {
                bundle.models.push((part.clone(), Container::of_parts(members.clone())));
            } else if zip::begins(&part.bytes) {
                archives.push((format!("{}/", part.name), part.bytes.clone()));
            }
            bundle.parts.push(part);
        }
    }
    bundle.models.sort_by_key(|(part, _)| part.name != MAIN_MODEL);
    Ok(bundle)
}
