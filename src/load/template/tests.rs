use serde_json::json;

use super::*;
use crate::load::{More, UnknownPaths};

fn fill(variables: &Variables, template: &str) -> Result<Value> {
    Ok(variables.fill(template, &Place::whole("test"))?.to_json())
}

fn variables() -> Variables {
    let mut variables = Variables::new(Arc::new(Secrets::new(false)));
    variables.set("name", json!("Shop").into());
    variables.set("sneaky", json!("{{ name }}").into());
    variables.set("ports", json!([80, 443]).into());
    let keys =
        json!({"failed": false, "response": {"primaryKey": "s3cret-key", "keyName": "root"}});
    variables.set("keys", keys.into());
    let response = Partial::pending(&json!({"id": "/a/b"}), &UnknownPaths::default(), More::Any);
    variables.set(
        "new",
        Partial::map([("changed", true.into()), ("response", response)]),
    );
    variables
}

#[test]
fn expressions_give_what_their_users_expect() {
    for (template, expected) in [
        ("{{ ports }}", json!([80, 443])),
        ("{{ ports + [22] }}", json!([80, 443, 22])),
        ("{{ ports[-1] }}", json!(443)),
        (
            "{{ [ports, [[22]], none] | flatten }}",
            json!([80, 443, 22]),
        ),
        (
            "{{ name | lower }}-{{ ports | length }}\n",
            json!("shop-2\n"),
        ),
        ("{{ sneaky }}", json!("{{ name }}")),
        ("{{ {'a': {'b': '}}'}} }}", json!({"a": {"b": "}}"}})),
        (
            "${#list[@]} {% x %} {{ 1 == 1 }}",
            json!("${#list[@]} {% x %} true"),
        ),
        ("{{ keys.nothing.deeper | default('x') }}", json!("x")),
        (
            "{{ keys is failed }} {{ new is changed }}",
            json!("false true"),
        ),
        (
            "{{ [{'n': 1}, {'n': 2}] | selectattr('n', 'equalto', 2) | list }}",
            json!([{"n": 2}]),
        ),
        (
            "{{ {'a': 1, 'b': 1} | combine({'b': 2}) }}",
            json!({"a": 1, "b": 2}),
        ),
        (
            r"{{ name | regex_replace('^S(.*)', '$\\1') }}",
            json!("$hop"),
        ),
        // From Python's uuid5.
        (
            "{{ 'example.com' | to_uuid }}",
            json!("ae780c3a-a3ab-53c2-bfb4-098da300b3fe"),
        ),
        ("{{ new.response.id }}", json!("/a/b")),
        (
            "x{{ new.response.properties.host | b64encode }}",
            json!("x(known after apply)"),
        ),
        ("{{ new.response.host | default('guess') }}", json!(UNKNOWN)),
        (&protect("a {{ b }} {{{"), json!("a {{ b }} {{{")),
    ] {
        assert_eq!(
            fill(&variables(), template).unwrap(),
            expected,
            "{template}"
        );
    }
}

#[test]
fn mistakes_are_named() {
    for (template, expected) in [
        ("{{ nmae }}", "did you mean `name`"),
        ("{{ nothing == 1 }}", "`nothing` is not defined"),
        (
            "{{ keys.response.primarykey }}",
            "did you mean `primaryKey`",
        ),
        ("{{ keys.nothing == 1 }}", "`keys` has no `nothing`"),
        ("{{ keys.nothing | lower }}", "`keys` has no `nothing`"),
        ("{{ [keys.nothing] }}", "`keys` has no `nothing`"),
        ("{{ name", "never closed"),
        ("{{ name | shout }}", "shout"),
        ("a{{ none }}", "is null"),
        ("{{ range(100000) | list * 1000 }}", "too large"),
    ] {
        let error = fill(&variables(), template).unwrap_err().to_string();
        assert!(error.contains(expected), "{template}: {error}");
    }
}

