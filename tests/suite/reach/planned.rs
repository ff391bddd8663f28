//! `reach -f`, `exposure -f` and `kind: expect`, on the sandbox.

use fastrand::Rng;
use serde_json::{Value, json};

use super::serve::{azure_id, gcp_link, scope};
use crate::ec2::seeds;
use crate::support::{PROJECT, Rig};

const MACHINES: &str = include_str!("../../../definitions/aws/machines.yaml");

fn shop() -> Rig {
    let rig = Rig::with_sandbox();
    rig.apply(MACHINES).exits(0);
    rig
}

fn group(name: &str, rule: &str) -> String {
    format!("kind: aws.security_group\nname: {name}\nvpc_id: vpc-0abc\nrules:\n  - {rule}\n")
}

fn expecting(documents: &str, flow: &str) -> String {
    format!("{documents}---\nkind: expect\nflows:\n  - {flow}\n")
}

#[test]
fn a_flow_that_the_change_would_break_stops_the_run_and_names_the_line() {
    let rig = shop();
    let open = group("shop-web", "{ports: 22, cidr_ip: 0.0.0.0/0}");
    let no_ssh = "{deny: 'tcp:22', from: internet, to: all}";
    let words =
        "main.yaml:9:5: tcp:22 from internet to all must be denied, but would be partly allowed";
    rig.assert_refused(&expecting(&open, no_ssh), &[], words);
    rig.check(&expecting(&open, no_ssh))
        .says("the rule tcp:22 from 0.0.0.0/0 (main.yaml:5)");

    let closed = group("shop-db", "{ports: 5433, group_name: shop-web}");
    let needed = "{allow: 'tcp:5432', from: web-1, to: db-1}";
    rig.assert_refused(
        &expecting(&closed, needed),
        &[],
        "no rule allows it (main.yaml:1)",
    );
    rig.assert_refused(
        &expecting(&closed, &needed.replace("db-1", "db-2")),
        &[],
        "no machine that was read is named `db-2`",
    );
    rig.run_on(
        &expecting(&closed, needed),
        &["reach", "tcp:5433", "--from", "shop-web", "--to", "db-1"],
    )
    .exits(0);
    rig.converge(&expecting(&closed, &needed.replace("5432", "5433")));
    rig.run_on(&expecting(&closed, needed), &["delete", "--check"])
        .never_says("must be");
}

#[test]
fn a_change_that_is_not_modelled_gives_unknown_and_a_bystander_does_not() {
    let rig = shop();
    let ask = ["reach", "tcp:443", "--from", "internet", "--to", "web-1"];
    let moved = MACHINES.replace(
        "[\"{{ web.response.group_id }}\"]",
        "[\"{{ db.response.group_id }}\"]",
    );
    rig.run_on(&moved, &ask)
        .exits(1)
        .says("unknown: tcp:443")
        .says("AWS::EC2::Instance");
    rig.run_on(&moved, &["exposure"])
        .exits(0)
        .says("may reach 1 machine");
    let flow = "{allow: 'tcp:443', from: internet, to: web-1}";
    rig.assert_refused(&expecting(&moved, flow), &[], "but that is unknown");

    let waiting = group("new", "{ports: 1, cidr_ip: 10.0.0.0/8}") + "register: new\n---\n";
    let waiting = waiting
        + &group(
            "shop-web",
            "{ports: 1, group_id: '{{ new.response.group_id }}'}",
        );
    rig.run_on(&waiting, &ask)
        .exits(1)
        .says("cannot be worked out before it is applied");

    let queue = "kind: aws.resource\ntype: AWS::SQS::Queue\ndefinition: {QueueName: jobs}\n";
    rig.apply(&expecting(queue, flow)).exits(0);
}

#[test]
fn a_stack_holds_its_prunes_to_the_flows() {
    let rig = shop();
    let stack = "kind: stack\nname: shop\nrecord: records\n---\nkind: aws.s3_bucket\nname: stays\n";
    let acl =
        "kind: aws.network_acl\nname: a\nvpc_id: vpc-0abc\nsubnets: [subnet-0def]\ninbound: []\n";
    rig.apply(&format!("{stack}---\n{acl}")).exits(0);
    let without =
        expecting(stack, "{deny: 'tcp:5432', from: web-1, to: db-1}") + "in: " + &scope("aws");
    rig.run_on(&without, &["apply", "--prune"])
        .exits(2)
        .says("must be denied, but would be allowed");
    rig.apply(&without).exits(0);
}

