//! Small widgets that every pane shares, so that the window has one look.

use std::time::Duration;

use eframe::egui::text::{CCursor, CCursorRange, LayoutJob, TextWrapping};
use eframe::egui::{
    Align, Align2, Atom, Button, Color32, ComboBox, CornerRadius, CursorIcon, FontId, Frame, Id, Label, Layout, Margin,
    Popup, PopupCloseBehavior, Rect, Response, RichText, ScrollArea, Sense, Stroke, StrokeKind, TextEdit, TextWrapMode,
    Ui, UiBuilder, Vec2, WidgetInfo, WidgetType, pos2, vec2,
};

pub use super::icons::Icon;
use super::icons::SIZE as ICON_SIZE;
use super::keyboard;
use super::theme::{self, RADIUS, ROW_HEIGHT, palette, space};
use tensorscope_core::job::Job;
use tensorscope_core::model::catalogue::Category;
use tensorscope_core::tensor::text::{escape_controls, grouped};
use tensorscope_core::tensor::{Constant, Shape, ValueType};

/// How often a progress bar is redrawn.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub fn strong(text: impl Into<String>) -> RichText {
    RichText::new(text).font(theme::semibold(theme::BODY_SIZE))
}

pub fn muted(ui: &Ui, text: impl Into<String>) -> RichText {
    RichText::new(text).color(palette(ui).muted)
}

/// Small capitals over a group of rows.
pub fn caption(ui: &Ui, text: &str) -> RichText {
    RichText::new(text.to_uppercase()).font(theme::semibold(10.5)).extra_letter_spacing(0.5).color(palette(ui).muted)
}

pub fn icon(ui: &mut Ui, icon: Icon, color: Color32) -> Response {
    let (rect, response) = ui.allocate_exact_size(Vec2::splat(ICON_SIZE), Sense::hover());
    icon.paint(ui.painter(), rect, color);
    response
}

/// A frameless button; `label` is its tooltip and its name for screen readers.
pub fn icon_button(ui: &mut Ui, icon: Icon, label: &str) -> Response {
    icon_toggle(ui, icon, label, false)
}

pub fn icon_toggle(ui: &mut Ui, icon: Icon, label: &str, on: bool) -> Response {
    sized_icon_button(ui, icon, label, on, ROW_HEIGHT)
}

/// No taller than a line of text.
pub fn small_icon_button(ui: &mut Ui, icon: Icon, label: &str) -> Response {
    sized_icon_button(ui, icon, label, false, ICON_SIZE)
}

fn sized_icon_button(ui: &mut Ui, icon: Icon, label: &str, on: bool, side: f32) -> Response {
    let colors = palette(ui);
    let (rect, response) = ui.allocate_exact_size(Vec2::splat(side), Sense::click());
    response.widget_info(|| WidgetInfo::labeled(WidgetType::Button, ui.is_enabled(), label));
    paint_highlight(ui, &response, false);
    let color = if on {
        colors.accent
    } else if response.hovered() {
        colors.text
    } else {
        colors.muted
    };
    icon.paint(ui.painter(), rect.shrink(side / 6.0), color);
    response.on_hover_text(label)
}

/// The background of anything clickable that has no frame: selected, hovered or holding the keyboard's focus.
pub fn paint_highlight(ui: &Ui, response: &Response, selected: bool) {
    let colors = palette(ui);
    if selected || response.hovered() {
        ui.painter().rect_filled(response.rect, RADIUS, if selected { colors.accent_wash } else { colors.hover });
    }
    if response.has_focus() {
        ui.painter().rect_stroke(response.rect, RADIUS, Stroke::new(1.0, colors.accent), StrokeKind::Inside);
    }
}

pub fn button(ui: &mut Ui, icon: Icon, text: &str) -> Response {
    labelled_button(ui, icon, text, false)
}

/// The one button of a pane that most people want.
pub fn primary_button(ui: &mut Ui, icon: Icon, text: &str) -> Response {
    labelled_button(ui, icon, text, true)
}

