//! The protection levels `integrity` and `privacy`, with which a connection's whole byte stream
//! is sent in SASL frames of the state WRAP.

use bytes::{Bytes, BytesMut};
use prost::Message;

use super::connection_error::{ConnectionError, ConnectionResult};
use crate::{
    api::hadoop_rpc::auth::SecurityContext,
    hadoop::{
        frame::{self, RequestFrame, SASL_CALL_ID, append_frame, build_response_header},
        pb::{self, rpc_sasl::State},
        sasl::ProtectionChoice,
    },
};

/// Hadoop's client wraps a large frame in one token, regardless of the server's advertised buffer size.
const WRAP_FRAME_OVERHEAD_BYTES: usize = 1 << 10;

pub struct SecurityLayer {
    context: Box<dyn SecurityContext>,
    choice: ProtectionChoice,
    plaintext_input: BytesMut,
    plaintext_output: BytesMut,
}

impl SecurityLayer {
    pub fn new(context: Box<dyn SecurityContext>, choice: ProtectionChoice) -> Self {
        Self {
            context,
            choice,
            plaintext_input: BytesMut::new(),
            plaintext_output: BytesMut::new(),
        }
    }

    /// Unwraps frames from `input` until the plaintext has a whole frame of at most `limit` bytes.
    pub fn take_frame(
        &mut self,
        input: &mut BytesMut,
        limit: usize,
    ) -> ConnectionResult<Option<RequestFrame>> {
        loop {
            if let Some(frame) = frame::take_frame(&mut self.plaintext_input, limit)? {
                return Ok(Some(frame));
            }

            let token = match frame::take_frame(input, limit + WRAP_FRAME_OVERHEAD_BYTES)? {
                None => return Ok(None),
                Some(RequestFrame::Sasl(request)) if request.state() == State::Wrap => {
                    request.token.unwrap_or_default()
                }
                Some(_) => {
                    return Err(ConnectionError::malformed(
                        "a frame does not have the negotiated protection",
                    ));
                }
            };
            let plaintext = self.context.unwrap_token(&token);
            self.plaintext_input
                .extend_from_slice(&plaintext.map_err(ConnectionError::from_gssapi)?);
        }
    }

    /// Wraps up to `max_plaintext_bytes` of any plaintext output in one token, and appends it to `output`.
    pub fn wrap_next_token(&mut self, output: &mut BytesMut) -> ConnectionResult<()> {
        let available_bytes = self.plaintext_output.len();
        if available_bytes == 0 {
            return Ok(());
        }

        let plaintext = self
            .plaintext_output
            .split_to(available_bytes.min(self.choice.max_plaintext_bytes));
        let token = self
            .context
            .wrap_message(self.choice.protection, &plaintext)
            .map_err(ConnectionError::from_gssapi)?;
        append_sasl_frame(output, &build_sasl_message(State::Wrap, Some(token)));
        Ok(())
    }

    pub fn plaintext_output(&mut self) -> &mut BytesMut {
        &mut self.plaintext_output
    }

    pub fn get_buffers(&mut self) -> [&mut BytesMut; 2] {
        [&mut self.plaintext_input, &mut self.plaintext_output]
    }
}

pub fn build_sasl_message(state: State, token: Option<Bytes>) -> pb::RpcSasl {
    pb::RpcSasl {
        state: state.into(),
        token,
        auths: Vec::new(),
    }
}

pub fn append_sasl_frame(output: &mut BytesMut, message: &pb::RpcSasl) {
    let header = build_response_header(SASL_CALL_ID);
    append_frame(output, &header, &[&message.encode_to_vec()]);
}

#[cfg(test)]
mod tests {
    use anyhow::{Context, bail};
    use bytes::Buf;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::hadoop::{frame::CONTEXT_CALL_ID, sasl::Protection};

    const FRAME_LIMIT: usize = 1000;
    const TOKEN_PREFIX: &[u8] = b"wrapped:";

    struct PrefixContext;

