//! The `AdmissionReview` v1 wire format.

mod request;
mod response;

pub use request::{BadReview, Request};
pub use response::{answer, hold};
