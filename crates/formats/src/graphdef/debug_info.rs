//! Stack traces: where in the source program each node was made.

use rustc_hash::FxHashMap;

use super::reader::Reader;
use tensorscope_core::model::{Attr, GraphKind};
use tensorscope_core::protobuf::messages::{FileLineCol, GraphDebugInfo, StackTrace};

/// The outer frames of a long trace belong to the framework, and say little.
const MOST_FRAMES: usize = 32;
const LONGEST_FRAME: usize = 512;

impl Reader<'_> {
    /// Gives each node of the current module that has a trace the attribute `_stack_trace`.
    pub fn add_traces(&mut self, info: &GraphDebugInfo) {
        let frames =
            info.frames_by_id.iter().filter_map(|entry| Some((entry.key, describe(info, entry.value.as_ref()?))));
        let frames: FxHashMap<u64, Attr> = frames.collect();
        let by_id =
            info.traces_by_id.iter().filter_map(|entry| Some((entry.key, list(info, entry.value.as_ref()?, &frames))));
        let by_id: FxHashMap<u64, Attr> = by_id.collect();
        // Old files hold each node's trace inline, and new ones share traces by id. A key is `node@function`.
        let inline =
            info.traces.iter().filter_map(|entry| Some((&entry.key, list(info, entry.value.as_ref()?, &frames))));
        let shared =
            info.name_to_trace_id.iter().filter_map(|entry| Some((&entry.key, by_id.get(&entry.value)?.clone())));
        let traces: FxHashMap<(&str, &str), Attr> =
            inline.chain(shared).map(|(key, trace)| (key.split_once('@').unwrap_or((key, "")), trace)).collect();

        let graphs = &self.model.graphs;
        for node in
            self.model.nodes.iter_mut().rev().take_while(|node| graphs[node.graph.index()].module == self.module)
        {
            let graph = &graphs[node.graph.index()];
            let function = if graph.kind == GraphKind::Function { graph.name.as_str() } else { "" };
            if let Some(trace) = traces.get(&(node.name.as_str(), function)).cloned() {
                node.attrs.push("_stack_trace", trace);
            }
        }
    }
}

fn describe(info: &GraphDebugInfo, frame: &FileLineCol) -> Attr {
    let file = usize::try_from(frame.file_index).ok().and_then(|index| info.files.get(index));
    let file = file.map_or("?", |file| &file[..file.floor_char_boundary(LONGEST_FRAME)]);
    let place = format!("{file}:{}", frame.line);
    Attr::string(&if frame.func.is_empty() { place } else { format!("{place} in {}", frame.func) })
}

fn list(info: &GraphDebugInfo, trace: &StackTrace, shared_frames: &FxHashMap<u64, Attr>) -> Attr {
    let own = trace.file_line_cols.iter().map(|frame| describe(info, frame));
    let shared = trace.frame_id.iter().filter_map(|id| shared_frames.get(id).cloned());
    Attr::List(own.chain(shared).take(MOST_FRAMES).collect())
}
