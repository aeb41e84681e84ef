//! Tests of the built program. Those that need a control plane are ignored by `cargo test`, and run by `scripts/test`.

mod support;

mod differential;
mod policy;
mod real_clients;
mod scenarios;
