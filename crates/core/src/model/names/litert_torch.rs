//! Reads the names that litert-torch gives to tensors.
//!
//! A path has one `package.Class_attribute` for each module, as in `timm.ResNet/torch.nn.Conv2d_conv1`, and ends in
//! `;`. A fused operation lists several paths with another `;` between them. A counter may follow the last.

/// One module on a path.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Level<'a> {
    pub class: &'a str,
    /// What its parent calls it. Empty for the model itself.
    pub attribute: &'a str,
}

/// The pieces of `name` that end as a path does. TensorFlow's converter joins names with a single `;`.
pub fn paths(name: &str) -> impl Iterator<Item = &str> {
    let pieces = name.split(';').zip(name.split(';').skip(1));
    pieces.filter(|(path, next)| !path.is_empty() && !next.starts_with(char::is_alphabetic)).map(|(path, _)| path)
}

/// The modules of a path, outermost first; none if it is some other text.
pub fn levels(path: &str) -> Option<Vec<Level<'_>>> {
    path.split('/').map(level).collect()
}

fn level(text: &str) -> Option<Level<'_>> {
    let (package, last) = text.rsplit_once('.')?;
    let bare = last.trim_start_matches('_');
    if !package.starts_with(|first: char| first.is_alphabetic() || first == '_')
        || !bare.starts_with(char::is_alphabetic)
    {
        return None;
    }
    // Attributes often hold an underscore and classes seldom do, so the first one divides them.
    let attribute = bare.split_once('_').map_or("", |(_, attribute)| attribute);
    let class = &last[..last.len() - attribute.len()];
    Some(Level { class: class.trim_end_matches('_'), attribute })
}

/// The word that ai-edge-quantizer appends when it derives a tensor from another: `quantized`, `dequant`, `rotated`.
pub fn derivation(name: &str) -> Option<&str> {
    let (_, tail) = name.rsplit_once(';')?;
    let word = tail.trim_start_matches(|letter: char| letter.is_ascii_digit()).strip_prefix('_')?;
    word.split('#').next()
}
