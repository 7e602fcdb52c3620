//! The graph view, driven as a user would drive it.

use std::sync::Arc;

use eframe::egui::{self, Key, Modifiers, PointerButton, Pos2, Ui, vec2};
use egui_kittest::Harness;
use egui_kittest::kittest::Queryable;

use super::marks::Relation;
use super::{GraphEvent, GraphView, Heat, Overlay, Preferences, SavedView, Target, Tint, ViewCommand, finder};
use crate::app::{task, theme};
use crate::layout::Part;
use crate::layout::testing::{blocks, graph, text};
use tensorscope_core::job::Job;
use tensorscope_core::model::Model;

const RESIDUAL: &str = "x Placeholder\nw Const 2.5\na Mul x w\nb Tanh a\nc AddV2 x b\nside Neg x";
const CALLS: &str = r#"
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %called = func.call @inner(%x) : (tensor<f32>) -> tensor<f32>
  return %called : tensor<f32>
}
func.func private @inner(%y: tensor<f32>) -> tensor<f32> {
  %words = "tf.Const"() {value = dense<["apple", "pear"]> : tensor<2x!tf_type.string>} : () -> tensor<2x!tf_type.string>
  %deep = "tf.Neg"(%y) {mode = "SAME"} : (tensor<f32>) -> tensor<f32>
  return %deep : tensor<f32>
}"#;

struct TestState {
    view: GraphView,
    overlay: Overlay,
    has_theme: bool,
}

