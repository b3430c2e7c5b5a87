//! Verifies a client's Kerberos ticket, and maps its principal to a caller.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use tokio::sync::Semaphore;

use super::{
    proxy_users::ProxyUsers,
    security_context::{SecurityContext, create_context},
};
use crate::{
    api::{auth::Authenticator, hadoop_rpc::settings::KerberosSettings},
    error::{Error, Result},
    gateway::{Caller, Identity},
    hadoop::{AuthToLocal, Principal, pb, sasl::Protection},
};

/// Clients that are not yet authenticated occupy at most this many threads.
const MAX_CONCURRENT_VERIFICATIONS: usize = 4;

pub struct KerberosAuth {
    principal: String,
    mechanism: pb::SaslAuth,
    protection: Vec<Protection>,
    auth_to_local: AuthToLocal,
    proxy_users: ProxyUsers,
    verification_permits: Arc<Semaphore>,
}

impl KerberosAuth {
    /// Validates the settings, and checks that the keytab has the principal's key.
    pub fn new(
        settings: &KerberosSettings,
        groups_by_user: &BTreeMap<String, Vec<String>>,
    ) -> anyhow::Result<Self> {
        let Some(Principal {
            primary,
            instance: Some(host),
            realm: Some(realm),
        }) = Principal::parse(&settings.principal).filter(|name| name.instance != Some("_HOST"))
        else {
            bail!(
                "principal must be SERVICE/HOST@REALM, with this host's name instead of _HOST, not {:?}",
                settings.principal
            );
        };
        ensure!(
            !settings.protection.is_empty(),
            "protection must list at least one of authentication, integrity and privacy"
        );
        let auth_to_local = AuthToLocal::parse(&settings.auth_to_local.join("\n"), realm)
            .map_err(|cause| anyhow!("auth_to_local: {cause}"))?;
        let proxy_users = ProxyUsers::new(&settings.proxy_users, groups_by_user)?;
        create_context(&settings.principal)?;

        Ok(Self {
            principal: settings.principal.clone(),
            mechanism: pb::SaslAuth {
                method: "KERBEROS".into(),
                mechanism: "GSSAPI".into(),
                protocol: Some(primary.into()),
                server_id: Some(host.into()),
                challenge: None,
            },
            protection: settings.protection.clone(),
            auth_to_local,
            proxy_users,
            verification_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_VERIFICATIONS)),
        })
    }

    /// The entry in the server's NEGOTIATE message.
    pub fn mechanism(&self) -> &pb::SaslAuth {
        &self.mechanism
    }

    pub fn protection(&self) -> &[Protection] {
        &self.protection
    }

    /// Passes the client's `token` to `context`, or to a new context, on a blocking thread. Returns
    /// the context and its token for the client.
    pub async fn accept_token(
        &self,
        context: Option<Box<dyn SecurityContext>>,
        token: Bytes,
    ) -> anyhow::Result<(Box<dyn SecurityContext>, Option<Bytes>)> {
        let permit = self.verification_permits.clone().acquire_owned().await?;
        let principal = self.principal.clone();

        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let mut context = context.map_or_else(|| create_context(&principal), Ok)?;
            let output_token = context.accept_token(&token)?;
            Ok((context, output_token))
        });
        task.await.context("the ticket's verification failed")?
    }

    /// Returns the caller for a client at `address` that authenticated as `principal`, and whose
    /// connection context names `effective_user`, which may be empty.
    pub fn resolve_caller(
        &self,
        principal: &str,
        effective_user: &str,
        address: SocketAddr,
        authenticator: &Authenticator,
    ) -> Result<Caller> {
        let real_caller = authenticator.resolve_user(self.map_principal(principal)?)?;
        if effective_user.is_empty() {
            return Ok(real_caller);
        }
        let effective_caller = authenticator.resolve_user(self.map_principal(effective_user)?)?;
        let (proxy_user, user) = (real_caller.name(), effective_caller.name());
        if user == proxy_user {
            return Ok(real_caller);
        }

        self.proxy_users
            .check_impersonation(proxy_user, user, address.ip())
            .map_err(Error::Denied)?;
        tracing::info!(proxy_user, user, %address, "a proxy user connected");

        // A proxy user does not inherit the roles of the users that it impersonates.
        Ok(Caller::from(Identity {
            user: user.to_owned(),
            ..Identity::default()
        }))
    }

    fn map_principal(&self, principal: &str) -> Result<String> {
        self.auth_to_local
            .map_principal(principal)
            .map_err(Error::Unauthenticated)
    }
}