    impl SecurityContext for PrefixContext {
        fn accept_token(&mut self, _token: &[u8]) -> anyhow::Result<Option<Bytes>> {
            bail!("the context is established")
        }

        fn get_client_principal(&self) -> anyhow::Result<Option<String>> {
            Ok(None)
        }

        fn wrap_message(&mut self, _: Protection, message: &[u8]) -> anyhow::Result<Bytes> {
            Ok([TOKEN_PREFIX, message].concat().into())
        }

        fn unwrap_token(&mut self, token: &[u8]) -> anyhow::Result<Bytes> {
            let message = token.strip_prefix(TOKEN_PREFIX).context("invalid token")?;
            Ok(Bytes::copy_from_slice(message))
        }
    }

    fn create_layer(max_plaintext_bytes: usize) -> SecurityLayer {
        let choice = ProtectionChoice {
            protection: Protection::Privacy,
            max_plaintext_bytes,
            authorization_id: Vec::new(),
        };
        SecurityLayer::new(Box::new(PrefixContext), choice)
    }

    fn encode_frame(call_id: i32, message: &impl Message) -> BytesMut {
        let header = pb::RpcRequestHeader {
            call_id,
            ..Default::default()
        };
        let mut frame = BytesMut::new();
        append_frame(&mut frame, &header, &[&message.encode_to_vec()]);
        frame
    }

    fn encode_wrap_frame(token_parts: &[&[u8]]) -> BytesMut {
        let message = build_sasl_message(State::Wrap, Some(token_parts.concat().into()));
        encode_frame(SASL_CALL_ID, &message)
    }

    #[test]
    fn unprotected_or_oversized_input_is_rejected() {
        for (mut input, expected) in [
            (encode_frame(CONTEXT_CALL_ID, &()), "negotiated protection"),
            (encode_wrap_frame(&[b"modified"]), "invalid token"),
            (
                encode_wrap_frame(&[TOKEN_PREFIX, &1001_u32.to_be_bytes()]),
                "exceeds the limit of 1000 bytes",
            ),
        ] {
            let result = create_layer(1).take_frame(&mut input, FRAME_LIMIT);
            let error = result.err().expect(expected).to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn frames_are_independent_of_token_boundaries(
            protocols in vec("[a-z]{0,100}", 1..5),
            token_size in 1..300_usize,
        ) {
            let contexts: Vec<_> = protocols
                .into_iter()
                .map(|protocol| pb::IpcConnectionContext { user_info: None, protocol: Some(protocol) })
                .collect();
            let plaintext: Vec<u8> = contexts
                .iter()
                .flat_map(|context| encode_frame(CONTEXT_CALL_ID, context))
                .collect();
            let mut input: BytesMut = plaintext
                .chunks(token_size)
                .flat_map(|chunk| encode_wrap_frame(&[TOKEN_PREFIX, chunk]))
                .collect();

            let mut layer = create_layer(1);
            let mut received_contexts = Vec::new();
            while let Some(RequestFrame::Context(context)) = layer.take_frame(&mut input, FRAME_LIMIT).unwrap() {
                received_contexts.push(context);
            }
            prop_assert_eq!(received_contexts, contexts);
        }

        #[test]
        fn output_is_split_at_the_negotiated_size(
            plaintext in vec(any::<u8>(), 1..1000),
            max_plaintext_bytes in 1..300_usize,
        ) {
            let mut layer = create_layer(max_plaintext_bytes);
            layer.plaintext_output().extend_from_slice(&plaintext);

            for chunk in plaintext.chunks(max_plaintext_bytes) {
                let mut output = BytesMut::new();
                layer.wrap_next_token(&mut output).unwrap();
                prop_assert_eq!(output.get_u32() as usize, output.len());
                pb::RpcResponseHeader::decode_length_delimited(&mut output).unwrap();

                let message = pb::RpcSasl::decode_length_delimited(&mut output).unwrap();
                prop_assert_eq!(message.token(), [TOKEN_PREFIX, chunk].concat());
            }
            prop_assert!(layer.plaintext_output().is_empty());
        }
    }
}
