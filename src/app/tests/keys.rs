//! The panes, worked by keyboard alone.

use super::*;
use crate::app::settings::SMALLEST_WINDOW;

/// The first press shows the pane, and the second goes into its list.
fn enter_pane(app: &mut TestApp, number: Key) {
    for _ in 0..2 {
        app.press(Modifiers::COMMAND, number);
    }
}

#[test]
fn the_source_scrolls() {
    let mut app = TestApp::with_model("long.pbtxt", format!("# first\n{}{ARITHMETIC}# last", "\n".repeat(500)));
    enter_pane(&mut app, Key::Num4);
    for (key, expected) in [
        (Key::End, [false, true]),
        (Key::PageUp, [false, false]),
        (Key::Home, [true, false]),
        (Key::ArrowDown, [false, false]),
        (Key::ArrowUp, [true, false]),
    ] {
        app.press(Modifiers::NONE, key);
        assert_eq!(["# first", "# last"].map(|line| app.paints(line)), expected, "{key:?}");
    }
}

#[test]
fn the_rows_of_a_table_select_their_nodes_and_escape_returns_to_the_canvas() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.press(Modifiers::NONE, Key::F5);
    enter_pane(&mut app, Key::Num1);
    for (key, expected) in [
        (Key::ArrowDown, "twice"),
        (Key::End, "negated"),
        (Key::ArrowUp, "root"),
        (Key::Home, "twice"),
        (Key::Escape, "twice"),
        (Key::End, "twice"),
        (Key::ArrowDown, "root"),
    ] {
        app.press(Modifiers::NONE, key);
        assert_eq!(app.document().selected().node, Some(app.node(expected)), "{key:?}");
    }
}

#[test]
fn the_keys_follow_the_order_that_a_heading_gave() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.press(Modifiers::NONE, Key::F5);
    enter_pane(&mut app, Key::Num1);
    for first in ["negated", "twice"] {
        app.click("Sort by Node");
        app.press(Modifiers::COMMAND, Key::Num1);
        app.press(Modifiers::NONE, Key::Home);
        assert_eq!(app.document().selected().node, Some(app.node(first)));
    }
}

#[test]
fn the_values_of_a_tensor_are_walked() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.find("twice");
    enter_pane(&mut app, Key::Num2);
    assert!(app.paints("[0]"));
    app.press(Modifiers::NONE, Key::ArrowRight);
    assert!(app.paints("[1]"));
}

#[test]
fn a_small_window_scrolls_to_the_focus_and_through_the_shortcuts() {
    let mut app = TestApp::new();
    app.harness.set_size(SMALLEST_WINDOW.into());
    let is_on_screen = |app: &TestApp, label| app.harness.get_by_label(label).rect().bottom() <= SMALLEST_WINDOW[1];
    app.settle();
    assert!(!is_on_screen(&app, "A faulty conversion"));
    for _ in 0..20 {
        if !app.harness.get_by_label("A faulty conversion").is_focused() {
            app.press(Modifiers::NONE, Key::Tab);
        }
    }
    assert!(is_on_screen(&app, "A faulty conversion"));

    app.press(Modifiers::NONE, Key::F1);
    assert!(!is_on_screen(&app, "Select several nodes"));
    app.press(Modifiers::NONE, Key::End);
    assert!(is_on_screen(&app, "Select several nodes"));
}
