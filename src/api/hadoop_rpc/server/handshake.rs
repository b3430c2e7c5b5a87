//! The start of a connection: the preamble, SASL, and the connection context. Entry point:
//! [`authenticate_client`].

use std::net::SocketAddr;

use bytes::Bytes;

use super::{
    channel::Channel,
    connection_error::{ConnectionError, ConnectionResult},
    security_layer::{SecurityLayer, append_sasl_frame, build_sasl_message},
    state::{HadoopServer, MAX_FRAME_BYTES},
};
use crate::{
    api::hadoop_rpc::auth::{KerberosAuth, SecurityContext},
    gateway::Caller,
    hadoop::{
        frame::{AuthProtocol, RequestFrame},
        pb::{self, rpc_sasl::State},
        sasl::{Protection, ProtectionChoice, encode_protection_offer},
    },
};

/// Active Directory's tickets have up to 64 KiB.
const MAX_HANDSHAKE_FRAME_BYTES: usize = 128 << 10;
const SIMPLE_METHOD: &str = "SIMPLE";

pub async fn authenticate_client(
    server: &HadoopServer,
    channel: &mut Channel<'_>,
    address: SocketAddr,
) -> ConnectionResult<Caller> {
    let auth_protocol = channel.read_preamble().await?;
    let authenticator = &server.shared.authenticator;
    let simple_access =
        server
            .config
            .simple_auth
            .check_client(channel.stream(), address.ip(), authenticator);

    if auth_protocol == AuthProtocol::Sasl {
        read_sasl_request(channel, State::Negotiate).await?;
        match &server.config.kerberos_auth {
            Some(kerberos) => {
                let mut mechanisms = vec![kerberos.mechanism().clone()];
                mechanisms.extend(simple_access.is_ok().then(build_simple_mechanism));

                if let Some(ticket) = negotiate_mechanism(channel, mechanisms).await? {
                    let principal = run_gssapi_exchange(kerberos, channel, ticket).await?;
                    // The first call can be in the same wrapped frame as the context.
                    let user = read_effective_user(channel, MAX_FRAME_BYTES).await?;
                    return kerberos
                        .resolve_caller(&principal, &user, address, authenticator)
                        .map_err(ConnectionError::Unauthorized);
                }
            }
            // A client negotiates whenever it holds a token. This makes it continue with SIMPLE.
            None if simple_access.is_ok() => queue_sasl_message(channel, State::Success, None),
            None => {}
        }
    }

    simple_access.map_err(ConnectionError::unauthenticated)?;
    let user = read_effective_user(channel, MAX_HANDSHAKE_FRAME_BYTES).await?;
    let caller = authenticator
        .resolve_user(user)
        .map_err(ConnectionError::Unauthorized)?;
    Ok(Caller::unverified(caller.name().to_owned()))
}

fn build_simple_mechanism() -> pb::SaslAuth {
    pb::SaslAuth {
        method: SIMPLE_METHOD.into(),
        ..Default::default()
    }
}

/// Offers `mechanisms`. Returns the client's first GSSAPI token, or `None` if it selects SIMPLE.
async fn negotiate_mechanism(
    channel: &mut Channel<'_>,
    mechanisms: Vec<pb::SaslAuth>,
) -> ConnectionResult<Option<Bytes>> {
    let offer = pb::RpcSasl {
        auths: mechanisms,
        ..build_sasl_message(State::Negotiate, None)
    };
    append_sasl_frame(channel.get_output(), &offer);

    let request = read_sasl_request(channel, State::Initiate).await?;
    let method = request.auth.unwrap_or_default().method;
    if method == SIMPLE_METHOD {
        return Ok(None);
    }
    if !offer.auths.iter().any(|auth| auth.method == method) {
        return Err(ConnectionError::unauthenticated(
            "the client selected a SASL method that the gateway did not offer: use Kerberos".into(),
        ));
    }
    Ok(Some(request.token.unwrap_or_default()))
}

/// Runs RFC 4752's exchange, and returns the client's principal.
async fn run_gssapi_exchange(
    kerberos: &KerberosAuth,
    channel: &mut Channel<'_>,
    ticket: Bytes,
) -> ConnectionResult<String> {
    let (mut context, principal) = establish_context(kerberos, channel, ticket).await?;

    let offer = encode_protection_offer(kerberos.protection());
    let challenge = context
        .wrap_message(Protection::Integrity, &offer)
        .map_err(ConnectionError::from_gssapi)?;
    let response = exchange_challenge(channel, challenge).await?;
    let choice_message = context
        .unwrap_token(&response)
        .map_err(ConnectionError::from_gssapi)?;

    let choice = ProtectionChoice::parse(&choice_message, kerberos.protection())?;
    if !choice.authorization_id.is_empty() && choice.authorization_id != principal.as_bytes() {
        return Err(ConnectionError::unauthenticated(format!(
            "the SASL authorization id differs from the principal {principal:?}"
        )));
    }

    queue_sasl_message(channel, State::Success, None);
    if choice.protection != Protection::Authentication {
        channel.set_security_layer(SecurityLayer::new(context, choice));
    }
    Ok(principal)
}

/// Exchanges tokens until the client is authenticated. Returns the context and the client's principal.
async fn establish_context(
    kerberos: &KerberosAuth,
    channel: &mut Channel<'_>,
    ticket: Bytes,
) -> ConnectionResult<(Box<dyn SecurityContext>, String)> {
    let mut partial_context = None;
    let mut input_token = ticket;
    loop {
        let (context, output_token) = kerberos
            .accept_token(partial_context, input_token)
            .await
            .map_err(ConnectionError::from_gssapi)?;
        let principal = context
            .get_client_principal()
            .map_err(ConnectionError::from_gssapi)?;

        input_token = match output_token {
            Some(challenge) => exchange_challenge(channel, challenge).await?,
            None => Bytes::new(),
        };
        match principal {
            Some(principal) => return Ok((context, principal)),
            None => partial_context = Some(context),
        }
    }
}

/// Sends `challenge`, and returns the token of the client's response.
async fn exchange_challenge(
    channel: &mut Channel<'_>,
    challenge: Bytes,
) -> ConnectionResult<Bytes> {
    queue_sasl_message(channel, State::Challenge, Some(challenge));
    let response = read_sasl_request(channel, State::Response).await?;
    Ok(response.token.unwrap_or_default())
}

fn queue_sasl_message(channel: &mut Channel<'_>, state: State, token: Option<Bytes>) {
    append_sasl_frame(channel.get_output(), &build_sasl_message(state, token));
}

async fn read_sasl_request(
    channel: &mut Channel<'_>,
    expected_state: State,
) -> ConnectionResult<pb::SaslRequest> {
    match channel.read_frame(MAX_HANDSHAKE_FRAME_BYTES).await? {
        RequestFrame::Sasl(request) if request.state() == expected_state => Ok(request),
        _ => Err(ConnectionError::malformed(
            "a frame is out of order in the SASL negotiation",
        )),
    }
}

/// Reads the connection context, of at most `limit` bytes. The result is empty if it names no user.
async fn read_effective_user(channel: &mut Channel<'_>, limit: usize) -> ConnectionResult<String> {
    let RequestFrame::Context(context) = channel.read_frame(limit).await? else {
        return Err(ConnectionError::malformed(
            "the connection context must precede all calls",
        ));
    };
    let user_info = context.user_info.unwrap_or_default();
    Ok(user_info.effective_user.unwrap_or_default())
}
