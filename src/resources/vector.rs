//! The resource vector: its accessors, arithmetic, formatting and protobuf conversions.

use std::{collections::BTreeMap, fmt, iter::Sum, ops};

use super::{
    custom::CustomAmounts,
    format::format_mebibytes,
    names::{DISK, MEMORY, NETWORK, VCORES},
    resource_types::{ResourceTypes, resolve_custom_name},
    units::to_millicores,
};
use crate::{error::truncate_for_message, pb};

/// An invalid field of a [`pb::Resources`].
#[derive(Debug, PartialEq)]
pub struct FieldError {
    /// The path within the message, such as `vcores` or `custom["gpu"]`.
    pub field: String,
    pub message: String,
}

/// An amount of each resource. The field tags are part of the stored format.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Resources {
    #[prost(int64, tag = "1")]
    pub memory_mb: i64,
    /// Thousandths of a vcore.
    #[prost(int64, tag = "2")]
    pub millicores: i64,
    #[prost(int64, tag = "3")]
    pub disk_mb: i64,
    #[prost(int64, tag = "4")]
    pub network_mbps: i64,
    /// Contains no zero values, so that equal amounts compare equal. Modify it only through
    /// [`Resources::set_custom`].
    #[prost(btree_map = "string, int64", tag = "5")]
    pub custom: CustomAmounts,
}

impl Resources {
    pub const ZERO: Self = Self::new(0, 0);

    pub const fn new(memory_mb: i64, vcores: i64) -> Self {
        Self {
            memory_mb,
            millicores: vcores.saturating_mul(1000),
            disk_mb: 0,
            network_mbps: 0,
            custom: CustomAmounts::EMPTY,
        }
    }

    /// Validates and converts `proto`. Vcores are rounded up to a thousandth.
    ///
    /// Custom resources get their canonical names from `resource_types`. If that is `None`, as for a
    /// cluster report, every valid name is accepted.
    pub fn try_from_proto(
        proto: &pb::Resources,
        resource_types: Option<&ResourceTypes>,
    ) -> Result<Self, Vec<FieldError>> {
        let mut errors = Vec::new();
        let integer_fields = [
            ("memory_mb", proto.memory_mb),
            ("disk_mb", proto.disk_mb),
            ("network_mbps", proto.network_mbps),
        ];
        for (field, amount) in integer_fields {
            if amount < 0 {
                let message = format!("{field} must not be negative, but is {amount}");
                errors.push(FieldError {
                    field: field.to_owned(),
                    message,
                });
            }
        }

        let vcores = proto.vcores;
        if !vcores.is_finite() || vcores < 0.0 {
            let message = format!("vcores must be a finite number, 0 or more, but is {vcores}");
            errors.push(FieldError {
                field: "vcores".to_owned(),
                message,
            });
        }

        let mut resources = Self::from(&pb::Resources {
            custom: BTreeMap::new(),
            ..*proto
        });
        for (name, &amount) in &proto.custom {
            if let Err(message) = resources.try_insert_custom(name, amount, resource_types) {
                let field = format!("custom[{:?}]", truncate_for_message(name));
                errors.push(FieldError { field, message });
            }
        }

        if errors.is_empty() {
            Ok(resources)
        } else {
            Err(errors)
        }
    }

    fn try_insert_custom(
        &mut self,
        name: &str,
        amount: i64,
        resource_types: Option<&ResourceTypes>,
    ) -> Result<(), String> {
        let name = resolve_custom_name(name, resource_types)?;
        if amount < 0 {
            return Err(format!("{name} must not be negative, but is {amount}"));
        }
        if self.custom.contains_key(name) {
            return Err(format!("{name} is specified twice"));
        }

        self.set_custom(name, amount);
        Ok(())
    }

    pub fn is_zero(&self) -> bool {
        let standard_bits = self.memory_mb | self.millicores | self.disk_mb | self.network_mbps;
        standard_bits == 0 && self.custom.is_empty()
    }

