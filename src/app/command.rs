//! Every command of the window, with its label and keys. Menus, shortcuts and the shortcut sheet all read this.

use super::graph_view::ViewCommand as View;
use super::passes::PassStep;
use super::settings::{Pane, ThemeChoice};
use eframe::egui::{Context, Event, Key, KeyboardShortcut, Modifiers};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Command {
    Open,
    OpenFolder,
    OpenTypedPath,
    OpenClipboard,
    Reload,
    ExportGraph,
    SaveSelection,
    CloseTab,
    Quit,
    NextTab,
    PreviousTab,
    CopyName,
    ToggleOutline,
    ToggleDetails,
    ToggleDock,
    FillWindow,
    Show(Pane),
    Theme(ThemeChoice),
    ScaleUp,
    ScaleDown,
    ScaleReset,
    View(View),
    Pass(PassStep),
    Run,
    RunToSelected,
    RunSelection,
    Step,
    StepOver,
    StepOut,
    Stop,
    ToggleBreakpoint,
    ToggleFeed,
    ToggleFetch,
    ToggleStopAtNan,
    ToggleKeepState,
    ResetState,
    SideBySide,
    SwapSides,
    Compare,
    FirstFault,
    Shortcuts,
    About,
}

pub enum MenuItem {
    Do(Command),
    Separator,
    Submenu(&'static str, &'static [MenuItem]),
    RecentFiles,
    Samples,
}

use MenuItem::{Do, Separator, Submenu};

const fn view(command: View) -> MenuItem {
    Do(Command::View(command))
}

#[rustfmt::skip]
pub const MENUS: &[(&str, &[MenuItem])] = &[
    ("File", &[
        Do(Command::Open), Do(Command::OpenFolder), Do(Command::OpenTypedPath), Do(Command::OpenClipboard),
        MenuItem::RecentFiles, MenuItem::Samples, Separator,
        Do(Command::Reload), Do(Command::ExportGraph), Do(Command::SaveSelection), Separator,
        Do(Command::NextTab), Do(Command::PreviousTab), Do(Command::CloseTab), Separator,
        Do(Command::Quit),
    ]),
    ("View", &[
        Do(Command::ToggleOutline), Do(Command::ToggleDetails), Do(Command::ToggleDock), Do(Command::FillWindow),
        Separator,
        Do(Command::Show(Pane::Run)), Do(Command::Show(Pane::Tensor)), Do(Command::Show(Pane::Compare)),
        Do(Command::Show(Pane::Source)), Do(Command::Show(Pane::Problems)), Do(Command::Show(Pane::Tables)),
        Do(Command::Show(Pane::Passes)), Separator,
        Submenu("Theme", &[
            Do(Command::Theme(ThemeChoice::System)), Do(Command::Theme(ThemeChoice::Light)),
            Do(Command::Theme(ThemeChoice::Dark)),
        ]),
        Do(Command::ScaleUp), Do(Command::ScaleDown), Do(Command::ScaleReset),
    ]),
    ("Graph", &[
        view(View::Fit), view(View::FitSelection), view(View::ZoomIn), view(View::ZoomOut), view(View::ActualSize),
        Separator,
        view(View::ExpandAll), view(View::CollapseAll), view(View::ToggleGroups), view(View::ToggleFolding),
        view(View::ToggleDirection), Separator,
        view(View::ToggleNames), view(View::ToggleAttributes), view(View::ToggleEdgeLabels), view(View::ToggleMinimap),
        view(View::ToggleWheelZoom),
    ]),
    ("Go", &[
        view(View::Find), view(View::NextHit), view(View::PreviousHit), Separator,
        view(View::Back), view(View::Forward), view(View::Enter), view(View::Leave),
        Submenu("Move the selection", &[
            view(View::WalkUp), view(View::WalkDown), view(View::WalkLeft), view(View::WalkRight),
        ]),
        Separator,
        Do(Command::Pass(PassStep::Previous)), Do(Command::Pass(PassStep::Next)),
        Do(Command::Pass(PassStep::NextChange)), Separator,
        view(View::TraceAncestors), view(View::TraceDescendants), view(View::ShowNeighbourhood), view(View::Dismiss),
        Do(Command::CopyName),
    ]),
    ("Debug", &[
        Do(Command::Run), Do(Command::RunToSelected), Do(Command::RunSelection), Do(Command::Step),
        Do(Command::StepOver), Do(Command::StepOut), Do(Command::Stop), Separator,
        Do(Command::ToggleBreakpoint), Do(Command::ToggleFeed), Do(Command::ToggleFetch), Separator,
        Do(Command::ToggleStopAtNan), Do(Command::ToggleKeepState), Do(Command::ResetState), Separator,
        Do(Command::SideBySide), Do(Command::SwapSides), Do(Command::Compare), Do(Command::FirstFault),
    ]),
    ("Help", &[Do(Command::Shortcuts), Do(Command::About)]),
];

