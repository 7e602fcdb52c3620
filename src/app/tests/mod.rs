//! The whole window, driven through its input and its accessibility tree, with no display.

mod alone;
mod changing;
mod comparing;
mod debugging;
mod keys;
mod loops;
mod modules;
mod opening;
mod parts;
mod passes;
mod pictures;
mod remembering;
mod signatures;
mod surviving;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use eframe::egui::accesskit::Role;
use eframe::egui::{DroppedFile, Event, Key, Modifiers, PointerButton, Pos2, Shape};
use egui_kittest::Harness;
use egui_kittest::kittest::Queryable;
use tempfile::TempDir;

use super::debugger::RunState;
use super::document::Document;
use super::graph_view::Target;
use super::settings::SettingsFile;
use super::task;
use super::window::Window;
use super::workspace::Workspace;
use tensorscope_core::model::NodeId;
use tensorscope_formats::samples;

/// Only a broken window takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// `x` is `[4, -1]`; `root` is the first to hold a NaN.
const ARITHMETIC: &str = r#"
node { name: "x" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } } float_val: [4, -1] } } } }
node { name: "twice" op: "AddV2" input: "x" input: "x" }
node { name: "root" op: "Sqrt" input: "twice" }
node { name: "negated" op: "Neg" input: "root" }
"#;

const ENDLESS_LOOP: &str = r#"
func.func @main(%start: tensor<f32>) -> tensor<f32> {
  %end = stablehlo.while(%x = %start) : tensor<f32>
  cond {
    %always = stablehlo.constant dense<true> : tensor<i1>
    stablehlo.return %always : tensor<i1>
  } do {
    %next = stablehlo.negate %x : tensor<f32>
    stablehlo.return %next : tensor<f32>
  }
  return %end : tensor<f32>
}
"#;

#[derive(Debug)]
struct Dropped(PathBuf);

impl DroppedFile for Dropped {
    fn path(&self) -> &Path {
        &self.0
    }

    fn bytes(&self) -> Result<Vec<u8>, String> {
        std::fs::read(&self.0).map_err(|error| error.to_string())
    }
}

/// A `RunState` that can be compared.
#[derive(PartialEq, Debug)]
enum Status {
    Idle,
    Running,
    Paused(NodeId),
    Finished,
    Stopped,
    Failed(String),
}

/// A window, and a folder for its files and settings.
struct TestApp {
    harness: Harness<'static, Window>,
    folder: TempDir,
}

impl TestApp {
    fn new() -> TestApp {
        TestApp::in_folder(tempfile::tempdir().unwrap())
    }

    fn in_folder(folder: TempDir) -> TestApp {
        let settings = SettingsFile::read(folder.path().join("settings.json"));
        let harness =
            Harness::builder().with_size([1440.0, 900.0]).build_eframe(|start| Window::new(&start.egui_ctx, settings));
        TestApp { harness, folder }
    }

    fn with_model(name: &str, content: impl AsRef<[u8]>) -> TestApp {
        let mut app = TestApp::new();
        app.drop_files(&[app.write(name, content)]);
        app
    }

    fn with_sample(name: &str) -> TestApp {
        let sample = samples::find(name).unwrap();
        TestApp::with_model(sample.file_name, sample.bytes)
    }

    /// Closes the window, and starts it again with no file.
    fn restart(mut self) -> TestApp {
        eframe::App::on_exit(self.harness.state_mut());
        let mut app = TestApp::in_folder(self.folder);
        app.harness.state_mut().restore_session();
        app.settle();
        app
    }

    fn window(&self) -> &Window {
        self.harness.state()
    }

    fn document(&self) -> &Document {
        self.workspace().tabs.active().expect("a model is open")
    }

    fn workspace(&self) -> &Workspace {
        &self.window().workspace
    }

