//! The program's allocator. glibc keeps what a burst of runs has freed, so a server would never
//! shrink again. The library leaves this choice to its user.

use std::sync::{Arc, RwLock, mpsc};
use std::time::Duration;
use std::{io, thread};

use mimalloc::sys::{mi_option_arena_max_object_size, mi_option_arena_reserve};
use tokio::runtime::Handle;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RELEASE_INTERVAL: Duration = Duration::from_secs(2);

/// A worker that takes longer than this to start a task is busy, and so tidies up by itself.
const WAKE_TIMEOUT: Duration = Duration::from_millis(1);

/// Keeps the address space close to what is in use, so that the limits on input still hold within
/// 512 MB of it. Large buffers come straight from the system, and go straight back.
pub fn configure() {
    const MEBIBYTE_IN_KIBIBYTES: std::ffi::c_long = 1 << 10;
    mimalloc::option_set(mi_option_arena_reserve, 32 * MEBIBYTE_IN_KIBIBYTES);
    mimalloc::option_set(mi_option_arena_max_object_size, 8 * MEBIBYTE_IN_KIBIBYTES);
}

/// Gives freed memory back to the system from now on. mimalloc does so only while it is being used,
/// and an idle server does not use it.
pub fn release_regularly(runtime: Handle) -> io::Result<()> {
    let release = move || {
        loop {
            thread::sleep(RELEASE_INTERVAL);
            // This is the slow part, so it has a thread for which no run waits.
            mimalloc::collect(true);
            collect_on_each_worker(&runtime);
        }
    };
    thread::Builder::new().spawn(release).map(drop)
}

/// Only its own thread can free a page, and tokio cannot send a task to a given worker. So each task
/// keeps its worker until the others have started, which takes some microseconds.
fn collect_on_each_worker(runtime: &Handle) {
    let (gate, (started, starts)) = (Arc::new(RwLock::new(())), mpsc::channel());
    let _closed = gate.write();
    for _ in 0..runtime.metrics().num_workers() {
        let (gate, started) = (gate.clone(), started.clone());
        runtime.spawn(async move {
            let _ = started.send(());
            drop(gate.read());
            mimalloc::collect(false);
        });
        if starts.recv_timeout(WAKE_TIMEOUT).is_err() {
            return;
        }
    }
}