/// The commands among `items` and in their submenus.
pub fn commands_in(items: &[MenuItem]) -> Vec<Command> {
    let mut commands = Vec::new();
    for item in items {
        match item {
            Do(command) => commands.push(*command),
            Submenu(_, inner) => commands.extend(commands_in(inner)),
            Separator | MenuItem::RecentFiles | MenuItem::Samples => {}
        }
    }
    commands
}

fn all_commands() -> impl Iterator<Item = Command> {
    MENUS.iter().flat_map(|(_, items)| commands_in(items))
}

type Keys = Option<KeyboardShortcut>;

fn with(modifiers: Modifiers, key: Key) -> Keys {
    Some(KeyboardShortcut::new(modifiers, key))
}

fn plain(key: Key) -> Keys {
    with(Modifiers::NONE, key)
}

fn shift(key: Key) -> Keys {
    with(Modifiers::SHIFT, key)
}

fn ctrl(key: Key) -> Keys {
    with(Modifiers::COMMAND, key)
}

fn ctrl_shift(key: Key) -> Keys {
    with(Modifiers::COMMAND | Modifiers::SHIFT, key)
}

impl Command {
    pub fn label(self) -> &'static str {
        self.description().0
    }

    /// The keys as this platform writes them, or nothing.
    pub fn keys_text(self, ctx: &Context) -> String {
        let text = self.description().1.map(|keys| ctx.format_shortcut(&keys)).unwrap_or_default();
        let names =
            [("Plus", "+"), ("Minus", "−"), ("Escape", "Esc"), ("Backslash", "\\"), ("Comma", ","), ("Period", ".")];
        match names.iter().find_map(|(name, sign)| Some((text.strip_suffix(name)?, sign))) {
            Some((modifiers, sign)) => format!("{modifiers}{sign}"),
            None => text,
        }
    }

    /// The label with the keys, for a tooltip.
    pub fn hint(self, ctx: &Context) -> String {
        let keys = self.keys_text(ctx);
        if keys.is_empty() { self.label().to_owned() } else { format!("{} ({keys})", self.label()) }
    }

    fn description(self) -> (&'static str, Keys) {
        match self {
            Command::Open => ("Open…", ctrl(Key::O)),
            Command::OpenFolder => ("Open a folder…", ctrl_shift(Key::O)),
            Command::OpenTypedPath => ("Open a typed path…", ctrl(Key::L)),
            Command::OpenClipboard => ("Open the clipboard's text", ctrl(Key::V)),
            Command::Reload => ("Reload", ctrl(Key::R)),
            Command::ExportGraph => ("Export the graph as SVG or PNG…", ctrl(Key::E)),
            Command::SaveSelection => ("Save the selection as a model…", ctrl(Key::S)),
            Command::CloseTab => ("Close the tab", ctrl(Key::W)),
            Command::Quit => ("Quit", ctrl(Key::Q)),
            Command::NextTab => ("Next tab", ctrl(Key::PageDown)),
            Command::PreviousTab => ("Previous tab", ctrl(Key::PageUp)),
            Command::CopyName => ("Copy the selection's name", plain(Key::C)),
            Command::ToggleOutline => ("Outline", ctrl(Key::B)),
            Command::ToggleDetails => ("Details", ctrl(Key::I)),
            Command::ToggleDock => ("Bottom pane", ctrl(Key::J)),
            Command::FillWindow => ("Bottom pane fills the window", ctrl_shift(Key::J)),
            Command::Show(Pane::Run) => ("Run", ctrl(Key::Num1)),
            Command::Show(Pane::Tensor) => ("Tensor", ctrl(Key::Num2)),
            Command::Show(Pane::Compare) => ("Compare", ctrl(Key::Num3)),
            Command::Show(Pane::Source) => ("Source", ctrl(Key::Num4)),
            Command::Show(Pane::Problems) => ("Problems", ctrl(Key::Num5)),
            Command::Show(Pane::Tables) => ("Tables", ctrl(Key::Num6)),
            Command::Show(Pane::Passes) => ("Passes", ctrl(Key::Num7)),
            Command::Theme(ThemeChoice::System) => ("As the system", None),
            Command::Theme(ThemeChoice::Light) => ("Light", None),
            Command::Theme(ThemeChoice::Dark) => ("Dark", None),
            Command::ScaleUp => ("Larger interface", ctrl(Key::Plus)),
            Command::ScaleDown => ("Smaller interface", ctrl(Key::Minus)),
            Command::ScaleReset => ("Normal interface size", ctrl(Key::Num0)),
            Command::View(command) => describe_view(command),
            Command::Pass(PassStep::Previous) => ("Previous pass", plain(Key::Comma)),
            Command::Pass(PassStep::Next) => ("Next pass", plain(Key::Period)),
            Command::Pass(PassStep::NextChange) => ("Next change", ctrl(Key::Period)),
            Command::Run => ("Run or continue", plain(Key::F5)),
            Command::RunToSelected => ("Run to the selected node", plain(Key::R)),
            Command::RunSelection => ("Run only the selection", shift(Key::R)),
            Command::Step => ("Step", plain(Key::F10)),
            Command::StepOver => ("Step over", shift(Key::F10)),
            Command::StepOut => ("Step out", shift(Key::F11)),
            Command::Stop => ("Stop", shift(Key::F5)),
            Command::ToggleBreakpoint => ("Breakpoint on the selected node", plain(Key::F9)),
            Command::ToggleFeed => ("Feed the selected value", plain(Key::I)),
            Command::ToggleFetch => ("Fetch the selected value", plain(Key::O)),
            Command::ToggleStopAtNan => ("Stop at NaN or infinity", None),
            Command::ToggleKeepState => ("Keep state between runs", None),
            Command::ResetState => ("Reset state", None),
            Command::SideBySide => ("Side by side", ctrl(Key::Backslash)),
            Command::SwapSides => ("Swap source and converted", None),
            Command::Compare => ("Compare the two models", plain(Key::F6)),
            Command::FirstFault => ("Go to the first fault", plain(Key::F8)),
            Command::Shortcuts => ("Keyboard and mouse", plain(Key::F1)),
            Command::About => ("About tensorscope", None),
        }
    }
}

