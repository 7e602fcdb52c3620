//! The command line as scripts rely on it: flags, JSON, exit statuses and messages.

use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

const EXECUTABLE: &str = env!("CARGO_BIN_EXE_tensorscope");

const MODEL: &str = r#"
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
node { name: "root" op: "Sqrt" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "y" op: "Neg" input: "root" attr { key: "T" value { type: DT_FLOAT } } }
"#;

/// A folder that holds `model.pbtxt`, and in which commands run.
struct Folder(tempfile::TempDir);

impl Folder {
    fn with(model: &str) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        std::fs::write(folder.path().join("model.pbtxt"), model).unwrap();
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    /// Runs the words of `line`, and asserts the exit status.
    fn run(&self, line: &str, status: i32) -> Output {
        let output = Command::new(EXECUTABLE).args(line.split(' ')).current_dir(self.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        output
    }

    fn json(&self, line: &str, status: i32) -> Value {
        serde_json::from_slice(&self.run(&format!("{line} --json"), status).stdout).unwrap()
    }

    fn text(&self, line: &str) -> String {
        String::from_utf8(self.run(line, 0).stdout).unwrap()
    }

    fn error(&self, line: &str) -> String {
        String::from_utf8(self.run(line, 2).stderr).unwrap()
    }
}

#[test]
fn equal_constants_count_each_and_can_be_sliced() {
    let value = "tensor { dtype: DT_INT32 tensor_shape { dim { size: 3 } } int_val: [4, 5, 6] }";
    let node = |name| format!("node {{ name: '{name}' op: 'Const' attr {{ key: 'value' value {{ {value} }} }} }}");
    let folder = Folder::with(&["a", "b"].map(node).concat());
    assert!(folder.text("inspect model.pbtxt").contains("6 stored elements"));
    let report = folder.json("inspect model.pbtxt --node b --slice 1:", 0);
    assert_eq!(report["slices"], json!([{"dtype": "i32", "shape": [2], "values": [5, 6]}]));
    assert_eq!(report["graphs"][0]["nodes"][0]["name"], "b");
}

#[test]
fn inspect_lists_nodes_with_inferred_shapes() {
    let report = Folder::with(MODEL).json("inspect model.pbtxt", 0);
    assert_eq!((&report["format"], &report["can_run"]), (&json!("graphdef"), &json!(true)));
    let expected = json!({
        "name": "y", "op": "Neg", "inputs": ["root:0"], "control_inputs": [], "attrs": {"T": "f32"},
        "outputs": [{"name": "y:0", "dtype": "f32", "shape": [null, 2], "inferred": true}],
    });
    assert_eq!(report["graphs"][0]["nodes"][2], expected);
}

#[test]
fn a_damaged_file_is_reported_and_still_runs() {
    let folder = Folder::with(&format!("{MODEL}node {{ name: \"cut\" op: "));
    let report = folder.json("inspect model.pbtxt", 2);
    assert_eq!(
        (&report["diagnostics"][0]["severity"], &report["diagnostics"][0]["line"]),
        (&json!("error"), &json!(6))
    );
    let output = folder.run("run model.pbtxt --feed x=[[4,9]] --fetch y", 0);
    assert!(String::from_utf8_lossy(&output.stderr).contains("is damaged"));
}

#[test]
fn run_takes_feeds_anywhere_and_reads_back_what_it_saves() {
    let folder = Folder::with(MODEL);
    let expected = json!([{"name": "y:0", "dtype": "f32", "shape": [1, 2], "values": [-2.0, -3.0]}]);
    let report = folder.json("run model.pbtxt --feed x=[[4,9]] --repeat 3 --threads 1", 0);
    assert_eq!((&report["outputs"], report["run_ms"].as_array().unwrap().len()), (&expected, 3));
    folder.run("run model.pbtxt --feed x=[[4,9]] --fetch root --out middle.npz", 0);
    assert_eq!(folder.json("run model.pbtxt --feeds middle.npz", 0)["outputs"], expected);

    let report = folder.json("run model.pbtxt --feed x=[[4,9]] --all-values --profile", 0);
    assert_eq!((&report["values"][0]["name"], &report["profile"][1]["op"]), (&json!("root:0"), &json!("Neg")));
}

#[test]
fn errors_name_the_file_the_place_and_the_cause() {
    let folder = Folder::with(MODEL);
    let cases = [
        ("run model.pbtxt", "model.pbtxt: a feed is needed for \"x:0\" (f32[?×2])"),
        ("run model.pbtxt --feed x=[[1,2,3]]", "f32[?×2]"),
        ("run model.pbtxt --feed x=ones --fetch rooot", "the nearest: \"root:0\""),
        ("run model.pbtxt --feed x=[[1,-1]] --stop-at-nan", "Sqrt node \"root\" (given f32[1, 2]): element 1"),
        ("inspect model.pbtxt --node roo", "the nearest: \"root\""),
        ("inspect absent.pb", "absent.pb"),
        ("inspect sample:absent", "the samples are transformer"),
        ("inpsect model.pbtxt", "the nearest command: inspect"),
        ("render model.pbtxt --graph mian --out a.svg", "model.pbtxt: there is no graph or signature"),
        ("inspect model.pbtxt --node y --out a.txt", "a.txt: the name must end in"),
    ];
    for (line, expected) in cases {
        let error = folder.error(line);
        assert!(error.contains(expected), "{line}: {error}");
    }
}

#[test]
fn text_from_a_file_cannot_steer_the_terminal() {
    let folder = Folder::with(
        r#"node { name: "a\033[2J" op: "Odd\033[2J" }
           node { name: "text" op: "Const" attr { key: "value" value { tensor { dtype: DT_STRING string_val: "\033[2J" } } } }"#,
    );
    for line in ["inspect model.pbtxt", "inspect model.pbtxt --node text", "run model.pbtxt --fetch text"] {
        let output = folder.run(line, 0);
        assert!(
            !output.stdout.is_empty() && !output.stdout.contains(&0x1b) && !output.stderr.contains(&0x1b),
            "{line}"
        );
    }
}

#[test]
fn diff_tells_its_verdict_by_exit_status() {
    let folder = Folder::with(MODEL);
    assert_eq!(folder.json("diff sample:shapes sample:shapes-float", 0)["first_divergence"], Value::Null);
    let report = folder.json("diff sample:shapes sample:shapes-faulty", 1);
    assert_eq!((&report["verdict"], &report["first_divergence"]["op"]), (&json!("diverges"), &json!("CONV_2D")));
    std::fs::write(folder.path().join("other.pbtxt"), MODEL.replace("Neg", "Mystery")).unwrap();
    assert_eq!(folder.json("diff model.pbtxt other.pbtxt", 2)["verdict"], "inconclusive");
}

#[test]
fn render_writes_geometry() {
    let folder = Folder::with(MODEL);
    folder.run("render model.pbtxt --expand-all --out graph.json", 0);
    let drawing: Value = serde_json::from_slice(&std::fs::read(folder.path().join("graph.json")).unwrap()).unwrap();
    assert!(drawing["edges"].as_array().unwrap().iter().any(|edge| edge["from"] == "root" && edge["to"] == "y"));
}

#[test]
fn the_program_describes_itself() {
    let folder = Folder::with("");
    for command in ["", "inspect ", "run ", "diff ", "render "] {
        assert!(folder.text(&format!("{command}--help")).contains("Examples:"), "{command}");
    }
    let help = folder.text("--help");
    let sample = help.split("tensorscope --sample ").nth(1).unwrap().split(' ').next().unwrap();
    folder.run(&format!("inspect sample:{sample}"), 0);
    assert!(folder.text("--version").contains(env!("CARGO_PKG_VERSION")));
    assert!(folder.text("completions bash").contains("--stop-at-nan"));
    assert!(folder.json("ops conv", 0)["tflite"].as_array().unwrap().contains(&json!("CONV_2D")));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let nodes: String = (0..5000).map(|index| format!("node {{ name: 'n{index}' op: 'NoOp' }}\n")).collect();
    let folder = Folder::with(&nodes);
    let mut command = Command::new(EXECUTABLE);
    command.args(["inspect", "model.pbtxt", "--json"]).current_dir(folder.path());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}

/// A limit on the size of files fails a write part of the way through, as a full disk does.
#[cfg(unix)]
#[test]
fn a_failed_export_says_so_and_leaves_the_old_file_whole() {
    let folder = Folder::with(MODEL);
    let run = "run model.pbtxt --feed x=random:dynamic=9999";
    let exports = ["npz", "npy", "csv", "json"].map(|ending| (run, ending)).into_iter();
    let drawings = ["svg", "png", "json"].map(|ending| ("render sample:shapes --expand-all", ending));
    for (line, ending) in exports.chain(drawings) {
        let old = folder.path().join(format!("old.{ending}"));
        std::fs::write(&old, "old").unwrap();
        let script = format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" {line} --out old.{ending}");
        let output = Command::new("sh").args(["-c", &script, EXECUTABLE]).current_dir(folder.path()).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.contains(&format!("cannot write old.{ending}: ")) && error.lines().count() == 1, "{error}");
        assert_eq!((output.status.code(), std::fs::read_to_string(&old).unwrap().as_str()), (Some(2), "old"));
        std::fs::remove_file(old).unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 1, "a temporary file is left");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_standard_output_is_an_error() {
    for arguments in [&["inspect", "sample:loop"][..], &["--help"], &["--version"]] {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let output = Command::new(EXECUTABLE).args(arguments).stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{arguments:?}");
        assert!(String::from_utf8(output.stderr).unwrap().contains("cannot write to standard output"));
    }
}