fn labelled_button(ui: &mut Ui, icon: Icon, text: &str, primary: bool) -> Response {
    let colors = palette(ui);
    let slot = Id::new("icon");
    let ink = if primary { colors.on_accent } else { colors.text };
    let mut button = Button::new((Atom::custom(slot, Vec2::splat(14.0)), RichText::new(text).color(ink))).gap(5.0);
    if primary {
        let lit = ui.read_response(ui.next_auto_id()).is_some_and(|last| last.hovered() || last.has_focus());
        let fill = colors.accent.lerp_to_gamma(colors.text, if lit { 0.2 } else { 0.0 });
        button = button.fill(fill).stroke(Stroke::new(1.0, fill));
    }
    let laid_out = button.atom_ui(ui);
    if let Some(rect) = laid_out.rect(slot) {
        icon.paint(ui.painter(), rect, ink);
    }
    laid_out.response
}

/// A row of exclusive choices. Says whether the choice changed.
pub fn segmented<T: Copy + PartialEq>(ui: &mut Ui, current: &mut T, choices: &[(T, &str)]) -> bool {
    let labels: Vec<&str> = choices.iter().map(|&(_, label)| label).collect();
    let selected = choices.iter().position(|(choice, _)| choice == current);
    match segments(ui, &labels, selected) {
        Some(clicked) if Some(clicked) != selected => {
            *current = choices[clicked].0;
            true
        }
        _ => false,
    }
}

fn segments(ui: &mut Ui, labels: &[&str], selected: Option<usize>) -> Option<usize> {
    let colors = palette(ui);
    let galleys: Vec<_> = labels
        .iter()
        .map(|&label| ui.painter().layout_no_wrap(label.to_owned(), theme::body(), Color32::PLACEHOLDER))
        .collect();
    let width: f32 = galleys.iter().map(|galley| galley.size().x + 2.0 * space::M).sum();
    let (id, whole) = ui.allocate_space(vec2(width + 2.0 * space::XS, ROW_HEIGHT));
    ui.painter().rect(whole, RADIUS + 1, colors.sunken, Stroke::new(1.0, colors.border), StrokeKind::Inside);
    let mut left = whole.left() + space::XS;
    let mut clicked = None;
    for (index, galley) in galleys.into_iter().enumerate() {
        let size = vec2(galley.size().x + 2.0 * space::M, ROW_HEIGHT - 2.0 * space::XS);
        let rect = Rect::from_min_size(pos2(left, whole.top() + space::XS), size);
        let response = ui.interact(rect, id.with(index), Sense::click());
        let on = selected == Some(index);
        response.widget_info(|| WidgetInfo::selected(WidgetType::Button, ui.is_enabled(), on, labels[index]));
        paint_highlight(ui, &response, on);
        ui.painter().galley(rect.center() - galley.size() / 2.0, galley, if on { colors.accent } else { colors.muted });
        if response.clicked() {
            clicked = Some(index);
        }
        left = rect.right();
    }
    clicked
}

/// A button whose popup stays open while the controls in it are used.
pub fn options_button(ui: &mut Ui, text: &str, content: &mut dyn FnMut(&mut Ui)) {
    let popup =
        Popup::from_toggle_button_response(&ui.button(text)).close_behavior(PopupCloseBehavior::CloseOnClickOutside);
    popup.gap(space::S).frame(Frame::window(ui.style())).show(|ui| {
        ui.style_mut().wrap_mode = Some(TextWrapMode::Extend);
        content(ui);
    });
}

pub fn combo_box(salt: &str) -> ComboBox {
    ComboBox::from_id_salt(salt).icon(|ui, rect, _, _| Icon::ChevronDown.paint(ui.painter(), rect, palette(ui).muted))
}

/// A drop-down list of exclusive choices.
pub fn choice<T: Copy + PartialEq>(ui: &mut Ui, salt: &str, current: &mut T, choices: &[(T, &str)]) {
    let shown = choices.iter().find(|(choice, _)| choice == current).map_or("", |&(_, label)| label);
    combo_box(salt).width(88.0).selected_text(shown).show_ui(ui, |ui| {
        for &(choice, label) in choices {
            ui.selectable_value(current, choice, label);
        }
    });
}

