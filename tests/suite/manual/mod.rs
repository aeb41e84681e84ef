//! Tests that keep the written pages of the manual true. The generated pages are checked where they are generated.

mod links;
mod tutorial;
