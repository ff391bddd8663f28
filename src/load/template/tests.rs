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