    pub fn vcores(&self) -> f64 {
        self.millicores as f64 / 1000.0
    }

    /// Returns the vcores, rounded up to an integer.
    pub fn ceil_vcores(&self) -> i64 {
        self.millicores.saturating_add(999).div_euclid(1000)
    }

    /// Returns the amount of the custom resource `name`, or 0 if it is absent.
    pub fn get_custom(&self, name: &str) -> i64 {
        self.custom.get(name).copied().unwrap_or(0)
    }

    pub fn set_custom(&mut self, name: &str, amount: i64) {
        if amount == 0 {
            if !self.custom.is_empty() {
                self.custom.remove(name);
            }
        } else if let Some(current_amount) = self.custom.get_mut(name) {
            *current_amount = amount;
        } else {
            self.custom.insert(name.to_owned(), amount);
        }
    }

    /// Returns the amount of the resource with the canonical name `name`. Vcores are in thousandths.
    pub fn get_amount(&self, name: &str) -> i64 {
        match name {
            MEMORY => self.memory_mb,
            VCORES => self.millicores,
            DISK => self.disk_mb,
            NETWORK => self.network_mbps,
            _ => self.get_custom(name),
        }
    }

    /// Returns the amounts in the order of [`super::names::STANDARD_NAMES`].
    pub(super) fn to_standard_amounts(&self) -> [i64; 4] {
        [
            self.memory_mb,
            self.millicores,
            self.disk_mb,
            self.network_mbps,
        ]
    }

    /// The canonical names of the resources whose amount is not zero, custom resources first.
    pub fn iter_nonzero_names(&self) -> impl Iterator<Item = &str> {
        let standard_names = [MEMORY, VCORES, DISK, NETWORK].into_iter();
        let custom_names = self.custom.keys().map(String::as_str);
        custom_names.chain(standard_names.filter(|name| self.get_amount(name) != 0))
    }

    /// Sets the amount that [`Resources::get_amount`] returns for `name`.
    pub fn set_amount(&mut self, name: &str, amount: i64) {
        match name {
            MEMORY => self.memory_mb = amount,
            VCORES => self.millicores = amount,
            DISK => self.disk_mb = amount,
            NETWORK => self.network_mbps = amount,
            _ => self.set_custom(name, amount),
        }
    }

    /// Applies `combine` componentwise. A custom resource that is absent from both is absent from the result.
    pub fn zip_with(&self, other: &Self, combine: impl Fn(i64, i64) -> i64) -> Self {
        let mut combined = Self {
            memory_mb: combine(self.memory_mb, other.memory_mb),
            millicores: combine(self.millicores, other.millicores),
            disk_mb: combine(self.disk_mb, other.disk_mb),
            network_mbps: combine(self.network_mbps, other.network_mbps),
            custom: CustomAmounts::EMPTY,
        };
        if !self.custom.is_empty() || !other.custom.is_empty() {
            combined.custom = self.zip_custom(other, &combine).into();
        }
        combined
    }

    /// Not inlined, because [`Resources::zip_with`] is on every hot path and custom resources are rare.
    #[inline(never)]
    fn zip_custom(&self, other: &Self, combine: &dyn Fn(i64, i64) -> i64) -> BTreeMap<String, i64> {
        let mut combined = BTreeMap::new();
        for name in self.custom.keys().chain(other.custom.keys()) {
            let amount = combine(self.get_custom(name), other.get_custom(name));
            if amount != 0 {
                combined.insert(name.clone(), amount);
            }
        }
        combined
    }

    pub fn multiply_by(&self, factor: i64) -> Self {
        self.zip_with(&Self::ZERO, |amount, _| amount.saturating_mul(factor))
    }

    pub fn componentwise_max(&self, other: &Self) -> Self {
        self.zip_with(other, i64::max)
    }

    pub fn componentwise_min(&self, other: &Self) -> Self {
        self.zip_with(other, i64::min)
    }

