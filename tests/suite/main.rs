//! Tests of the built program. Those that need a control plane are ignored by `cargo test`, and run by `scripts/test`.

mod support;

mod chart;
mod check;
mod cluster_commands;
mod conditions;
mod connect;
mod crd_upgrades;
mod deletions;
mod differential;
mod disable;
mod doctor;
mod end_to_end;
mod feature_gates;
mod hardening;
mod installation;
mod layout;
mod manual;
mod mend;
mod offline_commands;
mod policy;
mod real_clients;
mod real_pods;
mod reference;
mod relay;
mod released;
mod resize;
mod restore;
mod scenarios;
mod serve;
mod snapshots;
mod transition_rules;
mod trash;