#[test]
fn mistakes_in_a_flow_are_found_offline() {
    let rig = Rig::new();
    for (document, words) in [
        ("flows: []", "`flows` is empty"),
        (
            "flows: [{from: a, to: b}]",
            "exactly one of `allow` and `deny`",
        ),
        (
            "flows: [{deny: tcp, from: 10.0.0.300, to: b}]",
            "is not an address",
        ),
        (
            "flows: [{deny: tcp, from: a, to: b}]\nin: gcp:a/b",
            "main.yaml:3:5: `gcp:a/b` is not a place to read",
        ),
    ] {
        rig.validate(&format!("kind: expect\n{document}"))
            .exits(2)
            .says(words);
    }
    let good = "kind: expect\nflows: [{deny: 'tcp:{{ port }}', from: a, to: b}]";
    rig.run_on(good, &["render", "--var", "port=22"])
        .exits(0)
        .says("tcp:22");
    rig.run_on(good, &["check", "--var", "port=22"])
        .exits(2)
        .says("add `in:`");
    rig.run(&["exposure"]).exits(2).says("--in aws:REGION");
    rig.run(&["get", "sg-1", "-o", "mermaid"])
        .exits(2)
        .says("is for `exposure`");
    assert!(rig.strays().is_empty());
}

/// Two machines on Azure and two on Google Cloud, one of each with a public address.
fn add_other_clouds(rig: &Rig) {
    let put = |path: &str, properties: Value| {
        let body = json!({"location": "westeurope", "sku": {"name": "Standard"}, "properties": properties});
        rig.sandbox().azure("PUT", path, body).ok();
        json!({"id": path})
    };
    rig.sandbox()
        .azure(
            "PUT",
            "/resourceGroups/g",
            json!({"location": "westeurope"}),
        )
        .ok();
    let nsg = put(&azure_id("networkSecurityGroups", "both"), json!({}));
    let public = put(
        &azure_id("publicIPAddresses", "p"),
        json!({"ipAddress": "198.51.100.1"}),
    );
    let subnet = json!({"name": "s", "properties": {"addressPrefix": "10.1.0.0/24", "networkSecurityGroup": nsg}});
    put(
        &azure_id("virtualNetworks", "n"),
        json!({"addressSpace": {"addressPrefixes": ["10.1.0.0/16"]}, "subnets": [subnet]}),
    );
    let insert = |collection: &str, body| {
        rig.sandbox()
            .gcp(
                "POST",
                &format!("/compute/v1/projects/{PROJECT}/{collection}"),
                body,
            )
            .ok()
    };
    let network = gcp_link("global/networks/default");
    insert(
        "global/routes",
        json!({"name": "out", "network": network, "destRange": "0.0.0.0/0", "nextHopGateway": "default-internet-gateway"}),
    );
    for number in [4, 5] {
        let configuration = json!({"name": "c", "properties": {
            "privateIPAddress": format!("10.1.0.{number}"), "subnet": {"id": azure_id("virtualNetworks", "n/subnets/s")},
            "publicIPAddress": (number == 4).then_some(&public),
        }});
        put(
            &azure_id("networkInterfaces", &format!("a{number}")),
            json!({"ipConfigurations": [configuration], "virtualMachine": {"id": format!("a{number}")}}),
        );
        let interface = json!({"network": network, "networkIP": format!("10.128.0.{number}"), "accessConfigs": [{"natIP": (number == 4).then_some("198.51.100.2")}]});
        insert(
            "zones/us-central1-a/instances",
            json!({"name": format!("g{number}"), "tags": {"items": [format!("t{number}")]}, "networkInterfaces": [interface]}),
        );
    }
}

/// One document of each kind that the model takes in.
fn random_files(rng: &mut Rng) -> String {
    let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let (ports, ranges) = (
        ["80", "81", "80-82"],
        ["0.0.0.0/0", "0.0.0.0/0", "172.31.0.0/16", "10.0.0.0/8"],
    );
    let (states, verbs) = (
        ["present", "present", "present", "absent"],
        ["allow", "allow", "deny"],
    );
    let subnets = [
        "[]",
        "[subnet-0def]",
        "[shop-front]",
        "[subnet-0def, shop-front]",
    ];
    [
        group("shop-web", &format!("{{ports: {}, cidr_ip: {}}}", pick(&ports), pick(&ranges))),
        group("shop-db", &format!("{{ports: {}, group_name: {}}}", pick(&ports), pick(&["shop-web", "shop-db"]))),
        format!(
            "kind: aws.network_acl\nname: a\nvpc_id: vpc-0abc\nstate: {}\nsubnets: {}\noutbound: [{{number: 1, allow: all, to: 0.0.0.0/0}}]\n\
             inbound: [{{number: 1, {}: 'tcp:{}', from: {}}}, {{number: 9, allow: 'tcp:81-65535', from: 0.0.0.0/0}}]\n",
            pick(&states), pick(&subnets), pick(&verbs), pick(&ports), pick(&ranges),
        ),
        format!(
            "kind: aws.route_table\nname: other\nvpc_id: vpc-0abc\nstate: {}\nsubnets: {}\nroutes: {}\n",
            pick(&states), pick(&subnets), pick(&["{}", "{0.0.0.0/0: igw}", "{0.0.0.0/1: igw}"]),
        ),
        format!(
            "kind: azure.nsg\ngroup: g\nname: both\nrules: [{{name: r, priority: 100, access: {}, protocol: tcp, destination_port_range: {}, source_address_prefix: {}}}]\n",
            pick(&verbs), pick(&ports), pick(&ranges),
        ),
        format!(
            "kind: gcp.firewall\nname: r\nstate: {}\nallowed: 'tcp:{}'\nsource_ranges: [{}]\ntarget_tags: [{}]\n",
            pick(&states), pick(&ports), pick(&ranges), pick(&["t4", "t5"]),
        ),
        format!(
            "kind: gcp.firewall_policy\nname: p\nstate: {}\nnetworks: {}\nrules: [{{priority: 1, {}: 'tcp:{}', from: 0.0.0.0/0}}]\n",
            pick(&states), pick(&["[default]", "[default]", "[]"]), pick(&verbs), pick(&ports),
        ),
    ]
    .join("---\n")
}

