//! The part of `restore` that puts a volume's Secrets back, from the copies that the trash has of them.
//!
//! A Secret that is missing is created. One that exists with another value is replaced only if the pods of the restored
//! claim use it, and its present value is saved for the volumes that have run with it. If any Secret is left, an
//! annotation on the volume makes the copies stay, so that no value is lost by restoring.
//!
//! `sources` lists the copies, and `wanted` picks a value for each Secret. `present` and `consumers` read the namespace.
//! `restoration` compares the two sides, and `plan`, `left` and `summary` turn that into steps and words.

mod consumers;
mod left;
mod plan;
mod present;
mod restoration;
mod sources;
mod summary;
mod wanted;
mod writes;

pub use restoration::SecretRestoration;
pub use sources::Skipped;
pub use summary::SecretsSummary;
