//! The `AdmissionReview` v1 wire format. The webhook reads a [`Request`] and sends a [`Response`], and
//! `gitops-guard review` replays a request offline.

mod request;
mod response;
mod route;

pub use request::{BadReview, Request};
pub use response::Response;
pub use route::Route;