fn describe_view(command: View) -> (&'static str, Keys) {
    match command {
        View::Fit => ("Fit the graph", plain(Key::F)),
        View::FitSelection => ("Fit the selection", shift(Key::F)),
        View::ZoomIn => ("Zoom in", plain(Key::Plus)),
        View::ZoomOut => ("Zoom out", plain(Key::Minus)),
        View::ActualSize => ("Actual size", plain(Key::Num0)),
        View::Back => ("Back", with(Modifiers::ALT, Key::ArrowLeft)),
        View::Forward => ("Forward", with(Modifiers::ALT, Key::ArrowRight)),
        View::Enter => ("Into the group or function", plain(Key::Enter)),
        View::Leave => ("Out of the group or function", plain(Key::Backspace)),
        View::ExpandAll => ("Expand all groups", plain(Key::E)),
        View::CollapseAll => ("Collapse all groups", shift(Key::E)),
        View::ToggleGroups => ("Group by scope", plain(Key::G)),
        View::ToggleFolding => ("Fold constants into nodes", plain(Key::K)),
        View::ToggleDirection => ("Left to right", plain(Key::H)),
        View::ToggleNames => ("Names", plain(Key::N)),
        View::ToggleAttributes => ("Attributes", plain(Key::A)),
        View::ToggleEdgeLabels => ("Types on edges", plain(Key::T)),
        View::ToggleMinimap => ("Minimap", plain(Key::M)),
        View::ToggleWheelZoom => ("The wheel zooms", None),
        View::Find => ("Find", ctrl(Key::F)),
        View::NextHit => ("Next match", plain(Key::F3)),
        View::PreviousHit => ("Previous match", shift(Key::F3)),
        View::TraceAncestors => ("Trace what it depends on", plain(Key::U)),
        View::TraceDescendants => ("Trace what depends on it", plain(Key::D)),
        View::ShowNeighbourhood => ("Show only its neighbours", shift(Key::N)),
        View::Dismiss => ("Clear the trace or selection", plain(Key::Escape)),
        View::WalkUp => ("Move up", plain(Key::ArrowUp)),
        View::WalkDown => ("Move down", plain(Key::ArrowDown)),
        View::WalkLeft => ("Move left", plain(Key::ArrowLeft)),
        View::WalkRight => ("Move right", plain(Key::ArrowRight)),
    }
}

