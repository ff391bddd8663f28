//! Finds a VPC by its id or Name tag, or the default one.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::text::parse_id;
use crate::aws::api::Api;
use crate::aws::xml::Element;
use crate::aws::{Client, tagging};
use crate::error::{Error, Result};

/// A VPC as a document names it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VpcName {
    Id(String),
    Tag(String),
    Default,
}

#[derive(Debug)]
pub(crate) struct Vpc {
    pub id: String,
    name: Option<String>,
    is_default: bool,
    pub has_ipv6: bool,
}

/// The VPCs of each location. They are read again only when one that is asked for is not among them.
#[derive(Default)]
pub(crate) struct Vpcs(Mutex<HashMap<String, Arc<[Vpc]>>>);

impl Client<'_> {
    pub async fn vpcs(self, wanted: &[&VpcName]) -> Result<Arc<[Vpc]>> {
        let (Vpcs(cache), key) = (&self.aws.vpcs, self.location.key());
        let known = cache.lock().await.get(&key).cloned();
        let has_all = |vpcs: &Arc<[Vpc]>| wanted.iter().all(|name| name.find(vpcs).is_ok());
        if let Some(vpcs) = known.filter(has_all) {
            return Ok(vpcs);
        }
        let query = Api::EC2.query("DescribeVpcs");
        let vpcs: Arc<[Vpc]> = self.list(&query, "vpcSet", Vpc::read).await?.into();
        cache.lock().await.insert(key, vpcs.clone());
        Ok(vpcs)
    }
}

impl Vpc {
    fn read(item: &Element) -> Result<Self> {
        let name = tagging::from_ec2(item).remove("Name");
        let is_associated =
            |block: &Element| block.text_at("ipv6CidrBlockState/state") == Some("associated");
        Ok(Self {
            id: item.required("vpcId")?,
            name: name.filter(|name| !name.is_empty()),
            is_default: item.is_true("isDefault"),
            has_ipv6: item.items("ipv6CidrBlockAssociationSet").any(is_associated),
        })
    }

    /// The ways to name it other than by its id.
    pub fn aliases(&self) -> impl Iterator<Item = VpcName> {
        let name = self.name.clone().map(VpcName::Tag);
        name.into_iter()
            .chain(self.is_default.then_some(VpcName::Default))
    }
}

impl VpcName {
    pub fn parse(written: Option<&str>) -> Self {
        let Some(written) = written else {
            return Self::Default;
        };
        // Names such as `vpc-db` and `vpc-1` are common, and are no ids.
        let id =
            parse_id("vpc-", written).filter(|id| id.len() >= 8 && id.contains(char::is_numeric));
        id.map_or_else(|| Self::Tag(written.trim().to_owned()), Self::Id)
    }

    pub fn find<'a>(&self, vpcs: &'a [Vpc]) -> Result<&'a Vpc> {
        let is_named = |vpc: &&Vpc| match self {
            Self::Id(id) => vpc.id == *id,
            Self::Tag(name) => vpc.name.as_ref() == Some(name),
            Self::Default => vpc.is_default,
        };
        match vpcs.iter().filter(is_named).collect::<Vec<_>>().as_slice() {
            [vpc] => Ok(vpc),
            [] => {
                let error = Error::missing(format!("{self} does not exist in this region"))
                    .hint("set `vpc_id` to a VPC's id or Name tag, and check the region");
                Err(match self {
                    Self::Tag(name) => {
                        error.suggest(name, vpcs.iter().filter_map(|vpc| vpc.name.as_deref()))
                    }
                    _ => error,
                })
            }
            several => {
                let ids: Vec<&str> = several.iter().map(|vpc| vpc.id.as_str()).collect();
                Err(
                    Error::input(format!("{self} could be any of {}", ids.join(", ")))
                        .hint("set `vpc_id` to one of these ids"),
                )
            }
        }
    }
}

impl fmt::Display for VpcName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "the VPC {id}"),
            Self::Tag(name) => write!(f, "the VPC named `{name}`"),
            Self::Default => f.write_str("the default VPC"),
        }
    }
}
