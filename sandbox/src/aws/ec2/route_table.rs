//! Route tables. Routes and associations are kept as they go on the wire.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::describe::Listing;
use super::{Ec2, GATEWAY, INSTANCE, INTERFACE, Kind, ROUTE_TABLE, SUBNET, VPC, done, key, tags};
use crate::aws::ACCOUNT;
use crate::json::Json;
use crate::stamps;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, require};

const TABLES: Listing = Listing {
    ids: "RouteTableId",
    set: "routeTableSet",
    filters: &[
        ("route-table-id", "id"),
        ("vpc-id", "vpc"),
        ("association.subnet-id", "associations.subnetId"),
        ("association.main", "associations.main"),
    ],
    largest_page: 100,
};

const DESTINATIONS: [&str; 3] = [
    "DestinationCidrBlock",
    "DestinationIpv6CidrBlock",
    "DestinationPrefixListId",
];
/// Each parameter that names a target, and how its ids may start.
const TARGETS: [(&str, &[&str]); 12] = [
    ("GatewayId", &["igw-", "vgw-", "vpce-"]),
    ("NatGatewayId", &["nat-"]),
    ("InstanceId", &["i-"]),
    ("NetworkInterfaceId", &["eni-"]),
    ("VpcPeeringConnectionId", &["pcx-"]),
    ("TransitGatewayId", &["tgw-"]),
    ("EgressOnlyInternetGatewayId", &["eigw-"]),
    ("VpcEndpointId", &["vpce-"]),
    ("LocalGatewayId", &["lgw-"]),
    ("CarrierGatewayId", &["cagw-"]),
    ("CoreNetworkArn", &["arn:"]),
    ("OdbNetworkArn", &["arn:"]),
];

/// The element that shows a parameter's value.
fn element(parameter: &str) -> String {
    let (first, rest) = parameter.split_at_checked(1).unwrap_or_default();
    format!("{}{rest}", first.to_lowercase())
}

fn new_table(vpc: &Value) -> Value {
    let local = |(field, block): (&str, &str)| {
        Some(
            json!({element(field): vpc.get(block)?, "gatewayId": "local", "state": "active", "origin": "CreateRouteTable"}),
        )
    };
    let routes: Value = DESTINATIONS
        .into_iter()
        .zip(["cidr", "ipv6"])
        .filter_map(local)
        .collect();
    json!({"id": ROUTE_TABLE.new_id(), "vpc": vpc["id"], "routes": routes, "associations": [], "tags": {}})
}

fn associate(table: &mut Value, subnet: Option<&str>) -> String {
    let id = format!("rtbassoc-0{}", stamps::hex(16));
    let association = json!({
        "routeTableAssociationId": id, "routeTableId": table["id"], "subnetId": subnet,
        "main": subnet.is_none(), "associationState": {"state": "associated"},
    });
    table.push("associations", association);
    id
}

pub fn add_main(store: &mut Store, region: &str, vpc: &Value) {
    let mut table = new_table(vpc);
    associate(&mut table, None);
    store.put(&key(region, table.text("id")), table);
}

pub fn is_main(table: &Value) -> bool {
    table
        .list("associations")
        .iter()
        .any(|association| association["main"] == true)
}

