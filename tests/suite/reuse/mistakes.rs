//! A mistake in or around a module is named with its lines, before any request.

use super::{app, identity};
use crate::support::Rig;

fn uses(source: &str, keys: &str) -> String {
    format!("- {{kind: module, source: {source}, {keys}}}\n")
}

#[test]
fn each_mistake_is_named() {
    let rig = Rig::new();
    rig.write("app.yaml", identity("{{ name }}", "", "register: own"));
    rig.write("stack.yaml", "{kind: stack, name: a, record: b}");
    rig.write("empty.yaml", "");
    let variables = |values: &str| format!("- {{kind: variables, values: {values}}}\n");
    let first = app("with: {name: a}, register: first");
    for (yaml, message) in [
        (app("with: {nmae: a}"), "did you mean `name`"),
        (app("with: [a]"), "`with` must be a map"),
        (app("with: {name: a}, state: absent"), "unknown key `state`"),
        (app("with: {name: a}, loop: a"), "`loop` must be a list"),
        (
            app("with: {name: a}, depends_on: own"),
            "no document registers `own`",
        ),
        (
            variables("{name: a}") + &app(""),
            "a module sees only its `with`",
        ),
        (first.clone() + &first, "`first` is registered twice"),
        (
            first.clone() + &app("with: {name: a}"),
            "app.yaml:1:3 (in the module used at main.yaml:1:3)",
        ),
        (
            first.clone() + &identity("{{ first.response.onw }}", "", ""),
            "`first.response` has no `onw`",
        ),
        (
            first.clone() + &app("loop: '{{ first.response.own.response.a }}'"),
            "cannot depend on a result",
        ),
        (
            first.clone() + &variables("{first: 1}"),
            "`first` is a variable already",
        ),
        (uses("missing", ""), "there is no file or folder `missing`"),
        (uses("'{{ a }}'", ""), "`source` cannot hold a template"),
        (uses("[]", ""), "main.yaml:1:"),
        (
            uses("empty.yaml", ""),
            "there is no document in this module",
        ),
        (uses("stack.yaml", ""), "a module cannot hold a stack"),
        (
            uses(".", ""),
            "a module uses itself: main.yaml -> ./main.yaml",
        ),
        ("kind: module".into(), "`source` is missing"),
        (variables("{a: '{{ b }}', b: 1}"), "`b` is not defined"),
        (
            variables("{a: 1}") + &variables("{a: 2}"),
            "`a` is defined twice",
        ),
        (variables("{env: prod}"), "`env` is built in"),
        (variables("{a-b: 1}"), "cannot be used in an expression"),
        (variables("[a]"), "main.yaml:1:"),
    ] {
        rig.validate(&yaml).exits(2).says(message);
    }
    assert!(rig.strays().is_empty());
}

#[test]
fn an_error_names_the_line_in_the_module_and_each_line_that_used_it() {
    let rig = Rig::new();
    rig.write("rule.yaml", "kind: gcp.firewall\nname: a\nproject: p\nsource_ranges: 10.0.0.0/8\nallowed: 'tcp:{{ port }}'");
    rig.write(
        "outer.yaml",
        format!("\n{}", uses("rule.yaml", "with: {port: '{{ port }}'}")),
    );
    rig.validate(&format!(
        "\n\n{}",
        uses("outer.yaml", "with: {port: 70000}")
    ))
    .exits(2)
    .says("rule.yaml:5:")
    .says("(in the module used at outer.yaml:2:3, used at main.yaml:3:3)");
}

#[test]
fn a_cycle_deep_nesting_and_runaway_expansion_are_refused_with_the_chain() {
    let rig = Rig::new();
    rig.write("a.yaml", uses("b.yaml", "when: false"));
    rig.write("b.yaml", uses("a.yaml", ""));
    rig.validate(&uses("a.yaml", ""))
        .exits(2)
        .says("a module uses itself: main.yaml -> a.yaml -> b.yaml -> a.yaml");

    for level in 1..17 {
        rig.write(
            format!("{level}.yaml"),
            uses(&format!("{}.yaml", level + 1), ""),
        );
    }
    rig.write("17.yaml", "[]");
    rig.validate(&uses("2.yaml", "")).exits(0);
    rig.validate(&uses("1.yaml", ""))
        .exits(2)
        .says("modules nest more than 16 deep: main.yaml -> 1.yaml -> 2.yaml");

    rig.write("wide.yaml", uses("many.yaml", "loop: '{{ range(1000) }}'"));
    rig.write("many.yaml", "- {}\n".repeat(500));
    rig.validate(&uses("wide.yaml", "loop: '{{ range(1000) }}'"))
        .exits(2)
        .says("more than 100000 documents (in the module used at wide.yaml:1:3, used at main.yaml:1:3)");
}

#[test]
fn a_file_that_is_named_outright_is_not_dropped_for_being_a_module() {
    let checked = super::rig().run_on(
        "{kind: module, source: app.yaml, loop: []}",
        &["check", "-f", "app.yaml"],
    );
    checked.exits(2).says("is also used as a module");
}
