//! The types that are generated from `messages.proto`.

use std::fmt;

#[allow(clippy::large_enum_variant, reason = "the code is generated")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/hadoop.rs"));
}
pub use generated::*;

/// Prints only the name of a message that can contain a token or private text. `build.rs` derives
/// no `Debug` for these messages.
macro_rules! implement_opaque_debug {
    ($($message:ident),*) => {
        $(impl fmt::Debug for $message {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.debug_struct(stringify!($message)).finish_non_exhaustive()
            }
        })*
    };
}

implement_opaque_debug!(
    ContainerLaunchContext,
    EnvironmentEntry,
    RawList,
    RpcSasl,
    SaslRequest,
    Token
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_output_omits_tokens() {
        let submission = ApplicationSubmissionContext {
            am_container_spec: Some(ContainerLaunchContext {
                tokens: Some("secret".into()),
                command: vec!["secret".into()],
                ..Default::default()
            }),
            ..Default::default()
        };
        let report = ApplicationReport {
            client_to_am_token: Some(Token {
                password: "secret".into(),
                ..Default::default()
            }),
            ..Default::default()
        };

        let output = format!("{submission:?} {report:?}");
        assert!(output.contains("Token { .. }"), "{output}");
        assert!(!output.contains("secret"), "{output}");
    }
}
