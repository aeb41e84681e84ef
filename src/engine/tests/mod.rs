//! Tests of the engine as a whole. Each rule has tests of its own in its file.

mod deletes;
mod losses;
mod properties;
mod writes;
