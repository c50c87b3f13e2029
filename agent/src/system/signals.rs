//! The signals that end the agent, turned into a flag so that it can tidy up first.

use core::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static TOLD_TO_END: AtomicBool = AtomicBool::new(false);

extern "C" fn note(_: libc::c_int) {
    TOLD_TO_END.store(true, Ordering::Relaxed);
}

fn handle(signal: Signal, handler: SigHandler) -> Option<SigHandler> {
    let action = SigAction::new(handler, SaFlags::empty(), SigSet::empty());
    // SAFETY: the only handler stores to an atomic.
    unsafe { sigaction(signal, &action) }.ok().map(|before| before.handler())
}

/// Installs the handlers. A hang-up that `nohup` has set aside stays so.
pub fn install() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT] {
        handle(signal, SigHandler::Handler(note));
    }
    if matches!(handle(Signal::SIGHUP, SigHandler::SigIgn), Some(SigHandler::SigDfl)) {
        handle(Signal::SIGHUP, SigHandler::Handler(note));
    }
    // These come with a failed write, which says more.
    handle(Signal::SIGPIPE, SigHandler::SigIgn);
    handle(Signal::SIGXFSZ, SigHandler::SigIgn);
}

/// Whether a signal has asked the agent to end.
pub fn told_to_end() -> bool {
    TOLD_TO_END.load(Ordering::Relaxed)
}
