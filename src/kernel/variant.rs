//! The ways in which a kernel family can be laid out, and the choice among them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Limits, Precision};

/// One way to lay a kernel's work over threads. Each family maps it to tile sizes of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Variant {
    /// Small register blocks straight from storage. The yardstick for the others.
    Plain,
    /// Few threads with large register blocks, for software adapters, where loads cost the most.
    Wide,
    /// Coalesced loads into workgroup-memory tiles, and register blocks. The untuned choice on hardware.
    Tiled,
    /// As `Tiled` with less work a thread, which fills a large GPU with a small problem.
    Fine,
    /// As `Tiled`, with rows summed by subgroup operations.
    Subgroup,
    /// Products on cooperative matrices of f16.
    Cooperative,
}

impl Variant {
    /// Every variant.
    pub const ALL: [Self; 6] = [Self::Plain, Self::Wide, Self::Tiled, Self::Fine, Self::Subgroup, Self::Cooperative];

    /// Whether an adapter can run this variant at a precision.
    pub fn is_eligible(self, limits: &Limits, precision: Precision) -> bool {
        match self {
            Self::Subgroup => limits.subgroup.is_some(),
            Self::Cooperative => {
                precision == Precision::F16
                    && limits.matrix_tile.is_some()
                    && limits.subgroup.is_some()
                    && limits.workgroup_bytes >= 32 << 10
            }
            _ => true,
        }
    }
}

/// Which variant each launch site uses. A site is a kernel's name with the sizes that matter to its speed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choices {
    /// The variant of the sites not listed. Without one, they use the untuned choice for the kind of adapter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub everywhere: Option<Variant>,
    /// The variants of single sites.
    pub sites: BTreeMap<String, Variant>,
}

impl Choices {
    /// One variant at every site.
    pub fn everywhere(variant: Variant) -> Self {
        Self { everywhere: Some(variant), ..Self::default() }
    }

    /// The variant of a site. A choice made on another adapter gives way if this one cannot run it.
    pub fn at(&self, site: &str, limits: &Limits, precision: Precision) -> Variant {
        let untuned = if limits.software { Variant::Wide } else { Variant::Tiled };
        let chosen = self.sites.get(site).copied().or(self.everywhere);
        chosen.filter(|variant| variant.is_eligible(limits, precision)).unwrap_or(untuned)
    }
}
