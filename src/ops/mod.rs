//! The work of the commands that operators run.

pub mod doctor;
pub mod migrate;
pub mod review;
pub mod scan;
