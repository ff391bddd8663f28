//! Modules under `render`, `--only`, saved plans, undo and stacks.

use super::{GROUP, actions, app, identity, live, rig};

const STACK: &str = "- {kind: variables, values: {stack: shop}}\n- {kind: stack, name: '{{ stack }}', record: records}\n";

/// Two uses of a module, the second of which waits for the first.
fn chain(suffix: &str) -> String {
    [
        GROUP,
        &format!("- {{kind: variables, values: {{suffix: {suffix}}}}}\n"),
        &app("with: {name: a}, register: a"),
        &app("with: {name: b, note: '{{ a.response.own.response.properties.clientId ~ suffix }}'}, register: b"),
    ]
    .concat()
}

#[test]
fn what_render_prints_runs_without_the_modules() {
    let rig = rig();
    let tags = "id: '{{ id ~ item ~ mark }}'";
    rig.write(
        "many.yaml",
        identity(
            "{{ mark }}{{ item }}",
            tags,
            "loop: [1, 2], when: mark != 'no'",
        ),
    );
    let many = "- {kind: module, source: many.yaml, loop: [x, z], depends_on: off, \
                with: {mark: '{{ item }}', id: '{{ b.response.own.response.properties.clientId }}'}}\n";
    let yaml = chain("one") + many + &app("with: {name: c}, register: off, when: false");
    let rendered = rig
        .run_on(&yaml, &["render"])
        .exits(0)
        .never_says("kind: module")
        .stdout;
    rig.apply(&rendered).exits(0);
    assert!(
        live(&rig, "z2")["tags"]["id"]
            .as_str()
            .unwrap()
            .ends_with("2z")
    );
    rig.check(&yaml).exits(0);
    rig.validate(&yaml).exits(0).says("Valid: 8 resources");
}

#[test]
fn only_takes_the_name_of_a_module() {
    let rig = rig();
    let yaml = chain("one") + &app("with: {name: '{{ item }}'}, loop: [c, d], register: more");
    let only = |name| {
        actions(
            &rig.run_on(&yaml, &["check", "-o", "json", "--only", name])
                .exits(1),
        )
    };
    assert_eq!(only("more"), "shop:create c:create d:create");
    assert_eq!(only("more__1__own"), "shop:create d:create");
    assert_eq!(only("b"), "shop:create a:create b:create");
}

#[test]
fn a_saved_plan_is_bound_to_what_a_module_is_given_and_undo_takes_it_back() {
    let rig = rig();
    rig.run_on(&chain("one"), &["check", "--out", "plan"])
        .exits(1);
    rig.run_on(&chain("two"), &["apply", "--plan", "plan"])
        .exits(2);
    assert!(rig.sandbox().take_writes().is_empty());
    rig.run_on(&chain("one"), &["apply", "--plan", "plan"])
        .exits(0);
    let before = live(&rig, "b")["tags"].clone();
    rig.run_on(&chain("two"), &["apply", "--undo", "undo.yaml"])
        .exits(0);
    assert_ne!(live(&rig, "b")["tags"], before);
    rig.run(&["apply", "-f", "undo.yaml"]).exits(0);
    assert_eq!(live(&rig, "b")["tags"], before);
}

#[test]
fn a_stack_prunes_what_leaves_a_loop_and_keeps_what_is_only_skipped() {
    let rig = rig();
    let each = app("with: {name: '{{ item }}'}, loop: '{{ names }}'");
    rig.write(
        "each.yaml",
        each + "- {kind: variables, values: {names: [default]}}",
    );
    let prune = |keys: &str| {
        let first = identity("first", "", "register: first");
        let yaml = format!("{STACK}{GROUP}{first}- {{kind: module, source: each.yaml, {keys}}}");
        rig.run_on(&yaml, &["apply", "--prune"])
    };
    prune("with: {names: [a, b]}").exits(0);
    rig.sandbox().take_requests();
    for (keys, exit) in [
        ("with: {names: [a, b]}, when: false", 0),
        ("with: '{{ undefined }}', when: false", 0),
        ("with: {names: [a, b]}, when: first is changed", 0),
        ("with: {names: '{{ undefined }}'}, when: false", 0),
        (
            "with: {names: '{{ item }}'}, loop: '{{ first.response.list }}', when: false",
            0,
        ),
        ("with: {names: '{{ first.response.tags | list }}'}", 2),
    ] {
        prune(keys).exits(exit);
        assert!(rig.sandbox().take_writes().is_empty(), "{keys}");
    }
    prune("with: {names: [b]}").exits(0);
    assert!(live(&rig, "a").is_null() && live(&rig, "b").is_object());
}

#[test]
fn delete_needs_only_the_variables_that_addresses_are_made_from() {
    let mut rig = rig();
    let yaml = [
        GROUP,
        "- {kind: variables, values: {name: '{{ env.NAME }}', password: '{{ env.PASSWORD }}'}}\n",
        &app("with: {name: '{{ name }}', note: '{{ password }}'}"),
    ]
    .concat();
    rig.env("NAME", "web").env("PASSWORD", "opensesame");
    rig.apply(&yaml).exits(0);
    rig.unset("NAME").unset("PASSWORD");
    rig.delete(&yaml).exits(2).says("NAME is not set");
    assert!(live(&rig, "web").is_object());
    rig.env("NAME", "web");
    rig.delete(&yaml).exits(0);
    assert!(live(&rig, "web").is_null());
}
