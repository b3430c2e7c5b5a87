//! The exceptions for the methods that the gateway does not serve.

use crate::{api::hadoop_rpc::RpcException, error::truncate_for_message, hadoop::CLIENT_PROTOCOL};

pub fn build_unsupported_exception(method: &str) -> RpcException {
    let cause = match method {
        "moveApplicationAcrossQueues" => {
            "a move on a cluster would bypass the limits of the new queue. \
             Move a pending job with `schedgate update JOB --queue QUEUE`"
        }
        "getNewReservation" | "submitReservation" | "updateReservation" | "deleteReservation"
        | "listReservations" => "a reservation would bypass the limits of its queue",
        "getDelegationToken" | "renewDelegationToken" | "cancelDelegationToken" => {
            "the holder of a ResourceManager's delegation token could submit without the gateway. \
             Authenticate with Kerberos instead"
        }
        // Distributed shell continues only after this exception.
        "getResourceProfiles" | "getResourceProfile" => {
            let message = "schedgate has no resource profiles: request memory and vcores instead";
            return RpcException::FeatureNotEnabled(message.into());
        }
        _ => {
            return RpcException::NoSuchMethod(format!(
                "Unknown method {:?} called on {CLIENT_PROTOCOL} protocol.",
                truncate_for_message(method)
            ));
        }
    };
    RpcException::Yarn(format!(
        "schedgate does not support {method}, because {cause}."
    ))
}
