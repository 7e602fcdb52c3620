//! Surviving a mapped file that is cut short.
//!
//! Touching a page beyond a file's new end raises SIGBUS. The handler here puts zeros in place of the lost pages of
//! a guarded map, notes the fault, and lets the reader go on. Any other SIGBUS goes to whoever handled it before.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{mem, ptr};

/// A signal handler can take no lock, so the maps are listed in a fixed table of atomics.
static SLOTS: [Slot; 256] =
    [const { Slot { start: AtomicUsize::new(0), end: AtomicUsize::new(0), faulted: AtomicBool::new(false) } }; 256];
static PAGE_SIZE: AtomicUsize = AtomicUsize::new(0);
/// The action that ours replaced; `None` if ours could not be installed.
static PREVIOUS: OnceLock<Option<libc::sigaction>> = OnceLock::new();

/// Taken while `start` is not zero, and in force while `end` is not.
struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
    faulted: AtomicBool,
}

pub struct Guard(&'static Slot);

impl Guard {
    /// Guards a whole map, which must outlive the guard. `None` if too many are guarded already.
    pub fn new(mapped: &[u8]) -> Option<Guard> {
        PREVIOUS.get_or_init(install).as_ref()?;
        let start = mapped.as_ptr().addr();
        let slot = SLOTS.iter().find(|slot| slot.start.compare_exchange(0, start, SeqCst, SeqCst).is_ok())?;
        slot.faulted.store(false, SeqCst);
        slot.end.store(start + mapped.len(), SeqCst);
        Some(Guard(slot))
    }

    pub fn has_faulted(&self) -> bool {
        self.0.faulted.load(SeqCst)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.end.store(0, SeqCst);
        self.0.start.store(0, SeqCst);
    }
}

fn install() -> Option<libc::sigaction> {
    // SAFETY: all zeros are a valid `sigaction`, both pointers are to live ones, and the handler has the signature
    // that `SA_SIGINFO` promises.
    unsafe {
        PAGE_SIZE.store(usize::try_from(libc::sysconf(libc::_SC_PAGESIZE)).ok()?, SeqCst);
        let mut previous: libc::sigaction = mem::zeroed();
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        (libc::sigaction(libc::SIGBUS, &action, &mut previous) == 0).then_some(previous)
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, which for SIGBUS holds an address.
    let address = unsafe { (*info).si_addr() };
    for slot in &SLOTS {
        let start = slot.start.load(SeqCst);
        let end = slot.end.load(SeqCst);
        // Reading `start` again shows that the slot did not pass to another map in between.
        if start == 0 || !(start..end).contains(&address.addr()) || slot.start.load(SeqCst) != start {
            continue;
        }
        slot.faulted.store(true, SeqCst);
        let page = address.map_addr(|address| address & !(PAGE_SIZE.load(SeqCst) - 1));
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the range lies within a map that the faulting thread is reading, so it is alive and ours to
        // replace. `mmap` is a bare system call, and takes no lock in this process.
        if unsafe { libc::mmap(page, end - page.addr(), libc::PROT_READ, flags, -1, 0) } != libc::MAP_FAILED {
            return;
        }
    }
    // SAFETY: this puts back an action that was in force before. The fault then recurs and meets it.
    unsafe {
        match PREVIOUS.get() {
            Some(Some(previous)) => _ = libc::sigaction(signal, previous, ptr::null_mut()),
            _ => _ = libc::signal(signal, libc::SIG_DFL),
        }
    }
}
