//! The one mechanism of the commands that change a cluster in several steps.
//!
//! A [`Procedure`] reads the cluster, and gives the [`Step`]s that remain as a [`Plan`]. A step is a value: some words,
//! and a write or a wait. The runner, [`Invocation::run`], tries the steps as dry runs, shows them and asks. It then
//! takes the first of them, has the procedure read and plan again, and repeats that until no step remains.
//!
//! So the plan that the user sees is made of the steps that run. And since a plan follows from what is in the cluster,
//! a command can be cut off anywhere and run again.

mod arguments;
mod definition;
pub mod field_managers;
mod memo;
mod plan;
mod runner;
mod step;
pub mod steps;

pub use arguments::{Command, name_of_kind};
pub use definition::{Ending, Procedure, Summary, Title};
pub use memo::Memo;
pub use plan::Plan;
pub use runner::{Environment, Invocation};
pub use step::{Step, Task, Write};
