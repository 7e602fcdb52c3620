//! Design tokens: the colours of the light and the dark theme, the spacing scale and the type scale.

use std::sync::Arc;

use eframe::egui::style::{ScrollStyle, WidgetVisuals};
use eframe::egui::{
    Color32, Context, CornerRadius, FontData, FontDefinitions, FontFamily, FontId, Margin, Shadow, Stroke, Style,
    TextStyle, Theme, Ui, vec2,
};

use super::fallback_fonts::FallbackFonts;
use crate::fonts;
use crate::layout;
use tensorscope_core::model::catalogue::Category;

/// The one spacing scale, in points.
pub mod space {
    pub const XS: f32 = 2.0;
    pub const S: f32 = 4.0;
    pub const M: f32 = 8.0;
    pub const L: f32 = 12.0;
    pub const XL: f32 = 20.0;
}

pub const RADIUS: u8 = 5;
/// The height of a button, a field or a row of a table.
pub const ROW_HEIGHT: f32 = 24.0;

pub const BODY_SIZE: f32 = 13.0;
pub const SMALL_SIZE: f32 = 11.5;
pub const MONO_SIZE: f32 = 12.0;
pub const HEADING_SIZE: f32 = 16.0;

const SEMIBOLD: &str = "semibold";

pub struct ThemeColors {
    /// Behind the graph, and behind plots and pictures.
    pub canvas: Color32,
    /// Panes.
    pub surface: Color32,
    /// The bars around the panes.
    pub chrome: Color32,
    /// Cards, buttons and menus.
    pub raised: Color32,
    /// Fields, previews and alternate rows.
    pub sunken: Color32,
    pub hover: Color32,
    pub border: Color32,
    pub strong_border: Color32,
    pub text: Color32,
    pub muted: Color32,
    pub faint: Color32,
    pub accent: Color32,
    /// Behind what is selected.
    pub accent_wash: Color32,
    pub on_accent: Color32,
    pub success: Color32,
    pub warning: Color32,
    pub error: Color32,
    /// String literals.
    pub string: Color32,
    /// Numeric literals.
    pub number: Color32,
}

const fn rgb(hex: u32) -> Color32 {
    Color32::from_rgb((hex >> 16) as u8, (hex >> 8) as u8, hex as u8)
}

pub const LIGHT: ThemeColors = ThemeColors {
    canvas: rgb(0xf7f8fa),
    surface: rgb(0xffffff),
    chrome: rgb(0xf0f2f5),
    raised: rgb(0xffffff),
    sunken: rgb(0xf5f6f8),
    hover: rgb(0xe6e9ee),
    border: rgb(0xdfe3e8),
    strong_border: rgb(0xc5cbd4),
    text: rgb(0x1b2029),
    muted: rgb(0x596372),
    faint: rgb(0x828b99),
    accent: rgb(0x2563d9),
    accent_wash: rgb(0xdfeafd),
    on_accent: rgb(0xffffff),
    success: rgb(0x17804a),
    warning: rgb(0xa86400),
    error: rgb(0xcc2f35),
    string: rgb(0x13774f),
    number: rgb(0x7a3fc0),
};

pub const DARK: ThemeColors = ThemeColors {
    canvas: rgb(0x16181d),
    surface: rgb(0x1c1f26),
    chrome: rgb(0x121418),
    raised: rgb(0x262a33),
    sunken: rgb(0x16181e),
    hover: rgb(0x303541),
    border: rgb(0x2d323c),
    strong_border: rgb(0x434a58),
    text: rgb(0xe3e6ec),
    muted: rgb(0xa0a8b6),
    faint: rgb(0x757e8d),
    accent: rgb(0x6ba2ff),
    accent_wash: rgb(0x223656),
    on_accent: rgb(0x0c1424),
    success: rgb(0x56c98a),
    warning: rgb(0xe8b04e),
    error: rgb(0xff7a7a),
    string: rgb(0x7fd6a4),
    number: rgb(0xc7a4f7),
};

pub fn palette(ui: &Ui) -> &'static ThemeColors {
    if ui.visuals().dark_mode { &DARK } else { &LIGHT }
}

/// The colour of an operator's box on the canvas.
pub fn category_color(ui: &Ui, category: Category) -> Color32 {
    let layout::Color([red, green, blue]) = layout::Palette::new(ui.visuals().dark_mode).category(category);
    Color32::from_rgb(red, green, blue)
}

pub fn body() -> FontId {
    FontId::proportional(BODY_SIZE)
}

pub fn small() -> FontId {
    FontId::proportional(SMALL_SIZE)
}

pub fn mono() -> FontId {
    FontId::monospace(MONO_SIZE)
}

pub fn semibold(size: f32) -> FontId {
    FontId::new(size, FontFamily::Name(SEMIBOLD.into()))
}