#[test]
fn the_answers_before_an_apply_are_those_after_it() {
    let rig = shop();
    add_other_clouds(&rig);
    let scopes = ["aws", "azure", "gcp"].map(|cloud| format!("--in={}", scope(cloud)));
    let ask = |files: &[&str]| {
        let run = |command: &[&str]| {
            rig.run(
                &[
                    command,
                    &scopes.each_ref().map(String::as_str),
                    files,
                    &["-o", "json"],
                ]
                .concat(),
            )
            .json()
        };
        let ends = "web-1,db-1,a4,a5,g4,g5,internet";
        let answer = run(&["reach", "tcp:80-82", "--from", ends, "--to", ends]);
        let hops = answer["hops"].as_array().unwrap().iter();
        let hops = Vec::from_iter(
            hops.map(|hop| ["from", "to", "verdict", "part"].map(|field| hop[field].to_string())),
        );
        let exposed = run(&["exposure"])["exposed"].as_array().unwrap().clone();
        (answer["paths"].clone(), hops, exposed)
    };
    // An entry that is partly new is two entries, so they are compared port by port.
    let open = |entries: &[Value], without: &str| {
        let kept = entries.iter().filter(|it| it["change"] != without);
        std::collections::BTreeSet::from_iter(kept.flat_map(|it| {
            let service = it["service"].as_str().unwrap();
            let ports = service
                .strip_prefix("tcp:")
                .unwrap_or("0")
                .split(',')
                .flat_map(|range| {
                    let (first, last) = range.split_once('-').unwrap_or((range, range));
                    first.parse::<u16>().unwrap()..=last.parse().unwrap()
                });
            Vec::from_iter(ports.map(|port| (it["machine"].to_string(), port)))
        }))
    };
    let (mut live, mut changes) = (ask(&[]), 0);
    for seed in seeds(3) {
        let files = random_files(&mut Rng::with_seed(seed));
        rig.write("main.yaml", &files);
        let planned = ask(&["-f", "main.yaml"]);
        assert_eq!(open(&planned.2, "added"), open(&live.2, "-"), "{files}");
        rig.apply(&files).exits(0);
        let after = ask(&[]);
        assert_eq!((&planned.0, &planned.1), (&after.0, &after.1), "{files}");
        assert_eq!(open(&planned.2, "removed"), open(&after.2, "-"), "{files}");
        changes += usize::from(after.0 != live.0);
        live = after;
    }
    assert!(changes > 1);
}

const GUARD: &str = "{kind: aws.network_acl, name: guard, vpc_id: vpc-0abc, subnets: [shop-front], \
    inbound: [{number: 1, deny: 'tcp:22', from: 0.0.0.0/0}, {number: 2, allow: all, from: 0.0.0.0/0}], \
    outbound: [{number: 1, allow: all, to: 0.0.0.0/0}]}\n---\n";

#[test]
fn a_flow_that_a_failed_write_or_a_prune_leaves_open_is_named() {
    let rig = shop();
    let open = group("shop-web", "{ports: 22, cidr_ip: 0.0.0.0/0}");
    let flow = "{deny: 'tcp:22', from: internet, to: all}";
    let refusal =
        json!({"matching": "CreateNetworkAcl", "status": 403, "code": "UnauthorizedOperation"});
    rig.sandbox().set_conditions(json!({"fail": [refusal]}));
    let partly = rig.apply(&expecting(&format!("{GUARD}{open}"), flow));
    partly.exits(2).says("with the run only partly done");

    let stack = "{kind: stack, name: s, record: records}\n---\n";
    rig.apply(&format!("{stack}{GUARD}{open}")).exits(0);
    let exposure = rig.run_on(&format!("{stack}{open}"), &["exposure"]);
    exposure.exits(0).says("guard has left the stack's files");
}

#[test]
fn flows_that_meet_no_machine_get_a_warning_and_a_secret_peer_is_masked() {
    let rig = shop();
    let elsewhere =
        "{kind: expect, in: 'aws:us-east-2', flows: [{deny: 'tcp:22', from: internet, to: all}]}";
    rig.check(elsewhere).exits(0).says("no machine was found");
    let secret = group("shop-web", "{ports: 22, cidr_ip: '{{ my_password }}'}");
    let exposure = rig.run_on(&secret, &["exposure", "--var", "my_password=44.55.66.0/24"]);
    exposure.exits(0).says("tcp:22").never_says("44.55.66");
}
