//! The `hutchmq` command.

use std::process::ExitCode;

use libmimalloc_sys::{mi_option_set_default, mi_option_t};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` in `mimalloc.h`, for which the bindings have no name.
const PURGE_DELAY: mi_option_t = 15;

fn main() -> ExitCode {
    // By default freed memory goes back to the system after a second. After 50 ms, the peak while a backlog of
    // small messages fills is 44 MiB instead of 71.
    // SAFETY: setting an option is unsafe only while other threads run, and there are none yet.
    #[expect(unsafe_code)]
    unsafe {
        mi_option_set_default(PURGE_DELAY, 50);
    }
    hutchmq::cli::main()
}
