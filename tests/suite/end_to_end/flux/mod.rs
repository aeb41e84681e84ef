//! The chart beside Flux's own controllers.

mod app;
mod app_with_data;
mod controllers;

mod guard_release;
mod losses;
mod mending;
mod repairs;