impl Ec2<'_> {
    pub fn route_table_action(&mut self, action: &str) -> Option<Outcome<Value>> {
        Some(match action {
            "CreateRouteTable" => self.create_table(),
            "DescribeRouteTables" => {
                self.describe(&ROUTE_TABLE, &TABLES, |table| self.table_view(table))
            }
            "DeleteRouteTable" => self.delete_table(),
            "CreateRoute" | "ReplaceRoute" | "DeleteRoute" => self.change_route(action),
            "AssociateRouteTable" => self
                .named(&SUBNET, "SubnetId")
                .and_then(|subnet| self.associate_subnet(&subnet, "associationId")),
            "DisassociateRouteTable" => self.disassociate().and(done()),
            "ReplaceRouteTableAssociation" => self
                .disassociate()
                .and_then(|subnet| self.associate_subnet(&subnet, "newAssociationId")),
            _ => return None,
        })
    }

    fn table(&mut self) -> Outcome<Value> {
        self.load(&ROUTE_TABLE, self.query.required("RouteTableId")?)
    }

    fn create_table(&mut self) -> Outcome<Value> {
        let token = self.query.get("ClientToken");
        let earlier = self
            .all(&ROUTE_TABLE)
            .find(|table| token.is_some_and(|token| table["token"] == token));
        let table = match earlier {
            Some(table) => table.clone(),
            None => {
                let mut table = new_table(self.get(&VPC, self.query.required("VpcId")?)?);
                table.set("token", token);
                self.create(&ROUTE_TABLE, table)?
            }
        };
        Ok(json!({"routeTable": self.table_view(&table), "clientToken": token}))
    }

    fn delete_table(&mut self) -> Outcome<Value> {
        let table = self.table()?;
        let id = table.text("id");
        require!(
            table.list("associations").is_empty(),
            "DependencyViolation",
            "The routeTable '{id}' has dependencies and cannot be deleted."
        );
        self.remove(id)
    }

    fn destination(&self) -> Outcome<(String, String)> {
        let mut given = DESTINATIONS
            .into_iter()
            .filter_map(|field| Some((field, self.query.get(field)?)));
        let (Some((field, text)), None) = (given.next(), given.next()) else {
            return Err(Refusal::bad(
                "InvalidParameterCombination",
                "The request must contain exactly one destination",
            ));
        };
        let destination = match (field, text.parse::<IpNet>()) {
            ("DestinationPrefixListId", _) if text.starts_with("pl-") => text.to_owned(),
            ("DestinationCidrBlock", Ok(block @ IpNet::V4(_)))
            | ("DestinationIpv6CidrBlock", Ok(block @ IpNet::V6(_))) => block.trunc().to_string(),
            _ => {
                return Err(Refusal::bad(
                    "InvalidParameterValue",
                    format!("Value ({text}) for parameter {field} is invalid."),
                ));
            }
        };
        Ok((element(field), destination))
    }

    /// Gateways, instances and interfaces must exist. The sandbox holds no other targets, so their ids are taken on trust.
    fn target(&self, table: &Value) -> Outcome<Value> {
        let mut given = TARGETS
            .into_iter()
            .filter_map(|(field, starts)| Some((field, starts, self.query.get(field)?)));
        let (Some((field, starts, id)), None) = (given.next(), given.next()) else {
            return Err(Refusal::bad(
                "InvalidParameterCombination",
                "The request must contain exactly one target",
            ));
        };
        require!(
            starts.iter().any(|start| id.starts_with(start)),
            "InvalidParameterValue",
            "Invalid value '{id}' for {field}"
        );
        let mut route = json!({element(&field.replace("VpcEndpoint", "Gateway")): id});
        if let Some(kind) = held_kind(id) {
            let target = self.get(kind, id)?;
            require!(
                target["vpc"] == table["vpc"],
                "InvalidParameterValue",
                "route table {} and {id} belong to different networks",
                table.text("id")
            );
            route.fill(&json!({"networkInterfaceId": target["interface"], "instanceId": target["instance"]}));
        }
        Ok(route)
    }

    fn change_route(&mut self, action: &str) -> Outcome<Value> {
        let mut table = self.table()?;
        let (field, destination) = self.destination()?;
        let mut routes = table.list("routes").to_vec();
        let place = routes.iter().position(|route| {
            route[&field] == destination && route["origin"] != "EnableVgwRoutePropagation"
        });
        let old = place.map(|place| routes.remove(place));
        let mut origin = "CreateRoute";
        match (action, &old) {
            ("CreateRoute", Some(_)) => {
                return Err(Refusal::bad(
                    "RouteAlreadyExists",
                    format!("The route identified by {destination} already exists."),
                ));
            }
            // No call makes a propagated route, so a test that needs one says so.
            ("CreateRoute", None) => {
                origin = self
                    .query
                    .get("Origin")
                    .filter(|_| self.world.direct)
                    .unwrap_or(origin)
            }
            (_, None) => {
                return Err(Refusal::bad(
                    "InvalidRoute.NotFound",
                    format!(
                        "no route with destination {destination} in route table {}",
                        table.text("id")
                    ),
                ));
            }
            (_, Some(old)) => origin = old.text("origin"),
        }
        if action == "DeleteRoute" {
            require!(
                origin != "CreateRouteTable",
                "InvalidParameterValue",
                "cannot remove local route {destination} in route table {}",
                table.text("id")
            );
        } else {
            let mut route = json!({field: destination, "state": "active", "origin": origin});
            route.fill(&self.target(&table)?);
            routes.push(route);
        }
        table.set("routes", routes);
        self.save(table);
        done()
    }

    fn holder_of(&self, field: &str, value: &str) -> Option<&Value> {
        self.all(&ROUTE_TABLE).find(|table| {
            table
                .list("associations")
                .iter()
                .any(|association| association[field] == value)
        })
    }

    fn associate_subnet(&mut self, subnet: &str, result: &str) -> Outcome<Value> {
        let mut table = self.table()?;
        require!(
            self.get(&SUBNET, subnet)?["vpc"] == table["vpc"],
            "InvalidParameterValue",
            "Route table and subnet {subnet} belong to different networks"
        );
        require!(
            self.holder_of("subnetId", subnet).is_none(),
            "Resource.AlreadyAssociated",
            "the specified association for route table {} conflicts with an existing association",
            table.text("id")
        );
        let id = associate(&mut table, Some(subnet));
        self.save(table);
        Ok(json!({result: id, "associationState": {"state": "associated"}}))
    }

    /// Returns the subnet that it set free.
    fn disassociate(&mut self) -> Outcome<String> {
        let id = self.query.required("AssociationId")?;
        let missing = || {
            Refusal::bad(
                "InvalidAssociationID.NotFound",
                format!("The association ID '{id}' does not exist"),
            )
        };
        let mut table = self
            .holder_of("routeTableAssociationId", id)
            .ok_or_else(missing)?
            .clone();
        let (ended, kept): (Vec<_>, Vec<_>) = table
            .list("associations")
            .iter()
            .cloned()
            .partition(|association| association["routeTableAssociationId"] == id);
        let subnet = ended
            .first()
            .map_or("", |association| association.text("subnetId"));
        require!(
            !subnet.is_empty(),
            "InvalidParameterValue",
            "cannot disassociate the main route table association {id}"
        );
        table.set("associations", kept);
        self.save(table);
        Ok(subnet.to_owned())
    }

    fn table_view(&self, table: &Value) -> Value {
        let gone = |id: &str| held_kind(id).is_some_and(|kind| self.get(kind, id).is_err());
        let mut view = json!({
            "routeTableId": table["id"], "vpcId": table["vpc"], "ownerId": ACCOUNT, "routeSet": table["routes"],
            "associationSet": table["associations"], "propagatingVgwSet": [], "tagSet": tags::tag_set(table),
        });
        for route in view.list_mut("routeSet") {
            if gone(route.text("gatewayId")) || gone(route.text("networkInterfaceId")) {
                route.set("state", "blackhole");
            }
        }
        view
    }
}

fn held_kind(id: &str) -> Option<&'static Kind> {
    Kind::of(id)
        .filter(|kind| [GATEWAY.prefix, INSTANCE.prefix, INTERFACE.prefix].contains(&kind.prefix))
}
