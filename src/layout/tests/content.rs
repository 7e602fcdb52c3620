//! What boxes say, which groups there are, the summary and the exports.

use crate::layout::export::{Format, Geometry, encode};
use crate::layout::summary::{Summary, abbreviated};
use crate::layout::testing::{VARIABLES_IN_CALLS, blocks, diagram, graph, scene, text};
use crate::layout::{Card, Colouring, Diagram, Palette, ROOT, Style};
use tensorscope_core::job::Job;

/// Each box as `title | row | row`.
fn boxes(diagram: &Diagram) -> Vec<String> {
    let describe = |item: u32| {
        let card = Card::of_item(diagram, item, Style::default());
        let rows = card.rows.iter().map(|row| format!(" | {}", format!("{} {}", row.key, row.text).trim()));
        card.title.to_string() + &rows.collect::<String>()
    };
    (0..diagram.items.len() as u32).map(describe).collect()
}

const ISLANDS: &str = r#"
func.func @main(%arg0: tensor<f32>) -> tensor<f32> {
  %0 = tf_executor.graph {
    %c, %done = tf_executor.island wraps "tf.Const"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
    %n, %first = tf_executor.island wraps "tf.Neg"(%arg0) : (tensor<f32>) -> tensor<f32>
    %m, %second = tf_executor.island(%first) wraps "tf.Mul"(%arg0, %c) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    tf_executor.fetch %m : tensor<f32>
  }
  return %0 : tensor<f32>
}"#;

#[test]
fn constants_fold_into_their_readers() {
    let cases: [(&str, &[&str]); 5] = [
        ("x Placeholder\nc Const 2.5\ny Mul x c", &["x", "Mul | y = 2.5", "y"]),
        (
            "x Placeholder\nc Const 2.5\ni Identity c\na Mul x i\nb Sub c a",
            &["x", "Mul | y = 2.5", "Sub | x = 2.5", "b"],
        ),
        ("c Const 2.5", &["Const | = 2.5"]),
        ("y Neg lost", &["Neg", "missing lost", "y"]),
        ("a Identity b\nb Identity a", &["Identity", "Identity"]),
    ];
    for (lines, expected) in cases {
        assert_eq!(boxes(&diagram(&graph(lines), true)), expected, "{lines}");
    }
    assert_eq!(boxes(&diagram(&graph(cases[0].0), false)), ["x", "Const | = 2.5", "Mul", "y"]);
}

#[test]
fn an_island_shows_what_it_wraps_and_keeps_its_control_edges() {
    let diagram = diagram(&text(ISLANDS), true);
    assert_eq!(boxes(&diagram)[..3], ["%arg0", "tf.Neg", "tf.Mul | y = 2.0"]);
    let links: Vec<_> = diagram.links.iter().map(|link| (link.from, link.to, link.value.is_some())).collect();
    assert_eq!(links, [(0, 1, true), (0, 2, true), (1, 2, false), (2, 3, true)]);
}

#[test]
fn a_node_is_linked_to_what_its_regions_capture() {
    let model = text(
        r#"func.func @main(%p: tensor<i1>, %x: tensor<f32>) -> tensor<f32> {
          %0 = "stablehlo.if"(%p) ({
            %1 = stablehlo.negate %x : tensor<f32>
            stablehlo.return %1 : tensor<f32>
          }, { stablehlo.return %x : tensor<f32> }) : (tensor<i1>) -> tensor<f32>
          return %0 : tensor<f32>
        }"#,
    );
    let diagram = diagram(&model, true);
    assert_eq!(boxes(&diagram)[2], "stablehlo.if | then stablehlo.negate › | else 0 ops ›");
    assert!(diagram.links.iter().any(|link| (link.from, link.to) == (1, 2)));
}

#[test]
fn a_large_constant_is_not_loaded_to_draw_it() {
    let mut model = std::sync::Arc::into_inner(graph("x Placeholder\nw Const 1\ny MatMul x w")).unwrap();
    let weights = model.find_fetch(model.main_graph().unwrap().into(), "w").unwrap();
    let lazy = tensorscope_core::tensor::Constant::lazy(tensorscope_core::tensor::DType::I8, &[112, 9], || {
        panic!("it was loaded")
    });
    model[weights].content = tensorscope_core::model::Content::Constant(lazy);
    let diagram = diagram(&model.into(), true);
    assert_eq!(boxes(&diagram)[1], "MatMul | b i8 112×9");
    assert_eq!(Summary::new(&diagram, ROOT, &Job::default()).unwrap().totals.bytes, 1008);
}

#[test]
fn scopes_become_groups_where_they_say_something() {
    let cases: [(&str, &[&str]); 4] = [
        ("a/b/x a/b/y a/b/z c/x c/y", &["a/b"]),
        ("net/a/x net/a/y net/a/z net/b/x net/b/y net/b/z", &["a", "b"]),
        ("w w/read w/Assign other", &["w"]),
        ("fused/p;a/x a/y a/z other", &["a"]),
    ];
    for (names, expected) in cases {
        let groups = &diagram(&graph(&(names.replace(' ', " NoOp\n") + " NoOp")), true).groups;
        assert_eq!(groups.paths_of(&vec![true; groups.all.len()]), expected, "{names}");
    }
}

#[test]
fn repeated_blocks_are_marked_and_a_large_model_opens_closed() {
    let small = diagram(&blocks(4), true);
    let large = diagram(&blocks(80), true);
    let repeats: Vec<_> = small.groups.children(ROOT).map(|group| small.groups[group].repeat).collect();
    assert_eq!(repeats, [None, Some((1, 3)), Some((2, 3)), Some((3, 3))]);
    assert!(small.groups.open_at_first().iter().all(|&is_open| is_open));
    assert!(large.groups.paths_of(&large.groups.open_at_first()).is_empty());
}