/// With the buttons' radius, egui's own would look like a radio button.
pub fn checkbox(ui: &mut Ui, checked: &mut bool, text: &str) -> Response {
    let square = ui.scope(|ui| {
        let states = &mut ui.visuals_mut().widgets;
        states.inactive.bg_fill = states.inactive.weak_bg_fill;
        for state in [&mut states.inactive, &mut states.hovered, &mut states.active] {
            state.corner_radius = CornerRadius::same(3);
        }
        ui.checkbox(checked, text)
    });
    square.inner
}

/// A one-line field as tall as a button.
pub fn text_field<'t>(text: &'t mut String, hint: &str) -> TextEdit<'t> {
    TextEdit::singleline(text).hint_text(hint.to_owned()).margin(Margin::symmetric(6, 4))
}

/// Gives the keyboard to the field `id`, so that typing replaces its `text`. The field must be drawn in this very
/// frame, since a screen reader fails on a focus that it cannot find.
pub fn focus_with_all_selected(ui: &Ui, id: Id, text: &str) {
    ui.memory_mut(|memory| memory.request_focus(id));
    let mut state = TextEdit::load_state(ui, id).unwrap_or_default();
    state.cursor.set_char_range(Some(CCursorRange::two(CCursor::new(0), CCursor::new(text.chars().count()))));
    state.store(ui, id);
}

/// A short word on a tinted pill.
pub fn badge(ui: &mut Ui, text: &str, color: Color32) -> Response {
    let galley = ui.painter().layout_no_wrap(text.to_owned(), theme::small(), color);
    let (rect, response) = ui.allocate_exact_size(galley.size() + vec2(space::L, space::S), Sense::hover());
    response.widget_info(|| WidgetInfo::labeled(WidgetType::Label, true, text));
    ui.painter().rect_filled(rect, RADIUS - 1, color.gamma_multiply(0.14));
    ui.painter().galley(rect.center() - galley.size() / 2.0, galley, color);
    response
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Tone {
    Info,
    Success,
    Warning,
    Error,
}

impl Tone {
    pub fn look(self, ui: &Ui) -> (Icon, Color32) {
        let colors = palette(ui);
        match self {
            Tone::Info => (Icon::Info, colors.accent),
            Tone::Success => (Icon::Check, colors.success),
            Tone::Warning => (Icon::Warning, colors.warning),
            Tone::Error => (Icon::Error, colors.error),
        }
    }
}

/// A tinted box with an icon and a message that can be selected.
pub fn callout(ui: &mut Ui, tone: Tone, text: &str) {
    let (symbol, color) = tone.look(ui);
    tinted(color).inner_margin(space::M).show(ui, |ui| {
        ui.take_available_width();
        ui.spacing_mut().interact_size.y = ICON_SIZE;
        ui.horizontal_top(|ui| {
            icon(ui, symbol, color);
            ui.add(Label::new(text).wrap().selectable(true));
        });
    });
}

/// Fills a pane that has nothing to show with what to do about it.
pub fn empty_state(ui: &mut Ui, title: &str, hint: &str) {
    ui.with_layout(Layout::top_down(Align::Center), |ui| {
        ui.add_space((ui.available_height() / 2.0 - 2.0 * space::XL).max(space::M));
        ui.label(strong(title));
        ui.label(muted(ui, hint));
    });
}

/// A job's stage, a bar and a Cancel button, in one row. It keeps the window drawing while it is shown.
pub fn progress(ui: &mut Ui, job: &Job, fallback_stage: &str) {
    ui.horizontal(|ui| {
        progress_bar(ui, job, 110.0);
        if icon_button(ui, Icon::Close, "Cancel").clicked() {
            job.cancel();
        }
        let stage = job.stage();
        ui.add(Label::new(muted(ui, if stage.is_empty() { fallback_stage } else { &stage })).truncate());
    });
}

/// A job that reports no fraction gets a moving stripe.
pub fn progress_bar(ui: &mut Ui, job: &Job, width: f32) {
    let colors = palette(ui);
    let (rect, _) = ui.allocate_exact_size(vec2(width, space::S), Sense::hover());
    let sweep = (ui.time() * 0.7).fract() as f32 * 1.3;
    let (from, to) =
        if job.fraction() > 0.0 { (0.0, job.fraction()) } else { ((sweep - 0.3).max(0.0), sweep.min(1.0)) };
    let filled = Rect::from_x_y_ranges(rect.left() + from * width..=rect.left() + to * width, rect.y_range());
    ui.painter().rect_filled(rect, CornerRadius::same(2), colors.strong_border);
    ui.painter().rect_filled(filled, CornerRadius::same(2), colors.accent);
    ui.request_repaint_after(PROGRESS_INTERVAL);
}

/// Five steps from unremarkable to alarming, legible on both themes.
pub const HEAT: [Color32; 5] = [
    Color32::from_rgb(0x5b, 0x8f, 0xd6),
    Color32::from_rgb(0x4f, 0xb3, 0xa5),
    Color32::from_rgb(0xd9, 0xbb, 0x3f),
    Color32::from_rgb(0xe8, 0x8a, 0x2e),
    Color32::from_rgb(0xd9, 0x3f, 0x45),
];

/// Text from a file made fit for one label: at most `max_chars`, with control characters escaped.
pub fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", escape_controls(&text[..end])),
        None => escape_controls(text).into_owned(),
    }
}