    /// Returns `self - limit`, with negative components clamped to zero.
    pub fn excess_over(&self, limit: &Self) -> Self {
        self.zip_with(limit, |amount, max_amount| {
            amount.saturating_sub(max_amount).max(0)
        })
    }

    /// Whether no component exceeds the same component of `limit`.
    pub fn fits_in(&self, limit: &Self) -> bool {
        let fits_custom = || {
            let mut names = self.custom.keys().chain(limit.custom.keys());
            names.all(|name| self.get_custom(name) <= limit.get_custom(name))
        };
        self.memory_mb <= limit.memory_mb
            && self.millicores <= limit.millicores
            && self.disk_mb <= limit.disk_mb
            && self.network_mbps <= limit.network_mbps
            && ((self.custom.is_empty() && limit.custom.is_empty()) || fits_custom())
    }

    /// Formats the nonzero amounts, such as `4 GiB`, `2 vcores` and `1 yarn.io/gpu`, and joins them
    /// with `separator`. Returns `0` if there is none.
    pub fn format_human_readable(&self, separator: &str) -> String {
        let mut parts = Vec::new();
        if self.memory_mb != 0 {
            parts.push(format_mebibytes(self.memory_mb));
        }
        if self.millicores != 0 {
            let unit = if self.millicores == 1000 {
                "vcore"
            } else {
                "vcores"
            };
            parts.push(format!("{} {unit}", self.vcores()));
        }
        if self.disk_mb != 0 {
            parts.push(format!("{} disk", format_mebibytes(self.disk_mb)));
        }
        if self.network_mbps != 0 {
            parts.push(format!("{} Mbps", self.network_mbps));
        }
        for (name, amount) in self.custom.iter() {
            parts.push(format!("{amount} {name}"));
        }

        if parts.is_empty() {
            "0".into()
        } else {
            parts.join(separator)
        }
    }
}

/// Writes the text format that [`super::parse_resources`] accepts.
impl fmt::Display for Resources {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "[{MEMORY}={},{VCORES}={}",
            self.memory_mb,
            self.vcores()
        )?;

        let optional_amounts = [(DISK, self.disk_mb), (NETWORK, self.network_mbps)];
        let custom_amounts = self
            .custom
            .iter()
            .map(|(name, amount)| (name.as_str(), *amount));
        for (name, amount) in optional_amounts.into_iter().chain(custom_amounts) {
            if amount != 0 {
                write!(formatter, ",{name}={amount}")?;
            }
        }

        formatter.write_str("]")
    }
}

impl From<&Resources> for pb::Resources {
    fn from(resources: &Resources) -> Self {
        Self {
            memory_mb: resources.memory_mb,
            vcores: resources.vcores(),
            disk_mb: resources.disk_mb,
            network_mbps: resources.network_mbps,
            custom: resources.custom.to_map(),
        }
    }
}

/// Converts without validation, as for a response. Use [`Resources::try_from_proto`] for a request.
impl From<&pb::Resources> for Resources {
    fn from(proto: &pb::Resources) -> Self {
        let mut custom = proto.custom.clone();
        custom.retain(|_, amount| *amount != 0);

        Self {
            memory_mb: proto.memory_mb,
            millicores: to_millicores(proto.vcores),
            disk_mb: proto.disk_mb,
            network_mbps: proto.network_mbps,
            custom: custom.into(),
        }
    }
}

impl ops::Add for &Resources {
    type Output = Resources;

    fn add(self, other: Self) -> Resources {
        self.zip_with(other, i64::saturating_add)
    }
}

impl ops::Sub for &Resources {
    type Output = Resources;

    fn sub(self, other: Self) -> Resources {
        self.zip_with(other, i64::saturating_sub)
    }
}

impl ops::AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        *self = &*self + other;
    }
}

impl ops::SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        *self = &*self - other;
    }
}

impl<'a> Sum<&'a Self> for Resources {
    fn sum<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, |total, term| &total + term)
    }
}
