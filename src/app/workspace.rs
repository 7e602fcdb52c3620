//! What is open and how the window is divided, and so which commands apply. The bars only read it.

use super::command::Command;
use super::comparison::Comparison;
use super::settings::{Pane, Settings};
use super::tabs::Tabs;

/// Below this width the outline gives way to the canvas, and the details to a second canvas.
const NARROW_WIDTH: f32 = 1100.0;

pub struct Workspace {
    pub settings: Settings,
    pub tabs: Tabs,
    pub comparison: Comparison,
    /// Of the whole window.
    pub width: f32,
    /// The open dock takes the place of the canvas and the side panes.
    pub dock_fills: bool,
    /// A pane that has given way was asked for all the same. That is not remembered between launches.
    outline_forced: bool,
    details_forced: bool,
}

impl Workspace {
    pub fn new(settings: Settings) -> Workspace {
        Workspace {
            width: settings.window_size[0],
            settings,
            tabs: Tabs::default(),
            comparison: Comparison::default(),
            dock_fills: false,
            outline_forced: false,
            details_forced: false,
        }
    }

    pub fn shows(&self, pane: Pane) -> bool {
        self.settings.dock.open && self.settings.pane == pane
    }

    pub fn show_pane(&mut self, pane: Pane) {
        let was_open = self.settings.dock.open;
        self.settings.pane = pane;
        self.settings.dock.open = true;
        // The dock takes the lower part of the canvas, where the selection may be.
        if !was_open
            && let Some(document) = self.tabs.active_mut()
            && document.view.selection().nodes.len() <= 1
            && let Some(target) = document.view.selection().primary
        {
            document.view.reveal(target);
        }
    }

    fn outline_gives_way(&self) -> bool {
        self.tabs.shown_pair().is_some() || self.width < NARROW_WIDTH
    }

    fn details_give_way(&self) -> bool {
        self.tabs.shown_pair().is_some() && self.width < NARROW_WIDTH
    }

    pub fn shows_outline(&self) -> bool {
        if self.outline_gives_way() { self.outline_forced } else { self.settings.outline.open }
    }

    pub fn shows_details(&self) -> bool {
        if self.details_give_way() { self.details_forced } else { self.settings.details.open }
    }

    pub fn toggle_outline(&mut self) {
        if self.outline_gives_way() {
            self.outline_forced ^= true;
        } else {
            self.settings.outline.open ^= true;
        }
    }

    pub fn toggle_details(&mut self) {
        if self.details_give_way() {
            self.details_forced ^= true;
        } else {
            self.settings.details.open ^= true;
        }
    }

    pub fn is_enabled(&self, command: Command) -> bool {
        use Command::*;
        let document = self.tabs.active();
        let selected = document.map(|open| open.selected()).unwrap_or_default();
        match command {
            Open | OpenFolder | OpenTypedPath | OpenClipboard | Quit | Shortcuts | About | Theme(_) | ScaleUp
            | ScaleDown | ScaleReset => true,
            Reload | ExportGraph | CloseTab | ToggleOutline | ToggleDetails | ToggleDock | FillWindow | Show(_)
            | Run | Step | StepOver | ToggleStopAtNan | ToggleKeepState | SideBySide => document.is_some(),
            NextTab | PreviousTab | Compare => self.tabs.documents.len() > 1,
            View(command) => document.is_some_and(|open| open.view.is_enabled(command)),
            CopyName => document.is_some_and(|open| open.selected_name().is_some()),
            RunToSelected | ToggleFeed | ToggleFetch => selected.value.is_some(),
            ToggleBreakpoint => selected.node.is_some(),
            RunSelection | SaveSelection => document.is_some_and(|open| !open.view.selection().nodes.is_empty()),
            Pass(step) => document.is_some_and(|open| open.pass_at(step).is_some()),
            StepOut => document.and_then(|open| open.debugger.pause()).is_some_and(|pause| pause.frame.depth() > 0),
            Stop => document.is_some_and(|open| open.debugger.is_active()),
            ResetState => document.is_some_and(|open| open.debugger.state_count() > 0),
            SwapSides => self.tabs.shown_pair().is_some(),
            FirstFault => self.tabs.shown_pair().is_some() && self.comparison.has_fault(),
        }
    }

    /// Whether `command` is a switch, and on.
    pub fn is_checked(&self, command: Command) -> bool {
        use Command::*;
        let document = self.tabs.active();
        let debugger = document.map(|open| &open.debugger);
        let selected = document.map(|open| open.selected()).unwrap_or_default();
        match command {
            ToggleOutline => self.shows_outline(),
            ToggleDetails => self.shows_details(),
            ToggleDock => self.settings.dock.open,
            FillWindow => self.settings.dock.open && self.dock_fills,
            Show(pane) => self.shows(pane),
            Theme(theme) => self.settings.theme == theme,
            SideBySide => self.tabs.shown_pair().is_some(),
            View(command) => document.is_some_and(|open| open.view.is_checked(command)),
            ToggleStopAtNan => debugger.is_some_and(|debugger| debugger.options.stop_at_nan),
            ToggleKeepState => debugger.is_some_and(|debugger| debugger.options.keep_state),
            ToggleBreakpoint => {
                debugger.zip(selected.node).is_some_and(|(debugger, node)| debugger.has_breakpoint(node))
            }
            ToggleFeed => debugger.zip(selected.value).is_some_and(|(debugger, value)| debugger.is_fed(value)),
            ToggleFetch => debugger.zip(selected.value).is_some_and(|(debugger, value)| debugger.is_fetched(value)),
            Open | OpenFolder | OpenTypedPath | OpenClipboard | Reload | ExportGraph | SaveSelection | CloseTab
            | Quit | NextTab | PreviousTab | CopyName | ScaleUp | ScaleDown | ScaleReset | Run | RunToSelected
            | RunSelection | Step | StepOver | StepOut | Pass(_) | Stop | ResetState | SwapSides | Compare
            | FirstFault | Shortcuts | About => false,
        }
    }
}
