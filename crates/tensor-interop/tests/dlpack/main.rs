//! The DLPack bridge, against a producer written in the test and a peer written in C.

mod export;
mod import;
#[cfg(unix)]
mod peer;
mod support;
mod threads;