/// Paints one line of text that ends in `…` where `rect` is too narrow.
pub fn paint_line(ui: &Ui, rect: Rect, align: Align2, text: &str, font: FontId, color: Color32) -> PaintedLine {
    if rect.width() < space::XL {
        return PaintedLine { rect: align.align_size_within_rect(Vec2::ZERO, rect), is_cut: true };
    }
    let mut job = LayoutJob::simple_singleline(shortened(text, 300), font, color);
    job.wrap = TextWrapping::truncate_at_width(rect.width());
    let galley = ui.painter().layout_job(job);
    let line = PaintedLine { rect: align.align_size_within_rect(galley.size(), rect), is_cut: galley.elided };
    ui.painter().galley(line.rect.min, galley, color);
    line
}

/// `name`, or `…` and as much of its end as fits in `width`. The end is what tells names apart.
pub fn end_that_fits(ui: &Ui, name: &str, font: &FontId, width: f32) -> String {
    let name = escape_controls(name);
    ui.fonts_mut(|fonts| {
        let ellipsis = fonts.glyph_width(font, '…');
        let mut used = 0.0;
        let mut start = name.len();
        for (at, letter) in name.char_indices().rev() {
            // Kerning and rounding can widen a line a little.
            used += 1.02 * fonts.glyph_width(font, letter);
            if used > width {
                return format!("…{}", &name[start..]);
            }
            if used + ellipsis <= width {
                start = at;
            }
        }
        name.to_string()
    })
}

pub struct PaintedLine {
    pub rect: Rect,
    pub is_cut: bool,
}

/// A category's colour at the left of `rect`. Gives where text may begin.
pub fn paint_swatch(ui: &Ui, rect: Rect, category: Category) -> f32 {
    let swatch = Rect::from_center_size(pos2(rect.left() + 7.0, rect.center().y), Vec2::splat(8.0));
    ui.painter().rect_filled(swatch, 2.0, theme::category_color(ui, category));
    rect.left() + 18.0
}

/// `1 node`, `1,024 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// Gives `response` a context menu that copies `text`.
pub fn offer_copy(response: &Response, text: &dyn Fn() -> String) {
    response.context_menu(|ui| {
        if ui.button("Copy").clicked() {
            ui.copy_text(text());
        }
    });
}

