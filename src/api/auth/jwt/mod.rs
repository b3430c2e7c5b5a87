//! Authentication with JSON Web Tokens. Entry point: [`JwtVerifier::verify_token`].

mod claims;
mod key_set;
mod oidc;
mod verifier;

pub use verifier::JwtVerifier;
