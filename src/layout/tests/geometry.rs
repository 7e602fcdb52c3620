//! What must hold of every scene, checked on random graphs and on the shapes that defeat simple layouts.

use rustc_hash::FxHashSet;

use crate::layout::testing::{blocks, diagram, graph, scene};
use crate::layout::{Direction, Part, Point, Rect, Request, Scene, Style, smooth};
use tensorscope_core::job::Job;

fn meets([from, to]: [Point; 2], rect: Rect) -> bool {
    let side = |corner: Point| ((to.x - from.x) * (corner.y - from.y) - (to.y - from.y) * (corner.x - from.x)) > 0.0;
    let corners = [rect.min, rect.max, Point { x: rect.min.x, ..rect.max }, Point { x: rect.max.x, ..rect.min }];
    Rect::around(&[from, to]).intersects(rect) && corners.iter().any(|&corner| side(corner) != side(corners[0]))
}

fn check(scene: &Scene, case: &str) {
    let groups = &scene.diagram.groups;
    let direction = scene.style.direction;
    let blocks_in = |area: Rect| scene.block_index.find(area, usize::MAX).unwrap();
    for (index, block) in (0..).zip(&scene.blocks) {
        assert_eq!(blocks_in(block.rect), [index], "{case}: boxes overlap");
        assert!(scene.bounds.encloses(block.rect), "{case}: a box is out of bounds");
        let group = match block.part {
            Part::Item(item) => groups.of_item[item as usize],
            Part::Group(group) => group,
        };
        for frame in &scene.frames {
            if groups.ancestry(group).any(|around| around == frame.group) {
                assert!(frame.rect.encloses(block.rect), "{case}: a box is outside its frame");
            } else {
                assert!(!frame.rect.intersects(block.rect), "{case}: a box is in a foreign frame");
            }
        }
    }
    for (index, label) in (0..).zip(&scene.labels) {
        assert!(blocks_in(label.rect).is_empty(), "{case}: a label is on a box");
        assert_eq!(scene.label_index.find(label.rect, usize::MAX).unwrap(), [index], "{case}: labels collide");
        assert!(scene.bounds.encloses(label.rect), "{case}: a label is out of bounds");
    }
    let mut drawn = FxHashSet::default();
    for wire in &scene.wires {
        let route = scene.route(wire);
        let touches = |block: u32, end: Point| scene.blocks[block as usize].rect.grown(0.01).contains(end);
        match wire.feeder {
            Some(feeder) => {
                assert_eq!(scene.route(&scene.wires[feeder as usize]).last(), route.first(), "{case}: a gap")
            }
            None => assert!(touches(wire.source, route[0]), "{case}: an edge starts in the air"),
        }
        assert!(
            wire.target.is_none_or(|target| touches(target, route[route.len() - 1])),
            "{case}: an edge ends in the air"
        );
        drawn.extend(wire.target.map(|target| (wire.source, target)));
        for pair in smooth(route, direction, 1.0).windows(2) {
            let is_crossed = |&block: &u32| meets([pair[0], pair[1]], scene.blocks[block as usize].rect.grown(-0.5));
            assert!(!blocks_in(Rect::around(pair)).iter().any(is_crossed), "{case}: an edge runs through a box");
        }
    }
    let block = |item: u32| scene.block_of(Part::Item(item)).unwrap();
    for link in scene.diagram.links.iter().filter(|link| block(link.from) != block(link.to)) {
        assert!(drawn.contains(&(block(link.from), block(link.to))), "{case}: an edge is not drawn");
    }
}

/// Mostly local edges, with some long ones, hubs and control edges, in scopes that are left and entered again.
fn random_graph(random: &mut fastrand::Rng, has_cycles: bool) -> String {
    let count = random.usize(1..70);
    let mut scope = String::new();
    let names: Vec<String> = (0..count)
        .map(|index| {
            if random.f32() < 0.3 {
                scope = (0..random.usize(0..4)).map(|_| format!("s{}/", random.u8(0..3))).collect();
            }
            format!("{scope}n{index}")
        })
        .collect();
    let mut lines = "x Placeholder\n".to_owned();
    for (index, name) in names.iter().enumerate() {
        lines += &format!("{name} {}", ["Neg", "Identity", "AnOperatorWithAVeryLongName", "AddN"][random.usize(0..4)]);
        for _ in 0..if random.u8(0..30) == 0 { 20 } else { random.usize(0..4) } {
            lines += &match random.u8(if has_cycles { 0 } else { 3 }..20) {
                0 => format!(" {}", names[random.usize(0..count)]),
                1 => format!(" ^{}", names[random.usize(0..=index)]),
                2 => format!(" {}:1", names[random.usize(0..=index)]),
                _ if index == 0 || random.u8(0..5) == 0 => " x".to_owned(),
                _ => format!(" {}", names[random.usize(index.saturating_sub(4)..index)]),
            };
        }
        lines.push('\n');
    }
    lines
}