/// A name from a file as a one-line link, which can be copied whole.
pub fn link(ui: &mut Ui, name: &str) -> Response {
    let shown = end_that_fits(ui, name, &theme::body(), ui.available_width());
    let is_cut = shown != name;
    let label = Label::new(RichText::new(shown).color(palette(ui).accent)).truncate().sense(Sense::click());
    let mut response = ui.add(label).on_hover_cursor(CursorIcon::PointingHand);
    if is_cut {
        response = response.on_hover_text(shortened(name, 300));
    }
    if response.hovered() || response.has_focus() {
        ui.painter().hline(response.rect.x_range(), response.rect.bottom(), (1.0, palette(ui).accent));
    }
    offer_copy(&response, &|| name.to_owned());
    response
}

/// Shows the first of `count` items, and more on request: a file decides how long its lists are.
pub fn paged(ui: &mut Ui, salt: &str, count: usize, page: usize, item: &mut dyn FnMut(&mut Ui, usize)) {
    let id = ui.id().with(salt);
    let shown = ui.data(|data| data.get_temp(id)).unwrap_or(page).min(count);
    for index in 0..shown {
        ui.push_id((salt, index), |ui| item(ui, index));
    }
    if shown < count && ui.link(format!("Show more ({} left)", grouped(count - shown))).clicked() {
        ui.data_mut(|data| data.insert_temp(id, 2 * shown + 10));
    }
}

/// Gives `content` exactly `rect`, and cuts off what does not fit.
pub fn region(ui: &mut Ui, salt: &str, rect: Rect, content: &mut dyn FnMut(&mut Ui)) {
    let mut child = ui.new_child(UiBuilder::new().id_salt(salt).max_rect(rect).layout(Layout::top_down(Align::Min)));
    child.shrink_clip_rect(rect.expand(space::XS));
    content(&mut child);
}

/// Fills `ui` with `content`, which scrolls down and follows the keyboard's focus.
pub fn scrolled(ui: &mut Ui, content: &mut dyn FnMut(&mut Ui)) {
    let area = ScrollArea::vertical().auto_shrink(false).min_scrolled_height(0.0);
    area.show(ui, |ui| keyboard::following_focus(ui, content));
}

/// Divides what is left of `ui` into columns in proportion to `shares`, with a rule between them.
pub fn columns(ui: &mut Ui, shares: &[f32], content: &mut dyn FnMut(&mut Ui, usize)) {
    let whole = ui.available_rect_before_wrap();
    let gap = 2.0 * space::L;
    let unit = (whole.width() - gap * (shares.len() - 1) as f32) / shares.iter().sum::<f32>();
    let mut left = whole.left();
    for (index, share) in shares.iter().enumerate() {
        let rect = Rect::from_x_y_ranges(left..=left + (share * unit).floor().max(0.0), whole.y_range());
        if index > 0 {
            ui.painter().vline(left - gap / 2.0, whole.y_range(), (1.0, palette(ui).border));
        }
        region(ui, &format!("column {index}"), rect, &mut |ui| content(ui, index));
        left = rect.right() + gap;
    }
    ui.advance_cursor_after_rect(whole);
}

/// One row in which `right` takes what it needs, filled from the right, and `left` is cut to the rest.
pub fn split_row(ui: &mut Ui, content: &mut dyn FnMut(&mut Ui, RowSide)) {
    let size = vec2(ui.available_width(), ui.spacing().interact_size.y);
    ui.allocate_ui_with_layout(size, Layout::right_to_left(Align::Center), |ui| {
        content(ui, RowSide::Right);
        ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
            ui.style_mut().wrap_mode = Some(TextWrapMode::Truncate);
            content(ui, RowSide::Left);
        });
    });
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowSide {
    Left,
    Right,
}

/// The frame of a message.
pub fn tinted(color: Color32) -> Frame {
    Frame::new().fill(color.gamma_multiply(0.1)).corner_radius(RADIUS).inner_margin(Margin::symmetric(8, 4))
}

/// `f32[1×8]`, as on the canvas.
pub fn type_text(constant: &Constant) -> String {
    ValueType::tensor(constant.dtype(), Shape::fixed(constant.shape())).to_string()
}