    fn status(&self) -> Status {
        match self.document().debugger.state() {
            RunState::Idle => Status::Idle,
            RunState::Running(_) => Status::Running,
            RunState::Paused(_, pause) => Status::Paused(pause.node),
            RunState::Finished(_) => Status::Finished,
            RunState::Stopped => Status::Stopped,
            RunState::Failed(failure) => Status::Failed(failure.message.clone()),
        }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    /// The window's clock stands still meanwhile, or a notice could pass while a slow machine is waited for.
    fn until(&mut self, what: &str, holds: impl Fn(&TestApp) -> bool) {
        let start = Instant::now();
        self.harness.step();
        while !holds(self) {
            assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
            std::thread::sleep(Duration::from_millis(2));
            self.harness.input_mut().time = Some(self.harness.ctx.time());
            self.harness.step();
        }
    }

    /// Draws until the background has nothing left to do, a paused run aside.
    fn settle(&mut self) {
        let is_quiet = |app: &TestApp| {
            let paused = app
                .workspace()
                .tabs
                .documents
                .values()
                .filter(|open| matches!(open.debugger.state(), RunState::Paused { .. }));
            task::running(&app.harness.ctx) == paused.count()
        };
        // The end of one job can start the next a frame or two later.
        let mut quiet_frames = 0;
        while quiet_frames < 4 {
            let was_quiet = is_quiet(self);
            let started = task::started(&self.harness.ctx);
            self.until("the jobs end", is_quiet);
            quiet_frames = if was_quiet && task::started(&self.harness.ctx) == started { quiet_frames + 1 } else { 0 };
        }
    }

    fn drop_files(&mut self, paths: &[PathBuf]) {
        self.harness.input_mut().dropped_files =
            paths.iter().map(|path| Arc::new(Dropped(path.clone())) as _).collect();
        self.settle();
    }

    fn press(&mut self, modifiers: Modifiers, key: Key) {
        self.harness.key_press_modifiers(modifiers, key);
        self.settle();
    }

    fn click(&mut self, label: &str) {
        self.harness.get_all_by_label(label).next().expect(label).click();
        self.settle();
    }

    /// Clicks the first widget whose label holds `text`.
    fn click_on(&mut self, text: &str) {
        self.harness.get_all_by_label_contains(text).next().expect(text).click();
        self.settle();
    }

    fn open_list(&mut self, current: &str) {
        let mut lists = self.harness.get_all_by_role(Role::ComboBox);
        lists.find(|list| list.value().as_deref() == Some(current)).expect(current).click();
        drop(lists);
        self.settle();
    }

    /// Opens the list that shows `current`, and picks `wanted`.
    fn choose(&mut self, current: &str, wanted: &str) {
        self.open_list(current);
        self.harness.get_all_by_label(wanted).next_back().expect(wanted).click();
        self.settle();
    }

    /// Types into the field that has the keyboard, and presses Enter.
    fn enter(&mut self, text: &str) {
        self.harness.event(Event::Text(text.to_owned()));
        self.press(Modifiers::NONE, Key::Enter);
    }

    /// Replaces the text of the last field of this kind.
    fn retype(&mut self, role: Role, text: &str) {
        self.harness.get_all_by_role(role).next_back().unwrap().focus();
        self.settle();
        self.press(Modifiers::COMMAND, Key::A);
        self.harness.event(Event::Text(text.to_owned()));
        self.settle();
        self.press(Modifiers::NONE, Key::Escape);
    }

    /// Every text that the last frame painted.
    fn texts(&self) -> Vec<&str> {
        let shapes = self.harness.output().shapes.iter();
        shapes
            .filter_map(|clipped| if let Shape::Text(text) = &clipped.shape { Some(text.galley.text()) } else { None })
            .collect()
    }

    fn shows(&self, text: &str) -> bool {
        self.harness.query_all_by_label_contains(text).next().is_some()
    }

    /// Whether the last frame painted just this text, as a widget or not.
    fn paints(&self, text: &str) -> bool {
        self.texts().contains(&text)
    }

    /// Goes to the best hit of a search.
    fn find(&mut self, query: &str) {
        self.press(Modifiers::COMMAND, Key::F);
        self.enter(query);
    }

    /// Exports the graph, and waits for `message`.
    fn export(&mut self, path: &Path, message: &str) {
        self.press(Modifiers::COMMAND, Key::E);
        self.save_as(path, message);
    }

    /// Answers the open dialog, and waits for `message`.
    fn save_as(&mut self, path: &Path, message: &str) {
        self.harness.event(Event::Paste(path.to_string_lossy().into_owned()));
        let exists = path.is_file();
        self.harness.key_press(Key::Enter);
        if exists {
            self.until("it asks", |app| app.shows("That file exists"));
            self.harness.key_press(Key::Enter);
        }
        self.until(message, |app| app.shows(message));
    }

    fn node(&self, name: &str) -> NodeId {
        self.document().model.find_node(self.document().view.graph(), name).unwrap()
    }

    /// Clicks a node on the canvas of the tab in front.
    fn click_node(&mut self, name: &str) {
        self.press(Modifiers::NONE, Key::F);
        let place = self.document().view.screen_rect(Target::Node(self.node(name))).expect("the node is on screen");
        // Lower down, a click would select a folded constant.
        self.click_at(place.lerp_inside([0.5, 0.15]));
        assert_eq!(self.document().selected().node, Some(self.node(name)));
    }

    fn click_at(&mut self, pos: Pos2) {
        self.harness.hover_at(pos);
        for pressed in [true, false] {
            self.harness.event(Event::PointerButton {
                pos,
                button: PointerButton::Primary,
                pressed,
                modifiers: Modifiers::NONE,
            });
        }
        self.settle();
    }

    /// What the window has at hand for the first output of a node.
    fn result(&self, name: &str) -> Option<Vec<f32>> {
        let Document { model, debugger, .. } = self.document();
        Some(debugger.shown(model[self.node(name)].outputs[0])?.load().unwrap().values().unwrap().into_owned())
    }

    /// Starts the run of a model that never ends, and returns once it is under way.
    fn start_endless_run(&mut self) {
        self.harness.key_press(Key::F5);
        let is_preparing = |app: &TestApp| app.document().debugger.job().is_some_and(|job| job.stage() != "Running");
        self.until("it runs", |app| !is_preparing(app));
        assert_eq!(self.status(), Status::Running);
    }
}
