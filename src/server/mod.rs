//! The webhook server, which `gitops-guard serve` runs.
//!
//! Among its modules, `start` puts the server together, and `lifecycle` runs it until a signal. A review arrives
//! through `connections` and `routes`, is read by `body`, waits in `heavy` if it is large, is answered by `reviewer`,
//! and is logged and counted by `report`. In the background, `tasks` keeps `reload`, `trash`, `secrets` and the
//! cluster's watches running. `admin` serves the probes and the metrics.

mod admin;
mod body;
mod certificates;
mod connections;
mod development;
mod health;
mod heavy;
mod lifecycle;
pub mod reload;
pub mod report;
mod reviewer;
mod routes;
mod secrets;
mod start;
mod tasks;
mod trash;
mod watched_file;

pub use certificates::{CertificateSource, Certificates};
pub use start::{Options, serve};
