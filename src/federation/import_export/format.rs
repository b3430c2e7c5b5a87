//! Dispatches import and export to a file format, and reports what an export omits.

use super::{collector::PolicyCollector, lines, xml};
use crate::{
    error::{Result, truncate_for_message},
    federation::{
        policy_type::PolicyType,
        weights::{Weights, normalize_weights, sum_weights},
    },
    pb,
};

/// The maximum difference between 1 and the sum of a list of weights that `yarn routeradmin` accepts.
const SUM_TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyFormat {
    /// `federation-weights.xml`.
    Xml,
    /// One line per queue, such as `root.etl;east:0.75,west:0.25;east:0.5,west:0.5;1.0`.
    Lines,
}

/// How an export writes weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportWeights {
    Unchanged,
    /// As `yarn routeradmin` requires: each list is scaled to sum to 1, and missing AMRM weights are
    /// copied from the router weights.
    Normalized,
}

/// The result of an export.
#[derive(Debug)]
pub struct ExportedFile {
    pub text: String,
    /// The data that `text` omits, and the entries in it that Hadoop would reject.
    pub warnings: Vec<String>,
}

impl PolicyFormat {
    /// Parses a file into policies that have only `queue` and `weights` set.
    ///
    /// The `field` of each violation is its line, as in `line 7`.
    pub fn import_policies(self, bytes: &[u8]) -> Result<Vec<pb::Policy>> {
        let mut collector = PolicyCollector::default();
        match self {
            Self::Xml => xml::parse_file(bytes, &mut collector),
            Self::Lines => lines::parse_file(bytes, &mut collector),
        }
        collector.into_policies()
    }

    /// Formats the `policies` that this format can represent, and warns about the others.
    pub fn export_policies(self, policies: &[pb::Policy], mode: ExportWeights) -> ExportedFile {
        let mut body = String::new();
        let mut warnings = Vec::new();
        for policy in policies {
            for warning in self.append_policy(&mut body, policy, mode) {
                warnings.push(format!(
                    "policy {:?}: {warning}",
                    truncate_for_message(&policy.queue)
                ));
            }
        }

        ExportedFile {
            text: self.build_document(&body),
            warnings,
        }
    }

    /// Appends `policy` to `body` if this format can represent it. Returns the warnings.
    fn append_policy(
        self,
        body: &mut String,
        policy: &pb::Policy,
        mode: ExportWeights,
    ) -> Vec<String> {
        let Some(weights) = &policy.weights else {
            return vec!["omitted, because it has no weights".into()];
        };
        let weights = match mode {
            ExportWeights::Unchanged => weights.clone(),
            ExportWeights::Normalized => normalize_policy_weights(weights),
        };

        let entry = match self {
            Self::Xml => xml::format_policy(&policy.queue, &weights),
            Self::Lines => lines::format_policy(&policy.queue, &weights),
        };
        if !self.is_lossless(&entry, &policy.queue, &weights) {
            return vec![
                "omitted, because this format cannot represent one of its names or numbers".into(),
            ];
        }
        body.push_str(&entry);

        let mut warnings = Vec::new();
        if let Some(policy_type) = PolicyType::from_name(&policy.r#type)
            && policy_type != PolicyType::WeightedLocality
        {
            warnings.push(format!(
                "the file does not record that its type is {}",
                policy_type.get_alias()
            ));
        }
        if !is_normalized(&weights.router) || !is_normalized(&weights.amrm) {
            let warning = "yarn routeradmin will reject it, because its router and AMRM weights do not each sum to 1";
            warnings.push(warning.into());
        }
        warnings
    }

    /// Whether `entry` parses back to `queue` and `weights`. This detects every name and number that
    /// the format would corrupt.
    fn is_lossless(self, entry: &str, queue: &str, weights: &pb::PolicyWeights) -> bool {
        let document = self.build_document(entry);
        match self.import_policies(document.as_bytes()).as_deref() {
            Ok([parsed]) => parsed.queue == queue && parsed.weights.as_ref() == Some(weights),
            _ => false,
        }
    }

    fn build_document(self, body: &str) -> String {
        match self {
            Self::Xml => xml::build_document(body),
            Self::Lines => body.into(),
        }
    }
}

fn normalize_policy_weights(weights: &pb::PolicyWeights) -> pb::PolicyWeights {
    let has_amrm_weights = sum_weights(&weights.amrm) > 0.0;
    let amrm = if has_amrm_weights {
        &weights.amrm
    } else {
        &weights.router
    };

    pb::PolicyWeights {
        router: normalize_weights(&weights.router),
        amrm: normalize_weights(amrm),
        headroom_alpha: weights.headroom_alpha,
    }
}

fn is_normalized(weights: &Weights) -> bool {
    (sum_weights(weights) - 1.0).abs() <= SUM_TOLERANCE
}
