//! The chart beside Flux's own controllers.

mod app;
mod controllers;
mod guard_release;
mod losses;
mod repairs;
mod stake;