/// Who else may want a key.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Focus {
    #[default]
    Nothing,
    /// A button or a menu, which is worked with arrows, Enter and Escape.
    Widget,
    TextField,
}

impl Focus {
    pub fn of(ctx: &Context) -> Focus {
        if ctx.text_edit_focused() {
            Focus::TextField
        } else if ctx.any_popup_open() || ctx.memory(|memory| memory.focused().is_some()) {
            Focus::Widget
        } else {
            Focus::Nothing
        }
    }

    fn claims(self, key: Key, modifiers: Modifiers) -> bool {
        use Key::{ArrowDown, ArrowLeft, ArrowRight, ArrowUp, Enter, Escape};
        match self {
            Focus::Nothing => false,
            Focus::Widget => {
                !modifiers.alt && [ArrowDown, ArrowLeft, ArrowRight, ArrowUp, Enter, Escape].contains(&key)
            }
            Focus::TextField => !modifiers.command && !(Key::F1..=Key::F12).contains(&key),
        }
    }
}

fn command_for(key: Key, mut modifiers: Modifiers) -> Option<Command> {
    // Plus shares its key with Equals on many keyboards, and digits need Shift on some.
    let key = if key == Key::Equals { Key::Plus } else { key };
    modifiers.shift &= key != Key::Plus && !(Key::Num0..=Key::Num9).contains(&key);
    all_commands().find(|command| {
        command.description().1.is_some_and(|keys| keys.logical_key == key && modifiers.matches_exact(keys.modifiers))
    })
}

/// Takes the key presses that are commands out of this frame's input.
pub fn take_pressed(ctx: &Context, focus: Focus) -> Vec<Command> {
    let mut pressed = Vec::new();
    ctx.input_mut(|input| {
        let mut typing = false;
        input.events.retain(|event| {
            let &Event::Key { key, modifiers, pressed: true, .. } = event else { return true };
            let focus = if typing { Focus::TextField } else { focus };
            if focus.claims(key, modifiers) {
                return true;
            }
            let command = command_for(key, modifiers);
            // What follows in the same frame is meant for the field that the command opens.
            typing |= matches!(command, Some(Command::View(View::Find) | Command::OpenTypedPath));
            pressed.extend(command);
            command.is_none()
        });
    });
    pressed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shortcut_reaches_its_own_command() {
        for command in all_commands() {
            if let Some(keys) = command.description().1 {
                assert_eq!(command_for(keys.logical_key, keys.modifiers), Some(command));
            }
        }
    }

    #[test]
    fn a_text_field_keeps_letters_but_not_function_keys() {
        assert!(Focus::TextField.claims(Key::F, Modifiers::NONE));
        assert!(!Focus::TextField.claims(Key::F5, Modifiers::NONE));
        assert!(!Focus::TextField.claims(Key::O, Modifiers::COMMAND));
        assert!(!Focus::Widget.claims(Key::F, Modifiers::NONE));
    }
}
