//! The colours of the drawing, for both themes. Pairs that must be told apart are blue or teal against orange.

use std::fmt;

use tensorscope_core::model::catalogue::Category;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Color(pub [u8; 3]);

pub const fn rgb(hex: u32) -> Color {
    Color([(hex >> 16) as u8, (hex >> 8) as u8, hex as u8])
}

impl Color {
    pub fn mixed(self, other: Color, share: f64) -> Color {
        let channel = |at: usize| f64::from(self.0[at]) * (1.0 - share) + f64::from(other.0[at]) * share;
        Color(std::array::from_fn(|at| channel(at).round() as u8))
    }

    /// Black or white, whichever reads on this colour.
    pub fn ink(self) -> Color {
        let [red, green, blue] = self.0.map(u32::from);
        // The weights are those of perceived brightness, in thousandths.
        if 299 * red + 587 * green + 114 * blue > 150_000 { rgb(0x14171c) } else { rgb(0xffffff) }
    }
}

impl fmt::Display for Color {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "#{red:02x}{green:02x}{blue:02x}")
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Palette {
    dark: bool,
    pub background: Color,
    pub card: Color,
    pub border: Color,
    pub text: Color,
    pub muted: Color,
    pub edge: Color,
    /// The heading of a closed group.
    pub group: Color,
    pub selection: Color,
    pub producer: Color,
    pub consumer: Color,
    pub hit: Color,
    pub alarm: Color,
}

impl Palette {
    pub fn new(dark: bool) -> Palette {
        let pick = |light, night| rgb(if dark { night } else { light });
        Palette {
            dark,
            background: pick(0xf7f8fa, 0x15171c),
            card: pick(0xffffff, 0x242830),
            border: pick(0xb9c0cb, 0x4a5261),
            text: pick(0x1b2029, 0xe3e6ec),
            muted: pick(0x5d6776, 0x9aa3b2),
            edge: pick(0x707a89, 0x7d8696),
            group: pick(0xdfe5ee, 0x39414f),
            selection: pick(0x1f6bf0, 0x7db0ff),
            producer: pick(0x00968a, 0x36cfc0),
            consumer: pick(0xe06c00, 0xffa24a),
            hit: pick(0xffd43b, 0xe6be2e),
            alarm: pick(0xd42a35, 0xff6b6b),
        }
    }

    /// The heading of an operator's box. White reads on each.
    pub fn category(&self, category: Category) -> Color {
        let color = rgb(match category {
            Category::Layer => 0x35609f,
            Category::Activation => 0xa8503c,
            Category::Normalization => 0x27796f,
            Category::Pooling => 0x4a7d3c,
            Category::Math => 0x505b6e,
            Category::Shape => 0x8b6a3d,
            Category::Quantization => 0x7a4f9e,
            Category::Text => 0x22799a,
            Category::Control => 0xa2446f,
            Category::State => 0x5b58ad,
            Category::Constant => 0x6f7680,
            Category::Input => 0x3f7288,
            Category::Other => 0x63676e,
        });
        if self.dark { color.mixed(rgb(0xffffff), 0.04) } else { color }
    }

    /// The inside of an open group, or at depth 0 the background. Each level differs from the one around it.
    pub fn frame(&self, depth: u32) -> Color {
        self.background.mixed(self.group, 0.42 * f64::from(depth % 2))
    }
}