#[test]
fn the_summary_counts_each_call_but_each_weight_once() {
    let model = text(
        r#"func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
          %0 = func.call @layer(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
          %1 = func.call @layer(%0) : (tensor<2x3xf32>) -> tensor<2x3xf32>
          return %1 : tensor<2x3xf32>
        }
        func.func private @layer(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
          %w = stablehlo.constant dense<0.5> : tensor<3x3xf32>
          %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
          return %0 : tensor<2x3xf32>
        }"#,
    );
    let totals = Summary::new(&diagram(&model, true), ROOT, &Job::default()).unwrap().totals;
    assert_eq!((totals.operations, totals.parameters, totals.bytes, totals.multiply_adds), (4, 9, 36, 36));
    assert_eq!([999, 1000, 3_504_872].map(abbreviated), ["999", "1 k", "3.5 M"]);
}

#[test]
fn a_function_has_the_variables_that_all_its_callers_pass() {
    let model = text(VARIABLES_IN_CALLS);
    for (name, expected) in [("serve", 8), ("wrapper", 8), ("layer", 8), ("twice", 0)] {
        let graph = model.find_entry(Some(name)).unwrap().graph;
        let diagram = Diagram::new(model.clone(), graph, true, &Job::default()).unwrap();
        assert_eq!(Summary::new(&diagram, ROOT, &Job::default()).unwrap().totals.parameters, expected, "{name}");
    }
}

#[test]
fn a_vector_s_size_is_not_written_like_a_value() {
    let model = text(
        r#"func.func @main(%x: tensor<4xf32>) {
          %c = stablehlo.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
          %0 = "tf.Mul"(%x, %c) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
          return
        }"#,
    );
    assert_eq!(boxes(&diagram(&model, true))[1], "tf.Mul | y f32[4]");
}

#[test]
fn many_outputs_get_a_label_for_each_type() {
    let types = format!("{}tensor<3xi32>", "tensor<2xf32>, ".repeat(5));
    let model = text(&format!(
        r#"func.func @main() {{
          %0:6 = "some.split"() : () -> ({types})
          "some.join"(%0#0, %0#1, %0#2, %0#3, %0#4, %0#5) : ({types}) -> ()
          return
        }}"#
    ));
    let labels: Vec<_> = scene(&model).labels.into_iter().map(|label| label.text).collect();
    assert_eq!(labels, ["5 of f32[2]", "i32[3]"]);
}

#[test]
fn convolutions_count_their_multiply_adds() {
    let cases = [
        ("tf.Conv2D", "3x3x4x8", 5 * 5 * 8 * 3 * 3 * 4),
        ("tf.Conv", "3x3x4x8", 5 * 5 * 8 * 3 * 3 * 4),
        ("tf.DepthwiseConv2dNative", "3x3x4x2", 5 * 5 * 8 * 3 * 3),
        ("tfl.conv_2d", "8x3x3x4", 5 * 5 * 8 * 3 * 3 * 4),
        ("tfl.depthwise_conv_2d", "1x3x3x8", 5 * 5 * 8 * 3 * 3),
    ];
    for (op, filter, expected) in cases {
        let model = text(&format!(
            r#"func.func @main(%x: tensor<?x5x5x4xf32>, %w: tensor<{filter}xf32>) {{
              %0 = "{op}"(%x, %w) : (tensor<?x5x5x4xf32>, tensor<{filter}xf32>) -> tensor<?x5x5x8xf32>
              return
            }}"#
        ));
        assert_eq!(
            Summary::new(&diagram(&model, true), ROOT, &Job::default()).unwrap().totals.multiply_adds,
            expected,
            "{op}"
        );
    }
}

#[test]
fn names_stay_text_in_svg() {
    let scene = scene(&graph("<script>&x Placeholder\ny </text> <script>&x"));
    let svg =
        String::from_utf8(encode(&scene, &Palette::new(false), &Colouring::default(), Format::Svg).unwrap()).unwrap();
    let document = resvg::usvg::roxmltree::Document::parse(&svg).unwrap();
    let texts: Vec<_> =
        document.descendants().filter(|node| node.has_tag_name("text")).filter_map(|node| node.text()).collect();
    assert!(texts.contains(&"<script>&x") && texts.contains(&"</text>"), "{texts:?}");
}

#[test]
fn a_png_has_its_text_drawn() {
    let scene = scene(&graph("WWWWWWWW Placeholder"));
    let picture =
        image::load_from_memory(&encode(&scene, &Palette::new(false), &Colouring::default(), Format::Png).unwrap())
            .unwrap()
            .into_luma8();
    assert!(picture.pixels().filter(|pixel| pixel.0[0] < 60).count() > 200);
}

#[test]
fn geometry_joins_the_wires_of_each_edge() {
    let scene = scene(&blocks(2));
    let geometry = Geometry::new(&scene);
    let edge = geometry.edges.iter().find(|edge| edge.from == "mask" && edge.to == "layer_1/dense/masked").unwrap();
    let rect = |name: &str| scene.blocks[geometry.nodes.iter().position(|node| node.name == name).unwrap()].rect;
    assert_eq!(
        (edge.points[0][1], edge.points[edge.points.len() - 1][1]),
        (rect(&edge.from).max.y, rect(&edge.to).min.y)
    );
    assert!(geometry.groups.iter().any(|group| group.name == "layer_1/dense"));
}