struct User(Harness<'static, TestState>);

fn show(ui: &mut Ui, state: &mut TestState) {
    // Fonts take effect in the frame after they are set.
    if !std::mem::replace(&mut state.has_theme, true) {
        theme::install(ui.ctx());
        return ui.ctx().request_repaint();
    }
    egui::Panel::left("outline").exact_size(200.0).show(ui, |ui| {
        state.view.show_search(ui, 180.0);
        state.view.show_outline(ui);
    });
    egui::CentralPanel::default().show(ui, |ui| state.view.show(ui, &state.overlay));
}

impl User {
    fn new(model: &Arc<Model>) -> User {
        User::restoring(model, None)
    }

    fn restoring(model: &Arc<Model>, saved: Option<&SavedView>) -> User {
        let view = GraphView::new(model.clone(), Preferences::default(), saved, &Job::default()).unwrap();
        let builder = Harness::builder().with_size(vec2(1000.0, 800.0)).with_step_dt(0.03).with_max_steps(100);
        let mut user =
            User(builder.build_ui_state(show, TestState { view, overlay: Overlay::default(), has_theme: false }));
        user.wait();
        user
    }

    /// Until the view has taken up every result and started nothing new. `run` fails if it never rests.
    fn wait(&mut self) {
        loop {
            task::wait(&self.0.ctx);
            let started = task::started(&self.0.ctx);
            self.0.run();
            if task::started(&self.0.ctx) == started {
                return assert!(self.view().job().is_none());
            }
        }
    }

    fn view(&mut self) -> &mut GraphView {
        &mut self.0.state_mut().view
    }

    fn apply(&mut self, command: ViewCommand) {
        self.view().apply(command);
        self.wait();
    }

    fn node(&mut self, name: &str) -> Target {
        let view = self.view();
        Target::Node(view.diagram().model.find_node(view.graph(), name).unwrap())
    }

    fn rect(&mut self, name: &str) -> egui::Rect {
        let target = self.node(name);
        self.view().screen_rect(target).unwrap_or_else(|| panic!("{name} is not on screen"))
    }

    fn press(&mut self, pos: Pos2, button: PointerButton, pressed: bool) {
        self.0.event(egui::Event::PointerButton { pos, button, pressed, modifiers: Modifiers::NONE });
    }

    fn click_at(&mut self, pos: Pos2, button: PointerButton, times: usize) {
        // A pause, so that this is not taken for the second click of the last.
        self.0.run_steps(25);
        self.0.event(egui::Event::PointerMoved(pos));
        for pressed in [true, false].repeat(times) {
            self.press(pos, button, pressed);
        }
        self.wait();
    }

    fn click(&mut self, name: &str, times: usize) {
        let heading = self.rect(name).center_top() + vec2(0.0, 8.0);
        self.click_at(heading, PointerButton::Primary, times);
    }

    fn drag(&mut self, from: Pos2, to: Pos2) {
        self.0.event(egui::Event::PointerMoved(from));
        self.press(from, PointerButton::Primary, true);
        for step in 1..=4 {
            self.0.event(egui::Event::PointerMoved(from.lerp(to, step as f32 / 4.0)));
        }
        self.press(to, PointerButton::Primary, false);
        self.wait();
    }

    fn selected(&mut self) -> String {
        let view = self.view();
        match view.selection().primary {
            Some(Target::Node(node)) => view.diagram().model[node].name.to_string(),
            Some(Target::Value(value)) => format!("value {}", view.diagram().model[value].name),
            None => view.selection().group.clone().unwrap_or_default(),
        }
    }

    fn mark(&mut self, name: &str) -> super::marks::Mark {
        let target = self.node(name);
        let view = self.view();
        let block = view.scene().block_of(super::selection::part_showing(view.diagram(), target).unwrap()).unwrap();
        view.current_marks(&Overlay::default()).blocks[block as usize]
    }
}

#[test]
fn clicks_select_nodes_rows_and_edges() {
    let mut user = User::new(&graph(RESIDUAL));
    assert_eq!(user.view().take_events(), [GraphEvent::FirstDrawn { boxes: 7 }]);
    user.click("b", 1);
    assert_eq!((user.selected(), user.view().take_events()), ("b".into(), vec![GraphEvent::SelectionChanged]));
    assert_eq!(
        ["a", "b", "c"].map(|name| user.mark(name).relation),
        [Relation::Producer, Relation::Selected, Relation::Consumer]
    );

    let a = user.rect("a");
    let b = user.rect("b");
    for (pos, expected) in [
        (a.center_bottom() - vec2(0.0, 12.0), "value w:0"),
        (a.center_bottom().lerp(b.center_top(), 0.5), "value a:0"),
        (egui::pos2(980.0, 60.0), ""),
    ] {
        user.click_at(pos, PointerButton::Primary, 1);
        assert_eq!(user.selected(), expected);
    }
}

#[test]
fn a_drag_pans_and_with_shift_selects() {
    let mut user = User::new(&graph(RESIDUAL));
    let before = user.rect("a");
    user.drag(egui::pos2(900.0, 300.0), egui::pos2(860.0, 340.0));
    assert!((user.rect("a").min - before.min - vec2(-40.0, 40.0)).length() < 1.5);

    let band = user.rect("a").union(user.rect("b")).expand(6.0);
    user.0.event(egui::Event::ModifiersChanged(Modifiers::SHIFT));
    user.drag(band.min, band.max);
    assert_eq!(user.view().selection().nodes.len(), 2);
}

#[test]
fn the_context_menu_asks_for_a_run() {
    let model = graph(RESIDUAL);
    let mut user = User::new(&model);
    let pos = user.rect("b").center();
    user.click_at(pos, PointerButton::Secondary, 1);
    user.0.get_by_label("Run to here").click();
    user.wait();
    let value = model.find_fetch(user.view().graph().into(), "b").unwrap();
    assert_eq!(user.view().take_events().last(), Some(&GraphEvent::RunTo(value)));
}

#[test]
fn a_group_opens_and_closes_under_the_pointer() {
    let mut user = User::new(&blocks(80));
    let boxes = user.view().scene().blocks.len();
    let pointer = user.rect("layer_1/sum").center();
    let rect_of_group = |user: &mut User| {
        let view = user.view();
        view.viewport.transform().rect(view.scene().rect_of(view.selection.part.unwrap()).unwrap())
    };
    for expected in [boxes + 3, boxes] {
        let inside = if expected == boxes { rect_of_group(&mut user).left_center() + vec2(4.0, 0.0) } else { pointer };
        user.click_at(inside, PointerButton::Primary, 2);
        assert_eq!((user.selected().as_str(), user.view().scene().blocks.len()), ("layer_1", expected));
        assert!(rect_of_group(&mut user).contains(inside));
    }
}

#[test]
fn a_search_opens_groups_and_flies_there() {
    let mut user = User::new(&blocks(80));
    user.apply(ViewCommand::Find);
    user.0.event(egui::Event::Text("layer_70/norm/div".into()));
    user.0.key_press(Key::Enter);
    user.wait();
    assert_eq!(user.selected(), "layer_70/norm/div");
    assert!(user.mark("layer_70/norm/div").is_hit);
    let rect = user.rect("layer_70/norm/div");
    let view = user.view();
    assert!(view.viewport.area.contains_rect(rect));
    assert!(view.scene().blocks.iter().any(|block| Some(block.part) == view.selection.part));
}

#[test]
fn queries_match_each_field() {
    let calls = text(CALLS);
    let residual = graph(RESIDUAL);
    let cases: [(&Arc<Model>, &str, &[&str]); 9] = [
        (&calls, "deep", &["%deep"]),
        (&calls, "op:neg", &["%deep"]),
        (&calls, "mode=SAME", &["%deep"]),
        (&calls, "PEAR", &["%words"]),
        (&calls, "name:pear", &[]),
        (&calls, "wrds", &["%words"]),
        (&residual, "1x112 tanh", &["b"]),
        (&residual, "shape:12", &[]),
        (&residual, "name:a", &["a"]),
    ];
    for (model, query, expected) in cases {
        let hits = finder::find(model, query, model.main_graph().unwrap(), &Job::default()).unwrap();
        let name = |hit: &finder::SearchHit| match hit.target {
            Target::Node(node) => model[node].name.as_str(),
            Target::Value(value) => model[value].name.as_str(),
        };
        assert_eq!(hits.iter().map(name).collect::<Vec<_>>(), expected, "{query}");
    }
}

#[test]
fn functions_are_entered_and_left() {
    let model = text(CALLS);
    let mut user = User::new(&model);
    user.click("%called", 2);
    for (command, expected) in
        [(ViewCommand::Back, "main"), (ViewCommand::Forward, "inner"), (ViewCommand::Leave, "main")]
    {
        assert_ne!(model[user.view().graph()].name, expected);
        user.apply(command);
        assert_eq!(model[user.view().graph()].name, expected);
    }
    let deep = user.node("%deep");
    user.view().reveal(deep);
    user.wait();
    assert!(user.view().screen_rect(deep).is_some() && user.selected() == "%deep");
}

#[test]
fn arrows_walk_and_traces_fade_the_rest() {
    let mut user = User::new(&graph(RESIDUAL));
    user.click("a", 1);
    for (command, expected) in [(ViewCommand::WalkDown, "b"), (ViewCommand::WalkDown, "c"), (ViewCommand::WalkUp, "b")]
    {
        user.apply(command);
        assert_eq!(user.selected(), expected);
    }
    user.apply(ViewCommand::TraceAncestors);
    assert_eq!(["x", "a", "c", "side"].map(|name| user.mark(name).is_faded), [false, false, true, true]);
    user.apply(ViewCommand::Dismiss);
    assert!(!user.mark("side").is_faded);
    user.apply(ViewCommand::ShowNeighbourhood);
    assert_eq!(user.view().scene().blocks.len(), 5);
    user.apply(ViewCommand::Dismiss);
    assert_eq!(user.view().scene().blocks.len(), 7);
}

#[test]
fn a_saved_view_carries_over_to_a_changed_file() {
    let mut user = User::new(&blocks(80));
    let target = user.node("layer_40/dense/mul");
    user.view().reveal(target);
    user.wait();
    let saved = user.view().save();
    let rect = user.rect("layer_40/dense/mul");
    let mut later = User::restoring(&blocks(81), Some(&saved));
    assert_eq!(later.selected(), "layer_40/dense/mul");
    assert!((later.rect("layer_40/dense/mul").min - rect.min).length() < 20.0);
}

#[test]
fn a_closed_group_takes_the_tint_of_its_heaviest_node() {
    let mut user = User::new(&blocks(80));
    let mut heat = Heat::default();
    for (name, weight) in [("layer_1/sum", 1.0), ("layer_1/norm/div", 3.0)] {
        let Target::Node(node) = user.node(name) else { unreachable!() };
        heat.nodes.insert(node, Tint { color: egui::Color32::RED, badge: name.into(), weight });
    }
    let marks = user.view().current_marks(&Overlay { heat: Some(Arc::new(heat)), ..Overlay::default() });
    let tints = marks.tints.colouring.tints.values();
    assert_eq!(tints.map(|(_, badge)| badge.as_str()).collect::<Vec<_>>(), ["layer_1/norm/div"]);
}

#[test]
fn every_command_leaves_a_view_that_rests() {
    use ViewCommand::*;
    let commands = [
        Fit,
        FitSelection,
        ZoomIn,
        ZoomOut,
        ActualSize,
        Back,
        Forward,
        Enter,
        Leave,
        ExpandAll,
        CollapseAll,
        ToggleGroups,
        ToggleFolding,
        ToggleDirection,
        ToggleNames,
        ToggleAttributes,
        ToggleEdgeLabels,
        ToggleMinimap,
        TraceAncestors,
        TraceDescendants,
        ShowNeighbourhood,
        Dismiss,
        WalkUp,
        WalkDown,
        WalkLeft,
        WalkRight,
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for model in [blocks(5), text(CALLS), text("func.func @main() { return }")] {
        let mut user = User::new(&model);
        for _ in 0..40 {
            // Several at once, for a command can come while a layout is on its way.
            for _ in 0..3 {
                user.view().apply(commands[random.usize(..commands.len())]);
            }
            user.wait();
            let view = user.view();
            assert_eq!((view.navigator.failure.clone(), view.scene().style), (None, view.preferences().style));
            assert!(view.viewport.visible().intersects(view.scene().bounds));
            assert!(view.selection.part.is_none_or(
                |part| !matches!(part, Part::Item(item) if item as usize >= view.scene().diagram.items.len())
            ));
        }
    }
}
