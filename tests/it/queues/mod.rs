//! Queue configuration through the binary.

mod check;
