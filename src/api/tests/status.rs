//! The conversion of errors to gRPC statuses.

use std::time::Duration;

use proptest::prelude::*;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::client::get_error_reason;
use crate::{error::Error, pb::Violation};

fn build_exhausted_error(text: &str) -> Error {
    Error::Exhausted {
        reason: "FULL",
        subject: text.into(),
        message: text.into(),
        retry_after: Duration::from_secs(3),
    }
}

#[test]
fn each_error_maps_to_its_code_and_reason() {
    for (error, code, expected_reason, is_retryable) in [
        (
            Error::invalid("job.name", "MISSING", "no name"),
            Code::InvalidArgument,
            "MISSING",
            false,
        ),
        (
            Error::not_found("job", "7"),
            Code::NotFound,
            "NOT_FOUND",
            false,
        ),
        (
            Error::RequestIdReused {
                request_id: "a".into(),
                job: "7".into(),
            },
            Code::AlreadyExists,
            "REQUEST_ID_REUSED",
            false,
        ),
        (
            Error::StaleEtag("old".into()),
            Code::Aborted,
            "STALE_ETAG",
            false,
        ),
        (
            Error::precondition("STOPPED", "stopped"),
            Code::FailedPrecondition,
            "STOPPED",
            false,
        ),
        (
            build_exhausted_error("full"),
            Code::ResourceExhausted,
            "FULL",
            true,
        ),
        (
            Error::CursorExpired,
            Code::OutOfRange,
            "CURSOR_EXPIRED",
            false,
        ),
        (
            Error::Unauthenticated("no credential".into()),
            Code::Unauthenticated,
            "UNAUTHENTICATED",
            false,
        ),
        (
            Error::Denied("missing role".into()),
            Code::PermissionDenied,
            "PERMISSION_DENIED",
            false,
        ),
        (
            Error::Unavailable("no leader".into()),
            Code::Unavailable,
            "UNAVAILABLE",
            true,
        ),
    ] {
        let status = Status::from(error.clone());
        assert_eq!(status.code(), code);
        assert_eq!(get_error_reason(&status), expected_reason);
        assert_eq!(status.get_details_retry_info().is_some(), is_retryable);
        assert_eq!(status.message(), error.to_string());

        let pushback = status.metadata().get("grpc-retry-pushback-ms");
        let expected_pushback = (code == Code::ResourceExhausted).then_some("3000");
        assert_eq!(
            pushback.map(|value| value.to_str().unwrap()),
            expected_pushback
        );
    }
}

#[test]
fn internal_cause_is_not_in_the_status() {
    let status = Status::from(Error::Internal("password=hunter2".into()));
    assert_eq!(status.code(), Code::Internal);
    assert!(!status.message().contains("hunter2"));
    assert!(!String::from_utf8_lossy(status.details()).contains("hunter2"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn trailers_are_smaller_than_8_kib(unit in "[a %é😀]{1,4}", length in 0..12_u32, count in 0..10_u32) {
        let text = unit.repeat(1 << length);
        let invalid = Error::Invalid(vec![Violation::new(&text, "INVALID", &text); 1 << count]);
        let status = Status::from(invalid.clone());
        prop_assert_eq!(get_error_reason(&status), "INVALID");
        prop_assert_eq!(&status.get_details_error_info().unwrap().metadata["violations"], &(1 << count).to_string());
        for error in [invalid, build_exhausted_error(&text), Error::not_found("job", &text), Error::Denied(text.clone())] {
            let response = Status::from(error).into_http::<()>();
            // HTTP/2 counts 32 bytes for each header.
            let size: usize = response.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + 32).sum();
            prop_assert!(size < 7500, "{size}");
        }
    }
}