/// Sets the fonts and both styles. It must come before the first frame that uses [`semibold`].
pub fn install(ctx: &Context) {
    ctx.set_fonts(font_definitions());
    ctx.add_plugin(FallbackFonts::default());
    ctx.style_mut_of(Theme::Light, |style| restyle(style, &LIGHT));
    ctx.style_mut_of(Theme::Dark, |style| restyle(style, &DARK));
}

fn font_definitions() -> FontDefinitions {
    let mut definitions = FontDefinitions::default();
    let symbols = definitions.families.get(&FontFamily::Proportional).cloned().unwrap_or_default();
    for (name, bytes) in [("regular", fonts::REGULAR), (SEMIBOLD, fonts::SEMIBOLD), ("mono", fonts::MONOSPACE)] {
        definitions.font_data.insert(name.to_owned(), Arc::new(FontData::from_owned(layout::without_ligatures(bytes))));
    }
    for (family, own) in [
        (FontFamily::Proportional, ["regular", "mono"]),
        (FontFamily::Name(SEMIBOLD.into()), [SEMIBOLD, "mono"]),
        (FontFamily::Monospace, ["mono", "regular"]),
    ] {
        definitions.families.insert(family, own.map(String::from).into_iter().chain(symbols.clone()).collect());
    }
    definitions
}

fn restyle(style: &mut Style, palette: &ThemeColors) {
    style.text_styles = [
        (TextStyle::Small, small()),
        (TextStyle::Body, body()),
        (TextStyle::Button, body()),
        (TextStyle::Monospace, mono()),
        (TextStyle::Heading, semibold(HEADING_SIZE)),
    ]
    .into();
    style.interaction.selectable_labels = false;
    style.interaction.tooltip_delay = 0.35;

    let spacing = &mut style.spacing;
    spacing.item_spacing = vec2(space::M, space::S);
    spacing.button_padding = vec2(space::M, 3.0);
    spacing.interact_size = vec2(ROW_HEIGHT, ROW_HEIGHT);
    spacing.window_margin = Margin::same(space::L as i8);
    spacing.menu_margin = Margin::same(6);
    spacing.indent = space::L;
    spacing.tooltip_width = 420.0;
    spacing.combo_height = 360.0;
    spacing.slider_rail_height = 4.0;
    spacing.scroll = ScrollStyle { bar_width: 8.0, floating_width: 4.0, ..ScrollStyle::floating() };
    spacing.scroll.dormant_handle_opacity = 0.25;
    spacing.scroll.active_handle_opacity = 0.35;

    let visuals = &mut style.visuals;
    let widget = |fill, outline| WidgetVisuals {
        bg_fill: fill,
        weak_bg_fill: fill,
        bg_stroke: Stroke::new(1.0, outline),
        corner_radius: CornerRadius::same(RADIUS),
        fg_stroke: Stroke::new(1.0, palette.text),
        expansion: 0.0,
    };
    visuals.widgets.noninteractive = widget(palette.surface, palette.border);
    visuals.widgets.inactive =
        WidgetVisuals { bg_fill: palette.hover, ..widget(palette.raised, palette.strong_border) };
    visuals.widgets.hovered = widget(palette.hover, palette.strong_border);
    visuals.widgets.active = widget(palette.accent_wash, palette.accent);
    visuals.widgets.open = widget(palette.hover, palette.strong_border);
    visuals.selection.bg_fill = palette.accent_wash;
    visuals.selection.stroke = Stroke::new(1.0, palette.accent);
    visuals.weak_text_color = Some(palette.faint);
    visuals.hyperlink_color = palette.accent;
    visuals.faint_bg_color = palette.sunken;
    visuals.extreme_bg_color = palette.sunken;
    visuals.code_bg_color = palette.sunken;
    visuals.warn_fg_color = palette.warning;
    visuals.error_fg_color = palette.error;
    visuals.panel_fill = palette.surface;
    visuals.window_fill = palette.raised;
    visuals.window_stroke = Stroke::new(1.0, palette.strong_border);
    visuals.window_corner_radius = CornerRadius::same(2 * RADIUS);
    visuals.menu_corner_radius = CornerRadius::same(RADIUS + 2);
    let shade = Color32::from_black_alpha(if visuals.dark_mode { 110 } else { 28 });
    visuals.popup_shadow = Shadow { offset: [0, 4], blur: 14, spread: 0, color: shade };
    visuals.window_shadow = visuals.popup_shadow;
    visuals.indent_has_left_vline = false;
    visuals.slider_trailing_fill = true;
    visuals.text_cursor.stroke = Stroke::new(1.5, palette.accent);
    // A blinking cursor would keep an idle window drawing.
    visuals.text_cursor.blink = false;
}
