//! How paths become URLs, and where a token may go.

use serde_json::json;

use super::*;

#[test]
fn every_way_to_write_a_path_reaches_the_same_url() {
    let (mock, rig) = scripted([ok(json!({}))]);
    let (full, version) = (id(NET), "api_version: 2024-05-01");
    for keys in [
        format!("group: shop\npath: {NET}\n{version}"),
        format!("group: shop\npath: {}?api-version=2024-05-01", &NET[1..]),
        format!("group: ''\npath: /resourceGroups/shop{NET}\n{version}"),
        format!("path: {full}\n{version}"),
        format!(
            "group: SHOP\npath: {}{full}?api-version=2024-05-01",
            mock.url()
        ),
    ] {
        rig.check(&format!("kind: azure.resource\nstate: check\n{keys}"))
            .exits(0);
        let request = mock.requests().pop().unwrap();
        assert_eq!(
            (request.path, request.query),
            (full.clone(), "api-version=2024-05-01".into()),
            "{keys}"
        );
    }
}

#[test]
fn a_filtered_list_is_read_to_its_last_page() {
    let rig = shop(&[
        (NSG, json!({})),
        (&format!("{NSG}2"), json!({})),
        (STORE, json!({})),
    ]);
    rig.sandbox().set_conditions(json!({"page_size": 1}));
    let path = "/resources?$filter=resourceType eq 'Microsoft.Network/networkSecurityGroups'";
    let report = rig
        .check_json(&document(path, "state: check"))
        .exits(0)
        .json();
    assert_eq!(
        report["resources"][0]["response"]["value"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn a_list_that_links_to_itself_ends() {
    let (_mock, rig) = scripted([ok(json!({"value": [], "nextLink": "{origin}/again"}))]);
    rig.run(&["get", &id("/resources")])
        .exits(2)
        .says("do not end");
}

#[test]
fn api_versions_are_found_once_for_each_namespace() {
    let rig = shop(&[(NET, network(json!([subnet("app", 1)])))]);
    let paths = [
        NET.to_owned(),
        NSG.to_lowercase(),
        format!("{NET}/subnets/app"),
        format!("{NET}/providers/Microsoft.Authorization/locks/a"),
    ];
    rig.check(
        &paths
            .map(|path| format!("group: shop\npath: {path}\nstate: check\n"))
            .join("---\n"),
    )
    .exits(0);
    let (reads, lookups): (Vec<_>, Vec<_>) = rig
        .sandbox()
        .take_requests()
        .into_iter()
        .partition(|request| request.path.contains("shop"));
    assert_eq!(lookups.len(), 2);
    for read in reads {
        assert_eq!(
            read.param("api-version").unwrap(),
            if read.path.contains("locks") {
                "2022-04-01"
            } else {
                "2024-05-01"
            }
        );
    }
    let mistyped =
        "group: shop\npath: /providers/Microsoft.Network/virtualNetwork/net\ndefinition: {}";
    rig.apply(mistyped)
        .exits(2)
        .says("main.yaml:2")
        .says("did you mean `virtualNetworks`");
}

#[test]
fn a_mistake_gives_its_line_and_sends_nothing() {
    let (mock, rig) = scripted([not_found()]);
    for (yaml, line, says) in [
        (document(NET, ""), 1, "needs a `definition`"),
        (document(NET, "definition: [a]"), 4, "must be a map"),
        (document(NET, "defintion: {}"), 4, "definition"),
        (
            document(NET, "definition: {}\nlists: {a: {purg: true}}"),
            5,
            "purge",
        ),
        (
            document("/Microsoft.Network/virtualNetworks/net", "definition: {}"),
            2,
            "write /providers/Microsoft.Network",
        ),
        (
            document(&format!("{NET}?api-version=2020-01-01"), "definition: {}"),
            2,
            "given twice",
        ),
        (
            document(&id(NET).replace("shop", "other"), "definition: {}"),
            1,
            "says other",
        ),
        (
            format!("kind: azure.resource\npath: {NET}\ndefinition: {{}}"),
            2,
            "needs a `group`",
        ),
    ] {
        rig.apply(&yaml)
            .exits(2)
            .says(&format!("main.yaml:{line}"))
            .says(says);
    }
    assert!(mock.requests().is_empty());
}

#[test]
fn an_odd_name_never_deletes_a_parent() {
    let (mock, rig) = scripted([ok(json!({}))]);
    for name in [
        "", ".", "..", " ", "a/..", "../..", "..\\..", "?", "?a=b", "a?b", "a\n",
    ] {
        rig.apply(&document(&format!("{NET}/subnets/{name}"), "state: absent"))
            .exits(2)
            .says("main.yaml:2");
    }
    for path in [
        "/",
        &format!("{NET}/"),
        &format!("{NET}?a=b/subnets/s"),
        &format!("{}{}/subnets/%2e%2e", mock.url(), id(NET)),
    ] {
        rig.apply(&document(path, "state: absent"))
            .exits(2)
            .says("main.yaml:2");
    }
    for group in ["''", "..", "shop/providers"] {
        rig.apply(&format!("group: {group}\npath: ''\nstate: absent"))
            .exits(2)
            .says("main.yaml:");
    }
    assert!(mock.requests().is_empty());
}

#[test]
fn text_reaches_azure_as_written() {
    let (mock, rig) = holding(json!({"properties": {}}), |_| {});
    let tags = json!({"a&b=c?": "<x y=\"1\">../%41#é*'</x>"});
    rig.apply(&document(
        &format!("{NET}/subnets/a#b %2e&é"),
        &format!("definition: {{tags: {tags}}}"),
    ))
    .exits(0);
    let put = &sent(&mock, "PUT")[0];
    assert_eq!(
        put.path,
        id(&format!("{NET}/subnets/a%23b%20%252e%26%C3%A9"))
    );
    assert_eq!(put.json()["tags"], tags);
}

#[test]
fn control_characters_from_azure_do_not_reach_the_terminal() {
    let (_mock, rig) = scripted([refusal(400, "Bad\u{1b}[2J")]);
    rig.apply(&document(NET, "definition: {}"))
        .exits(2)
        .says("Bad")
        .never_says("\u{1b}");
}

#[test]
fn a_second_server_gets_no_request() {
    let other = Mock::scripted([ok(json!({"status": "Succeeded"}))]);
    let away = format!("{}{}?api-version=2024-05-01", other.url(), id(NET));
    let create = document(NET, "definition: {}");
    for (answers, yaml) in [
        (
            vec![not_found()],
            format!("kind: azure.resource\npath: {away}\nstate: check"),
        ),
        (
            vec![Answer::empty(307).header("location", &away)],
            create.clone(),
        ),
        (
            vec![not_found(), Answer::empty(202).header("location", &away)],
            create.clone(),
        ),
        (
            vec![
                not_found(),
                Answer::empty(201).header("azure-asyncoperation", &away[5..]),
            ],
            create,
        ),
        (
            vec![ok(json!({"value": [], "nextLink": away}))],
            document("/resources", "state: check"),
        ),
    ] {
        let (_home, rig) = scripted(answers);
        rig.apply(&yaml).exits(2);
    }
    scripted([not_found()])
        .1
        .run(&["get", &away])
        .exits(2)
        .says("no token");
    assert!(other.requests().is_empty());
}
