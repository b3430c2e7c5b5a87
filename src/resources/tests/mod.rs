//! Tests of the text format, the protobuf conversion and the calculators.

mod calculator;
mod conversion;
mod fixtures;
