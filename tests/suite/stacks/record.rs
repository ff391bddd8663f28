//! The record itself: what it holds, what it costs, and what is made of a bad one.

use serde_json::json;

use super::{GROUP, RECORD, STACK, rig, stack, topic};

#[test]
fn it_holds_no_value_and_no_secret() {
    let mut rig = rig();
    let files = stack(&format!(
        "{GROUP}- {{group: shop, path: /providers/Example.Things/things/one, api_version: 2020-01-01, write_only: properties.hidden, \
             lists: {{properties.shared: {{purge: false}}}}, \
             definition: {{location: westeurope, tags: {{a: MARKER-tag, '{{{{ env.DB_PASSWORD }}}}': b}}, \
               properties: {{clientSecret: MARKER-secret, hidden: MARKER-hidden, shared: [MARKER-item], \
                 items: [{{name: '{{{{ env.DB_PASSWORD }}}}', size: MARKER-size}}]}}}}}}\n\
         - {{kind: aws.resource, type: 'AWS::SecretsManager::Secret', match: {{Name: db}}, definition: {{Description: MARKER-text, SecretString: MARKER-aws}}}}\n\
         - {{kind: aws.security_group, name: web, description: MARKER, tags: {{a: MARKER}}, rules: [{{ports: 4321, cidr_ip: 192.0.2.0/24}}]}}\n\
         - {{kind: gcp.resource, api: pubsub, path: 'topics/{{{{ env.DB_PASSWORD }}}}', definition: {{}}}}\n"
    ))
    .replace("record: records", "record: 'gs://records'");
    rig.env("DB_PASSWORD", "MARKER-variable")
        .apply(&files)
        .exits(0)
        .says("its address holds a secret");
    let writes = rig.sandbox().take_writes();
    let records = Vec::from_iter(writes.iter().filter(|write| write.action == "PutObject"));
    assert!(
        records
            .last()
            .unwrap()
            .body
            .contains("/properties/clientsecret")
    );
    for record in records {
        let text = record.body.to_lowercase();
        assert!(
            !["marker", "192.0.2", "westeurope"]
                .iter()
                .any(|it| text.contains(it)),
            "{text}"
        );
    }
}

#[test]
fn a_run_with_nothing_to_do_costs_one_more_request_and_many_members_share_the_writes() {
    let rig = rig();
    let documents = format!(
        "{GROUP}- {{kind: aws.security_group, name: web}}\n\
         - {{kind: gcp.resource, api: pubsub, path: 'topics/t{{{{ item }}}}', loop: '{{{{ range(100) | list }}}}', definition: {{labels: {{a: b}}}}}}\n"
    );
    let files = STACK.replace("records", "'s3://records'") + &documents;
    rig.apply(&files).exits(0);
    let writes = rig
        .sandbox()
        .take_writes()
        .into_iter()
        .filter(|it| it.action == "PutObject");
    assert!((4..8).contains(&writes.count()));
    for command in ["check", "apply"] {
        let [with, without] = [&files, &documents].map(|yaml| {
            rig.run_on(yaml, &[command]).exits(0);
            rig.sandbox().take_requests().len()
        });
        assert_eq!(with, without + 1, "{command}");
    }
}

#[test]
fn one_that_is_damaged_newer_or_another_stacks_stops_the_run() {
    let rig = rig();
    rig.converge(&stack(&topic("old", "")));
    let good = rig.read(RECORD);
    let with_document = |document| {
        let mut record = rig.record();
        let members = record["members"].as_object_mut().unwrap();
        let (_, old) = members
            .iter_mut()
            .find(|(key, _)| key.ends_with("/old"))
            .unwrap();
        old["document"] = document;
        record.to_string()
    };
    let cases = [
        (good[..good.len() / 2].to_owned(), "the record is damaged"),
        (String::new(), "the record is damaged"),
        (good.replace("\"format\":1", "\"format\":2"), "has format 2"),
        (
            good.replace("\"stack\":\"shop\"", "\"stack\":\"other\""),
            "belongs to the stack `other`",
        ),
        (
            with_document(
                json!({"kind": "gcp.resource", "path": "https://elsewhere.example/v1/projects/sandbox/topics/old"}),
            ),
            "elsewhere.example",
        ),
        (
            with_document(
                json!({"kind": "azure.resource", "group": "shop", "path": "", "cascade": true}),
            ),
            "more than an address",
        ),
        (
            with_document(
                json!({"kind": "azure.resource", "group": "shop", "path": "/providers/A.B/c/.."}),
            ),
            "shop.json",
        ),
        (with_document(json!("text")), "more than an address"),
    ];
    for (text, words) in cases {
        rig.write(RECORD, &text);
        rig.assert_stops(&stack(&topic("new", "")), &["apply", "--prune"], words)
            .says("shop.json");
        assert_eq!(rig.read(RECORD), text);
    }
    assert!(rig.strays().is_empty());
}

#[test]
fn a_mistake_in_the_stacks_document_is_found_offline() {
    let rig = rig();
    for (yaml, words) in [
        (STACK.repeat(2), "only one stack"),
        (STACK.replace("shop", "../shop"), "cannot be a stack's name"),
        (
            STACK.replace("records", "'https://elsewhere.example/a'"),
            "main.yaml:1",
        ),
        (STACK.replace("records", "''"), "`record` is empty"),
        (STACK.replace("record:", "recrod:"), "did you mean `record`"),
        (STACK.replace("shop", "'shop-{{ stage }}'"), "stage"),
    ] {
        rig.validate(&yaml).exits(2).says(words);
    }
    rig.run_on(
        &stack("").replace("shop", "'shop-{{ 1 + 1 }}'"),
        &["render"],
    )
    .exits(0)
    .says("name: shop-2");
    rig.run_on(GROUP, &["stack"])
        .exits(2)
        .says("no `kind: stack`");
    assert!(rig.sandbox().take_requests().is_empty());
}

#[test]
fn a_folder_of_records_may_lie_among_the_definitions_and_check_writes_none() {
    let rig = rig();
    rig.write("shop/main.yaml", stack(""));
    rig.run(&["check", "-f", "shop"]).exits(1);
    assert!(!rig.path("shop/records").exists());
    rig.run(&["apply", "-f", "shop"]).exits(0);
    rig.run(&["check", "-f", "shop"]).exits(0);
    let listed = rig.run(&["stack", "-f", "shop"]).exits(0);
    listed
        .says("topics/kept (owned)")
        .says("shop/records/shop.json has 1 member, and is not locked");
}

#[test]
fn it_does_not_spell_a_secret_that_is_a_key_and_a_removed_secret_stays_masked() {
    let rig = rig();
    let files = |tags: &str| {
        stack(&format!(
            "{}- {{kind: aws.resource, type: 'AWS::SQS::Queue', definition: {{QueueName: mail, {tags}}}}}\n\
             - {{group: shop, path: /providers/Example.Things/things/one, api_version: 2024-01-01, secret: [properties.keys], \
                definition: {{location: westeurope, properties: {{keys: {{hunter2key: alice}}}}}}}}\n",
            super::GROUP
        ))
    };
    let tags = "Tags: {\"{{ 'hunt2' | secret }}\": x, token: \"{{ 'hunter2value' | secret }}\"}";
    rig.apply(&files(tags))
        .exits(0)
        .says("cannot record an entry");
    assert!(!rig.read(RECORD).contains("hunt"), "{}", rig.read(RECORD));
    rig.run_on(&files(""), &["check", "--out", "plan.json"])
        .exits(1)
        .never_says("hunter2");
    assert!(!rig.read("plan.json").contains("hunter2"));
}
