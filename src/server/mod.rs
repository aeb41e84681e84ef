//! The webhook server.
//!
//! `start` puts it together and `lifecycle` runs it. A review passes `connections`, `routes`, `body` and `reviewer`.

mod admin;
mod body;
mod certificates;
mod connections;
mod development;
mod heavy;
mod lifecycle;
pub mod reload;
pub mod report;
mod reviewer;
mod routes;
mod start;
mod tasks;
mod trash;

pub use certificates::{CertificateSource, Certificates};
pub use start::{Options, serve};
