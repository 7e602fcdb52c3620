//! Stepping through a compiler's dump.

use super::*;
use crate::layout::testing::PASS_DUMP;

#[test]
fn a_dump_lists_its_passes_and_colours_what_each_did() {
    let mut app = TestApp::with_model("dump.mlir", PASS_DUMP);
    assert!(app.shows("2\tCSEPass @main\t3\t\t−1") && app.shows("CSEPass @other\t1\t\t\t\tunchanged"));
    assert!(app.paints("removed by #2"), "{:?}", app.texts());
    for (label, module) in [("Next pass", 1), ("Next change", 3), ("Previous pass", 2)] {
        app.click(label);
        assert_eq!(app.document().shown_module(), module, "{label}");
    }
    app.click_on("4\tSimplify");
    assert!(app.paints("added") && app.paints("stablehlo.multiply"));
    assert_eq!(app.document().debugger.setup().entry.graph, app.document().view.graph(), "F5 runs what is shown");
}
