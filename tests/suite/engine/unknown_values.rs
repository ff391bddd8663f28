//! One unknown value leaves the rest of its document checked.

use super::*;

/// The query of `docs/ci.md`.
const OPENS_TO_THE_INTERNET: &str = "resources[].traffic.opened[] | [?internet] | length(@) > `0`";

/// The next three each open port 22 to everyone, and hold one value that comes from a new resource.
fn security_group() -> String {
    vpc("shop", "10.1.0.0/16", "")
        + "kind: aws.security_group\nname: web\nvpc_id: '{{ vpc.response.VpcId }}'\n\
           rules: [{ports: 22, cidr_ip: 0.0.0.0/0}]\n"
}

fn nsg() -> String {
    identity("new", "", "register: new")
        + "kind: azure.nsg\ngroup: shop\nname: web\ntags: {owner: '{{ new.response.properties.clientId }}'}\n\
           rules: [{name: ssh, priority: 100, protocol: tcp, destination_port_range: 22, source_address_prefix: '*'}]\n"
}

fn gce_rule() -> String {
    identity("new", "", "register: new")
        + "kind: gcp.network\nname: shop\nmode: custom\n---\n\
           kind: gcp.firewall\nname: web\nnetwork: shop\ndescription: '{{ new.response.properties.clientId }}'\n\
           allowed: tcp:22\nsource_ranges: 0.0.0.0/0\n"
}

#[track_caller]
fn assert_traffic_is_shown(yaml: &str) {
    let rig = rig_with_group();
    let query = rig.run_on(yaml, &["check", "--query", OPENS_TO_THE_INTERNET]);
    assert_eq!(query.exits(1).stdout.trim(), "true");
    rig.check(yaml).exits(1).says("opens tcp:22 from");
    rig.converge(yaml);
}

#[track_caller]
fn assert_expect_is_checked(yaml: &str) {
    let yaml = format!("{yaml}expect: [{{deny: 'tcp:22', from: internet}}]");
    rig_with_group().assert_refused(&yaml, &[], "does not hold");
}

#[test]
fn a_security_group_in_a_new_vpc_shows_what_it_opens() {
    assert_traffic_is_shown(&security_group());
}

#[test]
fn an_nsg_with_an_unknown_tag_shows_what_it_opens() {
    assert_traffic_is_shown(&nsg());
}

#[test]
fn a_gce_rule_with_an_unknown_description_shows_what_it_opens() {
    assert_traffic_is_shown(&gce_rule());
}

#[test]
fn a_security_group_in_a_new_vpc_is_held_to_its_expect() {
    assert_expect_is_checked(&security_group());
}

#[test]
fn an_nsg_with_an_unknown_tag_is_held_to_its_expect() {
    assert_expect_is_checked(&nsg());
}

#[test]
fn a_gce_rule_with_an_unknown_description_is_held_to_its_expect() {
    assert_expect_is_checked(&gce_rule());
}

fn queue() -> String {
    aws("SQS::Queue", "register: q\ndefinition: {QueueName: jobs}")
}

fn queue_and_parameter(properties: &str) -> String {
    queue() + &aws("SSM::Parameter", &format!("definition: {{{properties}}}"))
}

#[test]
fn a_missing_required_property_is_found_beside_an_unknown_value() {
    let yaml = queue_and_parameter("Name: queue, Value: '{{ q.response.Arn }}'");
    Rig::with_sandbox().assert_refused(&yaml, &[], "Type");
}

#[test]
fn a_missing_required_property_is_found_beside_an_unknown_name() {
    let yaml = queue_and_parameter("Name: '{{ q.response.Arn | to_uuid }}', Value: queue");
    Rig::with_sandbox().assert_refused(&yaml, &[], "Type");
}

#[test]
fn a_misspelt_filter_is_found_although_its_input_is_unknown() {
    let yaml =
        queue_and_parameter("Name: queue, Type: String, Value: '{{ q.response.Arn | uper }}'");
    Rig::with_sandbox().assert_refused(&yaml, &[], "uper");
}

#[test]
fn a_result_field_that_the_aws_schema_lacks_is_found_before_the_resource_exists() {
    let rig = Rig::with_sandbox();
    let yaml = queue_and_parameter("Name: queue, Type: String, Value: '{{ q.response.ARN }}'");
    rig.assert_refused(&yaml, &[], "ARN");
    rig.converge(&yaml.replace("ARN", "Arn"));
}

#[test]
fn a_result_field_that_the_google_schema_lacks_is_found_before_the_resource_exists() {
    let rig = rig_with_group();
    let yaml = "kind: gcp.resource\napi: compute\npath: global/addresses/front\nregister: front\ndefinition: {}\n---\n"
        .to_owned()
        + &identity("app", "ip: '{{ front.response.adress }}'", "");
    rig.assert_refused(&yaml, &[], "adress");
    rig.converge(&yaml.replace("adress", "address"));
}

fn queue_and_topic(name: &str, definition: &str) -> String {
    format!(
        "{}kind: gcp.resource\napi: pubsub\npath: 'topics/{name}'\ndefinition: {definition}\n",
        queue()
    )
}

#[test]
fn a_misspelt_google_field_is_found_beside_an_unknown_value() {
    let definition =
        "{labels: {queue: '{{ q.response.Arn | to_uuid }}'}, messageRetentionDuraton: 600s}";
    Rig::with_sandbox().assert_refused(
        &queue_and_topic("jobs", definition),
        &[],
        "messageRetentionDuraton",
    );
}

#[test]
fn a_misspelt_google_field_is_found_although_the_path_is_unknown() {
    let yaml = queue_and_topic(
        "t-{{ q.response.Arn | to_uuid }}",
        "{messageRetentionDuraton: 600s}",
    );
    Rig::with_sandbox().assert_refused(&yaml, &[], "messageRetentionDuraton");
}

#[test]
fn check_says_that_a_document_with_an_unknown_when_will_fail_if_it_runs() {
    let moved = format!(
        "when: q.response.Arn == 'another'\n{}",
        GROUP.replace("westeurope", "northeurope")
    );
    let rig = rig_with_group();
    let yaml = queue() + &moved;
    rig.check(&yaml)
        .exits(1)
        .says("not known yet")
        .says("it will fail");
    assert_eq!(actions(&rig.converge(&yaml).json()), ["create", "skipped"]);
}
