//! Groups from PyTorch's modules, and groups that are cut apart.

use crate::layout::testing::{diagram, graph, text, torch_layers};
use crate::layout::{Card, Diagram, Request, Scene, Style};
use tensorscope_core::job::Job;

fn describe(card: &Card) -> String {
    let rows = card.rows.iter().map(|row| format!("{} {}", row.key, row.text).trim().to_owned());
    let parts = [card.title.to_string()].into_iter().chain(rows).chain(card.footer.iter().map(ToString::to_string));
    parts.collect::<Vec<_>>().join(" | ")
}

fn paths(diagram: &Diagram) -> Vec<String> {
    diagram.groups.paths_of(&vec![true; diagram.groups.all.len()])
}

#[test]
fn a_pytorch_model_opens_as_its_layers() {
    let diagram = diagram(&torch_layers(6), true);
    let request = Request { style: Style::default(), open: diagram.groups.open_at_first(), only: None };
    let scene = Scene::new(diagram, &request, &Job::default()).unwrap();
    let cards: Vec<String> = scene.blocks.iter().map(|block| describe(&block.card)).collect();
    assert_eq!(cards.len(), 9, "{cards:#?}");
    // The first layer also makes the mask, and is like the others all the same.
    assert_eq!(cards[1], "encoder.0 | Layer | parameters 16 | multiply-adds 64 | 8 ops  ·  1 of 6 alike");
    assert_eq!(cards[6], "encoder.5 | Layer | parameters 16 | multiply-adds 64 | 7 ops  ·  6 of 6 alike");
    assert!(cards[7].starts_with("Net.forward"), "{cards:#?}");
    assert!(scene.blocks.is_sorted_by(|a, b| a.rect.max.y < b.rect.min.y));
}

#[test]
fn a_module_too_small_for_a_frame_is_named_on_its_operation() {
    let diagram = diagram(&torch_layers(6), true);
    assert_eq!(paths(&diagram)[..3], ["encoder.0", "encoder.0.attention", "encoder.0.norm"]);
    assert_eq!(describe(&Card::of_item(&diagram, 2, Style::default())), "tf.MatMul | query | b 4×4 of 0.5");
}

#[test]
fn a_scope_that_is_left_and_entered_again_is_cut_in_two() {
    let chain = "x a/1 a/2 a/3 b/1 b/2 b/3 a/4 a/5 a/6 c/1 c/2 c/3 b/4".split(' ').collect::<Vec<_>>();
    let lines: String = chain.windows(2).map(|pair| format!("{} Neg {}\n", pair[1], pair[0])).collect();
    assert_eq!(paths(&diagram(&graph(&format!("x Placeholder\n{lines}")), true)), ["a", "b", "a (2)", "c"]);
}

#[test]
fn a_scope_that_is_scattered_all_over_is_not_drawn() {
    let mut lines = "x0 Placeholder\n".to_owned();
    for n in 0..5 {
        lines += &format!("jit/a{n} Neg x{n}\njit/b{n} Neg jit/a{n}\njit/c{n} Neg jit/b{n}\nx{} Neg jit/c{n}\n", n + 1);
    }
    assert_eq!(paths(&diagram(&graph(&lines), true)), [""; 0]);
}

#[test]
fn a_composite_is_titled_by_its_own_name() {
    let model = text(
        r#"func.func @main(%x: tensor<f32>) {
          %0 = stablehlo.composite "odml.rms_norm" %x {decomposition = @impl} : (tensor<f32>) -> tensor<f32>
          return
        }
        func.func private @impl(%x: tensor<f32>) -> tensor<f32> {
          %0 = stablehlo.multiply %x, %x : tensor<f32>
          %1 = stablehlo.rsqrt %0 : tensor<f32>
          return %1 : tensor<f32>
        }"#,
    );
    assert_eq!(
        describe(&Card::of_item(&diagram(&model, true), 1, Style::default())),
        "rms_norm | decomposition 2 ops ›"
    );
}
