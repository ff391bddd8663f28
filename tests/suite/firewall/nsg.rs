//! `azure.nsg` against the sandbox.

use serde_json::{Value, json};

use super::{NSGS, changed_lines, conditions, nsg, rig};
use crate::support::{Rig, SUBSCRIPTION};

const SSH: &str = "name: ssh, priority: 100, protocol: Tcp, source_address_prefix: 10.0.0.0/24, destination_port_range: 22";
const WEB: &str = "name: web, priority: 110, protocol: Tcp, source_address_prefix: Internet, destination_port_range: [80, 443]";

fn live(rig: &Rig) -> Value {
    rig.sandbox()
        .azure("GET", &format!("{NSGS}/web"), Value::Null)
        .ok()
        .json()
}

fn rule_names(rig: &Rig) -> Vec<String> {
    let rules = live(rig)["properties"]["securityRules"].take();
    let name = |rule: &Value| rule["name"].as_str().unwrap().to_owned();
    let mut names: Vec<String> = rules.as_array().unwrap().iter().map(name).collect();
    names.sort();
    names
}

fn add_foreign_rule(rig: &Rig, name: &str, priority: u16) {
    let rule = json!({"properties": {
        "priority": priority, "direction": "Inbound", "access": "Allow", "protocol": "TCP",
        "sourceAddressPrefix": "*", "sourcePortRange": "*",
        "destinationAddressPrefix": "*", "destinationPortRange": "8080",
    }});
    rig.sandbox()
        .azure("PUT", &format!("{NSGS}/web/securityRules/{name}"), rule)
        .ok();
}

fn numbered(count: usize) -> Vec<String> {
    let rule = |n: usize| {
        format!(
            "name: r{n}, priority: {}, protocol: Tcp, source_address_prefix: 10.1.{n}.0/24, destination_port_range: {}",
            200 + n,
            1000 + n
        )
    };
    (0..count).map(rule).collect()
}

