//! The bundled fonts, shared by the window, the layout's measurements and picture export.

pub const REGULAR: &[u8] = include_bytes!("../assets/fonts/Inter-Regular.otf");
pub const SEMIBOLD: &[u8] = include_bytes!("../assets/fonts/Inter-SemiBold.otf");
pub const MONOSPACE: &[u8] = include_bytes!("../assets/fonts/JetBrainsMono-Regular.ttf");
