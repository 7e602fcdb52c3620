//! What can be shown only in a process of its own: the heap, a disk that fills up, and that no socket is opened.

use std::alloc::{GlobalAlloc, Layout, System};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

/// Says whether this process runs only the test `name`. If not, it runs that test in a new one, which must pass.
fn is_alone(name: &str) -> bool {
    const MARK: &str = "TENSORSCOPE_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let (_crate, module) = module_path!().split_once("::").unwrap();
    let mut test = Command::new(std::env::current_exe().unwrap());
    let output = test.args([&format!("{module}::{name}"), "--exact"]).env(MARK, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{}\n{report}", output.status);
    false
}

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn two_hundred_opens_and_closes_do_not_grow_the_heap() {
    /// Fonts, caches and tables reach their sizes in these rounds, which are not counted.
    const WARM_UP: usize = 40;
    /// A leak of a single pointer in each round would exceed this.
    const MOST_GROWTH: usize = 1024;
    const MOST_STRETCHES: usize = 4;
    if !is_alone("two_hundred_opens_and_closes_do_not_grow_the_heap") {
        return;
    }
    let mut app = TestApp::new();
    // The comments make the open model weigh more than the welcome page, which takes its place.
    let path = app.write("sums.pbtxt", format!("{ARITHMETIC}{}", format!("#{}\n", " ".repeat(100)).repeat(10_000)));
    let mut heap_after_closing = |round: usize| {
        app.drop_files(std::slice::from_ref(&path));
        let model = Arc::downgrade(&app.document().model);
        if round.is_multiple_of(10) {
            app.click_node("root");
            app.press(Modifiers::NONE, Key::R);
            app.press(Modifiers::COMMAND, Key::Num4);
        }
        let while_open = HEAP_BYTES.load(Ordering::Relaxed);
        app.press(Modifiers::COMMAND, Key::W);
        assert_eq!((model.strong_count(), app.window().tensors.title()), (0, None), "round {round}");
        let closed = HEAP_BYTES.load(Ordering::Relaxed);
        assert!(round < WARM_UP || closed < while_open, "closing freed nothing in round {round}");
        closed
    };
    // A hash table may still grow once, in any round, to be rid of deleted entries. So growth calls for another
    // stretch, as long as all before it: a leak shows in each, even one into a list that doubles.
    let mut rounds = 0..WARM_UP;
    let mut sizes = Vec::with_capacity(MOST_STRETCHES + 1);
    for _ in 0..=MOST_STRETCHES {
        // A thread that has yet to end holds a little, so the least of the last rounds counts.
        let last_rounds = rounds.clone().map(&mut heap_after_closing).enumerate();
        let size = last_rounds.filter(|(index, _)| index + 10 >= rounds.len()).map(|(_, size)| size).min().unwrap();
        if sizes.last().is_some_and(|before| size <= before + MOST_GROWTH) {
            return;
        }
        sizes.push(size);
        rounds = rounds.end..rounds.end + rounds.end.max(200);
    }
    panic!("the heap grew in every stretch: {sizes:?}");
}

/// A limit on the size of files makes a write fail halfway, as a full disk does.
#[cfg(unix)]
#[test]
fn a_full_disk_during_an_export_leaves_the_old_file_whole() {
    if !is_alone("a_full_disk_during_an_export_leaves_the_old_file_whole") {
        return;
    }
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    let path = app.write("graph.svg", "the old drawing");
    let file_count = |app: &TestApp| app.folder.path().read_dir().unwrap().count();
    let before = file_count(&app);
    // SAFETY: both calls take plain values, and the limit outlives the call that reads it.
    let status = unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 1024, rlim_max: 1024 })
    };
    assert_eq!(status, 0);
    app.export(&path, "Cannot export the graph");
    assert!(app.shows(&std::io::Error::from_raw_os_error(libc::EFBIG).to_string()));
    assert_eq!((std::fs::read_to_string(&path).unwrap().as_str(), file_count(&app)), ("the old drawing", before));
}

#[cfg(target_os = "linux")]
mod sockets {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};

    use super::{AtomicUsize, Ordering};

    pub static ATTEMPTS: AtomicUsize = AtomicUsize::new(0);

    /// From now on the kernel lets neither this thread nor those that it starts make a socket, and each try is counted.
    pub fn forbid() {
        extern "C" fn count(_: libc::c_int) {
            ATTEMPTS.fetch_add(1, Ordering::SeqCst);
        }
        let step = |code: u32, skip_unless_equal: u8, k: u32| sock_filter {
            code: code as u16,
            jt: 0,
            jf: skip_unless_equal,
            k,
        };
        let mut steps = [
            step(BPF_LD | BPF_W | BPF_ABS, 0, std::mem::offset_of!(libc::seccomp_data, nr) as u32),
            step(BPF_JMP | BPF_JEQ | BPF_K, 1, libc::SYS_socket as u32),
            step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_TRAP),
            step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
        ];
        let filter = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        // SAFETY: the handler touches only an atomic, and the kernel copies the filter during the call.
        let status = unsafe {
            libc::signal(libc::SIGSYS, count as extern "C" fn(libc::c_int) as libc::sighandler_t);
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize);
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &raw const filter)
        };
        assert_eq!(status, 0, "{}", std::io::Error::last_os_error());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn opening_running_comparing_and_exporting_make_no_socket() {
    if !is_alone("opening_running_comparing_and_exporting_make_no_socket") {
        return;
    }
    sockets::forbid();
    let mut app = TestApp::new();
    app.click("A faulty conversion");
    assert!(app.shows("Diverges"));
    for sample in tensorscope_formats::samples::ALL {
        app.drop_files(&[app.write(sample.file_name, sample.bytes)]);
        app.press(Modifiers::NONE, Key::F5);
        assert!(app.status() == Status::Finished, "{}", sample.name);
    }
    app.export(&app.folder.path().join("graph.svg"), "Exported the graph");
    assert_eq!(sockets::ATTEMPTS.load(Ordering::SeqCst), 0);

    // SAFETY: the call takes plain numbers, and the filter keeps it from doing anything.
    unsafe { libc::socket(libc::AF_UNIX, libc::SOCK_STREAM, 0) };
    assert_eq!(sockets::ATTEMPTS.load(Ordering::SeqCst), 1, "the filter must see a socket that is asked for");
}