fn nsg_of(rules: &[String]) -> String {
    nsg(&rules.iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn a_group_is_created_in_its_resource_groups_location_updated_and_deleted() {
    let rig = rig();
    rig.check(&nsg(&[SSH])).exits(1);
    assert!(rig.sandbox().take_writes().is_empty());
    rig.apply(&nsg(&[SSH])).exits(0);
    assert_eq!(live(&rig)["location"], "westeurope");
    rig.assert_settled(&nsg(&[SSH]));
    rig.apply(&nsg(&[WEB])).exits(0);
    assert_eq!(rule_names(&rig), ["web"]);
    rig.apply(&nsg(&[])).exits(0);
    assert!(rule_names(&rig).is_empty());
    rig.delete(&nsg(&[WEB])).exits(0);
    assert_eq!(rig.sandbox().firewalls()["azure"], json!([]));
    rig.delete(&nsg(&[WEB])).exits(0);
}

#[test]
fn the_diff_of_one_added_rule_shows_that_rule_alone() {
    let rig = rig();
    let mut rules = numbered(40);
    rig.apply(&nsg_of(&rules)).exits(0);
    rules.insert(7, SSH.to_owned());
    let report = rig.check_json(&nsg_of(&rules)).exits(1).json();
    let resource = &report["resources"][0];
    let lines = changed_lines(resource);
    assert_eq!(lines.len(), 1, "{lines:?}");
    assert!(
        lines[0].starts_with('+') && lines[0].contains("source_address_prefix: 10.0.0.0/24"),
        "{lines:?}"
    );
    assert!(
        resource["diff"].as_str().unwrap().lines().count() < 12,
        "{resource}"
    );
}

#[test]
fn twenty_five_more_rules_go_in_one_guarded_put() {
    let rig = rig();
    rig.apply(&nsg_of(&numbered(3))).exits(0);
    let etag = live(&rig)["etag"].as_str().unwrap().to_owned();
    rig.sandbox().take_requests();
    rig.apply(&nsg_of(&numbered(28))).exits(0);
    let writes = rig.sandbox().take_writes();
    assert_eq!(writes.len(), 1);
    assert_eq!(
        (&*writes[0].method, &writes[0].if_match),
        ("PUT", &Some(etag))
    );
    for read_only in [
        "defaultSecurityRules",
        "provisioningState",
        "etag",
        "resourceGuid",
    ] {
        assert!(!writes[0].body.contains(read_only), "{read_only}");
    }
    assert_eq!(rule_names(&rig).len(), 28);
}

#[test]
fn a_rule_that_another_client_adds_meanwhile_survives() {
    let rig = rig();
    rig.apply(&nsg(&[SSH])).exits(0);
    rig.sandbox()
        .set_conditions(conditions(json!({"hold": {"write": 1}})));
    rig.sandbox().take_requests();
    rig.write("main.yaml", nsg(&[SSH, WEB]) + "purge_rules: false");
    let mut run = rig.spawn(&["apply", "-f", "main.yaml"]);
    assert!(rig.sandbox().wait_until_held(&mut run));
    add_foreign_rule(&rig, "theirs", 500);
    rig.sandbox().release();
    assert!(run.wait_with_output().unwrap().status.success());
    assert_eq!(rig.sandbox().take_writes()[0].status, 412);
    assert_eq!(rule_names(&rig), ["ssh", "theirs", "web"]);
}

#[test]
fn foreign_rules_are_purged_or_else_listed_and_their_priorities_respected() {
    let rig = rig();
    rig.apply(&nsg(&[SSH])).exits(0);
    add_foreign_rule(&rig, "theirs", 110);
    let keeping = |rules: &[&str]| nsg(rules) + "purge_rules: no";
    rig.check(&keeping(&[SSH])).exits(0).says("theirs");
    rig.apply(&keeping(&[SSH, WEB]))
        .exits(2)
        .says("main.yaml:6")
        .says("live rule theirs");
    rig.apply("kind: azure.nsg\ngroup: shop\nname: web\ntags: {team: a}")
        .exits(0)
        .says("theirs");
    assert_eq!(rule_names(&rig), ["ssh", "theirs"]);
    rig.apply(&nsg(&[SSH, WEB])).exits(0).says("theirs");
    assert_eq!(rule_names(&rig), ["ssh", "web"]);
}

#[test]
fn other_spellings_of_the_same_rules_change_nothing() {
    let rig = rig();
    let lists = "name: lists, priority: 120, source_address_prefix: [10.0.0.0/8, 1.1.1.1/32], destination_port_range: 80-90";
    rig.apply(&nsg(&[SSH, WEB, lists])).exits(0);
    let respelled = nsg(&[
        "name: LISTS, priority: '120', protocol: '*', source_address_prefixes: '1.1.1.1, 10.1.2.3/8, 10.5.0.0/16', \
         destination_port_ranges: [85-90, [80-86]], destination_address_prefix: any, source_port_range: 0-65535",
        "name: web, priority: 110, protocol: 6, source_address_prefix: [INTERNET], destination_port_range: '443,80', \
         source_application_security_groups: []",
        "name: ssh, priority: 100, protocol: TCP, source_address_prefix: [10.0.0.0/24], destination_port_range: '22', \
         access: allow, direction: inbound, description: ''",
    ]);
    let respelled = respelled.replace("group: shop", "resource_group: SHOP\nlocation: West Europe");
    rig.assert_settled(&respelled);
    rig.check(&respelled)
        .exits(0)
        .says("10.1.2.3/8 has host bits");
}

#[test]
fn a_changed_rule_is_replaced_whole_and_the_rest_of_the_group_survives() {
    let rig = rig();
    let plural = "name: a, priority: 100, source_address_prefix: [10.0.0.0/24, 10.0.2.0/24], source_port_range: [1, 3], description: old";
    rig.apply(&nsg(&[plural])).exits(0);
    let mut theirs = live(&rig);
    theirs["tags"] = json!({"Owner": "them"});
    theirs["properties"]["flushConnection"] = true.into();
    rig.sandbox()
        .azure("PUT", &format!("{NSGS}/web"), theirs)
        .ok();

    let singular = nsg(&["name: a, priority: 100, source_address_prefix: VirtualNetwork"]);
    rig.apply(&format!("{singular}tags: {{cost: 10}}")).exits(0);
    let group = live(&rig);
    let rule = &group["properties"]["securityRules"][0]["properties"];
    assert_eq!(
        (&rule["sourceAddressPrefixes"], &rule["sourcePortRange"]),
        (&json!([]), &json!("*"))
    );
    assert_eq!(rule["description"], Value::Null);
    assert_eq!(group["properties"]["flushConnection"], true);
    assert_eq!(group["tags"], json!({"Owner": "them", "cost": "10"}));
    rig.assert_settled(&format!("{singular}tags: {{owner: them}}"));
    rig.apply(&format!("{singular}tags: {{cost: 10}}\npurge_tags: true"))
        .exits(0);
    assert_eq!(live(&rig)["tags"], json!({"cost": "10"}));
}

#[test]
fn a_bad_rule_anywhere_means_no_write_at_all() {
    let rig = rig();
    let long = format!(
        "priority: 200, access: Deny, description: {}",
        "x".repeat(141)
    );
    for (rule, reason) in [
        ("priority: 200", "names no source"),
        ("priority: 200, source_address_prefix: []", "is empty"),
        (
            "priority: 200, source_address_prefix: '*', destination_address_prefix: ''",
            "is empty",
        ),
        (
            "priority: 200, source_address_prefix: '*', destination_port_range: []",
            "is empty",
        ),
        ("priority: 100, access: Deny", "both have priority 100"),
        ("priority: 99, access: Deny", "100 to 4096"),
        (
            "priority: 200, source_address_prefix: 10.0.0.0/33",
            "0 to 32",
        ),
        (
            "priority: 200, source_address_prefix: [Internet, 10.0.0.0/8]",
            "cannot be in a list",
        ),
        (
            "priority: 200, source_address_prefix: [10.0.0.0/8, '::/0']",
            "mixes address families",
        ),
        (
            "priority: 200, source_address_prefix: '::/0', destination_address_prefix: 10.0.0.4",
            "mixes address families",
        ),
        (
            "priority: 200, source_address_prefix: '*', source_application_security_groups: a",
            "not both",
        ),
        (
            "priority: 200, source_application_security_groups: /subscriptions/s/resourceGroups/g",
            "not the id",
        ),
        (
            "priority: 200, access: Deny, protocol: gre",
            "Tcp, Udp, Icmp, Esp, Ah",
        ),
        (
            "priority: 200, access: Deny, destination_port_range: 65536",
            "not a port",
        ),
        (
            "priority: 200, access: Deny, source_address_prefix: Intenet",
            "did you mean `Internet`",
        ),
        (&long, "140 characters"),
    ] {
        let good = nsg(&[SSH]).replace("name: web", "name: good");
        let file = format!("{}---\n{good}", nsg(&[SSH, &format!("name: bad, {rule}")]));
        rig.apply(&file).exits(2).says("main.yaml:6").says(reason);
    }
    rig.apply(&nsg(&[SSH, "name: SSH, priority: 200, access: Deny"]))
        .exits(2)
        .says("also named");
    rig.apply(&nsg(&["name: no ssh, priority: 200, access: Deny"]))
        .exits(2)
        .says("as a name");
    rig.apply("kind: azure.nsg\ngroup: shop\nname: web\nrules:")
        .exits(2)
        .says("has no value");
    rig.apply(&nsg(&[SSH]).replace("shop", "nowhere"))
        .exits(2)
        .says("does not exist");
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn application_security_groups_and_the_resource_group_are_made_first_and_deleted_last() {
    let rig = rig();
    let id = format!(
        "/subscriptions/{SUBSCRIPTION}/resourcegroups/NEW/providers/Microsoft.Network/applicationSecurityGroups/APP"
    );
    let file = |group: &str| {
        let rule = format!(
            "name: db, priority: 100, protocol: Esp, source_application_security_groups: {group}"
        );
        nsg(&[&rule]).replace("shop", "new")
            + "---\ngroup: new\npath: /providers/Microsoft.Network/applicationSecurityGroups/app\ndefinition: {location: westus}\n\
               ---\ngroup: new\npath: ''\ndefinition: {location: westus}"
    };
    rig.check(&file("app"))
        .exits(1)
        .says("source_application_security_groups: app");
    rig.apply(&file("app")).exits(0);
    assert_eq!(rig.sandbox().firewalls()["azure"][0]["location"], "westus");
    rig.assert_settled(&file(&id));
    rig.delete(&file("app")).exits(0);
}

#[test]
fn another_location_needs_replace() {
    let rig = rig();
    rig.apply(&nsg(&[SSH])).exits(0);
    let moved = nsg(&[SSH]) + "location: westus\n";
    rig.apply(&moved).exits(2).says("replace: true");
    let report = rig.apply_json(&(moved + "replace: true")).exits(0).json();
    assert_eq!(report["resources"][0]["action"], "replace");
    assert_eq!(live(&rig)["location"], "westus");
    assert_eq!(rule_names(&rig), ["ssh"]);
}

#[test]
fn one_request_reads_one_group_or_all_of_a_resource_group() {
    let rig = rig();
    rig.sandbox().set_conditions(json!({"operation_ms": 0}));
    let many = nsg(&[SSH, WEB]).replace(
        "\nname: web",
        "\nname: 'g{{ item }}'\nloop: '{{ range(40) | list }}'",
    );
    let one = nsg(&[SSH, WEB]).replace("\nname: web", "\nname: g7");
    rig.apply(&many).exits(0);
    for file in [&many, &one] {
        rig.sandbox().take_requests();
        rig.check(file).exits(0);
        assert_eq!(rig.sandbox().take_requests().len(), 1);
    }
    rig.apply(&one.replace("22", "23")).exits(0);
    rig.sandbox().take_requests();
    rig.apply(&many).exits(0);
    let requests = rig.sandbox().take_requests();
    let methods: Vec<&str> = requests
        .iter()
        .filter(|request| !request.poll)
        .map(|request| &*request.method)
        .collect();
    assert_eq!(methods, ["GET", "PUT", "GET"]);
    rig.sandbox().set_conditions(json!({"page_size": 15}));
    rig.check(&many).exits(0);
    assert_eq!(rig.sandbox().take_requests().len(), 3);
}

#[test]
fn state_check_shows_drift_and_unmanaged_finds_groups_that_no_file_defines() {
    let rig = rig();
    rig.apply(&nsg(&[SSH])).exits(0);
    rig.sandbox().take_requests();
    rig.apply(&(nsg(&[WEB]) + "state: check"))
        .exits(0)
        .says("Internet");
    rig.check("kind: azure.nsg\ngroup: shop\nname: web\nstate: check")
        .exits(0);
    rig.run_on(&nsg(&[SSH]), &["check", "--unmanaged"]).exits(0);
    rig.sandbox()
        .azure(
            "PUT",
            &format!("{NSGS}/stray"),
            json!({"location": "westeurope"}),
        )
        .ok();
    rig.run_on(&nsg(&[SSH]), &["check", "--unmanaged"])
        .exits(1)
        .says("stray");
    assert!(rig.sandbox().take_writes().is_empty());
}