#[test]
fn a_result_too_large_to_print_is_refused_before_it_is_computed() {
    let folder = Folder::with(
        r#"node { name: "huge" op: "Const" attr { key: "value" value { tensor {
             dtype: DT_FLOAT tensor_shape { dim { size: 100000000 } } float_val: 1 } } } }"#,
    );
    assert!(folder.error("run model.pbtxt --json").contains("save them with --out"));
}

#[test]
fn nothing_can_call_the_network() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let lock = std::fs::read_to_string(root.join("Cargo.lock")).unwrap();
    for client in ["curl", "ehttp", "hyper", "native-tls", "reqwest", "rustls", "ureq"] {
        assert!(!lock.contains(&format!("name = \"{client}\"")), "{client} is a dependency");
    }
    let mut pending = vec![root.join("src"), root.join("crates")];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            assert!(!std::fs::read_to_string(&path).unwrap().contains("std::net"), "{}", path.display());
        }
    }
}

#[test]
fn a_closed_pipe_keeps_the_status_of_a_failure() {
    let nodes: String = (0..5000).map(|index| format!("node {{ name: 'n{index}' op: 'NoOp' }}\n")).collect();
    let folder = Folder::with(&format!("{nodes}node {{ name: "));
    for (line, status) in [("inspect model.pbtxt --json", 2), ("diff sample:shapes sample:shapes-faulty --json", 1)] {
        let mut command = Command::new(EXECUTABLE);
        command.args(line.split(' ')).current_dir(folder.path()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        drop(child.stdout.take());
        assert_eq!(child.wait().unwrap().code(), Some(status), "{line}");
    }
}

#[test]
fn out_replaces_no_input_and_is_checked_before_the_run() {
    let folder = Folder::with(MODEL);
    let files = [("feeds.json", r#"{"x": [[1, 4]]}"#), ("x.csv", "1,4"), ("model.json", MODEL)];
    for (name, content) in files {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let lines = [
        "run model.pbtxt --feeds feeds.json --out ./feeds.json",
        "run model.pbtxt --feed x=@x.csv:header=no --out x.csv",
        "run model.json --feed x=ones --out model.json",
        "render model.json --out model.json",
        "inspect model.json --node y --out model.json",
    ];
    for line in lines {
        assert!(folder.error(line).contains("would overwrite the input"), "{line}");
    }
    for (name, content) in files {
        assert_eq!(std::fs::read_to_string(folder.path().join(name)).unwrap(), content);
    }
    // The run itself would fail for want of a feed.
    assert!(folder.error("run model.pbtxt --out absent/y.npy").contains("does not exist"));
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_no_temporary_file() {
    let folder = Folder::with(MODEL);
    let mut command = Command::new(EXECUTABLE);
    command.args("run model.pbtxt --feed x=ones:dynamic=8000000 --fetch x --out y.csv".split(' '));
    let mut child = command.current_dir(folder.path()).stdout(Stdio::null()).spawn().unwrap();
    while folder.path().read_dir().unwrap().flatten().all(|file| !is_being_written(&file)) {
        assert_eq!(child.try_wait().unwrap(), None, "the command ended before it wrote");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[cfg(unix)]
fn is_being_written(file: &std::fs::DirEntry) -> bool {
    file.file_name() != "model.pbtxt" && file.metadata().is_ok_and(|metadata| metadata.len() > 0)
}

#[test]
fn a_feed_is_refused_before_it_is_made() {
    let error = Folder::with(MODEL).error("run model.pbtxt --feed x=random:dynamic=100000000 --memory-limit 64");
    assert!(error.contains("the feed for \"x:0\": 200000000 elements would take 762.9 MiB"), "{error}");
}

#[test]
fn a_run_of_a_tflite_model_names_its_kernels_and_takes_another_batch() {
    let folder = Folder::with("");
    let input = folder.json("inspect sample:shapes-float", 0)["graphs"][0]["inputs"][0].clone();
    let [_, height, width, channels] = &input["shape"].as_array().unwrap()[..] else { panic!("{input}") };
    let feed = format!("--feed {}=ones:shape=3x{height}x{width}x{channels}", input["name"].as_str().unwrap());
    for (flag, kernels) in [("", "default"), (" --kernels reference", "reference")] {
        let report = folder.json(&format!("run sample:shapes-float {feed}{flag}"), 0);
        assert_eq!((&report["kernels"], &report["outputs"][0]["shape"][0]), (&json!(kernels), &json!(3)));
        assert!(report["messages"][0]["text"].as_str().unwrap().contains("is resized from [1×"), "{report}");
    }
}

#[test]
fn a_model_from_pytorch_is_printed_with_short_names() {
    let folder = Folder::with("");
    for line in [
        "run sample:transformer --feed digits=random --all-values --profile",
        "inspect sample:transformer --table weights",
        "inspect sample:transformer --table modules",
    ] {
        let text = folder.text(line);
        assert!(text.contains("encoder.1.mlp.up") && !text.contains("__main__"), "{line}: {text}");
    }
    let error = folder.error("run sample:transformer --feed encoder.1=[1,2]");
    assert!(error.contains("\"encoder.1\"") && !error.contains("__main__"), "{error}");
}
