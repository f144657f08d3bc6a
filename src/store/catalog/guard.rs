//! sled panics on some kinds of damage to its files. Here that becomes an error like the others.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Makes a call to sled. A panic in it is not printed, and any other is as before.
pub fn guarded<T>(call: impl FnOnce() -> sled::Result<T>) -> sled::Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                print(panic);
            }
        }));
    });
    IS_GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    IS_GUARDED.set(false);
    outcome.unwrap_or(Err(sled::Error::Corruption { at: None, bt: () }))
}
