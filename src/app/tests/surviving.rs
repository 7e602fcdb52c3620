//! The window keeps working, whatever happens to its jobs and its files.

use super::*;
use crate::app::tab_source::{TabId, TabSource};
use crate::app::tabs::Loading;
use crate::app::task::Task;

fn runs(app: &mut TestApp) -> bool {
    app.press(Modifiers::NONE, Key::F5);
    app.status() == Status::Finished
}

#[test]
fn a_panic_in_a_job_becomes_a_message() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    let task = Task::spawn(&app.harness.ctx, |_| panic!("the reader slipped"));
    app.harness
        .state_mut()
        .workspace
        .tabs
        .loading
        .insert(TabId(u64::MAX), Loading { source: TabSource::File("odd.pb".into()), task, is_restored: false });
    app.settle();
    assert!(app.shows("Cannot open odd.pb") && app.shows("the reader slipped"));
    assert!(runs(&mut app));
}

#[test]
fn a_rewritten_file_reloads_and_keeps_the_selection_and_breakpoints() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.click_node("root");
    app.press(Modifiers::NONE, Key::F9);
    app.write("sums.pbtxt", format!("node {{ name: \"first\" op: \"NoOp\" }}{ARITHMETIC}"));
    app.until("it reloads", |app| app.document().model.nodes.len() == 5);
    app.settle();
    assert_eq!(app.document().selected().node, Some(app.node("root")));
    assert!(app.document().debugger.has_breakpoint(app.node("root")));
}

#[test]
fn an_emptied_cut_or_deleted_file_leaves_the_last_good_model() {
    let spoilers: [fn(&Path) -> std::io::Result<()>; 3] = [
        |path| std::fs::write(path, ""),
        |path| std::fs::write(path, &ARITHMETIC[..ARITHMETIC.len() - 9]),
        |path| std::fs::remove_file(path),
    ];
    for spoil in spoilers {
        let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
        spoil(&app.folder.path().join("sums.pbtxt")).unwrap();
        app.until("it notices", |app| app.shows("last good version"));
        assert!(runs(&mut app));
        app.write("sums.pbtxt", ARITHMETIC);
        app.until("it recovers", |app| !app.document().is_stale && !app.shows("Cannot reload"));
    }
}

/// `y` negates the constant `w`. A file of this size is mapped, so its weights can vanish under the window.
#[cfg(unix)]
fn large_model() -> Vec<u8> {
    const ELEMENTS: usize = 5 << 20;
    let field = |number: u8, content: &[u8]| {
        let mut bytes = vec![number << 3 | 2];
        prost::encode_length_delimiter(content.len(), &mut bytes).unwrap();
        [&bytes, content].concat()
    };
    let mut size = vec![1 << 3];
    prost::encode_length_delimiter(ELEMENTS, &mut size).unwrap();
    let tensor = [vec![1 << 3, 1], field(2, &field(2, &size)), field(4, &vec![0x3f; 4 * ELEMENTS])].concat();
    let attribute = field(5, &[field(1, b"value"), field(2, &field(8, &tensor))].concat());
    let constant = field(1, &[field(1, b"w"), field(2, b"Const"), attribute].concat());
    [constant, field(1, &[field(1, b"y"), field(2, b"Neg"), field(3, b"w")].concat())].concat()
}

#[cfg(unix)]
#[test]
fn truncating_a_mapped_model_before_or_during_a_run_crashes_nothing() {
    for is_running in [false, true] {
        let mut app = TestApp::with_model("large.pb", large_model());
        if is_running {
            app.press(Modifiers::NONE, Key::F10);
            assert_eq!(app.status(), Status::Paused(app.node("y")));
        }
        app.write("large.pb", "");
        app.until("it notices", |app| app.document().is_stale);
        assert!(!runs(&mut app), "weights that are gone give no result");
        assert!(matches!(app.status(), Status::Failed(message) if message.contains("large.pb")));
    }
}

#[test]
fn a_file_may_be_deleted_or_replaced_during_a_run() {
    let mut app = TestApp::with_model("loop.mlir", ENDLESS_LOOP);
    app.start_endless_run();
    std::fs::remove_file(app.folder.path().join("loop.mlir")).unwrap();
    app.until("it notices", |app| app.document().is_stale);
    assert_eq!(app.status(), Status::Running);

    app.write("loop.mlir", ENDLESS_LOOP.replace("dense<true>", "dense<false>"));
    app.until("it reloads", |app| !app.document().is_stale);
    assert!(runs(&mut app));
}

#[test]
fn closing_a_tab_stops_its_run_whether_busy_or_paused() {
    for paused in [false, true] {
        let mut app = TestApp::with_model("loop.mlir", ENDLESS_LOOP);
        let model = Arc::downgrade(&app.document().model);
        app.start_endless_run();
        if paused {
            app.click("Pause");
        }
        app.click("Close loop.mlir");
        assert_eq!((model.strong_count(), task::running(&app.harness.ctx)), (0, 0));
    }
}

#[test]
fn closing_a_tab_stops_its_comparison() {
    let mut app = TestApp::new();
    app.drop_files(&["a.mlir", "b.mlir"].map(|name| app.write(name, ENDLESS_LOOP)));
    let model = Arc::downgrade(&app.workspace().tabs.paired_documents().unwrap()[1].model);
    app.harness.key_press(Key::F6);
    app.until("it compares", |app| app.workspace().comparison.job().is_some());
    app.click("Close b.mlir");
    assert_eq!((model.strong_count(), task::running(&app.harness.ctx)), (0, 0));
}

#[test]
fn a_failed_export_leaves_what_was_there() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    let occupied = app.folder.path().join("graph.svg");
    std::fs::create_dir(&occupied).unwrap();
    for (path, message) in [(&occupied, "Cannot export the graph"), (&occupied.join("graph.svg"), "Exported the graph")]
    {
        app.export(path, message);
    }
    assert!(std::fs::read_to_string(occupied.join("graph.svg")).unwrap().contains("Sqrt"));
}
