//! Imports and exports policies in the two file formats of `yarn routeradmin`.
//!
//! Entry point: [`PolicyFormat`]. Both formats contain a queue and its weights, but no policy type.

mod collector;
mod format;
mod lines;
mod xml;

pub use format::{ExportWeights, PolicyFormat};
pub use lines::parse_weights;
