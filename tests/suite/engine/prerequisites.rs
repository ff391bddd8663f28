//! What a document needs must exist or be declared. If not, the run stops before its first write.

use super::*;

/// Adds a document that could be written at once, and must not be.
#[track_caller]
fn assert_nothing_is_written(yaml: &str, missing: &str) {
    let unrelated = aws("Logs::LogGroup", "definition: {LogGroupName: web}");
    rig_with_group().assert_refused(&(unrelated + yaml), &[], missing);
}

#[test]
fn a_raw_resource_needs_its_group() {
    let yaml = identity("app", "", "").replace("group: shop", "group: nowhere");
    assert_nothing_is_written(&yaml, "nowhere");
}

#[test]
fn a_raw_child_needs_its_parent() {
    let yaml = azure(
        "ServiceBus/namespaces/nowhere/queues/orders",
        "definition: {}",
    );
    assert_nothing_is_written(&yaml, "nowhere");
}

#[test]
fn a_subnetwork_needs_its_network() {
    let yaml = "kind: gcp.subnetwork\nname: web\nregion: europe-west1\nnetwork: nowhere\nipv4_range: 10.1.0.0/24";
    assert_nothing_is_written(yaml, "nowhere");
}

const NSG: &str = "kind: azure.nsg\ngroup: shop\nname: web\nrules:\n\
                   - {name: ssh, priority: 100, protocol: tcp, destination_port_range: 22,\n   \
                   source_application_security_groups: bastion}\n---\n";

#[test]
fn an_nsg_needs_the_application_security_groups_that_it_names() {
    assert_nothing_is_written(NSG, "bastion");
}

#[test]
fn an_application_security_group_may_be_declared_or_exist_already() {
    let bastion = azure(
        "Network/applicationSecurityGroups/bastion",
        "definition: {location: westeurope}",
    );
    let rig = rig_with_group();
    rig.converge(&(NSG.to_owned() + &bastion));
    rig.converge(&NSG.replace("name: web", "name: api"));
}

#[test]
fn a_group_whose_when_is_false_does_not_count_as_declared() {
    let yaml = format!("when: 1 > 2\n{GROUP}") + &identity("app", "", "");
    assert_nothing_is_written(&yaml.replace("group: shop", "group: nowhere"), "nowhere");
}

#[test]
fn a_gce_rule_needs_its_network() {
    let yaml = "kind: gcp.firewall\nname: web\nnetwork: nowhere\nallowed: tcp:443\nsource_ranges: 10.0.0.0/8";
    assert_nothing_is_written(yaml, "nowhere");
}

#[test]
fn a_security_group_and_a_route_table_need_their_vpc() {
    for kind in ["aws.security_group", "aws.route_table"] {
        let yaml = format!("kind: {kind}\nname: web\nvpc_id: vpc-0dead");
        assert_nothing_is_written(&yaml, "vpc-0dead");
    }
}
