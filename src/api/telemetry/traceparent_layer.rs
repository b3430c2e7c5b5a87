//! Makes a span with a `traceparent` field a child of the remote span that the field identifies.
//!
//! The OpenTelemetry layer takes a new span's parent from the thread's current context.
//! [`AttachParentLayer`] runs immediately before it and sets that context. [`DetachParentLayer`] runs
//! immediately after it and restores the previous one.

use std::{cell::RefCell, collections::HashMap, fmt::Debug};

use opentelemetry::{ContextGuard, propagation::TextMapPropagator};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::{
    Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id},
};
use tracing_subscriber::{Layer, layer::Context};

/// The name of the W3C Trace Context header, and of the span field.
pub const TRACEPARENT: &str = "traceparent";

thread_local! {
    static PARENT_CONTEXT: RefCell<Option<ContextGuard>> = const { RefCell::new(None) };
}

pub struct AttachParentLayer;

impl<S: Subscriber> Layer<S> for AttachParentLayer {
    fn on_new_span(&self, attributes: &Attributes, _: &Id, _: Context<S>) {
        attributes.record(&mut TraceparentVisitor);
    }
}

pub struct DetachParentLayer;

impl<S: Subscriber> Layer<S> for DetachParentLayer {
    fn on_new_span(&self, _: &Attributes, _: &Id, _: Context<S>) {
        drop(PARENT_CONTEXT.take());
    }
}

struct TraceparentVisitor;

impl Visit for TraceparentVisitor {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == TRACEPARENT {
            let headers = HashMap::from([(TRACEPARENT.to_owned(), value.to_owned())]);
            let parent_context = TraceContextPropagator::new().extract(&headers);
            PARENT_CONTEXT.set(Some(parent_context.attach()));
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if field.name() == TRACEPARENT {
            self.record_str(field, format!("{value:?}").trim_matches('"'));
        }
    }
}
