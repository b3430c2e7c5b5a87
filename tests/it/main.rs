//! The integration tests: one binary, with a module for each topic.

mod access;
mod cli;
mod clusters;
mod fakes;
mod harness;
mod layers;
mod pages;
mod private_text;
mod queues;
mod readme;
mod reference;
mod rpc;
mod server;
mod store;
mod yarn_clients;