#[test]
fn what_is_made_of_a_secret_is_secret() {
    let variables = variables();
    for template in [
        "{{ keys.response.primaryKey | b64encode }}",
        "{{ name | secret | upper }}",
        "pin-{{ 123 | secret }}",
    ] {
        let value = fill(&variables, template).unwrap();
        assert!(
            variables.secrets.holds(value.as_str().unwrap()),
            "{template}"
        );
    }
    fill(&variables, "{{ keys.response }}").unwrap();
    assert!(!variables.secrets.holds("root"));
}

/// The ranges and hosts are the examples in Terraform's manual, and the edges of each family.
#[test]
fn filters_compute_ranges_hosts_products_digests_and_merges() {
    for (expression, expected) in [
        ("'172.16.0.0/12' | cidrsubnet(4, 2)", json!("172.18.0.0/16")),
        (
            "'10.1.2.0/24' | cidrsubnet('4', '15')",
            json!("10.1.2.240/28"),
        ),
        (
            "'fd00:fd12:3456:7890::/56' | cidrsubnet(16, 162)",
            json!("fd00:fd12:3456:7800:a200::/72"),
        ),
        ("'::/0' | cidrsubnet(0, 0)", json!("::/0")),
        ("'0.0.0.0/0' | cidrsubnet(32, 257)", json!("0.0.1.1/32")),
        ("'10.12.112.0/20' | cidrhost(268)", json!("10.12.113.12")),
        ("'10.0.0.0/24' | cidrhost(-1)", json!("10.0.0.255")),
        ("'10.0.0.0/24' | cidrhost(-256)", json!("10.0.0.0")),
        (
            "'fd00:fd12:3456:7890:00a2::/72' | cidrhost(34)",
            json!("fd00:fd12:3456:7890::22"),
        ),
        (
            "['a', 'b'] | product(ports)",
            json!([["a", 80], ["a", 443], ["b", 80], ["b", 443]]),
        ),
        ("ports | product([])", json!([])),
        (
            "'abc' | hash",
            json!("a9993e364706816aba3e25717850c26c9cd0d89d"),
        ),
        ("('abc' | hash('SHA256'))[:8]", json!("ba7816bf")),
        (
            "{'a': {'b': 1}} | combine({'a': {'c': 2}})",
            json!({"a": {"c": 2}}),
        ),
        (
            "{'a': {'b': 1, 'l': [1]}} | combine({'a': {'c': 2, 'l': [2]}}, recursive=true)",
            json!({"a": {"b": 1, "l": [2], "c": 2}}),
        ),
        (
            "file | default('a name like any other')",
            json!("a name like any other"),
        ),
    ] {
        let value = fill(&variables(), &format!("{{{{ {expression} }}}}"));
        assert_eq!(value.unwrap(), expected, "{expression}");
    }
    for (expression, message) in [
        (
            "'10.0.0.0/24' | cidrsubnet(9, 0)",
            "0 to 8 bits longer, not 9",
        ),
        (
            "'10.0.0.0/24' | cidrsubnet(2, 4)",
            "the subnets 0 to 3, not 4",
        ),
        ("'10.0.0.0/24' | cidrsubnet(2, -1)", "not -1"),
        ("'10.0.0.0/24' | cidrhost(256)", "the hosts 0 to 255"),
        ("'10.0.0.0/24' | cidrhost(-257)", "the hosts 0 to 255"),
        ("name | cidrhost(1)", "is not a range"),
        (
            "range(1000) | product(range(1000))",
            "more than 200000 values",
        ),
        ("name | product(ports)", "takes lists"),
        ("name | hash('md4')", "knows sha1"),
        ("{} | combine({}, recursiv=true)", "recursiv"),
        ("file('/')", "is not a file"),
        ("file('no/such/file')", "no/such/file cannot be read"),
    ] {
        let error = fill(&variables(), &format!("{{{{ {expression} }}}}")).unwrap_err();
        assert!(error.message().contains(message), "{expression}: {error}");
    }
}