#[test]
fn random_graphs_have_no_overlaps_and_no_edge_through_a_box() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let diagram = diagram(&graph(&random_graph(&mut random, true)), true);
        let direction = if seed % 3 == 0 { Direction::Right } else { Direction::Down };
        let style = Style { direction, groups: seed % 5 != 0, names: seed % 4 == 0, ..Style::default() };
        let open = diagram.groups.all.iter().map(|_| random.u8(0..4) > 0).collect();
        check(
            &Scene::new(diagram, &Request { style, open, only: None }, &Job::default()).unwrap(),
            &format!("seed {seed}"),
        );
    }
}

#[test]
fn no_grouping_sends_an_edge_backward() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut lines: Vec<String> = random_graph(&mut random, false).lines().map(str::to_owned).collect();
        // A GraphDef need not be in the order of its edges.
        if seed % 2 == 0 {
            random.shuffle(&mut lines);
        }
        let diagram = diagram(&graph(&lines.join("\n")), true);
        let open = diagram.groups.all.iter().map(|_| random.u8(0..4) > 0).collect();
        let scene =
            Scene::new(diagram, &Request { style: Style::default(), open, only: None }, &Job::default()).unwrap();
        for wire in &scene.wires {
            let route = scene.route(wire);
            assert!(route[0].y <= route[route.len() - 1].y, "seed {seed}");
        }
    }
}

#[test]
fn a_residual_path_is_straight() {
    let scene = scene(&graph("x Placeholder\na Neg x\nb Tanh a\nc AddV2 x b\nd Neg c\ne Tanh d\nf AddV2 c e"));
    check(&scene, "residual");
    let middles: Vec<f64> = scene.blocks.iter().map(|block| block.rect.center().x).collect();
    assert!(middles.iter().all(|&middle| middle == middles[0]), "{middles:?}");
}

#[test]
fn a_value_with_many_readers_has_one_trunk() {
    let scene = scene(&blocks(60));
    check(&scene, "mask");
    let length = |points: &[Point]| points.windows(2).map(|pair| (pair[1] - pair[0]).length()).sum::<f64>();
    let mask = scene.diagram.model.find_fetch(scene.diagram.graph.into(), "mask").unwrap();
    let ink: f64 =
        scene.wires.iter().filter(|wire| wire.value == Some(mask)).map(|wire| length(scene.drawn(wire))).sum();
    assert!(ink < 3.0 * scene.bounds.height(), "{ink} of ink in a drawing {} high", scene.bounds.height());
}

#[test]
fn a_wide_fan_shows_few_wires_in_any_one_place() {
    let branches: String = (0..300).map(|branch| format!("b{branch} Neg x\n")).collect();
    let readers: String = (0..300).map(|branch| format!(" b{branch}")).collect();
    let scene = scene(&graph(&format!("x Placeholder\n{branches}sum AddN{readers}")));
    check(&scene, "fan");
    assert!(scene.wire_index.find(scene.blocks[0].rect.grown(500.0), 60).is_some());
}

#[test]
fn very_long_edges_cost_a_few_points_each() {
    let steps: String =
        (1..1200).map(|step| format!("n{step} AddV2 n{} n{}\n", step - 1, step.min(1200 - step) - 1)).collect();
    let scene = scene(&graph(&format!("n0 Placeholder\n{steps}")));
    check(&scene, "nested skips");
    assert!(scene.waypoints.len() < 12 * scene.wires.len());
}

#[test]
fn unconnected_boxes_make_a_block() {
    let scene = scene(&graph(&(0..400).map(|index| format!("c{index} Const 1\n")).collect::<String>()));
    check(&scene, "loose");
    assert!(scene.bounds.width() < 3.0 * scene.bounds.height());
}

#[test]
fn a_cancelled_layout_stops() {
    let diagram = diagram(&blocks(2), true);
    let job = Job::default();
    job.cancel();
    let request = Request { style: Style::default(), open: diagram.groups.open_at_first(), only: None };
    assert!(Scene::new(diagram, &request, &job).is_err());
}

#[test]
fn a_long_stack_of_open_groups_does_not_drift_sideways() {
    let [short, long] = [30, 120].map(|layers| scene(&blocks(layers)).bounds.width());
    assert!(long < short + 200.0, "{short} wide with 30 layers, {long} with 120");
}
