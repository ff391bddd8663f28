//! Reads a VPC's network ACLs, and the subnets that their documents name.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::entry::{Entries, fullest};
use super::{DEFAULT_QUOTA, NetworkAcl, Spec};
use crate::aws::Client;
use crate::aws::api::Api;
use crate::aws::location::Location;
use crate::aws::named::{self, NAME_TAG, Named};
use crate::aws::tagging::{self, Tags};
use crate::aws::typed::{self, Described};
use crate::aws::xml::Element;
use crate::engine::{Document, Exported, Kind};
use crate::error::{Cause, Error, Result};
use crate::firewall::Direction;

#[derive(Debug, Clone, Default)]
pub(super) struct Acl {
    /// Empty for one that is yet to be created.
    pub id: String,
    pub vpc: String,
    pub is_default: bool,
    pub entries: Entries,
    /// Each subnet's id with that of its association.
    pub subnets: BTreeMap<String, String>,
    pub tags: Tags,
}

impl Acl {
    fn from_xml(item: &Element) -> Result<Self> {
        let link = |link: &Element| {
            Ok((
                link.required("subnetId")?,
                link.required("networkAclAssociationId")?,
            ))
        };
        Ok(Self {
            id: item.required("networkAclId")?,
            vpc: item.required("vpcId")?,
            is_default: item.is_true("default"),
            entries: Entries::from_xml(item)?,
            subnets: item
                .items("associationSet")
                .map(link)
                .collect::<Result<_>>()?,
            tags: tagging::from_ec2(item),
        })
    }

    pub fn name(&self) -> Option<&str> {
        self.tags.get(NAME_TAG).map(String::as_str)
    }

    /// What a message calls it.
    pub fn title(&self) -> &str {
        match self.is_default {
            true => "the VPC's default ACL",
            false => self.name().unwrap_or(&self.id),
        }
    }

    pub fn view(&self) -> Value {
        let mut tags = self.tags.clone();
        let name = tags.remove(NAME_TAG);
        typed::view(json!({
            "name": name,
            "vpc_id": self.vpc,
            "subnets": Vec::from_iter(self.subnets.keys()),
            "inbound": self.entries.view(Direction::Inbound),
            "outbound": self.entries.view(Direction::Outbound),
            "tags": tagging::own(&tags),
        }))
    }

    pub fn response(&self) -> Value {
        typed::extended(
            self.view(),
            json!({"id": self.id, "default": self.is_default}),
        )
    }

    /// As a document writes it, with its lists even when they are empty, so that what is added later is noticed.
    pub fn keys(&self, quota: usize) -> Value {
        let mut keys = self.view();
        for key in ["subnets", "inbound", "outbound"] {
            if keys[key].is_null() {
                keys[key] = json!([]);
            }
        }
        let needed = Direction::BOTH.map(|direction| fullest(self.entries.of(direction)) + 1);
        let quota = needed.into_iter().fold(quota, usize::max);
        if quota != DEFAULT_QUOTA {
            keys["rule_quota"] = quota.into();
        }
        keys
    }

    pub fn exported(&self, location: &Location, others: &[Self]) -> Result<Exported> {
        let is_namesake = |other: &Self| {
            other.id != self.id && other.vpc == self.vpc && other.name() == self.name()
        };
        let is_shared = others.iter().any(is_namesake);
        named::require_own_name(&self.id, &self.vpc, self.name(), is_shared)?;
        let mut exported = typed::exported(NetworkAcl::NAME, location, self.keys(DEFAULT_QUOTA));
        exported.name = format!("{}-{}", exported.name, self.vpc);
        Ok(exported)
    }
}

#[derive(Default)]
pub(crate) struct Vpc {
    pub(super) id: String,
    /// Says that there is no such VPC, which is a mistake only for an ACL that is to exist.
    pub(super) missing: Option<Error>,
    pub(super) acls: Vec<Acl>,
    pub(super) subnets: Vec<Named>,
}

impl Vpc {
    pub(super) fn find(&self, document: &Document<Spec>) -> Result<Option<&Acl>> {
        let name = &document.spec.name;
        let named = Vec::from_iter(self.acls.iter().filter(|acl| acl.name() == Some(name)));
        if named.len() < 2 {
            return Ok(named.first().copied());
        }
        let ids = Vec::from_iter(named.iter().map(|acl| acl.id.as_str())).join(", ");
        let message = format!("{} network ACLs are named `{name}`: {ids}", named.len());
        let error = document.source.node.error("name", message);
        Err(error.hint("rename or delete all but one"))
    }

    pub(super) fn default_acl(&self) -> Result<&Acl> {
        let found = self.acls.iter().find(|acl| acl.is_default);
        found.ok_or_else(|| Error::failed(format!("EC2 lists no default ACL for {}", self.id)))
    }

    /// The ACL that a subnet has now, and the id of that association.
    pub(super) fn holder(&self, subnet: &str) -> Result<(&Acl, &String)> {
        let found = (self.acls.iter()).find_map(|acl| Some((acl, acl.subnets.get(subnet)?)));
        found.ok_or_else(|| Error::missing(format!("EC2 lists no ACL for {subnet} yet")))
    }
}

pub(super) async fn acls(client: Client<'_>, vpc: Option<&str>) -> Result<Vec<Acl>> {
    let mut query = Api::EC2
        .query("DescribeNetworkAcls")
        .with("MaxResults", 100);
    if let Some(vpc) = vpc {
        query = query.filter("vpc-id", [vpc]);
    }
    client.list(&query, "networkAclSet", Acl::from_xml).await
}

/// The documents are those of one VPC.
pub(super) async fn read(client: Client<'_>, documents: &[Document<Spec>]) -> Result<Vpc> {
    let name = &Document::only(documents)?.spec.vpc;
    let id = match name.find(&client.vpcs(&[name]).await?) {
        Err(error) if error.cause() == Cause::Missing => {
            return Ok(Vpc {
                missing: Some(error),
                ..Vpc::default()
            });
        }
        found => found?.id.clone(),
    };
    let names_subnets = |it: &Document<Spec>| it.spec.subnets.iter().flatten().next().is_some();
    let subnets = async {
        match documents.iter().any(names_subnets) {
            true => client.subnets(&id).await,
            false => Ok(Vec::new()),
        }
    };
    let (mut acls, subnets) = tokio::try_join!(acls(client, Some(&id)), subnets)?;
    acls.retain(|acl| acl.vpc == id);
    Ok(Vpc {
        id,
        missing: None,
        acls,
        subnets,
    })
}

/// `which` is an ACL's id, a VPC's id with `/NAME`, or a name alone.
pub(in crate::aws) async fn describe(
    client: Client<'_>,
    which: Option<&str>,
) -> Result<Vec<Described>> {
    let acls = acls(client, None).await?;
    let is_meant = |acl: &&Acl| named::is_meant(which, &acl.id, &acl.vpc, acl.name());
    let described = |acl: &Acl| Described {
        response: acl.response(),
        exported: acl.exported(client.location, &acls),
    };
    Ok(acls.iter().filter(is_meant).map(described).collect())
}
